//! A node's cordon, and the annotation that lists the slots that claim it.

use std::collections::BTreeSet;

use crate::facts::{CordonClaims, NodeFacts, Text};
use crate::plan::names;
use crate::rollout::{NodePatch, Phase, SlotId, View};

/// A cordon with no claim is someone else's, and is neither claimed nor lifted.
pub(super) fn write(view: &View, node: &NodeFacts, slots: &[SlotId], marked: &[SlotId], patch: &mut NodePatch) {
    let stored = CordonClaims::of(&node.annotations);
    let is_ours = node.unschedulable && (!stored.0.is_empty() || slots.iter().any(|&id| view.owns_cordon(id, node)));
    let namespace = view.settings.namespace.as_str();
    let is_another_controllers = |claim: &&Text| claim.split_once('/').is_some_and(|(of, _)| of != namespace);
    let mut claims: BTreeSet<Text> =
        stored.0.iter().filter(is_another_controllers).filter(|_| is_ours).cloned().collect();
    for &id in slots {
        let slot = view.slot(id);
        // Only a drain cordons: whoever uncordons a node that is past that is not fought.
        let cordons_now = slot.phase() == Phase::Draining && marked.contains(&id) && (is_ours || !node.unschedulable);
        if slot.claim().wants_cordon() && (cordons_now || view.owns_cordon(id, node)) {
            claims.insert(format!("{namespace}/{}", slot.id()).into());
        }
    }
    let claims = CordonClaims(claims);
    let is_cordoned = !claims.0.is_empty() || (node.unschedulable && !is_ours);
    patch.unschedulable = (is_cordoned != node.unschedulable).then_some(is_cordoned);
    if claims != stored || (claims.0.is_empty() && node.annotations.get(names::CORDON).is_some()) {
        patch.annotations.insert(names::CORDON.to_owned(), (!claims.0.is_empty()).then(|| claims.to_string()));
    }
}
