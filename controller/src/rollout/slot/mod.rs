//! A slot: one rollout's hold on one node. [`Slot::apply`] is the only way to change one.

mod after;
mod claim;
mod state;
mod stored;
#[cfg(test)]
mod tests;
mod transitions;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::after::{After, AfterStage};
pub use self::claim::NodeClaim;
pub use self::state::{AfterWithdrawal, Ending, FailedJob, JobRef, Phase, State};
use self::stored::StoredSlot;
pub use self::transitions::{IllegalEvent, SlotEvent, Transition};
use crate::facts::{Failure, Jobs, Stamp, Step, Target, Text, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredSlot", into = "StoredSlot")]
pub struct Slot {
    key: SlotKey,
    attempt: Attempt,
    state: State,
    /// When it entered its state.
    since: Timestamp,
    claim: NodeClaim,
    after: Option<After>,
    /// Its Plan starts nothing until then. This keeps a slot that is given back from being granted again at once.
    rests_until: Option<Timestamp>,
    /// By policy.
    notes: BTreeMap<Text, Text>,
}

/// Whose slot it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlotKey {
    /// Names it on Jobs, in marks and in claims on the cordon.
    pub id: Text,
    pub plan: Text,
    pub node: Text,
    pub node_uid: Text,
}

/// One try at bringing the node to a target. A retry, or an edit to the Plan, begins another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempt {
    /// Counts all of the slot's attempts, so that each has Jobs of its own.
    pub serial: u32,
    /// Counts the attempts since the target or the spec last changed. People and policies are told this one.
    pub number: u32,
    pub target: Target,
    /// [`Spec::job_digest`](crate::facts::Spec::job_digest) when it was admitted.
    pub job_digest: Text,
    pub admitted: Timestamp,
    /// The node's, before `upgrade` and then before the reboot.
    pub boot_id: Text,
    /// The last step whose Job has succeeded, if another follows.
    pub finished: Option<Step>,
    /// A reboot follows its `upgrade`.
    pub reboots: bool,
    /// Its probe, or a policy, has found nothing to do.
    pub not_needed: bool,
    /// The image has no shell, so its pods need the other kind of hold.
    pub lacks_shell: bool,
    /// A pod may have been signalled to start `upgrade`.
    pub signalled: bool,
    /// How many of its Job's pods have failed, as far as that has been reported.
    pub failed_pods: u32,
    /// When its node was first seen to be out of load balancers.
    pub excluded: Option<Timestamp>,
    /// When its drain was left with only volumes to wait for.
    pub emptied: Option<Timestamp>,
    /// Its `upgrade` container was seen to start.
    pub upgrade_started: bool,
    /// It takes the node back to the target that its label still names, after another target failed there.
    pub repairs: bool,
    /// The failure that it retries. If the attempt is given up, the slot is failed with that again.
    pub earlier_failure: Option<Failure>,
}

impl Slot {
    pub(super) fn admitted(key: SlotKey, attempt: Attempt) -> Self {
        let since = attempt.admitted;
        Self::adopted(key, attempt, State::Admitted { job: None }, since, NodeClaim::None)
    }

    /// A slot for work that is already under way.
    pub(super) fn adopted(key: SlotKey, attempt: Attempt, state: State, since: Timestamp, claim: NodeClaim) -> Self {
        let earlier_failure = attempt.earlier_failure.filter(|_| state.is_trying());
        let attempt = Attempt { earlier_failure, ..attempt };
        Self { key, attempt, state, since, claim, after: None, rests_until: None, notes: BTreeMap::new() }
    }

    pub fn id(&self) -> &Text {
        &self.key.id
    }

    pub fn plan(&self) -> &Text {
        &self.key.plan
    }

    pub fn node(&self) -> &Text {
        &self.key.node
    }

    pub fn node_uid(&self) -> &Text {
        &self.key.node_uid
    }

    pub fn attempt(&self) -> &Attempt {
        &self.attempt
    }

    pub fn target(&self) -> &Target {
        &self.attempt.target
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn phase(&self) -> Phase {
        self.state.phase()
    }

    pub fn since(&self) -> Timestamp {
        self.since
    }

    pub fn claim(&self) -> NodeClaim {
        self.claim
    }

    pub fn after(&self) -> Option<&After> {
        self.after.as_ref()
    }

    /// Whether its `before` has started, or may have.
    pub fn has_run_before(&self) -> bool {
        let runs_it = matches!(&self.state, State::Running { job } if job.step == Step::Before);
        runs_it || self.attempt.finished == Some(Step::Before)
    }

    pub fn rests_until(&self) -> Option<Timestamp> {
        self.rests_until
    }

    pub fn notes(&self) -> &BTreeMap<Text, Text> {
        &self.notes
    }

    pub fn job(&self) -> Option<&JobRef> {
        self.state.job()
    }

    /// Its failure, while it is failed.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.state {
            State::Failed { failure, .. } => Some(failure),
            _ => None,
        }
    }

    /// Its failure, or the one that it is retrying.
    pub fn last_failure(&self) -> Option<&Failure> {
        self.failure().or(self.attempt.earlier_failure.as_ref())
    }

    /// Whether a failure may have left the node half upgraded.
    pub fn is_half_upgraded(&self) -> bool {
        self.last_failure().is_some_and(Failure::has_touched_node)
    }

    /// Whether a person has asked for another attempt. Deleting the failed Job does that, unless it had a TTL.
    pub fn is_retry_requested(&self, jobs: &Jobs) -> bool {
        match &self.state {
            State::Failed { retry_requested: true, .. } => true,
            State::Failed { job: FailedJob::Kept(job), .. } => {
                jobs.get(&job.uid).is_none_or(|job| job.deleting && !job.has_ttl)
            }
            _ => false,
        }
    }

    /// How it ended, once it is released.
    pub fn ending(&self) -> Option<Ending> {
        match self.state {
            State::Released { ending, .. } => Some(ending),
            _ => None,
        }
    }

    pub fn stamp(&self, step: Step) -> Stamp {
        Stamp {
            plan: self.key.plan.clone(),
            node: self.key.node.clone(),
            slot: self.key.id.clone(),
            attempt: self.attempt.serial,
            step,
            target: self.attempt.target.clone(),
            job_digest: self.attempt.job_digest.clone(),
            reboots: self.attempt.reboots,
        }
    }

    /// Whether its end has to be written on the node.
    pub(super) fn closes_on_node(&self) -> bool {
        match self.ending() {
            Some(Ending::Done | Ending::Skipped) => true,
            Some(Ending::Returned) => self.claim.is_marked(),
            Some(Ending::NodeGone) | None => false,
        }
    }

    pub(super) fn without_notes(self) -> Self {
        Self { notes: BTreeMap::new(), ..self }
    }
}
