//! The slots that were granted lately, for rules about a rate. It is part of the ledger, and so a stored format.

use serde::{Deserialize, Serialize};

use crate::facts::{Text, Timestamp};

pub const MAX_STARTS: usize = 500;
/// As JSON. With long names, fewer are kept.
pub const MAX_STARTS_BYTES: usize = 50_000;
/// All of a start but its names, and all of the record but its starts.
const START_BYTES: usize = 24;
const RECORD_BYTES: usize = 60;
/// A day. A clock that is behind by less may yet be corrected, and the starts must then still count.
const MAX_AHEAD_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// Times are in milliseconds, as policies have them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Starts {
    /// Starts up to this time may be missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    missing_until: Option<i64>,
    /// When, the Plan and the node. The oldest is first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept: Vec<(i64, Text, Text)>,
}

impl Starts {
    /// A record that begins now, in a cluster where slots may have been granted before.
    pub(super) fn begin(now: Timestamp, has_past: bool) -> Self {
        Self { missing_until: has_past.then_some(now.as_millisecond()), kept: Vec::new() }
    }

    pub fn missing_until(&self) -> Option<i64> {
        self.missing_until
    }

    pub fn after(&self, time: i64) -> &[(i64, Text, Text)] {
        &self.kept[self.kept.partition_point(|(at, ..)| *at <= time)..]
    }

    pub(super) fn add(&mut self, now: Timestamp, plan: &Text, node: &Text) {
        let now = now.as_millisecond();
        self.kept.insert(self.kept.len() - self.after(now).len(), (now, plan.clone(), node.clone()));
        let size = |(_, plan, node): &(i64, Text, Text)| START_BYTES + plan.len() + node.len();
        let mut bytes = RECORD_BYTES + self.kept.iter().map(size).sum::<usize>();
        while self.kept.len() > MAX_STARTS || bytes > MAX_STARTS_BYTES {
            let oldest = self.kept.remove(0);
            bytes -= size(&oldest);
            self.missing_until = self.missing_until.max(Some(oldest.0));
        }
    }

    pub(super) fn forget(&mut self, admitted: Timestamp, plan: &Text, node: &Text) {
        let start = (admitted.as_millisecond(), plan.clone(), node.clone());
        if let Some(at) = self.kept.iter().rposition(|kept| *kept == start) {
            self.kept.remove(at);
        }
    }

    /// After the clock was set far back, times from its future would hold a rate until it got there. None if there are none.
    pub(super) fn set_back(&self, now: Timestamp) -> Option<Self> {
        let now = now.as_millisecond();
        let limit = now + MAX_AHEAD_MILLIS;
        let believed = |at: i64| if at > limit { now } else { at };
        (self.missing_until > Some(limit) || !self.after(limit).is_empty()).then(|| {
            let mut kept = self.kept.clone();
            kept.iter_mut().for_each(|(at, ..)| *at = believed(*at));
            kept.sort_by_key(|(at, ..)| *at);
            Self { missing_until: self.missing_until.map(believed), kept }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: usize) -> Timestamp {
        Timestamp::from_millisecond(1_800_000_000_000 + millis as i64).unwrap()
    }

    #[test]
    fn what_is_dropped_for_room_is_known_to_be_missing() {
        for (name, most) in [("n".to_owned(), MAX_STARTS), ("n".repeat(253), 94)] {
            let (mut starts, name) = (Starts::begin(at(0), false), Text::from(name));
            (0..most).for_each(|number| starts.add(at(number), &name, &name));
            assert_eq!(starts.missing_until(), None);
            (most..most + 2).for_each(|number| starts.add(at(number), &name, &name));
            assert_eq!((starts.missing_until(), starts.after(0).len()), (Some(at(1).as_millisecond()), most));
            assert!(serde_json::to_string(&starts).unwrap().len() <= MAX_STARTS_BYTES);
        }
    }

    fn times(starts: &Starts) -> Vec<usize> {
        starts.after(0).iter().map(|(time, ..)| (time - at(0).as_millisecond()) as usize).collect()
    }

    #[test]
    fn a_clock_that_steps_back_and_is_corrected_ages_no_start() {
        let (mut starts, name, day) = (Starts::begin(at(5), true), Text::from("a"), MAX_AHEAD_MILLIS as usize);
        starts.add(at(day), &name, &name);
        assert_eq!(starts.set_back(at(0)), None);
        starts.add(at(0), &name, &name);
        assert_eq!(times(&starts), [0, day]);
    }

    #[test]
    fn a_time_that_is_over_a_day_ahead_counts_from_now() {
        let (name, far) = (Text::from("a"), 2 * MAX_AHEAD_MILLIS as usize);
        let mut starts = Starts::begin(at(far), true);
        [9, far].into_iter().for_each(|millis| starts.add(at(millis), &name, &name));
        let starts = starts.set_back(at(2)).unwrap();
        assert_eq!((starts.missing_until(), times(&starts)), (Some(at(2).as_millisecond()), vec![2, 9]));
    }
}
