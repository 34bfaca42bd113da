use serde_json::json;
use usher::job::Settings;
use usher::simulate::world::{Actor, Behaviour, Rule, World};
use usher::simulate::{Calm, MINUTE, PlantedBug, SeededRandom, Setup, Simulation};

use crate::history::{History, Kind, Stock, Totals};
use crate::planted::Bug;
use crate::start;

const QUICK_BATCH: u64 = 150;
const QUICK_MIXES: u64 = 40;

pub fn failures(seeds: impl IntoIterator<Item = u64>, kind: Kind, totals: &mut Totals) -> Vec<String> {
    let (stock, flag) = (Stock::load(), kind.flag());
    let play = |seed| {
        let violation = History { seed, kind, bug: None, traces: false }.play(&stock, totals).err()?;
        Some(format!("{violation}; replay it with: make histories ARGS='--seed {seed}{flag}'"))
    };
    seeds.into_iter().filter_map(play).collect()
}

#[test]
fn every_stock_policy_keeps_its_promise_in_random_mixes() {
    let mut totals = Totals::default();
    assert_eq!(failures(0..QUICK_MIXES, Kind::Mix, &mut totals), [""; 0]);
    let unused = Vec::from_iter(crate::mix::STOCK.into_iter().filter(|stock| !totals.0.contains_key(stock)));
    assert!(unused.is_empty() && totals.0["mixes that end"] > totals.0["mixes stuck for a true reason"], "{totals}");
}

/// Its promise is checked, and the policy left out.
#[test]
fn the_checker_catches_a_broken_promise_of_each_stock_policy() {
    let stock = Stock::load();
    for policy in crate::mix::STOCK {
        let history = |seed| History { seed, kind: Kind::Mix, bug: Some(Bug::LeavesOut(policy)), traces: false };
        let is_caught =
            |seed| history(seed).play(&stock, &mut Totals::default()).is_err_and(|it| it.guarantee == policy);
        assert!((0..200).any(is_caught), "nothing was missed without {policy}");
    }
}

#[test]
fn the_guarantees_hold_through_a_quick_batch_of_histories() {
    let mut totals = Totals::default();
    assert_eq!(failures(0..QUICK_BATCH, Kind::Core, &mut totals), [""; 0]);
    let kinds = |prefix| totals.0.keys().filter(|what| what.starts_with(prefix)).count();
    assert!(kinds("fault") >= 11 && kinds("edit") >= 25, "the batch no longer reaches every fault:\n{totals}");
}

#[test]
fn a_rollout_ends_although_the_ledger_is_lost_while_an_edit_ends_its_job() {
    assert_eq!(failures([2372], Kind::Core, &mut Totals::default()), [""; 0]);
}

#[test]
fn a_seed_replays_the_same_history() {
    let [first, second] = [(); 2].map(|()| {
        let mut totals = Totals::default();
        failures(0..5, Kind::Core, &mut totals);
        totals.0
    });
    assert_eq!(first, second);
}

/// The bug has to be caught as what it is, and the same history without it has to be sound.
fn is_caught(bug: Bug, guarantees: &[&str]) {
    let stock = Stock::load();
    let play = |seed, bug| History { seed, kind: Kind::Core, bug, traces: false }.play(&stock, &mut Totals::default());
    let caught = (0..2_000).find(|&seed| play(seed, Some(bug)).is_err_and(|it| guarantees.contains(&it.guarantee)));
    let seed = caught.unwrap_or_else(|| panic!("{bug:?} went unnoticed"));
    println!("caught in history {seed}");
    play(seed, None).unwrap();
}

macro_rules! planted {
    ($($name:ident: $bug:expr => $($guarantee:literal)|+,)*) => {
        mod the_checker_catches {
            use super::*;
            $(#[test] fn $name() { is_caught($bug, &[$($guarantee),+]) })*
        }
    };
}

planted! {
    acting_before_the_ledger_is_written: Bug::Driver(PlantedBug::ActsBeforeStoring) => "no disruption without a slot",
    writing_the_ledger_without_compare_and_swap: Bug::Driver(PlantedBug::OverwritesTheLedger) => "no disruption without a slot" | "limits hold",
    skipping_the_relist: Bug::Driver(PlantedBug::SkipsTheRelist) => "a new attempt only when asked" | "no disruption without a slot" | "one Job per attempt",
    dropping_preconditions: Bug::Driver(PlantedBug::DropsPreconditions) => "a started upgrade is not killed" | "only its own cordons" | "no disruption without a slot",
    ignoring_a_hold: Bug::IgnoresAHold => "every policy consents",
    labelling_early: Bug::LabelsEarly => "a label only after success and release",
    killing_an_outdated_upgrade: Bug::KillsAnOutdatedUpgrade => "a started upgrade is not killed",
    lifting_any_cordon: Bug::LiftsAnyCordon => "only its own cordons",
    leaving_a_cordon: Bug::NeverUncordons => "its cordons are lifted",
    waiting_in_silence: Bug::WaitsInSilence => "whatever waits says why",
    never_waking: Bug::NeverWakes => "it ends",
}

#[test]
fn a_restored_ledger_does_not_upgrade_a_node_again() {
    let stock = Stock::load();
    let mut world = World::new(Settings::new("usher", "system-upgrade"), Setup::USUAL_START, 0);
    world.add_node(start::node("a", &mut SeededRandom::new(0)));
    let spec = json!({"version": "v1", "concurrency": 1, "nodeSelector": {}, "upgrade": {"image": "os"}});
    world.apply_plan(start::from_json(json!({"metadata": {"name": "os"}, "spec": spec})));
    let does = Behaviour { image_missing: true, ..Behaviour::default() };
    world.rules.push(Rule { version: Some("v1".into()), does, ..Rule::default() });
    let mut simulation = Simulation::new(world, stock.standard, Calm);
    let play_until = |simulation: &mut Simulation<Calm>, limit| assert!((0..10_000).any(|_| !simulation.step(limit)));
    simulation.restart(0, 0);
    play_until(&mut simulation, MINUTE / 2);
    let of_v1 = simulation.world.ledger.json.clone();
    // The same slot then runs v2, and ends.
    simulation.world.edit_plan("os", |plan| plan.spec.version = "v2".into());
    play_until(&mut simulation, 60 * MINUTE);
    assert_eq!(simulation.world.runs.len(), 1);

    simulation.world.store_ledger(Actor::Person, of_v1);
    play_until(&mut simulation, 120 * MINUTE);
    assert_eq!(simulation.world.runs.len(), 1);
    assert!(simulation.decisions.last().unwrap().reports[0].complete);
}
