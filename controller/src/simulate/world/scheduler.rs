//! Where a workload's pod goes, or why it can go nowhere.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::constraints::{Constraints, Neighbours, Spread};
use super::workloads::Pod;
use super::{Workload, World};
use crate::facts::{NodeFacts, Resources, Text};

/// Like the real scheduler, it compares only so many of the nodes that fit.
const NODES_COMPARED: usize = 100;

/// Why a pod does not fit a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Misfit<'a> {
    Lacks(&'a str),
    Neighbours(&'static str),
    Volume,
    Unselected,
    Taint(&'a str),
    NotReady,
    Cordoned,
}

/// How many nodes each cause has ruled out.
pub(super) struct NoRoom<'a>(BTreeMap<Misfit<'a>, u32>);

/// The places that other pods open or close to a pod. A place is a label of nodes, with its value.
#[derive(Default)]
struct Places<'a> {
    closed: BTreeSet<(&'a str, &'a str)>,
    /// The node has to have one of the values of each label.
    open: Vec<(&'a str, BTreeSet<&'a str>, &'static str)>,
}

impl World {
    pub(super) fn find_node<'a>(&'a self, pod: &'a Pod) -> Result<Text, NoRoom<'a>> {
        let state = &self.workloads.all[pod.workload];
        let (last, places) = (&state.last_node, self.places(pod));
        let after = self.nodes.range(last.clone()..).filter(|(name, _)| *name != last);
        let mut causes = BTreeMap::new();
        let fit = after.chain(self.nodes.range(..=last.clone())).map(|(_, node)| &*node.object).filter(|node| {
            let misfit = self.misfit(pod, node, &places, &Resources::default());
            misfit.inspect(|misfit| *causes.entry(*misfit).or_default() += 1).is_none()
        });
        let is_avoided = |node: &NodeFacts| {
            let mut soft = node.taints.iter().filter(|taint| &*taint.effect == "PreferNoSchedule");
            soft.any(|taint| pod.traits.as_ref().is_none_or(|traits| !traits.constraints.tolerates(taint)))
        };
        let best = if pod.traits.is_some() {
            let peers = |node: &str| self.workload_pods_on(node).filter(|other| other.workload == pod.workload).count();
            fit.take(NODES_COMPARED).min_by_key(|node| (is_avoided(node), peers(&node.name), self.load(node)))
        } else {
            let mut first = None;
            let preferred = fit.inspect(|node| _ = first.get_or_insert(*node)).find(|node| !is_avoided(node));
            preferred.or(first)
        };
        best.map(|node| node.name.clone()).ok_or(NoRoom(causes))
    }

    /// Ends a pod of lower priority, if that brings a pending pod nearer to having room.
    pub(super) fn preempt(&mut self) {
        let pending = self.workloads.unplaced.iter().map(|uid| &self.workloads.pods[uid]);
        let victim = pending.filter(|pod| pod.facts.priority > 0).find_map(|pod| self.victim_for(pod));
        victim.inspect(|uid| self.terminate(uid, None));
    }

    /// Whether the node runs as many pods as it can, so that a Job's would not be scheduled.
    pub(super) fn is_full(&self, node: &str) -> bool {
        let most = self.nodes.get(node).map_or(0, |node| node.object.allocatable.pods);
        most > 0 && self.workloads.used.get(node).is_some_and(|used| used.pods >= most)
    }

    fn victim_for(&self, pod: &Pod) -> Option<Text> {
        let places = self.places(pod);
        let fits_without = |node: &NodeFacts, is_gone: &dyn Fn(&Pod) -> bool| {
            let mut freed = Resources::default();
            self.workload_pods_on(&node.name).filter(|it| is_gone(it)).for_each(|it| freed.add(&it.facts.requests));
            self.misfit(pod, node, &places, &freed).is_none()
        };
        let is_leaving = |other: &Pod| other.facts.deleted_at.is_some();
        let is_lower = |other: &Pod| {
            other.facts.priority < pod.facts.priority && !self.workloads.all[other.workload].spec.is_daemon()
        };
        let mut nodes = self.nodes.values().map(|node| &*node.object);
        if nodes.clone().any(|node| fits_without(node, &is_leaving)) {
            return None;
        }
        let node = nodes.find(|node| fits_without(node, &|other| is_leaving(other) || is_lower(other)))?;
        let victims = self.workload_pods_on(&node.name).filter(|other| is_lower(other) && !is_leaving(other));
        victims.min_by_key(|other| other.facts.priority).map(|other| other.facts.uid.clone())
    }

    fn misfit<'a>(
        &self,
        pod: &'a Pod,
        node: &'a NodeFacts,
        places: &Places<'_>,
        freed: &Resources,
    ) -> Option<Misfit<'a>> {
        let ruled_out = match &pod.traits {
            Some(traits) => self.breaks(&traits.constraints, node, places),
            None => self.breaks_scenario(pod.workload, node),
        };
        ruled_out.or_else(|| self.lacks(&pod.facts.requests, node, freed).map(Misfit::Lacks))
    }

    fn breaks_scenario(&self, at: usize, node: &NodeFacts) -> Option<Misfit<'static>> {
        let spec = &self.workloads.all[at].spec;
        // Pods that list their nodes are tied to them, as by local volumes: none takes another's place.
        let is_tied = spec.is_daemon() || spec.nodes.len() >= spec.replicas as usize;
        if !spec.is_daemon() && node.unschedulable {
            Some(Misfit::Cordoned)
        } else if !spec.is_daemon() && !node.is_ready() {
            Some(Misfit::NotReady)
        } else if !self.may_run(spec, &node.name) {
            Some(Misfit::Unselected)
        } else {
            let is_taken = is_tied && self.workload_pods_on(&node.name).any(|other| other.workload == at);
            is_taken.then_some(Misfit::Neighbours("anti-affinity"))
        }
    }

    pub(super) fn may_run(&self, spec: &Workload, node: &Text) -> bool {
        let labels = &self.nodes[node].object.labels;
        (spec.nodes.is_empty() || spec.nodes.contains(node)) && spec.node_selector.matches(|key| labels.get(key))
    }

    fn breaks<'a>(&self, wants: &Constraints, node: &'a NodeFacts, places: &Places<'_>) -> Option<Misfit<'a>> {
        if let Some(pinned) = &wants.pinned {
            return (*pinned != node.name).then_some(Misfit::Unselected);
        }
        if let Some(taint) = wants.untolerated(node) {
            return Some(match &*taint.key {
                _ if node.unschedulable && !wants.passes_cordon() => Misfit::Cordoned,
                _ if !node.is_ready() => Misfit::NotReady,
                key => Misfit::Taint(key),
            });
        }
        if !wants.selects(node) {
            return Some(Misfit::Unselected);
        }
        if !wants.reaches_volumes(node) {
            return Some(Misfit::Volume);
        }
        let others = || self.workload_pods_on(&node.name).filter_map(|other| other.traits.as_ref());
        if wants.host_ports.iter().any(|port| others().any(|other| other.constraints.host_ports.contains(port))) {
            return Some(Misfit::Lacks("its host port"));
        }
        if !places.closed.is_empty() && node.labels.iter().any(|place| places.closed.contains(&place)) {
            return Some(Misfit::Neighbours("anti-affinity"));
        }
        let mut open = places.open.iter();
        let broken = open.find(|(key, values, _)| node.labels.get(key).is_none_or(|value| !values.contains(value)));
        broken.map(|(.., rule)| Misfit::Neighbours(rule))
    }

    /// A made-up node has no end of what its `allocatable` leaves out, unless that is an extended resource.
    fn lacks<'a>(&self, requests: &'a Resources, node: &NodeFacts, freed: &Resources) -> Option<&'a str> {
        let used = self.workloads.used.get(&node.name);
        let mut short = requests.iter().filter(|&(name, amount)| {
            let whole = node.allocatable.get(name);
            let is_limited = whole > 0 || (name.contains('/') && node.allocatable != Resources::default());
            let taken = used.map_or(0, |used| used.get(name)).saturating_sub(freed.get(name));
            is_limited && taken.saturating_add(amount) > whole
        });
        short.next().map(|(name, _)| name)
    }

    /// The requested shares of its CPU and its memory together, in thousandths.
    fn load(&self, node: &NodeFacts) -> u64 {
        let Some(used) = self.workloads.used.get(&node.name) else { return 0 };
        let share = |used: u64, whole: u64| used.saturating_mul(1_000).checked_div(whole).unwrap_or_default();
        share(used.cpu, node.allocatable.cpu).saturating_add(share(used.memory, node.allocatable.memory))
    }

    fn places<'a>(&'a self, pod: &'a Pod) -> Places<'a> {
        let mut places = Places::default();
        let Some(wants) = pod.traits.as_ref().map(|traits| &traits.constraints) else { return places };
        for rivals in &wants.apart {
            places.closed.extend(self.places_of(rivals).map(|(_, value)| (&*rivals.key, value)));
        }
        let repelling = self.workloads.repelling.iter().flat_map(|&at| &self.workloads.all[at].pods);
        for other in repelling.map(|uid| &self.workloads.pods[uid]) {
            let rules = other.traits.iter().flat_map(|traits| &traits.constraints.apart);
            let rules = rules.filter(|rivals| rivals.include(&pod.facts));
            places.closed.extend(rules.filter_map(|rivals| Some((&*rivals.key, self.place_of(other, &rivals.key)?))));
        }
        for friends in &wants.beside {
            let values = BTreeSet::from_iter(self.places_of(friends).map(|(_, value)| value));
            // The first of a group that wants to be together may go anywhere.
            if !(values.is_empty() && friends.include(&pod.facts)) {
                places.open.push((&friends.key, values, "affinity"));
            }
        }
        for spread in &wants.spread {
            places.open.push((&spread.peers.key, self.within_skew(spread, wants, pod), "topology spread"));
        }
        places
    }

    fn within_skew<'a>(&'a self, spread: &'a Spread, wants: &Constraints, pod: &Pod) -> BTreeSet<&'a str> {
        let is_counted = |node: &NodeFacts| {
            (!spread.honours_affinity || wants.selects(node))
                && !(spread.honours_taints && wants.untolerated(node).is_some())
        };
        let nodes = self.nodes.values().map(|node| &*node.object).filter(|node| is_counted(node));
        let mut counts = BTreeMap::from_iter(nodes.filter_map(|node| Some((node.labels.get(&spread.peers.key)?, 0))));
        for (other, value) in self.places_of(&spread.peers).filter(|(other, _)| other.facts.deleted_at.is_none()) {
            if other.node.as_ref().is_some_and(|node| is_counted(&self.nodes[node].object)) {
                *counts.entry(value).or_default() += 1;
            }
        }
        let least = counts.values().copied().min().filter(|_| counts.len() >= spread.min_domains).unwrap_or(0);
        let own = usize::from(spread.peers.include(&pod.facts));
        counts.into_iter().filter(|(_, count)| count + own <= least + spread.max_skew).map(|(value, _)| value).collect()
    }

    /// Each of those pods that is placed, with its place.
    fn places_of<'a>(&'a self, pods: &'a Neighbours) -> impl Iterator<Item = (&'a Pod, &'a str)> {
        let workloads = self.workloads.all.iter().filter(|state| pods.are_in(&state.spec.id.namespace));
        let all = workloads.flat_map(|state| &state.pods).map(|uid| &self.workloads.pods[uid]);
        all.filter(|pod| pods.include(&pod.facts)).filter_map(|pod| Some((pod, self.place_of(pod, &pods.key)?)))
    }

    fn place_of(&self, pod: &Pod, key: &str) -> Option<&str> {
        self.nodes.get(pod.node.as_ref()?)?.object.labels.get(key)
    }
}

impl fmt::Display for NoRoom<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = |(misfit, count): (&Misfit<'_>, &u32)| match misfit {
            Misfit::Lacks("pods") => format!("{count} full of pods"),
            Misfit::Lacks(resource) => format!("{count} short of {resource}"),
            Misfit::Neighbours(rule) => format!("{count} ruled out by {rule}"),
            Misfit::Volume => format!("{count} away from its volume"),
            Misfit::Unselected => format!("{count} not selected"),
            Misfit::Taint(key) => format!("{count} tainted {key}"),
            Misfit::NotReady => format!("{count} not Ready"),
            Misfit::Cordoned => format!("{count} cordoned"),
        };
        write!(f, "nodes: {}", Vec::from_iter(self.0.iter().map(cause)).join(", "))
    }
}
