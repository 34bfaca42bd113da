//! What the pods of a large cluster cost a policy in memory. docs/performance.md has the figures and the command.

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
    cluster.add_pods((0..PODS).map(|number| realistic_pod(number, &format!("n{}", number % NODES))));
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
