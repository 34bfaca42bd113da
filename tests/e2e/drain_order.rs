//! The order in which pods leave a node, and in which nodes are drained.

use usher_tests::*;

use crate::drain::{draining, stopped};

fn priority_pods(cluster: &Cluster) {
    cluster.apply(json!({
        "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000,
    }));
    for (name, class) in [("a-dns", "system-cluster-critical"), ("b-db", "high")] {
        let metadata = json!({"name": name, "namespace": "default"});
        let spec =
            json!({"nodeName": "n1", "priorityClassName": class, "containers": [{"name": "app", "image": "app"}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        eventually("the class is known", || cluster.try_apply(pod.clone()).is_ok());
    }
}

#[test]
fn pods_leave_in_order_of_priority_each_when_the_lower_ones_have_gone() {
    let cluster = Cluster::with_nodes(1);
    priority_pods(&cluster);
    cluster.pod("c-web", "n1", json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    cluster.usher();
    cluster.apply(draining(json!({"force": true})));

    cluster.wait_message("os", &["default/c-web has yet to leave"]);
    never("another pod leaves", secs(3), || stopped(&cluster).iter().any(|pod| pod != "c-web"));
    cluster.patch("Pod", "default/c-web", json!({"metadata": {"finalizers": null}}));
    cluster.wait_complete("os", "v1");
    assert_eq!(Vec::from_iter(cluster.stops().into_iter().map(|stop| stop.pod)), ["c-web", "b-db", "a-dns"]);
}

#[test]
fn a_pod_that_can_leave_only_after_a_critical_one_does_not_fail_the_drain() {
    let cluster = Cluster::with_nodes(2);
    priority_pods(&cluster);
    cluster.workload("web", &["n1"]);
    cluster.disruption_budget("web", 1);
    cluster.usher();
    cluster.apply(draining(json!({"force": true, "timeout": "40s"})));

    eventually("the others leave", || stopped(&cluster) == ["a-dns", "b-db"]);
    cluster.disruption_budget("web", 0);
    cluster.wait_complete("os", "v1");
}

#[test]
fn nodes_that_a_budget_would_block_go_last_and_are_still_cordoned() {
    let cluster = Cluster::with_nodes(5);
    cluster.workload("web", &["n1", "n2", "n3", "n4", "n5"]);
    cluster.disruption_budget("web", 1);
    cluster.usher();
    cluster.apply(plan("os").waive("health,workloads"));
    cluster.wait_complete("os", "v1");
    // Without the budget these would go first again, since their runs are the oldest.
    let first = Vec::from_iter(cluster.upgrades().iter().map(|run| run.node.clone()));
    cluster.workload("db", &[&first[0], &first[1]]);
    cluster.disruption_budget("db", 2);

    cluster.apply(plan("os").version("v2").waive("health,workloads").drain(json!({})));
    cluster.wait_message("os", &["3/5", "keep-db"]);
    assert_eq!(cluster.cordoned(), first[..1]);
    // As an operator does that sees the cordon.
    cluster.disruption_budget("db", 0);
    cluster.wait_complete("os", "v2");
    let second = Vec::from_iter(cluster.upgrades().iter().skip(5).map(|run| run.node.clone()));
    assert_eq!(second, [&first[2..], &first[..2]].concat());
}
