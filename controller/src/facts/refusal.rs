//! An action that the API server turned down, kept so that the Plan can say so and the retry can wait.

use super::{Text, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// A write to the node of this name.
    Node(Text),
    /// A write to the Job of this name.
    Job(Text),
    /// The dry run of a Job's pod, by the Job's name.
    Trial(Text),
    /// The eviction of, or a write to, the pod with this UID.
    Pod(Text),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub at: Timestamp,
    /// Such as `budget default/keep-db allows no disruption`.
    pub cause: Text,
}
