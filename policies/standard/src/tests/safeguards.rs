use usher_sdk::prelude::*;
use usher_sdk::testing::{Answer, World, json};

use crate::Standard;

fn workers() -> World<Standard> {
    let mut world = World::new(json!({}));
    world.nodes(&["a", "b", "c"]).plan("os");
    world.plan("k3s");
    world
}

fn servers(count: usize) -> World<Standard> {
    let mut world = World::new(json!({}));
    (1..=count).for_each(|number| _ = world.node(&format!("s{number}")).label("node-role.kubernetes.io/etcd", "true"));
    world.plan("os").spec(json!({"concurrency": 9}));
    world.plan("k3s");
    world
}

#[track_caller]
fn assert_says(answer: Answer, words: &str) {
    assert!(answer.to_string().contains(words), "{answer}");
}

#[test]
fn a_node_is_held_by_another_plans_work_but_not_by_its_delay_or_its_failure() {
    let mut world = workers();
    world.plan("k3s").spec(json!({"postCompleteDelay": "1h"}));
    for phase in [Phase::Admitted, Phase::Preparing, Phase::Draining, Phase::Upgrading, Phase::Settling] {
        world.start("k3s", "a").phase(phase);
        assert_says(world.admit_node("os", "a"), "hold: k3s has the node");
    }
    assert_says(world.release("k3s", "a"), "postCompleteDelay");
    assert_eq!(world.admit_node("os", "a"), "pass");
    world.slot("k3s", "a").held_by("calm");
    assert_says(world.admit_node("os", "a"), "k3s has the node");
    world.slot("k3s", "a").fail(Stage::Upgrade);
    assert_eq!(world.admit_node("os", "a"), "pass");
}

#[test]
fn a_prepare_that_waits_for_a_plan_lets_it_in_and_goes_no_further_meanwhile() {
    let mut world = workers();
    world.plan("os").spec(json!({"cordon": true, "prepare": {"image": "kubectl", "args": ["wait", "plan/k3s"]}}));
    world.start("os", "a").phase(Phase::Preparing);
    world.plan("other");
    assert_says(world.admit_node("other", "a"), "os has the node");
    assert_eq!(world.admit_node("k3s", "a"), "pass");
    world.start("k3s", "a").phase(Phase::Upgrading);
    world.slot("os", "a").phase(Phase::Admitted);
    assert_says(world.proceed("os", "a", Step::Upgrade), "give back: k3s has the node");
}

#[test]
fn an_init_container_that_only_names_a_plan_keeps_it_out() {
    let mut world = workers();
    world.plan("os").spec(json!({"prepare": {"image": "fw", "args": ["prepare", "k3s"]}}));
    world.start("os", "a").phase(Phase::Upgrading).upgrade_started(false);
    assert_says(world.admit_node("k3s", "a"), "os has the node");
}

#[test]
fn a_majority_stays_up_over_all_plans_and_the_smallest_clusters_go_one_at_a_time() {
    for (members, at_once) in [(1, 1), (2, 1), (3, 1), (4, 1), (5, 2), (7, 3)] {
        let mut world = servers(members);
        assert_eq!((world.fill("os").len(), world.fill("k3s").len()), (at_once, 0), "{members} members");
    }
}

#[test]
fn a_member_that_is_not_ready_is_down_and_a_cordoned_one_is_not() {
    let mut world = servers(3);
    world.node("s3").cordon(Cordon::ByOther);
    assert_eq!(world.admit_node("os", "s1"), "pass");
    world.start("os", "s1").phase(Phase::Draining);
    world.node("s3").ready(false);
    assert_says(world.proceed("os", "s1", Step::Upgrade), "give back: at most 1 of 3 etcd nodes may be down, and s3");
}

#[test]
fn the_next_member_waits_for_90_unbroken_seconds_and_a_renewed_lease() {
    let mut world = servers(5);
    world.finish("os", "s1").advance("60s").node("s1").reboot().with_lease();
    assert_eq!(world.admit_node("k3s", "s2").until, Some(world.after("90s")));
    assert_says(world.advance("90s").admit_node("k3s", "s2"), "s1 has yet to renew its Lease");
    world.node("s1").renew_lease();
    assert_eq!(world.admit_node("k3s", "s2"), "pass");
    world.node("s1").ready(false);
    assert_says(world.advance("1d").admit_node("k3s", "s2"), "s1 must be Ready after its upgrade");
}

#[test]
fn a_slot_ends_only_with_a_ready_node_a_fresh_lease_and_its_workloads_or_a_release() {
    let mut world = workers();
    world.node("a").renew_lease();
    world.advance("1s").start("os", "a").workload("StatefulSet default/db", 3, 3).phase(Phase::Settling);
    assert_eq!(world.release("os", "a"), "wait: its kubelet has yet to renew its Lease");
    world.advance("5s").node("a").renew_lease();
    world.slot("os", "a").workload("StatefulSet default/db", 2, 3);
    assert_says(world.release("os", "a"), "default/db has 2 of 3 ready (`usher release os a`");
    world.advance("30d").slot("os", "a").workload("StatefulSet default/db", 3, 3);
    assert_says(world.release("os", "a"), "has yet to renew its Lease (`usher release os a`");
    world.node("a").ready(false);
    assert_says(world.release("os", "a"), "wait: its Ready condition is False");
    world.node("a").annotation("usher.upgrade.cattle.io/release", "k3s, os");
    assert_eq!(world.release("os", "a"), "pass");
}

#[test]
fn a_node_that_dies_soon_after_its_upgrade_counts_until_it_is_back_and_a_later_death_does_not() {
    let mut world = workers();
    world.finish("os", "a").advance("14m").node("a").ready(false);
    assert_says(world.admit_plan("os"), "a is not Ready after the upgrade, and counts against concurrency 1");
    world.advance("1h").interrupt_watch().node("a").condition("Ready", Status::Unknown);
    assert!(!world.admit_plan("os").passes(), "no length of time lifts it");
    world.plan("os").spec(json!({"concurrency": 2}));
    assert_eq!(world.fill("os").len(), 1);

    let mut world = workers();
    world.finish("os", "a").advance("16m").node("a").ready(false);
    assert_eq!(world.admit_plan("os"), "pass");
}

#[test]
fn only_the_images_of_k3s_and_rke2_are_held_to_one_minor_version_up_and_none_down() {
    let cases = [
        ("rancher/k3s-upgrade", "v1.35.0+k3s1", "skips a minor version"),
        ("mirror.example:5000/a/rke2-upgrade", "v1.32.9+rke2r1", "is a downgrade"),
        ("rancher/k3s-upgrade:v1.35.0-k3s1", "1", "skips a minor version"),
        ("rancher/k3s-upgrade", "v1.34.1+k3s1", "pass"),
        ("rancher/k3s-upgrade", "v1.33.1+k3s1", "pass"),
        ("example/not-k3s-upgrade", "v1.20.0", "pass"),
    ];
    for (image, version, expected) in cases {
        let mut world = workers();
        world.node("a").kubelet_version("v1.33.4+k3s1");
        world.plan("k3s").version(version).spec(json!({"upgrade": {"image": image}}));
        assert_says(world.admit_node("k3s", "a"), expected);
    }
}

#[test]
fn a_tag_that_names_another_version_holds_a_kubernetes_plan_and_no_other() {
    let cases = [
        ("rancher/k3s-upgrade:v1.33.0-k3s1", "tagged v1.33.0-k3s1, but its version is v1.34.1-k3s1"),
        ("rancher/k3s-upgrade:v1.34.1-k3s1-amd64@sha256:0a", "pass"),
        ("example/os:v1.33.0", "pass"),
    ];
    for (image, expected) in cases {
        let mut world = workers();
        world.plan("k3s").version("v1.34.1+k3s1").spec(json!({"upgrade": {"image": image}}));
        assert_says(world.admit_plan("k3s"), expected);
    }
}

#[test]
fn a_misspelt_waiver_is_pointed_out() {
    let mut world = workers();
    world.plan("os").annotation("usher.upgrade.cattle.io/waive", "health, qourum");
    world.admit_plan("os");
    assert!(matches!(&world.remarks("os")[..], [remark] if remark.starts_with("\"qourum\"")));
}

#[test]
fn a_node_that_is_down_is_passed_over_unless_the_plan_may_have_broken_it() {
    let mut world = workers();
    world.finish("os", "a").not_needed("os", "b").plan("os").version("v2");
    ["a", "b", "c"].iter().for_each(|node| _ = world.node(node).ready(false));
    assert_eq!(world.admit_node("os", "a"), "pass");
    ["b", "c"].iter().for_each(|node| assert_says(world.admit_node("os", node), "passed over"));
}
