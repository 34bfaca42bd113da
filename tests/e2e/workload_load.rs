//! Waiting for workloads costs a few requests for each node, however many owners and namespaces there are.

use futures::{StreamExt, TryStreamExt, stream};
use usher_tests::*;

const NODES: usize = 6;
const NAMESPACES: usize = 8;
const PODS_ON_EACH_NODE: usize = 24;

/// Each pod has an owner of its own, of a custom kind or a built-in one, that has no other pod.
fn crowd(cluster: &Cluster) {
    for number in 0..NAMESPACES {
        let name = format!("team-{number}");
        cluster.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        eventually("the namespace has its account", || cluster.exists("ServiceAccount", &format!("{name}/default")));
    }
    let app = |number: usize| async move {
        let (node, place) = (1 + number / PODS_ON_EACH_NODE, number % PODS_ON_EACH_NODE);
        let (name, namespace) = (format!("app-{number}"), format!("team-{}", place % NAMESPACES));
        let mut metadata = json!({"name": name, "namespace": namespace, "labels": {"app": name}});
        let spec = json!({"nodeName": format!("n{node}"), "containers": [{"name": "app", "image": "example/app"}]});
        let mut owner = json!({"apiVersion": "example.org/v1", "kind": "Database", "name": name, "uid": name});
        if place % 3 == 0 {
            let (kind, spec) = ("ReplicationController", json!({"template": {"metadata": metadata, "spec": spec}}));
            cluster.api.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})).await?;
            let made =
                cluster.api.get(&format!("/api/v1/namespaces/{namespace}/replicationcontrollers/{name}")).await?;
            owner = json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": made["metadata"]["uid"]});
        }
        owner["controller"] = true.into();
        metadata["ownerReferences"] = json!([owner]);
        cluster.api.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await
    };
    let apps = stream::iter(0..NODES * PODS_ON_EACH_NODE).map(app);
    cluster.block_on(apps.buffer_unordered(8).try_collect::<()>()).unwrap();
}

#[test]
fn workloads_are_listed_once_for_a_whole_rollout_under_the_shipped_rights() {
    let cluster = Cluster::start_with(Options { audit: true, ..Options::default() });
    cluster.add_nodes((1..=NODES).map(|number| node(&format!("n{number}"))));
    cluster.renew_node_leases(millis(500));
    crowd(&cluster);
    cluster.apply(policy("calm", "{stock: settle, config: {for: 1s}}"));
    cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");

    let log = cluster.audit_log();
    assert!(log.iter().all(|event| event["responseStatus"]["code"] != 403));
    let lists = |resource: &str, of_a_node: bool| {
        let addresses =
            log.iter().filter(|event| event["verb"] == "list" && event["objectRef"]["resource"] == resource);
        let addresses = addresses.filter(|event| event["objectRef"]["namespace"] != NAMESPACE);
        addresses.filter(|event| event["requestURI"].to_string().contains("fieldSelector") == of_a_node).count()
    };
    assert_eq!((lists("pods", false), lists("replicationcontrollers", false)), (1, 1));
    assert!((NODES..=2 * NODES).contains(&lists("pods", true)), "{}", lists("pods", true));
    assert!((NODES..=2 * NODES).contains(&lists("leases", true)), "{}", lists("leases", true));
}
