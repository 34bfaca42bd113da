use usher_sdk::prelude::*;
use usher_sdk::testing::{World, json};

use super::Sequence;

fn world(scope: &str) -> World<Sequence> {
    let mut world = World::new(json!({"order": ["os", "server", "agent"], "scope": scope}));
    world.nodes(&["n1", "n2"]);
    ["os", "server", "agent", "unlisted"].iter().for_each(|name| _ = world.plan(name));
    world
}

fn complete(world: &mut World<Sequence>, plan: &str) {
    world.finish(plan, "n1").finish(plan, "n2").advance("1m");
}

#[test]
fn a_plan_starts_only_when_all_before_it_are_complete() {
    let mut world = world("cluster");
    assert!(world.admit_plan("os").passes() && world.admit_plan("unlisted").passes());
    assert_eq!(world.admit_plan("agent").plans, ["os", "server"]);
    assert_eq!(world.finish("os", "n1").admit_plan("server"), "hold: os goes first");
    assert_eq!(world.finish("os", "n2").admitted("server"), ["n1", "n2"]);
    assert_eq!(world.admit_plan("agent"), "hold: server goes first");
}

#[test]
fn complete_means_at_the_latest_target() {
    for scope in ["cluster", "node"] {
        let mut world = world(scope);
        complete(&mut world, "os");
        world.plan("os").candidate("v2");
        assert_eq!(world.admit_node("server", "n1"), "hold: os goes first", "{scope}");
    }
}

#[test]
fn agents_do_not_wait_for_a_version_of_their_servers_that_is_waiting_for_them() {
    let mut world = world("cluster");
    complete(&mut world, "os");
    complete(&mut world, "server");
    world.plan("server").candidate("v2");
    world.plan("agent").spec(json!({"prepare": {"image": "k3s-upgrade", "args": ["prepare", "server"]}}));
    assert_eq!(world.admitted("agent"), ["n1", "n2"]);
}

#[test]
fn a_rollout_under_way_goes_on_when_an_earlier_plan_gets_a_new_target() {
    let mut world = world("cluster");
    complete(&mut world, "os");
    world.finish("server", "n1").advance("1m").plan("os").version("v2");
    assert_eq!(world.admitted("server"), ["n2"]);
}

#[test]
fn a_node_that_joins_in_mid_rollout_gets_the_plans_in_order() {
    let mut world = world("cluster");
    complete(&mut world, "os");
    world.finish("server", "n1").node("late");
    assert_eq!(world.admitted("server"), ["n2"]);
    assert_eq!(world.finish("os", "late").admitted("server"), ["late", "n2"]);
}

#[test]
fn with_node_scope_each_node_moves_on_by_itself() {
    let mut world = world("node");
    world.finish("os", "n1").start("os", "n2");
    assert_eq!(world.admitted("server"), ["n1"]);
    world.node("n3").label("windows", "true");
    world.plan("os").selects("!windows");
    assert_eq!(world.admitted("server"), ["n1", "n3"], "os is not meant for n3");
}

#[test]
fn a_listed_plan_that_is_missing_or_cannot_run_holds_those_after_it_and_is_named() {
    for scope in ["cluster", "node"] {
        let mut world = world(scope);
        world.plan("os").problem("it has no version");
        assert_eq!(world.admit_plan("agent"), "hold: os goes first, and cannot run: it has no version");
        world.plan("os").delete();
        assert_eq!(world.admit_plan("agent"), "hold: os goes first, and does not exist");
    }
}

#[test]
fn a_half_upgraded_node_can_be_mended_out_of_order() {
    let mut world = world("cluster");
    world.start("server", "n1").fail(Stage::Upgrade);
    world.plan("server").version("v2");
    assert_eq!(world.admit_retry("server", "n1"), "pass");
    assert_eq!(world.admit_node("server", "n2"), "hold: os goes first");
}

#[test]
fn an_order_that_cannot_work_is_refused() {
    let error = |config| World::<Sequence>::check(config).unwrap_err();
    assert_eq!(error(json!({})), "`order` is missing; add it to the config");
    assert!(error(json!({"order": []})).starts_with("`order` is empty"));
    assert!(error(json!({"order": ["a", "b", "a"]})).starts_with("`order` has a twice"));
    assert!(error(json!({"order": ["k3s-*"]})).contains("full name"));
    assert_eq!(
        error(json!({"order": ["a"], "scope": "nodes"})),
        "`scope` cannot be \"nodes\"; use one of: cluster, node"
    );
}
