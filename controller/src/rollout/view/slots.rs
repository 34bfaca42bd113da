//! The view's slots.

use super::{PlanId, SlotId, View, WhatIf};
use crate::facts::{
    Baseline, JobFacts, JobState, Mark, NodeFacts, NodeId, OpenSlot, Progress, Signal, Started, Step, Text, Timestamp,
};
use crate::plan::names;
use crate::rollout::{Ending, Phase, Slot, Standing, State};

impl View {
    /// Whether a policy may be told of it.
    pub fn has_slot(&self, slot: SlotId) -> bool {
        slot.index() < self.links.len() && self.node_of(slot).is_some()
    }

    pub fn slot(&self, slot: SlotId) -> &Slot {
        &self.ledger.slots[slot.index()]
    }

    pub fn plan_of(&self, slot: SlotId) -> PlanId {
        self.links[slot.index()].0
    }

    /// None if the node has been deleted.
    pub fn node_of(&self, slot: SlotId) -> Option<NodeId> {
        self.links[slot.index()].1
    }

    /// The slot whose retry is being admitted.
    pub fn readmitted(&self) -> Option<SlotId> {
        match self.what_if {
            WhatIf::Readmitting { slot, .. } => Some(slot),
            _ => None,
        }
    }

    /// Those that count toward limits, as in the next two.
    pub fn slots(&self) -> impl Iterator<Item = SlotId> {
        self.slot_ids().filter(|&slot| self.counts_toward_limits(slot))
    }

    pub fn slots_of(&self, plan: PlanId) -> impl Iterator<Item = SlotId> {
        self.plan(plan).slots.iter().copied().filter(|&slot| self.counts_toward_limits(slot))
    }

    pub fn slots_on(&self, node: NodeId) -> impl Iterator<Item = SlotId> {
        self.all_slots_on(node).filter(|&slot| self.counts_toward_limits(slot))
    }

    /// Whether it is for its Plan's current target.
    pub fn is_current(&self, slot: SlotId) -> bool {
        self.active_target(self.plan_of(slot)).is_some_and(|active| self.slot(slot).target().serves(&active.target))
    }

    /// A released slot whose cordon is yet to be lifted is still settling, as far as anyone is told.
    pub fn phase_of(&self, slot: SlotId) -> Phase {
        let known = self.slot(slot);
        match known.ending() {
            Some(Ending::Done) => Phase::Settling,
            Some(_) => Phase::Withdrawing,
            None if self.runs_prepare_in_its_pod(slot) => Phase::Preparing,
            None if self.what_if != WhatIf::NotYetStarted(slot) => known.phase(),
            None if known.claim().wants_cordon() => Phase::Draining,
            None => Phase::Admitted,
        }
    }

    /// Policies know no later steps. One that looks for ill health must also know that `before` may itself cause some,
    /// as a cordon does.
    pub fn phase_for_policies(&self, slot: SlotId) -> Phase {
        match self.phase_of(slot) {
            Phase::Admitted | Phase::Preparing if self.slot(slot).has_run_before() => Phase::Draining,
            Phase::Rebooting => Phase::Upgrading,
            phase => phase,
        }
    }

    /// The step whose Job is running, or is about to.
    pub fn step_of(&self, id: SlotId) -> Option<Step> {
        let slot = self.slot(id);
        match slot.state() {
            State::Running { job } => Some(job.step),
            State::Rebooting { .. } => Some(Step::Reboot),
            _ if self.runs_prepare_in_its_pod(id) => Some(Step::Prepare),
            _ => self.after_job(id).filter(|job| job.state == JobState::Running).map(|_| Step::After),
        }
    }

    pub(in crate::rollout) fn after_job(&self, slot: SlotId) -> Option<&JobFacts> {
        self.facts.jobs.get(self.slot(slot).after()?.job.as_ref()?)
    }

    /// Whether this attempt's `upgrade` has started, or may have.
    pub fn may_have_started(&self, id: SlotId) -> bool {
        let slot = self.slot(id);
        if let Some(failure) = slot.failure() {
            return failure.started;
        }
        let job = self.job_of(id).filter(|_| slot.job().is_some_and(|job| job.step.disrupts()));
        self.what_if != WhatIf::NotYetStarted(id)
            && (slot.attempt().upgrade_started || job.is_some_and(|job| self.may_have_run(id, job)))
    }

    /// Pods that went unseen have run nothing if they were held, and none was signalled.
    pub(in crate::rollout) fn may_have_run(&self, id: SlotId, job: &JobFacts) -> bool {
        let is_signalled = || self.facts.jobs.pods_of(&job.uid).iter().any(|pod| pod.signal != Signal::None);
        match self.facts.jobs.started(job) {
            Started::Unknown => job.hold.is_none() || self.slot(id).attempt().signalled || is_signalled(),
            known => known == Started::Yes,
        }
    }

    pub(in crate::rollout) fn runs_prepare_in_its_pod(&self, id: SlotId) -> bool {
        let spec = &self.plan(self.plan_of(id)).spec;
        let has_yet_to_prepare = |job: &JobFacts| {
            job.state == JobState::Running
                && !self.facts.jobs.pods_of(&job.uid).iter().any(|pod| pod.is_live() && !pod.prepares)
        };
        self.slot(id).phase() == Phase::Admitted
            && spec.prepares_in_its_pod()
            && self.job_of(id).is_some_and(has_yet_to_prepare)
    }

    pub(in crate::rollout) fn is_node_down(&self, slot: SlotId) -> bool {
        self.node_facts_of(slot).is_some_and(|node| !node.is_ready())
    }

    pub(in crate::rollout) fn is_aborted(&self, slot: SlotId) -> bool {
        self.plan(self.plan_of(slot)).facts.as_ref().is_some_and(|plan| plan.is_aborted())
    }

    /// The enforcing policies that have held its release in this pass.
    pub fn held_by(&self, slot: SlotId) -> &[Text] {
        self.release_holds.get(&slot).map_or(&[], Vec::as_slice)
    }

    /// When its `upgrade` ended, unless the node's mark says that already.
    pub(in crate::rollout) fn upgrade_ended(&self, id: SlotId) -> Option<Timestamp> {
        let slot = self.slot(id);
        let is_marked = self.is_closed(id) || self.open_mark(id).is_some_and(|open| open.progress != Progress::Running);
        let failed = slot.last_failure().and_then(|failure| failure.upgraded_at());
        let ended = slot.attempt().upgrade_started && matches!(slot.phase(), Phase::Settling | Phase::Released);
        failed.or(ended.then_some(slot.since())).filter(|_| !is_marked)
    }

    pub fn boot_id_changed(&self, slot: SlotId) -> bool {
        self.node_facts_of(slot).is_some_and(|node| node.boot_id != self.slot(slot).attempt().boot_id)
    }

    /// The workloads that had pods on the node. Empty if no policy was granted them before the disruption.
    pub fn baselines(&self, slot: SlotId) -> &[Baseline] {
        self.open_mark(slot).and_then(|open| open.workloads.as_deref()).unwrap_or_default()
    }

    /// Where its node stands with its Plan, slots aside.
    pub(in crate::rollout) fn slot_standing_by_label(&self, slot: SlotId) -> Option<Standing> {
        Some(self.standing_by_label(self.plan_of(slot), self.node_of(slot)?))
    }

    pub(in crate::rollout) fn is_plan_deleted(&self, slot: SlotId) -> bool {
        self.plan(self.plan_of(slot)).facts.is_none()
    }

    pub(in crate::rollout) fn is_node_being_removed(&self, slot: SlotId) -> bool {
        self.node_facts_of(slot).is_some_and(NodeFacts::is_being_removed)
    }

    /// Whether the node's `retry`, `skip` or `release` annotation names the slot's Plan.
    pub(in crate::rollout) fn is_requested(&self, slot: SlotId, annotation: &str) -> bool {
        self.node_facts_of(slot).is_some_and(|node| node.annotations.lists(annotation, self.slot(slot).plan()))
    }

    pub(in crate::rollout) fn slot_ids(&self) -> impl Iterator<Item = SlotId> + use<> {
        (0..self.links.len() as u32).map(SlotId)
    }

    pub(in crate::rollout) fn all_slots_on(&self, node: NodeId) -> impl Iterator<Item = SlotId> {
        self.by_node.get(&node).into_iter().flatten().copied()
    }

    pub(in crate::rollout) fn slot_on(&self, plan: PlanId, node: NodeId) -> Option<SlotId> {
        self.all_slots_on(node).find(|&slot| self.plan_of(slot) == plan)
    }

    /// The Plan's slot on the node of that name, or on an earlier one of that name.
    pub(in crate::rollout) fn holder(&self, plan: PlanId, node: &str) -> Option<SlotId> {
        let is_it = |slot: &SlotId| self.plan_of(*slot) == plan && &**self.slot(*slot).node() == node;
        let present = self.facts.nodes.id(node).and_then(|node| self.slot_on(plan, node));
        present.or_else(|| self.nodeless.iter().copied().find(is_it))
    }

    /// A released slot counts for as long as it keeps its node cordoned.
    pub(in crate::rollout) fn counts_toward_limits(&self, id: SlotId) -> bool {
        let slot = self.slot(id);
        let is_hidden =
            matches!(&self.what_if, WhatIf::Readmitting { slot, queued } if *slot == id || queued.contains(&id));
        let Some(node) = self.node_facts_of(id).filter(|_| !is_hidden) else { return false };
        slot.phase() != Phase::Released || (slot.claim().is_marked() && self.owns_cordon(id, node))
    }

    /// Whether the node is cordoned on this slot's account.
    pub(in crate::rollout) fn owns_cordon(&self, id: SlotId, node: &NodeFacts) -> bool {
        let slot = self.slot(id);
        let taken_over = || {
            let ended = self.open_mark(id).is_some_and(|open| open.progress != Progress::Running);
            ended || self.mark_of(id).is_some_and(|mark| mark.closed.as_ref() == Some(slot.id()))
        };
        node.unschedulable && (self.lists_claim(node, slot.id()) || slot.claim().is_adopted() && !taken_over())
    }

    /// Whether the node's annotation names the slot of this id as a reason for its cordon.
    pub(in crate::rollout) fn lists_claim(&self, node: &NodeFacts, id: &str) -> bool {
        node.annotations.list(names::CORDON).any(|claim| claim.split_once('/') == Some((&self.settings.namespace, id)))
    }

    /// Whether it is released, and its node shows that.
    pub(in crate::rollout) fn is_closed(&self, id: SlotId) -> bool {
        let slot = self.slot(id);
        slot.phase() == Phase::Released && (!slot.closes_on_node() || self.node_of(id).is_none() || self.shows_end(id))
    }

    /// Whether the node's mark says that this slot has ended.
    pub(in crate::rollout) fn shows_end(&self, id: SlotId) -> bool {
        let closed = self.mark_of(id).and_then(|mark| mark.closed.as_ref());
        closed == Some(self.slot(id).id()) && self.open_mark(id).is_none()
    }

    /// Each slot whose node is gone, and whose Job may yet run on a new node of the same name, with that node.
    pub(in crate::rollout) fn outliving_slots(&self) -> impl Iterator<Item = (SlotId, NodeId)> {
        let may_run = |id: &SlotId| self.job_of(*id).is_some_and(|job| job.state == JobState::Running && !job.deleting);
        let outliving = self.slot_ids().filter(|&id| self.node_of(id).is_none()).filter(may_run);
        outliving.filter_map(|id| Some((id, self.facts.nodes.id(self.slot(id).node())?)))
    }

    pub(in crate::rollout) fn job_of(&self, slot: SlotId) -> Option<&JobFacts> {
        self.facts.jobs.get(&self.slot(slot).job()?.uid)
    }

    pub(in crate::rollout) fn node_facts_of(&self, slot: SlotId) -> Option<&NodeFacts> {
        self.facts.nodes.get(self.node_of(slot)?)
    }

    pub(in crate::rollout) fn mark_of(&self, slot: SlotId) -> Option<&Mark> {
        self.node_facts_of(slot)?.mark(&self.plan(self.plan_of(slot)).mark)
    }

    /// What the node's mark says of this slot.
    pub(in crate::rollout) fn open_mark(&self, slot: SlotId) -> Option<&OpenSlot> {
        self.mark_of(slot)?.slot.as_deref().filter(|open| open.id == *self.slot(slot).id())
    }

    pub(in crate::rollout) fn add_slot(&mut self, plan: PlanId, slot: Slot) -> SlotId {
        let id = SlotId(self.links.len() as u32);
        let same_node = |&node: &NodeId| self.facts.nodes[node].uid == *slot.node_uid();
        let node = self.facts.nodes.id(slot.node()).filter(same_node);
        self.links.push((plan, node));
        self.plans[plan.index()].slots.push(id);
        match node {
            Some(node) => self.by_node.entry(node).or_default().push(id),
            None => self.nodeless.push(id),
        }
        self.ledger.slots.push(slot);
        id
    }

    /// Gives the slots that are left new ids.
    pub(in crate::rollout) fn drop_slots(&mut self, dropped: &[SlotId]) {
        let (slots, links) = (std::mem::take(&mut self.ledger.slots), std::mem::take(&mut self.links));
        self.by_node.clear();
        self.nodeless.clear();
        self.plans.iter_mut().for_each(|plan| plan.slots.clear());
        for (at, (slot, (plan, _))) in slots.into_iter().zip(links).enumerate() {
            if !dropped.contains(&SlotId(at as u32)) {
                self.add_slot(plan, slot);
            }
        }
    }
}
