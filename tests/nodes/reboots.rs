//! usher, installed from deploy/, in kured's place.

use std::collections::BTreeSet;
use std::fs;

use usher_tests::*;

use crate::machines::{BUSYBOX, Machines};
use crate::rollout::{install, run_web};

#[test]
#[ignore = "needs root: make test-nodes"]
fn of_three_real_nodes_the_one_with_the_file_is_drained_and_rebooted_once_and_the_others_are_never_cordoned() {
    let cluster = Cluster::start_with(Options { controllers: vec!["nodelifecycle"], ..Options::default() });
    let machines = Machines::boot(&cluster, 3);
    install(&cluster);
    run_web(&cluster, 3);
    // It outlives the reboot.
    fs::write(machines.path("n2", "etc/reboot-required"), "").unwrap();
    let boot_id = |node: &str| cluster.get("Node", node)["status"]["nodeInfo"]["bootID"].to_string();
    let pods = |node: &str| cluster.pods_on(node);
    let before = ["n1", "n2", "n3"].map(|node| (boot_id(node), pods(node)));

    let hook = json!({"image": BUSYBOX, "command": ["sh", "-ec", "test $SYSTEM_UPGRADE_NODE_ADDRESS = 10.43.0.102; test ! -e /host"]});
    let steps = json!({"upgrade": null, "probe": {"file": "/etc/reboot-required"}, "reboot": {}, "before": hook, "after": hook});
    cluster.apply(plan("os").drain(json!({})).spec(steps));
    let (mut cordoned, mut boots) = (BTreeSet::new(), BTreeSet::new());
    for done in 1..=3 {
        eventually(&format!("{done} nodes are labelled"), || {
            cordoned.extend(cluster.cordoned());
            boots.insert(boot_id("n2"));
            machines.names.iter().filter(|node| cluster.node_hash(node, "os").is_some()).count() >= done
        });
    }
    cluster.wait_message("os", &["3/3 done, 2 of them not needed"]);
    never("it goes round again", secs(10), || !cluster.cordoned().is_empty() || !boots.contains(&boot_id("n2")));

    assert_eq!((Vec::from_iter(cordoned), boots.len()), (vec!["n2".to_owned()], 2));
    let unchanged = ["n1", "n2", "n3"].map(|node| before.contains(&(boot_id(node), pods(node))));
    assert_eq!(unchanged, [true, false, true]);
    assert!(pods("n2") != before[1].1, "it was drained");
    let hooks =
        cluster.list("Pod", NAMESPACE).into_iter().filter(|pod| pod["spec"]["containers"][0]["image"] == BUSYBOX);
    assert_eq!(
        Vec::from_iter(hooks.map(|pod| (pod["status"]["phase"] == "Succeeded", pod["spec"]["nodeName"] != "n2"))),
        [(true, true); 2]
    );
}
