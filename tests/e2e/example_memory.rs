//! What the pods of a large cluster cost a policy in memory. docs/performance.md has the figures and the command.

use futures::{StreamExt, TryStreamExt, stream};
use usher_tests::*;

use crate::examples::example_file;
use crate::policies::built_module;

const NODES: usize = 200;
const PODS: usize = 5_000;
const MOST_MEBIBYTES: f64 = 15.0;

#[test]
#[ignore = "a measurement that takes minutes"]
fn the_capacity_rule_takes_under_15_mib_more_at_5000_pods() {
    let (cluster, module) = (Cluster::start(), built_module("room"));
    let pool = |number| if number < 3 { "few" } else { "many" };
    cluster.add_nodes((0..NODES).map(|number| node(&format!("n{number}")).label("pool", pool(number)).realistic()));
    let api = &cluster.api;
    let create =
        |number| async move { api.create("/api/v1/namespaces/default/pods", &realistic_pod(number)).await.map(drop) };
    cluster.block_on(stream::iter(0..PODS).map(create).buffer_unordered(8).try_collect::<()>()).unwrap();
    eventually("all pods run", || {
        cluster
            .kubectl(&["get", "pods", "-n", "default", "--field-selector=status.phase=Pending", "-o", "name"])
            .stdout
            .is_empty()
    });
    let size = cluster.kubectl(&["get", "--raw", "/api/v1/namespaces/default/pods/web-0"]).stdout.len();

    let objects = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "default"});
    let check = json!({"name": "pods", "objects": objects, "require": {"status.phase": "Running"}, "nodeField": "spec.nodeName"});
    let gate = json!({"stock": "gate", "config": {"delay": "0s", "checks": [check]}});
    let peak = |name: &str, policy: Option<Value>| {
        policy.iter().for_each(|policy| cluster.apply(policy.clone()));
        let controller = cluster.usher();
        cluster.apply(plan(name).select("pool", "few").cordon());
        cluster.wait_complete(name, "v1");
        let peak = peak_mebibytes(controller.pid()).unwrap();
        controller.terminate();
        cluster.delete("Plan", name);
        policy.inspect(|_| cluster.delete("ConfigMap", name));
        peak
    };
    let plain = peak("plain", None);
    let room = peak("room", Some(module_policy("room", &example_file("room/policy.yaml"), &module))) - plain;
    let read = peak("read", Some(policy("read", &gate.to_string()))) - plain;
    println!(
        "{PODS} pods of {size} bytes: {plain:.1} MiB, {room:.1} more with examples/room, {read:.1} more with gate"
    );
    assert!(room < MOST_MEBIBYTES);
}

fn realistic_pod(number: usize) -> Value {
    let app = format!("web-{}", number / 10);
    let variable =
        |at: usize| json!({"name": format!("SETTING_NUMBER_{at}"), "value": format!("{app}.example.com/{at}")});
    let container = |name: &str| {
        json!({
            "name": name, "image": format!("registry.example.com/shop/{name}:v1.2.3"),
            "env": Vec::from_iter((0..10).map(variable)), "ports": [{"containerPort": 8080}],
            "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
        })
    };
    let labels = json!({
        "app.kubernetes.io/name": app, "app.kubernetes.io/instance": app, "app.kubernetes.io/version": "1.2.3",
        "app.kubernetes.io/managed-by": "Helm", "pod-template-hash": format!("{:010x}", number / 10),
    });
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("web-{number}"), "labels": labels},
        "spec": {"nodeName": format!("n{}", number % NODES), "containers": [container("app"), container("proxy")]},
    })
}
