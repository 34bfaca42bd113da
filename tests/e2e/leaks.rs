//! docs/security.md: a container's log is stored nowhere, and a policy gets only the Secrets that are offered.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use usher_tests::*;

const PASSWORD: &str = "correct-horse";

/// All that the controller writes.
fn stored(cluster: &Cluster, controller: &Controller) -> String {
    let objects = ["Node", "Plan", "Event", "ConfigMap", "Job"].map(|kind| cluster.list(kind, NAMESPACE));
    json!(objects).to_string() + &controller.log()
}

fn wait_failed(cluster: &Cluster, nodes: usize) {
    eventually("the failures are told", || {
        cluster.status("os").0["usher"]["counts"]["failed"] == nodes
            && cluster.events("os").iter().any(|event| event.starts_with("JobFailed"))
    });
}

#[test]
fn a_failed_scripts_termination_file_is_stored_and_its_log_is_not() {
    let cluster = Cluster::with_nodes(2);
    let controller = cluster.controller().arg("--debug").env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::any().node("n1").logs(PASSWORD).fails(3, ""));
    cluster.script(Script::any().node("n2").logs(PASSWORD).fails(4, "disk full"));
    cluster.apply(plan("os").concurrency(2));
    wait_failed(&cluster, 2);
    let stored = stored(&cluster, &controller);
    assert!(stored.contains("code 3") && stored.contains("code 4: disk full") && !stored.contains(PASSWORD));
    assert!(!json!(cluster.list("Pod", NAMESPACE)).to_string().contains(PASSWORD));
    // The pretend kubelets serve no log.
    assert!(cluster.cli(&["status"]).stdout.contains("for its log: usher logs os n1"));
}

#[test]
fn the_message_of_an_adopted_job_that_falls_back_to_its_log_is_not_stored() {
    let cluster = Cluster::with_nodes(1);
    let first = cluster.usher();
    cluster.apply(plan("os").concurrency(0));
    cluster.wait_message("os", &["concurrency"]);
    let hash = cluster.status("os").hash().to_owned();
    first.terminate();
    cluster.delete("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"));
    let labels = json!({
        "upgrade.cattle.io/controller": CONTROLLER_NAME, "upgrade.cattle.io/plan": "os", "upgrade.cattle.io/node": "n1",
        "upgrade.cattle.io/version": "v1", "plan.upgrade.cattle.io/os": hash,
    });
    let container =
        json!({"name": "upgrade", "image": "example/upgrade", "terminationMessagePolicy": "FallbackToLogsOnError"});
    let pod = json!({"nodeName": "n1", "restartPolicy": "Never", "containers": [container]});
    cluster.script(Script::any().held().logs(PASSWORD).fails(3, ""));
    cluster.apply(json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "earlier", "labels": labels},
        "spec": {"backoffLimit": 0, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }));
    cluster.wait_upgrades("os", 1);
    let controller = cluster.controller().arg("--debug").start();
    cluster.wait_message("os", &["n1", "upgrading"]);
    cluster.release_all();
    wait_failed(&cluster, 1);

    assert!(json!(cluster.list("Pod", NAMESPACE)).to_string().contains(PASSWORD));
    let stored = stored(&cluster, &controller);
    assert!(stored.contains("code 3") && !stored.contains(PASSWORD));
}

#[test]
fn a_secret_is_sent_only_while_it_is_offered() {
    let cluster = Cluster::with_nodes(1);
    let requests = Arc::new(AtomicUsize::new(0));
    let count = requests.clone();
    let answer = move || async move {
        count.fetch_add(1, Ordering::Relaxed);
        json!({"status": "success", "data": {"resultType": "vector", "result": []}}).to_string()
    };
    let listener = cluster.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    cluster.spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await.unwrap() });
    let (metadata, data) = (json!({"name": "prometheus-reader"}), json!({"token": PASSWORD}));
    cluster.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    let gate = |field: &str| {
        let prometheus = json!({"url": url, "interval": "1s", field: "prometheus-reader"});
        let config =
            json!({"prometheus": prometheus, "checks": [{"name": field, "query": "up", "require": {"value": 1}}]});
        cluster.apply(policy("metrics", &json!({"stock": "gate", "config": config}).to_string()));
    };
    let label = "usher.upgrade.cattle.io/offered";
    cluster.usher();
    cluster.apply(plan("os").annotate("requires", "metrics"));
    for field in ["caSecret", "tokenSecret"] {
        gate(field);
        cluster.wait_message("os", &[field, "prometheus-reader", label]);
    }
    let checked = cluster.cli(&["check", "--live"]);
    assert!(checked.code == Some(1) && checked.stdout.contains(label), "{checked:?}");
    assert_eq!(requests.load(Ordering::Relaxed), 0);

    manual("security", "Secrets for policies").follow(&cluster);
    cluster.wait_message("os", &["the answer is empty"]);
    cluster.patch("Secret", "prometheus-reader", json!({"metadata": {"labels": {label: "false"}}}));
    cluster.wait_message("os", &[label]);
    let sent = requests.load(Ordering::Relaxed);
    never("it is sent again", secs(3), || requests.load(Ordering::Relaxed) > sent);
}
