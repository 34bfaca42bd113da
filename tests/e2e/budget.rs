//! docs/risk.md: one limit on the nodes that are down, for all Plans.

use std::collections::BTreeSet;

use usher_tests::*;

const PAGE: &str = "risk";

#[test]
fn two_plans_of_concurrency_five_take_one_node_at_a_time_while_another_is_not_ready() {
    let cluster = Cluster::start();
    cluster.add_nodes((1..=4).map(|number| node(&format!("n{number}")).label("pool", "app")).chain([node("dead")]));
    cluster.set_condition("dead", "Ready", false);
    manual(PAGE, "budget").follow(&cluster);
    cluster.usher();
    cluster.script(Script::any().held());
    for name in ["os", "k3s"] {
        cluster.apply(plan(name).select("pool", "app").concurrency(5).cordon());
    }
    for name in ["os", "k3s"] {
        cluster.wait_message(name, &["spare-capacity", "at most 2 nodes may be down", "dead (not Ready)"]);
    }
    cluster.script(Script::any().takes(millis(500)));
    cluster.release_all();
    eventually("both Plans are complete", || {
        assert!(cluster.cordoned().len() <= 1);
        ["os", "k3s"].iter().all(|name| cluster.status(name).is("Complete"))
    });

    let runs = cluster.upgrades();
    assert_eq!(runs.len(), 8);
    for run in runs.iter() {
        let beside = runs.filter(|other| other.started <= run.started && !other.ended_before(run.started));
        assert_eq!(BTreeSet::from_iter(beside.nodes()), [run.node.clone()].into());
    }
}

#[test]
fn each_zone_has_a_quarter_of_its_nodes_down() {
    let scenario = "
nodes:
  - {name: a, count: 8, labels: {topology.kubernetes.io/zone: a}}
  - {name: b, count: 4, labels: {topology.kubernetes.io/zone: b}}
expect: {maxAtOnce: 3}";
    let played = rehearse(&manual(PAGE, "Give each zone its own"), [plan("os").concurrency(12).into()], scenario);
    assert_eq!(played.waves(), [(0, 3), (1, 3), (2, 3), (3, 3)]);
}

#[test]
fn no_server_starts_while_one_of_three_is_down() {
    let scenario = "
nodes:
  - {name: server, count: 2, labels: {node-role.kubernetes.io/etcd: 'true', upgrade: 'yes'}}
  - {name: dead, ready: false, labels: {node-role.kubernetes.io/etcd: 'true'}}
events: [{at: 1h, node: dead, ready: true}]
expect: {waits: ['at most 1 of 3 etcd nodes may be down']}";
    let plan = plan("os").select("upgrade", "yes").concurrency(2);
    let played = rehearse(&manual(PAGE, "budget"), [plan.into()], scenario);
    assert_eq!(played.waves(), [(60, 1), (62, 1)]);
}
