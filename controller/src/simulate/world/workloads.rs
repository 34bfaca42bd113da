//! Workloads: their pods, and what replaces those.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use super::budgets::Budget;
use super::constraints::Constraints;
use super::{Actor, Happening, Notice, Rejection, World};
use crate::facts::{Owner, Pairs, PodFacts, ProtectedPod, Resources, Text, WorkloadRef};
use crate::plan::Selector;
use crate::rollout::Eviction;
use crate::simulate::agenda::{Millis, SECOND};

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
    pub requests: Resources,
    /// Its disruption budget, which has its name.
    pub max_unavailable: Option<u32>,
}

/// A pod of a real cluster.
#[derive(Clone)]
pub struct RealPod {
    pub facts: PodFacts,
    pub node: Option<Text>,
    pub ready: bool,
    pub traits: Arc<Traits>,
}

/// What a real pod has beyond its facts, and passes on to its replacement.
#[derive(Default, PartialEq)]
pub struct Traits {
    pub constraints: Constraints,
    /// It was failing when the cluster was read.
    pub never_ready: bool,
    /// Its phase was Pending then.
    pub pending: bool,
    /// The disruption budgets that select it, in the order in which the world was given them.
    pub budgets: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Workloads {
    pub all: Vec<State>,
    by_id: HashMap<WorkloadRef, usize>,
    /// By UID.
    pub pods: BTreeMap<Text, Pod>,
    on_node: BTreeMap<Text, Vec<Text>>,
    /// What the pods on each node request.
    pub used: BTreeMap<Text, Resources>,
    pub unplaced: Vec<Text>,
    /// The workloads whose pods keep others away.
    pub repelling: Vec<usize>,
    pub budgets: Vec<Budget>,
    /// By workload, the pods whose eviction would be refused. No list is empty.
    pub protected: BTreeMap<usize, Vec<ProtectedPod>>,
    /// By the node that they had to leave, the workloads whose pods found no other at first.
    pub lacked_room: BTreeMap<Text, Vec<WorkloadRef>>,
    /// By node, when the drain under way will have taken as long as its Plan's usually do.
    pub drain_ends: BTreeMap<Text, Millis>,
}

pub(super) struct State {
    pub spec: Workload,
    pub pods: Vec<Text>,
    /// How many of those are ready.
    ready: u32,
    made: u32,
    /// So many of its pods are not ready, wherever they are.
    pub broken: u32,
    /// So many of its replicas never get a pod, as under a quota.
    missing: u32,
    /// Pods are placed round the nodes in turn.
    pub last_node: Text,
    /// The pods that have yet to be replaced.
    departed: VecDeque<Pod>,
    /// For a real workload, the pod that further replicas are like.
    model: Option<Pod>,
    /// The real budgets that select any of its pods.
    pub budgets: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct Pod {
    pub facts: PodFacts,
    pub workload: usize,
    pub node: Option<Text>,
    /// The node of the pod that it replaces.
    pub from: Option<Text>,
    pub ready: bool,
    /// None for a Scenario's pod.
    pub traits: Option<Arc<Traits>>,
    /// Counts its starts, so that timers from an earlier start are ignored.
    starts: u32,
}

impl Pod {
    /// The API server evicts such a pod whatever its budgets say.
    pub fn is_pending(&self) -> bool {
        !self.ready && self.traits.as_ref().is_some_and(|traits| traits.pending)
    }
}

impl Workload {
    /// How long a pod takes where nothing says.
    pub const READY_AFTER: Millis = 30 * SECOND;
    pub const STOPS_AFTER: Millis = 10 * SECOND;

    /// Its pods belong to their nodes, as do a DaemonSet's and static pods.
    pub(super) fn is_daemon(&self) -> bool {
        matches!(&*self.id.kind, "DaemonSet" | "Node")
    }

    /// Any other kind replaces a pod only once that is gone.
    fn replaces_at_once(&self) -> bool {
        matches!(&*self.id.kind, "Deployment" | "ReplicaSet" | "ReplicationController" | "Job")
    }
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
        let at = self.register(spec);
        self.replace_pods(at);
        for uid in self.workloads.all[at].pods.clone() {
            self.set_pod_ready(&uid, self.workloads.pods[&uid].node.is_some());
        }
        self.workload_changed(at);
    }

    /// Adds a real cluster's workloads, each with its pods as they are, and its budgets.
    pub fn add_real_workloads(&mut self, workloads: Vec<(Workload, Vec<RealPod>)>, budgets: Vec<Budget>) {
        self.workloads.budgets = budgets;
        let first = self.workloads.all.len();
        for (spec, pods) in workloads {
            let at = self.register(spec);
            if pods.iter().any(|pod| pod.traits.constraints.repels()) {
                self.workloads.repelling.push(at);
            }
            pods.into_iter().for_each(|pod| self.add_real_pod(at, pod));
        }
        // A pod that fits and is pending all the same is held by something that is not simulated.
        for uid in self.workloads.unplaced.clone() {
            let pod = &self.workloads.pods[&uid];
            if pod.traits.as_ref().is_some_and(|traits| traits.never_ready) && self.find_node(pod).is_ok() {
                self.forget_pod(&uid);
            }
        }
        for at in first..self.workloads.all.len() {
            let counted = self.counted_pods(at);
            let state = &mut self.workloads.all[at];
            state.missing = state.spec.replicas.saturating_sub(counted);
        }
        self.place_workload_pods();
        (first..self.workloads.all.len()).for_each(|at| self.workload_changed(at));
    }

    fn add_real_pod(&mut self, at: usize, RealPod { mut facts, node, ready, traits }: RealPod) {
        let (uid, is_leaving) = (facts.uid.clone(), facts.deleted_at.take().is_some());
        let state = &mut self.workloads.all[at];
        for &budget in traits.budgets.iter() {
            if !state.budgets.contains(&budget) {
                state.budgets.push(budget);
                self.workloads.budgets[budget].workloads.push(at);
            }
        }
        let mut pod =
            Pod { facts, workload: at, node: None, from: None, ready: false, traits: Some(traits), starts: 0 };
        state.model.get_or_insert_with(|| pod.clone());
        state.pods.push(uid.clone());
        if is_leaving {
            pod.facts.deleted_at = Some(self.stamp());
        }
        self.workloads.pods.insert(uid.clone(), pod);
        match node.filter(|node| self.nodes.contains_key(node)) {
            Some(node) => self.bind(&uid, &node),
            None if is_leaving => return drop(self.forget_pod(&uid)),
            None => return self.workloads.unplaced.push(uid),
        }
        if ready { self.set_pod_ready(&uid, true) } else { self.start_workload_pod(&uid, true) }
    }

    fn register(&mut self, spec: Workload) -> usize {
        let at = self.workloads.all.len();
        self.workloads.by_id.entry(spec.id.clone()).or_insert(at);
        self.workloads.all.push(State {
            spec,
            pods: Vec::new(),
            ready: 0,
            made: 0,
            broken: 0,
            missing: 0,
            last_node: Text::default(),
            departed: VecDeque::new(),
            model: None,
            budgets: Vec::new(),
        });
        at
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
            self.note_pods_of(at);
            self.workload_changed(at);
        }
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.all.iter().map(|state| &state.spec)
    }

    /// By the node that they had to leave, the real workloads whose pods had nowhere else to go.
    pub(in crate::simulate) fn lacked_room(&self) -> &BTreeMap<Text, Vec<WorkloadRef>> {
        &self.workloads.lacked_room
    }

    pub fn pods_on(&self, node: &str) -> Vec<PodFacts> {
        self.uids_on(node).iter().map(|uid| self.workloads.pods[uid].facts.clone()).collect()
    }

    /// How many pods it has ready, and how many it wants.
    pub fn readiness(&self, workload: &WorkloadRef) -> (u32, u32) {
        let Some(state) = self.workloads.by_id.get(workload).map(|&at| &self.workloads.all[at]) else { return (0, 0) };
        (state.ready.saturating_sub(state.broken), state.spec.replicas)
    }

    pub(super) fn evict(&mut self, by: Actor, eviction: &Eviction) -> Result<(), Rejection> {
        let pod = self.workloads.pods.get(&eviction.uid).ok_or(Rejection::Conflict)?;
        let Some(node) = pod.node.clone().filter(|_| pod.facts.deleted_at.is_none()) else { return Ok(()) };
        if let Some(refusal) = self.refusal(pod).filter(|_| !eviction.delete) {
            return Err(Rejection::Refused(refusal.to_string().into()));
        }
        let mut plans = self.pods_for.get(&node).into_iter().flatten().map(|uid| &self.pods[uid].facts);
        if let Some(usual) = plans.find_map(|job| self.paces.get(&job.plan).filter(|_| job.is_live())?.drain) {
            self.workloads.drain_ends.entry(node.clone()).or_insert(self.now + usual);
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
        let Some(pod) = self.workloads.pods.get(uid) else { return };
        let (at, node) = (pod.workload, pod.node.as_ref().and_then(|node| self.nodes.get(node)));
        match event {
            WorkloadEvent::Ready { start, .. } if start == pod.starts && node.is_some_and(|node| node.is_up) => {
                self.set_pod_ready(uid, true);
            }
            WorkloadEvent::Gone if node.is_none_or(|node| node.is_up) => {
                let Some(pod) = self.forget_pod(uid) else { return };
                pod.node.as_ref().inspect(|node| self.pods_changed(node));
                if pod.facts.deleted_at.is_none() || !self.workloads.all[at].spec.replaces_at_once() {
                    self.workloads.all[at].departed.push_back(pod);
                }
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
            let is_daemon = spec.is_daemon();
            if self.nodes.contains_key(node) {
                (!is_daemon).then(|| self.terminate(&uid, None));
            } else {
                spec.replicas -= u32::from(is_daemon).min(spec.replicas);
                self.on_workload_pod(&uid, WorkloadEvent::Gone);
            }
        }
    }

    pub(super) fn place_workload_pods(&mut self) {
        let mut homeless: Option<(usize, Option<Arc<Traits>>)> = None;
        for uid in std::mem::take(&mut self.workloads.unplaced) {
            let pod = &self.workloads.pods[&uid];
            let likeness = (pod.workload, pod.traits.clone());
            let found = (homeless.as_ref() != Some(&likeness)).then(|| self.find_node(pod).ok()).flatten();
            let Some(node) = found else {
                homeless = Some(likeness);
                self.note_lack_of_room(&uid);
                self.workloads.unplaced.push(uid);
                continue;
            };
            self.workloads.all[likeness.0].last_node = node.clone();
            self.bind(&uid, &node);
            self.start_workload_pod(&uid, true);
            self.pods_changed(&node);
        }
        self.preempt();
    }

    fn note_lack_of_room(&mut self, uid: &Text) {
        let Workloads { pods, all, lacked_room, .. } = &mut self.workloads;
        let Pod { from: Some(from), traits: Some(_), workload, .. } = &pods[uid] else { return };
        let (known, id) = (lacked_room.entry(from.clone()).or_default(), &all[*workload].spec.id);
        if !known.contains(id) {
            known.push(id.clone());
        }
    }

    fn bind(&mut self, uid: &Text, node: &Text) {
        let Some(pod) = self.workloads.pods.get_mut(uid) else { return };
        pod.node = Some(node.clone());
        self.workloads.used.entry(node.clone()).or_default().add(&pod.facts.requests);
        self.workloads.on_node.entry(node.clone()).or_default().push(uid.clone());
    }

    fn forget_pod(&mut self, uid: &Text) -> Option<Pod> {
        self.set_pod_ready(uid, false);
        let Workloads { pods, all, unplaced, on_node, used, .. } = &mut self.workloads;
        let pod = pods.remove(uid)?;
        let on_node = pod.node.as_ref().and_then(|node| on_node.get_mut(node));
        let lists = [&mut all[pod.workload].pods, unplaced];
        lists.into_iter().chain(on_node).for_each(|uids| uids.retain(|other| other != uid));
        if let Some(used) = pod.node.as_ref().and_then(|node| used.get_mut(node)) {
            used.subtract(&pod.facts.requests);
        }
        Some(pod)
    }

    fn set_pod_ready(&mut self, uid: &Text, ready: bool) {
        let Some(pod) = self.workloads.pods.get_mut(uid) else { return };
        let count = &mut self.workloads.all[pod.workload].ready;
        *count = *count + u32::from(ready) - u32::from(std::mem::replace(&mut pod.ready, ready));
        let node = pod.node.clone();
        self.note_pods_on(node);
    }

    fn start_workload_pod(&mut self, uid: &Text, first: bool) {
        let Some(pod) = self.workloads.pods.get_mut(uid) else { return };
        pod.starts += 1;
        let (at, start, was_ready) = (pod.workload, pod.starts, pod.ready);
        let can_get_ready = pod.traits.as_ref().is_none_or(|traits| !traits.never_ready);
        if pod.facts.deleted_at.is_some() {
            self.after(0, super::WorldEvent::Workload(uid.clone(), WorkloadEvent::Gone));
        } else if can_get_ready && pod.node.as_ref().is_some_and(|node| self.nodes[node].object.is_ready()) {
            let delay = self.workloads.all[at].spec.ready_after;
            self.after(delay, super::WorldEvent::Workload(uid.clone(), WorkloadEvent::Ready { start, first }));
        }
        if was_ready {
            self.set_pod_ready(uid, false);
            self.workload_changed(at);
        }
    }

    pub(super) fn terminate(&mut self, uid: &Text, grace: Option<Millis>) {
        let deleted_at = self.stamp();
        self.set_pod_ready(uid, false);
        let Some(pod) = self.workloads.pods.get_mut(uid).filter(|pod| pod.facts.deleted_at.is_none()) else { return };
        pod.facts.deleted_at = Some(deleted_at);
        pod.starts += 1;
        let (at, node) = (pod.workload, pod.node.clone());
        let State { spec, departed, .. } = &mut self.workloads.all[at];
        departed.extend(spec.replaces_at_once().then(|| pod.clone()));
        spec.replicas -= u32::from(&*spec.id.kind == "Pod").min(spec.replicas);
        let drain_end =
            node.as_ref().and_then(|node| self.workloads.drain_ends.get(node)).filter(|_| pod.traits.is_some());
        let takes = drain_end.map_or(spec.stops_after, |end| (end - self.now).max(0)).min(grace.unwrap_or(Millis::MAX));
        self.after(takes, super::WorldEvent::Workload(uid.clone(), WorkloadEvent::Gone));
        self.workloads.unplaced.retain(|other| other != uid);
        node.inspect(|node| self.pods_changed(node));
        self.replace_pods(at);
        self.workload_changed(at);
    }

    /// The pods that count toward its replicas.
    fn counted_pods(&self, at: usize) -> u32 {
        let State { spec, pods, .. } = &self.workloads.all[at];
        let counts = |uid: &&Text| !spec.replaces_at_once() || self.workloads.pods[*uid].facts.deleted_at.is_none();
        pods.iter().filter(counts).count() as u32
    }

    fn replace_pods(&mut self, at: usize) {
        let state = &self.workloads.all[at];
        for _ in self.counted_pods(at)..state.spec.replicas.saturating_sub(state.missing) {
            let uid = self.next_uid();
            let pod = self.workloads.all[at].new_pod(at, uid.clone());
            self.workloads.unplaced.push(uid.clone());
            self.workloads.pods.insert(uid, pod);
        }
        self.workloads.all[at].departed.clear();
        self.place_workload_pods();
    }

    pub(super) fn uids_on(&self, node: &str) -> Vec<Text> {
        self.workloads.on_node.get(node).cloned().unwrap_or_default()
    }

    pub(super) fn workload_pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        self.workloads.on_node.get(node).into_iter().flatten().map(|uid| &self.workloads.pods[uid])
    }

    fn pods_changed(&mut self, node: &Text) {
        self.note_pods_on(Some(node.clone()));
        self.notices.push(Notice::PodsOn(node.clone(), self.pods_on(node)));
    }

    fn workload_changed(&mut self, at: usize) {
        self.note_pods_on(None);
        if self.workloads.all[at].broken > 0 {
            self.note_pods_of(at);
        }
        let workload = self.workloads.all[at].spec.id.clone();
        let (ready, desired) = self.readiness(&workload);
        self.happenings.push(Happening::Readiness { workload: workload.clone(), ready, desired });
        self.notices.push(Notice::Workload { workload, ready, desired });
        self.follow_budgets(at);
    }
}

impl State {
    fn new_pod(&mut self, workload: usize, uid: Text) -> Pod {
        self.made += 1;
        self.pods.push(uid.clone());
        let WorkloadRef { api_version, kind, namespace, name } = self.spec.id.clone();
        let earlier = self.departed.pop_front();
        let numbered = Text::from(format!("{name}-{}", self.made));
        let (facts, traits) = match earlier.as_ref().or(self.model.as_ref()) {
            Some(Pod { facts, traits: Some(traits), .. }) => {
                let name = if earlier.is_some() && &*kind == "StatefulSet" { facts.name.clone() } else { numbered };
                let passes_cordon = traits.constraints.passes_cordon();
                (PodFacts { name, uid, passes_cordon, deleted_at: None, ..facts.clone() }, Some(traits.clone()))
            }
            _ => {
                let facts = PodFacts {
                    namespace,
                    name: numbered,
                    uid,
                    labels: self.spec.labels.clone(),
                    has_empty_dir: self.spec.empty_dir,
                    requests: self.spec.requests.clone(),
                    owner: (&*kind != "Pod").then_some(Owner { api_version, kind, name }),
                    ..PodFacts::default()
                };
                (facts, None)
            }
        };
        let from = earlier.and_then(|earlier| earlier.node.or(earlier.from));
        Pod { facts, workload, node: None, from, ready: false, traits, starts: 0 }
    }
}
