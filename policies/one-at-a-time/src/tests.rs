use usher_sdk::prelude::*;
use usher_sdk::testing::{World, json};

use super::OneAtATime;

const URGENT: &str = "usher.upgrade.cattle.io/urgent";

/// A hold that names the way past a Plan that is on no node.
fn passable(reason: &str, held: &str, version: &str) -> String {
    format!("{reason}; to go first, annotate {held} with {URGENT}={version}")
}

fn world(scope: &str) -> World<OneAtATime> {
    let mut world = World::new(json!({"scope": scope}));
    world.nodes(&["n1", "n2"]).plan("os");
    world.plan("k3s");
    world
}

fn complete(world: &mut World<OneAtATime>, plan: &str) {
    world.advance("1m").finish(plan, "n1").finish(plan, "n2");
}

fn k3s_pair() -> World<OneAtATime> {
    let mut world = World::new(json!({}));
    world.node("s1").label("server", "true");
    world.nodes(&["a1", "a2"]).plan("server").selects("server");
    world
        .plan("agent")
        .selects("!server")
        .spec(json!({"prepare": {"image": "k3s-upgrade", "args": ["prepare", "server"]}}));
    world.finish("server", "s1").advance("1m").finish("agent", "a1");
    world
}

#[test]
fn a_plan_that_has_begun_keeps_the_others_waiting_until_it_has_ended() {
    let mut world = world("cluster");
    assert!(world.admit_plan("os").passes() && world.admit_plan("k3s").passes());
    world.start("os", "n1");
    let hold = world.admit_plan("k3s");
    assert_eq!(hold, "hold: os has the turn");
    assert_eq!(hold.plans, ["os"]);
    assert_eq!(world.admitted("os"), ["n2"]);
    assert_eq!(
        world.finish("os", "n1").admit_plan("k3s"),
        &*passable("hold: os has the turn", "k3s", "v1"),
        "between its nodes too"
    );
    assert_eq!(world.finish("os", "n2").admit_plan("k3s"), "pass");
}

#[test]
fn waiting_plans_go_as_their_targets_appeared_and_then_by_name() {
    let mut world = world("cluster");
    world.advance("1s").plan("aaa");
    assert_eq!(world.rank_plans(), ["k3s", "os", "aaa"]);
    world.advance("1s").plan("k3s").version("v2");
    assert_eq!(world.rank_plans(), ["os", "aaa", "k3s"]);
}

#[test]
fn a_plan_that_has_not_begun_and_one_that_is_not_selected_hold_nothing() {
    let mut world = world("cluster");
    world.plan("k3s").pause("not today");
    world.plan("other").unselected();
    world.start("other", "n1");
    assert_eq!(world.admitted("os"), ["n1", "n2"]);
}

#[test]
fn a_node_that_joins_later_gets_the_plans_in_the_order_in_which_they_ran() {
    let mut world = world("cluster");
    complete(&mut world, "os");
    complete(&mut world, "k3s");
    world.node("late");
    world.plan("brand-new");
    assert_eq!(world.rank_plans(), ["os", "k3s", "brand-new"]);
}

#[test]
fn a_node_that_joins_in_mid_rollout_gets_the_earlier_plan_first() {
    let mut world = world("cluster");
    complete(&mut world, "os");
    world.advance("1m").start("k3s", "n1");
    world.node("late");
    assert_eq!(world.admit_node("k3s", "late"), "hold: os goes first on every node");
    assert_eq!(world.admit_plan("os"), "hold: k3s has the turn");

    assert_eq!(world.finish("k3s", "n1").admitted("os"), ["late"]);
    assert_eq!(world.admit_node("k3s", "late"), "pass", "if os, which is asked first, cannot start");
    world.start("os", "late");
    assert_eq!(world.admit_plan("k3s"), "hold: os has the turn");
    assert_eq!(world.finish("os", "late").admitted("k3s"), ["late", "n2"]);
}

#[test]
fn a_stuck_rollout_keeps_the_turn_and_the_others_are_told_how_to_free_it() {
    let mut world = world("cluster");
    world.start("os", "n1").fail(Stage::Upgrade);
    let hold = world.admit_plan("k3s");
    assert_eq!(hold, &*passable("hold: os has the turn, and has failed on n1", "k3s", "v1"));
    assert!(hold.person.unwrap().contains("usher skip os n1"));
    assert_eq!(world.admit_retry("os", "n1"), "pass");

    world.finish("os", "n1").node("n2").ready(false);
    let hold = world.admit_plan("k3s");
    assert_eq!(
        hold,
        &*passable("hold: os has the turn, and n2 is not Ready; `usher skip os n2` goes on without it", "k3s", "v1")
    );

    world.plan("os").pause("looking");
    assert!(world.admit_plan("k3s").person.unwrap().contains("usher resume os"));
}

#[test]
fn a_rollout_that_failed_before_any_upgrade_yields_the_turn_and_its_retry_does_not_take_it_back() {
    let mut world = world("cluster");
    world.start("os", "n1").fail(Stage::Prepare);
    assert_eq!(world.advance("1m").admitted("k3s"), ["n1", "n2"]);
    world.start("k3s", "n2");
    assert_eq!(world.admit_retry("os", "n1"), "hold: k3s has the turn");
    assert_eq!(world.finish("k3s", "n2").admit_retry("os", "n1"), &*passable("hold: k3s has the turn", "os", "v1"));
    assert_eq!(world.finish("k3s", "n1").admit_retry("os", "n1"), "pass");
}

#[test]
fn the_running_slots_of_a_deleted_plan_or_an_earlier_target_keep_the_turn() {
    let mut world = world("cluster");
    world.start("os", "n1").phase(Phase::Upgrading);
    world.plan("os").version("v2");
    assert_eq!(world.admit_plan("k3s"), "hold: os has the turn");
    world.plan("os").delete();
    assert_eq!(world.admit_plan("k3s"), "hold: os was deleted, and its last Jobs are still running");
    assert_eq!(world.give_back("os", "n1").admit_plan("k3s"), "pass");
}

#[test]
fn of_two_plans_that_were_running_when_the_policy_came_the_first_goes_on() {
    let mut world = world("cluster");
    world.start("os", "n1").phase(Phase::Upgrading);
    world.advance("1m").start("k3s", "n2").phase(Phase::Upgrading);
    assert!(!world.admit_plan("os").passes() && !world.admit_plan("k3s").passes());
    world.finish("os", "n1").finish("k3s", "n2");
    assert_eq!(world.admit_plan("os"), "pass");
    assert_eq!(world.admit_plan("k3s"), &*passable("hold: os has the turn", "k3s", "v1"));
}

#[test]
fn the_servers_next_version_waits_for_agents_that_have_the_turn() {
    let mut world = k3s_pair();
    world.plan("server").candidate("v2");
    assert_eq!(
        world.supersede("server"),
        &*passable("defer: agent has the turn, and needs server to stay at v1", "server", "v2")
    );
    assert_eq!(world.finish("agent", "a2").supersede("server"), "pass");
}

#[test]
fn agents_lend_the_turn_to_a_server_that_joins() {
    let mut world = k3s_pair();
    world.start("agent", "a2");
    world.node("s2").label("server", "true");
    assert_eq!(world.admit_plan("server"), "hold: agent has the turn");
    assert_eq!(world.give_back("agent", "a2").admitted("server"), ["s2"]);

    world.start("server", "s2");
    world.plan("server").candidate("v2");
    assert_eq!(world.supersede("server").verdict, "defer", "the turn is only lent");
}

#[test]
fn with_node_scope_plans_overlap_but_never_on_one_node_and_in_one_order() {
    let mut world = world("node");
    world.start("os", "n1");
    assert_eq!(world.advance("1m").admit_node("k3s", "n1"), "hold: os has the node");
    assert_eq!(world.admit_node("k3s", "n2"), "hold: os goes first on every node");
    world.finish("os", "n1").start("os", "n2");
    assert_eq!(world.admitted("k3s"), ["n1"]);
}

#[test]
fn an_urgent_version_takes_the_turn_only_between_nodes_and_keeps_it_to_its_end() {
    let mut world = world("cluster");
    world.start("os", "n1");
    world.advance("1m").plan("aaa");
    world.advance("1m").plan("k3s").version("v1-k3s1").annotation(URGENT, " v1+k3s1");
    assert_eq!(world.admit_plan("k3s"), "hold: os has the turn");
    assert_eq!(world.finish("os", "n1").rank_plans(), ["os", "k3s", "aaa"], "os may use its turn first");
    assert_eq!(world.admitted("k3s"), ["n1", "n2"]);

    world.start("k3s", "n1");
    assert_eq!(world.admit_node("k3s", "n2"), "pass");
    assert_eq!(world.admit_plan("os"), "hold: k3s has the turn");
    assert!(!world.finish("k3s", "n1").admit_plan("os").passes());
    assert_eq!(world.finish("k3s", "n2").admitted("os"), ["n2"]);
    assert!(!world.admit_plan("aaa").passes());

    world.plan("k3s").version("v2");
    assert_eq!(world.admit_plan("k3s"), &*passable("hold: os has the turn", "k3s", "v2"));
}

#[test]
fn of_two_urgent_plans_the_one_that_began_later_keeps_the_turn() {
    let mut world = world("cluster");
    for plan in ["os", "k3s"] {
        world.plan(plan).annotation(URGENT, "v1");
    }
    world.start("os", "n1");
    assert!(world.finish("os", "n1").advance("1m").admit_plan("k3s").passes());
    world.start("k3s", "n1");
    let hold = format!("hold: k3s has the turn; to take it back, remove the annotation {URGENT} from k3s");
    assert_eq!(world.finish("k3s", "n1").admit_plan("os"), &*hold);
    assert!(world.admit_plan("k3s").passes());
    world.plan("k3s").annotation(URGENT, "");
    assert!(world.admit_plan("os").passes() && !world.admit_plan("k3s").passes());
}

#[test]
fn an_urgent_plan_keeps_off_a_half_upgraded_node_and_lends_the_turn_for_its_retry() {
    let mut world = world("cluster");
    world.start("os", "n1").fail(Stage::Upgrade);
    world.advance("1m").plan("k3s").annotation(URGENT, "v1");
    assert_eq!(world.admitted("k3s"), ["n2"]);
    world.start("k3s", "n2");
    assert!(!world.admit_retry("os", "n1").passes());
    assert_eq!(world.finish("k3s", "n2").admit_retry("os", "n1"), "pass");
    assert!(!world.finish("os", "n1").admit_plan("os").passes());
    assert_eq!(world.admitted("k3s"), ["n1"]);
}

#[test]
fn an_urgent_version_of_the_servers_does_not_wait_for_agents_that_are_on_no_node() {
    let mut world = k3s_pair();
    world.plan("server").candidate("v2").annotation(URGENT, "v2");
    assert_eq!(world.supersede("server"), "pass");
    world.start("agent", "a2");
    assert_eq!(world.supersede("server").verdict, "defer");
}

#[test]
fn with_node_scope_an_urgent_version_passes_a_paused_plan() {
    let mut world = world("node");
    world.start("os", "n1");
    world.finish("os", "n1").plan("os").pause("looking");
    assert_eq!(world.admit_node("k3s", "n2"), &*passable("hold: os goes first on every node", "k3s", "v1"));
    world.plan("k3s").annotation(URGENT, "v1");
    assert_eq!(world.admitted("k3s"), ["n1", "n2"]);
}
