//! Taking over from system-upgrade-controller, and handing back.

use usher_tests::*;

const NODES: [&str; 5] = ["n1", "n2", "n3", "n4", "n5"];

/// What system-upgrade-controller leaves behind for a node that it has cordoned.
fn inherited_job(cluster: &Cluster, node: &str, hash: &str, parallelism: u32) {
    let labels = json!({
        "upgrade.cattle.io/controller": CONTROLLER_NAME, "upgrade.cattle.io/plan": "os",
        "upgrade.cattle.io/node": node, "upgrade.cattle.io/version": "v1", "plan.upgrade.cattle.io/os": hash,
    });
    let uid = cluster.get("Plan", "os")["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "upgrade.cattle.io/v1", "kind": "Plan", "name": "os", "uid": uid});
    let env = json!([{"name": "SYSTEM_UPGRADE_PLAN_NAME", "value": "os"}]);
    cluster.apply(json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": format!("apply-os-on-{node}"), "namespace": NAMESPACE, "labels": labels, "ownerReferences": [owner]},
        "spec": {"parallelism": parallelism, "completions": 1, "ttlSecondsAfterFinished": 900, "template": {
            "metadata": {"labels": labels},
            "spec": {
                "nodeName": node, "restartPolicy": "Never",
                "initContainers": [{"name": "cordon", "image": "example/kubectl", "args": ["cordon", node], "env": env}],
                "containers": [{"name": "upgrade", "image": "example/upgrade:v1", "env": env}],
            },
        }},
    }));
}

#[test]
fn jobs_left_running_finished_or_paused_are_adopted_with_their_cordons() {
    let cluster = Cluster::with_nodes(5);
    let usher = cluster.usher();
    cluster.apply(plan("os").cordon().concurrency(0));
    let hash =
        until("the Plan has a hash", || Some(cluster.status("os").hash().to_owned()).filter(|it| !it.is_empty()));
    usher.kill();
    cluster.delete("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"));
    cluster.patch("Plan", "os", json!({"spec": {"concurrency": 2}}));
    let status = json!({"status": {"usher": null, "applying": ["n1", "n2", "n3", "n4"]}}).to_string();
    cluster.kubectl(&["patch", "plan", "os", "--subresource=status", "--type=merge", "-p", &status]).succeeded();
    cluster.script(Script::any().held());
    for (node, parallelism) in [("n1", 1), ("n2", 1), ("n3", 1), ("n4", 0)] {
        inherited_job(&cluster, node, &hash, parallelism);
    }
    cluster.wait_upgrades("os", 3);
    cluster.finish("n3");
    eventually("one Job has ended", || cluster.get("Job", "apply-os-on-n3")["status"]["succeeded"] == 1);
    assert_eq!(cluster.cordoned(), ["n1", "n2", "n3"]);

    cluster.usher();
    eventually("the finished node is done", || cluster.node_hash("n3", "os") == Some(hash.clone()));
    eventually("the paused Job is gone", || !cluster.exists("Job", "apply-os-on-n4"));
    eventually("deleting the Plan would kill no Job", || {
        let job = cluster.get("Job", "apply-os-on-n1");
        job["metadata"]["ownerReferences"].is_null() && job["spec"]["ttlSecondsAfterFinished"].is_null()
    });
    cluster.assert_stays_at("os", 3);
    assert_eq!(cluster.cordoned(), ["n1", "n2"]);

    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert_eq!((cluster.upgrades().sorted_nodes(), cluster.cordoned().len()), (NODES.map(String::from).to_vec(), 0));
}

#[test]
#[ignore = "needs SUC_BIN, the path of a system-upgrade-controller"]
fn usher_finishes_a_rollout_of_the_real_controller_which_then_runs_nothing() {
    let cluster = Cluster::with_nodes(5);
    cluster.workload("web", &NODES);
    let suc = cluster.controller().suc().start();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").concurrency(2).prepare().drain(json!({})));
    cluster.finish(&cluster.wait_upgrades("os", 2)[0].node);
    cluster.wait_upgrades("os", 3);
    suc.kill();
    let (hash, cordoned) = (cluster.status("os").hash().to_owned(), cluster.cordoned());
    assert_eq!(cordoned.len(), 2);

    let usher = cluster.usher();
    cluster.wait_message("os", &["1/5", "upgrading"]);
    cluster.assert_stays_at("os", 3);
    assert_eq!(cluster.cordoned(), cordoned);
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().sorted_nodes(), NODES);
    assert_eq!((cluster.upgrades().most_at_once(), cluster.cordoned().len()), (2, 0));
    assert!(NODES.iter().all(|node| cluster.node_hash(node, "os").as_ref() == Some(&hash)));

    usher.terminate();
    let suc = cluster.controller().suc().start();
    cluster.apply(plan("probe").select("kubernetes.io/hostname", "n1"));
    eventually("the real controller is at work again", || cluster.node_hash("n1", "probe").is_some());
    cluster.assert_stays_at("os", 5);
    assert!(cluster.status("os").is("Complete") && cluster.status("os").hash() == hash);

    // And forth again, with a ledger that has missed a whole rollout.
    cluster.set_version("os", "v2");
    cluster.wait_complete("os", "v2");
    suc.kill();
    cluster.usher();
    cluster.wait_message("os", &["5/5"]);
    cluster.assert_stays_at("os", 10);
}
