//! What a policy needs to know to run a Plan on a schedule.

use super::{PlanId, View};
use crate::facts::{Firings, NodeId, Outcome, Target, Text};
use crate::plan::names;
use crate::rollout::Standing;

impl View {
    pub fn firings(&self, plan: PlanId) -> Firings {
        self.active_target(plan).map(|active| active.schedule).unwrap_or_default()
    }

    /// The pending nodes whose done label a person has removed or changed, as `usher rerun` does.
    pub fn requested_reruns(&self, plan: PlanId) -> impl Iterator<Item = NodeId> {
        let key = names::done_label(&self.plan(plan).name);
        self.pending(plan).filter(move |&node| self.is_relabelled(plan, node, self.node(node).labels.text(&key)))
    }

    /// Whether a person has asked for a pending node to run again, by its label or by a new run token.
    pub(in crate::rollout) fn is_asked_to_rerun(&self, plan: PlanId, node: NodeId) -> bool {
        let label = self.node(node).labels.text(&names::done_label(&self.plan(plan).name));
        let ran = self.last_outcome(node, plan).map(|last| &last.target);
        let has_new_token = self.active_target(plan).is_some_and(|active| {
            let Target { hash, run, .. } = &active.target;
            ran.map(|ran| &ran.hash).or(label) == Some(hash) && run.is_some() && ran.is_none_or(|ran| ran.run != *run)
        });
        has_new_token || self.is_relabelled(plan, node, label)
    }

    fn is_relabelled(&self, plan: PlanId, node: NodeId, label: Option<&Text>) -> bool {
        match self.last_outcome(node, plan) {
            Some(last) if last.outcome == Outcome::Done => label != Some(&last.target.hash),
            Some(skipped) => !skipped.is_still_skipped(label),
            None => label.is_some_and(|label| label.starts_with(names::RERUN_LABEL_PREFIX)),
        }
    }

    /// The pending nodes that are down, or on which the Plan's Job cannot run.
    pub fn blocked_nodes(&self, plan: PlanId) -> impl Iterator<Item = NodeId> {
        self.pending(plan).filter(move |&node| !self.node(node).is_ready() || self.obstacle(plan, node).is_some())
    }

    fn pending(&self, plan: PlanId) -> impl Iterator<Item = NodeId> {
        self.pending_by_label(plan).filter(move |&node| self.standing(plan, node) == Standing::Pending)
    }
}
