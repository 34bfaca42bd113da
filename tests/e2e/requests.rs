//! A command that changes something exits with 0 only once it has seen the effect.

use usher_tests::*;

use crate::commands::{ask, says};

#[test]
fn without_a_controller_every_command_says_that_it_has_only_asked() {
    let cluster = Cluster::with_nodes(3);
    cluster.apply(policy("ramp", "{stock: finish-first}"));
    let controller = cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::plan("os").fails(1, "no"));
    for name in ["os", "done", "other"] {
        cluster.apply(plan(name).concurrency(3).waive("one-per-node"));
    }
    cluster.wait_message("os", &["3 failed"]);
    cluster.wait_complete("done", "v1");
    cluster.wait_complete("other", "v1");
    cluster.apply(plan("held").annotate("paused", "for now"));
    cluster.apply(plan("idle").concurrency(0));
    says(&cluster, "policy install settle --name calm --plans none", 0, &["calm is loaded"]);
    cluster.wait_message("held", &["paused"]);
    cluster.wait_message("idle", &["concurrency"]);
    controller.terminate();

    std::thread::scope(|scope| {
        for line in [
            "skip os n1",
            "retry os n2",
            "rerun done",
            "pause done",
            "pause --all",
            "abort other",
            "approve idle",
            "policy remove ramp",
            "policy install settle --name calm --plans none",
        ] {
            scope.spawn(|| says(&cluster, line, 1, &["no usher controller is running"]));
        }
    });
    cluster.delete("ConfigMap", "usher-pause");
    says(&cluster, "resume held", 1, &["only requested", "no usher controller is running"]);

    cluster.script(Script::any());
    cluster.usher();
    cluster.wait_message("os", &["1/3 done", "1 failed", "1 skipped"]);
}

#[test]
fn a_retry_that_a_policy_holds_is_only_requested_and_names_the_hold() {
    let cluster = Cluster::with_nodes(2);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::any().fails(1, "no"));
    cluster.apply(plan("os").concurrency(2));
    cluster.wait_message("os", &["2 failed"]);
    cluster.wait_marked_failed("os", "n1");
    cluster.script(Script::any());
    says(&cluster, "retry os n1", 0, &["os is trying again on n1"]);
    cluster.wait_message("os", &["1/2 done"]);

    says(&cluster, "policy install approval", 0, &["approval is loaded"]);
    let (code, answer) = ask(&cluster, "retry os");
    assert_eq!((code, &answer["nodes"], &answer["requested"][0]["node"]), (1, &json!(["n2"]), &json!("n2")));
    assert!(answer["requested"][0]["reason"].as_str().unwrap().contains("needs approval"), "{answer}");
    says(&cluster, "approve os", 0, &["v1 of os is approved"]);
    says(&cluster, "wait os", 0, &["os is complete at v1."]);
}

#[test]
fn a_skip_waits_for_a_running_upgrade_and_says_so() {
    let cluster = Cluster::with_nodes(2);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::any().held().fails(1, "no"));
    cluster.apply(plan("os").cordon());
    let running = cluster.wait_upgrades("os", 1)[0].node.clone();
    let pending = if running == "n1" { "n2" } else { "n1" };
    let (met, held) = (format!("os goes on without {pending}."), format!("The skip of {running} is only requested"));
    says(&cluster, "skip os n1 n2", 1, &[&met, &held, "it takes effect when that pod ends"]);
    assert!(cluster.upgrades()[0].is_running());
    cluster.release_all();
    says(&cluster, "wait os", 0, &["without 2 skipped nodes"]);
}

#[test]
fn the_skip_of_a_node_that_still_holds_a_slot_for_the_last_version_covers_the_new_one() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));
    cluster.wait_upgrades("os", 1);
    cluster.set_condition("n1", "Ready", false);
    cluster.release_all();
    cluster.wait_message("os", &["n1 is settling"]);
    cluster.set_version("os", "v2");
    says(&cluster, "skip os n1", 0, &["os goes on without n1."]);
    says(&cluster, "wait os --timeout 1m", 0, &["complete at v2, without 1 skipped node"]);
}

#[test]
fn a_pause_is_no_abort_though_an_earlier_abort_was_ended_by_hand() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.apply(plan("os").concurrency(0));
    let annotations = || cluster.get("Plan", "os")["metadata"]["annotations"].to_string();
    says(&cluster, "abort os", 0, &["os is aborted"]);
    says(&cluster, "pause os", 0, &["os is paused"]);
    assert!(annotations().contains("/aborted"));
    says(&cluster, "resume os", 0, &["os is no longer paused"]);
    assert!(!annotations().contains("/paused"));
    assert!(!annotations().contains("/aborted"));

    says(&cluster, "abort os", 0, &[]);
    cluster.annotate("Plan", "os", "paused", None);
    says(&cluster, "pause os", 0, &[]);
    assert!(!annotations().contains("/aborted"));
}
