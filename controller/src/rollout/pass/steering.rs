//! `drain.avoidPending`: a soft taint on the nodes that a rollout has yet to upgrade steers evicted pods to the others.

use super::Output;
use crate::facts::{NodeFacts, NodeId, Subject, Taint};
use crate::plan::names;
use crate::rollout::{NodePatch, Phase, PlanId, Standing, View};

/// So that a large fleet's taints leave room for other requests. Each write brings the next pass.
const WRITES_PER_PASS: usize = 8;

/// Where the taint belongs.
pub(super) struct Steering {
    /// It names the controller's namespace, so each controller knows its own.
    key: String,
    /// By node id. Empty if no Plan asks for it.
    wanted: Vec<bool>,
}

impl Steering {
    pub fn new(view: &View, out: &Output<'_>) -> Self {
        Self::of(view, view.plan_ids().filter(|&plan| steers(view, out, plan)))
    }

    fn of(view: &View, plans: impl Iterator<Item = PlanId>) -> Self {
        let mut wanted = Vec::new();
        for plan in plans {
            let standings = view.standings(plan);
            wanted.resize(standings.len(), false);
            wanted.iter_mut().zip(standings).for_each(|(wanted, standing)| *wanted |= standing == Standing::Pending);
            let has_yet_to_run = |&slot: &_| !matches!(view.phase_of(slot), Phase::Settling | Phase::Failed);
            for node in view.slots_of(plan).filter(has_yet_to_run).filter_map(|slot| view.node_of(slot)) {
                wanted[node.index()] = true;
            }
        }
        Self { key: format!("{}{}", names::PENDING_TAINT_PREFIX, view.settings.namespace), wanted }
    }

    /// Whether a drain of the Plan has to wait for taints. A node that refuses its taint holds nothing.
    pub fn is_awaited(view: &View, plan: PlanId) -> bool {
        let steering = Self::of(view, [plan].into_iter());
        let lacks_it = |&id: &NodeId| steering.wants(id) && !steering.is_on(view.node(id));
        view.facts.nodes.ids().filter(lacks_it).any(|id| !is_refused(view, id))
    }

    /// The next few nodes that need a write for the taint's sake.
    pub fn next_nodes(&self, view: &View) -> Vec<NodeId> {
        if self.wanted.is_empty() && !view.facts.nodes.have_pending_taints() {
            return Vec::new();
        }
        let wrong = view.facts.nodes.ids().filter(|&id| self.wants(id) != self.is_on(view.node(id)));
        let (refused, others): (Vec<_>, Vec<_>) = wrong.partition(|&id| is_refused(view, id));
        others.into_iter().take(WRITES_PER_PASS).chain(refused).collect()
    }

    pub fn write(&self, id: NodeId, node: &NodeFacts, patch: &mut NodePatch) {
        if self.wants(id) != self.is_on(node) {
            let others = node.taints.iter().filter(|taint| *taint.key != self.key).cloned();
            let own = Taint { key: self.key.as_str().into(), effect: "PreferNoSchedule".into(), ..Taint::default() };
            patch.taints = Some(others.chain(self.wants(id).then_some(own)).collect());
        }
    }

    fn wants(&self, id: NodeId) -> bool {
        self.wanted.get(id.index()) == Some(&true)
    }

    fn is_on(&self, node: &NodeFacts) -> bool {
        node.taints.iter().any(|taint| *taint.key == self.key)
    }
}

/// A rollout that is paused or has stopped must not go on sending pods to its version.
fn steers(view: &View, out: &Output<'_>, id: PlanId) -> bool {
    let (plan, findings) = (view.plan(id), out.findings(id));
    if !plan.spec.drain.as_ref().is_some_and(|drain| drain.avoid_pending) {
        return false;
    }
    let is_halted = view.is_paused(id) || findings.stopped || !findings.staying.is_empty();
    let is_moving = || view.slots_of(id).any(|slot| view.slot(slot).phase() != Phase::Failed);
    plan.facts.is_some() && if is_halted { is_moving() } else { view.rollout(id).is_some() || is_moving() }
}

fn is_refused(view: &View, id: NodeId) -> bool {
    view.facts.refusals.contains_key(&Subject::Node(view.node(id).name.clone()))
}
