//! The whole cluster: finding Plans, nodes and slots, and counting nodes.

use super::columns;
use crate::host::{nodes, plans, slots};
use crate::{Count, Groups, Node, Plan, Slot};

/// Every Plan, by name, and the [deleted](Plan::is_deleted) ones that still hold slots.
pub fn plans() -> Vec<Plan> {
    plans::all().into_iter().map(Plan).collect()
}

/// Those of [`plans`] that this policy's manifest selects.
pub fn selected_plans() -> Vec<Plan> {
    plans::all().into_iter().map(Plan).filter(|plan| plan.is_selected()).collect()
}

/// The Plan with a name, unless it has been deleted.
pub fn plan(name: &str) -> Option<Plan> {
    plans::find(name).map(Plan).filter(|plan| !plan.is_deleted())
}

/// Every node, by name.
pub fn nodes() -> Vec<Node> {
    nodes::all().into_iter().map(Node).collect()
}

/// The node with a name.
pub fn node(name: &str) -> Option<Node> {
    nodes::find(name).map(Node)
}

/// Every slot, of any Plan. A slot whose retry is being admitted is left out.
pub fn slots() -> Vec<Slot> {
    slots::all().into_iter().map(Slot).collect()
}

/// Begins a count of all nodes, to be narrowed.
pub fn count() -> Count {
    Count::ALL
}

/// The nodes, split by their value of a label.
pub fn groups(label: &str) -> Groups {
    columns::label(label)
}

/// The nodes, split by their kubelet's version.
pub fn kubelet_versions() -> Groups {
    columns::kubelet_versions()
}
