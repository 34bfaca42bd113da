//! How many pods each workload of a node had ready before the node was disrupted.

use std::collections::BTreeSet;

use super::Output;
use crate::facts::{Availability, Baseline, MAX_BASELINES, PodFacts, WorkloadRef};
use crate::rollout::{Cause, SlotId, Unknown, View};

/// Each attempt measures anew, and once more with its cordon: a failure or a `prepare` may lie far back.
pub(super) fn are_due(view: &View, id: SlotId) -> bool {
    let slot = view.slot(id);
    let are_of_attempt = view.open_mark(id).is_some_and(|open| open.attempt == slot.attempt().serial);
    let is_to_cordon = slot.claim().wants_cordon() && view.node_facts_of(id).is_some_and(|node| !node.unschedulable);
    !are_of_attempt || is_to_cordon || !are_complete(view, id)
}

/// Whether the slot's mark has every workload that is known to be on its node.
pub(super) fn are_complete(view: &View, id: SlotId) -> bool {
    let Some(known) = view.open_mark(id).and_then(|open| open.workloads.as_ref()) else { return false };
    let Some(Availability::Known(pods)) = view.facts.pods.get(view.slot(id).node()) else { return true };
    let is_known = |workload: WorkloadRef| known.iter().any(|baseline| baseline.workload == workload);
    known.len() >= MAX_BASELINES || pods.iter().filter_map(PodFacts::workload).all(is_known)
}

/// What the mark has already is kept, and no count is lowered. None while a count is not known.
pub(super) fn measure(view: &View, out: &mut Output<'_>, id: SlotId) -> Option<Vec<Baseline>> {
    let node = view.slot(id).node();
    out.needs.pods.insert(node.clone());
    let measured = Unknown::unless_known(view.facts.pods.get(node), || "its pods".to_owned()).and_then(|pods| {
        let mut workloads: Vec<_> = view.baselines(id).iter().map(|known| known.workload.clone()).collect();
        let new: BTreeSet<_> =
            pods.iter().filter_map(PodFacts::workload).filter(|it| !workloads.contains(it)).collect();
        workloads.extend(new);
        workloads.truncate(MAX_BASELINES);
        out.needs.workloads.extend(workloads.iter().cloned());
        let measure = |workload| {
            let ready = Unknown::unless_known(view.facts.workloads.get(&workload), || format!("{workload}"))?.ready();
            Ok(Baseline { ready: ready.max(ready_before_any_slot(view, &workload)), workload })
        };
        workloads.into_iter().map(measure).collect()
    });
    measured.inspect_err(|unknown| out.slot_waits(view, id, Cause::Drain, unknown.reason())).ok()
}

/// A drain may already have lowered the count.
fn ready_before_any_slot(view: &View, workload: &WorkloadRef) -> u32 {
    let baselines = view.slots().flat_map(|slot| view.baselines(slot));
    baselines.filter(|baseline| baseline.workload == *workload).map(|baseline| baseline.ready).max().unwrap_or(0)
}
