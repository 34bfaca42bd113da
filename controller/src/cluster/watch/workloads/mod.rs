//! Watches how many pods the needed workloads have ready.
//!
//! One watch serves all the workloads of a kind in a namespace, or in the whole cluster once more than a few namespaces
//! are needed. It outlasts its slot, so the next node's workloads usually cost no request.

mod scale;
mod tally;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

pub use self::tally::WORKLOAD_KINDS;
use self::tally::{Source, Tally};
use crate::cluster::task::Task;
use crate::cluster::watch::cache::Shared;
use crate::cluster::watch::list_watch::{ListMode, Object, WatchEvent, follow};
use crate::cluster::{Api, Collection};
use crate::facts::{Facts, Text, WorkloadRef};

/// Of one source. Further namespaces share a watch of the whole cluster.
const MAX_NAMESPACES: usize = 3;
/// How long a watch that no slot needs is kept for the next one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// With no namespace for the whole cluster.
type Scope = (Source, Option<Text>);

pub(crate) struct Workloads {
    api: Api,
    shared: Shared,
    mode: ListMode,
    watches: BTreeMap<Scope, Watch>,
}

struct Watch {
    tally: Rc<RefCell<Tally>>,
    idle_since: Option<Instant>,
    task: Task,
    _scales: Option<Task>,
}

impl Workloads {
    pub fn new(api: &Api, shared: &Shared, mode: ListMode) -> Self {
        Self { api: api.clone(), shared: shared.clone(), mode, watches: BTreeMap::new() }
    }

    pub fn meet(&mut self, needed: &BTreeSet<WorkloadRef>) {
        self.cover(needed);
        let mut served: BTreeMap<Scope, BTreeSet<&WorkloadRef>> = BTreeMap::new();
        for workload in needed {
            served.entry(self.scope_of(workload)).or_default().insert(workload);
        }
        self.shared.write(|cache| cache.facts_mut().workloads.retain(|workload, _| needed.contains(workload)));
        for (scope, watch) in &mut self.watches {
            let served = served.remove(scope).unwrap_or_default();
            watch.idle_since = served.is_empty().then(|| watch.idle_since.unwrap_or_else(Instant::now));
            self.shared.update(|cache| watch.tally.borrow_mut().serve(&served, cache.facts_mut()));
        }
    }

    pub fn stop_idle(&mut self) {
        self.watches.retain(|_, watch| watch.idle_since.is_none_or(|since| since.elapsed() < IDLE_TIMEOUT));
    }

    pub fn stop_all(&mut self) {
        self.watches.clear();
    }

    pub fn tasks(&mut self) -> impl Iterator<Item = &mut Task> {
        self.watches.values_mut().map(|watch| &mut watch.task)
    }

    /// A namespace's own watch goes on serving it, so that no workload's clock starts again.
    fn scope_of(&self, workload: &WorkloadRef) -> Scope {
        let own = (Source::of(workload), Some(workload.namespace.clone()));
        if self.watches.contains_key(&own) { own } else { (own.0, None) }
    }

    fn cover(&mut self, needed: &BTreeSet<WorkloadRef>) {
        let mut uncovered: BTreeMap<Source, BTreeSet<Option<Text>>> = BTreeMap::new();
        for workload in needed.iter().filter(|workload| !self.watches.contains_key(&self.scope_of(workload))) {
            uncovered.entry(Source::of(workload)).or_default().insert(Some(workload.namespace.clone()));
        }
        for (source, mut namespaces) in uncovered {
            if namespaces.len() + self.watches.keys().filter(|(known, _)| *known == source).count() > MAX_NAMESPACES {
                namespaces = [None].into();
            }
            for namespace in namespaces {
                let watch = self.start(source, namespace.as_deref());
                self.watches.insert((source, namespace), watch);
            }
        }
    }

    fn start(&self, source: Source, namespace: Option<&str>) -> Watch {
        let collection = namespace.map_or(source.kind().everywhere(), |namespace| source.kind().within(namespace));
        let tally = Rc::new(RefCell::new(Tally::new(source)));
        let task = match source {
            Source::Status(_) => self.feed(collection, tally.clone(), Tally::see_workload),
            Source::Pods => self.feed(collection, tally.clone(), Tally::see_pod),
        };
        let scales = || Task::spawn(scale::poll(self.api.clone(), self.shared.clone(), tally.clone()));
        let _scales = (source == Source::Pods && self.mode == ListMode::ThenWatch).then(scales);
        Watch { tally, idle_since: None, task, _scales }
    }

    fn feed<W: Object + 'static>(
        &self,
        collection: Collection,
        tally: Rc<RefCell<Tally>>,
        see: fn(&mut Tally, WatchEvent<W>, &mut Facts) -> bool,
    ) -> Task {
        let (shared, liveness) = (self.shared.clone(), self.shared.liveness_checks().add());
        Task::spawn(follow(self.api.clone(), collection.in_large_pages(), self.mode, liveness, move |seen| {
            shared.update(|cache| see(&mut tally.borrow_mut(), seen, cache.facts_mut()));
            Ok(())
        }))
    }
}
