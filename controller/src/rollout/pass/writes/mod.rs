//! Asks for the writes that bring nodes and Jobs in line with the ledger. Nothing here changes the ledger.

mod added;
mod cordon;
mod jobs;
mod marks;
mod old_marks;
mod requests;

use std::collections::BTreeSet;

pub(super) use self::jobs::to_jobs;
use super::steering::Steering;
use super::{Output, recovery};
use crate::facts::NodeId;
use crate::rollout::{Action, Cause, NodePatch, SlotId, View};

/// A node's labels, marks, taints and cordon change in one write.
pub(super) fn to_nodes(view: &View, out: &mut Output<'_>) {
    let with_slots = view.slot_ids().filter_map(|slot| view.node_of(slot));
    let steering = Steering::new(view, out);
    let nodes: BTreeSet<NodeId> =
        with_slots.chain(view.facts.nodes.needing_attention()).chain(steering.next_nodes(view)).collect();
    for id in nodes {
        let node = view.node(id);
        let slots: Vec<SlotId> = view.all_slots_on(id).collect();
        let (name, resource_version) = (node.name.clone(), node.resource_version.clone());
        let mut patch = NodePatch { name, resource_version, ..NodePatch::default() };
        recovery::follow(view, out, id, &mut patch);
        let marked: Vec<SlotId> =
            slots.iter().copied().filter(|&slot| marks::write(view, out, slot, &mut patch)).collect();
        cordon::write(view, node, &slots, &marked, &mut patch);
        added::write(view, out, node, (&slots, &marked), &mut patch);
        steering.write(id, node, &mut patch);
        let answered = requests::answer_all(view, id, &mut patch);
        if patch.is_empty() {
            continue;
        }
        old_marks::prune(view, node, &mut patch);
        if let Some(refused) = out.request(Action::PatchNode(patch)) {
            for plan in slots.iter().map(|&slot| view.plan_of(slot)).chain(answered) {
                out.wait(plan, Some(&node.name), Cause::Refused, refused.clone());
            }
        }
    }
}
