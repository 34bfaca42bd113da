//! examples/: each plays its scenario, and then decides on a real API server.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri, header};
use usher_tests::*;

use crate::gate::install_kind;
use crate::policies::built_module;

pub fn example_file(path: &str) -> String {
    std::fs::read_to_string(repository().join("examples").join(path)).unwrap()
}

/// Builds an example and plays its scenario. Gives its module.
fn rehearsed(cluster: &Cluster, name: &str) -> Vec<u8> {
    let (folder, module) = (repository().join("examples").join(name), built_module(name));
    std::fs::write(cluster.scratch("policy.wasm"), &module).unwrap();
    std::fs::copy(folder.join("policy.yaml"), cluster.scratch("policy.yaml")).unwrap();
    cluster.cli(&["policy", "test", "--module", "policy.wasm", folder.to_str().unwrap()]).succeeded();
    module
}

#[test]
fn a_rate_outlives_its_plan_and_the_controller_and_holds_after_a_lost_ledger() {
    let cluster = Cluster::with_nodes(3);
    let module = rehearsed(&cluster, "rate");
    cluster.apply(module_policy("own", "{plans: [own], config: {nodes: 2, per: 1h}}", &module));
    let stock = |nodes: &str| {
        let section = manual("risk", "Limit the rate").replace("nodes: 10", nodes);
        section.replace("stock: budget", "stock: budget\n    exceptPlans: [own]").follow(&cluster);
    };
    stock("nodes: 2");
    let controller = cluster.usher();
    cluster.apply(plan("os").concurrency(3));
    cluster.wait_message("os", &["2/3 done", "2 nodes have started in the last 1h, and the rate allows 2"]);

    cluster.delete("Plan", "os");
    controller.kill();
    cluster.usher();
    cluster.apply(plan("own").concurrency(3));
    cluster.wait_message("own", &["2 nodes have started in the last 1h"]);
    stock("nodes: 3");
    cluster.apply(plan("os").concurrency(3).version("v2"));
    cluster.wait_message("os", &["1/3 done", "the rate allows 3"]);

    cluster.delete("ConfigMap", &ledger_name(&cluster));
    for name in ["os", "own"] {
        cluster.wait_message(name, &["not all starts of the last 1h are known"]);
    }
    assert_eq!(cluster.upgrades().len(), 3);
}

fn ledger_name(cluster: &Cluster) -> String {
    let names = cluster
        .list("ConfigMap", "system-upgrade")
        .into_iter()
        .map(|map| map["metadata"]["name"].as_str().unwrap().to_owned());
    names.into_iter().find(|name| name.ends_with("-ledger")).unwrap()
}

#[test]
fn a_node_is_drained_only_once_its_pods_have_room_elsewhere() {
    let cluster = Cluster::with_nodes(2);
    cluster.apply(module_policy("room", &example_file("room/policy.yaml"), &rehearsed(&cluster, "room")));
    let requests =
        |cpu| json!({"containers": [{"name": "app", "image": "example/app", "resources": {"requests": {"cpu": cpu}}}]});
    cluster.pod("batch", "n2", json!({"spec": requests("4500m")}));
    cluster.app("Deployment", "web", requests("4"));
    cluster.usher();
    cluster.apply(plan("os").concurrency(2).drain(json!({"force": true})));
    cluster.wait_message("os", &["no other node has room for pod default/"]);
    cluster.cli(&["capture", "saved.json"]).succeeded();
    for command in [
        &["why", "os", "n2"][..],
        &["why", "os", "n2", "--capture", "saved.json"],
        &["simulate", "--capture", "saved.json"],
    ] {
        let said = cluster.cli(command);
        assert!(said.stdout.contains("no other node has room for pod default/"), "{command:?}: {said:?}");
    }
    assert_eq!((cluster.upgrades().len(), cluster.cordoned().len()), (0, 0));

    let finished = json!({"status": {"phase": "Succeeded"}});
    cluster.block_on(cluster.api.patch_status("/api/v1/namespaces/default/pods/batch", &finished)).unwrap();
    cluster.wait_complete("os", "v1");
    assert_eq!((cluster.upgrades().len(), cluster.upgrades().most_at_once()), (2, 1));
}

/// A change desk. It has replies by query, and keeps each request's query and token.
#[derive(Clone, Default)]
struct Desk(Arc<Mutex<(BTreeMap<String, Value>, Requests)>>);

type Requests = Vec<(String, String)>;

impl Desk {
    fn serve(&self, cluster: &Cluster) -> String {
        let desk = self.clone();
        let answer = move |uri: Uri, headers: HeaderMap| async move {
            let (replies, requests) = &mut *desk.0.lock().unwrap();
            let (query, token) = (uri.query().unwrap_or_default(), headers.get(header::AUTHORIZATION));
            requests.push((query.into(), token.map_or("", |token| token.to_str().unwrap()).into()));
            replies.get(query).map(Value::to_string).ok_or(StatusCode::NOT_FOUND)
        };
        let listener = cluster.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        cluster.spawn(async { drop(axum::serve(listener, axum::Router::new().fallback(answer)).await) });
        address
    }

    fn set(&self, plan: &str, node: &str, state: &str) {
        self.0.lock().unwrap().0.insert(format!("plan={plan}&version=v1&node={node}"), json!({"state": state}));
    }

    fn requests(&self) -> Vec<(String, String)> {
        self.0.lock().unwrap().1.clone()
    }
}

#[test]
fn a_node_goes_only_with_its_own_ticket_and_the_desk_is_asked_only_while_one_waits() {
    let (cluster, desk) = (Cluster::with_nodes(3), Desk::default());
    let address = desk.serve(&cluster);
    let manifest = example_file("ticket/policy.yaml").replace("https://desk.example.com", &address);
    let manifest = format!("{manifest}    interval: 1s\nplans: [own]");
    cluster.apply(module_policy("own", &manifest, &rehearsed(&cluster, "ticket")));
    let gate = manual("gates", "Ask a server of your own").replace("https://desk.example.com", &address);
    let gate = gate.replace("interval: 1m", "interval: 1s");
    gate.replace("stock: gate", "stock: gate\n    plans: [os]").follow(&cluster);
    cluster.usher();

    cluster.apply(plan("own").concurrency(3).cordon());
    cluster.wait_message("own", &["cannot read tickets: Secret desk does not exist"]);
    assert_eq!(desk.requests(), []);
    let metadata = json!({"name": "desk", "labels": {"usher.upgrade.cattle.io/offered": "true"}});
    cluster
        .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": "s3cret"}}));

    for (done, name, closed) in [(0, "own", "no open change ticket"), (3, "os", "the reply has state closed, not open")]
    {
        desk.set(name, "n1", "closed");
        desk.set(name, "n3", "open");
        cluster.apply(plan(name).concurrency(3).cordon());
        cluster.wait_message(name, &["1/3 done"]);
        for (node, reason) in [("n1", closed), ("n2", "answered 404 Not Found")] {
            eventually(reason, || cluster.cli(&["why", name, node]).stdout.contains(reason));
        }
        assert_eq!(cluster.upgrades().nodes()[done..], ["n3"]);
        ["n1", "n2"].into_iter().for_each(|node| desk.set(name, node, "open"));
        cluster.wait_complete(name, "v1");
    }
    let requests = desk.requests();
    assert!(requests.iter().all(|(_, token)| token == "Bearer s3cret"), "{requests:?}");
    never("the desk is asked again", secs(3), || desk.requests().len() > requests.len());
    assert!(cluster.events("own").iter().chain(&cluster.events("os")).all(|event| !event.contains("back")));
}

#[test]
fn a_current_node_is_done_with_no_job_but_only_if_the_manifest_allows_that() {
    let cluster = Cluster::start();
    let module = rehearsed(&cluster, "current");
    let runs = |name, image| node(name).with(json!({"status": {"nodeInfo": {"osImage": image}}}));
    cluster.add_nodes([runs("new", "Ubuntu 24.04.3 LTS"), runs("old", "Ubuntu 24.04.2 LTS")]);
    let manifest = example_file("current/policy.yaml");
    let is_labelled = || !cluster.get("Node", "new")["metadata"]["labels"]["plan.upgrade.cattle.io/os"].is_null();
    cluster.apply(module_policy("current", &manifest.replace("allow: [not-needed]", ""), &module));
    cluster.usher();
    cluster.apply(plan("os").version("24.04.3").cordon());
    cluster.wait_message("os", &["current", "add `allow: [not-needed]`"]);

    cluster.cli(&["pause", "os"]).succeeded();
    cluster.apply(module_policy("current", &manifest, &module));
    eventually("it has loaded", || cluster.cli(&["why", "os", "new"]).stdout.contains("it runs Ubuntu 24.04.3 LTS"));
    assert!(!is_labelled() && cluster.upgrades().is_empty());
    cluster.cli(&["resume", "os"]).succeeded();
    cluster.wait_complete("os", "24.04.3");
    cluster.wait_message("os", &["1 of them not needed"]);
    assert!(is_labelled());
    assert_eq!((cluster.upgrades().nodes(), cluster.jobs("os").len()), (vec!["old".to_owned()], 1));
    eventually("an Event says why", || cluster.events("os").iter().any(|it| it.contains("current: it runs Ubuntu")));

    // The kernel, for a Plan that no node needs.
    cluster.apply(module_policy("kernel", "{plans: [kernel], allow: not-needed, config: {compare: kernel}}", &module));
    cluster.apply(plan("kernel").version("6.12.0").annotate("requires", "kernel"));
    cluster.wait_complete("kernel", "6.12.0");
    assert_eq!(cluster.jobs("kernel").len(), 0);
}

#[test]
fn the_last_healthy_replica_of_a_volume_stays_up() {
    let cluster = Cluster::with_nodes(3);
    cluster.cli(&["simulate", repository().join("examples/last-replica").to_str().unwrap()]).succeeded();
    install_kind(&cluster, "longhorn.io/v1beta2", "Replica", "longhorn-system");
    let rights = manual("gates", "Grant the right to read them").replace("rook-ceph", "longhorn-system");
    rights.replace("cephclusters.ceph.rook.io", "replicas.longhorn.io").follow(&cluster);
    // Together they are over the limit on a read, but for `fields`.
    let bulk = "x".repeat(1 << 20);
    let replica = |volume: &str, node: &str, failed_at: &str| {
        cluster.apply(json!({
            "apiVersion": "longhorn.io/v1beta2", "kind": "Replica", "status": {"bulk": bulk},
            "metadata": {"name": format!("{volume}-{node}"), "namespace": "longhorn-system"},
            "spec": {"volumeName": volume, "nodeID": node, "healthyAt": "2030-01-01T00:00:00Z", "failedAt": failed_at},
        }));
    };
    for node in ["n1", "n2", "n3"] {
        replica("logs", node, if node == "n3" { "" } else { "2030-01-02T00:00:00Z" });
        replica("db", node, if node == "n3" { "2030-01-02T00:00:00Z" } else { "" });
        replica("web", node, "");
    }
    cluster.kubectl_apply(&example_file("last-replica/configmap.yaml")).succeeded();
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").concurrency(3).cordon());
    cluster.wait_upgrades("os", 1);
    cluster.wait_message("os", &["it has the last healthy replica of a volume"]);
    cluster.release_all();
    cluster.wait_message("os", &["2/3 done", "it has the last healthy replica of a volume"]);
    assert_eq!(
        (cluster.upgrades().sorted_nodes(), cluster.upgrades().most_at_once()),
        (vec!["n1".into(), "n2".into()], 1)
    );
    replica("logs", "n1", "");
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_read_has_only_what_its_field_selector_matches() {
    let cluster = Cluster::with_nodes(2);
    cluster.pod("here", "n1", json!({}));
    cluster.pod("there", "n2", json!({}));
    let objects =
        json!({"apiVersion": "v1", "kind": "Pod", "namespace": "default", "fieldSelector": "spec.nodeName=n2"});
    let gate = |objects: &Value| {
        let checks = json!([{"name": "pods", "objects": objects, "expect": "none"}]);
        cluster.apply(policy("pods", &json!({"stock": "gate", "config": {"checks": checks}}).to_string()));
    };
    gate(&objects);
    cluster.usher();
    cluster.apply(plan("os"));
    let message = cluster.wait_message("os", &["Pod default/there is there"]);
    assert!(!message.contains("more"), "{message}");
    gate(&json!({"apiVersion": "v1", "kind": "Pod", "fieldSelector": "spec.priority=1"}));
    cluster.wait_message("os", &["cannot read pods", "spec.priority"]);
}
