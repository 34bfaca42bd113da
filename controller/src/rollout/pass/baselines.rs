//! How many pods each workload of a node had ready before the node was disrupted.

use std::collections::BTreeSet;

use super::Pass;
use crate::facts::{Baseline, PodFacts, Sight, WorkloadRef};
use crate::rollout::{Cause, SlotId, Unknown};

/// Keeps a mark far below the limit on a node's annotations. A kubelet runs 110 pods by default.
const MAX_BASELINES: usize = 250;

impl Pass<'_> {
    pub(super) fn wants_baseline(&self, slot: SlotId) -> bool {
        self.view.wants_baselines(self.view.plan_of(slot))
    }

    /// Each attempt measures anew, and once more with its cordon: a failure or a `prepare` may lie far back.
    pub(super) fn has_to_measure(&self, id: SlotId) -> bool {
        let slot = self.view.slot(id);
        let is_of_attempt = self.view.open_mark(id).is_some_and(|open| open.attempt == slot.attempt);
        let is_to_cordon = slot.cordon && self.node_of(id).is_some_and(|node| !node.unschedulable);
        !is_of_attempt || is_to_cordon || !self.is_measured(id)
    }

    /// Whether the slot's mark has every workload that is known to be on its node.
    pub(super) fn is_measured(&self, id: SlotId) -> bool {
        let Some(known) = self.view.open_mark(id).and_then(|open| open.workloads.as_ref()) else { return false };
        let Some(Sight::Known(pods)) = self.facts.pods.get(&self.view.slot(id).node) else { return true };
        let is_known = |workload: WorkloadRef| known.iter().any(|baseline| baseline.workload == workload);
        known.len() >= MAX_BASELINES || pods.iter().filter_map(PodFacts::workload).all(is_known)
    }

    /// What the mark has already is kept, and no count is lowered.
    pub(super) fn measure_workloads(&mut self, id: SlotId) -> Option<Vec<Baseline>> {
        let (facts, node) = (self.facts, self.view.slot(id).node.clone());
        self.outcome.needs.pods.insert(node.clone());
        let measured = Unknown::unless_known(facts.pods.get(&node), || "its pods".to_owned()).and_then(|pods| {
            let mut workloads: Vec<_> = self.view.baselines(id).iter().map(|known| known.workload.clone()).collect();
            let new: BTreeSet<_> =
                pods.iter().filter_map(PodFacts::workload).filter(|it| !workloads.contains(it)).collect();
            workloads.extend(new);
            workloads.truncate(MAX_BASELINES);
            self.outcome.needs.workloads.extend(workloads.iter().cloned());
            let measure = |workload| {
                let ready = Unknown::unless_known(facts.workloads.get(&workload), || format!("{workload}"))?.ready();
                let ready = ready.max(self.ready_before_any_slot(&workload));
                Ok(Baseline { workload, ready })
            };
            workloads.into_iter().map(measure).collect()
        });
        measured.inspect_err(|unknown| self.slot_waits(id, Cause::Drain, unknown.reason())).ok()
    }

    /// A drain may have lowered the count that is to be got back to.
    fn ready_before_any_slot(&self, workload: &WorkloadRef) -> u32 {
        let baselines = self.view.slots().flat_map(|slot| self.view.baselines(slot));
        baselines.filter(|baseline| baseline.workload == *workload).map(|baseline| baseline.ready).max().unwrap_or(0)
    }
}
