//! docs/commands.md: `usher release` ends a wait for health, and claims nothing that did not happen.

use usher_tests::*;

const RELEASE: &str = "usher.upgrade.cattle.io/release";

fn request(cluster: &Cluster, node: &str) -> Value {
    cluster.get("Node", node)["metadata"]["annotations"][RELEASE].take()
}

/// The upgrade of n1, the only node of the Plan, leaves it not Ready.
fn kill_n1(cluster: &Cluster, plan: PlanBuilder) {
    cluster.script(Script::any().held());
    cluster.apply(plan.select("kubernetes.io/hostname", "n1"));
    cluster.wait_upgrades("os", 1);
    for node in ["n1", "n2"] {
        let refused = cluster.cli(&["release", "os", node]);
        assert!(
            refused.code == Some(1) && refused.stdout.contains("os is not waiting for it to recover"),
            "{refused:?}"
        );
        assert_eq!(request(cluster, node), Value::Null);
    }
    cluster.set_condition("n1", "Ready", false);
    cluster.release_all();
    eventually("n1 settles", || cluster.get("Node", "n1")["metadata"]["annotations"].to_string().contains("succeeded"));
}

#[test]
fn only_a_settling_node_is_released() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    kill_n1(&cluster, plan("os"));
    cluster.wait_message("os", &["usher release os n1"]);
    let why = crate::commands::ask(&cluster, "why os").1;
    assert!(why["unblock"].to_string().contains("run `usher release os n1`"), "{why:#}");
    manual("commands", "End a wait for health").follow(&cluster);
    assert!(cluster.node_hash("n1", "os").is_some());
    eventually("the request is taken away", || request(&cluster, "n1").is_null());
}

#[test]
fn a_slot_that_another_policy_holds_or_no_controller_tends_is_not_called_released() {
    let cluster = Cluster::with_nodes(2);
    cluster.apply(policy("calm", "stock: settle"));
    let controller = cluster.usher();
    kill_n1(&cluster, plan("os"));
    let held = cluster.cli(&["release", "os", "n1"]);
    assert!(
        held.code == Some(1) && held.stdout.contains("not released yet") && held.stdout.contains("calm"),
        "{held:?}"
    );
    assert_eq!((request(&cluster, "n1"), cluster.node_hash("n1", "os")), (json!("os"), None));

    controller.terminate();
    cluster.delete("ConfigMap", "calm");
    assert_eq!(cluster.cli(&["release", "os", "n1"]).code, Some(1));
    cluster.usher();
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_node_that_died_after_it_was_done_can_be_released_or_skipped() {
    let cluster = Cluster::with_nodes(3);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));
    for (done, command) in [(0, "release"), (1, "skip")] {
        let node = cluster.wait_upgrades("os", done + 1)[done].node.clone();
        cluster.cli(&["pause", "os"]).succeeded();
        cluster.wait_message("os", &["paused"]);
        cluster.finish(&node);
        eventually("the node is done", || cluster.node_hash(&node, "os").is_some());
        assert_eq!(cluster.cli(&[command, "os", &node]).code, Some(1));
        cluster.set_condition(&node, "Ready", false);
        cluster.cli(&["resume", "os"]).succeeded();
        cluster.wait_message("os", &[&node, "not Ready after the upgrade"]);
        let why = cluster.cli(&["why", "os", &node]).stdout;
        assert!(why.contains(&format!("to go on without it: usher skip os {node}")), "{why}");
        cluster.cli(&[command, "os", &node]).succeeded();
    }
    cluster.wait_upgrades("os", 3);
}

#[test]
fn it_ends_the_wait_for_the_workloads_of_a_node_that_was_given_back_in_mid_drain() {
    let cluster = Cluster::with_nodes(1);
    cluster.workload("web", &["n1"]);
    cluster.workload("db", &["n1"]);
    cluster.disruption_budget("db", 1);
    cluster.set_health("web", Health::Recovering);
    cluster.usher();
    cluster.apply(plan("os").drain(json!({})));
    eventually("web is evicted", || !cluster.stops().is_empty());
    cluster.cli(&["pause", "os"]).succeeded();
    eventually("the node is given back", || cluster.cordoned().is_empty());
    cluster.delete("PodDisruptionBudget", "default/keep-db");
    cluster.cli(&["resume", "os"]).succeeded();
    cluster.wait_message("os", &["the slot on n1 ended early", "default/web has 0 of 1 ready", "usher release os n1"]);
    assert!(cluster.cli(&["release", "os", "n1"]).succeeded().contains("n1 is released"));
    cluster.wait_upgrades("os", 1);
}
