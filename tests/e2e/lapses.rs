//! The eighth guarantee: under edits, re-created objects and a lost ledger, no hold ends before its cause.

use usher_tests::*;

const LEDGER: &str = "system-upgrade-controller-ledger";

fn ramp() -> Value {
    policy("ramp", "{stock: canary, config: {steps: [1, 100%], soak: 1h}}")
}

/// Applies the Plan, and has its first node settle while it is not Ready.
fn first_node_dies(cluster: &Cluster, plan: &PlanBuilder) -> String {
    cluster.script(Script::any().held());
    cluster.apply(plan.clone());
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();
    cluster.set_condition(&first, "Ready", false);
    cluster.release_all();
    cluster.wait_message("os", &["its Ready condition is False"]);
    first
}

fn first_node_fails(cluster: &Cluster) -> (PlanBuilder, String) {
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::any().fails(1, "disk full"));
    let os = plan("os").cordon();
    cluster.apply(os.clone());
    cluster.wait_message("os", &["1 failed", "disk full"]);
    (os, cluster.upgrades()[0].node.clone())
}

fn delete_until_forgotten(cluster: &Cluster) {
    cluster.delete("Plan", "os");
    eventually("the ledger has forgotten the Plan", || {
        let stored = cluster.get("ConfigMap", LEDGER)["data"]["ledger.json"].take();
        let ledger: Value = serde_json::from_str(stored.as_str().unwrap()).unwrap();
        ledger["plans"]["os"].is_null() && ledger["slots"] == json!([])
    });
}

#[test]
fn a_new_version_begins_with_one_canary_while_the_old_one_runs_or_has_failed() {
    let jobs =
        ["{version: v1, takes: 10m}", "{version: v1, node: box-02, fails: x}, {version: v1, node: box-03, fails: x}"];
    for (jobs, at) in jobs.into_iter().zip(["75m", "2h"]) {
        let scenario = format!(
            "
nodes: [{{name: box, count: 12}}]
controller: {{backoffLimit: 0}}
jobs: [{jobs}]
events: [{{at: {at}, plan: os, spec: {{version: v2}}}}]"
        );
        let first = policy(
            "ramp",
            "{stock: canary, config: {steps: [1, 100%], soak: 1h, first: kubernetes.io/hostname=box-01}}",
        );
        let played = simulate([plan("os").concurrency(12).into(), first.into()], &scenario);
        let runs = played.0["runs"].as_array().unwrap().iter().filter(|run| run["version"] == "v2");
        let starts = Vec::from_iter(runs.map(|run| run["start"].as_f64().unwrap()));
        assert!(starts.len() == 12 && starts[1] - starts[0] > 3600.0, "{starts:?}");
    }
}

#[test]
fn a_new_version_of_a_live_rollout_gets_one_canary_and_a_re_created_plan_or_lost_ledger_keeps_the_soak() {
    let cluster = Cluster::with_nodes(4);
    cluster.usher();
    cluster.script(Script::any().version("v1").held());
    let os = plan("os").concurrency(4);
    cluster.apply(os.clone());
    cluster.wait_upgrades("os", 4);
    cluster.apply(ramp());
    let os = os.version("v2").annotate("requires", "ramp");
    cluster.apply(os.clone());
    eventually("v2 is the target", || cluster.status("os").0["usher"]["target"]["version"] == "v2");
    cluster.release_all();
    cluster.wait_message("os", &["1/4 done", "is soaking"]);

    delete_until_forgotten(&cluster);
    cluster.apply(os);
    cluster.wait_message("os", &["1/4 done", "is soaking"]);
    cluster.delete("ConfigMap", LEDGER);
    eventually("the ledger is rebuilt", || cluster.exists("ConfigMap", LEDGER));
    cluster.assert_stays_at("os", 5);
}

#[test]
fn a_canary_that_its_own_labels_take_out_of_the_plan_still_stops_the_rollout() {
    let cluster = Cluster::start();
    cluster.add_nodes((1..=5).map(|number| node(&format!("n{number}")).label("needs-upgrade", "true")));
    cluster.apply(ramp());
    cluster.usher();
    let flips = json!({"postCompleteLabels": {"needs-upgrade": "false"}});
    cluster.apply(plan("os").concurrency(5).select("needs-upgrade", "true").spec(flips));
    cluster.wait_message("os", &["1/5 done", "is soaking"]);
    let first = cluster.upgrades()[0].node.clone();
    cluster.set_condition(&first, "Ready", false);
    cluster.wait_message("os", &["1/5 done", "ramp", &format!("{first} is not Ready after the upgrade")]);
    cluster.assert_stays_at("os", 1);
}

#[test]
fn a_required_policy_that_is_away_holds_the_release() {
    let cluster = Cluster::with_nodes(2);
    let calm = || policy("calm", "{stock: settle, config: {for: 1s}}");
    cluster.apply(calm());
    cluster.usher();
    let os = plan("os").annotate("requires", "calm").waive("health");
    let first = first_node_dies(&cluster, &os);
    cluster.delete("ConfigMap", "calm");
    cluster.wait_message("os", &["requires policies that are not loaded: calm"]);
    cluster.assert_stays_at("os", 1);
    cluster.apply(calm());
    cluster.wait_message("os", &["calm", "its Ready condition is False"]);
    assert_eq!((cluster.upgrades().len(), cluster.node_hash(&first, "os")), (1, None));
}

#[test]
fn a_required_policy_that_is_away_holds_a_drain_under_way() {
    let cluster = Cluster::with_nodes(1);
    cluster.workload("db", &["n1"]);
    cluster.disruption_budget("db", 1);
    cluster.apply(policy("turns", "{stock: one-at-a-time}"));
    cluster.usher();
    cluster.apply(plan("os").drain(json!({})).annotate("requires", "turns"));
    cluster.wait_message("os", &["default/db"]);
    cluster.delete("ConfigMap", "turns");
    cluster.wait_message("os", &["requires policies that are not loaded: turns"]);
    cluster.delete("PodDisruptionBudget", "default/keep-db");
    never("the pod is evicted", secs(7), || !cluster.stops().is_empty());
    cluster.apply(policy("turns", "{stock: one-at-a-time}"));
    cluster.wait_upgrades("os", 1);
}

#[test]
fn a_plan_that_is_created_again_waits_for_the_node_that_had_not_passed_its_checks() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    let os = plan("os").cordon();
    let first = first_node_dies(&cluster, &os);
    for at_once in [true, false] {
        if at_once {
            cluster.delete("Plan", "os");
        } else {
            delete_until_forgotten(&cluster);
        }
        cluster.apply(os.clone());
        cluster.wait_message("os", &["0/2 done", "its Ready condition is False"]);
        cluster.assert_stays_at("os", 1);
        assert_eq!(cluster.node_hash(&first, "os"), None);
    }
    cluster.set_condition(&first, "Ready", true);
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n2"]);
}

#[test]
fn a_plan_that_is_created_again_is_still_stopped_at_its_failed_node() {
    let cluster = Cluster::with_nodes(3);
    let (os, first) = first_node_fails(&cluster);
    delete_until_forgotten(&cluster);
    assert_eq!(cluster.cordoned(), [""; 0]);
    cluster.apply(os);
    cluster.wait_message("os", &[&format!("{first} failed"), "disk full", "usher retry"]);
    cluster.assert_stays_at("os", 1);
    cluster.cli(&["retry", "os", &first]).succeeded();
    assert_eq!(cluster.wait_upgrades("os", 2)[1].node, first);
}

#[test]
fn a_failure_outlasts_a_node_that_is_created_again() {
    let cluster = Cluster::with_nodes(3);
    let (_, first) = first_node_fails(&cluster);
    cluster.delete("Node", &first);
    cluster.add_nodes([node(&first)]);
    never("another upgrade starts", secs(13), || cluster.upgrades().len() > 1);
    cluster.wait_message("os", &[&format!("{first} failed")]);
}

#[test]
fn an_approval_does_not_cover_an_edited_job() {
    for by_hand in [true, false] {
        let cluster = Cluster::with_nodes(2);
        cluster.apply(policy("sign-off", "{stock: approval}"));
        cluster.usher();
        cluster.script(Script::any().held());
        let os = plan("os").annotate("requires", "sign-off");
        cluster.apply(os.clone());
        cluster.wait_message("os", &["needs approval"]);
        if by_hand {
            cluster.annotate("Plan", "os", "approve", cluster.status("os").hash());
        } else {
            cluster.cli(&["approve", "os"]).succeeded();
        }
        cluster.wait_upgrades("os", 1);
        cluster.patch("Plan", "os", json!({"spec": {"upgrade": {"image": "example/other"}}}));
        cluster.release_all();
        cluster.wait_message("os", &["1/2 done", "needs approval, since its Job has been edited"]);
        cluster.delete("ConfigMap", LEDGER);
        eventually("the ledger is rebuilt", || cluster.exists("ConfigMap", LEDGER));
        cluster.assert_stays_at("os", 1);
        cluster.cli(&["approve", "os"]).succeeded();
        cluster.wait_complete("os", "v1");

        let edit = json!({"upgrade": {"image": "example/third"}});
        cluster.patch(
            "Plan",
            "os",
            json!({"metadata": {"annotations": {"usher.upgrade.cattle.io/roll-on": "spec"}}, "spec": edit}),
        );
        cluster.wait_message("os", &["0/2 done", "since its Job has been edited"]);
        cluster.assert_stays_at("os", 2);
    }
}

#[test]
fn an_edited_secret_waits_for_the_window_though_a_dead_node_keeps_the_rollout_open() {
    let cluster = Cluster::with_nodes(2);
    let script = |text: &str| {
        let metadata = json!({"name": "script", "namespace": NAMESPACE});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"run.sh": text}})
    };
    cluster.apply(script("one"));
    cluster.patch("Node", "n2", json!({"spec": {"taints": [{"key": "example.com/off", "effect": "NoSchedule"}]}}));
    cluster.usher();
    cluster.apply(plan("os").spec(json!({"secrets": [{"name": "script", "path": "/script"}]})));
    cluster.wait_message("os", &["1/2 done", "example.com/off"]);
    let in_three_days = (jiff::Timestamp::now() + secs(3 * 24 * 3600)).strftime("%A").to_string().to_lowercase();
    let window = json!({"days": [in_three_days], "startTime": "01:00", "endTime": "02:00"});
    cluster.patch("Plan", "os", json!({"spec": {"window": window}}));
    eventually("the window has been seen", || cluster.status("os").0["usher"]["observedGeneration"] == 2);
    cluster.apply(script("two"));
    cluster.wait_message("os", &["0/2 done", "is closed"]);
    cluster.assert_stays_at("os", 1);
}

#[test]
fn a_deferred_version_stays_deferred_when_the_ledger_is_lost() {
    let cluster = Cluster::with_nodes(3);
    cluster.apply(policy("finish", "{stock: finish-first}"));
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").annotate("requires", "finish"));
    cluster.wait_upgrades("os", 1);
    cluster.wait_message("os", &["is upgrading"]);
    cluster.set_version("os", "v2");
    cluster.wait_message("os", &["v2 waits for v1 to finish"]);
    cluster.delete("ConfigMap", LEDGER);
    cluster.wait_message("os", &["its rollout of v1 was cut short", "override=v2"]);
    cluster.release_all();
    cluster.wait_message("os", &["cut short"]);
    eventually("the first node is done", || cluster.status("os").0["usher"]["counts"]["done"] == 1);
    cluster.delete("ConfigMap", LEDGER);
    eventually("the ledger is rebuilt", || cluster.exists("ConfigMap", LEDGER));
    cluster.assert_stays_at("os", 1);
    cluster.set_version("os", "v1");
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().versions(), ["v1"; 3]);
}
