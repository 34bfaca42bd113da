use usher::simulate::SeededRandom;

use crate::history::{History, Kind, Stock, Totals};
use crate::planted::Bug;
use crate::tests::failures;

const QUICK_BATCH: u64 = 60;

#[test]
fn no_harm_comes_to_a_quick_batch_of_fleets() {
    let mut totals = Totals::default();
    assert_eq!(failures(0..QUICK_BATCH, Kind::Harm, &mut totals), [""; 0]);
    let kinds = |prefix| totals.0.keys().filter(|what| what.starts_with(prefix)).count();
    let mut installs = crate::mix::STOCK.into_iter().chain(["default installs"]);
    let is_varied = kinds("fault") >= 11 && kinds("edit") >= 15 && installs.all(|it| totals.0.contains_key(it));
    assert!(is_varied, "the batch no longer reaches every fault and policy:\n{totals}");
}

/// The bug has to be caught as that harm, and the same history without it has to be sound.
fn is_caught(bug: Bug, harm: &str) {
    let stock = Stock::load();
    let play = |seed, bug| History { seed, kind: Kind::Harm, bug, traces: false }.play(&stock, &mut Totals::default());
    // Only a routine runs a Plan often enough to starve a node.
    let mut seeds = (0..500).filter(|&seed| harm != "starved" || SeededRandom::new(seed).percent(super::ROUTINES));
    let caught = seeds.find(|&seed| play(seed, Some(bug)).is_err_and(|it| it.guarantee == harm));
    let seed = caught.unwrap_or_else(|| panic!("{bug:?} went unnoticed"));
    println!("caught in history {seed}");
    play(seed, None).unwrap();
}

macro_rules! planted {
    ($($name:ident: $bug:expr => $harm:literal,)*) => {
        mod the_checker_catches {
            use super::*;
            $(#[test] fn $name() { is_caught($bug, $harm) })*
        }
    };
}

planted! {
    an_overlap_without_one_per_node: Bug::Waives("one-per-node") => "overlap",
    a_lost_quorum_without_quorum: Bug::Waives("quorum") => "quorum",
    a_dead_node_labelled_without_health: Bug::Waives("health") => "labelled while dead",
    a_version_that_goes_on_killing_without_health: Bug::Waives("health") => "killed nodes",
    an_unrecovered_workload_without_workloads: Bug::Waives("workloads") => "workloads",
    a_step_too_far_without_skew: Bug::Waives("skew") => "skew",
    a_start_at_a_closed_time_without_window: Bug::Replaces("window") => "window",
    a_starved_node_without_order: Bug::Replaces("order") => "starved",
    a_start_at_a_closed_time_without_calendar: Bug::Sidelines("calendar") => "calendar",
    a_cordon_before_the_pod: Bug::CordonsBeforeThePod => "disturbed in vain",
    a_start_before_the_drain: Bug::StartsBeforeTheDrain => "upgraded undrained",
    a_short_soak_without_canary: Bug::Sidelines("canary") => "soak",
    a_short_soak_without_settle: Bug::Sidelines("settle") => "soak",
    an_unapproved_run_without_approval: Bug::Sidelines("approval") => "unapproved",
}

#[test]
fn histories_with_rare_turns_do_no_harm() {
    let seeds = [
        (509, "a new version ends a Job whose next pod has a signal that is yet to be seen"),
        (1509, "a new version fails on one node while another has yet to retry with it"),
        (2216, "a policy skips a drained node"),
        (3369, "a Job is seen to fail while its pod still looks held"),
        (4424, "a node goes down in the second of its release"),
        (4975, "a failed agent fills concurrency, ahead of its server"),
        (5050, "a member's failed slot is given back"),
        (6196, "two failed nodes exceed a budget"),
        (7549, "two controllers note the same dead nodes"),
        (8741, "a member's drain fails again and again while others await their retries"),
        (16370, "a node goes down between its release and its label, with the next one admitted"),
        (17318, "a node joins that needs an earlier Plan, all of whose nodes were skipped"),
    ];
    for (seed, turn) in seeds {
        assert_eq!(failures(seed..seed + 1, Kind::Harm, &mut Totals::default()), [""; 0], "{turn}");
    }
}

#[test]
fn every_before_has_its_after_and_no_attempt_reboots_twice_in_a_quick_batch() {
    assert_eq!(failures(0..QUICK_BATCH, Kind::Steps, &mut Totals::default()), [""; 0]);
    for rare in [280, 615, 664, 1055, 1328] {
        assert_eq!(failures(rare..rare + 1, Kind::Steps, &mut Totals::default()), [""; 0]);
    }
}

fn is_caught_in_steps(bug: Bug, harm: &str) {
    let stock = Stock::load();
    let play =
        |seed| History { seed, kind: Kind::Steps, bug: Some(bug), traces: false }.play(&stock, &mut Totals::default());
    let is_caught =
        |seed| play(seed).inspect_err(|it| println!("{seed}: {}", it.guarantee)).is_err_and(|it| it.guarantee == harm);
    assert!((0..40).any(is_caught), "{bug:?} went unnoticed");
}

#[test]
fn the_checker_of_steps_catches_a_missing_after() {
    is_caught_in_steps(Bug::NeverRunsAfter, "before with no after");
}

#[test]
fn the_checker_of_steps_catches_an_early_after() {
    is_caught_in_steps(Bug::RunsAfterEarly, "after too early");
}

#[test]
fn the_checker_of_steps_catches_a_second_reboot() {
    is_caught_in_steps(Bug::RebootsAgain, "two reboots");
}
