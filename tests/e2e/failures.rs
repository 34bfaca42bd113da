//! What happens when a node's upgrade fails, and the ways on from there.

use usher_tests::*;

fn start(cluster: &Cluster, ttl_seconds: &str) -> Controller {
    let launch = cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0");
    launch.env("SYSTEM_UPGRADE_JOB_TTL_SECONDS_AFTER_FINISH", ttl_seconds).start()
}

fn request_on(cluster: &Cluster, node: &str, request: &str) -> Value {
    cluster.get("Node", node)["metadata"]["annotations"][format!("usher.upgrade.cattle.io/{request}")].take()
}

#[test]
fn a_failure_and_its_job_outlive_the_ttl_a_touch_of_the_plan_and_a_restart() {
    let cluster = Cluster::with_nodes(2);
    let usher = start(&cluster, "3");
    cluster.script(Script::any().fails(1, "no space left on device"));
    cluster.apply(plan("os").cordon());
    let failed = cluster.wait_upgrades("os", 1)[0].node.clone();
    let words = [&failed, "failed", "code 1", "no space left on device"];
    cluster.wait_message("os", &words);
    never("the Job expires", secs(5), || cluster.jobs("os").is_empty());

    cluster.patch("Plan", "os", json!({"metadata": {"labels": {"touched": "yes"}, "annotations": {"by": "gitops"}}}));
    cluster.assert_stays_at("os", 1);
    usher.kill();
    cluster.patch("Plan", "os", json!({"spec": {"postCompleteDelay": "1s"}}));
    start(&cluster, "3");
    eventually("the next controller has judged it", || cluster.status("os").0["observedGeneration"] == 2);
    cluster.assert_stays_at("os", 1);
    cluster.wait_message("os", &words);
    assert_eq!(cluster.cordoned(), [failed]);
}

#[test]
fn the_retry_annotation_deleting_the_job_and_editing_the_plan_each_give_one_more_attempt() {
    let cluster = Cluster::with_nodes(1);
    start(&cluster, "900");
    let attempt_fails = |attempt: usize| {
        cluster.wait_message("os", &["failed", &format!("attempt-{attempt}")]);
        cluster.assert_stays_at("os", attempt);
        cluster.script(Script::any().fails(1, &format!("attempt-{}", attempt + 1)));
    };
    cluster.script(Script::any().fails(1, "attempt-1"));
    cluster.apply(plan("os").cordon());
    attempt_fails(1);

    cluster.annotate("Node", "n1", "retry", "os");
    attempt_fails(2);
    assert_eq!(request_on(&cluster, "n1", "retry"), Value::Null);
    cluster.delete("Job", &cluster.upgrades()[1].job);
    attempt_fails(3);
    cluster.script(Script::any());
    cluster.patch("Plan", "os", json!({"spec": {"upgrade": {"args": ["--mended"]}}}));
    cluster.wait_complete("os", "v1");

    assert_eq!(cluster.upgrades()[3].args, ["--mended"]);
    assert!(cluster.upgrades().iter().all(|run| run.cordoned) && cluster.cordoned().is_empty());
}

#[test]
fn going_back_to_the_last_version_repairs_the_node_that_failed_and_no_other() {
    let cluster = Cluster::with_nodes(2);
    start(&cluster, "900");
    cluster.apply(plan("os").cordon());
    cluster.wait_complete("os", "v1");
    cluster.script(Script::any().version("v2").fails(1, "broken"));
    cluster.set_version("os", "v2");
    cluster.wait_message("os", &["broken"]);
    // A failure that does no harm does not erase the one that did.
    cluster.script(Script::any().version("v3").container("prepare").fails(1, "no mirror"));
    cluster.apply(plan("os").cordon().prepare().spec(json!({"version": "v3"})));
    cluster.wait_message("os", &["no mirror"]);

    cluster.set_version("os", "v1");
    cluster.wait_complete("os", "v1");
    let runs = cluster.upgrades();
    assert_eq!(runs.versions(), ["v1", "v1", "v2", "v1"]);
    assert_eq!((&runs[3].node, cluster.cordoned().len()), (&runs[2].node, 0));
}

#[test]
fn a_node_that_its_upgrade_deselects_stays_failed_and_one_that_a_person_deselects_afterwards_does_not() {
    let cluster = Cluster::start();
    cluster.add_nodes(["n1", "n2"].map(|name| node(name).label("os", "old")));
    start(&cluster, "900");
    cluster.script(Script::any().held().fails(1, "broken").times(1));
    cluster.apply(plan("os").select("os", "old").cordon());
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();
    cluster.label_node(&first, "os", "new");
    cluster.assert_stays_at("os", 1);
    cluster.release_all();
    cluster.wait_message("os", &[&first, "broken"]);
    cluster.assert_stays_at("os", 1);
    assert_eq!(cluster.cordoned(), [&*first]);

    cluster.script(Script::any().fails(1, "also broken"));
    cluster.script(Script::any().node(&first));
    cluster.annotate("Node", &first, "retry", "os");
    cluster.wait_message("os", &["also broken"]);
    let runs = cluster.upgrades();
    assert_eq!((runs.len(), &runs[1].node), (3, &first));
    cluster.label_node(&runs[2].node, "os", "other");
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.cordoned(), [""; 0]);
}

#[test]
fn a_failed_node_and_one_that_cannot_start_are_skipped_until_the_next_target_or_a_retry() {
    let cluster = Cluster::with_nodes(2);
    cluster.add_nodes([node("dead").taint("node.kubernetes.io/unreachable", "", "NoSchedule")]);
    start(&cluster, "900");
    cluster.script(Script::any().node("n1").fails(2, "broken").times(1));
    cluster.apply(plan("os").cordon());
    cluster.wait_message("os", &["n1", "broken"]);

    cluster.annotate("Node", "n1", "skip", "os");
    cluster.annotate("Node", "dead", "skip", "elsewhere,os");
    cluster.wait_complete("os", "v1");
    cluster.wait_message("os", &["2 skipped"]);
    assert_eq!((cluster.node_hash("n1", "os"), cluster.cordoned().len()), (None, 0));
    assert_eq!(
        (request_on(&cluster, "n1", "skip"), request_on(&cluster, "dead", "skip")),
        (Value::Null, json!("elsewhere"))
    );

    cluster.annotate("Node", "n1", "retry", "os");
    eventually("n1 is done", || cluster.node_hash("n1", "os").is_some());
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n1", "n2"]);
    cluster.set_version("os", "v2");
    cluster.wait_message("os", &["2/3", "dead"]);
}

#[test]
fn a_failure_before_upgrade_started_is_retried_after_the_jobs_ttl() {
    let cluster = Cluster::with_nodes(1);
    start(&cluster, "2");
    cluster.script(Script::any().container("prepare").fails(1, "mirror is down").times(1));
    cluster.apply(plan("os").prepare().cordon());
    cluster.wait_complete("os", "v1");
    let prepares = cluster.runs().container("prepare");
    assert_eq!((prepares.len(), cluster.upgrades().len()), (2, 1));
    assert!(prepares[1].started.duration_since(prepares[0].ended.unwrap()).as_secs() >= 2);

    cluster.script(Script::plan("pull").image_is_missing().times(1));
    cluster.apply(plan("pull").spec(json!({"jobActiveDeadlineSecs": 6})));
    eventually("the deadline has failed it", || {
        cluster.events("pull").iter().any(|it| it.contains("DeadlineExceeded"))
    });
    cluster.release_all();
    cluster.wait_complete("pull", "v1");
    assert_eq!(cluster.upgrades().plan("pull").len(), 1);
}

#[test]
fn an_upgrade_that_hangs_until_its_deadline_or_whose_job_is_deleted_is_not_run_again() {
    let cluster = Cluster::with_nodes(1);
    let usher = start(&cluster, "1");
    cluster.script(Script::any().held());
    cluster.apply(plan("hung").waive("one-per-node").spec(json!({"jobActiveDeadlineSecs": 10})));
    cluster.apply(plan("deleted").waive("one-per-node"));
    cluster.wait_upgrades("hung", 1);
    let job = cluster.wait_upgrades("deleted", 1)[0].job.clone();
    usher.kill();
    cluster.delete("Job", &job);
    eventually("no pod is left to tell what ran", || cluster.list("Pod", NAMESPACE).is_empty());

    start(&cluster, "1");
    cluster.wait_message("hung", &["n1", "failed", "DeadlineExceeded"]);
    cluster.wait_message("deleted", &["n1", "failed", "deleted"]);
    cluster.assert_stays_at("hung", 1);
    assert_eq!(cluster.upgrades().len(), 2);
}

#[test]
fn an_upgrade_that_reboots_its_node_is_finished_by_a_retry_and_no_other_node_starts_meanwhile() {
    for backoff_limit in ["2", "0"] {
        let cluster = Cluster::with_nodes(2);
        let launch = cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", backoff_limit);
        launch.env("SYSTEM_UPGRADE_JOB_TTL_SECONDS_AFTER_FINISH", "2").start();
        cluster.script(Script::any().reboots(secs(3)).times(1));
        cluster.apply(plan("os").cordon());
        cluster.wait_complete("os", "v1");

        let [rebooted, again, other] = &cluster.upgrades()[..] else { panic!("three runs") };
        assert!(rebooted.node == again.node && again.ended_before(other.started) && again.cordoned);
        assert_eq!(rebooted.job == again.job, backoff_limit != "0", "the Job retries if it may, and else usher");
    }
}

#[test]
fn the_failures_policy_retries_then_skips_then_stops() {
    let cluster = Cluster::with_nodes(4);
    start(&cluster, "900");
    manual("failures", "Retry, skip, stop").replace("5m", "1s").follow(&cluster);
    cluster.script(Script::any().fails(1, "broken"));
    cluster.apply(plan("os").annotate("requires", "failures"));

    cluster.wait_upgrades("os", 6);
    cluster.wait_message("os", &["1 skipped", "failed", "failures"]);
    cluster.assert_stays_at("os", 6);
    let nodes = cluster.upgrades().nodes();
    assert!(nodes[..3].iter().all(|node| *node == nodes[0]) && nodes[3..].iter().all(|node| *node == nodes[3]));
    assert_ne!(nodes[0], nodes[3]);
}
