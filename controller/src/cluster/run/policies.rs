//! Keeps the registry in step with the policies' ConfigMaps. Modules compile on other threads.
//!
//! They take turns, since each compiler needs memory, but none waits long behind a custom module.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::modules::Follower;
use crate::cluster::task::Task;
use crate::cluster::watch::cache::Shared;
use crate::cluster::{Controller, Home};
use crate::facts::Text;
use crate::fetch::channel::Schedule;
use crate::policy::{Loaded, Loader, Manifest, Pulled, Registry, STACK_BYTES, Source};

/// The first pause before an interrupted load is tried again. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(32 * 60);
/// A custom module that has compiled for this long lets the next policy begin beside it.
const TURN: Duration = Duration::from_secs(1);
const MAX_MODULES_AT_ONCE: usize = 2;

pub(crate) struct Policies {
    loader: Arc<Loader>,
    shared: Shared,
    /// None until `standard` has loaded.
    pub registry: Option<Registry>,
    /// Why `standard` could not be compiled, while it is being tried again.
    pub problem: Option<Text>,
    /// The stock policies that were there at the start have loaded. Before that, a Plan that one of them selects would
    /// lose its turn to a Plan that it does not.
    pub has_started: bool,
    /// By name, with none for `standard`.
    queue: BTreeMap<Option<Text>, Order>,
    loads: Vec<Load>,
    home: Home,
    schedule: Schedule,
    /// One for each policy whose module is in a registry.
    followers: BTreeMap<Text, Task>,
    /// The sources whose module those have got, or failed to get, since the last `sync`.
    pulled: Rc<RefCell<BTreeMap<Text, Source>>>,
}

struct Order {
    /// None for `standard`.
    source: Option<Arc<Source>>,
    not_before: Instant,
    /// The pauses before its retries. None until it has been interrupted.
    retries: Option<ExponentialBackoff>,
}

struct Load {
    order: Order,
    began: Instant,
    result: Rc<Cell<Option<Loaded>>>,
    task: Task,
}

impl Order {
    fn new(source: Option<Source>) -> Self {
        Self { source: source.map(Arc::new), not_before: Instant::now(), retries: None }
    }

    fn name(&self) -> Option<Text> {
        self.source.as_ref().map(|source| source.name.clone())
    }

    fn digest(&self) -> Option<Text> {
        self.source.as_ref().map(|source| source.digest())
    }

    /// 0 for a stock policy.
    fn module_bytes(&self) -> usize {
        self.source.as_ref().map_or(0, |source| source.module_bytes())
    }
}

impl Policies {
    pub fn new(controller: &Controller, shared: &Shared) -> Self {
        Self {
            loader: controller.loader.clone(),
            shared: shared.clone(),
            registry: None,
            problem: None,
            has_started: false,
            queue: [(None, Order::new(None))].into(),
            loads: Vec::new(),
            home: controller.home.clone(),
            schedule: controller.schedule,
            followers: BTreeMap::new(),
            pulled: Rc::default(),
        }
    }

    /// Takes in what has changed or loaded, and starts the next load. Gives whether the registry may have changed.
    pub fn sync(&mut self) -> bool {
        let finished: Vec<Load> = self.loads.extract_if(.., |load| load.task.is_finished()).collect();
        let loaded = !finished.is_empty();
        finished.into_iter().for_each(|load| self.collect(load));
        let changed = self.take_sources();
        self.queue.extend(self.pulled.take().into_iter().map(|(name, source)| (Some(name), Order::new(Some(source)))));
        if let Some(order) = self.next_order() {
            self.start(order);
        }
        let mut orders = self.queue.values().chain(self.loads.iter().map(|load| &load.order));
        let stock_is_loading = orders.any(|order| order.module_bytes() == 0 && order.retries.is_none());
        self.has_started |= self.registry.is_some() && !stock_is_loading && self.shared.read().sees_all();
        loaded || changed
    }

    fn take_sources(&mut self) -> bool {
        let Some(registry) = &mut self.registry else { return false };
        let changes = self.shared.write(|cache| std::mem::take(&mut cache.changed_sources));
        let changed = !changes.is_empty();
        for (name, source) in &changes {
            self.followers.remove(name);
            self.shared.write(|cache| cache.modules.remove(name));
            self.pulled.borrow_mut().remove(name);
            self.queue.remove(&Some(name.clone()));
            if let Some(source) = source {
                registry.expect(source);
            } else {
                tracing::info!(policy = &**name, "a policy was removed");
                registry.remove(name);
            }
        }
        changes.into_values().flatten().for_each(|source| self.order(source));
        changed
    }

    /// A policy whose module is in a registry joins the queue each time that its follower has news.
    fn order(&mut self, source: Source) {
        let policy = source.name.clone();
        let (Manifest { module: Some(wanted), .. }, None) = Manifest::of(&source) else {
            self.queue.insert(Some(policy), Order::new(Some(source)));
            return;
        };
        let (inbox, shared) = (self.pulled.clone(), self.shared.clone());
        let load = move |pulled: &Pulled| {
            if pulled.fault.is_none() {
                shared.write(|cache| cache.modules.insert(source.name.clone(), pulled.digest().into()));
            }
            inbox.borrow_mut().insert(source.name.clone(), source.clone().with_pulled(pulled));
            shared.wake_loop();
        };
        let follower = Follower { home: self.home.clone(), policy: policy.clone(), wanted, schedule: self.schedule };
        self.followers.insert(policy, Task::spawn(follower.run(load)));
    }

    fn collect(&mut self, Load { mut order, result, .. }: Load) {
        let is_current = |source: &Arc<Source>| self.shared.read().sources.get(&source.name) == Some(&source.digest());
        if !order.source.as_ref().is_none_or(is_current) {
            return;
        }
        let loaded = result.take();
        let interrupted = loaded.as_ref().is_none_or(Loaded::was_interrupted);
        match loaded.as_ref().map(|loaded| (loaded.name(), loaded.fault())) {
            Some((name, None)) => tracing::info!(policy = &**name, "a policy has loaded"),
            Some((name, Some(cause))) => tracing::warn!(policy = &**name, cause = &**cause, "a policy did not load"),
            None => tracing::warn!("the thread that loads policies has failed"),
        }
        match (&mut self.registry, loaded) {
            (_, None) => {}
            (Some(registry), Some(loaded)) => registry.put(loaded),
            (None, Some(standard)) if interrupted => self.problem = standard.fault().cloned(),
            (None, Some(standard)) => (self.registry, self.problem) = (Some(Registry::new(standard)), None),
        }
        if interrupted {
            let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
            let retries = order.retries.get_or_insert_with(|| pauses.without_max_times().build());
            order.not_before = Instant::now() + retries.next().unwrap_or(LONGEST_PAUSE);
            self.queue.entry(order.name()).or_insert(order);
        }
    }

    /// The smallest of those whose turn it is.
    fn next_order(&mut self) -> Option<Order> {
        if !self.loads.iter().all(|load| load.order.module_bytes() > 0 && load.began.elapsed() > TURN) {
            return None;
        }
        let has_room = |order: &Order| order.module_bytes() == 0 || self.loads.len() < MAX_MODULES_AT_ONCE;
        // Two modules of one tag share a source's digest, so the newer must not overtake the older.
        let is_loading = |order: &Order| {
            self.loads.iter().any(|load| load.order.name() == order.name() && load.order.digest() == order.digest())
        };
        let due = self
            .queue
            .values()
            .filter(|order| order.not_before <= Instant::now() && has_room(order) && !is_loading(order));
        let name = due.min_by_key(|order| order.module_bytes())?.name();
        self.queue.remove(&name)
    }

    fn start(&mut self, order: Order) {
        let (send, receive) = oneshot::channel();
        let (loader, given) = (self.loader.clone(), order.source.clone());
        let work = move || _ = send.send(given.map_or_else(|| loader.standard(), |source| loader.load(&source)));
        // If no thread can be had, the sender is dropped and the load counts as interrupted.
        let _ = std::thread::Builder::new().name("load".to_owned()).stack_size(STACK_BYTES).spawn(work);
        let (result, shared) = (Rc::new(Cell::new(None)), self.shared.clone());
        let slot = result.clone();
        let task = Task::spawn(async move {
            slot.set(receive.await.ok());
            shared.wake_loop();
        });
        self.loads.push(Load { order, began: Instant::now(), result, task });
    }
}
