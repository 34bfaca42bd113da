//! What keeps a node from being upgraded: found as things stand, or by trying its drain.

use serde::Serialize;

use super::budgets::{BudgetStatus, Refusal};
use super::workloads::Pod;
use super::{Actor, World, WorldEvent};
use crate::drain::{self, Cause};
use crate::facts::{PodFacts, Text};
use crate::plan::{DrainSpec, PlanSpec, names};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Hindrance {
    pub kind: HindranceKind,
    /// Of the budget, the pod, or the workload that lacks room, with its namespace. For a full node, that of the node.
    pub name: String,
    /// The cause, and then the remedy.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum HindranceKind {
    Budget,
    UnmanagedPod,
    EmptyDir,
    DaemonSet,
    Room,
}

impl World {
    /// What holds the drain of a node that is cordoned.
    pub(in crate::simulate) fn holding_drain(&self, node: &str, spec: &DrainSpec) -> Vec<Hindrance> {
        let pods = self.pods_on(node);
        let found = drain::assess(spec, &pods, &drain::originals(&pods), self.stamp());
        let forbidden = found.blocked.iter().map(|blocked| Hindrance {
            kind: match blocked.cause {
                Cause::DaemonSet => HindranceKind::DaemonSet,
                Cause::EmptyDir(_) => HindranceKind::EmptyDir,
                Cause::Unmanaged => HindranceKind::UnmanagedPod,
            },
            name: format!("{}/{}", blocked.namespace, blocked.name),
            reason: blocked.to_string(),
        });
        let asked = found.evict.iter().filter(|_| !spec.disable_eviction).map(|pod| &self.workloads.pods[&pod.uid]);
        let refused = asked.filter_map(|pod| Some(self.explain(self.refusal(pod)?, &pod.facts)));
        forbidden.chain(refused).collect()
    }

    /// The pods that have left the node and find no room, even there. A slot waits for them.
    pub(in crate::simulate) fn left_homeless(&self, node: &str) -> Vec<Hindrance> {
        let left = self.unplaced().filter(|pod| pod.from.as_deref() == Some(node) && pod.facts.workload().is_some());
        left.filter_map(|pod| self.lack_of_room(pod)).collect()
    }

    pub(in crate::simulate) fn keeping_job_out(&self, node: &str, spec: &PlanSpec) -> Option<Hindrance> {
        let remedy = "move one away, or give the Plan a priorityClassName";
        let reason = format!("it runs as many pods as it can, and has no room for the Job's; {remedy}");
        let hindrance = Hindrance { kind: HindranceKind::Room, name: node.to_owned(), reason };
        (self.is_full(node) && spec.priority_class_name.is_empty()).then_some(hindrance)
    }

    /// Takes usher's cordons off. From here on only workloads act, so the simulation must be over.
    pub(in crate::simulate) fn prepare_trials(&mut self) {
        let claimed = self.nodes.values().filter(|node| node.object.annotations.get(names::CORDON).is_some());
        for node in Vec::from_iter(claimed.map(|node| node.object.name.clone())) {
            self.set_cordon(&node, false);
        }
    }

    /// Drains the node as far as it can be, and opens it again. Gives what held the drain, and what did not come back.
    pub(in crate::simulate) fn try_drain(&mut self, node: &Text, spec: &DrainSpec) -> (Vec<Hindrance>, Vec<Hindrance>) {
        let was_cordoned = self.set_cordon(node, true);
        let (before, now) = (self.pods_on(node), self.stamp());
        // Each pod is judged alone, so that one which may not go hides no budget.
        let may_go = |pod: &&PodFacts| {
            let alone = std::slice::from_ref(*pod);
            !drain::assess(spec, alone, &drain::originals(alone), now).evict.is_empty()
        };
        let mut left = Vec::from_iter(before.iter().filter(may_go).map(|pod| pod.uid.clone()));
        loop {
            let count = left.len();
            left.retain(|uid| {
                let Some(pod) = self.workloads.pods.get(uid) else { return false };
                let is_refused = !spec.disable_eviction && self.refusal(pod).is_some();
                if !is_refused {
                    self.terminate(uid, None);
                }
                is_refused
            });
            self.let_workloads_settle();
            if left.len() == count {
                break;
            }
        }
        let mut holding = self.holding_drain(node, spec);
        let refused = left.iter().filter_map(|uid| self.workloads.pods.get(uid));
        holding.extend(refused.filter_map(|pod| Some(self.explain(self.refusal(pod)?, &pod.facts))));
        self.set_cordon(node, was_cordoned);
        (holding, self.left_homeless(node))
    }

    /// Gives whether it was cordoned.
    fn set_cordon(&mut self, node: &str, is_cordoned: bool) -> bool {
        let mut before = false;
        self.edit_node(Actor::Person, node, |node| before = std::mem::replace(&mut node.unschedulable, is_cordoned));
        self.let_workloads_settle();
        before
    }

    fn let_workloads_settle(&mut self) {
        while let Some(event) = self.agenda.pop() {
            if let WorldEvent::Workload(uid, event) = event {
                self.on_workload_pod(&uid, event);
            }
        }
        self.notices.clear();
        self.happenings.clear();
    }

    fn explain(&self, refusal: Refusal, pod: &PodFacts) -> Hindrance {
        let (name, reason) = match &refusal {
            Refusal::Overlap(budgets) => {
                let (both, PodFacts { namespace, name, .. }) = (budgets.join(" and "), pod);
                let reason =
                    format!("pod {namespace}/{name} cannot be evicted, since budgets {both} select it; keep one");
                (budgets[0].clone(), reason)
            }
            Refusal::Budget(BudgetStatus { namespace, name, expected, healthy, desired, .. }, workloads) => {
                let homeless = self.unplaced().filter(|pod| workloads.contains(&pod.workload));
                let lacks = Vec::from_iter(homeless.filter_map(|pod| self.lack_of_room(pod)));
                let why = match lacks.first() {
                    _ if *expected == 0 => {
                        "its pods have no replica count; give it a number as minAvailable".to_owned()
                    }
                    // With room for them all, the budget would have a pod to spare.
                    Some(lack) if healthy + lacks.len() as u32 > *desired => {
                        return Hindrance { reason: format!("{refusal}, since {}", lack.reason), ..lack.clone() };
                    }
                    _ if *healthy == 0 => {
                        "no pod of it is ready; mend them, or set unhealthyPodEvictionPolicy".to_owned()
                    }
                    _ if desired >= expected => {
                        format!("it wants {desired} of {expected} ready; loosen it, or add a replica")
                    }
                    _ => format!("it wants {desired} of {expected} ready, and has {healthy}; mend the others"),
                };
                (format!("{namespace}/{name}"), format!("{refusal}: {why}"))
            }
        };
        Hindrance { kind: HindranceKind::Budget, name, reason }
    }

    fn lack_of_room(&self, pod: &Pod) -> Option<Hindrance> {
        let (id, why) = (&self.workloads.all[pod.workload].spec.id, self.find_node(pod).err()?);
        let reason = format!("there is no room for a pod of {id} ({why}); make room, or add a node");
        Some(Hindrance { kind: HindranceKind::Room, name: format!("{}/{}", id.namespace, id.name), reason })
    }

    fn unplaced(&self) -> impl Iterator<Item = &Pod> {
        self.workloads.unplaced.iter().map(|uid| &self.workloads.pods[uid])
    }
}
