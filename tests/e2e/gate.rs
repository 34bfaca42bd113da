//! docs/gates.md: a real Prometheus and a custom resource hold nodes, and each way of having no answer says which.

use usher_tests::*;

const PAGE: &str = "gates";
const HEALTHY: &str = "job:error_ratio:rate5m 0.001";
const ALERTS: [[&str; 3]; 4] = [
    ["Watchdog", "none", "vector(1)"],
    ["KubeJobFailed", "critical", "vector(1)"],
    ["Nuisance", "warning", "vector(1)"],
    ["DiskDying", "critical", "bad_sectors > 0"],
];

/// The manual's policy, asking every second.
fn metrics(prometheus: &Prometheus) -> Section {
    let example = manual(PAGE, "Ask Prometheus").replace("http://prometheus.monitoring:9090", &prometheus.url);
    example.replace("interval: 30s", "interval: 1s").replace("  checks:", "  delay: 0s\n      checks:")
}

/// A CRD that takes any content, and the namespace for its objects.
pub fn install_kind(cluster: &Cluster, api_version: &str, kind: &str, namespace: &str) {
    let ((group, version), plural) = (api_version.split_once('/').unwrap(), kind.to_lowercase() + "s");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    cluster.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    cluster.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    }));
    eventually("the kind is served", || cluster.kubectl(&["get", &format!("{plural}.{group}")]).code == Some(0));
}

#[test]
fn a_query_and_an_alert_hold_a_node_before_it_starts_and_before_it_is_done() {
    let cluster = Cluster::with_nodes(2);
    let prometheus = cluster.prometheus(&ALERTS);
    metrics(&prometheus).follow(&cluster);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));
    cluster.wait_message("os", &["metrics", "errors: the answer is empty"]);
    prometheus.set(&["job:error_ratio:rate5m 0.25"]);
    cluster.wait_message("os", &["errors: the sample has value 0.25, not below 0.01"]);
    assert_eq!(cluster.upgrades().len(), 0);

    prometheus.set(&[HEALTHY]);
    cluster.wait_upgrades("os", 1);
    prometheus.set(&[HEALTHY, "bad_sectors 3"]);
    cluster.wait_message("os", &["quiet: alert DiskDying is active"]);
    cluster.release_all();
    cluster.assert_stays_at("os", 1);
    assert!(cluster.message("os").starts_with("0/2 done"));
    prometheus.set(&[HEALTHY]);
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_server_that_hangs_a_stale_answer_and_an_answer_from_before_the_job_each_hold() {
    let cluster = Cluster::with_nodes(1);
    let prometheus = cluster.prometheus(&ALERTS);
    prometheus.set(&[HEALTHY]);
    metrics(&prometheus).replace("interval: 1s", "interval: 1s\n        timeout: 3s").follow(&cluster);
    let controller = cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");

    // A controller that stands still has a healthy answer that grows old, and no error.
    controller.freeze();
    prometheus.freeze();
    std::thread::sleep(millis(8500));
    cluster.set_version("os", "v2");
    controller.thaw();
    cluster.wait_message("os", &["cannot read errors", "Prometheus gave no answer in 3s"]);
    assert_eq!(cluster.upgrades().versions(), ["v1"]);
    prometheus.thaw();
    cluster.wait_complete("os", "v2");

    let hourly = metrics(&prometheus).replace("interval: 1s", "interval: 1h").replace("name: metrics", "name: hourly");
    hourly.follow(&cluster);
    cluster.apply(plan("later").annotate("requires", "hourly"));
    cluster.wait_message("later", &["0/1 done", "errors has no answer from after the Job yet"]);
}

#[test]
fn an_alert_that_is_pending_again_after_prometheus_lost_its_data_holds() {
    let cluster = Cluster::with_nodes(1);
    let mut prometheus = cluster.prometheus_with_for(&ALERTS, "20s");
    prometheus.set(&["bad_sectors 3"]);
    let check = json!({"name": "quiet", "alerts": {"ignore": ["KubeJob*"]}, "where": {"labels.severity": "critical"}});
    let config = json!({"prometheus": {"url": prometheus.url, "interval": "1s"}, "delay": "0s", "checks": [check]});
    cluster.apply(policy("metrics", &json!({"stock": "gate", "config": config}).to_string()));
    cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_message("os", &["alert DiskDying is active"]);

    prometheus.restart_without_data(&cluster);
    eventually("the restart is noticed", || !cluster.message("os").contains("is active"));
    eventually("the alert fires again", || {
        assert_eq!(cluster.upgrades().len(), 0);
        cluster.message("os").contains("alert DiskDying is active")
    });
    prometheus.set(&[]);
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_missing_kind_a_missing_right_no_object_and_a_sick_one_each_hold() {
    let cluster = Cluster::with_nodes(1);
    let ceph = |health| {
        cluster.apply(json!({
            "apiVersion": "ceph.rook.io/v1", "kind": "CephCluster",
            "metadata": {"name": "main", "namespace": "rook-ceph"}, "status": {"ceph": {"health": health}},
        }));
    };
    manual(PAGE, "Look at objects").replace("  checks:", "  delay: 0s\n      checks:").follow(&cluster);
    cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_message("os", &["storage", "cannot read ceph", "CRD"]);
    install_kind(&cluster, "ceph.rook.io/v1", "CephCluster", "rook-ceph");
    cluster.wait_message("os", &["cannot read ceph", "the right to", "is missing"]);
    manual(PAGE, "Grant the right to read them").follow(&cluster);
    cluster.wait_message("os", &["ceph: the answer is empty"]);
    ceph("HEALTH_WARN");
    cluster.wait_message("os", &["CephCluster rook-ceph/main has status.ceph.health HEALTH_WARN, not HEALTH_OK"]);
    assert_eq!(cluster.upgrades().len(), 0);
    ceph("HEALTH_OK");
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_scenario_gives_the_outside_facts() {
    let scenario = "
nodes: 2
reads: {errors: {error: connection refused}, quiet: [{labels: {alertname: Watchdog}, value: 1}]}
events: [{at: 5m, reads: {errors: 0.5}}, {at: 10m, reads: {errors: 0}}]
expect: {waits: [connection refused, not below 0.01]}";
    assert_eq!(rehearse(&manual(PAGE, "Ask Prometheus"), [plan("os").into()], scenario).waves(), [(10, 1), (12, 1)]);
}
