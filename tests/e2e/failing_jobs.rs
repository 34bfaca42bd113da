//! A Job whose pods keep failing under a high backoff limit, and what ends it.

use usher_tests::*;

fn failing(cluster: &Cluster) -> Run {
    cluster.script(Script::any().version("v2").fails(3, "no such package"));
    cluster.apply(plan("os").version("v2").cordon());
    cluster.wait_message(
        "os",
        &["1 pod of its Job has failed", "code 3", "no such package", "usher skip os", "usher abort os"],
    );
    cluster.upgrades().version("v2")[0].clone()
}

fn start(cluster: &Cluster) -> Controller {
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "99").start()
}

fn wait_until_ended(cluster: &Cluster, job: &str) {
    eventually("the Job has ended", || {
        let job = cluster.get("Job", job);
        job["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(|it| it["type"] == "Failed"))
    });
}

#[test]
fn each_failed_pod_is_counted_at_once_and_a_skip_ends_the_job_and_keeps_its_log() {
    let cluster = Cluster::with_nodes(2);
    start(&cluster);
    let run = failing(&cluster);
    let event = format!("PodFailed: A pod has failed on {}: upgrade exited with code 3: no such package", run.node);
    eventually("there is an Event", || cluster.events("os").contains(&event));
    cluster.wait_message("os", &["2 pods of its Job have failed"]);

    cluster.script(Script::any().node(if run.node == "n1" { "n2" } else { "n1" }));
    cluster.annotate("Node", &run.node, "skip", "os");
    cluster.wait_complete("os", "v2");
    wait_until_ended(&cluster, &run.job);
    assert!(cluster.exists("Pod", &run.pod) && cluster.cordoned().is_empty());
    assert_eq!(cluster.events("os").iter().filter(|event| event.starts_with("PodFailed")).count(), 1);
}

#[test]
fn after_a_revert_no_further_pod_runs_the_withdrawn_script_though_the_controller_is_away() {
    let cluster = Cluster::with_nodes(2);
    let usher = start(&cluster);
    cluster.apply(plan("os").cordon());
    cluster.wait_complete("os", "v1");
    let run = failing(&cluster);
    usher.kill();
    let failures = cluster.upgrades().version("v2").len();
    cluster.set_version("os", "v1");
    cluster.wait_held_pod("os");

    start(&cluster);
    cluster.wait_complete("os", "v1");
    wait_until_ended(&cluster, &run.job);
    let runs = cluster.upgrades();
    assert_eq!((runs.version("v2").len(), runs.version("v1").on(&run.node).len()), (failures, 2));
}

#[test]
fn an_abort_lets_a_running_upgrade_end_starts_no_other_pod_and_gives_back_a_node_that_has_not_started() {
    let cluster = Cluster::with_nodes(2);
    start(&cluster);
    cluster.workload("web", &["n2"]);
    cluster.disruption_budget("web", 1);
    cluster.script(Script::any().held().fails(1, "broken"));
    cluster.apply(plan("os").concurrency(2).drain(json!({})));
    let run = cluster.wait_upgrades("os", 1)[0].clone();
    cluster.wait_message("os", &["keep-web"]);

    cluster.annotate("Plan", "os", "aborted", "true");
    cluster.annotate("Plan", "os", "paused", "");
    cluster.wait_message("os", &["aborted", "ends with the pod that is running"]);
    eventually("n2 is given back", || cluster.cordoned() == ["n1"]);
    assert!(cluster.upgrades()[0].is_running());

    cluster.release_all();
    cluster.wait_message("os", &["n1 failed", "broken", "aborted"]);
    wait_until_ended(&cluster, &run.job);
    assert_eq!(
        (cluster.upgrades().len(), cluster.upgrades()[0].killed, cluster.cordoned()),
        (1, false, vec!["n1".into()])
    );
}

#[test]
fn a_pause_of_everything_holds_its_next_pod_and_a_node_that_was_skipped_is_repaired_by_a_revert() {
    let cluster = Cluster::with_nodes(1);
    start(&cluster);
    cluster.apply(plan("os").cordon());
    cluster.wait_complete("os", "v1");
    failing(&cluster);
    cluster.cli(&["pause", "--all"]).succeeded();
    cluster.wait_held_pod("os");
    cluster.assert_stays_at("os", cluster.upgrades().len());
    cluster.wait_held_pod("os");

    cluster.cli(&["skip", "os", "n1"]).succeeded();
    cluster.cli(&["resume", "--all"]).succeeded();
    cluster.set_version("os", "v1");
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().version("v1").len(), 2);
}
