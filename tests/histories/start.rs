//! The cluster that a history starts from.

use serde_json::{Value, json};
use usher::facts::{JobFacts, JobPod, JobState, NodeFacts, Step, Text, Timestamp, WorkloadRef};
use usher::job::Settings;
use usher::plan::{self, Plan};
use usher::simulate::world::{Actor, Behaviour, Rule, Workload, World};
use usher::simulate::{SECOND, SeededRandom, Setup};

use crate::history::Stock;

pub const PLANS: [&str; 3] = ["os", "k3s", "keys"];
pub const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];
/// These two can never run, and must stop no other.
pub const HELD_PLAN: &str = "held";
pub const INVALID_PLAN: &str = "invalid";
/// Its image cannot be pulled, ever.
pub const BAD_VERSION: &str = "v0";
pub const SECRET: &str = "keys";

pub fn world(dice: &mut SeededRandom, stock: &Stock) -> World {
    let mut settings = Settings::new("usher", "system-upgrade");
    settings.backoff_limit = dice.between(0, 2) as i32;
    settings.ttl_seconds_after_finish = dice.pick([0, 8, 60, 900]).unwrap();
    settings.active_deadline_seconds = dice.pick([90, 600]).unwrap();
    if dice.percent(20) {
        settings.pod_replacement_policy = "Failed".into();
    }
    let mut world = World::new(settings, Setup::USUAL_START, dice.roll());
    world.lag = dice.pick([0, 0, 50, 3 * SECOND]).unwrap();
    world.set_secret(SECRET, Some("first".into()));
    let (nodes, plans) = (dice.pick([1, 2, 2, 3, 3, 4]).unwrap(), dice.pick([1, 1, 1, 2, 2, 3]).unwrap());
    NODES[..nodes].iter().for_each(|name| world.add_node(node(name, dice)));
    PLANS[..plans].iter().for_each(|name| world.apply_plan(plan(name, dice)));
    if dice.percent(10) {
        world.set_policy(stock.broken_for_one.name(), Some(stock.broken_for_one.clone()));
        world.apply_plan(plan(HELD_PLAN, dice));
        world.apply_plan(plan(INVALID_PLAN, dice));
        world.edit_plan(INVALID_PLAN, |plan| plan.spec.upgrade = None);
    }
    if dice.percent(50) {
        world.add_workload(workload(dice, nodes as u32));
    }
    world.rules = rules(dice, nodes);
    if dice.percent(8) {
        take_over(&mut world);
    }
    world.happenings.clear();
    world
}

pub fn node(name: &str, dice: &mut SeededRandom) -> NodeFacts {
    let pool = if dice.percent(80) { "x" } else { "y" };
    let labels = [("kubernetes.io/hostname", name), ("pool", pool)].into_iter().collect();
    NodeFacts { name: name.into(), labels, unschedulable: dice.percent(10), ..NodeFacts::default() }
}

pub fn plan(name: &str, dice: &mut SeededRandom) -> Plan {
    let mut spec = json!({
        "version": if dice.percent(5) { BAD_VERSION } else { "v1" },
        "concurrency": dice.pick([1, 1, 2]),
        "exclusive": dice.percent(50),
        "nodeSelector": if dice.percent(50) { json!({}) } else { json!({"matchLabels": {"pool": "x"}}) },
        "upgrade": {"image": "example.org/upgrade"},
    });
    let options = [
        (40, "cordon", json!(true)),
        (35, "drain", json!({})),
        (25, "prepare", json!({"image": "example.org/prepare"})),
        (20, "postCompleteDelay", json!("20s")),
        (20, "secrets", json!([{"name": SECRET}])),
        (15, "jobActiveDeadlineSecs", json!(0)),
    ];
    options.into_iter().filter(|(chance, ..)| dice.percent(*chance)).for_each(|(_, key, value)| spec[key] = value);
    from_json(json!({"metadata": {"name": name}, "spec": spec}))
}

pub fn from_json(plan: Value) -> Plan {
    serde_json::from_value(plan).expect("a Plan")
}

/// What a node's label has to be in the end.
pub fn hash(world: &World, plan: &Plan) -> String {
    let secrets = plan.spec.hashed_secrets().filter_map(|name| world.secrets.get(name)).map(|hash| &**hash);
    plan::hash(&plan::munge_version(&plan.spec.version), &plan::hash_input(plan), secrets)
}

pub fn workload(dice: &mut SeededRandom, replicas: u32) -> Workload {
    let kind = dice.pick(["Deployment", "StatefulSet"]).unwrap().into();
    Workload {
        id: WorkloadRef { api_version: "apps/v1".into(), kind, namespace: "default".into(), name: "db".into() },
        replicas,
        labels: Default::default(),
        nodes: Vec::new(),
        node_selector: Default::default(),
        ready_after: dice.between(0, 15) * SECOND,
        stops_after: dice.between(0, 10) * SECOND,
        empty_dir: false,
        requests: Default::default(),
        max_unavailable: (replicas > 1 && dice.percent(50)).then_some(1),
    }
}

/// The first two stay once it is calm.
pub fn rules(dice: &mut SeededRandom, nodes: usize) -> Vec<Rule> {
    let (takes, lingers) = (Some(dice.between(1, 30) * SECOND), Some(dice.pick([0, 20 * SECOND]).unwrap()));
    let bad = Behaviour { image_missing: true, ..Behaviour::default() };
    let mut rules = vec![
        Rule { does: Behaviour { takes, lingers, ..Behaviour::default() }, ..Rule::default() },
        Rule { version: Some(BAD_VERSION.into()), does: bad, ..Rule::default() },
    ];
    for _ in 0..dice.between(0, 3) {
        let (mut does, what) = (Behaviour::default(), dice.between(0, 4));
        match what {
            0 | 1 => does.fails = Some((1, "disk full".into())),
            2 => does.reboots = Some(dice.between(10, 90) * SECOND),
            3 => (does.reboots, does.reboot_delay) = (Some(60 * SECOND), Some(dice.between(0, 20) * SECOND)),
            _ => does.takes = Some(200 * SECOND),
        }
        let node = dice.pick(&NODES[..nodes]).map(|name| Text::from(*name));
        let (prepare, times) = (what < 2 && dice.percent(25), dice.pick([Some(1), Some(3), None]).unwrap());
        rules.push(Rule {
            node,
            step: if prepare { Step::Prepare } else { Step::Upgrade },
            times,
            does,
            ..Rule::default()
        });
    }
    rules
}

/// system-upgrade-controller has left a Job running on the first node.
fn take_over(world: &mut World) {
    let (name, node) = (Text::from(PLANS[0]), Text::from(NODES[0]));
    world.edit_plan(&name, |plan| plan.status.get_or_insert_default().applying = vec![node.to_string()]);
    let (plan, facts) = world.plans[&name].clone();
    if plan.spec.version == BAD_VERSION {
        return;
    }
    let cordons = plan.spec.cordons() && !world.nodes[&node].object.unschedulable;
    world.edit_node(Actor::Kubernetes, &node, |node| node.unschedulable |= cordons);
    let job = JobFacts {
        began: None,
        deadline: None,
        hold: None,
        name: "apply-by-suc".into(),
        uid: "suc-job".into(),
        resource_version: Text::default(),
        stamp: None,
        plan: name.clone(),
        node: node.clone(),
        version: plan.spec.version.as_str().into(),
        hash: hash(world, &plan).into(),
        state: JobState::Running,
        created: world.start,
        cordons,
        has_ttl: true,
        has_owner: true,
        deleting: false,
        active: 1,
        pods_counted: 1,
    };
    let (uid, job_uid, created) = ("suc-pod".into(), job.uid.clone(), Timestamp::UNIX_EPOCH);
    let pod = JobPod { uid, job_uid, plan: name, node, created, upgrade_started: true, ..JobPod::default() };
    world.add_job(job, facts.spec.clone(), &[pod]);
}
