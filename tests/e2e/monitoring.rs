//! docs/monitoring.md: probes, metrics and the log.

use std::io::{Read, Write};

use usher_tests::*;

/// The status line, the headers and the body.
pub fn get(address: &str, path: &str) -> String {
    let mut connection = std::net::TcpStream::connect(address).expect("the controller listens");
    write!(connection, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();
    answer
}

fn value(metrics: &str, series: &str) -> Option<f64> {
    metrics.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
}

#[test]
fn probes_metrics_and_a_json_log_tell_of_a_rollout_and_hold_no_secret() {
    let cluster = Cluster::start();
    cluster.add_nodes(["alpha", "bravo"].map(node));
    let flags = ["--http-address=127.0.0.1:0", "--log-format=json", "--debug"];
    let controller = flags.iter().fold(cluster.controller(), |launch, flag| launch.arg(flag)).start();
    let lines =
        || -> Vec<Value> { controller.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect() };
    let address = until("it listens", || lines().iter().find_map(|line| Some(line["address"].as_str()?.to_owned())));
    let answers = |path, code: &str| get(&address, path).starts_with(&format!("HTTP/1.0 {code}"));
    let wait_for = |series: &str, wanted: f64| {
        eventually(&format!("{series} is {wanted}"), || value(&get(&address, "/metrics"), series) == Some(wanted));
    };
    eventually("it is ready", || answers("/readyz", "200"));

    cluster.apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"key": "swordfish"}}),
    );
    cluster.apply(policy("junk", "{stock: no-such-policy, plans: [other]}"));
    cluster.apply(plan("os").spec(json!({"secrets": [{"name": "keys", "path": "/keys"}], "concurrency": 0})));
    wait_for(r#"usher_plan_waits{plan="os",policy="standard",kind="admit",mode="enforce"}"#, 1.0);
    wait_for(r#"usher_policy_state{policy="junk",mode="enforce",state="broken"}"#, 1.0);
    wait_for(r#"usher_job_pod_failures_total{plan="os"}"#, 0.0);
    cluster.script(Script::any().fails(1, "once").times(1));
    cluster.patch("Plan", "os", json!({"spec": {"concurrency": 1}}));
    wait_for(r#"usher_job_pod_failures_total{plan="os"}"#, 1.0);
    wait_for(r#"usher_plan_state{plan="os",state="complete"}"#, 1.0);
    wait_for(r#"usher_plan_nodes{plan="os",state="done"}"#, 2.0);
    wait_for(r#"usher_node_outcomes_total{plan="os",outcome="done"}"#, 2.0);

    let metrics = get(&address, "/metrics");
    assert!(value(&metrics, r#"usher_policy_fuel_total{policy="standard"}"#) > Some(0.0));
    assert!(!metrics.contains("alpha") && !metrics.contains("bravo"));
    let manual = std::fs::read_to_string(repository().join("docs/monitoring.md")).unwrap();
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(
            manual.contains(&format!("`{name}`")) || manual.contains(&format!("`{name}_total`")),
            "{name} is not in the manual"
        );
    }
    assert!(
        lines().iter().any(|line| line["message"] == "node done" && line["plan"] == "os" && line["node"] == "alpha")
    );
    assert!(["swordfish", "c3dvcmRmaXNo"].iter().all(|secret| !controller.log().contains(secret)));

    cluster.delete("Plan", "os");
    eventually("the Plan's series are gone", || !get(&address, "/metrics").contains("plan=\"os\""));
    cluster.stop_api_server();
    eventually("it is not ready", || answers("/readyz", "503"));
    assert!(answers("/healthz", "200"));
}
