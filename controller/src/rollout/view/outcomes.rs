//! A node's last outcome with a Plan: what its mark says, or will say once a released slot has been written to it.

use std::borrow::Cow;

use super::{PlanId, SlotId, View};
use crate::facts::{NodeId, Outcome, Record, Target, Text};
use crate::plan::names;
use crate::rollout::Ending;

impl View {
    /// The last time that the node was done or skipped for the Plan, by its mark.
    pub fn last_outcome(&self, node: NodeId, plan: PlanId) -> Option<&Record> {
        self.node(node).mark(&self.plan(plan).mark)?.last.as_ref()
    }

    /// The same, from the moment when the slot stops counting. A rule that adds up slots and marks would otherwise
    /// miss the node until the write to it has been seen.
    pub fn last_outcome_for_policies(&self, node: NodeId, plan: PlanId) -> Option<Cow<'_, Record>> {
        let unwritten = self.slot_on(plan, node).filter(|&id| !self.counts_toward_limits(id) && !self.is_closed(id));
        let coming = unwritten.and_then(|id| self.record_of(id)).map(Cow::Owned);
        coming.or_else(|| self.last_outcome(node, plan).map(Cow::Borrowed))
    }

    /// What a slot that has ended as done or skipped leaves in its node's mark, but for the label of a skipped node.
    pub(in crate::rollout) fn record_of(&self, id: SlotId) -> Option<Record> {
        let slot = self.slot(id);
        let outcome = match slot.ending()? {
            Ending::Done => Outcome::Done,
            Ending::Skipped => Outcome::Skipped,
            Ending::Returned | Ending::NodeGone => return None,
        };
        let before = self.mark_of(id).and_then(|mark| mark.last.as_ref());
        Some(Record {
            at: slot.since(),
            attempts: slot.attempt().number,
            excused: self.is_requested(id, names::RELEASE),
            not_needed: slot.attempt().not_needed,
            ..self.new_record(self.plan_of(id), outcome, slot.target().clone(), before, None)
        })
    }

    /// It keeps the run token of the record `before` it, so that putting the same token back reruns nothing.
    pub(in crate::rollout) fn new_record(
        &self,
        plan: PlanId,
        outcome: Outcome,
        target: Target,
        before: Option<&Record>,
        label: Option<Text>,
    ) -> Record {
        let is_current = self.active_target(plan).is_some_and(|active| target.serves(&active.target));
        let firing = self.firings(plan).last_firing.filter(|_| is_current);
        let target = Target { run: target.run.or_else(|| before?.target.run.clone()), ..target };
        let (at, namespace) = (self.now, Some(self.settings.namespace.as_str().into()));
        Record { outcome, target, at, attempts: 0, label, excused: false, not_needed: false, namespace, firing }
    }
}
