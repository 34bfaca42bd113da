//! docs/failures.md, with the k3s recipe: one revert, and at most one command.

use usher_tests::*;

use crate::abort::{usher_as_shipped, wait_for_failed_pod};

const PAGE: &str = "failures";
const PLANS: [&str; 2] = ["kube-server", "kube-agent"];
const GOOD: &str = "v1.34.1-k3s1";
const BAD: &str = "v1.34.2-k3s1";

/// The recipe, complete at the good version. `quorum` is waived, or each server would take 90 s.
fn cluster_at_good_version(servers: usize, agents: usize) -> Cluster {
    let cluster = Cluster::start();
    cluster.apply(policy("hurry", "{stock: standard, config: {waive: [quorum]}}"));
    cluster.add_nodes((1..=servers).map(|number| node(&format!("server-{number}")).control_plane()));
    cluster.add_nodes((1..=agents).map(|number| node(&format!("agent-{number}"))));
    usher_as_shipped(&cluster);
    manual("recipes", "k3s or RKE2: servers, then agents").follow(&cluster);
    cluster.wait_complete("kube-agent", GOOD);
    cluster
}

fn roll_out(cluster: &Cluster, version: &str) {
    PLANS.iter().for_each(|plan| cluster.set_version(plan, &version.replace('-', "+")));
}

fn kubelet(cluster: &Cluster, node: &str) -> String {
    cluster.get("Node", node)["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().replace('+', "-")
}

fn assert_backed_out(cluster: &Cluster) {
    PLANS.iter().for_each(|plan| cluster.wait_complete(plan, GOOD));
    eventually("no node is cordoned", || cluster.cordoned().is_empty());
    assert!(!cluster.upgrades().iter().any(|run| run.killed));
}

#[test]
fn the_revert_alone_brings_back_nodes_that_are_done_or_keep_failing() {
    let cluster = cluster_at_good_version(1, 4);
    cluster.script(Script::plan("kube-agent").version(BAD).fails(1, "no"));
    cluster.script(Script::plan("kube-agent").version(BAD).times(1));
    roll_out(&cluster, BAD);
    let bad = || cluster.upgrades().version(BAD);
    eventually("two agents keep failing", || {
        let mut failing = bad().filter(|run| run.exit_code == Some(1)).sorted_nodes();
        failing.dedup();
        failing.len() >= 2
    });

    manual(PAGE, "Back out a bad version").follow(&cluster);
    eventually("both Plans have the good target", || {
        PLANS.iter().all(|plan| cluster.status(plan).0["usher"]["target"]["version"] == GOOD)
    });
    let reverted = jiff::Timestamp::now();
    assert_backed_out(&cluster);
    assert!(bad().iter().all(|run| run.started < reverted));
    for node in ["server-1", "agent-1", "agent-2", "agent-3", "agent-4"] {
        let good_runs = if bad().on(node).is_empty() { 1 } else { 2 };
        assert_eq!((&*kubelet(&cluster, node), cluster.upgrades().version(GOOD).on(node).len()), (GOOD, good_runs));
    }
}

#[test]
fn a_node_that_the_bad_version_killed_takes_one_skip_and_is_run_again_once_mended() {
    let cluster = cluster_at_good_version(1, 2);
    cluster.script(Script::any().node("agent-2").version(BAD).held());
    roll_out(&cluster, BAD);
    eventually("agent-2 is upgrading", || !cluster.upgrades().version(BAD).on("agent-2").is_empty());
    cluster.set_condition("agent-2", "Ready", false);
    cluster.release_all();
    cluster.wait_message("kube-agent", &["1/2 done", "agent-2 is settling"]);

    manual(PAGE, "Back out a bad version").follow(&cluster);
    manual(PAGE, "Skip a dead node").follow(&cluster);
    assert_backed_out(&cluster);
    assert_eq!(["server-1", "agent-1", "agent-2"].map(|node| kubelet(&cluster, node)), [GOOD, GOOD, BAD]);

    cluster.set_condition("agent-2", "Ready", true);
    cluster.cli(&["rerun", "kube-agent", "agent-2"]).succeeded();
    eventually("agent-2 is back too", || kubelet(&cluster, "agent-2") == GOOD);
}

#[test]
fn a_server_that_the_k3s_image_will_not_take_down_takes_one_skip() {
    let cluster = cluster_at_good_version(3, 1);
    cluster.script(Script::any().version(BAD).fails(1, "no"));
    cluster.script(Script::any().version(BAD).times(1));
    roll_out(&cluster, BAD);
    let bad =
        until("a second server has begun", || Some(cluster.upgrades().version(BAD).nodes()).filter(|it| it.len() > 1));
    wait_for_failed_pod(&cluster, &bad[1]);
    cluster.script(Script::any().node(&bad[0]).version(GOOD).fails(1, "the installed version is newer"));

    manual(PAGE, "Back out a bad version").follow(&cluster);
    manual(PAGE, "k3s cannot be downgraded").replace("server-1", &bad[0]).follow(&cluster);
    assert_backed_out(&cluster);
    cluster.wait_message("kube-server", &["2/3 done, 1 skipped"]);
    assert_eq!((cluster.upgrades().version(GOOD).on(&bad[1]).len(), cluster.upgrades().on("agent-1").len()), (2, 1));
}

#[test]
fn a_minor_version_is_held_until_the_revert_waives_skew() {
    let cluster = cluster_at_good_version(1, 1);
    roll_out(&cluster, "v1.35.0-k3s1");
    cluster.wait_complete("kube-agent", "v1.35.0-k3s1");
    manual(PAGE, "Back out a bad version").follow(&cluster);
    cluster.wait_message("kube-server", &["is a downgrade"]);
    let waiver = manual(PAGE, "Going down a minor version").quote();
    let (key, value) = waiver.split_once(": ").unwrap();
    PLANS.iter().for_each(|plan| cluster.patch("Plan", plan, json!({"metadata": {"annotations": {key: value}}})));
    assert_backed_out(&cluster);
    assert_eq!(kubelet(&cluster, "agent-1"), GOOD);
}
