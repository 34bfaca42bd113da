//! The view's Plans, their targets and where their nodes stand.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{PlanId, SlotId, View};
use crate::drain;
use crate::facts::{NodeId, Outcome, PlanFacts, Spec, Target, Text, Timestamp};
use crate::plan::{DrainSpec, names};
use crate::rollout::node_index::Column;
use crate::rollout::{ActiveTarget, Counts, Ending, Phase, PlanRecord, PolicyState, Problem, Rollout, Slot, Standing};

#[derive(Debug)]
pub struct PlanView {
    pub name: Text,
    /// None once it is deleted.
    pub facts: Option<Arc<PlanFacts>>,
    /// The spec in force: the pinned part from the ledger, the rest as it is now.
    pub spec: Arc<Spec>,
    pub problem: Option<Problem>,
    /// The policies that select it, in the order of asking.
    pub policies: Vec<usize>,
    /// The key of its marks.
    pub mark: Text,
    /// Released ones too.
    pub(in crate::rollout) slots: Vec<SlotId>,
    pub(in crate::rollout) column: Option<Arc<Column>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Which {
    Current,
    Latest,
}

impl View {
    pub fn has_plan(&self, plan: PlanId) -> bool {
        plan.index() < self.plans.len()
    }

    pub fn plan_ids(&self) -> impl Iterator<Item = PlanId> + use<> {
        (0..self.plans.len() as u32).map(PlanId)
    }

    pub fn find_plan(&self, name: &str) -> Option<PlanId> {
        self.plans.binary_search_by(|plan| (*plan.name).cmp(name)).ok().map(|at| PlanId(at as u32))
    }

    pub fn plan(&self, plan: PlanId) -> &PlanView {
        &self.plans[plan.index()]
    }

    pub(in crate::rollout) fn is_paused(&self, plan: PlanId) -> bool {
        let own = self.plan(plan).facts.as_ref().and_then(|facts| facts.annotations.get(names::PAUSED));
        own.is_some() || self.facts.paused_all.is_some()
    }

    pub fn record(&self, plan: PlanId) -> Option<&PlanRecord> {
        self.ledger.plans.get(&self.plan(plan).name)
    }

    pub fn active_target(&self, plan: PlanId) -> Option<&ActiveTarget> {
        self.record(plan).map(|record| &record.current)
    }

    pub fn rollout(&self, plan: PlanId) -> Option<&Rollout> {
        self.active_target(plan)?.rollout.as_ref()
    }

    /// The target, and when it appeared.
    pub fn target(&self, plan: PlanId, which: Which) -> Option<(&Target, Timestamp)> {
        self.record(plan).map(|record| match which {
            Which::Current => (&record.current.target, record.current.appeared),
            Which::Latest => (&record.latest, record.latest_appeared),
        })
    }

    /// Whether a new target, or an edit to the pinned spec, has yet to take effect.
    pub fn has_candidate(&self, plan: PlanId) -> bool {
        let view = self.plan(plan);
        let (Some(facts), Some(record)) = (&view.facts, self.record(plan)) else { return false };
        if matches!(view.problem, Some(Problem::Interrupted(_))) {
            return true;
        }
        // A Secret that only the pinned spec names may be gone; the candidate is then the way out.
        let runnable = facts.invalid.is_none() && (view.problem.is_none() || self.lacks_only_a_pinned_secret(plan));
        runnable && (record.latest != record.current.target || facts.pinned != record.current.pinned)
    }

    /// Whether the latest target is one that nodes still have, which the current one has not reached.
    pub fn is_return(&self, plan: PlanId) -> bool {
        let (Some(record), Some(column)) = (self.record(plan), &self.plan(plan).column) else { return false };
        self.pending_by_label(plan).any(|node| column.has(self.node(node), &record.latest))
    }

    /// The version that was last done on the nodes that the current target has not reached.
    pub(in crate::rollout) fn previous_version(&self, plan: PlanId) -> Option<Text> {
        let outcomes = self.pending_by_label(plan).filter_map(|node| self.last_outcome(node, plan));
        let last = outcomes.filter(|last| last.outcome == Outcome::Done).max_by_key(|last| last.at)?;
        Some(last.target.version.clone())
    }

    pub(super) fn pending_by_label(&self, plan: PlanId) -> impl Iterator<Item = NodeId> {
        self.facts.nodes.ids().filter(move |&node| self.standing_by_label(plan, node) == Standing::Pending)
    }

    /// What the Job ran when the `approve` annotation first named the current hash.
    pub fn approved_content(&self, plan: PlanId) -> Option<&Text> {
        self.record(plan).and_then(|record| record.approved.get(&record.current.target.hash))
    }

    /// How many done nodes have not run what the Job has now: they ran other content, or did not need it.
    pub fn done_before_edit(&self, plan: PlanId) -> u32 {
        let content = &self.plan(plan).spec.content;
        let edited = |slot: &Slot| !slot.attempt().not_needed && slot.target().content.as_ref() != Some(content);
        self.count_done(plan, |column| &column.unrolled, edited) + self.not_needed(plan)
    }

    pub fn not_needed(&self, plan: PlanId) -> u32 {
        self.count_done(plan, |column| &column.not_needed, |slot| slot.attempt().not_needed)
    }

    /// A slot that has just ended makes its node done before the node shows that.
    fn count_done(
        &self,
        plan: PlanId,
        marked: fn(&Column) -> &BTreeSet<NodeId>,
        counts: impl Fn(&Slot) -> bool,
    ) -> u32 {
        let Some(marked) = self.plan(plan).column.as_deref().map(marked) else { return 0 };
        let (mut came, mut left) = (0, 0);
        for (node, by_label, standing) in self.changed_by_slots(plan).filter(|(_, from, to)| from != to) {
            let slot = || self.slot_on(plan, node).map(|slot| self.slot(slot));
            came += usize::from(standing == Standing::Done && slot().is_some_and(&counts));
            left += usize::from(by_label == Standing::Done && marked.contains(&node));
        }
        (marked.len() + came - left) as u32
    }

    fn lacks_only_a_pinned_secret(&self, plan: PlanId) -> bool {
        let view = self.plan(plan);
        let (Some(Problem::MissingSecret(missing)), Some(facts)) = (&view.problem, &view.facts) else { return false };
        !facts.spec.secrets.iter().any(|secret| secret.name == **missing && !secret.ignore_updates)
    }

    pub fn is_complete(&self, plan: PlanId, which: Which) -> bool {
        let view = self.plan(plan);
        let Some(record) = self.record(plan).filter(|_| view.facts.is_some() && view.problem.is_none()) else {
            return false;
        };
        let on_target = which == Which::Current || record.latest == record.current.target;
        on_target && record.current.rollout.is_none() && !self.has_nodes_left(plan)
    }

    /// Whether any node is pending, holds a slot, or has yet to show how its slot ended.
    pub fn has_nodes_left(&self, plan: PlanId) -> bool {
        let is_open = |&slot: &SlotId| !self.is_closed(slot) || self.slot(slot).after().is_some();
        self.counts(plan)[Standing::Pending] > 0 || self.plan(plan).slots.iter().any(is_open)
    }

    /// Whether any `upgrade` of the rollout under way has started, or may have.
    pub fn rollout_started(&self, plan: PlanId) -> bool {
        self.rollout(plan).is_some_and(|rollout| {
            rollout.upgrade_started
                || self.slots_of(plan).any(|slot| self.is_current(slot) && self.may_have_started(slot))
        })
    }

    /// The parts of `standard` that the Plan waives, and those that loaded, enforcing policies take over.
    pub fn replaced_parts(&self, plan: PlanId) -> impl Iterator<Item = &str> {
        let view = self.plan(plan);
        let waived = view.facts.iter().flat_map(|facts| facts.annotations.list(names::WAIVE));
        let selecting = view.policies.iter().map(|&policy| &self.policies[policy]);
        let enforcing = selecting.filter(|info| !info.shadow && info.state == PolicyState::Ready);
        let replaced = enforcing.flat_map(|info| &info.replaces).map(|part| &**part);
        waived.filter(|part| names::SAFEGUARDS.contains(part)).chain(replaced)
    }

    /// The nodes with a pod that the Plan's drain would evict, and whose disruption budget allows no disruption.
    /// Asking is what has the budgets watched, if the order of nodes does not.
    pub fn blocked_by_budgets(&self, plan: PlanId) -> BTreeSet<NodeId> {
        let Some(spec) = self.evicting_drain(plan) else { return BTreeSet::new() };
        self.asked().blocked_by_budgets = true;
        let is_selected = drain::selects(spec);
        let pods = self.facts.protected_pods.iter().filter(|protected| is_selected(&protected.pod));
        pods.filter_map(|protected| self.facts.nodes.id(&protected.node)).collect()
    }

    /// Whether disruption budgets can bear on which of the Plan's nodes goes next.
    pub(in crate::rollout) fn wants_budgets(&self, plan: PlanId) -> bool {
        self.evicting_drain(plan).is_some() && self.counts(plan)[Standing::Pending] > 1
    }

    fn evicting_drain(&self, plan: PlanId) -> Option<&DrainSpec> {
        self.plan(plan).spec.drain.as_ref().filter(|drain| !drain.disable_eviction)
    }

    /// Whether a policy will want to know how the workloads of the Plan's nodes were before their upgrade.
    pub(in crate::rollout) fn wants_baselines(&self, plan: PlanId) -> bool {
        let standard = self.policies.len().saturating_sub(1);
        let is_waived = || self.replaced_parts(plan).any(|part| part == names::WORKLOADS_SAFEGUARD);
        self.plan(plan).policies.iter().any(|&at| self.policies[at].workloads && (at != standard || !is_waived()))
    }

    pub fn standing(&self, plan: PlanId, node: NodeId) -> Standing {
        let by_label = self.standing_by_label(plan, node);
        self.slot_on(plan, node).map_or(by_label, |slot| self.standing_with(slot, by_label))
    }

    /// By node id.
    pub fn standings(&self, plan: PlanId) -> Vec<Standing> {
        let mut standings = match &self.plan(plan).column {
            Some(column) => column.standings.clone(),
            None => vec![Standing::Unselected; self.facts.nodes.stamps().len()],
        };
        for (node, _, standing) in self.changed_by_slots(plan) {
            standings[node.index()] = standing;
        }
        standings
    }

    pub fn counts(&self, plan: PlanId) -> Counts {
        let none = || Counts::from_iter([(Standing::Unselected, self.facts.nodes.len() as u32)]);
        let mut counts = self.plan(plan).column.as_ref().map_or_else(none, |column| column.counts);
        self.changed_by_slots(plan).for_each(|(_, from, to)| counts.shift(from, to));
        counts
    }

    /// By node id, the start of the SHA-256 of its UID, the Plan's UID and the hash. Empty without a target.
    pub fn digests(&self, plan: PlanId) -> &[u64] {
        self.plan(plan).column.as_ref().map_or(&[], |column| column.digests(&self.facts.nodes))
    }

    pub(in crate::rollout) fn standing_by_label(&self, plan: PlanId, node: NodeId) -> Standing {
        self.plan(plan).column.as_ref().map_or(Standing::Unselected, |column| column.standings[node.index()])
    }

    fn changed_by_slots(&self, plan: PlanId) -> impl Iterator<Item = (NodeId, Standing, Standing)> {
        self.plan(plan).slots.iter().filter_map(move |&slot| {
            let node = self.node_of(slot)?;
            let by_label = self.standing_by_label(plan, node);
            Some((node, by_label, self.standing_with(slot, by_label)))
        })
    }

    fn standing_with(&self, id: SlotId, by_label: Standing) -> Standing {
        let slot = self.slot(id);
        let is_skipped = || slot.ending() == Some(Ending::Skipped) && self.is_current(id);
        match slot.phase() {
            _ if self.readmitted() == Some(id) => Standing::Pending,
            Phase::Failed => Standing::Failed,
            // A skipped node counts as one at once, or those that fail together would overrun a limit on skipping.
            _ if self.counts_toward_limits(id) => {
                if is_skipped() {
                    Standing::Skipped
                } else {
                    Standing::UnderWay
                }
            }
            _ if self.is_closed(id) || matches!(by_label, Standing::Unselected | Standing::Disabled) => by_label,
            _ => match (slot.ending(), self.is_current(id)) {
                (Some(Ending::Done), true) => Standing::Done,
                (Some(Ending::Done), false) => Standing::Pending,
                (Some(Ending::Skipped), true) => Standing::Skipped,
                _ => by_label,
            },
        }
    }
}
