//! Finds the pods whose disruption budgets allow no disruption, for the order of nodes.
//!
//! Only the budgets are watched. The pods of one that blocks are listed again when it changes, as its status does when
//! they come and go. So the cost grows with the budgets that block, and not with the nodes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::cache::Shared;
use super::list_watch::{ListMode, WatchEvent, follow};
use crate::cluster::task::Task;
use crate::cluster::{Api, ApiError, Kind};
use crate::facts::{PodFacts, ProtectedPod, Text, wire};
use crate::plan::Selector;

/// After this long a rollout begins with whatever is known.
const FIRST_READ_TAKES: Duration = Duration::from_secs(5);
const BETWEEN_READS: Duration = Duration::from_secs(2);
/// With more budgets than this to read in a namespace, all of its pods are listed once instead.
const LISTS_PER_NAMESPACE: usize = 3;

/// The budgets that block, by namespace and name.
type Blocking = BTreeMap<(Text, Text), Budget>;

struct Budget {
    resource_version: Text,
    selector: Selector,
    lets_unready_pods_go: bool,
    pods: Vec<ProtectedPod>,
    /// Its pods have been listed since it last changed.
    is_listed: bool,
}

struct Reader {
    api: Api,
    shared: Shared,
    blocking: RefCell<Blocking>,
    changed: Notify,
}

/// Keeps `Facts::protected_pods` current until it is dropped, or reads it once.
pub(crate) fn start(api: &Api, shared: &Shared, mode: ListMode) -> Task {
    let reader =
        Reader { api: api.clone(), shared: shared.clone(), blocking: RefCell::default(), changed: Notify::new() };
    Task::spawn(async move {
        if mode == ListMode::Once {
            reader.watch_budgets(mode).await;
            reader.list_stale_pods().await;
            return;
        }
        let give_up = async {
            sleep(FIRST_READ_TAKES).await;
            reader.show();
        };
        futures::join!(reader.watch_budgets(mode), reader.list_pods(), give_up);
    })
}

impl Reader {
    async fn watch_budgets(&self, mode: ListMode) {
        let key = |budget: &wire::Budget| (budget.metadata.namespace.clone(), budget.metadata.name.clone());
        let (all, mut has_warned) = (Kind::BUDGETS.everywhere().in_large_pages(), false);
        let see = |seen: WatchEvent<wire::Budget>| {
            let before = self.blocking.borrow().len();
            match seen {
                WatchEvent::Item(budget) => {
                    self.put(key(&budget), &budget);
                    return Ok(());
                }
                WatchEvent::Put(budget) => self.put(key(&budget), &budget),
                WatchEvent::Deleted(budget) => drop(self.blocking.borrow_mut().remove(&key(&budget))),
                WatchEvent::Listed(_) => {}
                WatchEvent::Lost(error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!(%error, "cannot read disruption budgets; nodes are ordered without them");
                    }
                    self.blocking.borrow_mut().clear();
                }
            }
            // That a budget has stopped blocking needs no list, and must not wait for the next.
            if self.blocking.borrow().len() < before && !self.shared.read().facts.budgets_are_unread {
                self.show();
            }
            self.changed.notify_one();
            Ok(())
        };
        follow(self.api.clone(), all, mode, Rc::default(), see).await;
    }

    fn put(&self, key: (Text, Text), budget: &wire::Budget) {
        let mut blocking = self.blocking.borrow_mut();
        let pods = blocking.remove(&key).map(|known| known.pods).unwrap_or_default();
        let Some(selector) = budget.blocks() else { return };
        let resource_version = budget.metadata.resource_version.clone();
        let lets_unready_pods_go = budget.lets_unready_pods_go();
        blocking.insert(key, Budget { resource_version, selector, lets_unready_pods_go, pods, is_listed: false });
    }

    async fn list_pods(&self) {
        loop {
            self.changed.notified().await;
            let began = Instant::now();
            if self.list_stale_pods().await {
                // Budgets that keep changing must not keep the API server listing.
                sleep(BETWEEN_READS.max(4 * began.elapsed())).await;
            }
        }
    }

    /// Gives whether there were any.
    async fn list_stale_pods(&self) -> bool {
        let mut stale: BTreeMap<Text, Vec<Query>> = BTreeMap::new();
        for (key, budget) in self.blocking.borrow().iter().filter(|(_, budget)| !budget.is_listed) {
            stale.entry(key.0.clone()).or_default().push(Query::new(key, budget));
        }
        let has_lists = !stale.is_empty();
        for (namespace, mut queries) in stale {
            let per_list = if queries.len() > LISTS_PER_NAMESPACE { queries.len() } else { 1 };
            for queries in queries.chunks_mut(per_list) {
                if let Err(error) = self.list(&namespace, queries).await {
                    tracing::debug!(%error, "cannot list the pods of a disruption budget");
                    self.changed.notify_one();
                }
            }
        }
        self.show();
        has_lists
    }

    async fn list(&self, namespace: &str, queries: &mut [Query]) -> Result<(), ApiError> {
        let mut pods = Kind::PODS.within(namespace).in_large_pages();
        if let [only] = queries {
            pods = pods.labelled(only.selector.to_string());
        }
        let each = |pod: wire::Pod| {
            if pod.is_under_budgets() {
                let (node, is_ready, pod) = (pod.node().clone(), pod.is_ready(), PodFacts::from(pod));
                let protects = |query: &&mut Query| {
                    (is_ready || !query.lets_unready_pods_go) && query.selector.matches(|key| pod.labels.get(key))
                };
                for query in queries.iter_mut().filter(protects) {
                    query.pods.push(ProtectedPod { node: node.clone(), pod: pod.clone() });
                }
            }
            Ok(())
        };
        self.api.list_each(&pods, each).await?;
        for query in queries {
            if let Some(budget) = self.blocking.borrow_mut().get_mut(&query.key) {
                budget.pods = std::mem::take(&mut query.pods);
                budget.is_listed = budget.resource_version == query.resource_version;
            }
        }
        Ok(())
    }

    fn show(&self) {
        let pods: Vec<_> = self.blocking.borrow().values().flat_map(|budget| &budget.pods).cloned().collect();
        self.shared.update(|cache| {
            let facts = cache.facts_mut();
            let has_changed = facts.budgets_are_unread || facts.protected_pods != pods;
            (facts.protected_pods, facts.budgets_are_unread) = (pods, false);
            has_changed
        });
    }
}

/// A budget as it was when the list of its pods began.
struct Query {
    key: (Text, Text),
    resource_version: Text,
    selector: Selector,
    lets_unready_pods_go: bool,
    pods: Vec<ProtectedPod>,
}

impl Query {
    fn new(key: &(Text, Text), budget: &Budget) -> Self {
        Self {
            key: key.clone(),
            resource_version: budget.resource_version.clone(),
            selector: budget.selector.clone(),
            lets_unready_pods_go: budget.lets_unready_pods_go,
            pods: Vec::new(),
        }
    }
}
