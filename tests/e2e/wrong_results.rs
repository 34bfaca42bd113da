//! Rollouts that once ended otherwise than their owner meant, or grew past what usher could carry.

use std::collections::BTreeSet;

use usher_tests::*;

fn marks(cluster: &Cluster, node: &str) -> serde_json::Map<String, Value> {
    let mut annotations = cluster.get("Node", node)["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| key.starts_with("mark.usher.upgrade.cattle.io/"));
    annotations
}

#[test]
fn the_nodes_that_did_not_fit_into_one_night_go_first_in_the_next() {
    let scenario = "
start: 2030-01-07T00:00:00Z
nodes: [{name: box, count: 30, labels: {kubernetes.io/os: linux}}]
jobs: [{container: prepare, takes: 8m}]
events:
  - {at: 2030-01-18T18:00:00Z, plan: os, annotations: {usher.upgrade.cattle.io/run: week-2}}
  - {at: 2030-01-25T18:00:00Z, plan: os, annotations: {usher.upgrade.cattle.io/run: week-3}}";
    let played = rehearse(&manual("recipes", "Weekly OS patching with reboots"), [], scenario);
    let starts = played.starts();
    let first_night = starts.iter().filter(|(_, second)| *second < 7 * 24 * 3600).count();
    assert!(first_night < 30, "the night is too short for all");
    for run_of_thirty in starts.windows(30) {
        assert_eq!(BTreeSet::from_iter(run_of_thirty.iter().map(|(node, _)| node)).len(), 30);
    }
}

#[test]
fn a_rerun_runs_to_its_end_though_its_annotation_is_pruned() {
    let cluster = Cluster::with_nodes(3);
    cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");
    cluster.annotate("Plan", "os", "paused", "");
    cluster.annotate("Plan", "os", "run", "again");
    cluster.wait_message("os", &["0/3 done"]);
    cluster.annotate("Plan", "os", "run", None);
    cluster.cli(&["resume", "os"]).succeeded();
    cluster.wait_upgrades("os", 6);
    cluster.wait_complete("os", "v1");
    cluster.annotate("Plan", "os", "run", "again");
    cluster.assert_stays_at("os", 6);
}

#[test]
fn a_revert_takes_effect_at_once_under_finish_first() {
    for edits in ["defer", "refuse"] {
        let cluster = Cluster::with_nodes(4);
        cluster.apply_file("deploy/admission.yaml");
        cluster.apply(policy("finish", &format!("{{stock: finish-first, config: {{edits: {edits}}}}}")));
        cluster.usher();
        cluster.apply(plan("os").annotate("requires", "finish"));
        cluster.wait_complete("os", "v1");
        cluster.script(Script::any().version("v2").held());
        cluster.set_version("os", "v2");
        cluster.wait_upgrades("os", 5);
        if edits == "refuse" {
            cluster.wait_locked("os");
        }
        cluster.set_version("os", "v1");
        eventually("v1 is the target", || cluster.status("os").0["usher"]["target"]["version"] == "v1");
        cluster.release_all();
        cluster.wait_upgrades("os", 6);
        cluster.wait_complete("os", "v1");
        assert_eq!(cluster.upgrades().versions()[4..], ["v2", "v1"]);
    }
}

#[test]
fn a_prepare_that_only_looks_like_that_of_k3s_runs() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    let prepare = json!({"image": "example/firmware", "command": ["/fw.sh"], "args": ["prepare", "bios"]});
    cluster.apply(plan("firmware").spec(json!({"prepare": prepare})));
    cluster.wait_complete("firmware", "v1");
}

#[test]
fn one_plan_with_a_server_in_each_zone_does_the_servers_first_and_then_zone_by_zone() {
    let scenario = "
nodes:
  - {name: server, count: 3, kubeletVersion: v1.33.4+k3s1, labels: {zone: [a, b, c], node-role.kubernetes.io/control-plane: 'true'}}
  - {name: worker, count: 3, kubeletVersion: v1.33.4+k3s1, labels: {zone: [a, b, c]}}
expect: {order: [server-1, server-2, server-3, worker-1, worker-2, worker-3]}";
    let k3s = plan("k3s").image("rancher/k3s-upgrade").version("v1.34.1+k3s1").concurrency(3);
    let lanes = policy("zones", "{stock: lanes, config: {groupLabel: zone}}");
    let canary = policy("ramp", "{stock: canary, config: {steps: [4], first: kubernetes.io/hostname=worker-1}}");
    simulate([k3s.into(), policy("skew", "{stock: skew}").into(), lanes.into(), canary.into()], scenario);
}

#[test]
fn a_skip_is_recorded_against_the_version_under_way() {
    let cluster = Cluster::with_nodes(4);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");
    cluster.script(Script::any().version("v2").held().fails(1, "no"));
    cluster.set_version("os", "v2");
    let running = cluster.wait_upgrades("os", 5)[4].node.clone();
    let pending = if running == "n1" { "n2" } else { "n1" };
    crate::commands::says(&cluster, &format!("skip os {pending} {running}"), 1, &["when that pod ends"]);
    cluster.release_all();
    cluster.wait_message("os", &["2 skipped", "1 failed"]);
    let failed = cluster.upgrades()[5].node.clone();
    cluster.wait_marked_failed("os", &failed);
    cluster.cli(&["skip", "os", "--failed"]).succeeded();
    for node in [pending, &running, &failed] {
        let last = until("the skip is marked", || {
            let mark: Value = serde_json::from_str(marks(&cluster, node).values().next()?.as_str()?).ok()?;
            Some(mark["last"].clone()).filter(|last| last["outcome"] == "skipped")
        });
        assert_eq!(
            (&last["target"]["version"], &last["target"]["hash"]),
            (&json!("v2"), &json!(cluster.status("os").hash()))
        );
    }
}

#[test]
fn marks_of_deleted_plans_are_bounded_and_a_run_token_outlasts_the_others() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    let kept = plan("kept").annotate("run", "once");
    cluster.apply(kept.clone());
    cluster.wait_complete("kept", "v1");
    cluster.delete("Plan", "kept");
    let mark = marks(&cluster, "n1").into_values().next().unwrap();
    let mut plain: Value = serde_json::from_str(mark.as_str().unwrap()).unwrap();
    plain["last"]["target"]["run"] = Value::Null;
    let old = (0..150).map(|number| (format!("mark.usher.upgrade.cattle.io/old-{number}"), plain.to_string()));
    cluster.patch("Node", "n1", json!({"metadata": {"annotations": Value::from_iter(old)}}));

    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");
    assert_eq!(marks(&cluster, "n1").len(), 8 + 2);
    cluster.apply(kept);
    cluster.wait_complete("kept", "v1");
    assert_eq!(cluster.upgrades().plans(), ["kept", "os"]);
}

#[test]
fn a_node_with_too_many_workloads_to_follow_waits_for_a_person() {
    for (count, expect) in [(499, "{outcome: complete}"), (500, "{outcome: stuck, waits: [too many to follow]}")] {
        let workloads = Vec::from_iter((0..count).map(|number| format!("{{name: app-{number}}}"))).join(", ");
        simulate([plan("os").into()], &format!("{{nodes: 1, workloads: [{workloads}], expect: {expect}}}"));
    }
}
