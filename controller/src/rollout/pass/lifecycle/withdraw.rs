//! Takes back a slot whose `upgrade` has not started.

use jiff::SignedDuration;

use super::Lifecycle;
use crate::facts::{JobFacts, JobState, NodeId, Step, Text};
use crate::rollout::pass::{after, wanted};
use crate::rollout::{AfterWithdrawal, Cause, Ending, Reason, SlotEvent, SlotId, State};

/// How long a Plan starts nothing after a policy has given back one of its slots.
const REST: SignedDuration = SignedDuration::from_secs(5);

impl Lifecycle<'_, '_> {
    /// Gives whether it withdrew the slot.
    pub(super) fn withdraw_if_unwanted(&mut self, id: SlotId) -> bool {
        let (view, plan) = (&**self.ledger, self.ledger.plan_of(id));
        let is_resumed = view.job_of(id).is_some_and(|job| job.state != JobState::Suspended);
        // A pod that has its place is past the node's taints.
        let is_in_doubt = |node: &NodeId| !is_resumed || view.node(*node).is_silent();
        let obstacle = || view.obstacle(plan, view.node_of(id).filter(is_in_doubt)?);
        let (then, why) = if let Some((ending, why)) = wanted::called_off(view, id) {
            (AfterWithdrawal::End(ending), why)
        } else if view.is_aborted(id) {
            (AfterWithdrawal::End(Ending::Returned), "the Plan was aborted".into())
        } else if view.plan(plan).problem.is_some() {
            return false;
        } else if wanted::is_outdated(view, id) {
            (AfterWithdrawal::Readmit, "the Plan was edited".into())
        } else if let Some(obstacle) = obstacle() {
            (AfterWithdrawal::End(Ending::Returned), obstacle.text)
        } else {
            return false;
        };
        self.withdraw(id, then, why);
        true
    }

    pub(super) fn give_back(&mut self, id: SlotId, why: Text) {
        self.ledger.apply(id, SlotEvent::Rests(Some(after(self.ledger.now, REST))));
        self.withdraw(id, AfterWithdrawal::End(Ending::Returned), why);
    }

    /// Its Job was made by a release whose pods did not wait, and has yet to start.
    pub(super) fn replace_unheld_job(&mut self, id: SlotId) {
        self.withdraw(id, AfterWithdrawal::Readmit, "its Job has no hold".into());
    }

    pub(super) fn withdrawing(&mut self, id: SlotId) {
        if let Some((ending, _)) = wanted::called_off(self.ledger, id) {
            self.ledger.apply(id, SlotEvent::CalledOff(ending));
        }
        let slot = self.ledger.slot(id);
        let State::Withdrawing { job, then } = slot.state().clone() else { return };
        let is_after = |job: &JobFacts| job.stamp.as_ref().is_some_and(|stamp| stamp.step == Step::After);
        let jobs = self.jobs.of_slot(slot.id()).into_iter().chain(self.ledger.slot_job(id));
        let unfinished: Vec<_> = jobs.filter(|job| !job.is_finished() && !is_after(job)).collect();
        let pod = self.jobs.live_pod(slot.plan(), slot.node(), slot.after().and_then(|after| after.job.as_deref()));
        // A pod on a dead node never ends, and that is what people skip a node for.
        let facts = self.ledger.facts;
        let is_stranded = |job: &&JobFacts| facts.jobs.pods_of(&job.uid).iter().any(|pod| facts.is_stranded(pod));
        let is_dead = then == AfterWithdrawal::End(Ending::Skipped)
            || self.ledger.is_node_down(id)
            || (pod.is_none() && unfinished.iter().any(is_stranded));
        let is_abandoned = is_dead && unfinished.iter().all(|job| job.deleting);
        if !is_abandoned && (job.is_some() || pod.is_some() || !unfinished.is_empty()) {
            let what = pod.map_or("its Job".to_owned(), |pod| format!("pod {}", pod.name));
            return self.wait(id, Cause::Job, Reason::new(format!("{what} is being deleted")));
        }
        if self.owes_after(id) {
            let slot = self.ledger.slot(id);
            if then != AfterWithdrawal::Readmit && slot.claim().wants_cordon() && !slot.is_half_upgraded() {
                self.ledger.apply(id, SlotEvent::Uncordoned);
            }
            return;
        }
        match then {
            AfterWithdrawal::Readmit => self.retries.push(id),
            AfterWithdrawal::End(Ending::Returned) => self.finish_giving_back(id),
            AfterWithdrawal::End(ending) => self.ledger.end(id, ending, None),
        }
    }

    /// Ends a withdrawn slot, unless an earlier attempt left the node half upgraded: then it is failed as before.
    pub fn finish_giving_back(&mut self, id: SlotId) {
        let is_deleted = self.ledger.is_plan_deleted(id);
        if self.ledger.slot(id).is_half_upgraded() && (is_deleted || wanted::called_off(self.ledger, id).is_none()) {
            self.ledger.apply(id, SlotEvent::RetryGivenUp { asks_again: !is_deleted });
        } else {
            self.ledger.end(id, Ending::Returned, None);
        }
    }

    fn withdraw(&mut self, id: SlotId, then: AfterWithdrawal, why: Text) {
        if let AfterWithdrawal::End(ending) = then {
            self.ledger.report(id, ending.into(), Some(why.clone()));
        }
        self.ledger.apply_because(id, SlotEvent::Withdrawn(then), Some(why));
        self.withdrawing(id);
    }
}
