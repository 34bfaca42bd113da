//! The `after` step. Once it is owed, the slot neither ends nor tries again until it has run, or a person says so.

use super::{Lifecycle, POD_STOPS};
use crate::facts::{Failure, FailureStage, JobFacts, JobState, Stamp, Step, Text};
use crate::plan::names;
use crate::rollout::pass::{after, observe};
use crate::rollout::{Action, After, AfterStage, Cause, ChangeKind, Phase, Reason, SlotEvent, SlotId, State};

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
            let Some(After { job: Some(uid), stage, .. }) = self.ledger.slot(id).after().cloned() else { continue };
            let job = self.ledger.facts.jobs.get(&uid);
            let has_node = self.ledger.node_of(id).is_some();
            match (stage, job.map(|job| &job.state)) {
                (AfterStage::Ready, Some(JobState::Suspended)) => {}
                (AfterStage::Ready, _) => self.ledger.apply(id, SlotEvent::AfterRenewed),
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
                (AfterStage::Owed, None) if !self.ledger.is_plan_deleted(id) => {
                    self.ledger.apply(id, SlotEvent::AfterRenewed)
                }
                // Deleting the failed Job asks for another. With no node or no Plan, it is the only way to go on.
                (_, None) if has_node && !self.ledger.is_plan_deleted(id) => self.retry_after(id),
                (_, None) => self.ledger.apply(id, SlotEvent::AfterChanged(None)),
                _ if !self.ledger.is_requested(id, names::SKIP) => {
                    self.edit_after(id, |after| after.under_skip = false)
                }
                _ => {}
            }
        }
    }

    pub fn run_afters(&mut self) {
        for id in self.ledger.slot_ids() {
            match self.ledger.slot(id).after() {
                Some(after) if after.has_failed() => self.stop_for_after(id),
                Some(After { job: None, .. }) if self.is_working(id) => self.replace_deleted_after_job(id),
                Some(_) if !self.is_working(id) => self.run_after(id),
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
        let slot = self.ledger.slot(id);
        if slot.after().is_none_or(|after| !after.has_failed() || after.under_skip) {
            return;
        }
        if self.ledger.is_requested(id, names::SKIP) {
            self.ledger.apply(id, SlotEvent::AfterChanged(None));
        } else if self.ledger.is_requested(id, names::RETRY) {
            self.ledger.apply(id, SlotEvent::RetryRequested);
        } else if self.is_after_edited(id) || matches!(slot.state(), State::Failed { retry_requested: true, .. }) {
            self.retry_after(id);
        }
    }

    /// Whether a new Job would run something else: an image with no tag has the Plan's version.
    fn is_after_edited(&self, id: SlotId) -> bool {
        let plan = self.ledger.plan(self.ledger.plan_of(id));
        let (Some(ran), Some(next)) =
            (self.ledger.after_job(id).and_then(|job| job.stamp.as_ref()), self.after_stamp(id))
        else {
            return false;
        };
        plan.facts.is_some() && (&ran.job_digest, &ran.target.version) != (&next.job_digest, &next.target.version)
    }

    /// A new Job is made from the Plan as it is now. None while that has a problem.
    pub(super) fn after_stamp(&self, id: SlotId) -> Option<Stamp> {
        let (plan, stamp) = (self.ledger.plan_of(id), self.ledger.slot(id).stamp(Step::After));
        let spec = &self.ledger.plan(plan).spec;
        let target = self.ledger.active_target(plan).map(|active| active.target.running(&spec.content));
        let stamp =
            Stamp { job_digest: spec.job_digest.clone(), target: target.unwrap_or(stamp.target.clone()), ..stamp };
        self.ledger.plan(plan).problem.is_none().then_some(stamp)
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

    /// One that someone else has resumed is replaced only when its time has come, or they would resume the next too.
    fn replace_deleted_after_job(&mut self, id: SlotId) {
        let (slot, spec) = (self.ledger.slot(id), &self.ledger.plan(self.ledger.plan_of(id)).spec);
        let last = Stamp { attempt: slot.attempt().serial.saturating_sub(1), ..slot.stamp(Step::After) };
        if self.jobs.namesake(&last).is_none() && slot.attempt().job_digest == spec.job_digest {
            self.find_or_make_after_job(id, slot.after().map_or(AfterStage::Ready, |after| after.stage));
        }
    }

    fn run_after(&mut self, id: SlotId) {
        if !self.owes_after(id) {
            return;
        }
        let (jobs, is_skipped) = (&self.ledger.facts.jobs, self.ledger.is_requested(id, names::SKIP));
        let job = self.ledger.slot(id).after().and_then(|after| jobs.get(after.job.as_ref()?));
        if let Some(job) = job.filter(|job| job.state != JobState::Suspended) {
            return self.await_after_job(id, job);
        }
        self.edit_after(id, |after| after.under_skip = is_skipped);
        if !self.is_after_due(id) {
            return;
        }
        // Its image may be missing for the same reason as that of `before`.
        let before = self.jobs.namesake(&self.ledger.slot(id).stamp(Step::Before));
        if before.is_some_and(|before| jobs.has_run_nothing(before)) {
            self.ledger.apply(id, SlotEvent::AfterChanged(None));
        } else if let Some(job) = job.or_else(|| self.find_or_make_after_job(id, AfterStage::Owed)) {
            self.request(id, Action::ResumeJob(job.into()));
        }
    }

    fn await_after_job(&mut self, id: SlotId, job: &JobFacts) {
        let (jobs, slot) = (&self.ledger.facts.jobs, self.ledger.slot(id));
        let Some(known) = slot.after().cloned() else { return };
        let (pods, exit) = (jobs.pods_of(&job.uid), jobs.last_exit(job).map(|exit| Text::from(exit.to_string())));
        let skip = format!("do its work by hand and run `usher skip {} {}`", slot.plan(), slot.node());
        let lacks_pod = pods.is_empty() && job.began.is_some_and(|began| self.out.wait_until(after(began, POD_STOPS)));
        let trouble = pods.iter().filter(|pod| pod.is_live()).find_map(|pod| pod.trouble.clone());
        let trouble = trouble.or(exit.clone()).or(lacks_pod.then(|| format!("Job {} has no pod", job.name).into()));
        if exit.is_some() && !known.pod_failed {
            self.ledger.report(id, ChangeKind::PodFailed, exit);
        }
        let is_skipped = self.ledger.is_requested(id, names::SKIP);
        if trouble.is_some() && is_skipped && !known.under_skip {
            return self.ledger.apply(id, SlotEvent::AfterChanged(None));
        }
        // One failed pod, or no node to run on, is no reason to leave the spec that `before` ran under.
        let is_broken = lacks_pod
            || pods.iter().any(|pod| pod.is_live() && pod.trouble.is_some() && !pod.host.is_empty())
            || pods.iter().filter(|pod| pod.exit.is_some()).count() > 1;
        if is_broken && self.is_after_edited(id) {
            return self.ledger.apply(id, SlotEvent::AfterRenewed);
        }
        self.edit_after(id, |after| (after.under_skip, after.pod_failed) = (is_skipped, jobs.last_exit(job).is_some()));
        let reason = match trouble {
            Some(trouble) if is_skipped => Reason::new(format!("after has yet to end: {trouble}")),
            Some(trouble) => Reason::new(format!("after has yet to end: {trouble}"))
                .awaiting_person(format!("mend that{}, or {skip}", if is_broken { " or the Plan" } else { "" })),
            None => Reason::new("after has yet to end"),
        };
        self.wait(id, Cause::Job, reason);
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
        let is_over = |job: &JobFacts| job.is_finished() || job.deleting || (is_dead && job.hold.is_some());
        if awaits_uncordon || !jobs.all(is_over) {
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
            Some(job) if self.is_working(id) && job.state != JobState::Suspended => {
                self.ledger.apply(id, SlotEvent::AfterRenewed);
            }
            Some(job) => {
                let known = self.ledger.slot(id).after().cloned().unwrap_or(After::new(None, stage));
                self.ledger.apply(id, SlotEvent::AfterChanged(Some(After { job: Some(job.uid.clone()), ..known })));
                return Some(job);
            }
            None if self.after_stamp(id).is_none() => {}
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
        self.edit_after(id, |after| (after.stage, after.under_skip) = (AfterStage::Failed, is_skipped));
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

    fn edit_after(&mut self, id: SlotId, edit: impl FnOnce(&mut After)) {
        let mut edited = self.ledger.slot(id).after().cloned();
        if let Some(after) = &mut edited {
            edit(after);
        }
        if edited.as_ref() != self.ledger.slot(id).after() {
            self.ledger.apply(id, SlotEvent::AfterChanged(edited));
        }
    }
}
