//! Watches how many pods the needed workloads have ready.
//!
//! Kubernetes' own kinds say so in their status, and one watch serves all of a kind in a namespace. For any other
//! owner, usher counts its pods.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use jiff::SignedDuration;

use super::demand::{keep, show};
use super::task::Task;
use super::watch::{Seen, Stay, follow};
use super::world::Shared;
use super::{Api, Kind};
use crate::facts::{Facts, PodFacts, Sight, Text, Timestamp, WorkloadFacts, WorkloadRef, wire};

const BUILT_IN: [(&str, Kind); 5] = [
    ("DaemonSet", Kind::new("apps/v1", "daemonsets")),
    ("Deployment", Kind::new("apps/v1", "deployments")),
    ("ReplicaSet", Kind::new("apps/v1", "replicasets")),
    ("ReplicationController", Kind::new("v1", "replicationcontrollers")),
    ("StatefulSet", Kind::new("apps/v1", "statefulsets")),
];
/// An owner of another kind that has not replaced a pod in this time is taken to have been scaled down.
const REPLACES_WITHIN: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct Workloads {
    api: Api,
    shared: Shared,
    stay: Stay,
    /// By a workload that stands for all that the watch serves: see [`group`].
    watches: BTreeMap<WorkloadRef, (Rc<RefCell<Tally>>, Task)>,
}

/// What one watch knows.
#[derive(Default)]
struct Tally {
    needed: Vec<WorkloadRef>,
    /// None while the first list is under way.
    state: Option<Sight<()>>,
    /// By name: ready and desired.
    counts: HashMap<Text, (u32, u32)>,
    /// Since when a counted owner has had fewer pods than it is taken to desire, and how many it has.
    short: Option<(Timestamp, u32)>,
}

impl Workloads {
    pub fn new(api: &Api, shared: &Shared, stay: Stay) -> Self {
        Self { api: api.clone(), shared: shared.clone(), stay, watches: BTreeMap::new() }
    }

    pub fn meet(&mut self, needed: &BTreeSet<WorkloadRef>) {
        let Self { api, shared, stay, watches } = self;
        keep(watches, &needed.iter().map(group).collect(), |group| {
            let tally = Rc::new(RefCell::new(Tally::default()));
            let task = match built_in(group) {
                Some(kind) => watch_kind(api, shared, *stay, kind, group, tally.clone()),
                None => watch_pods(api, shared, *stay, group, tally.clone()),
            };
            (tally, task)
        });
        watches.values().for_each(|(tally, _)| tally.borrow_mut().needed.clear());
        needed.iter().for_each(|workload| watches[&group(workload)].0.borrow_mut().needed.push(workload.clone()));
        shared.write(|world| world.facts_mut().workloads.retain(|workload, _| needed.contains(workload)));
        watches.values().for_each(|(tally, _)| shared.update(|world| tally.borrow_mut().publish(world.facts_mut())));
    }

    pub fn tasks(&mut self) -> impl Iterator<Item = &mut Task> {
        self.watches.values_mut().map(|(_, task)| task)
    }
}

fn built_in(workload: &WorkloadRef) -> Option<Kind> {
    let is_it = |(name, kind): &(&str, Kind)| **name == *workload.kind && *kind.api_version == *workload.api_version;
    BUILT_IN.into_iter().find(is_it).map(|(_, kind)| kind)
}

fn group(workload: &WorkloadRef) -> WorkloadRef {
    let name = if built_in(workload).is_some() { Text::default() } else { workload.name.clone() };
    WorkloadRef { name, ..workload.clone() }
}

impl Tally {
    /// Gives whether the facts changed.
    fn publish(&mut self, facts: &mut Facts) -> bool {
        let now = Timestamp::now();
        if let Some((_, pods)) = self.short.take_if(|(since, _)| now.duration_since(*since) > REPLACES_WITHIN) {
            self.counts.values_mut().for_each(|(_, desired)| *desired = pods);
        }
        let mut changed = false;
        for workload in &self.needed {
            let (ready, desired) = self.counts.get(&workload.name).copied().unwrap_or_default();
            changed |= match (&self.state, facts.workloads.get_mut(workload)) {
                (None, _) => false,
                (Some(Sight::Known(())), Some(Sight::Known(known))) => known.observe(ready, desired, now),
                (Some(Sight::Known(())), _) => {
                    let mut fresh = WorkloadFacts::default();
                    fresh.observe(ready, desired, now);
                    show(&mut facts.workloads, workload, Sight::Known(fresh))
                }
                (Some(Sight::Unavailable(why)), _) => {
                    show(&mut facts.workloads, workload, Sight::Unavailable(why.clone()))
                }
            };
        }
        changed
    }
}

fn watch_kind(
    api: &Api,
    shared: &Shared,
    stay: Stay,
    kind: Kind,
    group: &WorkloadRef,
    tally: Rc<RefCell<Tally>>,
) -> Task {
    let shared = shared.clone();
    Task::spawn(follow(api.clone(), kind.within(&group.namespace), stay, move |seen: Seen<wire::Workload>| {
        let mut tally = tally.borrow_mut();
        match seen {
            Seen::Item(it) | Seen::Put(it) => {
                _ = tally.counts.insert(it.metadata.name.clone(), (it.ready(), it.desired()))
            }
            Seen::Deleted(it) => _ = tally.counts.remove(&it.metadata.name),
            Seen::Listed(_) => tally.state = Some(Sight::Known(())),
            Seen::Lost(error) => {
                tally.counts.clear();
                tally.state = Some(Sight::Unavailable(error.to_string().into()));
            }
        }
        shared.update(|world| tally.publish(world.facts_mut()));
        Ok(())
    }))
}

fn watch_pods(api: &Api, shared: &Shared, stay: Stay, owner: &WorkloadRef, tally: Rc<RefCell<Tally>>) -> Task {
    let (shared, owner) = (shared.clone(), owner.clone());
    // By UID, whether each is ready.
    let mut pods: HashMap<Text, bool> = HashMap::new();
    Task::spawn(follow(api.clone(), Kind::PODS.within(&owner.namespace), stay, move |seen: Seen<wire::Pod>| {
        let mut tally = tally.borrow_mut();
        match seen {
            Seen::Item(pod) | Seen::Put(pod) => {
                let (ready, pod) = (pod.is_ready(), PodFacts::from(pod));
                pods.remove(&pod.uid);
                if pod.workload().as_ref() == Some(&owner) && pod.deleted_at.is_none() {
                    pods.insert(pod.uid, ready);
                }
            }
            Seen::Deleted(pod) => _ = pods.remove(&pod.metadata.uid),
            Seen::Listed(_) => tally.state = Some(Sight::Known(())),
            Seen::Lost(error) => {
                pods.clear();
                tally.state = Some(Sight::Unavailable(error.to_string().into()));
            }
        }
        // What such an owner desires cannot be read. An evicted pod must not make it look scaled down, and neither
        // must one that went before this watch began.
        let (ready, present) = (pods.values().filter(|ready| **ready).count() as u32, pods.len() as u32);
        let desired = tally.counts.get(&owner.name).map_or(u32::MAX, |(_, desired)| present.max(*desired));
        tally.counts.insert(owner.name.clone(), (ready, desired));
        let since = tally.short.filter(|(_, had)| *had <= present).map_or_else(Timestamp::now, |(since, _)| since);
        tally.short = (present < desired).then_some((since, present));
        shared.update(|world| tally.publish(world.facts_mut()));
        Ok(())
    }))
}
