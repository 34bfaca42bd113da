//! The whole cluster: finding Plans, nodes and slots, and counting nodes.

use super::{columns, pod, start};
use crate::host::{clock, nodes, plans, slots};
use crate::{Count, DisruptionBudget, Duration, Groups, Node, Plan, Pod, Slot, Start, Time, Wait};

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

/// Each node on which a Job's pod has yet to end, with its Plan's name. A pod can outlast its slot.
pub fn job_pods() -> Vec<(Node, String)> {
    nodes::job_pods().into_iter().map(|(node, plan)| (Node(node), plan)).collect()
}

/// The slots that were granted in the last `window`, the oldest first. They outlive their Plans and the controller.
///
/// A retry counts again. A slot that ended before anything was done to its node, or that was not needed, does not count.
/// The ledger keeps the last 500. If it lacks some of the window, or was lost in it, the answer is a wait.
pub fn starts(window: Duration) -> Result<Vec<Start>, Wait> {
    start::within(window)
}

/// The pods that have no node yet. It needs [`Grant::pods`](crate::Grant::pods).
pub fn unscheduled_pods() -> Result<Vec<Pod>, Wait> {
    pod::pods_on(None)
}

/// Every PodDisruptionBudget, by namespace and name. It needs [`Grant::budgets`](crate::Grant::budgets).
pub fn budgets() -> Result<Vec<DisruptionBudget>, Wait> {
    pod::all_budgets()
}

/// Since when the controller has watched the nodes without a gap. No [condition](Node::condition) is known to be older.
pub fn watched_since() -> Time {
    Time::from_unix_millis(clock::watched_since())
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
