//! `usher node`, in usher's own image on a real kubelet.

use usher::job::OwnImage;
use usher_tests::*;

use crate::machines::{Machines, holds};

fn pod(name: &str, args: Vec<String>) -> Value {
    let annotations = json!([{"path": "annotations", "fieldRef": {"fieldPath": "metadata.annotations"}}]);
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": NAMESPACE, "annotations": {"usher.upgrade.cattle.io/slot": "{}"}},
        "spec": {
            "nodeName": "n1", "hostPID": true, "hostNetwork": true, "restartPolicy": "Never",
            "serviceAccountName": "system-upgrade",
            "volumes": [{"name": "host", "hostPath": {"path": "/"}}, {"name": "info", "downwardAPI": {"items": annotations}}],
            "containers": [{
                "name": "usher", "image": concat!("localhost/usher:", env!("CARGO_PKG_VERSION")), "args": args,
                "securityContext": {"privileged": true, "runAsUser": 0},
                "volumeMounts": [{"name": "host", "mountPath": "/host"}, {"name": "info", "mountPath": "/run/system-upgrade/pod"}],
            }],
        },
    })
}

/// Its exit code and last words.
fn run(cluster: &Cluster, pod: Value) -> (i64, String) {
    let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
    cluster.apply(pod);
    until(&format!("{name} has ended"), || {
        let end = cluster.get("Pod", &name)["status"]["containerStatuses"][0]["state"]["terminated"].clone();
        Some((end["exitCode"].as_i64()?, end["message"].as_str().unwrap_or_default().to_owned()))
    })
}

#[test]
#[ignore = "needs root: make test-nodes"]
fn a_node_is_probed_and_rebooted_once_and_only_from_a_jobs_pod() {
    let cluster = Cluster::start();
    let machines = Machines::boot(&cluster, 1);
    std::os::unix::fs::symlink("/run", machines.path("n1", "var/linked")).unwrap();
    let probe = |name, path| run(&cluster, pod(name, OwnImage::probe_file_args(path))).0;
    assert_eq!(probe("present", "/var/linked/containerd/containerd.sock"), 0);
    assert_eq!(probe("absent", "/var/linked/reboot-required"), 10);

    let boot_id = || cluster.get("Node", "n1")["status"]["nodeInfo"]["bootID"].as_str().unwrap().to_owned();
    let first = boot_id();
    let reboot = |name| pod(name, OwnImage::reboot_args(&first));
    let (mut unstamped, mut contained) = (reboot("unstamped"), reboot("contained"));
    (unstamped["metadata"]["annotations"], contained["spec"]["hostPID"]) = (json!({}), json!(false));
    for (pod, words) in [(unstamped, "only in the pod"), (contained, "hostPID")] {
        let (code, message) = run(&cluster, pod);
        assert!(code == 2 && message.contains(words), "{code} {message}");
    }
    assert_eq!(boot_id(), first);

    cluster.apply(reboot("reboot"));
    eventually("the node is back", || boot_id() != first && holds(&cluster.get("Node", "n1"), "Ready"));
    let second = boot_id();
    assert_eq!(run(&cluster, reboot("again")).0, 0);
    assert_eq!(probe("later", "/run/containerd/containerd.sock"), 0);
    assert_eq!(boot_id(), second);
}
