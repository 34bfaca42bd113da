//! What usher tells autoscalers, load balancers and the scheduler about a node, and that it takes all of it back.

use usher_tests::*;

use crate::drain::{draining, stopped};

const SCALE_DOWN: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const EXCLUDE: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const PENDING: &str = "pending.usher.upgrade.cattle.io/system-upgrade";

/// The values of the two annotations and of the label.
fn told(cluster: &Cluster, node: &str) -> Value {
    let metadata = &cluster.get("Node", node)["metadata"];
    json!([metadata["annotations"][SCALE_DOWN], metadata["annotations"][DO_NOT_DISRUPT], metadata["labels"][EXCLUDE]])
}

fn tainted(cluster: &Cluster) -> Vec<String> {
    let nodes = cluster.list("Node", "").into_iter().filter(|node| node["spec"].to_string().contains(PENDING));
    nodes.map(|node| node["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

fn wait_clean(cluster: &Cluster) {
    eventually("nothing is left on the nodes", || {
        let left = |node: &Value| {
            let text = json!([node["metadata"]["annotations"], node["metadata"]["labels"], node["spec"]]).to_string();
            [SCALE_DOWN, DO_NOT_DISRUPT, EXCLUDE, PENDING, "cattle.io/added"].iter().any(|key| text.contains(key))
        };
        !cluster.list("Node", "").iter().any(left)
    });
}

#[test]
fn the_manuals_plan_takes_a_node_out_of_load_balancers_before_its_first_eviction() {
    let cluster = Cluster::with_nodes(1);
    cluster.workload("web", &["n1"]);
    cluster.usher();
    cluster.script(Script::any().held());
    let applied = jiff::Timestamp::now();
    manual("drain", "Load balancers").replace("30s", "12s").replace("10m", "10s").follow(&cluster);

    cluster.wait_message("os", &["n1", "load balancers"]);
    assert_eq!(told(&cluster, "n1"), json!(["true", "true", "true"]));
    cluster.wait_upgrades("os", 1);
    assert!(cluster.stops()[0].at >= applied + secs(12));
    assert_eq!(told(&cluster, "n1"), json!(["true", "true", "true"]));
    cluster.release_all();
    cluster.wait_complete("os", "24.04");
    wait_clean(&cluster);
}

#[test]
fn what_others_had_put_on_a_node_is_as_it_was_afterwards() {
    let cluster = Cluster::start();
    let annotations = json!({SCALE_DOWN: "true", DO_NOT_DISRUPT: "false"});
    let taints =
        json!([{"key": "gpu", "value": "a", "effect": "PreferNoSchedule", "timeAdded": "2026-01-01T00:00:00Z"}]);
    let own = json!({"metadata": {"annotations": annotations}, "spec": {"taints": taints}});
    cluster.add_nodes([node("n1").label(EXCLUDE, "").with(own)]);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(draining(json!({"excludeFromLoadBalancers": "0s", "avoidPending": true})));

    cluster.wait_upgrades("os", 1);
    assert_eq!(told(&cluster, "n1"), json!(["true", "true", ""]));
    assert_eq!(tainted(&cluster), ["n1"]);
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert_eq!(told(&cluster, "n1"), json!(["true", "false", ""]));
    assert_eq!(cluster.get("Node", "n1")["spec"]["taints"], taints);
}

#[test]
fn everything_comes_off_after_a_skip_and_after_the_plan_and_the_ledger_are_lost_in_a_crash() {
    let cluster = Cluster::with_nodes(2);
    cluster.workload("db", &["n1", "n2"]);
    cluster.disruption_budget("db", 2);
    let controller = cluster.usher();
    cluster.apply(plan("os").drain(json!({"excludeFromLoadBalancers": "0s", "avoidPending": true})));
    cluster.wait_message("os", &["keep-db"]);
    let first = cluster.cordoned().remove(0);
    assert_eq!((told(&cluster, &first), tainted(&cluster).len()), (json!(["true", "true", "true"]), 2));

    cluster.annotate("Node", &first, "skip", "os");
    let second = until("the other node is cordoned", || cluster.cordoned().into_iter().find(|node| *node != first));
    eventually("the skipped node is clean", || tainted(&cluster) == [&*second]);
    assert_eq!(told(&cluster, &first), json!([null, null, null]));

    controller.kill();
    cluster.delete("Plan", "os");
    cluster.delete("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"));
    cluster.usher();
    wait_clean(&cluster);
    assert_eq!(stopped(&cluster), [""; 0]);
}

#[test]
fn autoscalers_are_kept_off_from_prepare_until_the_last_of_two_plans_has_left() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.script(Script::plan("os").container("prepare").held());
    cluster.apply(plan("os").waive("one-per-node").prepare().cordon());
    eventually("n1 is protected", || told(&cluster, "n1") == json!(["true", "true", null]));
    assert_eq!(cluster.cordoned(), [""; 0]);

    cluster.apply(plan("tools").waive("one-per-node"));
    cluster.wait_complete("tools", "v1");
    assert_eq!(told(&cluster, "n1"), json!(["true", "true", null]));
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    wait_clean(&cluster);
}

#[test]
fn with_avoid_pending_pods_move_to_nodes_that_are_done_and_a_pause_lifts_the_taints() {
    let cluster = Cluster::with_nodes(4);
    cluster.usher();
    let steering = plan("os").waive("health").drain(json!({"avoidPending": true}));
    cluster.script(Script::any().held());
    cluster.apply(steering.clone());
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();
    eventually("every node is tainted", || tainted(&cluster).len() == 4);
    cluster.annotate("Plan", "os", "paused", "lunch");
    cluster.wait_message("os", &["paused"]);
    cluster.release_all();
    wait_clean(&cluster);

    let pending = Vec::from_iter(["n1", "n2", "n3", "n4"].into_iter().filter(|node| *node != first));
    ["web", "api"].into_iter().for_each(|app| cluster.workload(app, &pending));
    cluster.annotate("Plan", "os", "paused", None);
    cluster.wait_complete("os", "v1");
    assert_eq!(stopped(&cluster).len(), 6, "each pod moves once: {:?}", stopped(&cluster));
    wait_clean(&cluster);
}

#[test]
fn nodes_that_are_being_removed_are_left_alone_and_hold_nothing() {
    let cluster = Cluster::start();
    cluster.add_nodes([
        node("deleted").with(json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}})),
        node("disrupted").taint("karpenter.sh/disrupted", "", "NoSchedule"),
        node("scaled-down").taint("ToBeDeletedByClusterAutoscaler", "1767225600", "NoSchedule"),
        node("n1"),
        node("n2"),
    ]);
    cluster.delete("Node", "deleted");
    cluster.workload("db", &["n2"]);
    cluster.disruption_budget("db", 1);
    cluster.usher();
    let versions = || ["deleted", "disrupted", "scaled-down"].map(|it| cluster.get("Node", it)["metadata"].take());
    let before = versions();
    cluster.apply(plan("os").drain(json!({})).spec(json!({"tolerations": [{"operator": "Exists"}]})));

    cluster.wait_message("os", &["1/2", "n2", "keep-db"]);
    let taint = json!({"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"});
    cluster.patch("Node", "n2", json!({"spec": {"taints": [taint]}}));
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().nodes(), ["n1"]);
    assert_eq!(versions(), before);
    wait_clean(&cluster);
    assert!(cluster.cli(&["why", "os", "scaled-down"]).stdout.contains("being removed"));

    // The autoscaler has changed its mind.
    cluster.patch("Node", "scaled-down", json!({"spec": {"taints": null}}));
    assert_eq!(cluster.wait_upgrades("os", 2).nodes(), ["n1", "scaled-down"]);
}
