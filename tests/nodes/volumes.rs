//! A real kubelet mounts and unmounts a CSI volume, and the upgrade waits until it has detached.

use usher_tests::*;

use crate::csi;
use crate::machines::{BUSYBOX, Machines, holds};

fn mounting(claim: &str) -> Value {
    let mounts = json!([{"name": claim, "mountPath": "/data"}]);
    let container = json!({"name": "app", "image": BUSYBOX, "volumeMounts": mounts});
    json!({"terminationGracePeriodSeconds": 1, "containers": [container], "volumes": [claim_volume(claim)]})
}

#[test]
#[ignore = "needs root: make test-nodes"]
fn the_upgrade_starts_only_when_the_evicted_pods_volume_has_detached_from_the_real_node() {
    let cluster = Cluster::start_with(Options { controllers: VOLUME_CONTROLLERS.into(), ..Options::default() });
    let machines = Machines::boot(&cluster, 1);
    csi::serve(&cluster, &machines, "n1");
    cluster.run_attacher();
    ["data", "logs"].into_iter().for_each(|claim| cluster.claim(claim));
    cluster.pod("db", "n1", json!({"spec": mounting("data")}));
    cluster.app("DaemonSet", "shipper", mounting("logs"));
    eventually("db is ready", || holds(&cluster.get("Pod", "default/db"), "Ready"));

    crate::rollout::install(&cluster);
    let upgrade = json!({"image": BUSYBOX, "command": ["touch", "/host/etc/upgraded"]});
    cluster.apply(plan("os").drain(json!({"force": true})).spec(json!({"upgrade": upgrade})));
    let has_run = || machines.path("n1", "etc/upgraded").exists();
    cluster.wait_message("os", &["volume pv-data (default/data) has yet to detach"]);
    cluster.wait_detaching("data", "n1");
    never("the upgrade starts", secs(10), has_run);

    cluster.detach("data", "n1");
    eventually("the upgrade has run", has_run);
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.attachment("logs", "n1")["status"]["attached"], true);
}
