use usher_sdk::prelude::Stage;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{Answer, World, json};

use super::Skew;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

fn step(config: Value, from: &str, to: &str) -> Answer {
    let mut world = World::<Skew>::new(config);
    world.node("a").kubelet_version(from);
    world.plan("k3s").version(to);
    world.admit_node("k3s", "a")
}

/// Two servers and an agent, all at v1.33.4+k3s1, and a Plan for the agent.
fn cluster(config: Value) -> World<Skew> {
    let mut world = World::new(config);
    for server in ["s1", "s2"] {
        world.node(server).label(CONTROL_PLANE, "true").kubelet_version("v1.33.4+k3s1");
    }
    world.node("w1").kubelet_version("v1.33.4+k3s1");
    world.plan("agent").selects(&format!("!{CONTROL_PLANE}")).version("v1.34.1+k3s1");
    world
}

#[test]
fn a_skipped_minor_version_and_a_downgrade_are_held_with_both_versions_named() {
    let to = |version| step(json!({}), "v1.33.4+k3s1", version);
    assert_eq!(to("v1.35.0+k3s1"), "hold: v1.33.4+k3s1 to v1.35.0+k3s1 skips a minor version");
    assert_eq!(to("v1.35.0+k3s1").person.unwrap(), "take k3s to v1.34 first");
    assert_eq!(to("v1.32.9+k3s1"), "hold: v1.33.4+k3s1 to v1.32.9+k3s1 is a downgrade");
    assert_eq!(to("v1.34.1+k3s1"), "pass");
}

#[test]
fn revisions_count_in_either_spelling_where_both_versions_have_one() {
    for (from, to, passes) in [
        ("v1.33.4+k3s1", "v1.33.4-k3s1", true),
        ("v1.33.4+k3s1", "v1.33.4-k3s2", true),
        ("v1.33.4+k3s2", "v1.33.4-k3s1", false),
        ("v1.33.4+rke2r2", "v1.33.4+rke2r10", true),
        ("v1.33.4+rke2r2", "v1.33.4-rke2r1", false),
        ("v1.33.4+rke2r2", "1.33.4", true),
        ("v1.33.4+rke2r2", "v1.33.3", false),
        ("v1.34.0-rc1+k3s1", "v1.34.0+k3s1", true),
        ("v1.34.0+k3s1", "v1.34.0-rc1+k3s1", false),
        ("v1.33.4-eks-49c6de4", "v1.34.1", true),
        ("v1.33.4+k3s1", "v2.0.0+k3s1", false),
    ] {
        assert_eq!(step(json!({}), from, to).passes(), passes, "{from} to {to}");
    }
}

#[test]
fn downgrades_can_be_allowed_within_a_minor_version_or_by_one() {
    let passes = |allowed| {
        ["v1.33.1", "v1.32.9", "v1.31.9"].map(|to| step(json!({"downgrades": allowed}), "v1.33.4", to).passes())
    };
    assert_eq!(passes("patch"), [true, false, false]);
    assert_eq!(passes("minor"), [true, true, false]);
}

#[test]
fn a_version_that_is_not_of_kubernetes_passes_with_a_remark_unless_told_to_hold() {
    for version in ["bookworm", "24.04", "2026-01-05", "latest"] {
        let mut world = cluster(json!({}));
        world.plan("os").version(version);
        assert_eq!(world.admit_plan("os"), "pass");
        assert_eq!(world.remarks("os"), [format!("{version} is not a Kubernetes version, so it is not checked")]);
        assert_eq!(world.admitted("os").len(), 3);
        assert_eq!(step(json!({"otherVersions": "hold"}), "v1.33.4", version).verdict, "hold");
    }
}

#[test]
fn a_mistyped_k3s_version_and_an_unreadable_kubelet_hold() {
    assert_eq!(step(json!({}), "v1.33.4", "v1.34.x+k3s1"), "hold: v1.34.x-k3s1 is not a Kubernetes version");
    assert_eq!(step(json!({}), "", "v1.34.1"), "hold: the kubelet's version, \"\", cannot be read");
}

#[test]
fn a_worker_awaits_the_whole_control_plane_and_the_plan_that_upgrades_it() {
    let mut world = cluster(json!({}));
    let hold = world.admit_node("agent", "w1");
    assert_eq!(hold, "hold: v1.34.1+k3s1 is ahead of the control plane: s1 runs v1.33.4+k3s1");
    assert_eq!(hold.person.unwrap(), "upgrade s1 and s2 first");

    world.plan("server").selects(CONTROL_PLANE).version("v1.34.1+k3s1");
    world.finish("server", "s1").node("s1").kubelet_version("v1.34.1+k3s1");
    let hold = world.admit_node("agent", "w1");
    assert_eq!((hold.plans, hold.nodes, hold.person), (vec!["server".into()], vec!["s2".into()], None));

    world.node("s2").kubelet_version("v1.34.1+k3s1");
    assert_eq!(world.admit_node("agent", "w1"), "pass");
}

#[test]
fn one_plan_for_all_nodes_does_etcd_and_the_control_plane_first_and_does_not_await_itself() {
    let mut world = cluster(json!({}));
    world.node("e1").label("node-role.kubernetes.io/etcd", "true").kubelet_version("v1.33.4+k3s1");
    world.plan("all").version("v1.33.5+k3s1");
    assert_eq!(world.admitted("all"), ["e1", "s1", "s2"]);
    let hold = world.admit_node("all", "w1");
    assert!(hold.plans.is_empty() && hold.person.is_none());
}

#[test]
fn the_control_plane_leaves_neither_its_own_nor_a_worker_too_far_behind() {
    let mut world = cluster(json!({}));
    world.plan("server").selects(CONTROL_PLANE).version("v1.34.1+k3s1");
    world.node("w1").kubelet_version("v1.31.0+k3s1");
    assert_eq!(world.admit_node("server", "s1"), "pass");
    world.node("w1").kubelet_version("v1.30.0+k3s1");
    assert_eq!(world.admit_node("server", "s1"), "hold: v1.34.1+k3s1 is too far ahead: w1 runs v1.30.0+k3s1");
    world.node("s2").kubelet_version("v1.32.0+k3s1");
    assert_eq!(world.admit_node("server", "s1"), "hold: v1.34.1+k3s1 is too far ahead: s2 runs v1.32.0+k3s1");
}

#[test]
fn the_control_plane_can_be_chosen_by_another_label() {
    let mut world = cluster(json!({"controlPlane": "tier=api"}));
    world.node("s2").label("tier", "api");
    assert_eq!(world.admit_node("agent", "w1").nodes, ["s2"]);
}

#[test]
fn a_failed_agent_that_awaits_a_server_of_its_own_plan_is_given_a_way_out() {
    let mut world = cluster(json!({}));
    world.plan("all").version("v1.34.1+k3s1");
    world.start("all", "w1").fail(Stage::Upgrade);
    assert_eq!(world.admit_retry("all", "w1").person.unwrap(), "run `usher skip all w1`, and retry it after s1");
}
