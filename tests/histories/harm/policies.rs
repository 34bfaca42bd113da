//! The policies that a history starts with. None is set up to hold anything for good.

use serde_json::{Value, json};
use usher::plan::names;
use usher::simulate::SeededRandom;
use usher::simulate::world::World;

use crate::history::{Stock, Totals};
use crate::mischief::annotate;
use crate::mix::{STOCK, set_errors};
use crate::planted::Bug;

/// How many in a hundred histories have no policy installed.
const DEFAULT_INSTALLS: u64 = 35;

pub fn install(
    world: &mut World,
    dice: &mut SeededRandom,
    stock: &Stock,
    is_routine: bool,
    bug: Option<Bug>,
    totals: &mut Totals,
) {
    let plans = Vec::from_iter(["k3s", "agents", "os"].into_iter().filter(|name| world.plans.contains_key(*name)));
    let share = if dice.percent(DEFAULT_INSTALLS) { 0 } else { dice.pick([12, 12, 25, 50]).unwrap() };
    // One after another on each node, and one at a time in the cluster, can wait for each other.
    let scope = dice.pick(["cluster", "node"]).unwrap();
    for name in STOCK {
        let (is_chosen, config) = match name {
            "calendar" if is_routine => (true, json!({"windows": [{"startTime": "09:00", "endTime": "09:01"}]})),
            // These give nodes an order of their own.
            "lanes" | "canary" if is_routine => continue,
            _ => (dice.percent(share), config(name, &plans, scope, dice)),
        };
        let is_required = dice.percent(40);
        if bug == Some(Bug::Sidelines(name)) {
            world.set_policy(name, Some(stock.named(name, name, &format!("plans: [none]\nconfig: {config}"))));
        } else if is_chosen {
            world.set_policy(name, Some(stock.policy(name, &config)));
            totals.add(name, 1);
            if is_required {
                edit_requirements(world, |required| required.push(name.into()));
            }
        }
    }
    set_errors(world, 0);
    if let Some(Bug::Replaces(part)) = bug {
        world.set_policy("idle", Some(stock.named("idle", "skew", &format!("replaces: [{part}]"))));
    }
    if let Some(Bug::Waives(part)) = bug {
        plans
            .iter()
            .for_each(|plan| world.edit_plan(plan, |plan| annotate(plan, "usher.upgrade.cattle.io/waive", Some(part))));
    }
}

/// Of every Plan.
pub fn edit_requirements(world: &mut World, edit: impl Fn(&mut Vec<String>)) {
    for (name, (_, facts)) in world.plans.clone() {
        let before = Vec::from_iter(facts.annotations.list(names::REQUIRES).map(str::to_owned));
        let mut required = before.clone();
        edit(&mut required);
        if required != before {
            world.edit_plan(&name, |plan| annotate(plan, names::REQUIRES, Some(&required.join(","))));
        }
    }
}

fn config(stock: &str, plans: &[&str], scope: &str, dice: &mut SeededRandom) -> Value {
    let window = |opens, closes| json!({"startTime": opens, "endTime": closes});
    match stock {
        "one-at-a-time" => json!({"scope": scope}),
        "sequence" => json!({"scope": scope, "order": plans}),
        "settle" => json!({"for": dice.pick(["30s", "60s"]), "timeout": "10m"}),
        "lanes" => json!({"laneLabel": dice.percent(50).then_some("pool"), "groupLabel": "zone"}),
        "failures" => json!({"retries": dice.between(0, 1), "skip": dice.between(0, 1), "backoff": "20s"}),
        "budget" => json!({
            "maxUnavailable": dice.pick([json!(1), json!(2), json!("50%")]),
            "per": dice.percent(30).then_some("zone"),
            "keepQuorum": dice.percent(50),
        }),
        "canary" => json!({
            "steps": dice.pick([json!([1, "100%"]), json!([1, 3, "100%"])]),
            "soak": dice.pick(["60s", "180s"]),
        }),
        "calendar" => json!({
            "windows": [window("09:00", "09:03"), window("09:05", "09:08"), window("09:20", "08:00")],
            "freezes": Vec::from_iter(dice.percent(30).then(|| json!({"from": "2030-01-07 09:01", "to": "2030-01-07 09:06"}))),
        }),
        "gate" => json!({
            "prometheus": {"url": "http://prometheus.invalid"},
            "checks": [{"name": "errors", "query": "errors", "require": {"value": 0}}],
        }),
        "cel" => json!({"admit": "node.ready"}),
        _ => json!({}),
    }
}
