//! docs/commands.md: `usher pause --all` holds every Plan until `usher resume --all`.

use usher_tests::*;

use crate::commands::{ask, says};

const HOLD: [&str; 2] = ["all Plans are paused: incident 42", "usher resume --all"];

#[test]
fn it_holds_later_plans_too_and_outlasts_the_controller_its_ledger_and_a_new_install() {
    let cluster = Cluster::with_nodes(2);
    let controller = cluster.usher();
    cluster.apply(plan("done"));
    cluster.wait_complete("done", "v1");
    cluster.apply(plan("own").annotate("paused", "mine"));
    cluster.script(Script::plan("os").held());
    cluster.apply(plan("os"));
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();
    cluster.wait_message("os", &["upgrading"]);

    let section = manual("commands", "Pause everything");
    let said = cluster.shell(section.blocks("sh")[0]).succeeded();
    assert!(said.contains(&format!("os goes on upgrading {first}")), "{said}");
    for name in ["done", "own", "os"] {
        assert!(HOLD.iter().all(|part| cluster.message(name).contains(part)), "{}", cluster.message(name));
    }
    assert!(cluster.status("done").is("Complete"));
    cluster.release_all();
    cluster.wait_message("os", &["1/2 done"]);

    controller.kill();
    cluster.delete("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"));
    cluster.apply_file("deploy/rbac.yaml");
    let later = plan("later");
    crate::flux::reconcile(&cluster, &later);
    cluster.usher();
    cluster.wait_message("later", &HOLD);
    crate::flux::reconcile(&cluster, &later);
    says(&cluster, "resume os", 1, &["os was not paused by name, but is still held", "usher resume --all"]);
    says(&cluster, "rerun done n1", 1, &["only requested", "usher resume --all"]);
    says(&cluster, "status", 0, &["Note: all Plans are paused: incident 42"]);
    says(&cluster, "check --live", 0, &HOLD);
    assert_eq!(ask(&cluster, "why later").1["unblock"], json!(["run `usher resume --all`"]));
    let rehearsed = ask(&cluster, "simulate --live").1;
    assert!(rehearsed["runs"] == json!([]) && rehearsed.to_string().contains(HOLD[0]), "{rehearsed:#}");
    assert_eq!(cluster.upgrades().len(), 3);

    let said = cluster.shell(section.blocks("sh")[1]).succeeded();
    assert!(said.contains("A pause of its own still holds own"), "{said}");
    for name in ["os", "later"] {
        cluster.wait_complete(name, "v1");
    }
    cluster.wait_message("own", &["paused: mine", "usher resume own"]);
    assert!(cluster.upgrades().plan("own").is_empty());
    says(&cluster, "resume --all", 0, &["There was no pause of all Plans"]);
}

#[test]
fn it_gives_a_draining_node_back_and_other_policies_see_it() {
    let cluster = Cluster::with_nodes(2);
    cluster.workload("db", &["n2"]);
    cluster.disruption_budget("db", 1);
    cluster.apply(policy("turns", "{stock: one-at-a-time, config: {scope: node}}"));
    cluster.usher();
    cluster.apply(plan("os").concurrency(2).drain(json!({})).annotate("requires", "turns"));
    cluster.wait_message("os", &["1/2 done", "n2 is draining"]);
    says(&cluster, "pause --all", 0, &["All Plans in system-upgrade are paused"]);
    eventually("n2 is given back", || cluster.cordoned().is_empty());

    // A Plan that is on no node goes first on every node only while it is paused.
    cluster.apply(plan("later"));
    eventually("one-at-a-time takes os for paused", || {
        ask(&cluster, "why later n2").1["verdicts"].to_string().contains("os goes first on every node")
    });
}

#[test]
fn with_no_plan_it_needs_a_controller_and_bad_input_is_refused() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    says(&cluster, "pause --all -n default", 1, &["only requested", "no usher controller is running in default"]);
    says(&cluster, "pause --all -n nowhere", 2, &["give the controller's namespace"]);
    says(&cluster, "pause --all os", 2, &["cannot be used with"]);
    says(&cluster, "resume", 2, &["<PLAN>"]);
    says(&cluster, "policy install settle --name usher-pause", 2, &["keeps the name"]);
    for reason in ["first", "second"] {
        says(&cluster, &format!("pause --all --reason {reason}"), 0, &["also those created later"]);
    }
    cluster.apply(plan("os"));
    cluster.wait_message("os", &["held by standard: all Plans are paused: second"]);
    cluster.assert_stays_at("os", 0);
}
