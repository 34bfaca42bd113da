//! `usher check --live` says what the safeguards of `standard` would hold after a switch.

use usher_tests::*;

use crate::check::report;

/// Each as `safeguard plan nodes`, and the commands that waive them.
fn holds(cluster: &Cluster, files: &[&str]) -> (Vec<String>, Vec<String>) {
    let holds = report(&cluster.cli(&[&["check", "--live", "-o", "json"], files].concat()))["holds"].take();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |hold: &Value| {
        let nodes = Vec::from_iter(hold["nodes"].as_array().unwrap().iter().map(text)).join(",");
        format!("{} {} {nodes}", text(&hold["safeguard"]), text(&hold["plan"]))
    };
    holds.as_array().unwrap().iter().map(|hold| (line(hold), text(&hold["waiver"]))).unzip()
}

#[test]
fn before_usher_has_run_each_hold_is_named_with_a_waiver_that_works() {
    let cluster = Cluster::start();
    let old = json!({"status": {"nodeInfo": {"kubeletVersion": "v1.31.2+k3s1"}}});
    cluster.add_nodes(["s1", "s2", "s3"].map(|name| node(name).control_plane().label("pool", "servers")));
    cluster.add_nodes([node("a1").label("pool", "agents"), node("a2").label("pool", "agents").with(old)]);
    cluster.add_nodes([node("w1").label("pool", "web")]);
    cluster.set_condition("s3", "Ready", false);
    cluster.apply_file("deploy/crd.yaml");
    let k3s = plan("k3s").image("rancher/k3s-upgrade").version("v1.33.6+k3s1").select("pool", "agents");
    eventually("Plans can be applied", || cluster.try_apply(k3s.clone().annotate("paused", "for now")).is_ok());
    cluster.apply(plan("os").select("kubernetes.io/hostname", "s1"));
    cluster.apply(plan("web-a").select("pool", "web"));
    cluster.apply(plan("web-b").select("pool", "web"));

    let (found, waivers) = holds(&cluster, &[]);
    assert_eq!(found, ["one-per-node web-b w1", "quorum os s1", "skew k3s a2"]);
    let text = cluster.cli(&["check", "--live"]).succeeded();
    assert!(text.contains("skew would hold a2 in Plan k3s") && text.contains("comes: health, workloads."), "{text}");
    assert!(text.ends_with("No node would be upgraded again by a switch to usher.\n"));
    assert!(cluster.list("ConfigMap", NAMESPACE).is_empty());

    let waiver = policy("waiver", "{stock: standard, plans: [os], config: {waive: [quorum]}}");
    std::fs::write(cluster.scratch("waiver.json"), waiver.to_string()).unwrap();
    assert_eq!(holds(&cluster, &["waiver.json"]).0, ["one-per-node web-b w1", "skew k3s a2"]);
    waivers.iter().for_each(|command| drop(cluster.shell(command).succeeded()));
    assert_eq!(holds(&cluster, &[]).0, [""; 0]);
    cluster.cli(&["check", "--live", "--strict"]).succeeded();
}

#[test]
fn in_mid_rollout_a_node_and_a_workload_that_are_not_back_are_named() {
    let cluster = Cluster::with_nodes(1);
    cluster.workload("db", &["n1"]);
    let controller = cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));
    cluster.wait_upgrades("os", 1);
    controller.kill();
    cluster.set_health("db", Health::Broken);
    cluster.set_condition("n1", "Ready", false);
    cluster.release_all();
    eventually("both are named", || holds(&cluster, &[]).0 == ["health os n1", "workloads os n1"]);
}

#[test]
fn two_waivers_for_one_plan_do_not_undo_each_other() {
    let cluster = Cluster::start();
    let old = json!({"status": {"nodeInfo": {"kubeletVersion": "v1.31.2+k3s1"}}});
    cluster.add_nodes(["s1", "s2", "s3"].map(|name| node(name).control_plane().with(old.clone())));
    cluster.set_condition("s3", "Ready", false);
    cluster.apply_file("deploy/crd.yaml");
    let k3s = plan("k3s").image("rancher/k3s-upgrade").version("v1.33.6+k3s1").select("kubernetes.io/hostname", "s1");
    eventually("Plans can be applied", || cluster.try_apply(k3s.clone()).is_ok());

    let (found, waivers) = holds(&cluster, &[]);
    assert_eq!(found, ["quorum k3s s1", "skew k3s s1"]);
    waivers.iter().for_each(|command| drop(cluster.shell(command).succeeded()));
    assert_eq!(holds(&cluster, &[]).0, [""; 0]);
}
