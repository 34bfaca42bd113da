//! Setting a test's world up, and moving it on.

use std::marker::PhantomData;

use serde_json::Value;

use super::cluster::{Cluster, Reading};
use super::kept_fields::KeptFields;
use super::plan::hash_of;
use super::{TestNode, TestPlan, TestSlot};
use crate::host::bindings::exports::usher::policy::setup::Guest as _;
use crate::host::export::Module;
use crate::host::types::Availability;
use crate::{Duration, Mark, Phase, Policy, Standing, Time};

/// A pretend cluster with the policy `P` loaded.
///
/// Plans and nodes come into being when the test first sets them up. Time begins on Monday 2026-01-05 at 12:00 UTC.
/// Every method panics on a mistake in the test, such as asking about a node that does not exist.
#[derive(Debug)]
pub struct World<P> {
    pub(super) config: String,
    pub(super) cluster: Cluster,
    policy: PhantomData<P>,
}

const START: &str = "2026-01-05T12:00:00Z";

#[track_caller]
fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> T {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

/// Loading the policy.
impl<P: Policy> World<P> {
    /// An empty cluster, and the policy with a config that must be sound. It is granted the reads that it asks for.
    #[track_caller]
    pub fn new(config: Value) -> Self {
        let mut cluster = Cluster { now: parse::<Time>(START).unix_millis(), ..Cluster::default() };
        for grant in Self::check(config.clone()).unwrap_or_else(|error| panic!("the config is refused: {error}")) {
            cluster.sees_workloads |= grant == "workloads";
            cluster.pods.is_granted |= grant == "pods";
            cluster.budgets.is_granted |= grant == "budgets";
            if let Some(name) = grant["name"].as_str() {
                cluster.await_read(name);
                if grant["url"].as_str().is_some_and(|url| url.contains("$(NODE)")) {
                    cluster.per_node_reads.insert(name.into());
                }
                if let Ok(written) = serde_json::from_value(grant["fields"].clone()) {
                    let kept = KeptFields::parse(written, grant["kind"].is_string());
                    cluster
                        .kept_fields
                        .insert(name.into(), kept.unwrap_or_else(|fault| panic!("fields of {name}: {fault}")));
                }
                cluster.grants.insert(name.into(), grant.clone());
            }
        }
        Self { config: config.to_string(), cluster, policy: PhantomData }
    }

    /// Judges a config as the controller does at load: the reads that it needs, or the message that refuses it.
    pub fn check(config: Value) -> Result<Vec<Value>, String> {
        let mut empty = Cluster { now: parse::<Time>(START).unix_millis(), ..Cluster::default() };
        let reads = super::host::within(&mut empty, || Module::<P>::check(config.to_string()))?;
        serde_json::from_str(&reads).map_err(|error| error.to_string())
    }

    /// What the module says of itself: `name`, `version`, `description`, `hooks` and `schema`.
    pub fn describe() -> Value {
        parse(&Module::<P>::describe())
    }
}

/// Time.
impl<P> World<P> {
    /// The present time.
    pub fn now(&self) -> Time {
        self.cluster.time()
    }

    /// The time so long from now, such as `5m`.
    #[track_caller]
    pub fn after(&self, duration: &str) -> Time {
        self.now() + parse::<Duration>(duration)
    }

    /// Lets time pass, such as `5m`.
    #[track_caller]
    pub fn advance(&mut self, duration: &str) -> &mut Self {
        self.cluster.catch_up();
        self.cluster.now = self.after(duration).unix_millis();
        self
    }

    /// Has the controller lose sight of the cluster for a moment, as in a restart: every condition is seen anew.
    pub fn interrupt_watch(&mut self) -> &mut Self {
        let now = self.cluster.now;
        self.cluster.watched_since = now;
        let conditions = self.cluster.nodes.iter_mut().flat_map(|node| node.conditions.values_mut());
        conditions.for_each(|(_, since)| *since = now);
        self
    }

    /// Sets the clock, such as to `2026-03-29T00:30:00Z`.
    #[track_caller]
    pub fn at(&mut self, time: &str) -> &mut Self {
        self.cluster.catch_up();
        self.cluster.now = parse::<Time>(time).unix_millis();
        self
    }
}

/// Plans, nodes, slots and reads.
impl<P> World<P> {
    /// The Plan with a name, made if it is new.
    pub fn plan(&mut self, name: &str) -> &mut TestPlan {
        let id = self.make_plan(name);
        let plan = &mut self.cluster.plans[id as usize];
        plan.now = self.cluster.now;
        plan
    }

    /// The node with a name, made if it is new.
    pub fn node(&mut self, name: &str) -> &mut TestNode {
        let id = self.make_node(name);
        let node = &mut self.cluster.nodes[id as usize];
        node.now = self.cluster.now;
        node
    }

    /// Makes several plain nodes.
    pub fn nodes(&mut self, names: &[&str]) -> &mut Self {
        names.iter().for_each(|name| _ = self.make_node(name));
        self
    }

    /// Grants a Plan a slot on a node, whatever the policy would say, and so begins its rollout.
    pub fn start(&mut self, plan: &str, node: &str) -> &mut TestSlot {
        let (plan_id, node_id, now) = (self.make_plan(plan), self.make_node(node), self.cluster.now);
        let course = &mut self.plan(plan).current;
        course.began.get_or_insert(now);
        course.first_began.get_or_insert(now);
        course.ended = None;
        let mut slot = TestSlot::new(plan_id, node_id, course.version.clone(), self.cluster.node(node_id).boots, now);
        slot.content = self.cluster.plan(plan_id).content();
        self.cluster.slots.retain(|other| (other.plan, other.node) != (plan_id, node_id));
        self.cluster.slots.push(slot);
        self.cluster.starts.add(now, plan, node);
        self.slot(plan, node)
    }

    /// The slot that a Plan has on a node.
    #[track_caller]
    pub fn slot(&mut self, plan: &str, node: &str) -> &mut TestSlot {
        let id = self.slot_id(plan, node);
        let slot = &mut self.cluster.slots[id as usize];
        slot.now = self.cluster.now;
        slot
    }

    /// Has a node done with a Plan, whether or not it held a slot. The rollout ends with its last node.
    pub fn finish(&mut self, plan: &str, node: &str) -> &mut Self {
        if self.close(plan, node, Standing::Done) {
            let now = self.cluster.now;
            let course = &mut self.plan(plan).current;
            (course.last_release, course.upgrade_started) = (Some(now), course.began.is_some());
        }
        self
    }

    /// Has a Plan go on without a node.
    pub fn skip(&mut self, plan: &str, node: &str) -> &mut Self {
        self.close(plan, node, Standing::Skipped);
        self
    }

    /// Forgets every note, as when the policy is renamed or the ledger is lost.
    pub fn lose_notes(&mut self) -> &mut Self {
        self.cluster.plans.iter_mut().for_each(|plan| plan.current.note = None);
        self.cluster.slots.iter_mut().for_each(|slot| slot.note = None);
        self
    }

    /// Takes a slot back: its node is pending again, and the rollout is still under way.
    #[track_caller]
    pub fn give_back(&mut self, plan: &str, node: &str) -> &mut Self {
        let id = self.slot_id(plan, node);
        let slot = self.cluster.slots.remove(id as usize);
        if matches!(slot.phase, Phase::Admitted | Phase::Preparing) {
            self.cluster.starts.forget_last(plan, node);
        }
        self
    }

    /// Gives a read its items, as of now: Kubernetes objects, or samples as `{"labels": {…}, "value": 1}`. Until then
    /// a read that the policy asked for is pending.
    ///
    /// As on a cluster, objects go by namespace and name, and have neither `resourceVersion` nor `managedFields`.
    pub fn read(&mut self, name: &str, items: impl IntoIterator<Item = Value>) -> &mut Self {
        let mut items = Vec::from_iter(items);
        let grant = self.cluster.grants.get(name);
        let are_objects = match grant {
            Some(grant) => grant["kind"].is_string(),
            None if self.cluster.is_reply(name) => false,
            None => items
                .iter()
                .any(|item| ["kind", "metadata", "spec", "status"].iter().any(|key| item.get(key).is_some())),
        };
        if are_objects {
            let field = |key| grant.and_then(|grant| grant[key].as_str());
            super::objects::as_watched(&mut items, field("apiVersion").zip(field("kind")));
        }
        if let Some(kept) = self.cluster.kept_fields(name) {
            items.iter_mut().for_each(|item| kept.apply(item));
        }
        let as_of = (!are_objects).then_some(self.cluster.now);
        self.cluster.reads.insert(name.into(), Reading { state: Availability::Known, as_of, items });
        self
    }

    /// Makes a read unavailable, for a cause.
    pub fn read_unavailable(&mut self, name: &str, cause: &str) -> &mut Self {
        let state = Availability::Unavailable(format!("cannot read {name}: {cause}"));
        self.cluster.reads.insert(name.into(), Reading { state, as_of: None, items: Vec::new() });
        self
    }

    /// Makes a node done in that its probe has found nothing to do.
    pub fn not_needed(&mut self, plan: &str, node: &str) -> &mut Self {
        let (plan_id, upgraded_at) = (self.make_plan(plan), self.node(node).upgraded_at);
        let started = self.plan(plan).current.upgrade_started;
        self.close(plan, node, Standing::Done);
        self.plan(plan).current.upgrade_started &= started;
        self.cluster.starts.forget_last(plan, node);
        // It has run nothing of what the Job has.
        self.plan(plan).contents.insert(node.into(), String::new());
        self.node(node).upgraded_at = upgraded_at;
        self.node(node).marks.entry(plan_id).and_modify(|mark| mark.not_needed = true);
        self
    }

    /// Gives whether the slot was for the current target.
    fn close(&mut self, plan: &str, node: &str, standing: Standing) -> bool {
        let (plan_id, node_id, at) = (self.make_plan(plan), self.make_node(node), self.now());
        if self.cluster.find_slot(plan_id, node_id).is_none() {
            self.start(plan, node);
        }
        let slot = self.slot(plan, node);
        let excused = standing == Standing::Skipped;
        let mark = Mark { at, version: slot.version.clone(), attempts: slot.attempt, excused, not_needed: false };
        let (started, content) = (slot.upgrade_started, slot.content.clone());
        let ended = slot.upgrade_ended().or((started || !excused).then_some(at.unix_millis()));
        self.node(node).upgraded_at = ended.or(self.cluster.node(node_id).upgraded_at);
        self.plan(plan).contents.insert(node.into(), content.clone());
        self.cluster.slots.retain(|slot| (slot.plan, slot.node) != (plan_id, node_id));
        if started || !excused {
            let label = if excused { String::new() } else { hash_of(&mark.version) };
            self.plan(plan).node_labels.insert(node.into(), (label, at.unix_millis()));
        }
        let is_current = mark.version == self.plan(plan).current.version;
        if is_current {
            self.plan(plan).standings.insert(node.into(), standing);
            self.plan(plan).current.upgrade_started |= started;
        }
        let firing = self.plan(plan).current.last_firing.filter(|_| is_current);
        self.node(node).marked_targets.insert(plan_id, (mark.version.clone(), content, firing));
        self.node(node).marks.insert(plan_id, mark);
        self.cluster.catch_up();
        is_current
    }

    fn make_plan(&mut self, name: &str) -> u32 {
        self.cluster.find_plan(name).unwrap_or_else(|| {
            self.cluster.plans.push(TestPlan::new(name, self.cluster.now));
            self.cluster.plans.len() as u32 - 1
        })
    }

    fn make_node(&mut self, name: &str) -> u32 {
        self.cluster.find_node(name).unwrap_or_else(|| {
            self.cluster.nodes.push(TestNode::new(name, self.cluster.now));
            self.cluster.nodes.len() as u32 - 1
        })
    }

    #[track_caller]
    pub(super) fn plan_id(&self, name: &str) -> u32 {
        let Some(id) = self.cluster.find_plan(name) else {
            panic!("there is no Plan {name}; make it with World::plan")
        };
        id
    }

    #[track_caller]
    pub(super) fn node_id(&self, name: &str) -> u32 {
        let Some(id) = self.cluster.find_node(name) else {
            panic!("there is no node {name}; make it with World::node")
        };
        id
    }

    #[track_caller]
    pub(super) fn slot_id(&self, plan: &str, node: &str) -> u32 {
        let found = self.cluster.find_slot(self.plan_id(plan), self.node_id(node));
        let Some(id) = found else { panic!("{plan} has no slot on {node}; grant one with World::start") };
        id
    }
}
