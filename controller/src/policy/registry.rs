//! The policies in force, in the order of asking, each with its instance for the pass under way.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::health::{Failed, Health};
use super::limits::MAX_POLICIES;
use super::loaded::Parts;
use super::sandbox::{Identity, Instance, LogBudget};
use super::{Loaded, Manifest, Mode, Read, STANDARD, Selection, Source, transcript};
use crate::facts::{Pairs, ReadKey, Text, Timestamp, clip};
use crate::rollout::{Answer, Fault, Hook, Policies, PolicyInfo, PolicyState, Question, Reason, View};

/// It runs guests on its caller's thread: see [`super::STACK_BYTES`].
pub struct Registry {
    /// By priority, then by name. The last is `standard`.
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub name: Text,
    pub state: PolicyState,
    /// The digest of the active source, or of the first one while that loads. Empty for `standard`.
    pub source_digest: Text,
    pub module_digest: Option<Text>,
    pub stock: Option<String>,
    pub mode: Mode,
    pub priority: i32,
    pub selection: Selection,
    pub hooks: Vec<Hook>,
}

/// What a policy has cost since [`Registry::take_usage`] was last called.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub policy: Text,
    pub calls: u64,
    pub fuel: u64,
    pub time: Duration,
    pub faults: u64,
}

struct Entry {
    /// The name shown in waits and messages.
    name: Text,
    /// While it first loads, this has its manifest and neither a module nor a fault.
    loaded: Loaded,
    /// The digest of a source that is being loaded.
    expected: Option<Text>,
    health: Health,
    instance: Option<Instance>,
    log: LogBudget,
    usage: Usage,
}

/// The name shown for a ConfigMap's policy. One called `standard` must not be mistaken for the built-in policy.
pub fn shown_name(config_map: &Text) -> Text {
    if **config_map == *STANDARD { "standard (ConfigMap)".into() } else { config_map.clone() }
}

impl Registry {
    pub fn new(standard: Loaded) -> Self {
        Self { entries: vec![Entry::new(STANDARD.into(), standard)] }
    }

    /// Announces a source that is about to be loaded. A new policy holds the Plans that it selects from now on. A
    /// changed one keeps its old version in force.
    pub fn expect(&mut self, source: &Source) {
        let digest = source.digest();
        // A version that never loaded has nothing to keep in force, and may select other Plans than this one.
        if self.position(&source.name).is_some_and(|at| self.state(at, None) == PolicyState::Loading) {
            self.remove(&source.name);
        }
        let at = self.position(&source.name).unwrap_or_else(|| {
            let (name, manifest) = (source.name.clone(), Manifest::of(source).0);
            self.insert(Loaded(Arc::new(Parts { name, source_digest: digest.clone(), manifest, ..Parts::default() })))
        });
        self.entries[at].expected = Some(digest);
    }

    /// Puts a policy in force, unless another version of it has been announced and is still awaited.
    pub fn put(&mut self, loaded: Loaded) {
        let Some(at) = self.position(loaded.name()) else {
            self.insert(loaded);
            return;
        };
        if self.entries[at].expected.as_ref().is_some_and(|expected| expected != loaded.source_digest()) {
            return;
        }
        let old = self.entries.remove(at);
        let unchanged = (old.loaded.source_digest(), old.loaded.module_digest())
            == (loaded.source_digest(), loaded.module_digest());
        let at = self.insert(loaded);
        self.entries[at].usage = old.usage;
        if unchanged {
            self.entries[at].health = old.health;
        }
    }

    /// By its ConfigMap's name. The built-in policy cannot be removed.
    pub fn remove(&mut self, name: &str) {
        if let Some(at) = self.position(name) {
            self.entries.remove(at);
        }
    }

    /// In the order of asking.
    pub fn list(&self) -> Vec<Listed> {
        let listed = |(at, entry): (usize, &Entry)| {
            let manifest = entry.loaded.manifest();
            Listed {
                name: entry.name.clone(),
                state: self.state(at, entry.health.fault()),
                source_digest: entry.loaded.source_digest().clone(),
                module_digest: entry.loaded.module_digest().cloned(),
                stock: manifest.stock.clone(),
                mode: manifest.mode,
                priority: manifest.priority,
                selection: manifest.selection.clone(),
                hooks: entry.hooks(),
            }
        };
        self.entries.iter().enumerate().map(listed).collect()
    }

    /// Everything that is granted by name, and so has to be watched or fetched.
    pub fn reads(&self) -> impl Iterator<Item = (ReadKey, &Read)> {
        self.entries.iter().take(MAX_POLICIES).flat_map(|entry| {
            let key = |read: &Read| ReadKey { policy: entry.name.clone(), name: read.name().clone() };
            entry.loaded.reads().iter().map(move |read| (key(read), read))
        })
    }

    /// Of the policies that have been called.
    pub fn take_usage(&mut self) -> Vec<Usage> {
        let called = self.entries.iter_mut().filter(|entry| entry.usage.calls > 0);
        called.map(|entry| Usage { policy: entry.name.clone(), ..std::mem::take(&mut entry.usage) }).collect()
    }

    fn installed(&self) -> &[Entry] {
        &self.entries[..self.entries.len() - 1]
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.installed().iter().position(|entry| **entry.loaded.name() == *name)
    }

    fn insert(&mut self, loaded: Loaded) -> usize {
        let order = |loaded: &Loaded| (Reverse(loaded.manifest().priority), loaded.name().clone());
        let at = self.installed().partition_point(|entry| order(&entry.loaded) < order(&loaded));
        self.entries.insert(at, Entry::new(shown_name(loaded.name()), loaded));
        at
    }

    fn state(&self, at: usize, failure: Option<Fault>) -> PolicyState {
        let loaded = &self.entries[at].loaded;
        let surplus = (MAX_POLICIES..self.installed().len()).contains(&at);
        let surplus = surplus.then(|| format!("there are more than {MAX_POLICIES} policies; remove some").into());
        match loaded.fault().cloned().or(surplus).map(|cause| Fault { cause, retry: None }).or(failure) {
            Some(fault) => PolicyState::Broken(fault),
            None if loaded.module().is_none() => PolicyState::Loading,
            None => PolicyState::Ready,
        }
    }
}

impl Policies for Registry {
    fn begin_pass(&mut self, now: Timestamp) -> Vec<PolicyInfo> {
        self.end_pass();
        let info = |(at, entry): (usize, &Entry)| PolicyInfo {
            name: entry.name.clone(),
            shadow: entry.loaded.manifest().mode == Mode::Shadow,
            state: self.state(at, entry.health.resting(now)),
            hooks: entry.hooks(),
            replaces: entry.loaded.manifest().replaces.clone(),
            workloads: entry.loaded.workloads(),
            pods: entry.loaded.0.grants.pods,
            budgets: entry.loaded.0.grants.budgets,
            reads: entry
                .loaded
                .reads()
                .iter()
                .filter(|it| !matches!(it, Read::Url { .. }))
                .map(|it| it.name().clone())
                .collect(),
        };
        self.entries.iter().enumerate().map(info).collect()
    }

    fn selects(&self, policy: usize, plan: &str, labels: Option<&Pairs>) -> bool {
        self.entries[policy].loaded.manifest().selection.selects(plan, labels)
    }

    /// Asks a separate instance, so that the question leaves no state in the one that the pass uses.
    fn confirm(&mut self, policy: usize, view: &Arc<View>) -> Result<(), Fault> {
        let entry = &mut self.entries[policy];
        if !entry.health.on_probation() {
            return Ok(());
        }
        entry.call(policy, view, None, |instance, health| health.prove(instance, view, policy))?;
        entry.drop_instance();
        Ok(())
    }

    fn ask(&mut self, policy: usize, view: &Arc<View>, question: Question<'_>) -> Result<Answer, Fault> {
        self.entries[policy].call(policy, view, Some(question), |instance, _| instance.ask(view, question))
    }

    fn end_pass(&mut self) {
        self.entries.iter_mut().for_each(Entry::drop_instance);
    }
}

impl Entry {
    fn new(name: Text, loaded: Loaded) -> Self {
        let (health, log, usage) = Default::default();
        Self { name, loaded, expected: None, instance: None, health, log, usage }
    }

    fn hooks(&self) -> Vec<Hook> {
        let only_waives = *self.name != *STANDARD && self.loaded.manifest().stock.as_deref() == Some(STANDARD);
        let description = self.loaded.description().filter(|_| !only_waives);
        description.map(|description| description.hooks.clone()).unwrap_or_default()
    }

    /// Counts the call's cost, and turns its failure into a fault with a back-off.
    fn call<T>(
        &mut self,
        position: usize,
        view: &Arc<View>,
        question: Option<Question<'_>>,
        call: impl FnOnce(&mut Instance, &mut Health) -> Result<T, String>,
    ) -> Result<T, Fault> {
        transcript::begin_call(view, question);
        let began = Instant::now();
        let result = self.instance(position, view).and_then(|(instance, health)| call(instance, health));
        self.usage.calls += 1;
        self.usage.time += began.elapsed();
        result.map_err(|cause| {
            self.drop_instance();
            self.usage.faults += 1;
            let cause = clip(&cause, Reason::MAX_BYTES);
            tracing::warn!(policy = &*self.name, cause, "a policy failed, and holds the Plans that it selects");
            transcript::fault(&self.name, view.now, &cause);
            self.health.fail(cause.into(), question.map(|question| Failed::of(question, view)), view.now)
        })
    }

    /// The policy's instance for this pass, created on first use.
    fn instance(&mut self, position: usize, view: &Arc<View>) -> Result<(&mut Instance, &mut Health), String> {
        let module = self.loaded.module().ok_or("it is not loaded")?;
        let fresh = self.instance.is_none();
        let instance = self.instance.get_or_insert_with(|| {
            let identity = Identity { name: self.name.clone(), position, grants: self.loaded.0.grants.clone() };
            Instance::new(module, identity, self.log, view)
        });
        if fresh {
            instance.start(view)?;
            instance.configure(view, &self.loaded.0.config)?;
        }
        Ok((instance, &mut self.health))
    }

    fn drop_instance(&mut self) {
        if let Some(instance) = self.instance.take() {
            self.usage.fuel += instance.fuel_used();
            self.log = instance.log_budget();
        }
    }
}
