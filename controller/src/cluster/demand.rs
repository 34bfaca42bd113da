//! The watches that run only while a pass needs them: pods on nodes, nodes' Leases, and workloads.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::home::Bare;
use super::pulse::Pulse;
use super::task::Task;
use super::watch::{Seen, Stay, follow};
use super::workloads::Workloads;
use super::world::Shared;
use super::{Api, Kind};
use crate::facts::{Availability, LeaseFacts, PodFacts, Text, Timestamp, wire};
use crate::rollout::Needs;

pub(super) struct Demand {
    api: Api,
    shared: Shared,
    stay: Stay,
    pods: BTreeMap<Text, Task>,
    leases: BTreeMap<Text, Task>,
    workloads: Workloads,
}

impl Demand {
    pub fn new(api: &Api, shared: &Shared, stay: Stay) -> Self {
        let workloads = Workloads::new(api, shared, stay);
        Self {
            api: api.clone(),
            shared: shared.clone(),
            stay,
            pods: BTreeMap::new(),
            leases: BTreeMap::new(),
            workloads,
        }
    }

    /// Starts what is needed, and stops and forgets the rest.
    pub fn meet(&mut self, needs: &Needs) {
        let (api, shared, stay) = (&self.api, &self.shared, self.stay);
        keep(&mut self.pods, &needs.pods, |node| watch_pods(api, shared, stay, node));
        keep(&mut self.leases, &needs.leases, |node| watch_lease(api, shared, stay, node));
        shared.write(|world| {
            let facts = world.facts_mut();
            facts.pods.retain(|node, _| needs.pods.contains(node));
            facts.leases.retain(|node, _| needs.leases.contains(node));
        });
        self.workloads.meet(&needs.workloads);
    }

    /// Stops the watches that were kept for a next slot which has not come.
    pub fn stop_idle(&mut self) {
        self.workloads.stop_idle();
    }

    pub fn stop_all(&mut self) {
        self.workloads.stop_all();
        self.meet(&Needs::default());
    }

    pub fn tasks(&mut self) -> impl Iterator<Item = &mut Task> {
        self.pods.values_mut().chain(self.leases.values_mut()).chain(self.workloads.tasks())
    }
}

/// Leaves one running entry for each wanted key.
pub(super) fn keep<K: Ord + Clone, T>(
    running: &mut BTreeMap<K, T>,
    wanted: &BTreeSet<K>,
    mut start: impl FnMut(&K) -> T,
) {
    running.retain(|key, _| wanted.contains(key));
    for key in wanted {
        if !running.contains_key(key) {
            running.insert(key.clone(), start(key));
        }
    }
}

/// Gives whether that changed anything.
pub(super) fn show<K: Ord + Clone, T: PartialEq>(
    facts: &mut BTreeMap<K, Availability<T>>,
    key: &K,
    sight: Availability<T>,
) -> bool {
    let changed = facts.get(key) != Some(&sight);
    facts.insert(key.clone(), sight);
    changed
}

fn watch_pods(api: &Api, shared: &Shared, stay: Stay, node: &Text) -> Task {
    let collection = Kind::PODS.everywhere().with_field("spec.nodeName", node).in_large_pages();
    let (shared, node) = (shared.clone(), node.clone());
    let mut pods = BTreeMap::new();
    let key = |pod: &wire::Pod| (pod.metadata.namespace.clone(), pod.metadata.name.clone());
    Task::spawn(follow(api.clone(), collection, stay, Rc::default(), move |seen: Seen<wire::Pod>| {
        let mut lost = None;
        match seen {
            Seen::Item(pod) => {
                pods.insert(key(&pod), PodFacts::from(pod));
                return Ok(());
            }
            Seen::Put(pod) => _ = pods.insert(key(&pod), pod.into()),
            Seen::Deleted(pod) => _ = pods.remove(&key(&pod)),
            Seen::Listed(_) => {}
            Seen::Lost(error) => {
                pods.clear();
                lost = Some(Availability::Unavailable(error.to_string().into()));
            }
        }
        let sight = lost.unwrap_or_else(|| Availability::Known(pods.values().cloned().collect()));
        shared.update(|world| show(&mut world.facts_mut().pods, &node, sight));
        Ok(())
    }))
}

fn watch_lease(api: &Api, shared: &Shared, stay: Stay, node: &Text) -> Task {
    let collection = Kind::LEASES.within("kube-node-lease").named(node);
    let (shared, node) = (shared.clone(), node.clone());
    let exists =
        |lease: &Availability<LeaseFacts>| matches!(lease, Availability::Known(LeaseFacts { exists: true, .. }));
    let pulse = Rc::new(Pulse::default());
    Task::spawn(follow(api.clone(), collection, stay, pulse.clone(), move |seen: Seen<Bare>| {
        let sight = match seen {
            Seen::Item(_) => return Ok(()),
            Seen::Listed(uids) => Availability::Known(LeaseFacts { exists: !uids.is_empty(), renewed: None }),
            // The node may have died since.
            Seen::Put(_) if pulse.is_catching_up() && shared.read().facts.leases.get(&node).is_some_and(exists) => {
                return Ok(());
            }
            Seen::Put(_) => Availability::Known(LeaseFacts { exists: true, renewed: Some(Timestamp::now()) }),
            Seen::Deleted(_) => Availability::Known(LeaseFacts::default()),
            Seen::Lost(error) => Availability::Unavailable(error.to_string().into()),
        };
        shared.update(|world| show(&mut world.facts_mut().leases, &node, sight));
        Ok(())
    }))
}
