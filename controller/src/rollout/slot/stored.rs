//! A slot as the ledger stores it: one flat record, whose fields only grow.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{After, AfterWithdrawal, Attempt, Ending, FailedJob, JobRef, NodeClaim, Phase, Slot, SlotKey, State};
use crate::facts::{Failure, Step, Target, Text, Timestamp};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct StoredSlot {
    id: Text,
    plan: Text,
    node: Text,
    node_uid: Text,
    target: Target,
    recipe: Text,
    phase: Phase,
    since: Timestamp,
    admitted: Timestamp,
    attempt: u32,
    tries: u32,
    boot_id: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    job: Option<JobRef>,
    /// Format 1's way to say that `finished` is `prepare`.
    #[serde(default, skip_serializing)]
    prepared: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    finished: Option<Step>,
    #[serde(default, skip_serializing_if = "Not::not")]
    reboots: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reboot_asked: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Not::not")]
    not_needed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<After>,
    #[serde(default, skip_serializing_if = "Not::not")]
    lacks_shell: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    signalled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    failed_pods: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "Not::not")]
    started: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    cordon: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    inherited: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    marked: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    drain_began: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    excluded: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    emptied: Option<Timestamp>,
    /// Its own while it is failed, and otherwise the one that it retries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    failure: Option<Failure>,
    #[serde(default, skip_serializing_if = "Not::not")]
    keeps_job: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    retry: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    repairs: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rests_until: Option<Timestamp>,
    /// How it ended, or will once it has withdrawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ending: Option<Ending>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    notes: BTreeMap<Text, Text>,
}

impl StoredSlot {
    /// None if its fields contradict its phase.
    fn state(&self) -> Option<State> {
        let job = self.job.clone();
        let state = match self.phase {
            Phase::Admitted => State::Admitted { job },
            Phase::Preparing | Phase::Upgrading => State::Running { job: job? },
            Phase::Draining => State::Draining { job, began: self.drain_began },
            Phase::Rebooting => State::Rebooting { job, asked: self.reboot_asked },
            Phase::Settling => State::Settling { job },
            Phase::Failed => State::Failed {
                failure: self.failure.clone()?,
                job: FailedJob::new(job, self.keeps_job),
                retry_requested: self.retry,
            },
            Phase::Withdrawing => {
                State::Withdrawing { job, then: self.ending.map_or(AfterWithdrawal::Readmit, AfterWithdrawal::End) }
            }
            Phase::Released => State::Released { job, ending: self.ending? },
        };
        (state.phase() == self.phase).then_some(state)
    }

    fn claim(&self) -> NodeClaim {
        match (self.inherited, self.cordon, self.marked) {
            (true, true, _) => NodeClaim::AdoptedCordon,
            (true, false, _) => NodeClaim::LiftedAdoptedCordon,
            (false, true, _) => NodeClaim::Cordon,
            (false, false, true) => NodeClaim::Marked,
            (false, false, false) => NodeClaim::None,
        }
    }
}

impl TryFrom<StoredSlot> for Slot {
    type Error = String;

    fn try_from(stored: StoredSlot) -> Result<Self, String> {
        let contradicts = || format!("the slot of {} on {} contradicts itself", stored.plan, stored.node);
        let (state, claim) = (stored.state().ok_or_else(contradicts)?, stored.claim());
        let key = SlotKey { id: stored.id, plan: stored.plan, node: stored.node, node_uid: stored.node_uid };
        let attempt = Attempt {
            serial: stored.attempt,
            number: stored.tries,
            target: stored.target,
            job_digest: stored.recipe,
            admitted: stored.admitted,
            boot_id: stored.boot_id,
            finished: stored.finished.or(stored.prepared.then_some(Step::Prepare)),
            reboots: stored.reboots,
            not_needed: stored.not_needed,
            lacks_shell: stored.lacks_shell,
            signalled: stored.signalled,
            failed_pods: stored.failed_pods.map_or(0, NonZeroU32::get),
            upgrade_started: stored.started,
            repairs: stored.repairs,
            excluded: stored.excluded,
            emptied: stored.emptied,
            earlier_failure: stored.failure,
        };
        let slot = Self::adopted(key, attempt, state, stored.since, claim);
        Ok(Self { after: stored.after, rests_until: stored.rests_until, notes: stored.notes, ..slot })
    }
}

impl From<Slot> for StoredSlot {
    fn from(slot: Slot) -> Self {
        let failure = slot.last_failure().cloned();
        let Slot { key, attempt, state, since, claim, after, rests_until, notes } = slot;
        Self {
            id: key.id,
            plan: key.plan,
            node: key.node,
            node_uid: key.node_uid,
            target: attempt.target,
            recipe: attempt.job_digest,
            phase: state.phase(),
            since,
            admitted: attempt.admitted,
            attempt: attempt.serial,
            tries: attempt.number,
            boot_id: attempt.boot_id,
            job: state.job().cloned(),
            prepared: false,
            finished: attempt.finished,
            reboots: attempt.reboots,
            reboot_asked: match state {
                State::Rebooting { asked, .. } => asked,
                _ => None,
            },
            not_needed: attempt.not_needed,
            after,
            lacks_shell: attempt.lacks_shell,
            signalled: attempt.signalled,
            failed_pods: NonZeroU32::new(attempt.failed_pods),
            started: attempt.upgrade_started,
            cordon: claim.wants_cordon(),
            inherited: claim.is_adopted(),
            marked: claim.is_marked(),
            drain_began: match state {
                State::Draining { began, .. } => began,
                _ => None,
            },
            failure,
            keeps_job: matches!(state, State::Failed { job: FailedJob::Kept(_), .. }),
            retry: matches!(state, State::Failed { retry_requested: true, .. }),
            repairs: attempt.repairs,
            excluded: attempt.excluded,
            emptied: attempt.emptied,
            rests_until,
            ending: match state {
                State::Released { ending, .. } | State::Withdrawing { then: AfterWithdrawal::End(ending), .. } => {
                    Some(ending)
                }
                _ => None,
            },
            notes,
        }
    }
}
