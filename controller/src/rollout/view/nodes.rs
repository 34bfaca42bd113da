//! The view's nodes, one at a time and as columns.

use std::sync::Arc;

use super::{PlanId, View};
use crate::facts::{NodeFacts, NodeId, Text, Timestamp};
use crate::job;
use crate::plan::names;
use crate::rollout::{Groups, Reason};

/// The bits of [`View::states`].
pub mod state {
    pub const EXISTS: u8 = 1;
    pub const NOT_READY: u8 = 2;
    pub const CORDONED_BY_USHER: u8 = 4;
    pub const CORDONED_BY_OTHER: u8 = 8;
    pub const HOLDS_SLOT: u8 = 16;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cordoned {
    No,
    ByUsher,
    ByOther,
}

impl View {
    pub fn has_node(&self, node: NodeId) -> bool {
        self.facts.nodes.get(node).is_some()
    }

    pub fn node(&self, node: NodeId) -> &NodeFacts {
        &self.facts.nodes[node]
    }

    /// Why the Plan's Job could not run on the node.
    pub(in crate::rollout) fn obstacle(&self, plan: PlanId, node: NodeId) -> Option<Reason> {
        let (plan, node) = (self.plan(plan), self.node(node));
        if node.has_unreadable_mark(&plan.mark) {
            return Some(Reason::new(format!("its annotation {} cannot be read: remove it", plan.mark)));
        }
        if node.is_silent() {
            return Some(Reason::new(
                "it is not Ready and its kubelet is silent, so it is passed over until it is back",
            ));
        }
        let obstacle = job::obstacle(&plan.spec, node, |name| self.facts.secrets.contains_key(name));
        Some(Reason::new(obstacle.or_else(|| job::lacks_own_image(&self.settings, &plan.spec))?.to_string()))
    }

    pub fn cordoned(&self, id: NodeId) -> Cordoned {
        let node = self.node(id);
        if !node.unschedulable {
            Cordoned::No
        } else if node.annotations.list(names::CORDON).next().is_some()
            || self.all_slots_on(id).any(|slot| self.owns_cordon(slot, node))
        {
            Cordoned::ByUsher
        } else {
            Cordoned::ByOther
        }
    }

    /// When an `upgrade` of any Plan last ended on the node. A slot knows that before the node's mark does.
    pub fn upgraded_at(&self, node: NodeId) -> Option<Timestamp> {
        let marks = self.node(node).marks.iter().filter_map(|(_, mark)| mark.upgraded_at());
        marks.chain(self.all_slots_on(node).filter_map(|slot| self.upgrade_ended(slot))).max()
    }

    /// Each node on which a Job's pod has yet to end, with its Plan's name. One that only waits is left out.
    pub fn job_pods(&self) -> Vec<(NodeId, Text)> {
        let pods = self.facts.jobs.live_pods().filter(|pod| !pod.is_idle() && !self.facts.is_stranded(pod));
        let pods = pods.filter_map(|pod| Some((self.facts.nodes.id(&pod.node)?, pod.plan.clone())));
        // Such a Job has no slot that would stand for it between two pods.
        pods.chain(self.outliving_slots().map(|(slot, node)| (node, self.slot(slot).plan().clone()))).collect()
    }

    pub fn groups_by_label(&self, key: &str) -> Arc<Groups> {
        self.node_index.groups(&self.facts.nodes, Some(key))
    }

    pub fn groups_by_kubelet_version(&self) -> Arc<Groups> {
        self.node_index.groups(&self.facts.nodes, None)
    }

    /// By node id, the bits of [`state`].
    pub fn states(&self) -> Vec<u8> {
        let mut states = self.node_states.get_or_init(|| self.states_but_for_slots()).clone();
        for node in self.slots().filter_map(|slot| self.node_of(slot)) {
            states[node.index()] |= state::HOLDS_SLOT;
        }
        states
    }

    /// Counts nodes per group of a label, or as one number. With a Plan, only those whose standing has its bit in the
    /// mask; unless `states` is 0, only those with one of its bits.
    pub fn count_nodes(&self, plan: Option<(PlanId, u8)>, states: u8, label: Option<&str>) -> Vec<u32> {
        let groups = label.map(|label| self.groups_by_label(label));
        let mut counts = vec![0; groups.as_ref().map_or(1, |groups| groups.values.len() + 1)];
        let wanted = if states == 0 { state::EXISTS } else { states };
        // The safeguards count the nodes that are down for every slot, and mostly there are none.
        if wanted & (self.node_index.any_state | state::CORDONED_BY_USHER | state::HOLDS_SLOT) == 0 {
            return counts;
        }
        let standings = plan.map(|(plan, mask)| (self.standings(plan), mask));
        for (at, bits) in self.states().into_iter().enumerate() {
            if bits & wanted != 0 && standings.as_ref().is_none_or(|(all, mask)| mask & (1 << all[at] as u8) != 0) {
                counts[groups.as_ref().map_or(0, |groups| groups.column[at] as usize)] += 1;
            }
        }
        counts
    }

    fn states_but_for_slots(&self) -> Vec<u8> {
        let mut states = self.node_index.states.clone();
        for (id, bits) in (0..).zip(&mut states) {
            if *bits & state::CORDONED_BY_OTHER != 0 && self.cordoned(NodeId(id)) == Cordoned::ByUsher {
                *bits ^= state::CORDONED_BY_OTHER | state::CORDONED_BY_USHER;
            }
        }
        states
    }
}
