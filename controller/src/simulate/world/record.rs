//! The pretend cluster's own account of what was done to it, and by whom.

use std::sync::Arc;

use serde::Serialize;

use crate::facts::{NodeFacts, Text, WorkloadRef};
use crate::simulate::agenda::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    /// usher did it, following the pass with this number.
    Usher(u64),
    Person,
    Kubernetes,
}

#[derive(Clone, Debug)]
pub enum Happening {
    /// The ledger was written or deleted.
    Ledger(Actor),
    /// Annotations are as stored, marks included.
    Node {
        by: Actor,
        before: Arc<NodeFacts>,
        after: Arc<NodeFacts>,
    },
    NodeAdded(Text),
    NodeDeleted(Text),
    Rebooting(Text),
    /// The run at this position has killed its node.
    Killed(usize),
    /// The Plan of this name was created or edited.
    Plan(Text),
    PlanDeleted(Text),
    /// The policy of this name was installed, changed or removed.
    Policy(Text),
    Readiness {
        workload: WorkloadRef,
        ready: u32,
        desired: u32,
    },
    /// Jobs go by UID.
    JobCreated(Actor, Text),
    JobResumed(Actor, Text),
    /// One of its pods was let start `upgrade`, which none of them had run yet.
    JobSignalled(Actor, Text),
    /// It was given a deadline that had passed.
    JobEnded(Actor, Text),
    JobDeleted(Actor, Text),
    JobExpiring(Actor, Text),
    JobSucceeded(Text),
    /// A Job's pod, by UID. `upgrading` is whether its status showed `upgrade` as running.
    PodDeleted {
        by: Actor,
        pod: Text,
        upgrading: bool,
    },
    /// The API server has come to show a pod, by UID, as held on a node or no longer so.
    PodHeld {
        pod: Text,
        node: Text,
        is_held: bool,
    },
    Evicted {
        by: Actor,
        node: Text,
        pod: Text,
    },
    /// A container started. The number is an index into `World::runs`.
    Started(usize),
    Ended(usize),
}

/// One run of one container.
#[derive(Clone, Debug)]
pub struct Run {
    pub plan: Text,
    pub node: Text,
    pub container: &'static str,
    /// It is `upgrade`, or the reboot of a Plan that has none.
    pub is_the_work: bool,
    pub version: Text,
    pub hash: Text,
    pub image: Text,
    /// The Job's UID.
    pub job: Text,
    pub start: Millis,
    pub end: Option<(Millis, RunResult)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum RunResult {
    Succeeded,
    Failed,
    /// The node went down under it.
    Rebooted,
    /// Its pod or its node was deleted.
    Killed,
}
