//! The past of the pretend cluster: its machines, what ran on them, and which Plans and policies there were.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::{Map, Value};
use usher::facts::{JobFacts, NodeFacts, PlanFacts, Text, WorkloadRef};
use usher::plan::names;
use usher::simulate::Millis;
use usher::simulate::world::{Actor, Happening, RunResult, World};

use super::RELEASE;
use super::timeline::Timeline;

#[derive(Default)]
pub struct Record {
    /// A re-created Node is another machine.
    pub machines: Vec<Machine>,
    /// One for each Job that started `upgrade` on a machine, oldest first.
    pub upgrades: Vec<Upgrade>,
    /// As each last was, also while it is deleted.
    pub plans: BTreeMap<Text, Arc<PlanFacts>>,
    /// How many are ready, and how many are wanted.
    pub workloads: HashMap<WorkloadRef, Timeline<(u32, u32)>>,
    /// By Job, the machine that had its node's name when it was made.
    made_for: HashMap<Text, usize>,
    /// By stock name.
    policies: HashMap<String, Policy>,
}

pub struct Machine {
    pub node: Arc<NodeFacts>,
    pub added: Millis,
    pub deleted: Option<Millis>,
    /// As its Node shows it. A new boot ID is a break in it.
    pub ready: Timeline<bool>,
    /// It is Ready and its kubelet runs.
    pub alive: Timeline<bool>,
    /// By annotation and Plan, the last moment at which a person's request stood on it.
    requests: HashMap<(&'static str, String), Millis>,
}

pub struct Upgrade {
    pub plan: Text,
    pub machine: usize,
    pub job: Text,
    pub target: Target,
    /// A digest of what the Job ran.
    pub content: Text,
    pub started: Millis,
    /// Of its last container.
    pub ended: Option<(Millis, RunResult)>,
    /// Its Job was made for an earlier Node of that name, and Kubernetes ran it again before usher could delete it.
    pub is_stray: bool,
    pub killed_its_node: bool,
    /// When the node was labelled done.
    pub done: Option<Millis>,
    pub skipped: bool,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub hash: Text,
    pub run: Option<Text>,
    /// Under `roll-on: spec` only.
    content: Option<Text>,
}

#[derive(Default)]
struct Policy {
    config: Map<String, Value>,
    /// Every name that it has had.
    names: Vec<Text>,
    /// It is installed under some name, or the Plans require it.
    binds: Timeline<bool>,
}

impl Target {
    pub fn of(record: &Record, job: &JobFacts) -> Self {
        let stamped = &job.stamp.as_ref().expect("usher made every Job").target;
        let content = stamped.content.clone().filter(|_| record.plans[&job.plan].rolls_on_spec());
        Self { hash: job.hash.clone(), run: stamped.run.clone(), content }
    }

    /// To remove a run token asks for nothing new.
    pub fn covers(&self, wanted: &Self) -> bool {
        self.hash == wanted.hash && self.content == wanted.content && (wanted.run.is_none() || self.run == wanted.run)
    }
}

impl Machine {
    pub fn was_asked(&self, request: &'static str, plan: &str, since: Millis) -> bool {
        self.requests.get(&(request, plan.to_owned())).is_some_and(|&until| until >= since)
    }

    fn show(&mut self, world: &World, node: &Arc<NodeFacts>) {
        let now = world.now;
        let is_new_boot = node.boot_id != self.node.boot_id;
        if is_new_boot {
            self.ready.set(now, false);
        }
        self.ready.set(now, node.is_ready());
        self.alive.set(now, node.is_ready() && world.nodes.get(&node.name).is_some_and(|node| node.is_up));
        for request in [names::SKIP, RELEASE] {
            for (node, until) in [(&self.node, now), (node, Millis::MAX)] {
                self.requests.extend(node.annotations.list(request).map(|plan| ((request, plan.to_owned()), until)));
            }
        }
        self.node = node.clone();
    }
}

impl Upgrade {
    pub fn succeeded(&self) -> Option<Millis> {
        self.ended.filter(|(_, result)| *result == RunResult::Succeeded).map(|(at, _)| at)
    }
}

impl Record {
    pub fn machine(&self, node: &str) -> Option<usize> {
        self.machines.iter().rposition(|machine| *machine.node.name == *node && machine.deleted.is_none())
    }

    /// The last that a Plan ran on a machine.
    pub fn upgrade(&self, plan: &str, machine: usize) -> Option<&Upgrade> {
        self.upgrades.iter().rfind(|upgrade| upgrade.machine == machine && *upgrade.plan == *plan)
    }

    /// The machines that have not been deleted, with their positions.
    pub fn fleet(&self) -> impl Iterator<Item = (usize, &Machine)> {
        self.machines.iter().enumerate().filter(|(_, machine)| machine.deleted.is_none())
    }

    /// Whether a person has ended the waits for a node, by a skip or a release.
    pub fn is_let_go(&self, upgrade: &Upgrade) -> bool {
        let machine = &self.machines[upgrade.machine];
        [names::SKIP, RELEASE].into_iter().any(|request| machine.was_asked(request, &upgrade.plan, upgrade.started))
    }

    /// A stock policy's settings, unless a person has lifted it at some moment since.
    pub fn policy(&self, stock: &str, since: Millis) -> Option<&Map<String, Value>> {
        let policy = self.policies.get(stock)?;
        policy.binds.since(since).all(|&binds| binds).then_some(&policy.config)
    }

    /// A stock policy's settings, if it has ever been installed.
    pub fn config(&self, stock: &str) -> Option<&Map<String, Value>> {
        self.policies.get(stock).map(|policy| &policy.config)
    }

    /// The Plans that a write says are done on a node. A rerun leaves the label as it is, and shows only in the mark.
    pub fn plans_done<'a>(&'a self, before: &NodeFacts, after: &NodeFacts) -> Vec<&'a str> {
        let is_done = |plan: &&str| {
            let label = names::done_label(plan);
            after.labels.get(&label).is_some_and(|hash| before.labels.get(&label) != Some(hash))
                || new_outcome(plan, before, after) == "done"
        };
        self.plans.keys().map(|plan| &**plan).filter(is_done).collect()
    }

    pub fn follow(&mut self, world: &World, happening: &Happening) {
        let now = world.now;
        match happening {
            Happening::NodeAdded(name) => {
                let node = &world.nodes[name].object;
                let (ready, alive, requests) = Default::default();
                let mut machine = Machine { node: node.clone(), added: now, deleted: None, ready, alive, requests };
                machine.show(world, node);
                self.machines.push(machine);
            }
            Happening::NodeDeleted(name) => self.edit_machine(name, |machine| machine.deleted = Some(now)),
            Happening::Rebooting(name) => self.edit_machine(name, |machine| machine.alive.set(now, false)),
            Happening::Node { by, before, after } => {
                self.edit_machine(&after.name, |machine| machine.show(world, after));
                if matches!(by, Actor::Usher(_)) {
                    self.follow_outcomes(now, before, after);
                }
            }
            Happening::JobCreated(_, uid) => {
                self.made_for.extend(self.machine(&world.jobs[uid].facts.node).map(|machine| (uid.clone(), machine)));
            }
            &Happening::Started(run) if world.runs[run].container == "upgrade" => {
                let (job, Some(machine)) =
                    (&world.jobs[&world.runs[run].job].facts, self.machine(&world.runs[run].node))
                else {
                    return;
                };
                self.upgrades.retain(|upgrade| upgrade.job != job.uid || upgrade.machine != machine);
                self.upgrades.push(Upgrade {
                    plan: job.plan.clone(),
                    machine,
                    job: job.uid.clone(),
                    target: Target::of(self, job),
                    content: world.jobs[&job.uid].spec.content.clone(),
                    started: now,
                    ended: None,
                    is_stray: self.made_for.get(&job.uid) != Some(&machine),
                    killed_its_node: false,
                    done: None,
                    skipped: false,
                });
            }
            &Happening::Ended(run) | &Happening::Killed(run) if world.runs[run].container == "upgrade" => {
                let run = &world.runs[run];
                let Some(upgrade) = self.upgrades.iter_mut().rfind(|upgrade| upgrade.job == run.job) else { return };
                upgrade.ended = run.end;
                upgrade.killed_its_node |= matches!(happening, Happening::Killed(_));
            }
            Happening::Readiness { workload, ready, desired } => {
                self.workloads.entry(workload.clone()).or_default().set(now, (*ready, *desired));
            }
            Happening::Plan(name) | Happening::Policy(name) => {
                self.plans.extend(world.plans.get(name).map(|(_, plan)| (name.clone(), plan.clone())));
                self.follow_policies(world);
            }
            _ => {}
        }
    }

    fn edit_machine(&mut self, node: &str, edit: impl FnOnce(&mut Machine)) {
        if let Some(at) = self.machine(node) {
            edit(&mut self.machines[at]);
        }
    }

    fn follow_outcomes(&mut self, now: Millis, before: &NodeFacts, after: &NodeFacts) {
        let done = Vec::from_iter(self.plans_done(before, after).into_iter().map(Text::from));
        let machine = self.machine(&after.name);
        for plan in self.plans.keys() {
            let last = self.upgrades.iter_mut().rfind(|it| Some(it.machine) == machine && it.plan == *plan);
            let Some(upgrade) = last else { continue };
            upgrade.done = upgrade.done.or(done.contains(plan).then_some(now));
            upgrade.skipped |= new_outcome(plan, before, after) == "skipped";
        }
    }

    /// Every Plan of a history requires the same policies.
    fn follow_policies(&mut self, world: &World) {
        for (name, loaded) in &world.policies {
            let manifest = loaded.manifest();
            let policy = self.policies.entry(manifest.stock.clone().unwrap_or_default()).or_default();
            if !policy.names.contains(name) {
                policy.config = manifest.config.clone();
                policy.names.push(name.clone());
            }
        }
        let is_required =
            |name: &str| self.plans.values().any(|plan| plan.annotations.list(names::REQUIRES).any(|it| it == name));
        for policy in self.policies.values_mut() {
            policy
                .binds
                .set(world.now, policy.names.iter().any(|it| world.policies.contains_key(it) || is_required(it)));
        }
    }
}

/// The last outcome that a node's mark shows for a Plan, or null.
pub fn last_outcome(plan: &str, node: &NodeFacts) -> Value {
    let mark = node.annotations.get(&names::mark_annotation(plan));
    mark.and_then(|mark| serde_json::from_str::<Value>(mark).ok())
        .map(|mut mark| mark["last"].take())
        .unwrap_or_default()
}

fn new_outcome(plan: &str, before: &NodeFacts, after: &NodeFacts) -> Value {
    let (before, mut after) = (last_outcome(plan, before), last_outcome(plan, after));
    if before["at"] == after["at"] { Value::Null } else { after["outcome"].take() }
}
