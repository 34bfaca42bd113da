//! A drain waits for the volumes of the pods that it evicted, under Kubernetes' own attach-detach controller.

use usher_tests::*;

use crate::drain::{draining, stopped};

fn cluster() -> Cluster {
    let cluster = Cluster::start_with(Options { controllers: VOLUME_CONTROLLERS.into(), ..Options::default() });
    let managed = json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"});
    cluster.add_nodes([node("n1").with(json!({"metadata": {"annotations": managed}}))]);
    cluster.run_attacher();
    cluster
}

fn wait_attached(cluster: &Cluster, count: usize) {
    eventually("the volumes are attached", || {
        cluster.get("Node", "n1")["status"]["volumesAttached"].as_array().is_some_and(|all| all.len() == count)
    });
}

#[test]
fn the_upgrade_waits_for_the_volumes_of_evicted_pods_alone_also_across_a_restart_and_past_the_timeout() {
    let cluster = cluster();
    ["data", "shared", "logs", "stale"].into_iter().for_each(|claim| cluster.claim(claim));
    let scratch = json!({"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": cluster.volume_for("db-tmp")}}});
    cluster.pod("db", "n1", json!({"spec": {"volumes": [claim_volume("data"), claim_volume("shared"), scratch]}}));
    cluster.pod("earlier", "n1", json!({"spec": {"volumes": [claim_volume("stale")]}}));
    cluster.app("DaemonSet", "backup", json!({"volumes": [claim_volume("shared"), claim_volume("logs")]}));
    wait_attached(&cluster, 5);
    cluster.delete("Pod", "default/earlier");
    cluster.wait_detaching("stale", "n1");
    let controller = cluster.usher();
    cluster.apply(draining(json!({"force": true, "timeout": "10s"})));

    cluster
        .wait_message("os", &["n1", "volumes pv-data (default/data), pv-db-tmp (default/db-tmp) have yet to detach"]);
    eventually("the ephemeral claim is gone", || !cluster.exists("PersistentVolumeClaim", "default/db-tmp"));
    controller.kill();
    cluster.detach("data", "n1");
    cluster.usher();
    cluster.wait_message("os", &["volume pv-db-tmp (default/db-tmp) has yet to detach"]);
    never("the upgrade starts, or the drain fails", secs(10), || {
        !cluster.upgrades().is_empty() || cluster.message("os").contains("failed")
    });

    cluster.detach("db-tmp", "n1");
    eventually("the upgrade starts", || cluster.upgrades().len() == 1);
    cluster.wait_complete("os", "v1");
    assert_eq!(stopped(&cluster), ["db", "earlier"]);
}

#[test]
fn a_volume_that_only_the_nodes_status_shows_holds_for_five_minutes() {
    let cluster = Cluster::start_with(Options { controllers: vec!["persistentvolume-binder"], ..Options::default() });
    let in_use = json!({"status": {"volumesInUse": [format!("kubernetes.io/csi/{CSI_DRIVER}^disk-data")]}});
    cluster.add_nodes([node("n1").with(in_use)]);
    cluster.claim("data");
    cluster.pod("db", "n1", json!({"spec": {"volumes": [claim_volume("data")]}}));
    let controller = cluster.usher();
    cluster.apply(draining(json!({"force": true})));
    cluster.wait_message("os", &["volume pv-data (default/data) has yet to detach"]);
    cluster.assert_stays_at("os", 0);

    // The wait's start is in the ledger, where it can be moved back.
    controller.kill();
    let name = format!("{CONTROLLER_NAME}-ledger");
    let mut ledger: Value =
        serde_json::from_str(cluster.get("ConfigMap", &name)["data"]["ledger.json"].as_str().unwrap()).unwrap();
    let emptied = &mut ledger["slots"][0]["emptied"];
    *emptied = json!(emptied.as_str().unwrap().parse::<jiff::Timestamp>().unwrap() - secs(290));
    cluster.patch("ConfigMap", &name, json!({"data": {"ledger.json": ledger.to_string()}}));
    cluster.usher();
    cluster.wait_complete("os", "v1");
    let began = ledger["slots"][0]["emptied"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(cluster.upgrades()[0].started >= began + secs(300));
}

#[test]
fn a_missing_right_is_named_and_is_not_taken_for_a_detached_volume() {
    let cluster = cluster();
    cluster.claim("data");
    cluster.pod("db", "n1", json!({"spec": {"volumes": [claim_volume("data")]}}));
    wait_attached(&cluster, 1);
    let mut roles = cluster.list("ClusterRole", "").into_iter();
    let role = roles.find(|role| role["rules"].to_string().contains("plans.upgrade.cattle.io")).unwrap();
    let mut rules = role["rules"].as_array().unwrap().clone();
    rules.retain(|rule| !matches!(rule["resources"][0].as_str(), Some("volumeattachments" | "persistentvolumeclaims")));
    cluster.patch("ClusterRole", role["metadata"]["name"].as_str().unwrap(), json!({"rules": rules}));
    cluster.usher();
    cluster.apply(draining(json!({"force": true})));

    cluster.wait_message("os", &["default/data", "volumeattachments"]);
    cluster.detach("data", "n1");
    cluster.assert_stays_at("os", 0);
    cluster.apply_file("deploy/rbac.yaml");
    cluster.wait_complete("os", "v1");
}
