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
