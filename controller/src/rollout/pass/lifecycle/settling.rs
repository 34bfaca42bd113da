//! A slot whose `upgrade` has succeeded: the policies say when its node is done.

use jiff::SignedDuration;

use super::Lifecycle;
use crate::facts::{Failure, FailureStage};
use crate::plan::names;
use crate::rollout::pass::after;
use crate::rollout::pass::panel::Opinions;
use crate::rollout::{Ending, FailedJob, Phase, Question, SlotEvent, SlotId, State, Verdict, WhatIf, capacity};

/// How long a node of a deleted Plan has to pass its checks. After that they are left to a Plan of the same name.
pub const DELETED_PLAN_SETTLES: SignedDuration = SignedDuration::from_secs(20);

impl Lifecycle<'_, '_> {
    pub fn release_settled(&mut self) {
        let mut settling = Vec::new();
        for id in self.ledger.slot_ids() {
            if self.ledger.slot(id).phase() != Phase::Settling {
                continue;
            }
            if self.owes_after(id) {
                // `before` may itself keep a health check from passing, so no policy is asked yet.
                self.mark_node(id, false);
            } else if self.ledger.is_plan_deleted(id) {
                self.leave_to_mark(id);
                // Without its record, nobody knows which policies it required.
                let is_known = self.ledger.record(self.ledger.plan_of(id)).is_some();
                let is_late = self.out.wait_until(after(self.ledger.slot(id).since(), DELETED_PLAN_SETTLES));
                settling.extend((is_known && !is_late).then_some(id));
            } else if self.ledger.is_requested(id, names::SKIP) {
                self.ledger.end(id, Ending::Skipped, Some("the node's skip annotation asked for it".into()));
            } else {
                settling.push(id);
            }
        }
        let answers = self.asking(WhatIf::Nothing).about_slots(&settling, |slots| Question::Release(slots));
        settling.into_iter().zip(answers).for_each(|(id, opinions)| self.follow_opinions(id, &opinions));
    }

    fn follow_opinions(&mut self, id: SlotId, opinions: &Opinions) {
        let failure = opinions.enforced().find_map(|opinion| {
            let (Verdict::Fail(reason), policy) = (&opinion.verdict, opinion.source.policy()?) else { return None };
            let failure = self.ledger.new_failure(FailureStage::Release, &format!("{policy}: {}", reason.text));
            Some(Failure { by: Some(capacity::policy_name(policy)), ..failure })
        });
        if let Some(failure) = failure {
            return self.ledger.fail(id, failure, false);
        }
        self.out.note_opinions(self.ledger.plan_of(id), Some(self.ledger.slot(id).node()), opinions);
        if opinions.all_pass() {
            return self.ledger.end(id, Ending::Done, None);
        }
        if self.ledger.is_node_being_removed(id) {
            return self.ledger.end(id, Ending::Returned, Some("the node is being removed".into()));
        }
        let holders = opinions.enforced().filter_map(|opinion| opinion.source.policy().cloned()).collect();
        self.ledger.view_mut().release_holds.insert(id, holders);
        // A policy that cannot answer might have asked to keep the cordon.
        let mut reasons = opinions.enforced().filter_map(|opinion| opinion.verdict.reason());
        let keeps_cordon = opinions.any_unusable() || reasons.any(|reason| reason.keep_cordon);
        self.mark_node(id, keeps_cordon);
    }

    /// A deleted Plan's slot gives up its cordon and its Job. Its mark stays open, so that the Plan, if it is created
    /// again, finds the node as failed or as unchecked as it was.
    pub(super) fn leave_to_mark(&mut self, id: SlotId) {
        self.mark_node(id, false);
        if matches!(self.ledger.slot(id).state(), State::Failed { job: FailedJob::Kept(_), .. }) {
            self.ledger.apply(id, SlotEvent::FailedJobLetGo);
        }
    }

    fn mark_node(&mut self, id: SlotId, keeps_cordon: bool) {
        let claim = self.ledger.slot(id).claim();
        if !claim.is_marked() {
            self.ledger.apply(id, SlotEvent::Marked);
        } else if claim.wants_cordon() && !keeps_cordon {
            self.ledger.apply(id, SlotEvent::Uncordoned);
        }
    }
}
