//! A slot that ends without being done may have evicted pods. Its mark keeps the workloads' counts, and its Plan drains
//! nothing more until they are back: the next slot would take the lowered counts for the usual ones.

use super::Output;
use crate::facts::{Baseline, Mark, NodeId};
use crate::plan::names;
use crate::rollout::{Cause, Ending, NodePatch, PlanId, Reason, SlotId, Unknown, View};

/// The counts that a slot leaves on its mark when it ends.
pub(super) fn left_by(view: &View, id: SlotId) -> Vec<Baseline> {
    let Some(ending) = view.slot(id).ending() else { return Vec::new() };
    let baselines = view.baselines(id).iter().cloned();
    let may_have_drained = view.plan(view.plan_of(id)).spec.drain.is_some() || view.is_plan_deleted(id);
    match ending {
        _ if view.is_requested(id, names::RELEASE) || view.is_requested(id, names::SKIP) => Vec::new(),
        Ending::Returned if may_have_drained && !view.is_node_being_removed(id) => baselines.collect(),
        Ending::Returned if !may_have_drained => Vec::new(),
        // Such a node may stay down, and a DaemonSet's pod has nowhere else to go.
        Ending::Skipped | Ending::Returned => baselines.filter(|known| &*known.workload.kind != "DaemonSet").collect(),
        _ => Vec::new(),
    }
}

/// Gives whether the Plan has to wait for such workloads.
pub(super) fn wait_for_workloads(view: &View, out: &mut Output<'_>, id: PlanId) -> bool {
    let plan = view.plan(id);
    let marked = |node: NodeId| view.node(node).mark(&plan.mark).map_or_else(Vec::new, |mark| mark.recovering.clone());
    let ending = plan.slots.iter().filter_map(|&slot| Some((view.node_of(slot)?, left_by(view, slot))));
    let ended = view.facts.nodes.needing_attention().map(|node| (node, marked(node)));
    let Some((node, baselines)) = ending.chain(ended).find(|(_, baselines)| !baselines.is_empty()) else {
        return false;
    };
    let what = shortfall(view, &baselines).unwrap_or_else(|| "its workloads have to be seen to recover".into());
    let (name, node) = (&plan.name, &view.node(node).name);
    let text = format!("the slot on {node} ended early: {what} (`usher release {name} {node}` ends this wait)");
    out.wait(id, None, Cause::Drain, Reason::new(text));
    true
}

/// Watches the workloads that a node's marks keep, and drops those that have recovered.
pub(super) fn follow(view: &View, out: &mut Output<'_>, id: NodeId, patch: &mut NodePatch) {
    let node = view.node(id);
    for (key, mark) in node.marks.iter().filter(|(_, mark)| !mark.recovering.is_empty()) {
        let owns = |&plan: &PlanId| view.plan(plan).mark == *key && view.plan(plan).facts.is_some();
        let Some(plan) = view.plan_ids().find(owns) else { continue };
        let is_released = node.annotations.lists(names::RELEASE, &view.plan(plan).name);
        // While the slot rests, its last eviction has time to show in the counts.
        let has_recovered = view.slot_on(plan, id).is_none() && shortfall(view, &mark.recovering).is_none();
        if is_released || has_recovered || !view.wants_baselines(plan) {
            patch.put_mark(key, &Mark { recovering: Vec::new(), ..mark.clone() });
        }
        out.needs.workloads.extend(mark.recovering.iter().map(|known| known.workload.clone()));
    }
}

fn shortfall(view: &View, baselines: &[Baseline]) -> Option<String> {
    baselines.iter().find_map(|Baseline { workload, ready: before }| {
        match Unknown::unless_known(view.facts.workloads.get(workload), || workload.to_string()) {
            Ok(now) => {
                let (ready, needed) = (now.ready(), now.desired.min(*before));
                (ready < needed).then(|| format!("{workload} has {ready} of {needed} ready"))
            }
            Err(unknown) => Some(unknown.reason().text.to_string()),
        }
    })
}
