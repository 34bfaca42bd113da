//! docs/steps.md: probes, reboots, and the steps before and after a node.

use usher_tests::*;

const FILE: &str = "/run/reboot-required";

fn rebooting() -> PlanBuilder {
    plan("os").spec(json!({"upgrade": null, "reboot": {}}))
}

fn hooks(word: &str) -> Value {
    json!({"before": {"image": "ceph", "args": ["set", word]}, "after": {"image": "ceph", "args": ["unset", word]}})
}

/// `<container> <node>` of all that has run.
fn story(cluster: &Cluster) -> Vec<String> {
    cluster.runs().iter().map(|run| format!("{} {}", run.container, run.node)).collect()
}

fn boot_id(cluster: &Cluster, node: &str) -> Value {
    cluster.get("Node", node)["status"]["nodeInfo"]["bootID"].take()
}

fn start(cluster: &Cluster) -> Controller {
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start()
}

fn wait_for_a_ledger(cluster: &Cluster) {
    eventually("the ledger is rebuilt", || cluster.exists("ConfigMap", &format!("{CONTROLLER_NAME}-ledger")));
}

/// The Plan selects only n1, whose `upgrade` is running when this returns.
fn mid_upgrade(cluster: &Cluster, fields: Value) {
    cluster.script(Script::any().held());
    cluster.apply(plan("os").select("kubernetes.io/hostname", "n1").cordon().spec(hooks("first")).spec(fields));
    cluster.wait_upgrades("os", 1);
}

fn wait_after(cluster: &Cluster, count: usize) -> Runs {
    until("after has ended", || {
        Some(cluster.runs().container("after")).filter(|runs| runs.len() == count && runs.running().is_empty())
    })
}

#[test]
fn only_the_node_with_the_file_is_drained_and_rebooted_and_the_others_are_counted_apart() {
    let cluster = Cluster::with_nodes(3);
    cluster.usher();
    cluster.workload("web", &["n1", "n2", "n3"]);
    cluster.put_file("n2", FILE);
    let boots = ["n1", "n2", "n3"].map(|node| boot_id(&cluster, node));
    cluster.apply(rebooting().drain(json!({})).spec(json!({"probe": {"file": FILE}})));
    cluster.wait_complete("os", "v1");

    let [reboot] = &cluster.runs().container("reboot")[..] else { panic!("one reboot") };
    assert!(reboot.node == "n2" && reboot.cordoned && cluster.stops().iter().all(|stop| stop.node == "n2"));
    assert_eq!(["n1", "n2", "n3"].map(|node| boots.contains(&boot_id(&cluster, node))), [true, false, true]);
    cluster.wait_message("os", &["3/3 done, 2 of them not needed"]);
    assert_eq!(cluster.status("os").0["usher"]["counts"]["notNeeded"], 2);
    // No Job may look failed, or like a finished node to another program.
    eventually("the answers are cleared away", || cluster.jobs("os").len() == 2);
    assert!(cluster.jobs("os").iter().all(|job| job["metadata"]["labels"]["upgrade.cattle.io/plan"].is_null()));
}

#[test]
fn a_probes_unlisted_exit_code_is_a_failure_and_a_node_that_is_not_needed_is_no_canary() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.apply(policy("ramp", "{stock: canary, config: {steps: [1, 100%], soak: 1h}}"));
    cluster.script(Script::any().container("probe").node("n1").fails(2, "no such command"));
    let probe = json!({"probe": {"image": "os", "notNeededOn": [1]}});
    cluster.apply(plan("os").concurrency(3).annotate("requires", "ramp").cordon().spec(probe));
    cluster.wait_message("os", &["n1 failed", "probe exited with code 2", "no such command"]);
    assert!(cluster.cordoned().is_empty() && cluster.node_hash("n1", "os").is_none());

    cluster.script(Script::any().container("probe").node("n1").fails(1, ""));
    cluster.wait_marked_failed("os", "n1");
    cluster.cli(&["retry", "os"]).succeeded();
    cluster.wait_complete("os", "v1");
    cluster.add_nodes(["n2", "n3"].map(node));
    cluster.wait_message("os", &["2/3 done", "soaking"]);
    cluster.assert_stays_at("os", 1);
}

#[test]
fn every_step_runs_in_its_turn_and_the_hooks_run_unprivileged_on_another_node() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    let steps =
        json!({"probe": {"image": "os", "notNeededOn": [1]}, "reboot": {}, "tolerations": [{"operator": "Exists"}]});
    cluster.apply(plan("os").prepare().spec(steps).spec(hooks("noout")));
    cluster.wait_complete("os", "v1");

    let (runs, order) = (cluster.runs(), ["prepare", "probe", "before", "upgrade", "reboot", "after"]);
    assert_eq!(Vec::from_iter(runs.iter().map(|run| &*run.container)), order.repeat(2));
    assert!(runs.chunks(6).all(|turn| turn.iter().all(|run| run.node == turn[0].node)));
    assert_eq!(Vec::from_iter(runs[..6].iter().map(|run| run.cordoned)), [false, false, false, true, true, false]);
    for hook in [&runs[2], &runs[5]] {
        assert!(hook.host != hook.node && hook.env["SYSTEM_UPGRADE_NODE_ADDRESS"] == address_of(&hook.node));
        let pod = cluster.get("Pod", &hook.pod)["spec"].to_string();
        assert!(["hostPath", "hostPID", "hostNetwork", "privileged"].iter().all(|word| !pod.contains(word)), "{pod}");
    }
}

#[test]
fn on_one_node_a_cluster_step_runs_there() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.apply(plan("os").drain(json!({})).spec(hooks("noout")).spec(json!({"upgrade": {"runsOn": "cluster"}})));
    cluster.wait_complete("os", "v1");
    assert_eq!(story(&cluster), ["before n1", "upgrade n1", "after n1"]);
}

#[test]
fn no_node_is_upgraded_under_a_pod_that_upgrades_another_from_there() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    cluster.script(Script::any().takes(secs(2)));
    cluster.apply(plan("os").concurrency(2).spec(json!({"upgrade": {"runsOn": "cluster"}})));
    cluster.wait_complete("os", "v1");
    let runs = cluster.upgrades();
    assert!(runs.len() == 2 && runs.most_at_once() == 1 && runs.iter().all(|run| run.host != run.node));
}

fn set_cordon(cluster: &Cluster, node: &str, is: bool) {
    cluster.patch("Node", node, json!({"spec": {"unschedulable": is}}));
}

/// The pod of `os` for n1 has failed, and its replacement waits on n2, where `firmware` is running `upgrade`.
fn replacement_on_a_busy_node(firmware: Value) -> Cluster {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    let on = |name, node| plan(name).select("kubernetes.io/hostname", node);
    cluster.script(Script::plan("os").held().fails(1, "no").times(1));
    cluster.script(Script::plan("firmware").held());
    cluster.apply(on("os", "n1").spec(json!({"upgrade": {"runsOn": "cluster"}})));
    cluster.wait_upgrades("os", 1);
    // The replacement has nowhere to go until the other upgrade runs.
    set_cordon(&cluster, "n2", true);
    cluster.finish("n1");
    cluster.apply(on("firmware", "n2").spec(firmware));
    cluster.wait_upgrades("firmware", 1);
    set_cordon(&cluster, "n2", false);
    cluster.wait_message("os", &["its pod is on n2"]);
    cluster
}

#[test]
fn a_failed_pods_replacement_neither_starts_nor_loses_time_on_a_node_that_is_being_upgraded() {
    let cluster = replacement_on_a_busy_node(json!({}));
    let deadline = || cluster.jobs("os")[0]["spec"]["activeDeadlineSeconds"].as_i64();
    eventually("its deadline is lifted", || deadline().is_none());
    cluster.assert_stays_at("os", 1);
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().most_at_once(), 1);
    assert!(deadline().is_some_and(|seconds| seconds > 600), "it begins anew");
}

#[test]
fn a_reboot_does_not_wait_for_a_replacement_that_waits_for_it() {
    let cluster = replacement_on_a_busy_node(json!({"reboot": {}}));
    set_cordon(&cluster, "n2", true);
    cluster.release_all();
    let reboot = until("n2 reboots", || cluster.runs().container("reboot").first().cloned());
    assert_eq!(cluster.upgrades().plan("os").iter().filter(|run| run.started < reboot.started).count(), 1);
}

#[test]
fn replacements_on_each_others_nodes_both_wait_and_name_a_way_out_that_works() {
    let cluster = Cluster::with_nodes(3);
    cluster.usher();
    let cordon = |node, is| set_cordon(&cluster, node, is);
    // The first pods can only go to n3, and their replacements only to each other's node.
    cordon("n1", true);
    cordon("n2", true);
    for (name, node) in [("os", "n1"), ("firmware", "n2")] {
        cluster.script(Script::plan(name).held().fails(1, "no").times(1));
        cluster
            .apply(plan(name).select("kubernetes.io/hostname", node).spec(json!({"upgrade": {"runsOn": "cluster"}})));
        cluster.wait_upgrades(name, 1);
    }
    cordon("n3", true);
    cordon("n1", false);
    cordon("n2", false);
    cluster.release_all();
    cluster.wait_message("os", &["its pod is on n2, whose upgrade in turn waits", "usher skip os n1"]);
    cluster.wait_message("firmware", &["its pod is on n1, whose upgrade in turn waits"]);
    assert_eq!(cluster.upgrades().len(), 2);

    cluster.cli(&["skip", "os", "n1"]).succeeded();
    cluster.wait_complete("firmware", "v1");
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n2", "n2"]);
}

#[test]
fn after_runs_with_the_spec_of_its_before_though_the_plan_is_edited_and_deleted_and_the_ledger_lost() {
    let cluster = Cluster::with_nodes(2);
    let usher = start(&cluster);
    mid_upgrade(&cluster, json!({}));
    usher.kill();
    cluster.patch("Plan", "os", json!({"spec": hooks("second")}));
    cluster.delete("Plan", "os");
    cluster.delete("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"));
    start(&cluster);
    wait_for_a_ledger(&cluster);
    never("after runs beside upgrade", secs(2), || !cluster.runs().container("after").is_empty());

    cluster.release_all();
    let after = wait_after(&cluster, 1);
    assert_eq!((&after[0].args[..], after[0].cordoned), (&["unset", "first"].map(String::from)[..], false));
}

#[test]
fn after_runs_when_a_pause_gives_the_node_back_when_upgrade_fails_and_on_a_skip() {
    let cluster = Cluster::with_nodes(2);
    start(&cluster);
    cluster.workload("web", &["n1"]);
    cluster.disruption_budget("web", 1);
    let os = plan("os").select("kubernetes.io/hostname", "n1").waive("workloads").drain(json!({}));
    cluster.apply(os.spec(hooks("noout")));
    cluster.wait_message("os", &["keep-web"]);
    cluster.cli(&["pause", "os"]).succeeded();
    assert!(!wait_after(&cluster, 1)[0].cordoned);

    cluster.delete("PodDisruptionBudget", "default/keep-web");
    cluster.script(Script::any().fails(1, "broken"));
    cluster.cli(&["resume", "os"]).succeeded();
    assert!(wait_after(&cluster, 2)[1].cordoned);

    cluster.script(Script::any().container("before").held());
    cluster.annotate("Node", "n1", "retry", "os");
    cluster.wait_message("os", &["n1 is running before"]);
    eventually("before runs", || !cluster.runs().running().is_empty());
    cluster.annotate("Node", "n1", "skip", "os");
    cluster.wait_complete("os", "v1");
    assert_eq!(
        story(&cluster),
        ["before n1", "after n1", "before n1", "upgrade n1", "after n1", "before n1", "after n1"]
    );
}

#[test]
fn a_failed_after_stops_the_rollout_whatever_a_policy_would_skip_and_a_retry_runs_it_alone() {
    let cluster = Cluster::with_nodes(2);
    start(&cluster);
    cluster.apply(policy("lenient", "{stock: failures, config: {retries: 0, skip: 5}}"));
    cluster.script(Script::any().container("after").fails(1, "no quorum").times(2));
    cluster.apply(plan("os").annotate("requires", "lenient").spec(hooks("noout")));
    cluster.wait_message("os", &["after exited with code 1", "no quorum", "no other node starts", "usher retry os"]);
    cluster.assert_stays_at("os", 1);
    assert_eq!(cluster.status("os").0["usher"]["state"], "stopped");

    cluster.annotate("Node", &cluster.upgrades()[0].node, "retry", "os");
    wait_after(&cluster, 2);
    cluster.wait_message("os", &["no other node starts"]);
    cluster.assert_stays_at("os", 1);
    cluster.cli(&["retry", "os"]).succeeded();
    cluster.wait_complete("os", "v1");
    let containers = Vec::from_iter(cluster.runs().iter().map(|run| run.container.clone()));
    assert_eq!(containers, ["before", "upgrade", "after", "after", "after", "before", "upgrade", "after"]);
}

#[test]
fn an_after_that_someone_resumes_early_runs_again_in_its_turn_and_one_that_cannot_start_can_be_skipped() {
    let cluster = Cluster::with_nodes(2);
    start(&cluster);
    mid_upgrade(&cluster, json!({"jobActiveDeadlineSecs": 0}));
    let jobs = cluster.jobs("os");
    let early = jobs.iter().find(|job| job["spec"]["suspend"] == true).expect("the Job of after");
    cluster.patch("Job", early["metadata"]["name"].as_str().unwrap(), json!({"spec": {"suspend": false}}));
    wait_after(&cluster, 1);
    eventually("it has succeeded", || {
        cluster.jobs("os").iter().filter(|job| job["status"]["succeeded"] == 1).count() == 2
    });
    never("upgrade ends", secs(2), || cluster.upgrades().running().is_empty());

    cluster.script(Script::any().container("after").image_is_missing());
    cluster.finish("n1");
    cluster.wait_message("os", &["after has yet to end", "ImagePullBackOff", "usher skip os n1"]);
    cluster.cli(&["skip", "os", "n1"]).succeeded();
    cluster.wait_complete("os", "v1");
}

#[test]
fn after_runs_on_a_node_that_was_cordoned_when_its_job_was_made_if_its_own_node_has_died() {
    let cluster = Cluster::with_nodes(2);
    start(&cluster);
    cluster.patch("Node", "n2", json!({"spec": {"unschedulable": true}}));
    mid_upgrade(&cluster, json!({}));
    cluster.patch("Node", "n2", json!({"spec": {"unschedulable": false}}));
    cluster.lose_node("n1");
    cluster.annotate("Node", "n1", "skip", "os");
    cluster.wait_complete("os", "v1");
    assert_eq!(Vec::from_iter(cluster.runs().iter().map(|run| &*run.host)), ["n1", "n1", "n2"]);
}

#[test]
fn a_revert_gets_past_a_version_whose_image_before_or_after_cannot_pull() {
    let cluster = Cluster::with_nodes(1);
    start(&cluster);
    ["before", "after"]
        .iter()
        .for_each(|step| cluster.script(Script::any().version("v2").container(step).image_is_missing()));
    cluster.script(Script::any().version("v3").container("after").image_is_missing());
    cluster.apply(plan("os").version("v2").spec(hooks("noout")));
    cluster.wait_message("os", &["running before", "ceph:v2"]);
    cluster.set_version("os", "v3");
    cluster.wait_message("os", &["after has yet to end", "ceph:v3"]);
    let abort = cluster.cli(&["abort", "os"]);
    assert!(abort.code == Some(1) && abort.stdout.contains("Still running `after`"), "{}", abort.stdout);
    cluster.cli(&["resume", "os"]).succeeded();

    cluster.set_version("os", "v1");
    cluster.wait_complete("os", "v1");
    let ran = Vec::from_iter(cluster.runs().iter().map(|run| format!("{} {}", run.container, run.version())));
    assert_eq!(ran, ["before v3", "upgrade v3", "after v1", "before v1", "upgrade v1", "after v1"]);
}

#[test]
fn a_skip_that_ends_a_slot_does_not_excuse_the_after_that_then_fails() {
    let cluster = Cluster::with_nodes(2);
    start(&cluster);
    cluster.script(Script::any().container("before").held().times(1));
    cluster.script(Script::any().container("after").fails(1, "no quorum").times(1));
    cluster.apply(plan("os").spec(hooks("noout")));
    let node = until("before runs", || cluster.runs().first().map(|run| run.node.clone()));
    cluster.annotate("Node", &node, "skip", "os");
    cluster.wait_message("os", &["no quorum", "no other node starts"]);
    cluster.assert_stays_at("os", 0);

    cluster.cli(&["skip", "os", &node]).succeeded();
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().len(), 1);
}

#[test]
fn a_pause_holds_the_reboot_which_then_comes_once_through_a_crash_and_a_lost_ledger() {
    let cluster = Cluster::with_nodes(2);
    let usher = start(&cluster);
    mid_upgrade(&cluster, json!({"reboot": {}}));
    cluster.cli(&["pause", "os"]).succeeded();
    cluster.release_all();
    cluster.wait_message("os", &["n1", "paused"]);
    cluster.wait_held_pod("os");
    never("it reboots while paused", secs(2), || !cluster.runs().container("reboot").is_empty());

    cluster.script(Script::any().container("reboot").held());
    cluster.annotate("Plan", "os", "paused", None);
    cluster.wait_message("os", &["n1 is rebooting", "new boot ID"]);
    eventually("it is asked for", || !cluster.runs().container("reboot").is_empty());
    usher.kill();
    cluster.delete("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"));
    cluster.power_off("n1");
    start(&cluster);
    wait_for_a_ledger(&cluster);
    never("it is uncordoned before it is back", secs(3), || cluster.cordoned().is_empty());

    cluster.boot("n1");
    cluster.wait_complete("os", "v1");
    assert_eq!(story(&cluster), ["before n1", "upgrade n1", "reboot n1", "after n1"]);
}

#[test]
fn a_node_that_is_not_back_in_time_fails_and_stops_the_next_until_it_comes_back() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    cluster.script(Script::any().container("reboot").held().times(1));
    cluster.apply(rebooting().spec(json!({"reboot": {"timeout": "8s"}})));
    cluster.wait_message("os", &["failed", "new boot ID within 8s"]);
    let node = cluster.runs()[0].node.clone();
    never("another reboot is asked for", secs(2), || cluster.runs().len() > 1);
    assert_eq!(cluster.cordoned(), [&*node]);

    cluster.patch("Plan", "os", json!({"spec": {"reboot": {"timeout": "1h"}}}));
    cluster.power_off(&node);
    cluster.boot(&node);
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.runs().container("reboot").sorted_nodes(), ["n1", "n2"]);
}

#[test]
fn a_gate_that_before_itself_closes_holds_neither_the_upgrade_nor_after() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    let health = |state: &str| {
        cluster.apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ceph", "labels": {"app": "ceph"}}, "data": {"health": state}}),
        );
    };
    health("ok");
    let check = format!(
        "{{name: ceph, objects: {{apiVersion: v1, kind: ConfigMap, namespace: {NAMESPACE}, selector: app=ceph}}, require: {{data.health: ok}}}}"
    );
    cluster.apply(policy("storage", &format!("{{stock: gate, config: {{delay: 0s, checks: [{check}]}}}}")));
    cluster.script(Script::any().container("before").held().times(1));
    cluster.apply(plan("os").annotate("requires", "storage").cordon().spec(hooks("noout")));
    eventually("before runs", || !cluster.runs().is_empty());
    health("warn");
    cluster.release_all();
    wait_after(&cluster, 1);
    cluster.wait_message("os", &["storage", "warn"]);
    cluster.assert_stays_at("os", 1);

    health("ok");
    cluster.wait_complete("os", "v1");
}
