//! The watches that run only while a pass needs them: pods on nodes, nodes' Leases, workloads, volumes and budgets.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::cache::Shared;
use super::list_watch::{ListMode, WatchEvent, follow};
use super::liveness::Liveness;
use super::volumes::Volumes;
use super::workloads::Workloads;
use super::{all_pods, budgets};
use crate::cluster::api::home::MetadataOnly;
use crate::cluster::task::Task;
use crate::cluster::{Api, Kind};
use crate::facts::{Availability, LeaseFacts, PodFacts, Text, Timestamp, wire};
use crate::plan::names;
use crate::rollout::Needs;

pub(crate) struct OnDemand {
    api: Api,
    shared: Shared,
    mode: ListMode,
    pods: BTreeMap<Text, Task>,
    leases: BTreeMap<Text, Task>,
    workloads: Workloads,
    volumes: Volumes,
    budgets: Option<Task>,
    all_pods: Option<Task>,
    all_budgets: Option<Task>,
}

impl OnDemand {
    pub fn new(api: &Api, shared: &Shared, mode: ListMode) -> Self {
        let workloads = Workloads::new(api, shared, mode);
        Self {
            api: api.clone(),
            shared: shared.clone(),
            mode,
            pods: BTreeMap::new(),
            leases: BTreeMap::new(),
            workloads,
            volumes: Volumes::new(api, shared, mode),
            budgets: None,
            all_pods: None,
            all_budgets: None,
        }
    }

    /// Starts what is needed, and stops and forgets the rest.
    pub fn meet(&mut self, needs: &Needs) {
        let (api, shared, mode) = (&self.api, &self.shared, self.mode);
        keep(&mut self.pods, &needs.pods, |node| watch_pods(api, shared, mode, node));
        keep(&mut self.leases, &needs.leases, |node| watch_lease(api, shared, mode, node));
        self.budgets = needs.budgets.then(|| self.budgets.take().unwrap_or_else(|| budgets::start(api, shared, mode)));
        self.all_pods =
            needs.all_pods.then(|| self.all_pods.take().unwrap_or_else(|| all_pods::watch_pods(api, shared, mode)));
        self.all_budgets = needs
            .all_budgets
            .then(|| self.all_budgets.take().unwrap_or_else(|| all_pods::watch_budgets(api, shared, mode)));
        shared.write(|cache| {
            let facts = cache.facts_mut();
            if !needs.budgets {
                (facts.protected_pods, facts.budgets_are_unread) = (Vec::new(), true);
            }
            facts.all_pods.take_if(|_| !needs.all_pods);
            facts.all_budgets.take_if(|_| !needs.all_budgets);
            facts.pods.retain(|node, _| needs.pods.contains(node));
            facts.leases.retain(|node, _| needs.leases.contains(node));
        });
        self.workloads.meet(&needs.workloads);
        self.volumes.meet(needs);
    }

    /// Stops the watches that were kept for a next slot which has not come.
    pub fn stop_idle(&mut self) {
        self.workloads.stop_idle();
        self.volumes.stop_idle();
    }

    pub fn stop_all(&mut self) {
        self.workloads.stop_all();
        self.volumes.stop_watch();
        self.meet(&Needs::default());
    }

    pub fn tasks(&mut self) -> impl Iterator<Item = &mut Task> {
        let whole = self.all_pods.iter_mut().chain(&mut self.all_budgets).chain(&mut self.budgets);
        whole
            .chain(self.pods.values_mut())
            .chain(self.leases.values_mut())
            .chain(self.workloads.tasks())
            .chain(self.volumes.tasks())
    }
}

/// Leaves one running entry for each wanted key.
pub(crate) fn keep<K: Ord + Clone, T>(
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
pub(crate) fn show<K: Ord + Clone, T: PartialEq>(
    facts: &mut BTreeMap<K, Availability<T>>,
    key: &K,
    availability: Availability<T>,
) -> bool {
    let changed = facts.get(key) != Some(&availability);
    facts.insert(key.clone(), availability);
    changed
}

fn watch_pods(api: &Api, shared: &Shared, mode: ListMode, node: &Text) -> Task {
    let collection = Kind::PODS.everywhere().with_field("spec.nodeName", node).in_large_pages();
    let (shared, node) = (shared.clone(), node.clone());
    let mut pods = BTreeMap::new();
    let key = |pod: &wire::Pod| (pod.metadata.namespace.clone(), pod.metadata.name.clone());
    Task::spawn(follow(api.clone(), collection, mode, Rc::default(), move |seen: WatchEvent<wire::Pod>| {
        let mut lost = None;
        match seen {
            WatchEvent::Item(pod) => {
                pods.insert(key(&pod), PodFacts::from(pod));
                return Ok(());
            }
            WatchEvent::Put(pod) => _ = pods.insert(key(&pod), pod.into()),
            WatchEvent::Deleted(pod) => _ = pods.remove(&key(&pod)),
            WatchEvent::Listed(_) => {}
            WatchEvent::Lost(error) => {
                pods.clear();
                lost = Some(Availability::Unavailable(error.to_string().into()));
            }
        }
        let availability = lost.unwrap_or_else(|| Availability::Known(pods.values().cloned().collect()));
        shared.update(|cache| show(&mut cache.facts_mut().pods, &node, availability));
        Ok(())
    }))
}

fn watch_lease(api: &Api, shared: &Shared, mode: ListMode, node: &Text) -> Task {
    let collection = Kind::LEASES.within(names::NODE_LEASE_NAMESPACE).named(node);
    let (shared, node) = (shared.clone(), node.clone());
    let exists =
        |lease: &Availability<LeaseFacts>| matches!(lease, Availability::Known(LeaseFacts { exists: true, .. }));
    let liveness = Rc::new(Liveness::default());
    Task::spawn(follow(api.clone(), collection, mode, liveness.clone(), move |seen: WatchEvent<MetadataOnly>| {
        let availability = match seen {
            WatchEvent::Item(_) => return Ok(()),
            WatchEvent::Listed(uids) => Availability::Known(LeaseFacts { exists: !uids.is_empty(), renewed: None }),
            // The node may have died since.
            WatchEvent::Put(_)
                if liveness.is_catching_up() && shared.read().facts.leases.get(&node).is_some_and(exists) =>
            {
                return Ok(());
            }
            WatchEvent::Put(_) => Availability::Known(LeaseFacts { exists: true, renewed: Some(Timestamp::now()) }),
            WatchEvent::Deleted(_) => Availability::Known(LeaseFacts::default()),
            WatchEvent::Lost(error) => Availability::Unavailable(error.to_string().into()),
        };
        shared.update(|cache| show(&mut cache.facts_mut().leases, &node, availability));
        Ok(())
    }))
}
