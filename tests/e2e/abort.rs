//! docs/commands.md: `usher abort` and `usher skip` end a Job between two pods, and say what they did.

use usher_tests::*;

use crate::commands::{ask, says};

/// With the shipped backoff limit, under which a failing script runs again and again.
pub fn usher_as_shipped(cluster: &Cluster) -> Controller {
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "99").start()
}

pub fn wait_for_failed_pod(cluster: &Cluster, node: &str) {
    eventually("a pod has failed", || {
        cluster.upgrades().on(node).iter().any(|run| run.exit_code.is_some_and(|code| code != 0))
    });
}

#[test]
fn abort_gives_back_ends_and_spares_and_says_which() {
    let cluster = Cluster::with_nodes(3);
    cluster.workload("db", &["n1"]);
    cluster.disruption_budget("db", 1);
    usher_as_shipped(&cluster);
    cluster.script(Script::any().node("n2").fails(1, "no"));
    cluster.script(Script::any().node("n3").held());
    cluster.apply(plan("os").concurrency(3).drain(json!({})));
    wait_for_failed_pod(&cluster, "n2");
    eventually("each node has its slot", || {
        let slots = cluster.status("os").0["usher"]["slots"].to_string();
        slots.contains("draining") && slots.matches("upgrading").count() == 2 && cluster.upgrades().on("n3").len() == 1
    });

    let section = manual("commands", "Abort");
    let aborted = cluster.shell(section.blocks("sh")[0]);
    assert_eq!((aborted.code, &*aborted.stdout), (Some(1), section.blocks("text")[0]));
    assert_eq!(cluster.cordoned(), ["n2", "n3"]);
    let runs = cluster.upgrades().len();

    cluster.release_all();
    cluster.wait_message("os", &["1/3 done"]);
    let (code, again) = ask(&cluster, "abort os");
    assert_eq!((code, &again["stopped"], &again["nodes"]["n2"]), (0, &json!(true), &json!("failed")));
    assert!(cluster.upgrades().len() == runs && !cluster.upgrades().iter().any(|run| run.killed));

    cluster.script(Script::any());
    cluster.delete("PodDisruptionBudget", "default/keep-db");
    says(&cluster, "retry os", 1, &["only requested", "usher resume os"]);
    says(&cluster, "resume os", 0, &["no longer paused"]);
    cluster.wait_complete("os", "v1");
}

#[test]
fn abort_and_skip_end_the_job_of_a_dead_node() {
    let cluster = Cluster::with_nodes(2);
    usher_as_shipped(&cluster);
    cluster.script(Script::any().held());
    cluster.apply(plan("os").concurrency(2).cordon());
    cluster.wait_upgrades("os", 2);
    cluster.wait_message("os", &["n1 and n2 are upgrading"]);
    for node in ["n1", "n2"] {
        cluster.lose_node(node);
    }
    says(&cluster, "skip os n1", 0, &["os goes on without n1."]);
    says(&cluster, "abort os", 0, &["os is aborted", "Job ended, and the node left failed: n2"]);
    assert_eq!(cluster.cordoned(), ["n2"]);
}

#[test]
fn skip_ends_a_job_whose_pods_keep_failing_and_logs_passes_over_a_pod_that_only_waits() {
    let cluster = Cluster::with_nodes(2);
    usher_as_shipped(&cluster);
    cluster.script(Script::any().node("n1").fails(3, "no"));
    cluster.apply(plan("os").cordon());
    wait_for_failed_pod(&cluster, "n1");
    says(&cluster, "logs os n1", 1, &["upgrade of pod", "exit code 3"]);
    says(&cluster, "skip os n1", 0, &["os goes on without n1."]);
    assert!(!cluster.cordoned().contains(&"n1".to_owned()));
    says(&cluster, "wait os", 0, &["without 1 skipped node"]);
}
