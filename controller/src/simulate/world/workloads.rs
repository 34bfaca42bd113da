//! Workloads: their pods, evictions and disruption budgets.

use std::collections::BTreeMap;

use super::{Actor, Happening, Node, Notice, Rejection, World};
use crate::facts::{Owner, Pairs, PodFacts, ProtectedPod, Text, WorkloadRef};
use crate::plan::Selector;
use crate::rollout::Eviction;
use crate::simulate::agenda::Millis;

#[derive(Clone, Debug)]
pub struct Workload {
    /// The kind `Pod` is a pod that nothing replaces, and a `DaemonSet` has a pod on each node at the start.
    pub id: WorkloadRef,
    pub replicas: u32,
    pub labels: Pairs,
    /// Where its pods may run; anywhere if empty.
    pub nodes: Vec<Text>,
    pub node_selector: Selector,
    pub ready_after: Millis,
    pub stops_after: Millis,
    pub empty_dir: bool,
    /// Its disruption budget, which has its name.
    pub max_unavailable: Option<u32>,
}

#[derive(Default)]
pub(super) struct Workloads {
    all: Vec<State>,
    /// By UID.
    pods: BTreeMap<Text, Pod>,
    on_node: BTreeMap<Text, Vec<Text>>,
    unplaced: Vec<Text>,
}

struct State {
    spec: Workload,
    pods: Vec<Text>,
    made: u32,
    /// So many of its pods are not ready, wherever they are.
    broken: u32,
    /// Pods are placed round the nodes in turn.
    last_node: Text,
    /// The pods whose eviction its budget would refuse.
    protected: Vec<ProtectedPod>,
}

struct Pod {
    facts: PodFacts,
    workload: usize,
    node: Option<Text>,
    ready: bool,
    /// Counts its starts, so that timers from an earlier start are ignored.
    starts: u32,
}

pub(super) enum WorkloadEvent {
    Ready { start: u32, first: bool },
    Gone,
}

impl World {
    /// Its pods are placed and ready at once.
    pub fn add_workload(&mut self, mut spec: Workload) {
        if &*spec.id.kind == "DaemonSet" {
            spec.replicas = self.nodes.keys().filter(|node| self.may_run(&spec, node)).count() as u32;
        }
        let at = self.workloads.all.len();
        self.workloads.all.push(State {
            spec,
            pods: Vec::new(),
            made: 0,
            broken: 0,
            last_node: Text::default(),
            protected: Vec::new(),
        });
        self.replace_pods(at);
        for uid in &self.workloads.all[at].pods {
            self.workloads.pods.entry(uid.clone()).and_modify(|pod| pod.ready = pod.node.is_some());
        }
        self.workload_changed(at);
    }

    /// Sets how many pods the workloads of this name want, or how many of them are broken.
    pub fn edit_workload(&mut self, name: &str, replicas: Option<u32>, broken: Option<u32>) {
        let named =
            Vec::from_iter((0..self.workloads.all.len()).filter(|&at| &*self.workloads.all[at].spec.id.name == name));
        for &at in &named {
            let state = &mut self.workloads.all[at];
            state.spec.replicas = replicas.unwrap_or(state.spec.replicas);
            state.broken = broken.unwrap_or(state.broken);
            let staying = state.pods.iter().filter(|uid| self.workloads.pods[*uid].facts.deleted_at.is_none());
            for uid in Vec::from_iter(staying.skip(state.spec.replicas as usize).cloned()) {
                self.terminate(&uid, None);
            }
            self.replace_pods(at);
            self.workload_changed(at);
        }
    }

    pub fn delete_budgets(&mut self) {
        self.workloads.all.iter_mut().for_each(|state| state.spec.max_unavailable = None);
        (0..self.workloads.all.len()).for_each(|at| self.follow_budget(at));
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.all.iter().map(|state| &state.spec)
    }

    pub fn pods_on(&self, node: &str) -> Vec<PodFacts> {
        self.uids_on(node).iter().map(|uid| self.workloads.pods[uid].facts.clone()).collect()
    }

    pub fn protected_pods(&self) -> Vec<ProtectedPod> {
        self.workloads.all.iter().flat_map(|state| &state.protected).cloned().collect()
    }

    /// How many pods it has ready, and how many it wants.
    pub fn readiness(&self, workload: &WorkloadRef) -> (u32, u32) {
        let Some(state) = self.workloads.all.iter().find(|state| state.spec.id == *workload) else { return (0, 0) };
        let ready = state.pods.iter().filter(|uid| self.workloads.pods[*uid].ready).count() as u32;
        (ready.saturating_sub(state.broken), state.spec.replicas)
    }

    pub(super) fn evict(&mut self, by: Actor, eviction: &Eviction) -> Result<(), Rejection> {
        let pod = self.workloads.pods.get(&eviction.uid).ok_or(Rejection::Conflict)?;
        let Some(node) = pod.node.clone().filter(|_| pod.facts.deleted_at.is_none()) else { return Ok(()) };
        let spec @ Workload { id, .. } = &self.workloads.all[pod.workload].spec;
        if !eviction.delete && is_protected(spec, self.readiness(id), pod) {
            return Err(Rejection::Refused(format!("budget {}/{} allows no disruption", id.namespace, id.name).into()));
        }
        self.happenings.push(Happening::Evicted {
            by,
            node,
            pod: format!("{}/{}", eviction.namespace, eviction.name).into(),
        });
        self.terminate(&eviction.uid, eviction.grace_seconds.map(|seconds| Millis::from(seconds) * 1_000));
        Ok(())
    }

    pub(super) fn on_workload_pod(&mut self, uid: &Text, event: WorkloadEvent) {
        let Some(pod) = self.workloads.pods.get_mut(uid) else { return };
        let (at, node) = (pod.workload, pod.node.as_ref().and_then(|node| self.nodes.get(node)));
        match event {
            WorkloadEvent::Ready { start, .. } if start == pod.starts && node.is_some_and(|node| node.is_up) => {
                pod.ready = true
            }
            WorkloadEvent::Gone if node.is_none_or(|node| node.is_up) => {
                let node = self.workloads.pods.remove(uid).and_then(|pod| pod.node);
                let on_node = node.as_ref().and_then(|node| self.workloads.on_node.get_mut(node));
                let lists = [&mut self.workloads.all[at].pods, &mut self.workloads.unplaced];
                lists.into_iter().chain(on_node).for_each(|uids| uids.retain(|other| other != uid));
                node.inspect(|node| self.pods_changed(node));
                self.replace_pods(at);
            }
            WorkloadEvent::Ready { .. } | WorkloadEvent::Gone => return,
        }
        self.workload_changed(at);
    }

    /// After a change of the node's health, its pods are not ready until some time after the node is.
    pub(super) fn restart_workload_pods(&mut self, node: &str) {
        for uid in self.uids_on(node) {
            self.start_workload_pod(&uid, false);
        }
    }

    pub(super) fn abandon_workload_pods(&mut self, node: &str) {
        for uid in self.uids_on(node) {
            let at = self.workloads.pods[&uid].workload;
            let spec = &mut self.workloads.all[at].spec;
            let is_daemon = &*spec.id.kind == "DaemonSet";
            if self.nodes.contains_key(node) {
                (!is_daemon).then(|| self.terminate(&uid, None));
            } else {
                spec.replicas -= u32::from(is_daemon).min(spec.replicas);
                self.on_workload_pod(&uid, WorkloadEvent::Gone);
            }
        }
    }

    pub(super) fn place_workload_pods(&mut self) {
        let mut homeless = None;
        for uid in std::mem::take(&mut self.workloads.unplaced) {
            let at = self.workloads.pods[&uid].workload;
            let Some(node) = Some(at).filter(|_| homeless != Some(at)).and_then(|at| self.find_node(at)) else {
                homeless = Some(at);
                self.workloads.unplaced.push(uid);
                continue;
            };
            self.workloads.all[at].last_node = node.clone();
            self.workloads.on_node.entry(node.clone()).or_default().push(uid.clone());
            self.workloads.pods.entry(uid.clone()).and_modify(|pod| pod.node = Some(node.clone()));
            self.start_workload_pod(&uid, true);
            self.pods_changed(&node);
        }
    }

    fn find_node(&self, at: usize) -> Option<Text> {
        let State { spec, last_node, .. } = &self.workloads.all[at];
        let after = self.nodes.range(last_node.clone()..).filter(|(name, _)| *name != last_node);
        let in_turn = after.chain(self.nodes.range(..=last_node.clone()));
        // Pods that list their nodes are tied to them, as by local volumes: none takes another's place.
        let is_tied = &*spec.id.kind == "DaemonSet" || spec.nodes.len() >= spec.replicas as usize;
        let is_taken = |name: &str| self.uids_on(name).iter().any(|uid| self.workloads.pods[uid].workload == at);
        let mut fit = in_turn.filter(|(name, node)| {
            let is_open = &*spec.id.kind == "DaemonSet" || (!node.object.unschedulable && node.object.is_ready());
            is_open && self.may_run(spec, name) && !(is_tied && is_taken(name))
        });
        let is_avoided = |node: &Node| node.object.taints.iter().any(|taint| &*taint.effect == "PreferNoSchedule");
        let first = fit.next()?;
        let preferred = [first].into_iter().chain(fit).find(|(_, node)| !is_avoided(node));
        Some(preferred.unwrap_or(first).0.clone())
    }

    fn may_run(&self, spec: &Workload, node: &Text) -> bool {
        let labels = &self.nodes[node].object.labels;
        (spec.nodes.is_empty() || spec.nodes.contains(node)) && spec.node_selector.matches(|key| labels.get(key))
    }

    fn start_workload_pod(&mut self, uid: &Text, first: bool) {
        let Some(pod) = self.workloads.pods.get_mut(uid) else { return };
        let was_ready = std::mem::take(&mut pod.ready);
        pod.starts += 1;
        let (at, start) = (pod.workload, pod.starts);
        if pod.facts.deleted_at.is_some() {
            self.after(0, super::WorldEvent::Workload(uid.clone(), WorkloadEvent::Gone));
        } else if pod.node.as_ref().is_some_and(|node| self.nodes[node].object.is_ready()) {
            let delay = self.workloads.all[at].spec.ready_after;
            self.after(delay, super::WorldEvent::Workload(uid.clone(), WorkloadEvent::Ready { start, first }));
        }
        if was_ready {
            self.workload_changed(at);
        }
    }

    fn terminate(&mut self, uid: &Text, grace: Option<Millis>) {
        let deleted_at = self.stamp();
        let Some(pod) = self.workloads.pods.get_mut(uid).filter(|pod| pod.facts.deleted_at.is_none()) else { return };
        (pod.facts.deleted_at, pod.ready) = (Some(deleted_at), false);
        pod.starts += 1;
        let (at, node) = (pod.workload, pod.node.clone());
        let spec = &mut self.workloads.all[at].spec;
        spec.replicas -= u32::from(&*spec.id.kind == "Pod").min(spec.replicas);
        let takes = spec.stops_after.min(grace.unwrap_or(Millis::MAX));
        self.after(takes, super::WorldEvent::Workload(uid.clone(), WorkloadEvent::Gone));
        self.workloads.unplaced.retain(|other| other != uid);
        node.inspect(|node| self.pods_changed(node));
        self.replace_pods(at);
        self.workload_changed(at);
    }

    /// Only a Deployment replaces a pod before it is gone.
    fn replace_pods(&mut self, at: usize) {
        let State { spec, pods, .. } = &self.workloads.all[at];
        let is_deployment = &*spec.id.kind == "Deployment";
        let counted = pods.iter().filter(|uid| !is_deployment || self.workloads.pods[*uid].facts.deleted_at.is_none());
        for _ in counted.count()..spec.replicas as usize {
            let uid = self.next_uid();
            let state = &mut self.workloads.all[at];
            state.made += 1;
            let WorkloadRef { api_version, kind, namespace, name } = state.spec.id.clone();
            let facts = PodFacts {
                namespace,
                name: format!("{name}-{}", state.made).into(),
                uid: uid.clone(),
                labels: state.spec.labels.clone(),
                has_empty_dir: state.spec.empty_dir,
                owner: (&*kind != "Pod").then_some(Owner { api_version, kind, name }),
                ..PodFacts::default()
            };
            state.pods.push(uid.clone());
            self.workloads.unplaced.push(uid.clone());
            self.workloads.pods.insert(uid, Pod { facts, workload: at, node: None, ready: false, starts: 0 });
        }
        self.place_workload_pods();
    }

    fn uids_on(&self, node: &str) -> Vec<Text> {
        self.workloads.on_node.get(node).cloned().unwrap_or_default()
    }

    fn pods_changed(&mut self, node: &Text) {
        self.notices.push(Notice::PodsOn(node.clone(), self.pods_on(node)));
    }

    fn workload_changed(&mut self, at: usize) {
        let workload = self.workloads.all[at].spec.id.clone();
        let (ready, desired) = self.readiness(&workload);
        self.happenings.push(Happening::Readiness { workload: workload.clone(), ready, desired });
        self.notices.push(Notice::Workload { workload, ready, desired });
        self.follow_budget(at);
    }

    fn follow_budget(&mut self, at: usize) {
        let State { spec, pods, protected: known, .. } = &self.workloads.all[at];
        if spec.max_unavailable.is_none() && known.is_empty() {
            return;
        }
        let readiness = self.readiness(&spec.id);
        let pods = pods.iter().map(|uid| &self.workloads.pods[uid]);
        let protected: Vec<_> = pods
            .filter(|pod| pod.facts.deleted_at.is_none() && is_protected(spec, readiness, pod))
            .filter_map(|pod| Some(ProtectedPod { node: pod.node.clone()?, pod: pod.facts.clone() }))
            .collect();
        if protected != *known {
            self.workloads.all[at].protected = protected;
            self.notices.push(Notice::ProtectedPods(self.protected_pods()));
        }
    }
}

fn is_protected(spec: &Workload, (ready, desired): (u32, u32), pod: &Pod) -> bool {
    spec.max_unavailable.is_some_and(|most| ready.saturating_sub(pod.ready.into()) < desired.saturating_sub(most))
}
