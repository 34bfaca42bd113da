use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{World, json};

use super::Budget;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const ETCD: &str = "node-role.kubernetes.io/etcd";

fn world(config: Value, nodes: u32) -> World<Budget> {
    let mut world = World::new(config);
    (1..=nodes).for_each(|number| _ = world.node(&format!("n{number}")));
    world.plan("os");
    world
}

fn with_role(world: &mut World<Budget>, label: &str, nodes: impl IntoIterator<Item = u32>) {
    nodes.into_iter().for_each(|number| _ = world.node(&format!("n{number}")).label(label, "true"));
}

#[test]
fn plans_share_one_budget_and_a_node_that_is_not_ready_takes_from_it() {
    let mut world = world(json!({"maxUnavailable": 2}), 5);
    world.node("n5").ready(false);
    world.plan("os").disable("n5");
    world.plan("k3s").disable("n5").disable("n1");
    assert_eq!(world.fill("os"), ["n1"]);
    let hold = world.admit_plan("k3s");
    assert_eq!(hold, "hold: at most 2 nodes may be down, and n5 (not Ready) and n1 (in os) are");
    assert_eq!(hold.nodes, ["n5", "n1"]);
    assert_eq!(world.finish("os", "n1").fill("k3s"), ["n2"]);
}

#[test]
fn a_cordon_a_failed_slot_and_a_slot_of_an_unselected_plan_all_count() {
    let mut world = world(json!({"maxUnavailable": 3}), 4);
    world.node("n1").cordon(Cordon::ByOther);
    world.start("os", "n2").fail(Stage::Upgrade);
    world.start("other", "n3");
    world.plan("other").unselected();
    assert_eq!(
        world.admit_node("os", "n4"),
        "hold: at most 3 nodes may be down, and n1 (cordoned), n2 (failed in os) and n3 (in other) are"
    );
}

#[test]
fn a_node_that_is_down_already_may_start_unless_the_others_fill_the_budget() {
    let mut world = world(json!({"maxUnavailable": 1}), 3);
    world.node("n2").cordon(Cordon::ByOther);
    assert_eq!(world.admitted("os"), ["n2"]);
    world.node("n3").ready(false);
    assert!(world.admitted("os").is_empty());
}

#[test]
fn a_percentage_is_rounded_down_but_not_below_one_node() {
    for (share, nodes, started) in [("25%", 11, 2), ("10%", 3, 1), ("100%", 4, 4), ("0%", 4, 0)] {
        assert_eq!(world(json!({"maxUnavailable": share}), nodes).fill("os").len(), started, "{share} of {nodes}");
    }
}

#[test]
fn a_budget_of_nothing_asks_for_a_person() {
    let hold = world(json!({"maxUnavailable": 0}), 2).admit_node("os", "n1");
    assert_eq!(hold, "hold: maxUnavailable is 0, so no node starts");
    assert!(hold.person.is_some());
}

#[test]
fn each_value_of_a_label_has_its_own_budget_and_so_do_nodes_without_it() {
    let mut world = world(json!({"maxUnavailable": "50%", "per": "zone"}), 8);
    for (node, zone) in [("n1", "a"), ("n2", "a"), ("n3", "a"), ("n4", "a"), ("n5", "b"), ("n6", "b")] {
        world.node(node).label("zone", zone);
    }
    assert_eq!(world.fill("os"), ["n1", "n2", "n5", "n7"]);
    assert_eq!(world.admit_node("os", "n6"), "hold: at most 1 node with zone=b may be down, and n5 (in os) is");
    assert_eq!(world.admit_node("os", "n8"), "hold: at most 1 node without zone may be down, and n7 (in os) is");
}

#[test]
fn nodes_outside_the_selector_are_neither_counted_nor_held() {
    let mut world = world(json!({"maxUnavailable": "50%", "nodes": "db"}), 5);
    with_role(&mut world, "db", [4, 5]);
    assert_eq!(world.fill("os"), ["n1", "n2", "n3", "n4"]);
}

#[test]
fn a_majority_of_the_control_plane_stays_up() {
    for (size, started) in [(3, 1), (4, 1), (5, 2), (7, 3)] {
        let mut world = world(json!({"keepQuorum": true}), size + 2);
        with_role(&mut world, CONTROL_PLANE, 1..=size);
        assert_eq!(world.fill("os").len(), started + 2, "{size} members and two workers");
    }
}

#[test]
fn etcd_has_a_quorum_of_its_own_in_which_a_dead_member_counts() {
    let mut world = world(json!({"maxUnavailable": 5, "keepQuorum": true}), 6);
    with_role(&mut world, ETCD, 1..=3);
    with_role(&mut world, CONTROL_PLANE, 4..=5);
    with_role(&mut world, "node-role.kubernetes.io/master", 5..=6);
    world.node("n3").ready(false);
    assert_eq!(world.admit_node("os", "n1"), "hold: at most 1 of 3 etcd nodes may be down, and n3 (not Ready) is");
    assert_eq!(world.fill("os"), ["n3", "n4"]);
}

#[test]
fn one_or_two_members_go_one_at_a_time_and_the_status_warns() {
    for (size, members) in [(1, "1 etcd node"), (2, "2 etcd nodes")] {
        let mut world = world(json!({"keepQuorum": true}), size);
        with_role(&mut world, ETCD, 1..=size);
        assert_eq!(world.admit_node("os", "n1"), "pass");
        assert_eq!(world.remarks("os"), [format!("with {members} no quorum outlasts an upgrade; one goes at a time")]);
        assert_eq!(world.fill("os"), ["n1"]);
    }
}

#[test]
fn when_a_node_dies_only_the_slots_that_no_longer_fit_are_given_back() {
    let mut world = world(json!({"maxUnavailable": 2}), 3);
    assert_eq!(world.fill("os"), ["n1", "n2"]);
    world.node("n3").ready(false);
    assert_eq!(world.proceed("os", "n1", Step::Evict), "pass");
    world.slot("os", "n1").phase(Phase::Draining);
    assert_eq!(world.proceed("os", "n2", Step::Evict).verdict, "give back");
    world.slot("os", "n2").phase(Phase::Draining);
    assert_eq!(world.proceed("os", "n2", Step::Upgrade), "pass", "it is cordoned, so it had better finish");
}

#[test]
fn a_drained_member_does_not_run_upgrade_once_another_has_died() {
    let mut world = world(json!({"keepQuorum": true}), 3);
    with_role(&mut world, ETCD, 1..=3);
    world.start("os", "n1").phase(Phase::Draining);
    assert_eq!(world.proceed("os", "n1", Step::Upgrade), "pass");
    world.node("n2").ready(false);
    assert_eq!(
        world.proceed("os", "n1", Step::Upgrade),
        "give back: at most 1 of 3 etcd nodes may be down, and n2 (not Ready) is"
    );
}

#[test]
fn a_config_that_limits_nothing_is_refused() {
    for config in [json!({}), json!({"per": "zone", "keepQuorum": true}), json!({"maxUnavailable": 1, "per": ""})] {
        assert!(World::<Budget>::check(config.clone()).is_err(), "{config}");
    }
}

#[test]
fn two_failed_nodes_over_the_budget_are_retried_one_after_the_other() {
    let mut world = world(json!({"maxUnavailable": 1}), 3);
    for node in ["n1", "n2"] {
        world.start("os", node).fail(Stage::Upgrade);
        world.node(node).cordon(Cordon::ByUsher);
    }
    assert!(world.admit_retry("os", "n1").passes());
    world.slot("os", "n1").phase(Phase::Upgrading);
    assert!(!world.admit_retry("os", "n2").passes());
    assert!(!world.admit_node("os", "n3").passes());
}

#[test]
fn the_rate_counts_the_starts_of_all_plans_and_versions_in_any_stretch() {
    let mut world = World::<Budget>::new(json!({"rate": {"nodes": 3, "per": "1h"}}));
    world.nodes(&["a", "b", "c", "d"]).finish("k3s", "a").advance("20m").finish("os", "a");
    world.plan("os").version("v2");
    assert_eq!(world.fill("os"), ["a"]);
    let hold = world.admit_plan("k3s");
    assert_eq!(hold, "hold: 3 nodes have started in the last 1h, and the rate allows 3");
    assert_eq!(hold.until, Some(world.after("40m")));
    assert_eq!(world.advance("40m").fill("os"), ["b"]);
    assert_eq!(world.give_back("os", "b").fill("os"), ["b"]);
}

#[test]
fn after_a_lost_ledger_the_rate_holds_for_one_stretch() {
    let mut world = World::<Budget>::new(json!({"rate": {"nodes": 3, "per": "1h"}}));
    world.nodes(&["a"]).lose_starts().advance("59m").plan("os");
    assert_eq!(world.admit_plan("os").until, Some(world.after("1m")));
    assert_eq!(world.advance("1m").admit_plan("os"), "pass");
}

#[test]
fn a_rate_that_cannot_be_kept_is_refused() {
    for (rate, part) in [
        (json!({"nodes": 501, "per": "1h"}), "use a shorter `per`"),
        (json!({"nodes": 0, "per": "1h"}), "pause the Plans"),
        (json!({"nodes": 1, "per": "0s"}), "is zero"),
        (json!({"nodes": 1}), "per"),
    ] {
        let error = World::<Budget>::check(json!({"rate": rate})).unwrap_err();
        assert!(error.contains(part), "{error}");
    }
}
