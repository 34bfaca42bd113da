//! Takes back a slot whose `upgrade` has not started.

use jiff::SignedDuration;

use super::release::change_of;
use super::{Pass, after};
use crate::facts::{Failure, JobState, NodeId, Text};
use crate::job;
use crate::plan::names;
use crate::rollout::{Cause, Ending, Phase, PlanId, Reason, SlotId, Standing};

/// How long a Plan starts nothing after a policy has given back one of its slots.
const REST: SignedDuration = SignedDuration::from_secs(5);

impl Pass<'_> {
    /// Withdraws the slot if what it was admitted for no longer holds, and gives whether it did.
    pub(super) fn withdraws(&mut self, id: SlotId) -> bool {
        let plan = self.view.plan_of(id);
        let resumed = self.job_of(id).is_some_and(|job| job.state != JobState::Suspended);
        let obstacle = || self.view.node_of(id).and_then(|node| self.obstacle(plan, node));
        let (ending, why) = if let Some((ending, why)) = self.called_off(id) {
            (Some(ending), why)
        } else if self.view.plan(plan).problem.is_some() {
            return false;
        } else if self.is_outdated(id) {
            (None, "the Plan was edited".into())
        } else if let Some(obstacle) = (!resumed).then(obstacle).flatten() {
            (Some(Ending::Returned), obstacle.text)
        } else {
            return false;
        };
        self.withdraw(id, ending, why);
        true
    }

    /// Whether it is withdrawing, or only waits to know that its `upgrade` has not started.
    pub(super) fn is_being_taken_back(&self, id: SlotId) -> bool {
        let slot = self.view.slot(id);
        let may_withdraw = slot.phase == Phase::Upgrading && !slot.started;
        slot.phase == Phase::Withdrawing || (may_withdraw && self.is_unwanted(id))
    }

    /// Whether what it was admitted for no longer holds.
    pub(super) fn is_unwanted(&self, id: SlotId) -> bool {
        self.is_outdated(id) || self.called_off(id).is_some()
    }

    pub(super) fn give_back(&mut self, id: SlotId, why: Text) {
        self.slot_mut(id).rests_until = Some(after(self.now, REST));
        self.withdraw(id, Some(Ending::Returned), why);
    }

    pub(super) fn withdrawing(&mut self, id: SlotId) {
        if let Some((ending, _)) = self.called_off(id) {
            self.slot_mut(id).ending = Some(ending);
        }
        let slot = self.view.slot(id);
        let jobs = self.open_jobs.of_slot(&slot.id).into_iter().chain(self.job_of(id));
        let unfinished: Vec<_> = jobs.filter(|job| !job.is_finished()).collect();
        let pod = self.open_jobs.live_pod(&slot.plan, &slot.node, None);
        // A pod on a dead node never ends, and that is what people skip a node for.
        let abandoned = slot.ending == Some(Ending::Skipped) && unfinished.iter().all(|job| job.deleting);
        if !abandoned && (slot.job.is_some() || pod.is_some() || !unfinished.is_empty()) {
            let what = pod.map_or("its Job".to_owned(), |pod| format!("pod {}", pod.name));
            return self.slot_waits(id, Cause::Job, Reason::new(format!("{what} is being deleted")));
        }
        match slot.ending {
            None => self.retries.push(id),
            Some(Ending::Returned) => self.hand_back(id),
            Some(ending) => self.end(id, ending, None),
        }
    }

    /// Ends a withdrawn slot, unless an earlier attempt left the node half upgraded: then it is failed as before.
    pub(super) fn hand_back(&mut self, id: SlotId) {
        let touched = self.view.slot(id).failure.as_ref().is_some_and(Failure::has_touched_node);
        let is_deleted = self.view.plan(self.view.plan_of(id)).facts.is_none();
        if !touched || (self.called_off(id).is_some() && !is_deleted) {
            return self.end(id, Ending::Returned, None);
        }
        self.enter(id, Phase::Failed);
        let slot = self.slot_mut(id);
        (slot.retry, slot.ending) = (!is_deleted, None);
    }

    /// Why the Plan, or a person, no longer wants this node done.
    pub(super) fn called_off(&self, id: SlotId) -> Option<(Ending, Text)> {
        let plan = self.view.plan(self.view.plan_of(id));
        if plan.facts.is_none() {
            Some((Ending::Returned, "the Plan was deleted".into()))
        } else if self.is_asked(id, names::SKIP) {
            Some((Ending::Skipped, "the node's skip annotation asked for it".into()))
        } else if plan.problem.is_none() && !self.is_wanted(id) {
            Some((Ending::Returned, "the Plan no longer asks for this node".into()))
        } else {
            None
        }
    }

    /// Whether the node's `retry` or `skip` annotation names the slot's Plan.
    pub(super) fn is_asked(&self, id: SlotId, annotation: &str) -> bool {
        let plan = &*self.view.slot(id).plan;
        self.node_of(id).is_some_and(|node| node.annotations.list(annotation).any(|named| named == plan))
    }

    pub(super) fn is_outdated(&self, id: SlotId) -> bool {
        !self.view.is_current(id) || self.view.slot(id).recipe != self.view.plan(self.view.plan_of(id)).spec.recipe
    }

    /// Why the Plan's Job could not run on the node.
    pub(super) fn obstacle(&self, plan: PlanId, node: NodeId) -> Option<Reason> {
        let (plan, node) = (self.view.plan(plan), &self.facts.nodes[node]);
        let reason = if node.has_unreadable_mark(&plan.mark) {
            Reason::new(format!("its annotation {} cannot be read: remove it", plan.mark))
        } else {
            Reason::new(job::obstacle(&plan.spec, node, |name| self.facts.secrets.contains_key(name))?.to_string())
        };
        Some(reason)
    }

    fn is_wanted(&self, id: SlotId) -> bool {
        let (slot, Some(node)) = (self.view.slot(id), self.view.node_of(id)) else { return false };
        let harm = slot.failure.as_ref().filter(|failure| failure.has_touched_node());
        match self.view.standing_by_label(self.view.plan_of(id), node) {
            Standing::Pending => true,
            // The label names the version before the one that failed here, and the Plan has gone back to it.
            Standing::Done => slot.repairs || (!self.view.is_current(id) && harm.is_some()),
            // A bad version that changes its nodes' labels must not cross the fleet unnoticed.
            Standing::Unselected => harm.is_some_and(|failure| failure.deselected),
            _ => false,
        }
    }

    fn withdraw(&mut self, id: SlotId, ending: Option<Ending>, why: Text) {
        if let Some(kind) = ending.map(change_of) {
            self.tell(id, kind, Some(why));
        }
        self.enter(id, Phase::Withdrawing);
        self.slot_mut(id).ending = ending;
        self.withdrawing(id);
    }
}
