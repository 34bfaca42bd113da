//! What the controller goes and gets for policies, and what it leaves alone.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use usher_tests::*;

#[test]
fn a_granted_kind_is_watched_only_while_it_is_granted() {
    let cluster = Cluster::with_nodes(1);
    let (proxy, requests) = (cluster.proxy(), Arc::new(AtomicUsize::new(0)));
    let count = requests.clone();
    proxy.set(move |request| {
        count.fetch_add(request.contains("labelSelector=role%3Dswitch").into(), Ordering::Relaxed);
        Handling::Passed
    });
    cluster.controller().arg(&proxy.flag()).start();
    let switch = |position: &str| {
        let metadata = json!({"name": "switch", "labels": {"role": "switch"}});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"position": position}})
    };
    cluster.apply(switch("down"));
    let objects = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": NAMESPACE, "selector": "role=switch"});
    let check = json!({"name": "switch", "objects": objects, "require": {"data.position": "up"}});
    cluster.apply(policy(
        "switch-gate",
        &json!({"stock": "gate", "config": {"delay": "0s", "checks": [check]}}).to_string(),
    ));
    cluster.apply(plan("os").annotate("requires", "switch-gate"));
    cluster.wait_message("os", &["data.position down"]);
    cluster.apply(switch("up"));
    cluster.wait_complete("os", "v1");

    cluster.delete("ConfigMap", "switch-gate");
    cluster.set_version("os", "v2");
    cluster.wait_message("os", &["requires", "switch-gate"]);
    let before = requests.load(Ordering::Relaxed);
    proxy.expire_watches();
    never("it is listed again", secs(3), || requests.load(Ordering::Relaxed) > before);
}

#[test]
fn a_query_carries_the_token_that_its_secret_has_now() {
    let cluster = Cluster::with_nodes(1);
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let seen = tokens.clone();
    let answer = move |headers: http::HeaderMap| async move {
        seen.lock().unwrap().push(headers[http::header::AUTHORIZATION].clone());
        json!({"status": "success", "data": {"resultType": "vector", "result": []}}).to_string()
    };
    let listener = cluster.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    cluster.spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await.unwrap() });
    cluster.usher();
    let prometheus = json!({"url": url, "interval": "1s", "tokenSecret": {"name": "reader", "key": "token"}});
    let config = json!({"prometheus": prometheus, "checks": [{"name": "up", "query": "up", "require": {"value": 1}}]});
    cluster.apply(policy("metrics", &json!({"stock": "gate", "config": config}).to_string()));
    cluster.apply(plan("os").annotate("requires", "metrics"));
    cluster.wait_message("os", &["Secret reader does not exist"]);
    for token in ["first", "second"] {
        let metadata = json!({"name": "reader", "labels": {"usher.upgrade.cattle.io/offered": "true"}});
        cluster
            .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": token}}));
        eventually("the token is sent", || {
            tokens.lock().unwrap().last().is_some_and(|it| *it == format!("Bearer {token}"))
        });
    }
}

#[test]
fn a_workload_of_any_kind_is_awaited_until_its_evicted_pod_is_back() {
    let cluster = Cluster::start();
    cluster.add_nodes([node("n1").label("pool", "db"), node("spare")]);
    let owner =
        json!({"apiVersion": "example.org/v1", "kind": "Database", "name": "orders", "uid": "1", "controller": true});
    let pod = |name: &str, node: &str| {
        cluster.pod(name, node, json!({"metadata": {"ownerReferences": [owner]}}));
        eventually("the pod runs", || cluster.get("Pod", &format!("default/{name}"))["status"]["phase"] == "Running");
    };
    pod("orders-1", "n1");
    let workflow =
        json!({"apiVersion": "example.org/v1", "kind": "Workflow", "name": "ci", "uid": "2", "controller": true});
    cluster.pod("step", "n1", json!({"metadata": {"ownerReferences": [workflow]}, "spec": {"restartPolicy": "Never"}}));
    eventually("the step runs", || cluster.get("Pod", "default/step")["status"]["phase"] == "Running");
    cluster.usher();
    cluster.apply(policy("calm", "{stock: settle, config: {for: 1s}}"));
    cluster.apply(plan("os").select("pool", "db").drain(json!({})).annotate("requires", "calm"));
    cluster.wait_message("os", &["calm", "Database default/orders"]);
    never("the node is done", secs(3), || cluster.node_hash("n1", "os").is_some());
    pod("orders-2", "spare");
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_custom_workload_that_is_scaled_down_is_not_awaited() {
    let cluster = Cluster::with_nodes(1);
    crate::gate::install_kind(&cluster, "example.org/v1", "Pool", "default");
    let scale = json!({"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}});
    let mut versions = cluster.get("CustomResourceDefinition", "pools.example.org")["spec"]["versions"].take();
    versions[0]["subresources"] = scale;
    cluster.patch("CustomResourceDefinition", "pools.example.org", json!({"spec": {"versions": versions}}));
    let metadata = json!({"name": "runners", "namespace": "default"});
    let pool = |replicas: u32| {
        cluster.apply(json!({"apiVersion": "example.org/v1", "kind": "Pool", "metadata": metadata, "spec": {"replicas": replicas}}));
    };
    pool(1);
    let uid = cluster.kubectl(&["get", "pool/runners", "-n", "default", "-o", "jsonpath={.metadata.uid}"]).succeeded();
    let owner =
        json!({"apiVersion": "example.org/v1", "kind": "Pool", "name": "runners", "uid": uid, "controller": true});
    cluster.pod("runner", "n1", json!({"metadata": {"ownerReferences": [owner]}}));
    eventually("the pod runs", || cluster.get("Pod", "default/runner")["status"]["phase"] == "Running");
    cluster.apply(policy("calm", "{stock: settle, config: {for: 1s}}"));
    cluster.usher();
    cluster.apply(plan("os").drain(json!({})));
    cluster.wait_message("os", &["Pool default/runners"]);
    pool(0);
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_deployment_that_is_deleted_and_applied_again_is_still_awaited() {
    let cluster = Cluster::with_nodes(1);
    cluster.app("Deployment", "web", json!({}));
    cluster.apply(policy("calm", "{stock: settle, config: {for: 1s}}"));
    cluster.usher();
    cluster.set_health("web", Health::Recovering);
    cluster.apply(plan("os").drain(json!({})));
    cluster.wait_message("os", &["Deployment default/web"]);
    cluster.delete("Deployment", "default/web");
    never("the node is done", secs(4), || cluster.node_hash("n1", "os").is_some());
    cluster.set_health("web", Health::Healthy);
    cluster.app("Deployment", "web", json!({}));
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_restart_writes_nothing_to_a_complete_plan_while_its_policies_compile() {
    let cluster = Cluster::with_nodes(1);
    let controller = cluster.usher();
    cluster.apply(policy("calm", "{stock: settle, config: {for: 1s}}"));
    cluster.apply(plan("os").annotate("requires", "calm"));
    cluster.wait_complete("os", "v1");
    controller.terminate();
    let before = cluster.get("Plan", "os");
    cluster.usher().wait_log(&["a policy has loaded", "calm"]);
    never("the Plan is written", secs(3), || cluster.get("Plan", "os") != before);
}
