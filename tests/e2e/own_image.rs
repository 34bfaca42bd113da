//! How the controller learns the image for `probe.file` and `reboot`. A Plan that lacks it waits, uncordoned.

use usher_tests::*;

const VARIABLE: &str = "SYSTEM_UPGRADE_JOB_USHER_IMAGE";

fn rebooting() -> Cluster {
    let cluster = Cluster::with_nodes(1);
    cluster.script(Script::any().held());
    cluster
}

fn apply_plan(cluster: &Cluster) {
    cluster.apply(plan("os").cordon().spec(json!({"reboot": {}})));
}

#[test]
fn outside_a_cluster_a_plan_waits_until_the_variable_names_the_image() {
    let cluster = rebooting();
    let controller = cluster.controller().env(VARIABLE, "").env("KUBERNETES_SERVICE_HOST", "").start();
    apply_plan(&cluster);
    cluster.wait_message("os", &["spec.reboot", "outside a cluster", VARIABLE]);
    assert!(cluster.cordoned().is_empty());
    controller.kill();
    cluster.controller().env(VARIABLE, "mirror.example/usher:1").start();
    cluster.wait_upgrades("os", 1);
}

#[test]
fn in_a_cluster_it_is_that_of_the_controllers_pod() {
    let cluster = rebooting();
    let address = "127.0.0.1";
    let start = || {
        cluster
            .controller()
            .env(VARIABLE, "")
            .env("KUBERNETES_SERVICE_HOST", address)
            .env("HOSTNAME", "usher-0")
            .start()
    };
    let controller = start();
    apply_plan(&cluster);
    cluster.wait_message("os", &["no pod", "usher-0", VARIABLE]);
    controller.kill();

    cluster.apply(json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "usher-0", "namespace": NAMESPACE},
        "spec": {
            "serviceAccountName": "system-upgrade", "schedulerName": "none", "imagePullSecrets": [{"name": "login"}],
            "containers": [{"name": "proxy", "image": "proxy"}, {"name": "usher", "image": "mirror.example/usher:1"}],
        },
    }));
    let own = usher::job::OwnImage::of_pod(&serde_json::from_value(cluster.get("Pod", "usher-0")).unwrap()).unwrap();
    assert_eq!((&*own.image, &*own.pull_policy), ("mirror.example/usher:1", "IfNotPresent"));
    assert_eq!(own.pull_secrets, ["login"]);
    start();
    cluster.wait_upgrades("os", 1);
}

#[test]
fn the_api_server_keeps_every_step_and_wants_upgrade_or_reboot() {
    let cluster = Cluster::start();
    cluster.usher();
    let steps = json!({
        "probe": {"image": "os", "notNeededOn": [1], "runsOn": "node"}, "reboot": {"timeout": "5m"},
        "before": {"image": "ceph", "runsOn": "cluster"}, "after": {"image": "ceph"},
    });
    let without_upgrade = plan("os").spec(json!({"upgrade": null}));
    assert!(cluster.try_apply(without_upgrade.clone()).unwrap_err().contains("spec.upgrade"));
    cluster.apply(without_upgrade.spec(steps.clone()));
    let kept = cluster.get("Plan", "os");
    assert!(steps.as_object().unwrap().iter().all(|(step, written)| kept["spec"][step] == *written), "{kept}");
    eventually("the Plan is valid", || cluster.status("os").is("Validated"));
}
