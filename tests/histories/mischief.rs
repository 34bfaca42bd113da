//! What people and machines do to a cluster at the worst moment, and what an operator does about it afterwards.

use std::sync::Arc;

use serde_json::Value;
use usher::facts::{JobFacts, NodeFacts, Taint, Text};
use usher::plan::{Plan, names};
use usher::simulate::world::{Actor, World};
use usher::simulate::{MINUTE, SECOND, SeededRandom};

use crate::faults::LONGEST_DELAY;
use crate::history::{Play, Stock};
use crate::start::{self, BAD_VERSION, NODES, PLANS, SECRET};

const TAINT: &str = "example.org/fenced";

pub struct People<'a> {
    pub dice: SeededRandom,
    controllers: usize,
    stock: &'a Stock,
    /// An earlier ledger, as a backup would have it.
    backup: Option<Arc<str>>,
}

impl<'a> People<'a> {
    pub fn new(dice: SeededRandom, controllers: usize, stock: &'a Stock) -> Self {
        Self { dice, controllers, stock, backup: None }
    }

    pub fn interfere(&mut self, play: &mut Play<'_>) {
        let world = &mut play.simulation.world;
        // A node that holds a slot is where it matters.
        let holders = play.checker.slots().iter().map(|slot| (slot.plan.clone(), slot.node.clone()));
        let any = (Text::from(self.dice.pick(PLANS).unwrap()), Text::from(self.dice.pick(NODES).unwrap()));
        let (plan, node) = self.dice.pick(holders).filter(|_| self.dice.percent(75)).unwrap_or(any);
        let what = match self.dice.between(0, 99) {
            0..28 => self.with_plan(world, &plan),
            28..60 => self.with_node(world, &plan, &node),
            60..70 => self.with_job(world, &node),
            70..80 => self.with_ledger(world),
            80..83 => {
                let broken = (!world.policies.contains_key("broken")).then(|| self.stock.broken.clone());
                world.set_policy("broken", broken);
                "edit: a policy breaks or is removed"
            }
            _ => self.with_controller(play),
        };
        play.checker.trace(&play.simulation.world, format_args!("{what} ({plan}, {node})"));
        play.totals.add(what, 1);
        self.backup =
            self.backup.take().filter(|_| self.dice.percent(50)).or(play.simulation.world.ledger.json.clone());
    }

    /// Mends all that no controller could: it says nothing of slots, Jobs or usher's cordons.
    pub fn make_amends(&mut self, play: &mut Play<'_>) {
        (0..self.controllers).for_each(|controller| play.simulation.set_clock(controller, 0));
        let world = &mut play.simulation.world;
        world.lag = 0;
        world.rules.truncate(2);
        world.set_policy("broken", None);
        if !world.secrets.contains_key(SECRET) {
            world.set_secret(SECRET, Some("first".into()));
        }
        if !play.checker.ledger_is_readable() {
            world.store_ledger(Actor::Person, None);
        }
        for name in PLANS {
            world.edit_plan(name, |plan| {
                annotate(plan, names::PAUSED, None);
                plan.spec.post_complete_delay.take_if(|delay| delay == "soon");
                if plan.spec.version == BAD_VERSION {
                    plan.spec.version = "v3".into();
                }
            });
        }
        for name in NODES {
            world.set_ready(name, true);
            world.edit_node(Actor::Person, name, |node| node.taints.retain(|taint| &*taint.key != TAINT));
        }
        // With a node gone or cordoned, a disruption budget might never allow another eviction.
        world.edit_workload("db", Some(1), None);
    }

    pub fn retry_failed_nodes(&self, play: &mut Play<'_>) {
        for slot in play.checker.slots().iter().filter(|slot| slot.phase == "failed") {
            play.simulation.world.edit_node(Actor::Person, &slot.node, |node| ask(node, names::RETRY, &slot.plan));
        }
    }

    /// With every node cordoned, and one by a person, an evicted pod has nowhere to go. The status gives the way out.
    pub fn release_hopeless_nodes(&self, play: &mut Play<'_>) {
        let world = &mut play.simulation.world;
        let nodes = || world.nodes.values().map(|node| &node.object);
        if !nodes().all(|node| node.unschedulable) || nodes().all(|node| node.annotations.get(names::CORDON).is_some())
        {
            return;
        }
        for report in &play.checker.reports {
            for node in NODES {
                let command = format!("`usher release {} {node}`", report.name);
                if report.waits.iter().any(|wait| wait.reason.text.contains(&command)) {
                    world.edit_node(Actor::Person, node, |node| ask(node, names::RELEASE, &report.name));
                }
            }
        }
    }

    /// Only those that a Plan's status asks a person to delete, and those that cannot run and have no Plan to say so.
    pub fn delete_stuck_jobs(&self, play: &mut Play<'_>) {
        let waits = play.checker.reports.iter().flat_map(|report| &report.waits);
        let remedies = Vec::from_iter(waits.filter_map(|wait| wait.reason.person.as_deref()));
        let world = &mut play.simulation.world;
        let is_stuck = |job: &&JobFacts| {
            let cannot_run = world.pods.values().any(|pod| pod.facts.job_uid == job.uid && pod.facts.trouble.is_some());
            remedies.iter().any(|remedy| remedy.starts_with(&format!("delete Job {}:", job.name)))
                || (cannot_run && !job.is_finished() && !world.plans.contains_key(&job.plan))
        };
        let stuck =
            Vec::from_iter(world.jobs.values().map(|job| &job.facts).filter(is_stuck).map(|job| job.uid.clone()));
        stuck.iter().for_each(|uid| world.delete_job(Actor::Person, uid));
    }

    fn with_plan(&mut self, world: &mut World, name: &str) -> &'static str {
        let Some(mut plan) = world.plans.get(name).map(|(plan, _)| plan.clone()) else {
            world.apply_plan(start::plan(name, &mut self.dice));
            return "edit: a Plan is created";
        };
        let (spec, word) = (&mut plan.spec, self.dice.pick(["1", "2", "3"]).unwrap());
        let what = match self.dice.between(0, 13) {
            0..3 => {
                spec.version = self.dice.pick([BAD_VERSION, "v1", "v1", "v2", "v2"]).unwrap().into();
                "edit: a Plan's version"
            }
            3 => {
                spec.upgrade.iter_mut().for_each(|upgrade| upgrade.args = vec![word.into()]);
                let rolls = self.dice.percent(50).then_some("spec");
                annotate(&mut plan, names::ROLL_ON, rolls);
                "edit: what a Plan runs"
            }
            4 => {
                let (version, exclusive) = (spec.version.clone(), spec.exclusive);
                *spec = usher::plan::PlanSpec { version, exclusive, ..start::plan(name, &mut self.dice).spec };
                "edit: all of a Plan's spec"
            }
            5 => {
                let token = self.dice.pick([None, Some(word), Some(word), Some("$(PLAN_UID)")]).unwrap();
                annotate(&mut plan, names::RUN, token);
                "edit: a Plan's run token"
            }
            6..9 => {
                let is_paused = plan.metadata.annotations.iter().any(|all| all.contains_key(names::PAUSED));
                annotate(&mut plan, names::PAUSED, (!is_paused).then_some("to look"));
                "edit: a Plan is paused or resumed"
            }
            9 => {
                spec.post_complete_delay = spec.post_complete_delay.take().xor(Some("soon".into()));
                "edit: a Plan turns invalid or is mended"
            }
            10 => {
                world.set_secret(SECRET, self.dice.pick([None, Some("first"), Some(word)]).unwrap().map(Text::from));
                return "edit: a Secret changes or is deleted";
            }
            11 => {
                world.delete_plan(name);
                (plan.metadata.uid, plan.status) = (None, None);
                "edit: a Plan is re-created"
            }
            _ => {
                world.delete_plan(name);
                return "edit: a Plan is deleted";
            }
        };
        world.apply_plan(plan);
        what
    }

    fn with_node(&mut self, world: &mut World, plan: &str, name: &str) -> &'static str {
        let Some(mut node) = world.nodes.get(name).map(|node| (*node.object).clone()) else {
            world.add_node(start::node(name, &mut self.dice));
            return "edit: a node joins";
        };
        let what = match self.dice.between(0, 15) {
            0 | 1 => {
                node.unschedulable ^= true;
                "edit: a node is cordoned or uncordoned"
            }
            2 | 3 => {
                ask(&mut node, names::RETRY, plan);
                "edit: a retry is asked for"
            }
            4 => {
                ask(&mut node, names::SKIP, plan);
                "edit: a skip is asked for"
            }
            5 | 6 => {
                let value = self.dice.pick([None, Some("again"), Some(names::DISABLED)]).unwrap();
                node.labels = node.labels.with(&names::done_label(plan), value);
                "edit: a node's done label"
            }
            7 => {
                node.labels = node.labels.with("pool", self.dice.pick(["x", "y"]));
                "edit: a node's other labels"
            }
            8 => {
                node.taints.push(Taint { key: TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() });
                "edit: a node is tainted"
            }
            9 | 10 => "a heartbeat",
            11 | 12 => {
                world.reboot(name, self.dice.pick([20 * SECOND, 70 * SECOND, 7 * MINUTE]).unwrap());
                return "fault: a node reboots";
            }
            13 => {
                world.set_ready(name, !node.is_ready());
                return "fault: a node's readiness changes";
            }
            14 => {
                world.add_node(start::node(name, &mut self.dice));
                return "edit: a node is re-created";
            }
            _ => {
                world.delete_node(name);
                return "edit: a node is deleted";
            }
        };
        world.edit_node(Actor::Person, name, |stored| {
            *stored = NodeFacts { resource_version: stored.resource_version.clone(), ..node }
        });
        what
    }

    fn with_job(&mut self, world: &mut World, node: &Text) -> &'static str {
        if self.dice.percent(70) {
            let jobs = world.jobs.values().filter(|job| job.facts.node == *node).map(|job| job.facts.uid.clone());
            self.dice.pick(jobs).inspect(|uid| world.delete_job(Actor::Person, uid));
            return "edit: a Job is deleted";
        }
        let pods = world.pods.values().filter(|pod| pod.facts.node == *node).map(|pod| pod.facts.uid.clone());
        self.dice.pick(pods).inspect(|uid| world.delete_pod(Actor::Person, uid));
        "edit: a Job's pod is deleted"
    }

    fn with_ledger(&mut self, world: &mut World) -> &'static str {
        let mut ledger: Value =
            world.ledger.json.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let (json, what) = match self.dice.between(0, 9) {
            0..5 => (None, "edit: the ledger is deleted"),
            5 => (world.ledger.json.clone(), "edit: the ledger is touched"),
            6 => (Some("{".into()), "edit: the ledger is damaged"),
            7 => (Some(r#"{"format": 99}"#.into()), "edit: the ledger is of a newer format"),
            8 => (self.backup.clone(), "edit: an older ledger is restored"),
            _ => {
                ledger.get_mut("slots").and_then(Value::as_array_mut).map(Vec::pop);
                (Some(ledger.to_string().into()), "edit: a slot is cut out of the ledger")
            }
        };
        world.store_ledger(Actor::Person, json);
        what
    }

    fn with_controller(&mut self, play: &mut Play<'_>) -> &'static str {
        let controller = self.dice.pick(0..self.controllers).unwrap();
        match self.dice.between(0, 4) {
            0 | 1 => {
                play.simulation.freeze(controller, self.dice.between(SECOND, LONGEST_DELAY));
                "fault: a controller freezes"
            }
            2 | 3 => {
                play.simulation.restart(controller, self.dice.between(0, LONGEST_DELAY));
                "fault: a controller is killed"
            }
            _ => {
                play.simulation.set_clock(controller, self.dice.between(-60 * MINUTE, 60 * MINUTE));
                "fault: a clock jumps"
            }
        }
    }
}

pub fn annotate(plan: &mut Plan, key: &str, value: Option<&str>) {
    let all = plan.metadata.annotations.get_or_insert_default();
    match value {
        Some(value) => all.insert(key.into(), value.into()),
        None => all.remove(key),
    };
}

pub fn ask(node: &mut NodeFacts, request: &str, plan: &str) {
    let plans = Vec::from_iter(node.annotations.list(request).filter(|named| *named != plan).chain([plan]));
    node.annotations = node.annotations.with(request, Some(&plans.join(",")));
}
