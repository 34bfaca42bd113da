//! The image and the chart of `make dist` take over from the last release in mid-rollout.

use std::fs;

use usher_tests::*;

use crate::machines::{BUSYBOX, Machines};
use crate::rollout::{install, install_chart};

const SCRIPT: &str = "echo run >>/host/etc/journal; until [ -e /host/etc/go-on ]; do sleep 1; done";

#[test]
#[ignore = "needs root: make test-nodes"]
fn helm_upgrades_the_last_release_while_a_node_is_cordoned_and_upgrading() {
    let cluster = Cluster::start();
    let machines = Machines::boot(&cluster, 3);
    install_chart(&cluster, "target/released/chart", "released");
    let upgrade = json!({"image": BUSYBOX, "command": ["sh", "-ec", SCRIPT]});
    eventually("Plans are served", || {
        cluster.try_apply(plan("os").drain(json!({})).spec(json!({"upgrade": upgrade}))).is_ok()
    });

    let runs =
        |node: &String| fs::read_to_string(machines.path(node, "etc/journal")).unwrap_or_default().lines().count();
    let is_at_work = |node: &&String| runs(node) > 0 && !machines.path(node, "etc/go-on").exists();
    let next = || until("a node is upgrading", || machines.names.iter().find(is_at_work));
    let finish = |node: &String| fs::write(machines.path(node, "etc/go-on"), "").unwrap();
    finish(next());
    let second = next();

    install(&cluster);
    let format = || cluster.get("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"))["data"]["ledger.json"].to_string();
    eventually("the new controller has written the ledger", || format().contains(r#"\"format\":2"#));
    assert_eq!((cluster.cordoned(), machines.names.iter().map(runs).sum()), (vec![second.clone()], 2));
    finish(second);
    finish(next());
    cluster.wait_complete("os", "v1");
    assert_eq!((cluster.cordoned().len(), Vec::from_iter(machines.names.iter().map(runs))), (0, vec![1, 1, 1]));
    assert_eq!(cluster.cli(&["history", "os"]).succeeded().matches(" done ").count(), 2);
}
