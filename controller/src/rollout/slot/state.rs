//! The states of a slot, each with the data that only it has.

use serde::{Deserialize, Serialize};

use crate::facts::{Failure, Step, Text, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// Its next step's Job is being made, or the pod of its `upgrade` is on its way to its hold.
    Admitted {
        job: Option<JobRef>,
    },
    /// The node is cordoned, and drained if the Plan asks for that.
    Draining {
        job: Option<JobRef>,
        /// The drain's timeout runs from then. None while a policy holds the evictions.
        began: Option<Timestamp>,
    },
    /// A step runs, or is about to: its Job is resumed and, for `upgrade`, its pod is signalled.
    Running {
        job: JobRef,
    },
    /// The node stays cordoned until it is back with a new boot ID.
    Rebooting {
        job: Option<JobRef>,
        /// When its pod was seen to have the signal.
        asked: Option<Timestamp>,
    },
    /// `upgrade` has succeeded, and the policies are asked whether the node is done.
    Settling {
        job: Option<JobRef>,
    },
    Failed {
        failure: Failure,
        job: FailedJob,
        retry_requested: bool,
    },
    /// Its `upgrade` had not started, and its Job is being deleted.
    Withdrawing {
        job: Option<JobRef>,
        then: AfterWithdrawal,
    },
    /// It is over, and stays in the ledger until the node and its Jobs show that.
    Released {
        job: Option<JobRef>,
        ending: Ending,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobRef {
    pub uid: Text,
    pub step: Step,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FailedJob {
    None,
    /// It has no TTL, so its log can be read, and only a person can delete it. That asks for a retry.
    Kept(JobRef),
    /// It has a TTL, or is to get one, or is gone.
    Expiring(JobRef),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterWithdrawal {
    /// The Plan was edited, and the slot asks to be admitted again.
    Readmit,
    End(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Done,
    Skipped,
    /// The node is left as it was.
    Returned,
    NodeGone,
}

/// A state without its data, as people, policies and the stored ledger are told it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    #[default]
    Admitted,
    /// It runs a step that does not disrupt the node.
    Preparing,
    Draining,
    Upgrading,
    Rebooting,
    Settling,
    Failed,
    Withdrawing,
    Released,
}

impl State {
    pub fn phase(&self) -> Phase {
        match self {
            Self::Admitted { .. } => Phase::Admitted,
            Self::Draining { .. } => Phase::Draining,
            Self::Running { job } if job.step.disrupts() => Phase::Upgrading,
            Self::Running { .. } => Phase::Preparing,
            Self::Rebooting { .. } => Phase::Rebooting,
            Self::Settling { .. } => Phase::Settling,
            Self::Failed { .. } => Phase::Failed,
            Self::Withdrawing { .. } => Phase::Withdrawing,
            Self::Released { .. } => Phase::Released,
        }
    }

    pub fn job(&self) -> Option<&JobRef> {
        match self {
            Self::Running { job } | Self::Failed { job: FailedJob::Kept(job) | FailedJob::Expiring(job), .. } => {
                Some(job)
            }
            Self::Failed { job: FailedJob::None, .. } => None,
            Self::Admitted { job }
            | Self::Draining { job, .. }
            | Self::Rebooting { job, .. }
            | Self::Settling { job }
            | Self::Withdrawing { job, .. }
            | Self::Released { job, .. } => job.as_ref(),
        }
    }

    /// Whether its attempt has no outcome yet.
    pub fn is_trying(&self) -> bool {
        !matches!(self, Self::Settling { .. } | Self::Failed { .. } | Self::Released { .. })
    }
}

impl FailedJob {
    pub fn new(job: Option<JobRef>, is_kept: bool) -> Self {
        job.map_or(Self::None, if is_kept { Self::Kept } else { Self::Expiring })
    }
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Preparing => "preparing",
            Self::Draining => "draining",
            Self::Upgrading => "upgrading",
            Self::Rebooting => "rebooting",
            Self::Settling => "settling",
            Self::Failed => "failed",
            Self::Withdrawing => "withdrawing",
            Self::Released => "released",
        }
    }
}
