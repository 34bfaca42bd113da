//! The `after` step. Once it is owed, the slot neither ends nor tries again until it has run, or a person says so.

use jiff::SignedDuration;

use super::Lifecycle;
use crate::facts::{Failure, FailureStage, JobFacts, JobState, Step};
use crate::plan::names;
use crate::rollout::pass::{after, observe};
use crate::rollout::{Action, After, AfterStage, Cause, ChangeKind, Phase, Reason, SlotEvent, SlotId, State};

/// A pod that takes longer to stop is on a dead node.
const POD_STOPS: SignedDuration = SignedDuration::from_mins(1);

impl<'a> Lifecycle<'_, 'a> {
    /// Gives whether its Job exists, as it must before anything starts that it would follow.
    pub(super) fn make_after_job(&mut self, id: SlotId) -> bool {
        if self.ledger.slot(id).after().is_none() {
            self.find_or_make_after_job(id, AfterStage::Ready);
        }
        self.ledger.slot(id).after().is_some()
    }

    /// Takes note of the Jobs that have ended or gone.
    pub fn hear_from_afters(&mut self) {
        for id in self.ledger.slot_ids() {
            let Some(After { job: Some(uid), stage }) = self.ledger.slot(id).after().cloned() else { continue };
            let job = self.ledger.facts.jobs.get(&uid);
            let has_node = self.ledger.node_of(id).is_some();
            match (stage, job.map(|job| &job.state)) {
                (AfterStage::Ready, Some(JobState::Suspended)) => {}
                (AfterStage::Ready, _) => self.ledger.apply(id, SlotEvent::AfterChanged(None)),
                // Someone else has run it too early, or deleted it.
                (AfterStage::Owed, state) if self.is_working(id) => {
                    if state != Some(&JobState::Suspended) && job.is_none_or(JobFacts::is_finished) {
                        self.ledger.apply(id, SlotEvent::AfterRenewed);
                    }
                }
                (AfterStage::Owed, Some(JobState::Succeeded { .. })) => {
                    self.ledger.apply(id, SlotEvent::AfterChanged(None))
                }
                (AfterStage::Owed, Some(JobState::Failed { .. })) => self.after_has_failed(id, job),
                (AfterStage::Owed, None) => self.ledger.apply(id, SlotEvent::AfterRenewed),
                // Deleting the failed Job asks for another. With no node or no Plan, it is the only way to go on.
                (_, None) if has_node && !self.ledger.is_plan_deleted(id) => self.retry_after(id),
                (_, None) => self.ledger.apply(id, SlotEvent::AfterChanged(None)),
                (AfterStage::FailedUnderSkip, _) if !self.ledger.is_requested(id, names::SKIP) => {
                    self.set_after_stage(id, AfterStage::Failed);
                }
                _ => {}
            }
        }
    }

    pub fn run_afters(&mut self) {
        for id in self.ledger.slot_ids() {
            match self.ledger.slot(id).after().map(|after| after.stage) {
                Some(AfterStage::Owed) if !self.is_working(id) => self.run_after(id),
                Some(AfterStage::Failed | AfterStage::FailedUnderSkip) => self.stop_for_after(id),
                _ => {}
            }
        }
    }

    /// Gives whether the slot has to wait for its `after`. One that nothing has made owed is dropped.
    pub(super) fn owes_after(&mut self, id: SlotId) -> bool {
        if self.ledger.slot(id).after().is_some_and(|after| after.stage == AfterStage::Ready) {
            self.ledger.apply(id, SlotEvent::AfterChanged(None));
        }
        self.ledger.slot(id).after().is_some()
    }

    /// What a person can do about a failed one. An edit to the Plan may have mended it, too.
    pub(super) fn follow_requests_for_after(&mut self, id: SlotId) {
        let (slot, spec) = (self.ledger.slot(id), &self.ledger.plan(self.ledger.plan_of(id)).spec);
        if slot.after().is_none_or(|after| after.stage != AfterStage::Failed) {
            return;
        }
        let ran = self.ledger.after_job(id).and_then(|job| job.stamp.as_ref());
        let can_start = !self.ledger.is_plan_deleted(id) && self.ledger.plan(self.ledger.plan_of(id)).problem.is_none();
        let is_edited = can_start && ran.is_some_and(|stamp| stamp.job_digest != spec.job_digest);
        if self.ledger.is_requested(id, names::SKIP) {
            self.ledger.apply(id, SlotEvent::AfterChanged(None));
        } else if self.ledger.is_requested(id, names::RETRY) {
            self.ledger.apply(id, SlotEvent::RetryRequested);
        } else if is_edited || matches!(slot.state(), State::Failed { retry_requested: true, .. }) {
            self.retry_after(id);
        }
    }

    fn retry_after(&mut self, id: SlotId) {
        self.ledger.apply(id, SlotEvent::AfterRenewed);
        self.ledger.report(id, ChangeKind::Retried, None);
        match self.ledger.slot(id).failure() {
            Some(failure) if failure.follows_success() => self.ledger.apply(id, SlotEvent::CheckedAgain),
            _ => {}
        }
    }

    fn is_working(&self, id: SlotId) -> bool {
        let slot = self.ledger.slot(id);
        slot.state().is_trying() && slot.phase() != Phase::Withdrawing
    }

    fn run_after(&mut self, id: SlotId) {
        let job = self.ledger.slot(id).after().and_then(|after| self.ledger.facts.jobs.get(after.job.as_ref()?));
        if job.is_none_or(|job| job.state == JobState::Suspended) && !self.is_after_due(id) {
            return;
        }
        let Some(job) = job.or_else(|| self.find_or_make_after_job(id, AfterStage::Owed)) else { return };
        if job.state == JobState::Suspended {
            self.request(id, Action::ResumeJob(job.into()));
        }
        let pods = self.ledger.facts.jobs.pods_of(&job.uid);
        let trouble = pods.iter().filter(|pod| pod.is_live()).find_map(|pod| pod.trouble.clone());
        let exit = self.ledger.facts.jobs.last_exit(job).map(|exit| exit.to_string().into());
        let why = trouble.or(exit).map(|why| format!(": {why}")).unwrap_or_default();
        self.wait(id, Cause::Job, Reason::new(format!("after has yet to end{why}")));
    }

    /// It follows the uncordon, and every other pod of the slot.
    fn is_after_due(&mut self, id: SlotId) -> bool {
        let (view, slot) = (&**self.ledger, self.ledger.slot(id));
        let awaits_uncordon =
            !slot.claim().wants_cordon() && view.node_facts_of(id).is_some_and(|node| view.owns_cordon(id, node));
        let is_other = |job: &&JobFacts| job.stamp.as_ref().is_some_and(|stamp| stamp.step != Step::After);
        let mut jobs = self.jobs.of_slot(slot.id()).into_iter().chain(view.job_of(id)).filter(is_other);
        let pod = self.jobs.live_pod(slot.plan(), slot.node(), None).filter(|pod| !pod.is_idle());
        let is_dead = view.node_of(id).is_none() || view.is_node_down(id);
        let may_run = |job: &JobFacts| !job.is_finished() && !job.deleting && !(is_dead && job.hold.is_some());
        if awaits_uncordon || jobs.any(may_run) {
            self.wait(id, Cause::Job, Reason::new("after waits for the slot's other work to end"));
            return false;
        }
        let Some(pod) = pod.filter(|pod| !(is_dead && pod.host == pod.node)) else { return true };
        let is_stuck = pod.deleting && self.out.wait_until(after(slot.since(), POD_STOPS));
        if !is_stuck {
            self.wait(id, Cause::Job, Reason::new(format!("after waits for pod {} to end", pod.name)));
        }
        is_stuck
    }

    fn find_or_make_after_job(&mut self, id: SlotId, stage: AfterStage) -> Option<&'a JobFacts> {
        let stamp = self.ledger.slot(id).stamp(Step::After);
        match self.jobs.namesake(&stamp) {
            Some(job) if job.deleting => {}
            // Someone else has run it before its time.
            Some(job) if stage == AfterStage::Ready && job.state != JobState::Suspended => {
                self.ledger.apply(id, SlotEvent::AfterChanged(Some(After { job: None, stage })));
            }
            Some(job) => {
                self.ledger.apply(id, SlotEvent::AfterChanged(Some(After { job: Some(job.uid.clone()), stage })));
                return Some(job);
            }
            None => match self.order(id, Step::After).filter(|order| order.spec.after.is_some()) {
                Some(order) => self.request(id, Action::CreateJob(order)),
                // Its Job was deleted, and nothing is left to make another from.
                None => self.ledger.apply(id, SlotEvent::AfterChanged(None)),
            },
        }
        None
    }

    fn after_has_failed(&mut self, id: SlotId, job: Option<&JobFacts>) {
        let is_skipped = self.ledger.is_requested(id, names::SKIP);
        self.set_after_stage(id, if is_skipped { AfterStage::FailedUnderSkip } else { AfterStage::Failed });
        let phase = self.ledger.slot(id).phase();
        let failure = Failure { started: phase == Phase::Settling, ..self.failure_of_after(job) };
        if matches!(phase, Phase::Settling | Phase::Withdrawing) {
            self.ledger.fail(id, failure, false);
        } else {
            self.ledger.report(id, ChangeKind::Failed, Some(failure.message));
            self.ledger.apply(id, SlotEvent::RetryAnswered);
        }
    }

    fn failure_of_after(&self, job: Option<&JobFacts>) -> Failure {
        let mut failure = self.ledger.new_failure(FailureStage::After, "");
        job.inspect(|job| observe::describe_failure(self.ledger.facts, &mut failure, job));
        failure
    }

    fn stop_for_after(&mut self, id: SlotId) {
        let (slot, job) = (self.ledger.slot(id), self.ledger.after_job(id));
        let (plan, node) = (slot.plan(), slot.node());
        let remedy = match job.filter(|_| self.ledger.node_of(id).is_none()) {
            Some(job) => format!("do its work by hand, and delete Job {}", job.name),
            None => {
                format!("run `usher retry {plan} {node}`, or do its work by hand and run `usher skip {plan} {node}`")
            }
        };
        let is_told = slot.failure().is_some_and(|failure| failure.stage == FailureStage::After);
        let why = if is_told { String::new() } else { format!(" ({})", self.failure_of_after(job).message) };
        let reason = Reason::new(format!("after has failed{why}, so no other node starts")).awaiting_person(remedy);
        self.out.findings_mut(self.ledger.plan_of(id)).stopped = true;
        self.wait(id, Cause::Failure, reason);
    }

    fn set_after_stage(&mut self, id: SlotId, stage: AfterStage) {
        let after = self.ledger.slot(id).after().map(|after| After { stage, ..after.clone() });
        self.ledger.apply(id, SlotEvent::AfterChanged(after));
    }
}
