//! What it means for a node to be down.

use std::fmt;

use usher_sdk::prelude::*;

pub const DOWN: &[State] = &[State::NotReady, State::CordonedByUsher, State::CordonedByOther, State::HoldsSlot];

/// Whether the node counts as down only for slots that have done nothing to it.
pub fn is_only_reserved(node: Node) -> bool {
    let harmless = |slot: Slot| matches!(slot.phase(), Phase::Admitted | Phase::Preparing | Phase::Withdrawing);
    let serves = node.is_ready() && !node.is(State::CordonedByUsher) && !node.is(State::CordonedByOther);
    serves && node.slots().into_iter().all(harmless)
}

/// Displays a node with the cause, as in `db-1 (not Ready)`.
pub struct Down(pub Node);

impl fmt::Display for Down {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = self.0;
        match node.slots().first() {
            Some(slot) if slot.phase() == Phase::Failed => write!(f, "{node} (failed in {})", slot.plan()),
            _ if !node.is_ready() => write!(f, "{node} (not Ready)"),
            Some(slot) => write!(f, "{node} (in {})", slot.plan()),
            None => write!(f, "{node} (cordoned)"),
        }
    }
}
