//! Guards what makes usher light, by counting: requests for each node, passes for each heartbeat, writes at rest.

use jiff::Timestamp;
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
    assert_eq!((total(&writes, "jobs"), total(&writes, "nodes")), (3 * NODES, NODES), "{writes:?}");
    assert!(total(&writes, "configmaps") <= 2 * NODES + 8, "{writes:?}");
    assert!(total(&writes, "events") <= NODES + 8, "{writes:?}");
    assert_eq!(total(&reads, "list"), 0, "{reads:?}");
    assert!(total(&reads, "get") <= 3 * NODES, "{reads:?}");

    eventually("the last Event is written", || cluster.events("os").iter().any(|event| event.starts_with("Complete")));
    let at_rest = Timestamp::now();
    never("anything but the Lease is written", secs(5), || {
        cluster.heartbeat("n1");
        !cluster.audit_since(at_rest).writes().is_empty()
    });
}
