//! Without its ledger or its rights the controller does nothing, says why on every Plan, and loses nothing.

use usher_tests::*;

use crate::outages::assert_ran_once_each;

const LEDGER: &str = "system-upgrade-controller-ledger";

fn ledger(cluster: &Cluster) -> String {
    cluster.get("ConfigMap", LEDGER)["data"]["ledger.json"].as_str().unwrap_or_default().to_owned()
}

fn set_ledger(cluster: &Cluster, text: &str) {
    cluster.patch("ConfigMap", LEDGER, json!({"data": {"ledger.json": text}}));
}

#[test]
fn a_damaged_or_newer_ledger_stops_new_work_and_is_never_overwritten_and_a_deleted_one_is_rebuilt() {
    let cluster = Cluster::with_nodes(4);
    let controller = cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").cordon());
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();
    cluster.wait_message("os", &["upgrading"]);
    let sound = ledger(&cluster);

    set_ledger(&cluster, "{\"format\": 1, \"slo");
    cluster.wait_message("os", &[LEDGER, "cannot be read", "restore it"]);
    cluster.finish(&first);
    cluster.assert_stays_at("os", 1);
    let newer = "{\"format\": 999}";
    set_ledger(&cluster, newer);
    controller.kill();
    cluster.usher();
    cluster.wait_message("os", &[LEDGER, "format 999"]);
    assert_eq!((ledger(&cluster).as_str(), cluster.status("os").applying()), (newer, vec![first]));

    set_ledger(&cluster, &sound);
    let second = cluster.wait_upgrades("os", 2)[1].node.clone();
    cluster.delete("ConfigMap", LEDGER);
    eventually("the ledger has its slot again", || ledger(&cluster).contains(&format!("\"node\":\"{second}\"")));
    cluster.assert_stays_at("os", 2);
    cluster.release_all();
    assert_ran_once_each(&cluster, "os", 4, 1);
    assert_eq!(cluster.cordoned().len(), 0);
}

/// Leaves the controller's role with every right but this one.
fn withhold(cluster: &Cluster, kind: &str, resource: &str, verb: &str) {
    cluster.apply_file("deploy/rbac.yaml");
    let mut rules = cluster.get(kind, "usher")["rules"].take();
    for rule in rules.as_array_mut().unwrap().iter_mut().filter(|rule| rule["resources"] == json!([resource])) {
        let verbs = rule["verbs"].as_array_mut().unwrap();
        verbs.iter_mut().filter(|granted| *granted == verb).for_each(|granted| *granted = json!("nothing"));
    }
    cluster.patch(kind, "usher", json!({"rules": rules}));
}

#[test]
fn each_missing_right_is_named_and_the_rollout_goes_on_when_it_is_granted() {
    let cluster = Cluster::with_nodes(1);
    cluster.workload("web", &["n1"]);
    cluster.usher().terminate();
    cluster.apply(plan("os").drain(json!({})));
    let rights = [
        ("ClusterRole", "nodes", "watch", "watch nodes"),
        ("Role", "configmaps", "list", "list configmaps in namespace system-upgrade"),
        ("Role", "jobs", "create", "create jobs.batch in namespace system-upgrade"),
        ("Role", "configmaps", "update", "update configmaps in namespace system-upgrade"),
        ("ClusterRole", "pods/eviction", "create", "create pods/eviction in namespace default"),
    ];
    for (kind, resource, verb, words) in rights {
        withhold(&cluster, kind, resource, verb);
        let controller = cluster.usher();
        cluster.wait_message("os", &[&format!("the right to {words} is missing")]);
        assert_eq!(cluster.runs().len(), 0);
        controller.kill();
    }
    cluster.usher();
    cluster.apply_file("deploy/rbac.yaml");
    assert_ran_once_each(&cluster, "os", 1, 1);
}

#[test]
fn with_a_crd_that_it_may_not_update_and_that_drops_its_progress_usher_still_runs_and_comes_to_rest() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher().terminate();
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/usher";
    let removal = json!([{"op": "remove", "path": path}]).to_string();
    cluster.kubectl(&["patch", "crd", "plans.upgrade.cattle.io", "--type=json", "-p", &removal]).succeeded();
    withhold(&cluster, "ClusterRole", "customresourcedefinitions", "patch");
    cluster.usher().wait_log(&["patch customresourcedefinitions"]);
    cluster.apply(plan("os"));
    assert_ran_once_each(&cluster, "os", 2, 1);
    let version = || cluster.get("Plan", "os")["metadata"]["resourceVersion"].take();
    std::thread::sleep(secs(2));
    let at_rest = version();
    never("the status is written again", secs(4), || version() != at_rest);
    assert!(cluster.status("os").0["usher"].is_null());

    cluster.apply_file("deploy/rbac.yaml");
    eventually("the CRD has been put right", || cluster.status("os").0["usher"]["state"] == "complete");
}
