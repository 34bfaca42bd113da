use usher_sdk::prelude::*;
use usher_sdk::testing::{World, json};

use crate::Standard;

fn nightly() -> World<Standard> {
    let mut world = World::new(json!({}));
    world.at("2030-01-07T09:00:00Z").nodes(&["a", "b"]).plan("os").schedule("0 2 * * *", "Europe/Berlin");
    world
}

#[test]
fn a_plan_is_dormant_until_its_firing_and_again_after_a_new_version() {
    let mut world = nightly();
    let [last, next] = ["2030-01-07T01:00:00Z", "2030-01-08T01:00:00Z"].map(|time| time.parse().ok());
    assert_eq!(world.schedule("os"), Firings { last, next });
    let hold = world.admit_plan("os");
    assert_eq!(hold, "hold: waiting for its schedule");
    assert_eq!((hold.until, hold.dormant, hold.person), (next, true, None));

    world.plan("os").fire();
    assert_eq!(world.admitted("os").len(), 2);
    world.plan("os").version("v2");
    assert_eq!(world.admit_plan("os"), "hold: waiting for its schedule");
}

#[test]
fn between_runs_only_a_requested_node_or_a_retry_goes() {
    let mut world = nightly();
    world.plan("os").rerun("b");
    assert_eq!(world.admitted("os"), ["b"]);
    world.start("os", "a").fail(Stage::Upgrade);
    assert_eq!(world.admit_retry("os", "a"), "pass");
}

#[test]
fn a_firing_waits_for_the_last_run_unless_only_blocked_nodes_are_left() {
    let mut world = nightly();
    assert_eq!(world.schedule_firing("os"), "pass");
    world.plan("os").fire().block("b");
    assert_eq!(world.schedule_firing("os"), "defer: the last run has yet to end");
    world.start("os", "a");
    assert_eq!(world.schedule_firing("os").nodes, ["a"]);
    world.finish("os", "a");
    assert_eq!(world.schedule_firing("os"), "pass");
}

#[test]
fn a_policy_that_replaces_the_part_decides_the_times_and_the_hold() {
    let mut world = nightly();
    world.plan("os").replace("schedule");
    assert_eq!((world.schedule("os"), world.admitted("os").len()), (Firings::default(), 2));
}
