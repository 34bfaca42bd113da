//! The Helm chart, and the manifests that are made from it.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use usher_tests::*;

use crate::install::{bare_cluster, can};

fn template(values: &str, flags: &[&str]) -> Output {
    let mut helm = Command::new("helm");
    helm.args(["template", "usher", "deploy/chart", "--namespace", NAMESPACE, "--values=-"]).args(flags);
    Output::of(helm.current_dir(repository()), values)
}

fn sorted(yaml: String) -> Vec<Value> {
    let mut objects = Objects::from(yaml).0;
    objects.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]["name"]));
    objects
}

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).expect("the file exists")
}

#[test]
fn the_chart_kustomize_and_the_one_manifest_hold_the_same_objects() {
    let fresh = tempfile::tempdir().unwrap();
    Output::of(Command::new(repository().join("deploy/render.sh")).arg(fresh.path()), "").succeeded();
    for file in fs::read_dir(fresh.path()).unwrap().map(Result::unwrap) {
        let path = format!("deploy/{}", file.file_name().display());
        assert!(fs::read_to_string(file.path()).unwrap() == read(&path), "{path} is stale: run `make manifests`");
    }

    let one = sorted(read("deploy/usher.yaml"));
    let kustomized = Output::of(Command::new("kustomize").arg("build").arg(repository().join("deploy")), "");
    assert_eq!(sorted(kustomized.succeeded()), one);
    let beside_the_chart = ["deploy/namespace.yaml", "deploy/crd.yaml"].map(read).join("---\n");
    assert_eq!(sorted(beside_the_chart + &template("{}", &[]).succeeded()), one);
}

#[test]
fn the_chart_has_the_version_of_the_binary() {
    let chart = &Objects::from(read("deploy/chart/Chart.yaml")).0[0];
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
fn a_cluster_too_old_for_admission_policies_gets_none() {
    let has_one = |version| template("{}", &["--kube-version", version]).succeeded().contains("ValidatingAdmission");
    assert!(!has_one("v1.29.9+k3s1") && has_one("v1.30.0+k3s1") && has_one("v1.31.2-eks-1"));
}

#[test]
fn wrong_values_are_refused_by_name() {
    for (values, named) in [
        ("policy: {calm: {stock: settle}}", "policy"),
        ("policies: {calm: {stok: settle}}", "calm"),
        ("policies: {own: {module: 'ghcr.io/site/own:v1'}}", "policies.own.module"),
        ("policies: {spy: {module: AGFzbQ==, reads: [{apiVersion: v1, kind: Secret}]}}", "policies.spy: Secrets"),
        ("policies: {all: {stock: cel, reads: [{apiVersion: '*/v1', kind: Pod}]}}", "policies.all: */v1 Pod"),
    ] {
        let refusal = template(values, &[]).failed();
        assert!(refusal.contains(named), "{values}: {refusal}");
    }
}

#[test]
fn the_chart_grants_what_its_policies_read_where_they_read_it_and_takes_it_back() {
    let cluster = bare_cluster();
    cluster.kubectl(&["create", "namespace", "storage"]).succeeded();
    let module = BASE64_STANDARD.encode(b"\0asm\x01\0\0\0");
    let values = json!({
        "rbac": {"plurals": {"Mouse": "mice"}},
        "policies": {
            "volumes": {"stock": "gate", "config": {"checks": [
                {"name": "claims", "expect": "none",
                    "objects": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": "storage"}},
            ]}},
            "own": {"module": module, "plans": ["other"], "config": {"apiVersion": "v1", "kind": "Service"}, "reads": [
                "workloads",
                {"name": "a", "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"},
                {"name": "b", "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"},
                {"name": "c", "apiVersion": "example.com/v1", "kind": "Mouse"},
                {"name": "d", "prometheus": "http://127.0.0.1:1", "query": "up"},
            ]},
        },
    });
    fs::write(cluster.scratch("values.json"), values.to_string()).unwrap();
    let helm = "helm upgrade --install usher deploy/chart --values values.json";
    cluster.shell(helm).succeeded();

    assert_eq!(cluster.get("ConfigMap", "own")["binaryData"], json!({"policy.wasm": module}));
    for right in ["watch persistentvolumeclaims -n storage", "list networkpolicies -A", "list storageclasses"] {
        eventually(&format!("the account may {right}"), || can(&cluster, right));
    }
    for right in ["list persistentvolumeclaims -n default", "patch networkpolicies", "list services"] {
        assert!(!can(&cluster, right), "the account may {right}");
    }
    assert!(cluster.get("ClusterRole", "usher-reads").to_string().contains(r#"["mice"]"#));
    cluster.usher();
    cluster.apply(plan("os").annotate("requires", "volumes"));
    cluster.wait_complete("os", "v1");

    cluster.shell(&format!("{helm} --set policies.volumes=null")).succeeded();
    eventually("the right is gone", || !can(&cluster, "watch persistentvolumeclaims -n storage"));
    assert!(!cluster.exists("ConfigMap", "volumes"));
}

#[test]
fn the_chart_hands_the_alert_rules_to_the_prometheus_operator_unchanged() {
    let objects = sorted(template("prometheusOperator: {enabled: true}", &[]).succeeded());
    let of_kind = |kind: &str| &objects.iter().find(|object| object["kind"] == kind).expect("it is rendered")["spec"];
    assert_eq!(of_kind("PrometheusRule"), &Objects::from(read("deploy/chart/alerts.yaml")).0[0]);
    let (monitor, pod) = (of_kind("PodMonitor"), &of_kind("Deployment")["template"]);
    let selector = monitor["selector"]["matchLabels"].as_object().unwrap();
    assert!(selector.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value));
    assert_eq!(monitor["podMetricsEndpoints"][0]["port"], pod["spec"]["containers"][0]["ports"][0]["name"]);
}

#[test]
fn the_controller_serves_every_metric_that_an_alert_reads() {
    let cluster = Cluster::with_nodes(1);
    let address = format!("127.0.0.1:{}", free_port());
    cluster.controller().arg(&format!("--http-address={address}")).start();
    Receiver::default().notifier("chat", "format: slack").into_iter().for_each(|object| cluster.apply(object));
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));
    cluster.wait_upgrades("os", 1);

    let rules = read("deploy/chart/alerts.yaml");
    let words = rules.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    for metric in words.filter(|word| word.starts_with("usher_")) {
        eventually(&format!("{metric} is served"), || {
            let mut connection = TcpStream::connect(&address).unwrap();
            connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
            io::read_to_string(connection).unwrap().lines().any(|line| line.split(['{', ' ']).next() == Some(metric))
        });
    }
}
