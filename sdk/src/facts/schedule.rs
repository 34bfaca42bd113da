//! Where a Plan is in its schedule.

use super::time;
use crate::host::plans;
use crate::{Firings, Node, Plan, Time, Zone};

/// Its schedule.
impl Plan {
    /// The firings of `spec.schedule`, as of now.
    pub fn schedule(self) -> Option<Result<Firings, String>> {
        let line: String = self.spec("schedule.cron")?;
        let zone = self.spec::<String>("schedule.timeZone").map_or(Ok(Zone::UTC), |name| name.parse());
        Some(zone.map_err(|error| error.to_string()).and_then(|zone| Firings::cron(&line, &zone)))
    }

    /// The last firing that began a run of its current target.
    pub fn last_firing(self) -> Option<Time> {
        time(plans::last_firing(self.0))
    }

    /// Whether a firing has begun a run that has yet to end. With a schedule, a new run token begins one too.
    pub fn is_in_scheduled_run(self) -> bool {
        plans::in_scheduled_run(self.0)
    }

    /// The pending nodes whose done label a person has removed or changed, as `usher rerun` does. This goes through the
    /// whole fleet.
    pub fn requested_reruns(self) -> Vec<Node> {
        plans::requested_reruns(self.0).into_iter().map(Node).collect()
    }

    /// The pending nodes on which its Job cannot run, as for a taint that it does not tolerate. This goes through the
    /// whole fleet.
    pub fn blocked_nodes(self) -> Vec<Node> {
        plans::blocked_nodes(self.0).into_iter().map(Node).collect()
    }
}
