//! The part `workloads`, between Plans: no drain begins while a workload has yet to recover from another Plan.

use usher_policy_common::recovery::is_short;
use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;

/// By then a new slot's evictions show in its workloads' counts.
const DRAIN_SHOWS: Duration = Duration::from_secs(30);

/// A node's pods are known only once it has a slot, so two Plans that share nodes are taken to share workloads.
pub fn others_have_recovered(plan: Plan) -> Verdict {
    // A retry's cordon may be what keeps those pods away.
    if plan.retrying().is_some() || !drains(plan) {
        return Ok(());
    }
    let is_shared = |slot: &Slot| slot.plan() != plan && plan.standing(slot.node()) != Standing::Unselected;
    fleet::slots().into_iter().filter(is_shared).try_for_each(has_recovered)
}

fn has_recovered(slot: Slot) -> Verdict {
    let (other, node, phase) = (slot.plan(), slot.node(), slot.phase());
    let shows = slot.since() + DRAIN_SHOWS;
    if matches!(phase, Phase::Admitted | Phase::Draining) && !shows.has_come() && drains(other) {
        return Err(Wait::new(format!("{other} has just begun to drain {node}")).until(shows));
    }
    let has_disturbed = match phase {
        Phase::Draining | Phase::Settling => true,
        // A Job that has yet to start `upgrade` may be in a `prepare` that waits for the asking Plan.
        Phase::Upgrading => slot.upgrade_started() || drains(other),
        _ => false,
    };
    if !has_disturbed {
        return Ok(());
    }
    // No drain takes a DaemonSet's pod away.
    let workloads = slot.workloads().unwrap_or_default();
    let Some(workload) = workloads.iter().find(|it| !it.name().starts_with("DaemonSet ") && is_short(it)) else {
        return Ok(());
    };
    let way_out = format!("`usher release {other} {node}` ends this wait once its Job has ended");
    Err(Wait::new(format!("{workload} has yet to recover from {other} on {node} ({way_out})")).awaits_node(node))
}

fn drains(plan: Plan) -> bool {
    plan.spec::<Value>("drain").is_some()
}
