//! What `usher logs` says where there is no log to show. The pretend kubelets serve none: see tests/nodes/logs.rs.

use usher_tests::*;

use crate::commands::{ask, says};

#[test]
fn it_says_why_there_is_no_log_and_lists_the_containers_that_ran() {
    let cluster = Cluster::with_nodes(2);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::any().image_is_missing().fails(3, "disk full"));
    cluster.apply(plan("os").select("kubernetes.io/hostname", "n1").prepare());
    cluster.wait_message("os", &["ImagePullBackOff"]);
    says(&cluster, "logs os n2", 1, &["os has no Job on n2"]);
    says(&cluster, "logs os n1 -c upgrade", 1, &["no container \"upgrade\" of os has run on n1"]);
    says(&cluster, "logs so n1", 2, &["there is no Plan"]);
    says(&cluster, "logs os n9", 2, &["there is no node"]);
    says(&cluster, "logs os n1 -o json", 2, &["only with --list"]);

    cluster.release_all();
    cluster.wait_message("os", &["n1 failed"]);
    let runs = ask(&cluster, "logs os n1 --list").1["runs"].take();
    let ends = Vec::from_iter(runs.as_array().unwrap().iter().map(|run| json!([run["container"], run["exitCode"]])));
    assert_eq!(ends, [json!(["prepare", 0]), json!(["upgrade", 3])]);
    says(&cluster, "logs os n1 --previous", 1, &["prepare of pod", "the kubelet of n1 does not give the log"]);
    says(&cluster, "logs os n1 --previous=2", 1, &["goes too far back"]);
    cluster.set_condition("n1", "Ready", false);
    says(&cluster, "logs os n1", 1, &["upgrade of pod", "exit code 3", "n1 is not Ready", "message: disk full"]);

    cluster.kubectl(&["create", "role", "reader", "--verb=get,list", "--resource=pods,configmaps"]).succeeded();
    cluster.kubectl(&["create", "rolebinding", "reader", "--role=reader", "--user=reader"]).succeeded();
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = "reader".into();
    std::fs::write(cluster.scratch("reader"), kubeconfig.to_string()).unwrap();
    says(&cluster, "--kubeconfig reader logs os n1", 2, &["the right to get pods/log"]);
}

#[test]
fn a_pod_that_has_run_nothing_says_what_it_waits_for() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.script(Script::any().image_is_missing());
    cluster.apply(plan("os"));
    cluster.wait_message("os", &["ImagePullBackOff"]);
    says(&cluster, "logs os n1", 1, &["has run nothing: ImagePullBackOff"]);
}
