//! Keeps the registry in step with the policies' ConfigMaps. Modules compile on another thread, one at a time.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::task::Task;
use super::world::Shared;
use crate::facts::Text;
use crate::policy::{Loaded, Loader, Registry, STACK_BYTES, Source};

/// Before a load that the machine cut short is made again.
const AFTER_INTERRUPTION: Duration = Duration::from_secs(15);

pub(super) struct Policies {
    loader: Arc<Loader>,
    shared: Shared,
    /// None until `standard` has loaded.
    pub registry: Option<Registry>,
    /// Each with the time from which it may be loaded.
    queue: BTreeMap<Text, (Source, Instant)>,
    standard_due: Instant,
    load: Option<Load>,
}

struct Load {
    /// None for `standard`.
    source: Option<Arc<Source>>,
    result: Rc<Cell<Option<Loaded>>>,
    task: Task,
}

impl Policies {
    pub fn new(loader: &Arc<Loader>, shared: &Shared) -> Self {
        let (loader, shared) = (loader.clone(), shared.clone());
        Self { loader, shared, registry: None, queue: BTreeMap::new(), standard_due: Instant::now(), load: None }
    }

    /// Takes in what has changed or loaded, and starts the next load. Gives whether the registry changed.
    pub fn tend(&mut self) -> bool {
        let changed = self.collect_load() | self.take_sources();
        if self.load.is_none() {
            self.start_load();
        }
        changed
    }

    pub fn is_loading(&self, name: &str) -> bool {
        let loading = self.load.as_ref().and_then(|load| load.source.as_ref());
        self.queue.contains_key(name) || loading.is_some_and(|source| &*source.name == name)
    }

    fn take_sources(&mut self) -> bool {
        let Some(registry) = &mut self.registry else { return false };
        let changes = self.shared.write(|world| std::mem::take(&mut world.changed_sources));
        let changed = !changes.is_empty();
        for (name, source) in changes {
            if let Some(source) = source {
                registry.expect(&source);
                self.queue.insert(name, (source, Instant::now()));
            } else {
                tracing::info!(policy = &*name, "a policy was removed");
                registry.remove(&name);
                self.queue.remove(&name);
            }
        }
        changed
    }

    fn collect_load(&mut self) -> bool {
        let Some(Load { source, result, .. }) = self.load.take_if(|load| load.task.is_finished()) else { return false };
        let loaded = result.take();
        let again = loaded.as_ref().is_none_or(Loaded::was_interrupted).then(|| Instant::now() + AFTER_INTERRUPTION);
        match loaded.as_ref().map(|loaded| (loaded.name(), loaded.fault())) {
            Some((name, None)) => tracing::info!(policy = &**name, "a policy has loaded"),
            Some((name, Some(cause))) => tracing::warn!(policy = &**name, cause = &**cause, "a policy did not load"),
            None => tracing::warn!("the thread that loads policies has failed"),
        }
        let Some(source) = source else {
            self.standard_due = again.unwrap_or(self.standard_due);
            self.registry = loaded.filter(|_| again.is_none()).map(Registry::new);
            return true;
        };
        if self.shared.read().sources.get(&source.name) != Some(&source.digest()) {
            return false;
        }
        if let (Some(registry), Some(loaded)) = (&mut self.registry, loaded) {
            registry.put(loaded);
        }
        if let Some(at) = again {
            self.queue.insert(source.name.clone(), (Arc::unwrap_or_clone(source), at));
        }
        true
    }

    fn start_load(&mut self) {
        let now = Instant::now();
        // A stock policy brings no bytes, and so never waits behind a large module.
        let size = |source: &Source| source.binary_data.values().map(Vec::len).sum::<usize>();
        let next = self.queue.values().filter(|(_, from)| *from <= now).min_by_key(|(source, _)| size(source));
        let source = match next.map(|(source, _)| source.name.clone()) {
            _ if self.registry.is_none() && self.standard_due <= now => None,
            Some(name) => self.queue.remove(&name).map(|(source, _)| Arc::new(source)),
            None => return,
        };
        let (send, receive) = oneshot::channel();
        let (loader, given) = (self.loader.clone(), source.clone());
        let work = move || _ = send.send(given.map_or_else(|| loader.standard(), |source| loader.load(&source)));
        // If no thread can be had, the sender is dropped and the load counts as interrupted.
        let _ = std::thread::Builder::new().name("load".to_owned()).stack_size(STACK_BYTES).spawn(work);
        let (result, shared) = (Rc::new(Cell::new(None)), self.shared.clone());
        let slot = result.clone();
        let task = Task::spawn(async move {
            slot.set(receive.await.ok());
            shared.nudge();
        });
        self.load = Some(Load { source, result, task });
    }
}
