//! Faults that people have met with other upgrade tools: cordons, things that vanish, edits, names and silence.

use usher_tests::*;

const NONE: [&str; 0] = [];

fn held_on_first_node(cluster: &Cluster, plan: PlanBuilder) -> String {
    cluster.script(Script::any().held());
    cluster.apply(plan);
    cluster.wait_upgrades("os", 1)[0].node.clone()
}

#[test]
fn only_ushers_own_cordon_is_lifted_and_only_when_the_last_plan_is_through_with_it() {
    let cluster = Cluster::with_nodes(2);
    cluster.kubectl(&["cordon", "n1"]).succeeded();
    cluster.usher();
    cluster.script(Script::plan("slow").held());
    cluster.apply(plan("slow").cordon().concurrency(2));
    cluster.wait_upgrades("slow", 2);
    cluster.apply(plan("quick").drain(json!({})).concurrency(2).waive("one-per-node"));

    cluster.wait_complete("quick", "v1");
    assert_eq!(cluster.cordoned(), ["n1", "n2"]);
    cluster.release_all();
    cluster.wait_complete("slow", "v1");
    assert_eq!(cluster.cordoned(), ["n1"]);
    assert!(cluster.upgrades().iter().all(|run| run.cordoned));
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n1", "n2", "n2"]);
}

#[test]
fn a_deleted_plans_job_ends_by_itself_and_then_the_cordon_is_lifted_also_across_a_restart() {
    let cluster = Cluster::with_nodes(2);
    let usher = cluster.usher();
    let node = held_on_first_node(&cluster, plan("os").cordon());
    cluster.kubectl(&["delete", "plan", "os", "--cascade=foreground"]).succeeded();
    usher.kill();
    cluster.controller().arg("--debug").start().wait_log(&["pass", "took"]);
    never("the Job is disturbed", secs(4), || cluster.upgrades().running().is_empty() || cluster.cordoned().is_empty());

    cluster.release_all();
    eventually("the cordon is lifted", || cluster.cordoned().is_empty());
    let [run] = &cluster.upgrades()[..] else { panic!("the other node is left alone") };
    assert_eq!((run.exit_code, run.killed), (Some(0), false));
    eventually("the healthy node is labelled", || cluster.node_hash(&node, "os").as_deref() == Some(run.hash()));
}

#[test]
fn a_plan_deleted_in_mid_drain_or_after_a_failure_leaves_no_cordon_and_no_waiting_job() {
    let cluster = Cluster::with_nodes(2);
    cluster.workload("db", &["n1"]);
    cluster.disruption_budget("db", 1);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::plan("bad").fails(1, "no"));
    cluster.apply(plan("stuck").select("kubernetes.io/hostname", "n1").drain(json!({})));
    cluster.apply(plan("bad").select("kubernetes.io/hostname", "n2").cordon());
    cluster.wait_message("stuck", &["keep-db"]);
    cluster.wait_message("bad", &["failed"]);
    assert_eq!(cluster.cordoned(), ["n1", "n2"]);

    cluster.delete("Plan", "stuck");
    cluster.delete("Plan", "bad");
    eventually("nothing is left", || cluster.cordoned().is_empty() && cluster.jobs("stuck").is_empty());
    assert_eq!((cluster.upgrades().plans(), cluster.stops().len()), (vec!["bad".to_owned()], 0));
}

#[test]
fn a_node_deleted_in_mid_upgrade_frees_its_slot_and_its_job_does_not_run_on_a_namesake() {
    let cluster = Cluster::with_nodes(3);
    cluster.usher();
    let gone = held_on_first_node(&cluster, plan("os").cordon());
    cluster.script(Script::any());
    cluster.power_off(&gone);
    cluster.delete("Node", &gone);
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n2", "n3"]);

    let first = cluster.upgrades()[0].clone();
    let _ = cluster.kubectl(&["delete", "pod", &first.pod, "--force", "--ignore-not-found"]);
    eventually("its Job is gone", || !cluster.exists("Job", &first.job));
    cluster.add_nodes([node(&gone)]);
    eventually("the new node is done", || cluster.node_hash(&gone, "os").is_some());
    assert_eq!(cluster.upgrades().on(&gone).len(), 2);
    assert_eq!(cluster.cordoned(), NONE);
}

#[test]
fn a_node_that_its_upgrade_deselects_is_finished_and_uncordoned() {
    let cluster = Cluster::start();
    cluster.add_nodes([node("n1").label("os", "old")]);
    cluster.usher();
    held_on_first_node(&cluster, plan("os").select("os", "old").cordon());
    cluster.label_node("n1", "os", "new");
    never("the slot is cut short", secs(3), || cluster.cordoned().is_empty() || cluster.status("os").is("Complete"));

    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.cordoned(), NONE);
    assert_eq!(cluster.node_hash("n1", "os").as_deref(), Some(cluster.status("os").hash()));
}

#[test]
fn a_version_edited_in_mid_job_runs_after_that_job_and_going_back_runs_the_first_again() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    held_on_first_node(&cluster, plan("os").concurrency(5));
    cluster.set_version("os", "v2");
    eventually("the edit is seen", || cluster.status("os").version() == "v2");
    cluster.assert_stays_at("os", 1);
    cluster.release_all();
    cluster.wait_complete("os", "v2");
    cluster.set_version("os", "v1");
    cluster.wait_complete("os", "v1");

    let runs = cluster.upgrades();
    assert_eq!(runs.versions(), ["v1", "v2", "v1"]);
    assert_eq!(runs.most_at_once(), 1);
    assert!(runs.iter().all(|run| run.exit_code == Some(0) && !run.killed));
}

#[test]
fn a_job_that_has_not_started_is_rebuilt_at_once_when_its_plan_is_edited() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.script(Script::any().version("v1").image_is_missing());
    cluster.apply(plan("os").cordon());
    cluster.wait_message("os", &["n1", "ImagePullBackOff"]);

    cluster.set_version("os", "v2");
    cluster.wait_complete("os", "v2");
    assert_eq!(cluster.upgrades().versions(), ["v2"]);
    assert_eq!((cluster.jobs("os").len(), cluster.cordoned().len()), (1, 0));
}

#[test]
fn any_legal_name_of_a_node_a_plan_a_secret_or_a_version_works() {
    let long_node = format!("{}.{}.example.org", "a".repeat(60), "b".repeat(60));
    let long_plan = format!("os.{}", "p".repeat(200));
    let secret = format!("keys.{}", "s".repeat(200));
    let cluster = Cluster::start();
    let with_hostname = |name: &str, hostname| node(name).label("kubernetes.io/hostname", hostname);
    cluster.add_nodes([with_hostname("web.example.org", "web"), with_hostname(&long_node, "long")]);
    cluster.add_nodes([node("10.0.0.1"), node("10.0.0.2")]);
    cluster.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret, "namespace": NAMESPACE}}));
    cluster.usher();
    let version = format!("v1.30.0+k3s1_{}", "x".repeat(80));
    let secrets = json!({"secrets": [{"name": secret, "path": "/keys"}]});
    cluster.apply(plan(&long_plan).version(&version).concurrency(4).cordon().spec(secrets));

    cluster.wait_complete(&long_plan, &version.replace('+', "-"));
    assert_eq!(cluster.upgrades().sorted_nodes(), ["10.0.0.1", "10.0.0.2", &long_node, "web.example.org"]);
    assert_eq!(cluster.cordoned(), NONE);
}

#[test]
fn a_node_that_the_job_cannot_run_on_is_not_cordoned_and_the_status_names_the_cause() {
    let cluster = Cluster::start();
    cluster.add_nodes([node("n1").taint("CriticalAddonsOnly", "true", "NoExecute")]);
    cluster.usher();
    let needy = json!({"envFrom": [{"secretRef": {"name": "token"}}]});
    cluster.apply(
        plan("os").cordon().spec(json!({"concurrency": null, "serviceAccountName": "nobody", "upgrade": needy})),
    );
    let is_held_by = |cause: &str| {
        cluster.wait_message("os", &[cause]);
        assert_eq!((cluster.cordoned().len(), cluster.upgrades().len()), (0, 0), "while held by {cause}");
    };
    let edit = |spec: Value| cluster.patch("Plan", "os", json!({"spec": spec}));

    is_held_by("concurrency");
    assert_eq!(cluster.status("os").applying(), NONE);
    edit(json!({"concurrency": 1}));
    is_held_by("token");
    cluster.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token", "namespace": NAMESPACE}}));
    is_held_by("CriticalAddonsOnly");
    edit(json!({"tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}]}));
    is_held_by("nobody");
    edit(json!({"serviceAccountName": "system-upgrade"}));
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().nodes(), ["n1"]);
}

#[test]
fn a_one_node_cluster_drains_around_the_controller_and_rides_out_its_api_server() {
    let cluster = Cluster::with_nodes(1);
    cluster.workload("web", &["n1"]);
    cluster.pod("usher", "n1", json!({"metadata": {"labels": {"upgrade.cattle.io/controller": CONTROLLER_NAME}}}));
    let usher = cluster.controller().arg("--leader-elect").start();
    held_on_first_node(&cluster, plan("os").drain(json!({"force": true})));
    assert_eq!(cluster.pods_on("n1"), ["usher"]);

    cluster.stop_api_server();
    cluster.release_all();
    never("the controller gives up", secs(3), || !usher.is_running());
    cluster.restart_api_server();
    cluster.wait_complete("os", "v1");
    assert_eq!((cluster.upgrades().len(), cluster.cordoned().len()), (1, 0));
}

#[test]
fn a_status_that_is_stale_or_has_no_hash_causes_no_job() {
    let cluster = Cluster::with_nodes(1);
    let usher = cluster.usher();
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");
    usher.kill();
    cluster.label_node("n1", "plan.upgrade.cattle.io/os", None);
    cluster.set_version("os", "v2");
    cluster.apply(plan("new").version("v3"));

    cluster.usher();
    cluster.wait_complete("os", "v2");
    cluster.wait_complete("new", "v3");
    assert_eq!(cluster.upgrades().plan("os").versions(), ["v1", "v2"]);
    assert_eq!(cluster.upgrades().plan("new")[0].hash(), cluster.status("new").hash());
    assert_eq!(cluster.list("Job", NAMESPACE).len(), 3);
}

#[test]
fn a_plan_may_select_on_its_own_label_and_labels_of_no_plan_are_left_alone() {
    const OWN: &str = "plan.upgrade.cattle.io/os";
    let cluster = Cluster::start();
    cluster.add_nodes([node("in").label(OWN, "enabled"), node("out").label("plan.upgrade.cattle.io/other", "x")]);
    cluster.usher();
    let opted_in = json!({"nodeSelector": {"matchExpressions": [{"key": OWN, "operator": "Exists"}]}});
    cluster.apply(plan("os").spec(opted_in));
    cluster.wait_complete("os", "v1");

    cluster.cli(&["rerun", "os"]).succeeded();
    cluster.cli(&["wait", "os"]).succeeded();
    assert_eq!(cluster.upgrades().nodes(), ["in", "in"]);
    assert_eq!(cluster.node_hash("in", "os").as_deref(), Some(cluster.status("os").hash()));
    assert_eq!((cluster.node_hash("out", "os"), cluster.node_hash("out", "other")), (None, Some("x".into())));
}

#[test]
fn a_week_long_delay_outlives_the_job_a_restart_and_the_ledger() {
    let cluster = Cluster::with_nodes(2);
    let start = || cluster.controller().env("SYSTEM_UPGRADE_JOB_TTL_SECONDS_AFTER_FINISH", "1").start();
    let usher = start();
    cluster.apply(plan("os").cordon().spec(json!({"postCompleteDelay": "168h"})));
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();
    eventually("the Job has expired", || cluster.jobs("os").is_empty());
    let waiting = cluster.wait_message("os", &[&first, "postCompleteDelay"]);

    usher.kill();
    cluster.delete("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"));
    start();
    eventually("the ledger is rebuilt", || cluster.exists("ConfigMap", &format!("{CONTROLLER_NAME}-ledger")));
    cluster.assert_stays_at("os", 1);
    assert_eq!(cluster.message("os"), waiting);
    assert_eq!((cluster.node_hash(&first, "os"), cluster.cordoned().len()), (None, 0));

    cluster.patch("Plan", "os", json!({"spec": {"postCompleteDelay": "1s"}}));
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n2"]);
}
