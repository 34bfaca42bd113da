//! What a host tells the driver, and what the driver asks of it.

use std::time::Duration;

use super::LedgerCopy;
use crate::facts::{Facts, JobFacts, JobPod, Jobs, Refusal, Subject, Text, Timestamp};
use crate::rollout::{Action, Change, Needs, Outcome, PlanReport};

#[derive(Debug)]
pub enum DriverEvent {
    /// The host has passed on all that has arrived, and asks what to do. Only this event starts a pass.
    Poll {
        /// False while the host lacks facts or policies, or has its own reason to stand still.
        can_pass: bool,
    },
    /// The host chose to wait this long. A gap between events that it cannot explain so counts as a freeze.
    Slept(Duration),

    /// A fact or a policy has changed.
    FactsChanged,
    /// A Job has taken a routine step between its creation and its end.
    JobProgressed,
    /// The watch showed a new version of this node, if only a heartbeat.
    NodeUpdated(Text),
    /// The watch showed this resource version of the ledger, which is empty if there is no ledger.
    LedgerSeen(Text),

    /// Answers [`Effect::ReadLedger`], with none if the request failed.
    LedgerRead(Option<LedgerCopy>),
    /// Answers [`Effect::RunPass`].
    PassEnded(Box<Outcome>),
    /// Answers [`Effect::CheckWatches`].
    WatchesChecked { reopened: bool },
    /// Answers [`Effect::WriteLedger`] and [`Effect::ReadLedgerVersion`].
    LedgerReplied(LedgerReply),
    /// Answers [`Effect::Send`], at any later time. The host calls [`RequestResult::record`] first.
    ActionAnswered(Box<Action>, RequestResult),
}

#[derive(Debug)]
pub enum Effect {
    ReadLedger,
    /// Stop every watch, and list everything again.
    Relist(RelistCause),
    /// Run the pass on the current facts and on [`super::Driver::ledger`].
    RunPass,
    /// Reopen the watches of nodes and workloads that have been quiet for long, and let them catch up.
    CheckWatches,
    /// Write it on condition of the resource version, or create it if that is empty.
    WriteLedger {
        expected: Text,
        json: String,
    },
    ReadLedgerVersion,
    /// The pass is committed. Its reports are not current if the controller was frozen meanwhile.
    Publish {
        reports: Vec<PlanReport>,
        changes: Vec<Change>,
        is_current: bool,
    },
    /// Watch these pods, workloads and Leases, and no others.
    Watch(Needs),
    Send(Action),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelistCause {
    Start,
    /// The stored ledger is not one that this driver knows it wrote.
    ForeignLedger,
    /// The controller was frozen, or the clock was set.
    ClockLapse,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LedgerReply {
    /// The resource version that is now stored, which is empty if there is no ledger.
    Version(Text),
    /// The write's precondition did not hold.
    Conflict,
    /// A write that failed may still have taken effect.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RequestResult {
    Done,
    /// The object is gone, or is not as the pass saw it.
    Conflict,
    /// Any other error, with its cause.
    Refused(String),
}

impl DriverEvent {
    /// The event to send if this version of a Job changes `known`.
    pub fn for_job(known: &Jobs, job: &JobFacts) -> Self {
        if known.is_routine(job) { Self::JobProgressed } else { Self::FactsChanged }
    }

    /// The event to send if this version of a Job's pod changes `known`.
    pub fn for_job_pod(known: &Jobs, pod: &JobPod) -> Self {
        if known.is_routine_for_pod(pod) { Self::JobProgressed } else { Self::FactsChanged }
    }
}

impl RequestResult {
    /// Puts into the facts what no watch will show: refusals and dry runs. Gives whether the facts changed.
    pub fn record(&self, action: &Action, facts: &mut Facts, now: Timestamp) -> bool {
        let subject = action.subject();
        match (self, &subject) {
            (Self::Done, Subject::Trial(job)) => {
                facts.trials.insert(job.clone(), now);
                facts.refusals.remove(&subject);
                true
            }
            (Self::Done, _) => facts.refusals.remove(&subject).is_some(),
            (Self::Conflict, _) => false,
            (Self::Refused(cause), _) => {
                facts.refusals.insert(subject, Refusal { at: now, cause: cause.as_str().into() });
                true
            }
        }
    }
}
