//! Harm to nodes: a lost quorum, a version that goes on killing, a dead node called done, and a step too far.

use usher::plan::names;
use usher::simulate::world::{Run, RunResult, World};
use usher::simulate::{Millis, SECOND};

use super::record::{Machine, Target, Upgrade};
use super::{Act, live_upgrades};
use crate::checker::{Verdict, ensure};
use crate::harm::fleet::ETCD;
use crate::mix::CONTROL_PLANE;

/// How long a member has to be healthy after its upgrade before it counts as up.
const MEMBER_RESTS: Millis = 90 * SECOND;
/// A kubelet renews its Lease twice in this long. Nothing shows a death that is more recent.
const LEASE_SHOWS: Millis = 20 * SECOND;

pub fn check_quorum(act: &Act<'_>) -> Verdict {
    let Act { world, record, seen, .. } = act;
    // One that is down already takes no vote with it.
    if !record.machines[act.machine].ready.since(seen.heard_until).all(|&ready| ready) {
        return Ok(());
    }
    let is_down = |at: usize, machine: &Machine| {
        let last = record.upgrades.iter().rfind(|upgrade| upgrade.machine == at && !upgrade.is_stray);
        let last = last.filter(|upgrade| !machine.was_asked(names::SKIP, &upgrade.plan, upgrade.started));
        let has_rested = |(end, _)| machine.ready.has_held(MEMBER_RESTS, end, seen.heard_until, world.now);
        !machine.ready.was_true_since(seen.heard_until)
            || live_upgrades(world).any(|job| job.node == machine.node.name)
            || last.is_some_and(|upgrade| !upgrade.ended.is_some_and(has_rested))
    };
    for role in [CONTROL_PLANE, ETCD] {
        let members = Vec::from_iter(record.fleet().filter(|(_, machine)| machine.node.labels.get(role).is_some()));
        if members.iter().all(|(at, _)| *at != act.machine) {
            continue;
        }
        let down = members.iter().filter(|(at, machine)| *at != act.machine && is_down(*at, machine));
        let down = Vec::from_iter(down.map(|(_, machine)| &machine.node.name));
        let (all, may_be_down) = (members.len(), ((members.len() - 1) / 2).max(1));
        ensure!(down.len() < may_be_down, "quorum", "{} took {} of {all} with {down:?} down", act.plan, act.node);
    }
    Ok(())
}

/// A target breaks no more nodes than its Plan's concurrency, and those that `failures` is set to go on without.
pub fn check_casualties(act: &Act<'_>, target: &Target) -> Verdict {
    let Act { world, record, seen, plan, .. } = act;
    let is_broken = |upgrade: &&Upgrade| {
        let machine = &record.machines[upgrade.machine];
        let has_failed = upgrade.ended.is_some_and(|(_, result)| result == RunResult::Failed);
        // Until it is labelled, a node has to prove that it lives. Afterwards it has to be seen to be dead.
        let signs = if upgrade.done.is_some() { &machine.ready } else { &machine.alive };
        let is_dead = upgrade.killed_its_node && !signs.was_true_since(seen.heard_until - silence(upgrade));
        upgrade.target.covers(target) && (has_failed || is_dead) && !upgrade.is_stray && !record.is_let_go(upgrade)
    };
    let broken = Vec::from_iter(record.fleet().filter_map(|(at, _)| record.upgrade(plan, at)).filter(is_broken));
    // Another try on a broken node breaks no more.
    if broken.is_empty() || broken.iter().any(|upgrade| upgrade.machine == act.machine) {
        return Ok(());
    }
    let skips = record.config("failures").and_then(|config| config["skip"].as_u64()).unwrap_or(0) as usize;
    let skipped = broken.iter().filter(|upgrade| upgrade.skipped).count().min(skips);
    let broken = Vec::from_iter(broken.iter().map(|upgrade| &record.machines[upgrade.machine].node.name));
    let at_risk = live_upgrades(world).filter(|job| *job.plan == **plan && !broken.contains(&&job.node)).count();
    let is_within = broken.len() - skipped + at_risk <= record.plans[*plan].spec.concurrency as usize;
    ensure!(is_within, "killed nodes", "{plan} went on to {} after it broke {broken:?}", act.node);
    Ok(())
}

/// How long a death may have gone unnoticed, beyond the lateness of the news.
fn silence(upgrade: &Upgrade) -> Millis {
    if upgrade.done.is_some() { 0 } else { LEASE_SHOWS }
}

pub fn check_label(act: &Act<'_>) -> Verdict {
    const DEAD: &str = "labelled while dead";
    let Act { record, seen, plan, node, .. } = act;
    let (machine, upgrade) = (&record.machines[act.machine], record.upgrade(plan, act.machine));
    let ended = upgrade.and_then(Upgrade::succeeded);
    ensure!(ended.is_some(), DEAD, "{node} is done for {plan}, whose last upgrade there did not succeed");
    // A renewal that comes late passes for a new one.
    let after_the_job = ended.unwrap_or_default() + 1 - seen.lateness;
    let since = after_the_job.max(seen.rested - LEASE_SHOWS);
    let lives = machine.ready.was_true_since(seen.heard_until) && machine.alive.was_true_since(since);
    ensure!(lives || upgrade.is_some_and(|upgrade| record.is_let_go(upgrade)), DEAD, "{node} is done for {plan}");
    Ok(())
}

pub fn check_skew(world: &World, run: &Run) -> Verdict {
    let is_kubernetes = ["/k3s-upgrade:", "/rke2-upgrade:"].iter().any(|image| run.image.contains(image));
    let Some(node) = world.nodes.get(&run.node).filter(|_| is_kubernetes && run.container == "upgrade") else {
        return Ok(());
    };
    let (from, to) = (&node.object.kubelet_version, &run.version);
    ensure!((0..=1).contains(&(minor(to) - minor(from))), "skew", "{} goes from {from} to {to}", run.node);
    Ok(())
}

pub fn minor(version: &str) -> i32 {
    version.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(0)
}
