//! system-upgrade-controller's CRD is applied over usher's, and the API server drops usher's own fields.

use usher::plan::{OWN_FIELDS, own_fields};
use usher_tests::*;

const CRD: &str = "plans.upgrade.cattle.io";
const DROPPED: [&str; 2] =
    ["dropped spec.drain.avoidPending and spec.drain.excludeFromLoadBalancers", "apply the Plan"];

fn gentle(version: &str) -> PlanBuilder {
    plan("os").version(version).waive("health").drain(json!({"excludeFromLoadBalancers": "0s", "avoidPending": true}))
}

/// `compare` shows that this is SUC's.
fn apply_sucs_crd(cluster: &Cluster) {
    let mut versions = cluster.get("CustomResourceDefinition", CRD)["spec"]["versions"].take();
    for path in OWN_FIELDS.iter().map(|path| format!("spec.{path}")).chain(["status.usher".to_owned()]) {
        let pointer = format!("/0/schema/openAPIV3Schema/properties/{}", path.replace('.', "/properties/"));
        let (parent, name) = pointer.rsplit_once('/').unwrap();
        versions.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(name).unwrap();
    }
    cluster.patch("CustomResourceDefinition", CRD, json!({"spec": {"versions": versions}}));
    eventually("the fields are gone", || own_fields(&cluster.get("Plan", "os")["spec"]).next().is_none());
}

fn after_v1() -> (Cluster, Controller) {
    let cluster = Cluster::with_nodes(1);
    let controller = cluster.usher();
    cluster.apply(gentle("v1"));
    cluster.wait_complete("os", "v1");
    (cluster, controller)
}

#[test]
fn a_plan_that_has_lost_its_fields_waits_through_a_restart_a_lost_ledger_and_an_edit_until_it_is_applied_again() {
    let (cluster, controller) = after_v1();
    apply_sucs_crd(&cluster);
    cluster.add_nodes([node("n2")]);
    cluster.wait_message("os", &DROPPED);
    eventually("usher's CRD is back", || cluster.get("Plan", "os")["status"]["usher"].is_object());
    let upgrades = cluster.upgrades().len();

    controller.kill();
    cluster.set_version("os", "v2");
    let controller = cluster.usher();
    cluster.wait_message("os", &["accept-generation=2"]);
    controller.kill();
    cluster.delete("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"));
    cluster.set_version("os", "v3");
    cluster.usher();
    cluster.wait_message("os", &["accept-generation=3"]);
    cluster.assert_stays_at("os", upgrades);
    assert!(!cluster.status("os").is("Validated"));

    cluster.apply(gentle("v1"));
    cluster.wait_complete("os", "v1");
}

#[test]
fn an_edit_under_the_other_crd_while_usher_is_down_is_no_removal_and_a_person_can_accept_the_loss() {
    let (cluster, controller) = after_v1();
    controller.kill();
    apply_sucs_crd(&cluster);
    cluster.set_version("os", "v2");
    cluster.usher();
    cluster.wait_message("os", &[DROPPED[0], "usher.upgrade.cattle.io/accept-generation=2"]);
    cluster.assert_stays_at("os", 1);

    cluster.annotate("Plan", "os", "accept-generation", "2");
    cluster.wait_complete("os", "v2");
}

#[test]
fn a_plan_that_has_lost_its_schedule_does_not_run_at_once() {
    let cluster = Cluster::with_nodes(1);
    let controller = cluster.usher();
    cluster.apply(plan("os").drain(json!({})).spec(json!({"schedule": {"cron": "0 3 29 2 *"}})));
    eventually("usher has seen it", || cluster.status("os").is("Validated"));
    controller.kill();
    apply_sucs_crd(&cluster);
    cluster.set_version("os", "v2");
    let upgrades = cluster.upgrades().len();
    cluster.usher();
    cluster.wait_message("os", &["dropped spec.schedule"]);
    cluster.assert_stays_at("os", upgrades);
}

#[test]
fn a_person_who_removes_the_fields_is_not_held_and_a_bad_delay_is_named() {
    let (cluster, controller) = after_v1();
    cluster.apply(gentle("v2").drain(json!({"excludeFromLoadBalancers": "30"})));
    cluster.wait_message("os", &["spec.drain.excludeFromLoadBalancers", "not a duration"]);
    cluster.apply(plan("os").version("v2").waive("health").drain(json!({"avoidPending": true})));
    cluster.wait_complete("os", "v2");

    controller.kill();
    cluster.apply(plan("os").version("v3").waive("health").drain(json!({"force": true})));
    cluster.usher();
    cluster.wait_complete("os", "v3");
}
