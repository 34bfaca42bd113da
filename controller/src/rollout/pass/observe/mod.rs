//! Records what has happened to each slot's Job and node. No policy is asked.

mod adopt;
mod job_failure;
mod steps;

pub(super) use self::job_failure::describe as describe_failure;
use super::lifecycle::DELETED_PLAN_SETTLES;
use super::open_jobs::is_retired;
use super::{LedgerEditor, OpenJobs, Output, after, wanted};
use crate::facts::{Failure, JobFacts, JobState, OpenSlot, Progress, Step};
use crate::rollout::{Ending, Phase, SlotEvent, SlotId};

pub(super) struct Observer<'p, 'a> {
    pub ledger: &'p mut LedgerEditor<'a>,
    pub out: &'p mut Output<'a>,
    pub jobs: &'p OpenJobs<'a>,
}

impl Observer<'_, '_> {
    /// Notes the starts that pods show, and drops the slots that the ledger need no longer keep.
    pub fn catch_up(&mut self) {
        let mut dropped = Vec::new();
        for id in self.ledger.slot_ids() {
            let slot = self.ledger.slot(id);
            let pods = slot.job().map_or(&[][..], |job| self.ledger.facts.jobs.pods_of(&job.uid));
            if slot.phase() == Phase::Released {
                dropped.extend(self.has_left_nothing(id).then_some(id));
            } else if self.is_left_to_mark(id) {
                self.ledger.note_left_to_mark(id);
                dropped.push(id);
            } else if !slot.attempt().upgrade_started && pods.iter().any(|pod| pod.upgrade_started) {
                self.ledger.apply(id, SlotEvent::UpgradeSeen);
            }
        }
        if !dropped.is_empty() {
            self.ledger.view_mut().drop_slots(&dropped);
        }
    }

    pub fn observe_slots(&mut self) {
        self.ledger.slot_ids().for_each(|id| self.observe(id));
        // A rollout begins with its first slot, however that came about.
        for id in self.ledger.slot_ids() {
            if !matches!(self.ledger.slot(id).phase(), Phase::Released | Phase::Withdrawing)
                && self.ledger.is_current(id)
            {
                self.ledger.begin_rollout(self.ledger.plan_of(id));
            }
        }
    }

    fn observe(&mut self, id: SlotId) {
        let slot = self.ledger.slot(id);
        if slot.phase() == Phase::Released {
            if self.went_down_before_its_label(id) {
                // The policies agreed on older news. The change to the node voids the label that was on its way.
                self.ledger.apply(id, SlotEvent::CheckedAgain);
            }
        } else if self.ledger.node_of(id).is_none() {
            self.node_is_gone(id);
        } else if self.ledger.shows_end(id) {
            self.ledger.end(id, Ending::Returned, Some("it had already ended: the ledger is an old copy".into()));
        } else if self.observe_reboot(id) || self.observe_probe(id) {
        } else if let Some(step) = self.ledger.slot(id).job().map(|job| job.step) {
            let has_started = self.ledger.slot(id).attempt().upgrade_started;
            match (self.ledger.slot(id).phase(), self.ledger.slot_job(id)) {
                (Phase::Settling, _) => {}
                (Phase::Failed, Some(job)) if self.has_succeeded_after_all(id, job) => {}
                (Phase::Failed, job) => self.explain_failure(id, job),
                (_, Some(job)) => self.observe_job(id, step, job),
                (Phase::Admitted | Phase::Draining | Phase::Withdrawing, None) if !has_started => {
                    self.ledger.apply(id, SlotEvent::JobGone);
                }
                (_, None) => self.job_has_failed(id, step, None),
            }
        }
    }

    /// Of a slot whose attempt has no outcome yet.
    fn observe_job(&mut self, id: SlotId, step: Step, job: &JobFacts) {
        let (slot, may_have_started) = (self.ledger.slot(id), self.ledger.may_have_started(id));
        match (slot.phase(), &job.state) {
            (Phase::Withdrawing, _) if job.is_finished() && !step.disrupts() => {
                self.ledger.apply(id, SlotEvent::JobGone)
            }
            // Someone else has resumed it.
            (Phase::Admitted, state) if !step.disrupts() && *state != JobState::Suspended => {
                self.ledger.apply(id, SlotEvent::JobStarted);
                self.observe(id);
            }
            (_, JobState::Succeeded { .. }) => self.ledger.apply(id, SlotEvent::JobSucceeded),
            (Phase::Admitted, _) if self.ledger.facts.jobs.lacks_shell(job) && !may_have_started => {
                self.ledger.apply(id, SlotEvent::ShellMissing)
            }
            // Deleting its pod can fail a Job that is being withdrawn.
            (Phase::Withdrawing, JobState::Failed { .. }) if !may_have_started => {
                if !job_failure::may_have_run(self.ledger, id, job) {
                    self.ledger.apply(id, SlotEvent::JobGone);
                }
            }
            (_, JobState::Failed { .. }) => self.job_has_failed(id, step, Some(job)),
            // It is too late to take it back.
            (Phase::Withdrawing, _) if slot.attempt().upgrade_started || (may_have_started && !job.deleting) => {
                self.ledger.apply(id, SlotEvent::JobStarted);
            }
            // Someone else has signalled its pod, or resumed a Job that has no hold.
            (Phase::Admitted | Phase::Draining, JobState::Running)
                if step.disrupts() && (may_have_started || job.hold.is_none()) =>
            {
                self.ledger.apply(id, SlotEvent::JobStarted)
            }
            (Phase::Admitted | Phase::Preparing | Phase::Upgrading, _) => self.count_failed_pods(id, job),
            _ => {}
        }
    }

    /// If `upgrade` has run there, the Plan rests, so that policies see the node come back before another starts.
    fn node_is_gone(&mut self, id: SlotId) {
        let slot = self.ledger.slot(id);
        let keeps_failure = slot.failure().is_some_and(Failure::has_touched_node);
        let rests =
            (keeps_failure || slot.attempt().upgrade_started) && wanted::wait_out_churn(self.ledger, self.out, id);
        if !(rests && keeps_failure) {
            self.ledger.end(id, Ending::NodeGone, Some("the node was deleted".into()));
        }
    }

    fn went_down_before_its_label(&self, id: SlotId) -> bool {
        let slot = self.ledger.slot(id);
        let ready = self.ledger.slot_node(id).and_then(|node| node.condition("Ready"));
        slot.ending() == Some(Ending::Done)
            && !slot.attempt().not_needed
            && ready.is_some_and(|ready| &*ready.status != "True" && ready.since >= slot.since())
            && !self.ledger.is_closed(id)
    }

    /// Of a released slot: no cordon, Job or pod, and no rest.
    fn has_left_nothing(&mut self, id: SlotId) -> bool {
        let slot = self.ledger.slot(id);
        self.ledger.is_closed(id)
            && !self.ledger.counts_toward_limits(id)
            && self.has_no_open_job(id)
            && self.jobs.live_pod(slot.plan(), slot.node(), None).is_none()
            && slot.rests_until().is_none_or(|until| self.out.wait_until(until))
    }

    /// Whether its Plan is deleted, and the node's mark is all that need remain of it.
    fn is_left_to_mark(&self, id: SlotId) -> bool {
        let (view, slot) = (&**self.ledger, self.ledger.slot(id));
        let has_its_outcome = |open: &OpenSlot| match (&open.progress, slot.phase()) {
            (Progress::Succeeded(_), Phase::Settling) => view.now >= after(slot.since(), DELETED_PLAN_SETTLES),
            (Progress::Failed(failure), Phase::Failed) => failure.has_touched_node(),
            _ => false,
        };
        view.is_plan_deleted(id)
            && view.open_mark(id).is_some_and(has_its_outcome)
            && !slot.claim().wants_cordon()
            && view.node_facts_of(id).is_some_and(|node| !view.owns_cordon(id, node))
            && self.has_no_open_job(id)
    }

    fn has_no_open_job(&self, id: SlotId) -> bool {
        self.ledger.slot(id).after().is_none()
            && self.ledger.slot_job(id).is_none_or(is_retired)
            && self.jobs.of_slot(self.ledger.slot(id).id()).is_empty()
    }
}
