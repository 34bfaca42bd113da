//! Gives a fleet a Plan with every step, some of which go wrong.

use serde_json::json;
use usher::facts::{Step, Text};
use usher::simulate::world::{Behaviour, Rule, World};
use usher::simulate::{MINUTE, SECOND, SeededRandom};

use super::fleet::OS;
use crate::start;

pub const PLAN: &str = "os";

pub fn add_to(world: &mut World, dice: &mut SeededRandom) {
    let mut container = |image: &str| json!({"image": image, "runsOn": if dice.percent(if image == "os" { 80 } else { 20 }) { "node" } else { "cluster" }});
    let mut spec = json!({
        "version": OS.good[0], "nodeSelector": {}, "before": container("set"), "after": container("unset"),
        "upgrade": container("os"), "concurrency": dice.pick([1, 1, 1, 2]).unwrap(),
    });
    let options = [
        (70, "reboot", json!({"timeout": "5m"})),
        (50, "probe", json!({"file": "/run/reboot-required"})),
        (60, "drain", json!({})),
        (15, "prepare", json!({"image": "fetch"})),
    ];
    options.into_iter().filter(|(chance, ..)| dice.percent(*chance)).for_each(|(_, key, value)| spec[key] = value);
    if spec["reboot"].is_object() && dice.percent(50) {
        spec.as_object_mut().unwrap().remove("upgrade");
    }
    world.apply_plan(start::from_json(json!({"metadata": {"name": PLAN}, "spec": spec})));

    let (plan, nodes) = (Some(Text::from(PLAN)), Vec::from_iter(world.nodes.keys().cloned()));
    for _ in 0..dice.between(1, 3) {
        let fails = Behaviour { fails: Some((2, "no quorum".into())), ..Behaviour::default() };
        let (step, does) = match dice.between(0, 9) {
            0..3 => (Step::Probe, Behaviour { needed: Some(false), ..Behaviour::default() }),
            3 | 4 => {
                (Step::Reboot, Behaviour { reboots: dice.pick([20 * SECOND, 6 * MINUTE]), ..Behaviour::default() })
            }
            _ => (dice.pick([Step::Probe, Step::Before, Step::Reboot, Step::After, Step::After]).unwrap(), fails),
        };
        let (node, times) = (dice.pick(nodes.iter().cloned()), dice.pick([Some(1), Some(4), None]).unwrap());
        world.rules.push(Rule { plan: plan.clone(), node, step, times, does, ..Rule::default() });
    }
}
