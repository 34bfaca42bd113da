//! The end of a slot, and the beginning and end of a rollout.

use jiff::SignedDuration;

use super::open_jobs::is_retired;
use super::{Pass, after};
use crate::facts::{Failure, FailureStage, Text};
use crate::plan::names;
use crate::rollout::{Change, ChangeKind, Ending, Phase, PlanId, Question, SlotId, Verdict, room};

/// How long a node of a deleted Plan has to pass its checks. After that they are left to a Plan of the same name.
pub(super) const DELETED_PLAN_SETTLES: SignedDuration = SignedDuration::from_secs(20);

impl Pass<'_> {
    pub(super) fn release(&mut self) {
        let mut settling = Vec::new();
        for id in self.view.slot_ids() {
            if self.view.slot(id).phase != Phase::Settling {
                continue;
            }
            if self.view.plan(self.view.plan_of(id)).facts.is_none() {
                self.leave_on_node(id);
                // Without its record, nobody knows which policies it required.
                let is_known = self.view.record(self.view.plan_of(id)).is_some();
                let is_early = !self.is_due(after(self.view.slot(id).since, DELETED_PLAN_SETTLES));
                settling.extend((is_known && is_early).then_some(id));
            } else if self.is_asked(id, names::SKIP) {
                self.end(id, Ending::Skipped, Some("the node's skip annotation asked for it".into()));
            } else {
                settling.push(id);
            }
        }
        let answers = self.poll_slots(&settling, |slots| Question::Release(slots));
        for (id, opinions) in settling.into_iter().zip(answers) {
            let failure = opinions.enforced().find_map(|opinion| {
                let (Verdict::Fail(reason), policy) = (&opinion.verdict, opinion.word.policy()?) else { return None };
                let failure = self.failure(FailureStage::Release, &format!("{policy}: {}", reason.text));
                Some(Failure { by: Some(room::policy_name(policy)), ..failure })
            });
            if let Some(failure) = failure {
                self.fail(id, failure);
                continue;
            }
            let (plan, node) = (self.view.plan_of(id), self.view.slot(id).node.clone());
            self.note_waits(plan, Some(&node), &opinions);
            if opinions.all_pass() {
                self.end(id, Ending::Done, None);
                continue;
            }
            let holders = opinions.enforced().filter_map(|opinion| opinion.word.policy().cloned()).collect();
            self.view_mut().release_holds.insert(id, holders);
            // A policy that cannot answer might have asked to keep it.
            let mut reasons = opinions.enforced().filter_map(|opinion| opinion.verdict.reason());
            let keep_cordon = opinions.any_unusable() || reasons.any(|reason| reason.keep_cordon);
            let slot = self.view.slot(id);
            if !slot.marked || (slot.cordon && !keep_cordon) {
                let slot = self.slot_mut(id);
                (slot.marked, slot.cordon) = (true, slot.cordon && keep_cordon);
            }
        }
    }

    /// A deleted Plan's slot gives up its cordon and its Job. Its mark stays open, so that the Plan, if it is created
    /// again, finds the node as failed or as unchecked as it was.
    pub(super) fn leave_on_node(&mut self, id: SlotId) {
        let slot = self.view.slot(id);
        if slot.cordon || slot.keeps_job || !slot.marked {
            let slot = self.slot_mut(id);
            (slot.cordon, slot.keeps_job, slot.marked) = (false, false, true);
        }
    }

    /// `why` is given for an end that has not been told of yet.
    pub(super) fn end(&mut self, id: SlotId, ending: Ending, why: Option<Text>) {
        let (plan, now) = (self.view.plan_of(id), self.now);
        if why.is_some() || ending == Ending::Done {
            self.tell(id, change_of(ending), why);
        }
        if ending == Ending::Done && self.view.is_current(id) {
            self.note_upgrade_started(id);
            if let Some(course) = self.course_mut(plan) {
                course.last_release = Some(now);
                course.rollout.iter_mut().for_each(|rollout| rollout.released = rollout.released.saturating_add(1));
            }
        }
        // What is skipped is the target that the Plan has now, whichever one failed.
        let content = &self.view.plan(plan).spec.content;
        let skipped = self.view.course(plan).filter(|_| ending == Ending::Skipped);
        let target = skipped.map(|course| course.target.running(content));
        self.enter(id, Phase::Released);
        let slot = self.slot_mut(id);
        (slot.ending, slot.failure, slot.cordon, slot.keeps_job, slot.retry) =
            (Some(ending), None, false, false, false);
        slot.notes.clear();
        if let Some(target) = target {
            slot.target = target;
        }
    }

    /// A rollout begins with its first slot, however that came about.
    pub(super) fn begin_rollouts(&mut self) {
        for id in self.view.slot_ids() {
            if !matches!(self.view.slot(id).phase, Phase::Released | Phase::Withdrawing) && self.view.is_current(id) {
                self.begin(self.view.plan_of(id));
            }
        }
    }

    pub(super) fn begin(&mut self, plan: PlanId) {
        let now = self.now;
        let has_begun =
            self.view.course(plan).is_none_or(|course| course.rollout.is_some() && course.first_began.is_some());
        if !has_begun && self.course_mut(plan).is_some_and(|course| course.begin(now)) {
            self.tell_of_rollout(plan, ChangeKind::Began);
        }
    }

    /// Ends each rollout that has no node left and passes every review, and gives whether any ended.
    pub(super) fn review(&mut self) -> bool {
        let under_way = |&plan: &PlanId| self.view.plan(plan).facts.is_some() && self.view.rollout(plan).is_some();
        let plans: Vec<PlanId> = self.view.plan_ids().filter(under_way).collect();
        let answers = self.poll_plans(&plans, |plans| Question::Review(plans));
        let mut any_ended = false;
        for (plan, mut opinions) in plans.into_iter().zip(answers) {
            // Until its last Job has a TTL that node can take no other, and the next target would lose its turn.
            let awaits_ttl = |&slot: &SlotId| {
                self.job_of(slot).is_some_and(|job| job.is_finished() && !is_retired(job) && !job.deleting)
            };
            let nodes_left = self.view.has_nodes_left(plan) || self.view.plan(plan).slots.iter().any(awaits_ttl);
            // That it is not complete yet is no news while it has nodes left.
            opinions.0.retain(|opinion| !nodes_left || matches!(opinion.verdict, Verdict::Stop(_)));
            self.note_waits(plan, None, &opinions);
            if !nodes_left && opinions.all_pass() && self.view.plan(plan).problem.is_none() {
                let now = self.now;
                self.course_mut(plan).into_iter().for_each(|course| (course.rollout, course.ended) = (None, Some(now)));
                self.tell_of_rollout(plan, ChangeKind::Ended);
                any_ended = true;
            }
        }
        any_ended
    }

    fn tell_of_rollout(&mut self, plan: PlanId, kind: ChangeKind) {
        let detail = self.view.course(plan).map(|course| course.target.version.clone()).unwrap_or_default();
        self.outcome.changes.push(Change { plan: self.view.plan(plan).name.clone(), node: None, kind, detail });
    }
}

pub(super) fn change_of(ending: Ending) -> ChangeKind {
    match ending {
        Ending::Done => ChangeKind::Done,
        Ending::Skipped => ChangeKind::Skipped,
        Ending::Returned | Ending::NodeGone => ChangeKind::Returned,
    }
}
