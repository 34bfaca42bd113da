//! A slot that is given back in mid-drain has already evicted pods. Its mark keeps the workloads' counts, and its Plan
//! drains nothing more until they are back: the next slot would take the lowered counts for the usual ones.

use super::Pass;
use crate::facts::{Baseline, Mark, NodeId};
use crate::plan::names;
use crate::rollout::{Cause, Ending, NodePatch, Phase, PlanId, Reason, SlotId, Unknown};

impl<'a> Pass<'a> {
    /// What a slot that has ended leaves on its mark.
    pub(super) fn left_to_recover(&self, id: SlotId) -> &[Baseline] {
        let (slot, plan) = (self.view.slot(id), self.view.plan(self.view.plan_of(id)));
        let may_have_drained = plan.spec.drain.is_some() || plan.facts.is_none();
        let is_returned = slot.phase == Phase::Released && slot.ending == Some(Ending::Returned);
        if is_returned && may_have_drained && !self.is_asked(id, names::RELEASE) {
            self.view.baselines(id)
        } else {
            &[]
        }
    }

    /// Gives whether the Plan has to wait for such workloads.
    pub(super) fn awaits_workloads(&mut self, plan: PlanId) -> bool {
        let view = &self.view;
        let ending = view.plan(plan).slots.iter().filter_map(|&id| Some((view.node_of(id)?, self.left_to_recover(id))));
        let ended = self.facts.nodes.needing_attention().map(|node| (node, self.recovering(plan, node)));
        let Some((node, baselines)) = ending.chain(ended).find(|(_, baselines)| !baselines.is_empty()) else {
            return false;
        };
        let what = self.shortfall(baselines).unwrap_or_else(|| "its workloads have to be seen to recover".into());
        let (name, node) = (&view.plan(plan).name, &self.facts.nodes[node].name);
        let text = format!("{node} was given back in mid-drain: {what} (`usher release {name} {node}` ends this wait)");
        self.wait(plan, None, Cause::Drain, Reason::new(text));
        true
    }

    /// Watches the workloads that a node's marks keep, and drops those that have recovered.
    pub(super) fn follow_recovery(&mut self, id: NodeId, patch: &mut NodePatch) {
        let node = &self.facts.nodes[id];
        for (key, mark) in node.marks.iter().filter(|(_, mark)| !mark.recovering.is_empty()) {
            let owns = |&plan: &PlanId| self.view.plan(plan).mark == *key && self.view.plan(plan).facts.is_some();
            let Some(plan) = self.view.plan_ids().find(owns) else { continue };
            let is_released = node.annotations.list(names::RELEASE).any(|named| *named == *self.view.plan(plan).name);
            // While the slot rests, its last eviction has time to show in the counts.
            let has_recovered = self.view.slot_on(plan, id).is_none() && self.shortfall(&mark.recovering).is_none();
            if is_released || has_recovered || !self.view.wants_baselines(plan) {
                self.put_mark(plan, &Mark { recovering: Vec::new(), ..mark.clone() }, patch);
            }
            self.outcome.needs.workloads.extend(mark.recovering.iter().map(|known| known.workload.clone()));
        }
    }

    fn recovering(&self, plan: PlanId, node: NodeId) -> &'a [Baseline] {
        self.facts.nodes[node].mark(&self.view.plan(plan).mark).map_or(&[], |mark| &mark.recovering)
    }

    fn shortfall(&self, baselines: &[Baseline]) -> Option<String> {
        baselines.iter().find_map(|Baseline { workload, ready: before }| {
            match Unknown::unless_known(self.facts.workloads.get(workload), || workload.to_string()) {
                Ok(now) => {
                    let (ready, needed) = (now.ready(), now.desired.min(*before));
                    (ready < needed).then(|| format!("{workload} has {ready} of {needed} ready"))
                }
                Err(unknown) => Some(unknown.reason().text.to_string()),
            }
        })
    }
}
