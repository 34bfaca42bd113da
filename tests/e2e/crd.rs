//! The Plan CRD is deleted under a running controller.

use usher_tests::*;

const CRD: &str = "plans.upgrade.cattle.io";

/// n1 is cordoned and upgrading.
fn upgrading() -> (Cluster, Controller) {
    let cluster = Cluster::with_nodes(1);
    let controller = cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").cordon());
    cluster.wait_upgrades("os", 1);
    (cluster, controller)
}

#[test]
fn the_crd_is_registered_again_and_the_cordon_is_lifted_when_the_upgrade_ends() {
    let (cluster, _) = upgrading();
    let uid = || cluster.get("CustomResourceDefinition", CRD)["metadata"]["uid"].as_str().map(String::from);
    let first = uid();
    cluster.delete("CustomResourceDefinition", CRD);
    eventually("the CRD is a new one", || uid().is_some() && uid() != first);
    assert_eq!(cluster.cordoned(), ["n1"]);
    cluster.release_all();
    eventually("the cordon is lifted", || cluster.cordoned().is_empty());

    eventually("Plans can be applied", || cluster.try_apply(plan("os").version("v2")).is_ok());
    cluster.wait_complete("os", "v2");
    assert!(cluster.upgrades().iter().all(|run| !run.killed));
}

#[test]
fn without_the_right_to_register_it_the_cordon_is_lifted_all_the_same() {
    let (cluster, controller) = upgrading();
    let mut roles = cluster.list("ClusterRole", "").into_iter();
    let role = roles.find(|role| role["rules"].to_string().contains(CRD)).unwrap();
    let mut rules = role["rules"].as_array().unwrap().clone();
    rules.retain(|rule| rule["resources"][0] != "customresourcedefinitions" || rule["verbs"][0] != "create");
    cluster.patch("ClusterRole", role["metadata"]["name"].as_str().unwrap(), json!({"rules": rules}));
    cluster.delete("CustomResourceDefinition", CRD);
    controller.wait_log(&["cannot register the CRD", "the right to create"]);
    cluster.release_all();
    eventually("the cordon is lifted", || cluster.cordoned().is_empty());
}
