//! Nodes that are off, that die under a Job, and that take long to boot.

use usher_tests::*;

fn tolerant() -> PlanBuilder {
    plan("os").cordon().spec(json!({"tolerations": [{"operator": "Exists"}]}))
}

fn revive(cluster: &Cluster, node: &str) {
    cluster.boot(node);
    cluster.set_condition(node, "Ready", true);
}

#[test]
fn nodes_that_are_down_are_passed_over_and_named_and_upgraded_when_they_are_back() {
    let cluster = Cluster::with_nodes(4);
    cluster.usher();
    cluster.lose_node("n1");
    cluster.power_off("n2");
    cluster.set_condition("n2", "Ready", false);
    cluster.apply(tolerant());
    cluster.wait_message("os", &["2/4 done", "n1", "n2", "not Ready"]);
    assert_eq!((cluster.upgrades().sorted_nodes(), cluster.jobs("os").len()), (vec!["n3".into(), "n4".into()], 2));

    ["n1", "n2"].iter().for_each(|node| revive(&cluster, node));
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_node_that_was_dead_before_kubernetes_knew_is_never_cordoned_and_gives_its_slot_to_the_living() {
    for plan in [tolerant(), tolerant().prepare()] {
        let cluster = Cluster::with_nodes(1);
        cluster.usher();
        cluster.power_off("n1");
        cluster.apply(plan);
        eventually("its pod is made", || !cluster.list("Pod", NAMESPACE).is_empty());
        cluster.add_nodes([node("n2")]);
        never("it is cordoned", secs(1), || !cluster.cordoned().is_empty());

        cluster.lose_node("n1");
        cluster.wait_message("os", &["1/2 done", "n1"]);
        revive(&cluster, "n1");
        cluster.wait_complete("os", "v1");
        assert_eq!(cluster.upgrades().nodes(), ["n2", "n1"]);
    }
}

#[test]
fn a_node_that_dies_under_its_job_is_reported_at_once_and_a_skip_frees_its_slot_without_touching_the_pod() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    cluster.script(Script::any().held().times(1));
    cluster.apply(tolerant());
    let run = cluster.wait_upgrades("os", 1)[0].clone();
    // It is only cut off, and its container runs on.
    cluster.set_condition(&run.node, "Ready", false);
    let message = cluster.wait_message("os", &[&run.node, "has not been Ready since"]);
    assert!(message.contains("Ready since 20"), "it gives the date: {message}");
    assert!(message.contains(&format!("usher skip os {}", run.node)) && !message.contains("is upgrading"), "{message}");

    cluster.annotate("Node", &run.node, "skip", "os");
    cluster.wait_message("os", &["1/2 done", "1 skipped"]);
    assert!(cluster.upgrades()[0].is_running());
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert!(cluster.upgrades().len() == 2 && cluster.upgrades().iter().all(|run| !run.killed));
}

#[test]
fn an_upgrade_that_was_aborted_while_its_node_was_down_and_succeeds_after_all_is_not_run_again() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(tolerant());
    cluster.wait_upgrades("os", 1);
    cluster.set_condition("n1", "Ready", false);
    ["aborted", "paused"].iter().for_each(|key| cluster.annotate("Plan", "os", key, "true"));
    cluster.wait_message("os", &["n1 failed", "aborted"]);

    cluster.set_condition("n1", "Ready", true);
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert_eq!((cluster.upgrades().len(), cluster.cordoned().len()), (1, 0));
}

#[test]
fn a_boot_that_outlasts_the_deadline_is_retried_though_the_script_exited_with_1() {
    let cluster = Cluster::with_nodes(1);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "99").start();
    cluster.script(Script::any().fails(1, "rebooting").times(1));
    cluster.apply(tolerant().spec(json!({"jobActiveDeadlineSecs": 8})));
    cluster.wait_message("os", &["rebooting"]);
    cluster.power_off("n1");
    cluster.wait_message("os", &["n1 failed", "deadline"]);

    cluster.boot("n1");
    cluster.wait_complete("os", "v1");
    assert_eq!((cluster.upgrades().len(), cluster.cordoned().len()), (2, 0));
}

#[test]
fn a_node_that_keeps_booting_into_its_old_system_waits_for_a_person_after_three_attempts() {
    let cluster = Cluster::with_nodes(2);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::any().reboots(secs(1)));
    cluster.apply(tolerant());
    cluster.wait_message("os", &["attempt 3", "usher retry"]);
    cluster.assert_stays_at("os", 3);
    assert_eq!(cluster.upgrades().nodes(), [&*cluster.cordoned()[0]; 3]);
}
