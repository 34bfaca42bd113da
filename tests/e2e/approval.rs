//! docs/gates.md: nothing starts until a person has approved it.

use usher_tests::*;

const PAGE: &str = "gates";

#[test]
fn a_target_waits_for_its_approval_and_the_next_version_for_another() {
    let cluster = Cluster::with_nodes(2);
    manual(PAGE, "approval").follow(&cluster);
    cluster.usher();
    cluster.apply(plan("os"));
    for (version, before) in [("v1", 0), ("v2", 2)] {
        cluster.set_version("os", version);
        cluster.wait_message("os", &["sign-off", &format!("{version} needs approval"), "usher approve os"]);
        cluster.assert_stays_at("os", before);
        manual(PAGE, "Approve").follow(&cluster);
        cluster.wait_complete("os", version);
    }
    assert_eq!(cluster.upgrades().versions(), ["v1", "v1", "v2", "v2"]);
}

#[test]
fn an_approved_zone_is_upgraded_and_the_other_waits() {
    let cluster = Cluster::start();
    cluster.add_nodes([("a1", "a"), ("a2", "a"), ("b1", "b")].map(|(name, zone)| node(name).label("zone", zone)));
    manual(PAGE, "Approve zone by zone").follow(&cluster);
    cluster.usher();
    cluster.apply(plan("os").concurrency(3));
    cluster.wait_message("os", &["0/3 done", "needs approval for zone="]);
    manual(PAGE, "Approve one zone").follow(&cluster);
    cluster.wait_message("os", &["2/3 done", "needs approval for zone=b", "usher approve os b"]);
    assert_eq!(cluster.upgrades().sorted_nodes(), ["a1", "a2"]);
    cluster.cli(&["approve", "os", "b"]).succeeded();
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_scenario_approves_one_node_and_is_then_stuck_for_want_of_a_person() {
    let scenario = "
nodes: [{name: n1}, {name: n2}]
events: [{at: 1h, plan: os, annotations: {usher.upgrade.cattle.io/approve: $(LATEST_HASH)/n2}}]
expect: {outcome: stuck, order: [n2], waits: [v1 needs approval for each node]}";
    let each_node = manual(PAGE, "approval").replace("stock: approval", "{stock: approval, config: {each: node}}");
    assert_eq!(rehearse(&each_node, [plan("os").into()], scenario).waves(), [(60, 1)]);
}
