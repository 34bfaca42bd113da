//! The fleet, Plans and versions that a history starts from. Most fleets are small, which is where most faults show.

use serde_json::{Value, json};
use usher::facts::{NodeFacts, Text};
use usher::job::Settings;
use usher::plan::{munge_version, names};
use usher::simulate::world::{Behaviour, Death, Rule, World};
use usher::simulate::{SECOND, SeededRandom, Setup};

use crate::mix::{CONTROL_PLANE, KUBELET};
use crate::start::{self, SECRET};

pub const ETCD: &str = "node-role.kubernetes.io/etcd";
/// A Plan may select it, and turn it off on the nodes that it has done.
pub const NEEDS_UPGRADE: &str = "needs-upgrade";
pub const WORKLOADS: [&str; 2] = ["db", "web"];

/// The versions that a kind of Plan is given.
pub struct Versions {
    pub good: [&'static str; 2],
    /// Its script exits 0, and the node dies.
    pub deadly: &'static str,
    pub failing: &'static str,
    /// What the operator turns to once it is calm.
    pub mended: &'static str,
}

pub const OS: Versions = Versions { good: ["v1", "v2"], deadly: "v3-deadly", failing: "v4-failing", mended: "v5" };
pub const K3S: Versions = Versions {
    good: ["v1.34.1+k3s1", "v1.33.6+k3s1"],
    deadly: "v1.34.3+k3s1",
    failing: "v1.34.4+k3s1",
    mended: "v1.34.9+k3s1",
};
pub const OUT_OF_REACH: [&str; 2] = ["v1.36.0+k3s1", "v1.32.9+k3s1"];

pub fn world(dice: &mut SeededRandom, is_routine: bool) -> World {
    let mut settings = Settings::new("usher", "system-upgrade");
    settings.backoff_limit = dice.between(0, 2) as i32;
    settings.ttl_seconds_after_finish = dice.pick([8, 60, 900]).unwrap();
    let mut world = World::new(settings, Setup::USUAL_START, dice.roll());
    let size = match dice.between(0, 99) {
        _ if is_routine => dice.between(3, 5),
        0..4 => 1,
        4..88 => dice.between(2, 4),
        88..98 => dice.between(5, 8),
        98 => dice.between(9, 29),
        _ => 30,
    };
    let servers = if is_routine { 0 } else { dice.pick([1, 1, 2, 3, 3, 3, 5, 5]).unwrap().min(size) };
    let has_split_roles = servers > 3 && dice.percent(30);
    for at in 0..size {
        let roles = [(CONTROL_PLANE, !has_split_roles || at >= 2), (ETCD, !has_split_roles || at < 3)];
        let roles = Vec::from_iter(roles.into_iter().filter(|(_, has)| *has && at < servers).map(|(role, _)| role));
        world.add_node(node(&format!("n{at:02}"), &roles, dice));
    }
    world.set_secret(SECRET, Some("first".into()));
    let plans = if is_routine { vec![routine(dice)] } else { plans(dice, size) };
    plans.into_iter().for_each(|plan| world.apply_plan(start::from_json(plan)));
    for name in WORKLOADS.into_iter().take(dice.pick([0, 1, 1, 2]).unwrap()) {
        let replicas = dice.between(1, size.min(4)) as u32;
        let mut workload = start::workload(dice, replicas);
        (workload.id.name, workload.ready_after) = (name.into(), dice.pick([5, 20, 70]).unwrap() * SECOND);
        // One node has to fit in a routine's window.
        if is_routine {
            workload.ready_after = 5 * SECOND;
        }
        if dice.percent(30) {
            workload.nodes = world.nodes.keys().rev().take(replicas as usize).cloned().collect();
        }
        world.add_workload(workload);
    }
    world.rules = rules(dice, world.settings.backoff_limit);
    world
}

pub fn node(name: &str, roles: &[&str], dice: &mut SeededRandom) -> NodeFacts {
    let labels = [
        (names::HOSTNAME_LABEL, name),
        ("role", if roles.is_empty() { "agent" } else { "server" }),
        ("zone", dice.pick(["a", "b", "c"]).unwrap()),
        ("pool", dice.pick(["x", "y"]).unwrap()),
        (NEEDS_UPGRADE, "true"),
    ];
    let labels = labels.into_iter().chain(roles.iter().map(|role| (*role, "true"))).collect();
    NodeFacts { name: name.into(), labels, kubelet_version: KUBELET.into(), ..NodeFacts::default() }
}

pub fn versions_like(version: &str) -> Versions {
    if version.contains("k3s") { K3S } else { OS }
}

pub fn any_version(versions: &Versions, dice: &mut SeededRandom) -> &'static str {
    match dice.between(0, 99) {
        0..22 => versions.deadly,
        22..32 => versions.failing,
        32..44 if versions.mended == K3S.mended => dice.pick(OUT_OF_REACH).unwrap(),
        _ => dice.pick(versions.good).unwrap(),
    }
}

fn plans(dice: &mut SeededRandom, size: i64) -> Vec<Value> {
    let (has_os, kubernetes) = dice.pick([(true, 0), (true, 0), (false, 1), (false, 2), (true, 1), (true, 2)]).unwrap();
    let registry = dice.pick(["rancher", "registry.example.org:5000/mirror"]).unwrap();
    let image = format!("{registry}/{}-upgrade", dice.pick(["k3s", "rke2"]).unwrap());
    let version = any_version(&K3S, dice);
    let mut plans =
        Vec::from_iter(["k3s", "agents"][..kubernetes].iter().map(|name| plan(name, &image, version, size, dice)));
    if let [servers, agents] = &mut plans[..] {
        servers["spec"]["nodeSelector"] = json!({"matchLabels": {"role": "server"}});
        agents["spec"]["nodeSelector"] = json!({"matchLabels": {"role": "agent"}});
        agents["spec"]["prepare"] = json!({"image": image, "args": ["prepare", "k3s"]});
    }
    if has_os {
        let mut os = plan("os", "example.org/os", any_version(&OS, dice), size, dice);
        if dice.percent(15) {
            os["spec"]["nodeSelector"] = json!({"matchLabels": {NEEDS_UPGRADE: "true"}});
            os["spec"]["postCompleteLabels"] = json!({NEEDS_UPGRADE: "false"});
        }
        if dice.percent(20) {
            os["metadata"]["annotations"] = json!({names::ROLL_ON: "spec"});
        }
        let extras =
            [(30, "secrets", json!([{"name": SECRET}])), (15, "prepare", json!({"image": "example.org/fetch"}))];
        extras.into_iter().filter(|(chance, ..)| dice.percent(*chance)).for_each(|(_, key, it)| os["spec"][key] = it);
        plans.push(os);
    }
    plans
}

fn plan(name: &str, image: &str, version: &str, size: i64, dice: &mut SeededRandom) -> Value {
    let mut spec = json!({
        "version": version,
        "concurrency": dice.pick([1, 1, 2, 3]).unwrap() * (1 + size / 10),
        "exclusive": dice.percent(15),
        "nodeSelector": {},
        "upgrade": {"image": image},
    });
    let (opens, closes) = dice.pick([("09:00", "09:02"), ("09:01", "09:05")]).unwrap();
    let days = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
    let options = [
        (40, "cordon", json!(true)),
        (50, "drain", json!({})),
        (15, "postCompleteDelay", json!("45s")),
        (12, "window", json!({"days": days, "startTime": opens, "endTime": closes})),
    ];
    options.into_iter().filter(|(chance, ..)| dice.percent(*chance)).for_each(|(_, key, value)| spec[key] = value);
    json!({"metadata": {"name": name}, "spec": spec})
}

fn routine(dice: &mut SeededRandom) -> Value {
    let mut plan = plan("os", "example.org/os", OS.good[0], 0, dice);
    (plan["spec"]["concurrency"], plan["spec"]["window"]) = (json!(1), Value::Null);
    plan["metadata"]["annotations"] = json!({names::RUN: "day-0"});
    plan
}

/// The first stays once it is calm, and is all that a good version does.
fn rules(dice: &mut SeededRandom, backoff_limit: i32) -> Vec<Rule> {
    let mut usual = Behaviour { takes: Some(dice.between(5, 40) * SECOND), ..Behaviour::default() };
    let downtime = Some(dice.pick([20, 70, 120]).unwrap() * SECOND);
    match dice.between(0, 9) {
        // It takes a second pod to find the work done.
        0 if backoff_limit > 0 => usual.reboots = downtime,
        // It is seen not to be Ready within 90 s of the script's end, or else it is back by then.
        1..4 => (usual.reboots, usual.reboot_delay) = (downtime, Some(dice.between(3, 30) * SECOND)),
        _ => {}
    }
    let death = (dice.pick([0, 4, 25, 100]).unwrap() * SECOND, dice.pick([Death::Silent, Death::NotReady]).unwrap());
    let deadly = Behaviour { kills: Some(death), ..Behaviour::default() };
    let failing = Behaviour { fails: Some((1, "disk full".into())), ..Behaviour::default() };
    let of = |version, does: &Behaviour| Rule {
        version: Some(Text::from(munge_version(version))),
        does: does.clone(),
        ..Rule::default()
    };
    let bad = [OS, K3S].map(|versions| [of(versions.deadly, &deadly), of(versions.failing, &failing)]);
    [Rule { does: usual, ..Rule::default() }].into_iter().chain(bad.into_iter().flatten()).collect()
}
