//! No soak is cut short: neither `canary`'s between two steps, nor `settle`'s on one node.

use std::collections::BTreeSet;

use serde_json::Value;
use usher::plan::names;
use usher::simulate::{Millis, SECOND};

use super::record::{Target, Upgrade};
use super::{Act, live_upgrades};
use crate::checker::{Verdict, ensure};

const SOAK: &str = "soak";

/// Past each step, as many nodes as that step has must have run the target and been healthy for the soak.
pub fn check_canary(act: &Act<'_>, target: &Target, content: &str) -> Verdict {
    let Act { world, record, seen, plan, node, .. } = act;
    let Some(config) = record.policy("canary", seen.heard_until) else { return Ok(()) };
    // What ran before an edit proves nothing of what runs now.
    let is_trial = |upgrade: &Upgrade| upgrade.target.covers(target) && *upgrade.content == *content;
    let of_target = || record.upgrades.iter().filter(|it| *it.plan == **plan && is_trial(it));
    // A skipped node proves nothing, and another takes its place.
    let stands = |upgrade: &&Upgrade| {
        let machine = &record.machines[upgrade.machine];
        !upgrade.skipped
            && !upgrade.is_stray
            && !machine.was_asked(names::SKIP, plan, upgrade.started)
            && is_trial(upgrade)
    };
    let ran = record.fleet().filter_map(|(at, _)| record.upgrade(plan, at)).filter(stands).map(|it| it.machine);
    let mut started = BTreeSet::from_iter(ran);
    if started.contains(&act.machine) {
        return Ok(());
    }
    let running = live_upgrades(world).filter(|job| *job.plan == **plan && Target::of(record, job).covers(target));
    let running = running.filter(|job| *world.jobs[&job.uid].spec.content == *content);
    started.extend(running.filter_map(|job| record.machine(&job.node)));

    let soak = seconds(&config["soak"]);
    let has_soaked = |upgrade: &&Upgrade| {
        let ready = &record.machines[upgrade.machine].ready;
        upgrade.succeeded().is_some_and(|end| ready.has_held(soak, end, seen.heard_until, world.now))
    };
    let soaked = BTreeSet::from_iter(of_target().filter(has_soaked).map(|upgrade| upgrade.machine)).len();
    let steps = config["steps"].as_array().into_iter().flatten().filter_map(Value::as_u64);
    let needed = steps.map(|step| step as usize).filter(|&step| step < started.len()).max().unwrap_or(0);
    ensure!(soaked >= needed, SOAK, "{plan} went on to {node} when {soaked} of {needed} nodes had soaked");
    Ok(())
}

pub fn check_settled(act: &Act<'_>) -> Verdict {
    let Act { world, record, seen, plan, node, .. } = act;
    let Some(config) = record.policy("settle", seen.rested) else { return Ok(()) };
    let (length, ready) = (seconds(&config["for"]), &record.machines[act.machine].ready);
    let ended = record.upgrade(plan, act.machine).and_then(Upgrade::succeeded).unwrap_or(world.now);
    let from = ended.max(seen.rested - length);
    ensure!(ready.has_held(length, from, seen.rested, world.now), SOAK, "{node} is done for {plan} before it settled");
    Ok(())
}

fn seconds(duration: &Value) -> Millis {
    let digits = duration.as_str().and_then(|text| text.strip_suffix('s'));
    digits.and_then(|digits| digits.parse::<Millis>().ok()).expect("a number of seconds") * SECOND
}
