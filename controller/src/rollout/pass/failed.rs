//! A failed slot: it stays until a person, an edit or a policy says otherwise.

use jiff::SignedDuration;

use super::ask::Opinion;
use super::{CHURN_TAKES, Pass, after};
use crate::facts::{Failure, FailureStage, JobPod, JobState, Text};
use crate::plan::names;
use crate::rollout::{Cause, ChangeKind, Ending, Phase, Question, Reason, SlotId, Standing, Verdict};

/// Twice a pod's grace period. One that takes longer is on a dead node, and never will.
const POD_STOPS: SignedDuration = SignedDuration::from_mins(1);

impl Pass<'_> {
    pub(super) fn failed(&mut self, id: SlotId) {
        let touched = self.view.slot(id).failure.as_ref().is_some_and(Failure::has_touched_node);
        if touched && self.view.plan(self.view.plan_of(id)).facts.is_none() {
            return self.leave_on_node(id);
        }
        if let Some((ending, why)) = self.called_off(id) {
            let standing = self.view.node_of(id).map(|node| self.view.standing_by_label(self.view.plan_of(id), node));
            if touched
                && ending == Ending::Returned
                && standing == Some(Standing::Unselected)
                && self.outlasts_churn(id)
            {
                return;
            }
            return self.give_up(id, ending, Some(why));
        }
        if self.view.slot(id).rests_until.is_some_and(|until| self.is_due(until)) {
            self.slot_mut(id).rests_until = None;
        }
        self.mind_failed_job(id);
        if self.is_asked(id, names::RETRY) {
            // The attempt begins once the annotation is gone, so that one annotation cannot cause two.
            self.slot_mut(id).retry = true;
            return;
        }
        let plan = self.view.plan(self.view.plan_of(id));
        if plan.problem.is_some() {
            return;
        }
        if self.view.slot(id).cordon && !plan.spec.cordons() {
            self.slot_mut(id).cordon = false;
        }
        if self.view.slot(id).retry || self.is_outdated(id) {
            self.retry(id);
        } else {
            self.recover(id);
        }
    }

    /// Keeps the slot, and has its Plan start nothing, for a moment after what it was for has gone.
    pub(super) fn outlasts_churn(&mut self, id: SlotId) -> bool {
        let until = after(self.now, CHURN_TAKES);
        let known = self.view.slot(id).rests_until.filter(|known| *known <= until);
        if known.is_none() {
            self.slot_mut(id).rests_until = Some(until);
        }
        !self.is_due(known.unwrap_or(until))
    }

    fn give_up(&mut self, id: SlotId, ending: Ending, why: Option<Text>) {
        if !self.awaits_failed_pod(id) {
            self.end(id, ending, why);
        }
    }

    /// A Job fails before its pod has stopped, and its failure can be heard of before that pod is.
    pub(super) fn awaits_failed_pod(&mut self, id: SlotId) -> bool {
        let (slot, jobs) = (self.view.slot(id), &self.facts.jobs);
        let Some(failed_at) = slot.failure.as_ref().map(|failure| failure.at) else { return false };
        let stopped_by = after(failed_at, POD_STOPS);
        if !(failed_at..stopped_by).contains(&self.now) {
            return false;
        }
        let may_run = jobs.iter().filter(|job| job.node == slot.node && job.plan == slot.plan).any(|job| {
            let pods = jobs.pods_of(&job.uid);
            let is_its_own = job.stamp.as_ref().is_some_and(|stamp| stamp.slot == slot.id);
            is_its_own
                && matches!(job.state, JobState::Failed { .. })
                && (job.pods_counted as usize > pods.len() || pods.iter().any(JobPod::is_live))
        });
        if may_run {
            self.wake_at(Some(stopped_by));
            self.slot_waits(id, Cause::Job, Reason::new("the pod of its failed Job has yet to stop"));
        }
        may_run
    }

    /// The Job, and with it the pod and its log, gets no TTL while the slot is failed. So its absence is a person's doing.
    fn mind_failed_job(&mut self, id: SlotId) {
        let deleted = self.job_of(id).is_none_or(|job| job.deleting);
        let has_ttl = self.job_of(id).is_some_and(|job| job.has_ttl);
        if self.view.slot(id).keeps_job && (deleted || has_ttl) {
            let slot = self.slot_mut(id);
            slot.keeps_job = false;
            slot.retry |= !has_ttl;
        }
    }

    fn recover(&mut self, id: SlotId) {
        let (plan, node) = (self.view.plan_of(id), self.view.slot(id).node.clone());
        let mut opinions = self.poll_slot(id, |slots| Question::Recover(slots));
        if opinions.any_unusable() {
            opinions.0.retain(|opinion| opinion.word.is_unusable());
            return self.note_waits(plan, Some(&node), &opinions);
        }
        for shadow in opinions.0.iter().filter(|opinion| opinion.word.is_shadow()) {
            self.note_wait(plan, Some(&node), shadow);
        }
        let Some(first @ Opinion { verdict, word }) = opinions.enforced().next() else {
            let action = format!("run `usher retry {0} {node}` or `usher skip {0} {node}`", self.view.plan(plan).name);
            self.findings[plan.index()].staying.push(id);
            return self.slot_waits(id, Cause::Failure, Reason::new("no policy recovers it").awaiting_person(action));
        };
        match verdict {
            Verdict::Retry(reason) if reason.until.is_none_or(|at| at <= self.now) => self.retry(id),
            Verdict::Skip(reason) => {
                let why = word.policy().map(|policy| format!("{policy}: {}", reason.text).into());
                self.give_up(id, Ending::Skipped, why);
            }
            _ => {
                self.note_wait(plan, Some(&node), first);
                if verdict.reason().is_some_and(|reason| reason.until.is_none() && reason.facts.is_empty()) {
                    self.findings[plan.index()].staying.push(id);
                }
            }
        }
    }

    fn retry(&mut self, id: SlotId) {
        let slot = self.view.slot(id);
        let upgraded = slot.started && slot.failed().is_some_and(|failure| failure.stage == FailureStage::Release);
        if !upgraded || self.is_outdated(id) {
            return self.retries.push(id);
        }
        self.enter(id, Phase::Settling);
        let slot = self.slot_mut(id);
        (slot.failure, slot.retry, slot.tries) = (None, false, slot.tries.saturating_add(1));
        slot.notes.clear();
        self.tell(id, ChangeKind::Retried, None);
    }
}
