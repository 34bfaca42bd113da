//! Both kinds of hold, on a real kubelet.

use std::fs;

use usher_tests::*;

use crate::machines::{BUSYBOX, Machines, NO_SHELL};
use crate::rollout::run_web;

/// It leaves a file on the node.
fn marking(image: &str, version: &str) -> PlanBuilder {
    let upgrade = json!({"image": image, "command": ["/bin/busybox", "touch", format!("/host/etc/{version}")]});
    plan("os").version(version).drain(json!({"timeout": "1h"})).spec(json!({"upgrade": upgrade}))
}

fn pods(cluster: &Cluster) -> String {
    cluster.kubectl(&["-n", NAMESPACE, "get", "pods", "--field-selector=status.phase=Pending"]).succeeded()
}

#[test]
#[ignore = "needs root: make test-nodes"]
fn a_real_node_is_drained_only_for_a_pod_that_is_ready_and_upgrade_starts_only_after_that() {
    let cluster = Cluster::start_with(Options { controllers: vec!["nodelifecycle"], ..Options::default() });
    let machines = Machines::boot(&cluster, 1);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_IMAGE_PULL_POLICY", "Never").start();
    run_web(&cluster, 1);
    let has_run = |version: &str| fs::exists(machines.path("n1", &format!("etc/{version}"))).unwrap();
    let block = |version: &str, image: &str| {
        cluster.disruption_budget("web", 1);
        cluster.apply(marking(image, version));
        cluster.wait_message("os", &["default/keep-web"]);
        never("upgrade runs undrained", secs(15), || has_run(version));
    };
    let finish = |version: &str| {
        cluster.disruption_budget("web", 0);
        eventually("web has left", || cluster.pods_on("n1").is_empty() || has_run(version));
        let drained = std::time::Instant::now();
        eventually("upgrade has run", || has_run(version));
        eprintln!("{version} started {:.1?} after the drain", drained.elapsed());
        cluster.wait_complete("os", version);
    };

    cluster.apply(marking("localhost/missing:v1", "v0"));
    cluster.wait_message("os", &["localhost/missing:v1"]);
    never("it is cordoned with no image", secs(3), || !cluster.cordoned().is_empty());

    block("v1", BUSYBOX);
    let pod = cluster.wait_held_pod("os");
    assert!(pods(&cluster).contains("Init:0/1"), "{}", pods(&cluster));
    let events = cluster.list("Event", NAMESPACE);
    let warnings = events.iter().filter(|event| event["involvedObject"]["name"] == *pod && event["type"] == "Warning");
    // These nodes have no DNS, which their kubelet says of every pod.
    let reasons = warnings.map(|event| &event["reason"]).filter(|reason| *reason != "MissingClusterDNS");
    assert_eq!(Vec::from_iter(reasons), [&Value::Null; 0]);
    // A signal that is taken back ends the pod, and the node is given back and taken again.
    cluster.annotate("Pod", &pod, "start", "");
    eventually("another pod waits", || cluster.wait_held_pod("os") != pod);
    assert!(!has_run("v1"));
    finish("v1");

    block("v2", NO_SHELL);
    eprintln!("{}", pods(&cluster));
    finish("v2");
    assert!(cluster.events("os").iter().all(|event| !event.contains("Failed")), "{:?}", cluster.events("os"));
}
