//! Only a real kubelet serves a container's log.

use usher_tests::*;

use crate::machines::{BUSYBOX, Machines};

#[test]
#[ignore = "needs root: make test-nodes"]
fn status_shows_the_last_lines_of_a_failed_upgrade() {
    let api_server_flags = vec!["--kubelet-preferred-address-types=InternalIP".to_owned()];
    let cluster = Cluster::start_with(Options { api_server_flags, ..Options::default() });
    let _machines = Machines::boot(&cluster, 1);
    cluster.patch("Node", "n1", json!({"spec": {"taints": null}}));
    let launch = cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0");
    launch.env("SYSTEM_UPGRADE_JOB_IMAGE_PULL_POLICY", "Never").start();
    cluster.apply(plan("os").spec(json!({"upgrade": {"image": BUSYBOX, "command": ["sh", "-c", "seq 8; exit 3"]}})));
    cluster.wait_message("os", &["n1", "code 3"]);

    let status: Value = serde_json::from_str(&cluster.cli(&["status", "-o", "json"]).stdout).unwrap();
    assert_eq!(status["plans"][0]["logs"]["n1"], json!(["4", "5", "6", "7", "8"]));
}

#[test]
#[ignore = "needs root: make test-nodes"]
fn logs_follows_a_failing_job_from_pod_to_pod_and_shows_escapes_as_text() {
    let api_server_flags = vec!["--kubelet-preferred-address-types=InternalIP".to_owned()];
    let cluster = Cluster::start_with(Options { api_server_flags, ..Options::default() });
    let _machines = Machines::boot(&cluster, 1);
    cluster.patch("Node", "n1", json!({"spec": {"taints": null}}));
    let launch = cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "1");
    launch.env("SYSTEM_UPGRADE_JOB_IMAGE_PULL_POLICY", "Never").start();
    let script = r"echo $SYSTEM_UPGRADE_POD_NAME; sleep 2; printf '  \033[2J\377 end'; exit 3";
    cluster.apply(plan("os").spec(json!({"upgrade": {"image": BUSYBOX, "command": ["sh", "-c", script]}})));
    eventually("there is a Job", || !cluster.jobs("os").is_empty());

    let logs = |flags: &[&str]| cluster.cli(&[&["logs", "os", "n1"], flags].concat()).succeeded();
    let followed = logs(&["--follow"]);
    let listed: Value = serde_json::from_str(&logs(&["--list", "-o", "json"])).unwrap();
    let end = "  \\u{1b}[2J\u{fffd} end\n";
    let [first, second] = [0, 1].map(|at| format!("{}\n{end}", listed["runs"][at]["pod"].as_str().unwrap()));
    assert_eq!(followed, format!("{first}{second}"));
    assert_eq!(logs(&["--tail", "1"]), end);
    let [latest, previous] = manual("commands", "Read a Job's output").blocks("sh")[0]
        .lines()
        .map(|line| cluster.shell(line).succeeded())
        .collect::<Vec<_>>()
        .try_into()
        .unwrap();
    assert_eq!((latest, previous), (second, first));
}
