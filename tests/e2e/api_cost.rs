//! Guards what makes usher light, by counting: requests for each node, passes for each heartbeat, writes at rest.

use jiff::Timestamp;
use rustix::process::{Signal, kill_process};
use usher_tests::*;

const NODES: usize = 20;

fn total(counts: &std::collections::BTreeMap<String, usize>, kind: &str) -> usize {
    counts.iter().filter(|(request, _)| request.contains(kind)).map(|(_, count)| count).sum()
}

#[test]
fn a_node_costs_few_requests_and_at_rest_nothing_is_written() {
    let cluster = Cluster::start_with(Options { audit: true, ..Options::default() });
    cluster.add_nodes((1..=NODES).map(|number| node(&format!("n{number}"))));
    cluster.apply(policy("turns", "stock: one-at-a-time"));
    cluster.controller().arg("--leader-elect").start();
    cluster.apply(plan("waiting").concurrency(0).annotate("requires", "turns"));
    cluster.wait_message("waiting", &["concurrency"]);

    let began = Timestamp::now();
    cluster.apply(plan("os").concurrency(5));
    cluster.wait_complete("os", "v1");
    let ledger = || cluster.get("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"))["data"]["ledger.json"].to_string();
    eventually("every slot is cleared away", || !ledger().contains("nodeUid"));
    let audit = cluster.audit_since(began);
    let (writes, reads) = (audit.writes(), audit.reads());
    assert_eq!((total(&writes, "jobs"), total(&writes, "nodes")), (3 * NODES, 3 * NODES), "{writes:?}");
    assert!((NODES..NODES + 4).contains(&total(&writes, "pods")), "each pod's signal: {writes:?}");
    assert!(total(&writes, "configmaps") <= 3 * NODES + 8, "{writes:?}");
    assert!(total(&writes, "events") <= 3 * NODES + 8, "two about each node: {writes:?}");
    assert!(total(&reads, "list") <= 2 * NODES, "its pods and its Lease: {reads:?}");
    assert!(total(&reads, "get") <= 3 * NODES, "{reads:?}");

    eventually("the last Event is written", || cluster.events("os").iter().any(|event| event.starts_with("Complete")));
    eventually("the other Plan is told", || {
        !cluster.get("Plan", "waiting")["status"].to_string().contains("has the turn")
    });
    // The history is written up to seven seconds behind.
    eventually("the history has caught up", || cluster.audit_since(Timestamp::now() - secs(8)).writes().is_empty());
    let at_rest = Timestamp::now();
    never("anything but the Lease is written", secs(5), || {
        cluster.heartbeat("n1");
        !cluster.audit_since(at_rest).writes().is_empty()
    });
}

#[test]
fn heartbeats_cause_no_pass_and_only_the_pods_of_a_node_with_a_slot_are_read() {
    let cluster = Cluster::start_with(Options { audit: true, ..Options::default() });
    cluster.add_nodes([node("n1").label("wave", "first"), node("n2")]);
    cluster.workload("web", &["n1", "n2"]);
    let controller = cluster.controller().arg("--debug").start();
    cluster.apply(plan("os").select("wave", "first").drain(json!({})));
    cluster.wait_complete("os", "v1");

    let passes = || controller.log().lines().filter(|line| line.contains(" pass ")).count();
    let before = passes();
    for _ in 0..30 {
        cluster.heartbeat("n2");
        std::thread::sleep(millis(50));
    }
    // What is left of the rollout may cause a few.
    assert!(before > 0 && passes() <= before + 5, "{} passes after {before}", passes());

    let is_read = |event: &Value| event["objectRef"]["resource"] == "pods" && event["verb"] == "list";
    let lists = cluster.audit_log().into_iter().filter(is_read).map(|event| event["requestURI"].to_string());
    let of_others = Vec::from_iter(lists.filter(|address| !address.contains(&format!("/namespaces/{NAMESPACE}/"))));
    assert!(!of_others.is_empty() && of_others.iter().all(|it| it.contains("spec.nodeName%3Dn1")), "{of_others:?}");
}

#[test]
fn a_rollout_goes_on_while_a_compiler_stands_still() {
    // A custom section, so that no cache has this module.
    let module = [crate::policies::site_module(), vec![0, 17, 16], format!("{:016x}", rand::random::<u64>()).into()];
    let cluster = Cluster::with_nodes(3);
    let controller = cluster.usher();
    cluster.script(Script::plan("os").held());
    cluster.apply(plan("os"));
    cluster.wait_upgrades("os", 1);

    cluster.apply(module_policy("slow", "plans: [other]", &module.concat()));
    let compiler = controller.freeze_child();
    cluster.apply(plan("other").annotate("requires", "slow"));
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    cluster.wait_message("other", &["slow", "being loaded"]);
    kill_process(compiler, Signal::CONT).unwrap();
    cluster.wait_complete("other", "v1");
}
