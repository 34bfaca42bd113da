//! How to speak of nodes that are down.

use std::fmt;

use usher_sdk::prelude::*;

/// Whether the slot has done nothing to its node yet, or nothing any more.
pub fn only_reserves(slot: Slot) -> bool {
    matches!(slot.phase(), Phase::Admitted | Phase::Preparing | Phase::Withdrawing)
}

/// A wait such as `at most 1 node may be down, and db-1 (not Ready) is`. Nodes that no upgrade is going to bring back
/// are named first.
pub fn limit_reached(rule: &str, down: &[Node]) -> Wait {
    let (busy, mut nodes): (Vec<Node>, Vec<Node>) = down.iter().partition(|node| node.is(State::HoldsSlot));
    nodes.extend(busy);
    let (names, are) = (words::list(nodes.iter().copied().map(Down)), if nodes.len() == 1 { "is" } else { "are" });
    Wait::new(format!("{rule}, and {names} {are}")).awaits_nodes(nodes)
}

/// Displays a node with the cause, as in `db-1 (not Ready)`.
struct Down(Node);

impl fmt::Display for Down {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = self.0;
        match node.slots().first() {
            Some(slot) if slot.phase() == Phase::Failed => write!(f, "{node} (failed in {})", slot.plan()),
            _ if !node.is_ready() => write!(f, "{node} (not Ready)"),
            Some(slot) => write!(f, "{node} (in {})", slot.plan()),
            None if node.cordon() == Cordon::Open => write!(f, "{node} (just upgraded)"),
            None => write!(f, "{node} (cordoned)"),
        }
    }
}
