//! A module's exports: each takes a batch from the host and asks the author's rule about one item at a time.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use serde_json::Value;

use super::bindings::exports::usher::policy::{
    admit, need, proceed, rank, recover, release, review, schedule, setup, supersede,
};
use super::reasons::Reasons;
use super::types;
use crate::{
    Firings, Key, Need, Node, Plan, Policy, Proceed, Recover, Release, Review, Slot, Step, Supersede, Time, Verdict,
    config, key,
};

const HOOKS: [&str; 9] = ["schedule", "supersede", "rank", "admit", "need", "proceed", "release", "recover", "review"];
const RANK: &str = HOOKS[2];

/// What the macro knows of a policy's crate.
pub struct Source {
    package: &'static str,
    version: &'static str,
    /// The methods that the author wrote. Each hook's methods begin with its name.
    methods: &'static [&'static str],
}

impl Source {
    /// Without the macro any hook may have been written, and none may be missed.
    pub(crate) const UNKNOWN: Self = Self::new("unnamed", "0.0.0", &HOOKS);

    #[doc(hidden)]
    pub const fn new(package: &'static str, version: &'static str, methods: &'static [&'static str]) -> Self {
        Self { package, version, methods }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.package.strip_prefix("usher-policy-").unwrap_or(self.package)
    }

    pub(crate) const fn has(&self, hook: &str) -> bool {
        let mut index = 0;
        while index < self.methods.len() {
            if begins_with(self.methods[index].as_bytes(), hook.as_bytes()) {
                return true;
            }
            index += 1;
        }
        false
    }
}

const fn begins_with(text: &[u8], start: &[u8]) -> bool {
    match (text, start) {
        (_, []) => true,
        ([a, text @ ..], [b, start @ ..]) => *a == *b && begins_with(text, start),
        ([], _) => false,
    }
}

thread_local! {
    static CONFIGURED: RefCell<Option<(String, Rc<dyn Any>)>> = const { RefCell::new(None) };
}

pub(crate) fn name() -> String {
    CONFIGURED.with_borrow(|configured| configured.as_ref().map(|(name, _)| name.clone()).unwrap_or_default())
}

/// The exports of the policy `P`.
pub struct Module<P>(PhantomData<P>);

impl<P: Policy> Module<P> {
    fn policy() -> Rc<P> {
        super::begin_call();
        let policy = CONFIGURED.with_borrow(|configured| Rc::clone(&configured.as_ref()?.1).downcast().ok());
        policy.expect("a hook was called before configure")
    }

    fn each<V>(ids: Vec<u32>, answer: impl Fn(&P, u32, &mut Reasons) -> V) -> Vec<V> {
        let (policy, mut reasons) = (Self::policy(), Reasons::default());
        ids.into_iter().map(|id| answer(&policy, id, &mut reasons)).collect()
    }

    fn rank(count: usize, keys: impl FnOnce(&P) -> Vec<Key>) -> Vec<i64> {
        // Known when compiling, so a policy that does not rank carries no code that sorts.
        if !const { P::__SOURCE.has(RANK) } {
            return Vec::new();
        }
        let keys = keys(&Self::policy());
        assert!(keys.is_empty() || keys.len() == count, "rank_nodes gave {} keys for {count} nodes", keys.len());
        key::numbers(&keys)
    }
}

fn report_panics() {
    #[cfg(target_arch = "wasm32")]
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("a panic without a message");
        match panic.location() {
            Some(at) => super::say::panicked(&format!("{message} ({}:{})", at.file(), at.line())),
            None => super::say::panicked(message),
        }
    }));
}

fn description(source: &Source, schema: Value) -> String {
    let hooks = HOOKS.into_iter().filter(|hook| source.has(hook)).map(Value::from).collect();
    let mut fields = serde_json::Map::new();
    let mut set = |key: &str, value| fields.insert(key.into(), value);
    set("name", source.name().into());
    set("version", source.version.into());
    set("description", schema["description"].as_str().unwrap_or_default().into());
    set("hooks", Value::Array(hooks));
    set("schema", schema);
    config::to_json(&Value::Object(fields))
}

impl<P: Policy> setup::Guest for Module<P> {
    fn describe() -> String {
        report_panics();
        description(&P::__SOURCE, config::schema::<P>())
    }

    fn check(config: String) -> Result<String, String> {
        report_panics();
        let policy: P = config::read(&config).map_err(|error| error.to_string())?;
        policy.check().map_err(|error| error.to_string())?;
        Ok(config::to_json(&Value::Array(policy.reads().into_iter().map(|grant| grant.0).collect())))
    }

    fn configure(name: String, config: String) -> Result<(), String> {
        report_panics();
        super::begin_pass();
        let policy: P = config::read(&config).map_err(|error| error.to_string())?;
        CONFIGURED.set(Some((name, Rc::new(policy))));
        Ok(())
    }
}

impl<P: Policy> schedule::Guest for Module<P> {
    fn firings(plans: Vec<u32>) -> Vec<schedule::Times> {
        Self::each(plans, |policy, id, _| {
            let Firings { last, next } = policy.schedule(Plan(id));
            schedule::Times { last: last.map(Time::unix_millis), next: next.map(Time::unix_millis) }
        })
    }

    fn fire(plans: Vec<u32>) -> Vec<schedule::Verdict> {
        Self::each(plans, |policy, id, reasons| match policy.schedule_firing(Plan(id)) {
            Ok(()) => schedule::Verdict::Pass,
            Err(wait) => schedule::Verdict::Defer(reasons.id(wait)),
        })
    }
}

impl<P: Policy> supersede::Guest for Module<P> {
    fn supersede(plans: Vec<u32>) -> Vec<supersede::Verdict> {
        Self::each(plans, |policy, id, reasons| {
            let plan = Plan(id);
            match if plan.is_under_way() { policy.supersede(plan) } else { policy.supersede_idle(plan) } {
                Ok(()) => supersede::Verdict::Pass,
                Err(Supersede::Defer(wait)) => supersede::Verdict::Defer(reasons.id(wait)),
                Err(Supersede::Refuse(wait)) => supersede::Verdict::Refuse(reasons.id(wait)),
            }
        })
    }
}

impl<P: Policy> rank::Guest for Module<P> {
    fn rank_plans(plans: Vec<u32>) -> Vec<i64> {
        Self::rank(plans.len(), |policy| plans.iter().map(|id| policy.rank_plan(Plan(*id))).collect())
    }

    fn rank_nodes(plan: u32, nodes: Vec<u32>) -> Vec<i64> {
        let nodes: Vec<_> = nodes.into_iter().map(Node).collect();
        Self::rank(nodes.len(), |policy| policy.rank_nodes(Plan(plan), &nodes))
    }
}

fn admission(verdict: Verdict, reasons: &mut Reasons) -> admit::Verdict {
    match verdict {
        Ok(()) => admit::Verdict::Pass,
        Err(wait) => admit::Verdict::Hold(reasons.id(wait)),
    }
}

impl<P: Policy> admit::Guest for Module<P> {
    fn admit_plans(plans: Vec<u32>) -> Vec<admit::Verdict> {
        Self::each(plans, |policy, id, reasons| admission(policy.admit_plan(Plan(id)), reasons))
    }

    fn admit_nodes(plan: u32, nodes: Vec<u32>) -> Vec<admit::Verdict> {
        Self::each(nodes, |policy, id, reasons| admission(policy.admit_node(Plan(plan), Node(id)), reasons))
    }
}

impl<P: Policy> need::Guest for Module<P> {
    fn need(plan: u32, nodes: Vec<u32>) -> Vec<need::Verdict> {
        Self::each(nodes, |policy, id, reasons| match policy.need(Plan(plan), Node(id)) {
            Ok(()) => need::Verdict::Pass,
            Err(Need::Wait(wait)) => need::Verdict::Wait(reasons.id(wait)),
            Err(Need::NotNeeded(wait)) => need::Verdict::NotNeeded(reasons.id(wait)),
        })
    }
}

impl<P: Policy> proceed::Guest for Module<P> {
    fn proceed(slots: Vec<u32>, step: types::Step) -> Vec<proceed::Verdict> {
        let step = match step {
            types::Step::Evict => Step::Evict,
            types::Step::Upgrade => Step::Upgrade,
        };
        Self::each(slots, |policy, id, reasons| match policy.proceed(Slot(id), step) {
            Ok(()) => proceed::Verdict::Pass,
            Err(Proceed::Wait(wait)) => proceed::Verdict::Wait(reasons.id(wait)),
            Err(Proceed::GiveBack(wait)) => proceed::Verdict::GiveBack(reasons.id(wait)),
        })
    }
}

impl<P: Policy> release::Guest for Module<P> {
    fn release(slots: Vec<u32>) -> Vec<release::Verdict> {
        Self::each(slots, |policy, id, reasons| match policy.release(Slot(id)) {
            Ok(()) => release::Verdict::Pass,
            Err(Release::Wait(wait)) => release::Verdict::Wait(reasons.id(wait)),
            Err(Release::Fail(wait)) => release::Verdict::Fail(reasons.id(wait)),
        })
    }
}

impl<P: Policy> recover::Guest for Module<P> {
    fn recover(slots: Vec<u32>) -> Vec<recover::Verdict> {
        Self::each(slots, |policy, id, reasons| match policy.recover(Slot(id)) {
            None => recover::Verdict::NoOpinion,
            Some(Recover::Retry(wait)) => recover::Verdict::Retry(reasons.id(wait)),
            Some(Recover::Skip(wait)) => recover::Verdict::Skip(reasons.id(wait)),
            Some(Recover::Stay(wait)) => recover::Verdict::Stay(reasons.id(wait)),
            Some(Recover::Stop(wait)) => recover::Verdict::Stop(reasons.id(wait)),
        })
    }
}

impl<P: Policy> review::Guest for Module<P> {
    fn review(plans: Vec<u32>) -> Vec<review::Verdict> {
        Self::each(plans, |policy, id, reasons| match policy.review(Plan(id)) {
            Ok(()) => review::Verdict::Pass,
            Err(Review::NotComplete(wait)) => review::Verdict::NotComplete(reasons.id(wait)),
            Err(Review::Stop(wait)) => review::Verdict::Stop(reasons.id(wait)),
        })
    }
}
