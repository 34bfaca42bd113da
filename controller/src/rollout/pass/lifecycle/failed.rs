//! A failed slot: it stays until a person, an edit or a policy says otherwise.

use super::{Lifecycle, POD_STOPS};
use crate::facts::{Failure, FailureStage, JobPod, JobState, NodeFacts, Text};
use crate::plan::names;
use crate::rollout::pass::{after, wanted};
use crate::rollout::{
    Cause, ChangeKind, Ending, FailedJob, Phase, Question, Reason, SlotEvent, SlotId, Standing, State, Verdict, WhatIf,
};

impl Lifecycle<'_, '_> {
    pub(super) fn failed(&mut self, id: SlotId) {
        self.follow_requests_for_after(id);
        let is_half_upgraded = self.ledger.slot(id).is_half_upgraded();
        if self.owes_after(id) {
            return self.await_after(id);
        }
        if is_half_upgraded && self.ledger.is_plan_deleted(id) {
            if !self.wait_for_stopped_job(id) {
                self.leave_to_mark(id);
            }
            return;
        }
        if let Some((ending, why)) = wanted::called_off(self.ledger, id) {
            let is_deselected =
                ending == Ending::Returned && self.ledger.slot_standing_by_label(id) == Some(Standing::Unselected);
            if !(is_half_upgraded && is_deselected && wanted::wait_out_churn(self.ledger, self.out, id)) {
                self.give_up(id, ending, Some(why));
            }
            return;
        }
        // Nothing has been done to such a node that would need its slot.
        if !is_half_upgraded && self.ledger.is_aborted(id) {
            return self.give_up(id, Ending::Returned, Some("the Plan was aborted".into()));
        }
        if !is_half_upgraded && self.ledger.is_node_down(id) {
            // A policy may let a node that still reports start again at once.
            let is_silent = self.ledger.slot_node(id).is_some_and(NodeFacts::is_silent);
            if is_silent || self.out.wait_until(after(self.ledger.slot(id).since(), POD_STOPS)) {
                return self.give_up(id, Ending::Returned, Some("it is not Ready".into()));
            }
        }
        if self.ledger.slot(id).rests_until().is_some_and(|until| self.out.wait_until(until)) {
            self.ledger.apply(id, SlotEvent::Rests(None));
        }
        self.notice_deleted_job(id);
        if self.ledger.is_requested(id, names::RETRY) {
            // The attempt begins once the annotation is gone, so that one annotation cannot cause two.
            return self.ledger.apply(id, SlotEvent::RetryRequested);
        }
        if self.ledger.plan(self.ledger.plan_of(id)).problem.is_some() {
            return;
        }
        if self.has_needless_cordon(id) {
            self.ledger.apply(id, SlotEvent::Uncordoned);
        }
        if self.wait_for_stopped_job(id) {
            return;
        }
        let slot = self.ledger.slot(id);
        // Where only `after` had failed, and has now run, nothing is left of the failure.
        let is_requested = slot.is_retry_requested(&self.ledger.facts.jobs)
            || slot.failure().is_some_and(|failure| failure.stage == FailureStage::After);
        if is_requested || wanted::is_outdated(self.ledger, id) {
            self.retry(id);
        } else {
            self.ask_to_recover(id);
        }
    }

    fn await_after(&mut self, id: SlotId) {
        let is_failed = self.ledger.slot(id).phase() == Phase::Failed;
        let is_leaving = self.ledger.is_plan_deleted(id) && self.ledger.slot(id).claim().wants_cordon();
        if is_failed && (is_leaving || self.has_needless_cordon(id)) && !self.wait_for_stopped_job(id) {
            self.ledger.apply(id, SlotEvent::Uncordoned);
        }
    }

    fn has_needless_cordon(&self, id: SlotId) -> bool {
        let (slot, plan) = (self.ledger.slot(id), self.ledger.plan(self.ledger.plan_of(id)));
        // After a drain that timed out, the cordon keeps what it has achieved.
        let is_in_drain = slot.failure().is_some_and(|failure| failure.stage == FailureStage::Drain);
        let is_needed = plan.spec.cordons() && (slot.is_half_upgraded() || is_in_drain);
        slot.claim().wants_cordon() && !is_needed && plan.problem.is_none()
    }

    /// A Job fails before its pod has stopped, and its failure can be heard of before that pod is. Gives whether the
    /// slot has to wait.
    pub(super) fn wait_for_failed_pod(&mut self, id: SlotId) -> bool {
        let (slot, jobs) = (self.ledger.slot(id), &self.ledger.facts.jobs);
        let Some(failed_at) = slot.last_failure().map(|failure| failure.at) else { return false };
        let stopped_by = after(failed_at, POD_STOPS);
        if !(failed_at..stopped_by).contains(&self.ledger.now) {
            return false;
        }
        let may_run = jobs.iter().filter(|job| job.node == *slot.node() && job.plan == *slot.plan()).any(|job| {
            let pods = jobs.pods_of(&job.uid);
            job.stamp.as_ref().is_some_and(|stamp| stamp.slot == *slot.id())
                && matches!(job.state, JobState::Failed { .. })
                && (job.pods_counted as usize > pods.len() || pods.iter().any(JobPod::is_live))
        });
        if may_run {
            self.out.wake_at(Some(stopped_by));
            self.wait(id, Cause::Job, Reason::new("the pod of its failed Job has yet to stop"));
        }
        may_run
    }

    /// A signal that was on its way can start one more pod of a Job that usher is ending.
    fn wait_for_stopped_job(&mut self, id: SlotId) -> bool {
        let job = self.ledger.slot_job(id).filter(|job| !job.is_finished() && !self.ledger.is_node_down(id));
        job.inspect(|job| self.wait(id, Cause::Job, Reason::new(format!("Job {} is being ended", job.name)))).is_some()
    }

    fn give_up(&mut self, id: SlotId, ending: Ending, why: Option<Text>) {
        if !self.wait_for_stopped_job(id) && !self.wait_for_failed_pod(id) {
            self.ledger.end(id, ending, why);
        }
    }

    /// The failed Job is kept until someone deletes it, or gives it a TTL.
    fn notice_deleted_job(&mut self, id: SlotId) {
        let slot = self.ledger.slot(id);
        let is_kept = matches!(slot.state(), State::Failed { job: FailedJob::Kept(_), .. });
        if is_kept && self.ledger.slot_job(id).is_none_or(|job| job.deleting || job.has_ttl) {
            if slot.is_retry_requested(&self.ledger.facts.jobs) {
                self.ledger.apply(id, SlotEvent::RetryRequested);
            }
            self.ledger.apply(id, SlotEvent::FailedJobLetGo);
        }
    }

    fn ask_to_recover(&mut self, id: SlotId) {
        let (plan, node) = (self.ledger.plan_of(id), self.ledger.slot(id).node().clone());
        let mut opinions = self.asking(WhatIf::Nothing).about_slot(id, |slots| Question::Recover(slots));
        if opinions.any_unusable() {
            opinions.0.retain(|opinion| opinion.source.is_unusable());
            return self.out.note_opinions(plan, Some(&node), &opinions);
        }
        for shadow in opinions.0.iter().filter(|opinion| opinion.source.is_shadow()) {
            self.out.note_opinion(plan, Some(&node), shadow);
        }
        let Some(first) = opinions.enforced().next() else {
            let action =
                format!("run `usher retry {0} {node}` or `usher skip {0} {node}`", self.ledger.plan(plan).name);
            self.out.findings_mut(plan).staying.push(id);
            return self.wait(id, Cause::Failure, Reason::new("no policy recovers it").awaiting_person(action));
        };
        match &first.verdict {
            Verdict::Retry(reason) if reason.until.is_none_or(|at| at <= self.ledger.now) => self.retry(id),
            Verdict::Skip(reason) => {
                let why = first.source.policy().map(|policy| format!("{policy}: {}", reason.text).into());
                self.give_up(id, Ending::Skipped, why);
            }
            verdict => {
                self.out.note_opinion(plan, Some(&node), first);
                if verdict.reason().is_some_and(|reason| reason.until.is_none() && reason.facts.is_empty()) {
                    self.out.findings_mut(plan).staying.push(id);
                }
            }
        }
    }

    /// Where only its checks failed, they alone are repeated.
    fn retry(&mut self, id: SlotId) {
        let slot = self.ledger.slot(id);
        let failed_its_checks = slot.failure().is_some_and(Failure::follows_success);
        if failed_its_checks && slot.attempt().upgrade_started && !wanted::is_outdated(self.ledger, id) {
            self.ledger.apply(id, SlotEvent::CheckedAgain);
            self.ledger.report(id, ChangeKind::Retried, None);
        } else {
            self.retries.push(id);
        }
    }
}
