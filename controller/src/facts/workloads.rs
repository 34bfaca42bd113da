//! How many pods a workload has ready, and for how long it has had them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Text, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRef {
    pub api_version: Text,
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
}

impl fmt::Display for WorkloadRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// A deleted workload has none ready and desires none. After a gap in its watch, start from a new value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadFacts {
    pub desired: u32,
    /// Rising counts, each with the time since which at least that many have been ready.
    levels: Vec<(u32, Timestamp)>,
}

impl WorkloadFacts {
    pub fn observe(&mut self, ready: u32, desired: u32, now: Timestamp) -> bool {
        let changed = self.levels.is_empty() || (self.ready(), self.desired) != (ready, desired);
        let since = self.ready_since(ready).unwrap_or(now);
        self.levels.retain(|(count, _)| *count < ready);
        self.levels.push((ready, since));
        self.desired = desired;
        changed
    }

    pub fn ready(&self) -> u32 {
        self.levels.last().map_or(0, |(count, _)| *count)
    }

    pub fn ready_since(&self, at_least: u32) -> Option<Timestamp> {
        self.levels.iter().find(|(count, _)| *count >= at_least).map(|(_, since)| *since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dip_restarts_the_time_only_of_the_counts_that_it_went_below() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut workload = WorkloadFacts::default();
        for (ready, second) in [(3, 10), (2, 20), (3, 30)] {
            assert!(workload.observe(ready, 3, at(second)));
        }
        assert!(!workload.observe(3, 3, at(40)));
        assert_eq!([2, 3, 4].map(|count| workload.ready_since(count)), [Some(at(10)), Some(at(30)), None]);
    }
}
