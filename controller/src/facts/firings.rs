//! Where a Plan is in its schedule. The ledger stores this, and the status shows it.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Firings {
    /// The last firing that began a run of this target. A node that has not run since is pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_firing: Option<Timestamp>,
    /// The firing that is awaited. It is in the past while a policy defers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_firing: Option<Timestamp>,
    /// A firing, or a new run token, has begun a run that has yet to end.
    #[serde(skip_serializing_if = "Not::not")]
    pub running: bool,
}

impl Firings {
    /// Whether no policy has given the Plan a schedule.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the awaited firing has come.
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.next_firing.is_some_and(|next| next <= now)
    }

    /// For a new target, which waits for a firing of its own.
    pub fn of_new_target(&self, now: Timestamp) -> Self {
        Self { next_firing: self.next_firing.filter(|next| *next > now), ..Self::default() }
    }
}
