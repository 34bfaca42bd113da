//! The part `workloads`, between Plans: no drain begins while a workload has yet to recover from another Plan.

use usher_policy_common::recovery::is_short;
use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;

/// A node's pods are known only once it has a slot, so two Plans that share nodes are taken to share workloads.
pub fn others_have_recovered(plan: Plan) -> Verdict {
    // A retry's cordon may be what keeps those pods away.
    if plan.retrying().is_some() || plan.spec::<Value>("drain").is_none() {
        return Ok(());
    }
    let has_disturbed = |slot: &Slot| slot.plan() != plan && slot.upgrade_started() && slot.phase() != Phase::Failed;
    for slot in fleet::slots().into_iter().filter(has_disturbed) {
        let (other, node) = (slot.plan(), slot.node());
        if plan.standing(node) == Standing::Unselected {
            continue;
        }
        // No drain takes a DaemonSet's pod away.
        let workloads = slot.workloads().unwrap_or_default();
        if let Some(workload) = workloads.iter().find(|it| !it.name().starts_with("DaemonSet ") && is_short(it)) {
            let way_out = format!("`usher release {other} {node}` ends this wait once its Job has ended");
            let wait = Wait::new(format!("{workload} has yet to recover from {other} on {node} ({way_out})"));
            return Err(wait.awaits_node(node));
        }
    }
    Ok(())
}
