use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{World, json};

use super::{APPROVE, Approval};

fn world(config: Value) -> World<Approval> {
    let mut world = World::new(config);
    world.node("a1").label("zone", "a");
    world.node("a2").label("zone", "a");
    world.node("b1").label("zone", "b");
    world.nodes(&["spare"]).plan("os");
    world
}

fn admitted(world: &mut World<Approval>, approvals: &str) -> Vec<String> {
    world.plan("os").annotation(APPROVE, approvals);
    world.admitted("os")
}

#[test]
fn a_target_waits_for_a_person_who_is_told_what_to_run() {
    let mut world = world(json!({}));
    let hold = world.admit_plan("os");
    assert_eq!(hold, "hold: v1 needs approval");
    assert_eq!(hold.person.unwrap(), "run `usher approve os`");
    assert_eq!(admitted(&mut world, "hash-v1").len(), 4);
}

#[test]
fn only_the_exact_hash_approves_a_target() {
    let mut world = world(json!({}));
    for approvals in ["", "true", "v1", "hash-v", "hash-v10", "hash-v1/", "hash-v1/a1"] {
        assert!(admitted(&mut world, approvals).is_empty(), "{approvals}");
    }
    assert_eq!(admitted(&mut world, "hash-v0 , hash-v1").len(), 4);
}

#[test]
fn an_approval_does_not_carry_over_to_the_next_version() {
    let mut world = world(json!({}));
    world.plan("os").annotation(APPROVE, "hash-v1").candidate("v2");
    assert_eq!(world.admit_plan("os"), "pass", "a deferred version is not yet the one that nodes get");
    world.plan("os").version("v2");
    assert_eq!(world.admit_plan("os"), "hold: v2 needs approval");
}

#[test]
fn groups_are_approved_one_by_one_and_a_node_in_none_by_its_name() {
    let mut world = world(json!({"each": "group", "groupLabel": "zone"}));
    assert_eq!(admitted(&mut world, "hash-v1/a,hash-v0/b,hash-v1/b1"), ["a1", "a2"]);
    let hold = world.admit_node("os", "b1");
    assert_eq!(hold, "hold: v1 needs approval for zone=b");
    assert_eq!(hold.person.unwrap(), "run `usher approve os b`");
    assert_eq!(admitted(&mut world, "hash-v1/b,hash-v1/spare"), ["b1", "spare"]);
}

#[test]
fn nodes_are_approved_one_by_one_or_all_at_once() {
    let mut world = world(json!({"each": "node"}));
    assert_eq!(admitted(&mut world, "hash-v1/a2,hash-v1/b,hash-v1/gone"), ["a2"]);
    assert_eq!(world.reasons_given(), 1, "thousands of nodes share one reason");
    assert_eq!(world.admit_node("os", "a1"), "hold: v1 needs approval for each node");
    assert_eq!(admitted(&mut world, "hash-v1").len(), 4);
}

#[test]
fn taking_an_approval_back_frees_a_node_that_has_not_reached_upgrade() {
    let mut world = world(json!({}));
    world.plan("os").annotation(APPROVE, "hash-v1");
    world.start("os", "a1").phase(Phase::Draining);
    assert_eq!(world.proceed("os", "a1", Step::Upgrade), "pass");
    world.plan("os").annotation(APPROVE, "");
    assert_eq!(world.proceed("os", "a1", Step::Upgrade), "give back: v1 needs approval");
}

#[test]
fn groups_need_a_label_and_nothing_else_takes_one() {
    let check = World::<Approval>::check;
    assert!(check(json!({"each": "group"})).unwrap_err().starts_with("`groupLabel` is missing"));
    assert!(check(json!({"each": "node", "groupLabel": "zone"})).unwrap_err().starts_with("`groupLabel` has no use"));
    assert!(check(json!({"groupLabel": "zone"})).is_ok());
}
