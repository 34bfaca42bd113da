//! Reduces one watch's events to two numbers for each workload.
//!
//! Kubernetes' own kinds have them in their status. For any other owner, usher counts its pods.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use jiff::SignedDuration;

use super::scale::Scale;
use crate::cluster::Kind;
use crate::cluster::watch::list_watch::WatchEvent;
use crate::cluster::watch::on_demand::show;
use crate::facts::{Availability, Facts, PodFacts, Text, Timestamp, WorkloadFacts, WorkloadRef, wire};

/// The kinds whose status counts their pods.
pub static WORKLOAD_KINDS: [(&str, Kind); 5] = [
    ("DaemonSet", Kind::new("apps/v1", "daemonsets")),
    ("Deployment", Kind::new("apps/v1", "deployments")),
    ("ReplicaSet", Kind::new("apps/v1", "replicasets")),
    ("ReplicationController", Kind::new("v1", "replicationcontrollers")),
    ("StatefulSet", Kind::new("apps/v1", "statefulsets")),
];
/// A deleted workload is awaited this long, since a GitOps tool may be replacing it.
const RETURNS_WITHIN: SignedDuration = SignedDuration::from_mins(1);

/// Where a workload's numbers come from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    /// The status of the kind at this place in [`WORKLOAD_KINDS`].
    Status(usize),
    Pods,
}

impl Source {
    pub fn of(workload: &WorkloadRef) -> Self {
        let is_it =
            |(name, kind): &(&str, Kind)| **name == *workload.kind && *kind.api_version == *workload.api_version;
        WORKLOAD_KINDS.iter().position(is_it).map_or(Self::Pods, Self::Status)
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Status(at) => WORKLOAD_KINDS[at].1.clone(),
            Self::Pods => Kind::PODS,
        }
    }
}

pub(super) struct Tally {
    source: Source,
    /// None while the first list is under way.
    state: Option<Availability<()>>,
    counts: HashMap<Rc<WorkloadRef>, Count>,
    /// By UID, the counted pods: each one's owner, and whether it is ready.
    pods: HashMap<Text, (Rc<WorkloadRef>, bool)>,
    needed: HashMap<WorkloadRef, Desire>,
}

#[derive(Clone, Copy, Default)]
struct Count {
    ready: u32,
    /// The replicas that a status desires, or the pods that a counted owner has.
    total: u32,
}

/// What a needed workload desired when it last existed.
#[derive(Default)]
struct Desire {
    replicas: u32,
    gone_since: Option<Timestamp>,
    /// Of an owner whose pods are counted.
    scale: Scale,
}

impl Desire {
    /// `replicas` is none for a workload that does not exist.
    fn observe(&mut self, replicas: Option<u32>, now: Timestamp) -> u32 {
        self.replicas = replicas.unwrap_or(self.replicas);
        self.gone_since = replicas.is_none().then(|| self.gone_since.unwrap_or(now));
        if self.gone_since.is_some_and(|since| now.duration_since(since) > RETURNS_WITHIN) { 0 } else { self.replicas }
    }
}

impl Tally {
    /// The needed workloads that have fewer ready than before a node was disturbed.
    pub fn short(&self, facts: &Facts) -> BTreeSet<WorkloadRef> {
        let marks = facts.nodes.needing_attention().flat_map(|node| &facts.nodes[node].marks);
        let baselines = marks.filter_map(|(_, mark)| mark.slot.as_ref()?.workloads.as_ref()).flatten();
        let ready = |workload| self.counts.get(workload).map_or(0, |count| count.ready);
        let short = baselines.filter(|it| self.needed.contains_key(&it.workload) && ready(&it.workload) < it.ready);
        short.map(|baseline| baseline.workload.clone()).collect()
    }
}

/// Each method gives whether the facts changed.
impl Tally {
    pub fn new(source: Source) -> Self {
        Self { source, state: None, counts: HashMap::new(), pods: HashMap::new(), needed: HashMap::new() }
    }

    pub fn serve(&mut self, needed: &BTreeSet<&WorkloadRef>, facts: &mut Facts) -> bool {
        self.needed.retain(|workload, _| needed.contains(workload));
        for &workload in needed {
            self.needed.entry(workload.clone()).or_default();
        }
        needed.iter().fold(false, |changed, workload| self.publish(workload, facts) | changed)
    }

    pub fn see_workload(&mut self, seen: WatchEvent<wire::Workload>, facts: &mut Facts) -> bool {
        let (Some((object, exists)), Source::Status(at)) = (self.object_in(seen), self.source) else {
            return self.publish_all(facts);
        };
        let (count, (name, kind)) = (Count { ready: object.ready(), total: object.desired() }, &WORKLOAD_KINDS[at]);
        let workload = Rc::new(WorkloadRef {
            api_version: (*kind.api_version).into(),
            kind: (*name).into(),
            namespace: object.metadata.namespace,
            name: object.metadata.name,
        });
        if exists && object.metadata.deletion_timestamp.is_none() {
            self.counts.insert(workload.clone(), count);
        } else {
            self.counts.remove(&workload);
        }
        self.publish(&workload, facts)
    }

    pub fn see_pod(&mut self, seen: WatchEvent<wire::Pod>, facts: &mut Facts) -> bool {
        let Some((pod, exists)) = self.object_in(seen) else { return self.publish_all(facts) };
        // A pod that runs to completion, such as a step of a workflow, is not meant to come back.
        let (stays, ready, pod) = (exists && pod.is_kept_running(), pod.is_ready(), PodFacts::from(pod));
        let before = self.uncount(&pod.uid);
        let counts = |owner: &WorkloadRef| stays && pod.deleted_at.is_none() && Source::of(owner) == Source::Pods;
        let after = pod.workload().filter(counts).map(|owner| self.count(pod.uid.clone(), owner, ready));
        before.into_iter().chain(after).fold(false, |changed, owner| self.publish(&owner, facts) | changed)
    }

    pub fn see_scale(&mut self, owner: &WorkloadRef, scale: Scale, facts: &mut Facts) -> bool {
        self.needed.get_mut(owner).into_iter().for_each(|desire| desire.scale = scale);
        self.publish(owner, facts)
    }

    /// The event's object and whether it still exists, or none for news of the watch itself.
    fn object_in<W>(&mut self, seen: WatchEvent<W>) -> Option<(W, bool)> {
        match seen {
            WatchEvent::Item(object) | WatchEvent::Put(object) => return Some((object, true)),
            WatchEvent::Deleted(object) => return Some((object, false)),
            WatchEvent::Listed(_) => self.state = Some(Availability::Known(())),
            WatchEvent::Lost(error) => {
                self.state = Some(Availability::Unavailable(error.to_string().into()));
                self.counts.clear();
                self.pods.clear();
            }
        }
        None
    }

    fn count(&mut self, pod: Text, owner: WorkloadRef, ready: bool) -> Rc<WorkloadRef> {
        let owner = self.counts.get_key_value(&owner).map_or_else(|| Rc::new(owner), |(known, _)| known.clone());
        let count = self.counts.entry(owner.clone()).or_default();
        (count.ready, count.total) = (count.ready + u32::from(ready), count.total + 1);
        self.pods.insert(pod, (owner.clone(), ready));
        owner
    }

    fn uncount(&mut self, pod: &str) -> Option<Rc<WorkloadRef>> {
        let (owner, ready) = self.pods.remove(pod)?;
        let count = self.counts.get_mut(&owner)?;
        (count.ready, count.total) = (count.ready - u32::from(ready), count.total - 1);
        if count.total == 0 {
            self.counts.remove(&owner);
        }
        Some(owner)
    }

    fn publish_all(&mut self, facts: &mut Facts) -> bool {
        let needed = Vec::from_iter(self.needed.keys().cloned());
        needed.iter().fold(false, |changed, workload| self.publish(workload, facts) | changed)
    }

    fn publish(&mut self, workload: &WorkloadRef, facts: &mut Facts) -> bool {
        let (Some(state), Some(desire)) = (&self.state, self.needed.get_mut(workload)) else { return false };
        if let Availability::Unavailable(why) = state {
            return show(&mut facts.workloads, workload, Availability::Unavailable(why.clone()));
        }
        let (count, now) = (self.counts.get(workload), Timestamp::now());
        let ready = count.map_or(0, |count| count.ready);
        let replicas = match (self.source, desire.scale) {
            (Source::Status(_), _) => count.map(|count| count.total),
            // A pod that is missing for any length of time may be a database that is down.
            (Source::Pods, Scale::Unknown) => Some(u32::MAX),
            (Source::Pods, Scale::Replicas(replicas)) => Some(replicas),
            (Source::Pods, Scale::Deleted) => None,
        };
        let desired = desire.observe(replicas, now);
        if let Some(Availability::Known(known)) = facts.workloads.get_mut(workload) {
            return known.observe(ready, desired, now);
        }
        let mut fresh = WorkloadFacts::default();
        fresh.observe(ready, desired, now);
        show(&mut facts.workloads, workload, Availability::Known(fresh))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_workload_is_awaited_for_a_minute_and_one_that_is_scaled_down_is_not() {
        let mut desire = Desire::default();
        let seen = [(Some(3), 0), (None, 10), (None, 70), (None, 71), (Some(3), 80), (Some(0), 81)];
        let desired = seen.map(|(replicas, second)| desire.observe(replicas, Timestamp::from_second(second).unwrap()));
        assert_eq!(desired, [3, 3, 3, 0, 3, 0]);
    }
}
