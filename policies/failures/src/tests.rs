use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{Answer, World, json};

use super::Failures;

fn world(config: Value) -> World<Failures> {
    let mut world = World::new(config);
    (0..10).for_each(|number| _ = world.node(&format!("n{number}")));
    world
}

fn fail(world: &mut World<Failures>, node: &str, attempt: u32) -> Answer {
    world.start("os", node).attempt(attempt).fail(Stage::Upgrade);
    world.recover("os", node)
}

#[test]
fn by_default_a_node_is_retried_twice_and_then_stops_the_rollout() {
    let mut world = world(json!({}));
    assert_eq!(fail(&mut world, "n1", 1), "retry: retry 1 of 2 is to come");
    assert_eq!(fail(&mut world, "n1", 2).until, Some(world.after("2m")));
    let stop = fail(&mut world, "n1", 3);
    assert_eq!(stop, "stop: it has failed 3 times, so no other node starts");
    assert!(stop.person.unwrap().contains("usher retry os n1"));
}

#[test]
fn the_pause_doubles_up_to_its_limit() {
    let mut world = world(json!({"retries": 100, "backoff": "10s", "maxBackoff": "1m"}));
    for (attempt, pause) in [(1, "10s"), (2, "20s"), (3, "40s"), (4, "1m"), (100, "1m")] {
        assert_eq!(fail(&mut world, "n1", attempt).until, Some(world.after(pause)));
    }
}

#[test]
fn nodes_are_skipped_up_to_a_number_or_a_percentage_and_then_the_rollout_stops() {
    for skip in [json!(2), json!("29%")] {
        let mut world = world(json!({"retries": 0, "skip": skip}));
        for node in ["n1", "n2"] {
            assert_eq!(fail(&mut world, node, 1), "skip: it has failed 1 time");
            world.skip("os", node);
        }
        assert_eq!(fail(&mut world, "n3", 1).verdict, "stop");
    }
}

#[test]
fn nodes_that_fail_together_do_not_exceed_the_limit() {
    let mut world = world(json!({}));
    ["n1", "n2"].iter().for_each(|node| _ = world.start("os", node).fail(Stage::Upgrade));
    let policy = Failures { skip: Amount::count(1), ..Failures::default() };
    let verdicts: Vec<_> =
        world.inspect(|| fleet::slots().repeat(2).into_iter().map(|slot| policy.may_skip(slot)).collect());
    assert_eq!(verdicts, [true, false, true, false]);
}

#[test]
fn unlimited_retries_come_after_the_jobs_ttl() {
    let mut world = world(json!({"retries": "unlimited"}));
    let answer = fail(&mut world, "n1", 1000);
    assert_eq!((answer.verdict, answer.until), ("retry", Some(world.after("15m"))));
}

#[test]
fn a_node_that_another_policy_failed_is_left_to_that_policy() {
    let mut world = world(json!({"retries": 0, "skip": "100%"}));
    world.start("os", "n1").fail_by("settle");
    assert_eq!(world.recover("os", "n1"), "no opinion");
}

#[test]
fn wrong_settings_are_refused_with_their_key() {
    let error = |config| World::<Failures>::check(config).unwrap_err();
    assert_eq!(error(json!({"retries": -1})), "`retries` is wrong: write a number such as 2, or unlimited");
    assert!(error(json!({"retries": "unlimited", "skip": 1})).starts_with("`skip`"));
    assert!(error(json!({"backoff": "2h"})).starts_with("`maxBackoff`"));
    assert!(error(json!({"skip": "101%"})).starts_with("`skip` is wrong"));
}
