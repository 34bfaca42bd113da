use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{World, json};

use super::Canary;

fn world(config: Value, nodes: u32) -> World<Canary> {
    let mut world = World::new(config);
    (0..nodes).for_each(|number| _ = world.node(&format!("n{number}")));
    world.plan("os");
    world
}

fn ten_nodes() -> World<Canary> {
    world(json!({"steps": [1, "50%", "100%"], "soak": "10m"}), 10)
}

/// Starts all that may start, and has it done a minute later.
fn run_step(world: &mut World<Canary>) -> usize {
    let started = world.fill("os");
    world.advance("1m");
    started.iter().for_each(|node| _ = world.finish("os", node));
    started.len()
}

#[test]
fn steps_are_counted_from_the_start_with_a_soak_between_them() {
    let mut world = ten_nodes();
    for (size, soaking) in [(1, "hold: step 1 (1 node) is soaking"), (4, "hold: step 2 (5 nodes) is soaking")] {
        assert_eq!(run_step(&mut world), size);
        let hold = world.admit_plan("os");
        assert_eq!((hold.to_string().as_str(), hold.until), (soaking, Some(world.after("10m"))));
        assert!(world.advance("9m59s").fill("os").is_empty());
        world.advance("1s");
    }
    assert_eq!(run_step(&mut world), 5);
}

#[test]
fn a_step_awaits_its_nodes_and_a_failed_one_too() {
    let mut world = ten_nodes();
    world.fill("os");
    world.advance("1h").slot("os", "n0").fail(Stage::Upgrade);
    let hold = world.admit_plan("os");
    assert_eq!(hold, "hold: step 1 (1 node) has to finish first");
    assert_eq!(hold.nodes, ["n0"]);
}

#[test]
fn a_failed_node_is_tried_again_whatever_the_step_and_the_chosen_nodes() {
    let mut world = world(json!({"steps": [1], "first": "canary"}), 3);
    world.start("os", "n0").fail(Stage::Drain);
    world.start("os", "n1").fail(Stage::Drain);
    world.node("n2").label("canary", "");
    assert_eq!(world.admit_retry("os", "n0"), "pass");
}

#[test]
fn another_node_takes_the_place_of_a_skipped_one() {
    let mut world = ten_nodes();
    world.fill("os");
    assert_eq!(world.skip("os", "n0").fill("os"), ["n1"]);
}

#[test]
fn steps_that_add_no_node_are_passed_over_and_what_is_left_is_a_last_step() {
    let mut world = world(json!({"steps": [1, "10%", 2]}), 5);
    assert_eq!([(); 3].map(|()| run_step(&mut world)), [1, 1, 3]);
}

#[test]
fn nodes_that_leave_do_not_cut_a_soak_short() {
    let mut world = ten_nodes();
    run_step(&mut world);
    run_step(world.advance("10m"));
    world.plan("os").disable("n8").disable("n9");
    assert_eq!(world.admit_plan("os"), "hold: step 2 (5 nodes) is soaking");
}

#[test]
fn a_node_that_joins_after_the_rollout_starts_at_once() {
    let mut world = ten_nodes();
    (0..3).for_each(|_| _ = run_step(world.advance("10m")));
    world.node("late");
    assert_eq!(world.fill("os"), ["late"]);
}

#[test]
fn a_new_version_begins_at_the_first_step() {
    let mut world = ten_nodes();
    (0..2).for_each(|_| _ = run_step(world.advance("10m")));
    world.plan("os").version("v2");
    assert_eq!(world.fill("os").len(), 1);
}

#[test]
fn a_break_in_what_the_controller_saw_starts_the_soak_again() {
    let mut world = ten_nodes();
    run_step(&mut world);
    world.advance("9m").node("n0").ready(true);
    assert_eq!(world.admit_plan("os").until, Some(world.after("10m")));
}

#[test]
fn an_upgraded_node_that_turns_unhealthy_stops_the_rollout_until_it_has_soaked_again() {
    let mut world = ten_nodes();
    run_step(&mut world);
    assert_eq!(world.advance("10m").admit_plan("os"), "pass");
    world.start("os", "n1").phase(Phase::Draining);
    world.node("n0").ready(false);
    let stop = world.review("os");
    assert_eq!(stop, "stop: n0 is not Ready after the upgrade");
    assert_eq!(stop.nodes, ["n0"]);
    assert!(stop.person.unwrap().contains("kubectl label node n0 plan.upgrade.cattle.io/os=disabled"));
    assert_eq!(world.proceed("os", "n1", Step::Upgrade).verdict, "give back");

    world.give_back("os", "n1").advance("1h").node("n0").ready(true);
    assert_eq!(world.review("os"), "pass");
    assert_eq!(world.admit_plan("os"), "hold: the upgraded nodes have recovered, and are soaking again");
    assert_eq!(world.advance("10m").fill("os").len(), 4);
}

#[test]
fn a_person_goes_on_without_an_unhealthy_node_by_disabling_it() {
    let mut world = ten_nodes();
    run_step(&mut world);
    world.node("n0").ready(false);
    assert_eq!(world.review("os").verdict, "stop");
    world.plan("os").disable("n0");
    assert_eq!(world.review("os"), "pass");
    assert_eq!(world.fill("os"), ["n1"]);
}

#[test]
fn a_node_that_is_not_upgraded_stops_nothing_and_one_that_another_plan_reboots_only_holds() {
    let mut world = ten_nodes();
    world.node("n9").ready(false);
    run_step(&mut world);
    assert_eq!(world.advance("10m").admit_plan("os"), "pass");
    world.start("kernel", "n0");
    world.node("n0").ready(false);
    assert_eq!(world.review("os"), "pass");
    assert_eq!(world.admit_plan("os"), "hold: n0 is not Ready during another Plan");
}

#[test]
fn other_conditions_can_count_and_some_unhealthy_nodes_can_be_tolerated() {
    let config = json!({"steps": [4], "soak": "1m", "conditions": ["Ready", "DiskPressure"], "maxUnhealthy": "25%"});
    let mut world = world(config, 6);
    run_step(&mut world);
    world.advance("1m").node("n0").condition("DiskPressure", Status::True);
    assert_eq!(world.admit_plan("os"), "pass");
    world.node("n1").ready(false);
    assert_eq!(world.review("os"), "stop: n0 and n1 are unhealthy after the upgrade");
}

#[test]
fn a_condition_can_be_one_that_must_be_true_and_a_misspelt_one_is_refused() {
    let mut world = world(json!({"steps": [1], "conditions": ["EtcdIsVoter=True"]}), 2);
    run_step(&mut world);
    assert_eq!(world.review("os"), "stop: n0 is not EtcdIsVoter after the upgrade");
    world.node("n0").condition("EtcdIsVoter", Status::True);
    assert_eq!(world.review("os"), "pass");
    assert!(World::<Canary>::check(json!({"steps": [1], "conditions": ["ready"]})).is_err());
}

#[test]
fn no_other_node_starts_until_the_chosen_ones_have() {
    let mut world = world(json!({"steps": [3], "first": "canary"}), 5);
    world.node("n3").label("canary", "");
    world.node("n4").label("canary", "");
    let hold = world.admit_node("os", "n0");
    assert_eq!(hold, "hold: n3 and n4 must go first");
    assert_eq!(hold.nodes, ["n3", "n4"]);
    assert_eq!(world.fill("os"), ["n3", "n4", "n0"]);
}

#[test]
fn steps_that_do_not_widen_are_refused() {
    let error = |steps| World::<Canary>::check(json!({"steps": steps})).unwrap_err();
    assert_eq!(error(json!([1, 4, 4])), "`steps[2]` is 4; steps are counted from the start, so each must be larger");
    assert!(error(json!(["50%", 3, "10%"])).starts_with("`steps[2]` is 10%"));
    assert!(error(json!([0])).starts_with("`steps[0]` is 0"));
    assert!(error(json!([])).starts_with("`steps` is empty"));
}

#[test]
fn slots_of_an_earlier_target_or_from_before_an_edit_are_no_canaries() {
    let changes: [fn(&mut World<Canary>); 2] = [
        |world| _ = world.plan("os").version("v2"),
        |world| _ = world.plan("os").spec(json!({"upgrade": {"image": "other"}})),
    ];
    for change in changes {
        let mut world = World::<Canary>::new(json!({"steps": [1, "100%"], "soak": "1h"}));
        world.nodes(&["a", "b", "c", "d", "e", "f"]).finish("os", "a").advance("1h");
        ["b", "c"].into_iter().for_each(|node| _ = world.start("os", node).fail(Stage::Upgrade));
        world.admit_plan("os");
        change(&mut world);
        assert_eq!(world.admit_retry("os", "b"), "pass");
        world.start("os", "b");
        assert!(!world.admit_retry("os", "c").passes() && world.fill("os").is_empty());
    }
}

#[test]
fn a_stopped_rollout_soaks_again_though_its_note_is_lost() {
    let mut world = World::<Canary>::new(json!({"steps": [3, "100%"], "soak": "1h"}));
    world.nodes(&["a", "b", "c", "d"]).finish("os", "a").node("a").ready(false);
    world.review("os");
    world.advance("2h").node("a").ready(true);
    assert_eq!(world.lose_notes().admit_plan("os").until, Some(world.after("1h")));
}

#[test]
fn a_node_that_did_not_need_the_work_fills_no_step_and_its_ill_health_stops_nothing() {
    let mut world = ten_nodes();
    assert_eq!(world.fill("os"), ["n0"]);
    world.not_needed("os", "n0").node("n0").ready(false);
    assert_eq!(run_step(&mut world), 1);
    assert_eq!(world.admit_plan("os"), "hold: step 1 (1 node) is soaking");
}
