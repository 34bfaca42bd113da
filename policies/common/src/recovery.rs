//! Whether a node, and the workloads that were on it, have recovered from an upgrade.

use usher_sdk::prelude::*;

/// A kubelet renews its Lease twice in this long.
pub const RENEWED_WITHIN: Duration = Duration::from_secs(20);

/// Why a node is not known to be healthy.
pub enum Doubt {
    /// What is wrong with it.
    Unhealthy(String),
    /// A fact is missing, which is not the node's fault.
    Unknown(Wait),
}

/// Since when the controller has seen a condition with its healthy status. None if the node rightly lacks it.
pub fn condition_since(node: Node, kind: &str, healthy: Status) -> Result<Option<Time>, Doubt> {
    match node.condition(kind) {
        Some(seen) if seen.status == healthy => Ok(Some(seen.since)),
        Some(seen) => Err(Doubt::Unhealthy(format!("its {kind} condition is {}", seen.status))),
        None if healthy == Status::True => Err(Doubt::Unhealthy(format!("it has no {kind} condition"))),
        None => Ok(None),
    }
}

/// Since when every workload of the slot has had as many pods ready as before, or as it now wants if that is fewer.
pub fn workloads_since(slot: Slot) -> Result<Option<Time>, Doubt> {
    let mut since = None;
    for workload in slot.workloads().map_err(Doubt::Unknown)? {
        let needed = workload.ready_before().min(workload.desired());
        if needed > 0 {
            let short = || Doubt::Unhealthy(format!("{workload} has {} of {needed} ready", workload.ready()));
            since = since.max(Some(workload.ready_since(needed).ok_or_else(short)?));
        }
    }
    Ok(since)
}

/// Whether it has fewer ready than before the disruption, and wants them.
pub fn is_short(workload: &usher_sdk::Workload) -> bool {
    workload.ready() < workload.ready_before().min(workload.desired())
}

/// Ready stays True for most of a minute on a dead node. Only a renewed Lease shows that it was alive after a time,
/// and still is.
pub fn alive_after(node: Node, time: Time) -> Result<(), Doubt> {
    match node.lease().map_err(Doubt::Unknown)? {
        Some(lease) if lease.renewed < Some(time.max(Time::now() - RENEWED_WITHIN)) => {
            Err(Doubt::Unhealthy("its kubelet has yet to renew its Lease".into()))
        }
        _ => Ok(()),
    }
}
