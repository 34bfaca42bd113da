//! A random fleet under a random mix of the stock policies. It has to end, or be stuck for a reason that was put there.

use serde_json::{Value, json};
use usher::facts::{Availability, NodeFacts, Reading};
use usher::job::Settings;
use usher::plan::names;
use usher::rollout::PlanReport;
use usher::simulate::world::{Actor, World};
use usher::simulate::{MINUTE, SECOND, SeededRandom, Setup, Simulation};

use crate::checker::{Promises, Verdict, ensure};
use crate::faults::{Faults, LONGEST_DELAY};
use crate::history::{History, Play, ROUND, Stock, Totals};
use crate::planted::Bug;
use crate::start::{self, PLANS};

pub const STOCK: [&str; 13] = [
    "one-at-a-time",
    "sequence",
    "finish-first",
    "settle",
    "lanes",
    "failures",
    "budget",
    "canary",
    "calendar",
    "approval",
    "gate",
    "skew",
    "cel",
];
pub const KUBELET: &str = "v1.33.4+k3s1";
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const TOO_NEW: &str = "v1.35.0+k3s1";
/// Longer than the calendar is ever closed.
const IDLE_ROUNDS: u32 = 15;

pub fn play(history: History, stock: &Stock, totals: &mut Totals) -> Verdict {
    let mut dice = SeededRandom::new(history.seed);
    let mut world = world(&mut dice);
    let plans = Vec::from_iter(PLANS.into_iter().filter(|name| world.plans.contains_key(*name)));
    let mut faults = Faults::new(SeededRandom::new(dice.roll()), None);
    faults.whim = None;
    // With no faults the controller knows all at once, and the promises about health and time can be held to the second.
    let mut promises = Promises::default();
    promises.is_exact = dice.percent(50);
    if promises.is_exact {
        faults.calm_down();
    } else {
        world.lag = dice.pick([0, 2 * SECOND]).unwrap();
    }
    let share = dice.pick([15, 30, 60]).unwrap();
    for name in STOCK {
        let (is_chosen, config) = (dice.percent(share), config(name, &plans, &mut dice));
        let is_left_out = history.bug == Some(Bug::LeavesOut(name));
        if is_chosen && history.bug.is_none() {
            world.set_policy(name, Some(stock.policy(name, &config)));
            totals.add(name, 1);
        }
        // Without this one there are only fewer retries, which breaks no limit.
        if is_left_out && name == "failures" {
            world.set_policy(name, Some(stock.policy(name, &json!({"retries": 9, "backoff": "1s"}))));
        }
        promises.configs.extend((is_left_out || (is_chosen && history.bug.is_none())).then_some((name, config)));
    }
    set_errors(&mut world, dice.between(0, 1));

    let mut play = Play::new(Simulation::new(world, stock.standard.clone(), faults), totals, history.traces);
    play.checker.trace(&play.simulation.world, format_args!("{:?}", promises.configs));
    play.checker.promises = promises;
    play.simulation.restart(0, 0);
    for _ in 0..dice.between(1, 6) {
        play.until(play.simulation.world.now + dice.between(0, 2 * MINUTE))?;
        disturb(&mut play, &plans, &mut dice);
        play.check()?;
    }

    play.simulation.surroundings().calm_down();
    let world = &mut play.simulation.world;
    world.lag = 0;
    Vec::from_iter(world.nodes.keys().cloned()).iter().for_each(|node| world.set_ready(node, true));
    set_errors(world, 0);
    play.until(play.simulation.world.now + 2 * LONGEST_DELAY)?;
    play.checker.is_calm = true;
    let (mut idle, mut ended) = (0, Ok(()));
    while idle < IDLE_ROUNDS {
        let runs = play.simulation.world.runs.len();
        approve(&mut play.simulation.world);
        answer_failures(&mut play, idle);
        play.until(play.simulation.world.now + ROUND)?;
        play.simulation.world.rules.truncate(2);
        ended = play.checker.has_ended(&play.simulation.world);
        idle =
            if ended.is_ok() { IDLE_ROUNDS } else { (idle + 1) * u32::from(play.simulation.world.runs.len() == runs) };
    }
    play.add_up();
    let Err(unfinished) = ended else {
        play.totals.add("mixes that end", 1);
        return Ok(());
    };
    let causes = planted_causes(&play);
    let reports = &play.checker.reports;
    let mut stuck = reports.iter().filter(|report| !report.complete).peekable();
    let is_true = stuck.peek().is_some() && stuck.all(|report| names_a_cause(report, reports, &causes, reports.len()));
    ensure!(is_true, "it ends, or is stuck for a true reason", "{unfinished}; a Plan names none of {causes:?}");
    play.totals.add("mixes stuck for a true reason", 1);
    Ok(())
}

fn world(dice: &mut SeededRandom) -> World {
    let mut world = World::new(Settings::new("usher", "system-upgrade"), Setup::USUAL_START, dice.roll());
    let (nodes, servers) = (dice.between(2, 9) as usize, dice.pick([1, 1, 3]).unwrap());
    for at in 0..nodes {
        let name = start::NODES.get(at).map_or(format!("n{at}"), |name| (*name).to_owned());
        let (role, zone) = if at < servers { ("server", "a") } else { ("agent", dice.pick(["a", "b", "c"]).unwrap()) };
        let labels =
            [(names::HOSTNAME_LABEL, &*name), ("role", role), ("zone", zone), ("pool", dice.pick(["x", "y"]).unwrap())];
        let labels = labels.into_iter().chain((at < servers).then_some((CONTROL_PLANE, "true"))).collect();
        world.add_node(NodeFacts {
            name: name.as_str().into(),
            labels,
            kubelet_version: KUBELET.into(),
            ..Default::default()
        });
    }
    world.set_secret(start::SECRET, Some("first".into()));
    let (plans, is_pair) = (dice.between(1, 3) as usize, dice.percent(40));
    let kubernetes = if dice.percent(15) { TOO_NEW } else { "v1.34.1+k3s1" };
    for (at, name) in PLANS[..plans].iter().enumerate() {
        let mut plan = serde_json::to_value(start::plan(name, dice)).unwrap();
        let spec = &mut plan["spec"];
        (spec["version"], spec["concurrency"]) = (json!("v1"), json!(dice.between(1, 4)));
        if is_pair && at < 2 {
            spec["version"] = json!(kubernetes);
            spec["nodeSelector"] = json!({"matchLabels": {"role": (["server", "agent"][at])}});
        }
        if is_pair && at == 1 {
            spec["prepare"] = json!({"image": "example.org/prepare", "args": ["prepare", PLANS[0]]});
        }
        world.apply_plan(start::from_json(plan));
    }
    if dice.percent(40) {
        world.add_workload(start::workload(dice, 1));
    }
    world.rules = start::rules(dice, nodes.min(start::NODES.len()));
    world.happenings.clear();
    world
}

fn config(stock: &str, plans: &[&str], dice: &mut SeededRandom) -> Value {
    let scope = dice.pick(["cluster", "node"]);
    let rarely = dice.percent(15);
    let window = |hour: u32| json!({"startTime": format!("{hour:02}:02"), "endTime": format!("{hour:02}:06")});
    match stock {
        "one-at-a-time" => json!({"scope": scope}),
        "sequence" if rarely => json!({"scope": scope, "order": Vec::from_iter(plans.iter().rev())}),
        "sequence" => json!({"scope": scope, "order": plans}),
        "settle" => json!({"for": "1m"}),
        "lanes" => json!({"laneLabel": "pool", "groupLabel": "zone", "hold": Vec::from_iter(rarely.then_some("x/b"))}),
        "failures" => json!({"retries": dice.between(0, 2), "skip": dice.between(0, 1)}),
        "budget" => json!({
            "maxUnavailable": dice.pick([json!(1), json!(2), json!(3), json!("50%")]),
            "per": dice.percent(30).then_some("zone"),
            "keepQuorum": dice.percent(50),
        }),
        "canary" => json!({"steps": [1, "100%"], "soak": "1m"}),
        "calendar" => json!({
            "windows": Vec::from_iter((1..24).step_by(4).map(window)),
            "freezes": Vec::from_iter(rarely.then(|| json!({"from": "2030-01-07 08:00", "to": "2030-01-07 09:30"}))),
        }),
        "gate" => json!({
            "prometheus": {"url": "http://prometheus.invalid"},
            "checks": [{"name": "errors", "query": "errors", "require": {"value": 0}}],
        }),
        "cel" => json!({"admit": if rarely { "node.labels.zone != 'c'" } else { "node.ready" }}),
        _ => json!({}),
    }
}

fn disturb(play: &mut Play<'_>, plans: &[&str], dice: &mut SeededRandom) {
    let world = &mut play.simulation.world;
    let node = dice.pick(world.nodes.keys().cloned()).unwrap();
    match dice.between(0, 6) {
        0 => world.reboot(&node, 70 * SECOND),
        1 => world.set_ready(&node, !world.nodes[&node].object.is_ready()),
        2 => set_errors(world, dice.between(0, 1)),
        3 => approve(world),
        4 => play.simulation.restart(0, dice.between(0, MINUTE)),
        _ => {
            // Plans that have one version get the next together, as a pair must.
            // The one under way is approved first, or a policy that defers the new one would wait for it in vain.
            approve(world);
            let old = world.plans[dice.pick(plans.iter().copied()).unwrap()].0.spec.version.clone();
            let new = if old.contains("k3s") { old.replace("+k3s1", "+k3s2") } else { "v2".into() };
            for plan in plans {
                world.edit_plan(plan, |plan| {
                    if plan.spec.version == old {
                        plan.spec.version = new.clone();
                    }
                });
            }
        }
    }
}

pub fn set_errors(world: &mut World, value: i64) {
    let answer = Reading { items: vec![json!({"labels": {}, "value": value})], ..Reading::default() };
    world.edit_outside(|outside| drop(outside.reads.insert("errors".into(), Availability::Known(answer))));
}

/// Adds each Plan's newest hash to those that are approved.
fn approve(world: &mut World) {
    for (name, plan) in Vec::from_iter(world.plans.iter().map(|(name, (plan, _))| (name.clone(), plan.clone()))) {
        let hash = start::hash(world, &plan);
        let given = world.plans[&name].1.annotations.get(names::APPROVE).unwrap_or_default().to_owned();
        if !given.contains(&hash) {
            let all = format!("{given},{hash}").trim_start_matches(',').to_owned();
            world.edit_plan(&name, |plan| {
                drop(plan.metadata.annotations.get_or_insert_default().insert(names::APPROVE.into(), all))
            });
        }
    }
}

/// The operator asks for a retry, and goes on without a node whose retry nothing admits.
fn answer_failures(play: &mut Play<'_>, idle_rounds: u32) {
    let request = if idle_rounds < IDLE_ROUNDS - 2 { names::RETRY } else { names::SKIP };
    for slot in play.checker.slots().iter().filter(|slot| slot.phase == "failed") {
        play.simulation
            .world
            .edit_node(Actor::Person, &slot.node, |node| crate::mischief::ask(node, request, &slot.plan));
    }
}

/// Itself, or through at most `steps` Plans that it says it waits for.
fn names_a_cause(report: &PlanReport, all: &[PlanReport], causes: &[&str], steps: usize) -> bool {
    report.waits.iter().any(|wait| {
        let mut awaited = all.iter().filter(|other| steps > 0 && wait.reason.plans.contains(&other.name));
        wait.source.policy().is_some_and(|policy| causes.contains(&&**policy))
            || awaited.any(|other| names_a_cause(other, all, causes, steps - 1))
    })
}

/// The policies that this history has set up to hold something for good.
fn planted_causes(play: &Play<'_>) -> Vec<&'static str> {
    let world = &play.simulation.world;
    let is_planted = |(name, config): (&&'static str, &Value)| {
        let holds = match *name {
            "lanes" => config["hold"] != json!([]),
            "cel" => config["admit"] != "node.ready",
            "sequence" => {
                // An earlier Plan's new target needs the turn of the Plan that waits for it, node by node.
                let turns = play.checker.promises.configs.get("one-at-a-time");
                let contradicts = config["scope"] == "node" && turns.is_some_and(|turns| turns["scope"] == "cluster");
                let is_told = play.checker.reports.iter().any(|report| !report.deadlock.is_empty());
                config["order"][0] != PLANS[0] || (contradicts && is_told)
            }
            "skew" => {
                let is_left_behind =
                    |node: &NodeFacts| node.labels.get(CONTROL_PLANE).is_some() && &*node.kubelet_version == KUBELET;
                let is_skipped = |node: &NodeFacts| node.annotations.iter().any(|(_, mark)| mark.contains("skipped"));
                world.plans.values().any(|(plan, _)| plan.spec.version.starts_with(&TOO_NEW[..5]))
                    || world.nodes.values().any(|node| is_left_behind(&node.object) && is_skipped(&node.object))
            }
            _ => false,
        };
        holds.then_some(*name)
    };
    play.checker.promises.configs.iter().filter_map(is_planted).collect()
}
