//! docs/risk.md: a rollout widens in steps, and stops when an upgraded node falls ill.

use usher_tests::*;

const PAGE: &str = "risk";

/// Ten nodes, of which `n1` is the chosen one. Each Job takes a minute.
fn ramp(more: &str, policies: &[Value]) -> Rehearsal {
    let nodes = "nodes: [{name: n1, labels: {canary: 'true', zone: b}}, {name: w, count: 9, labels: {zone: a}}]";
    let objects = policies.iter().cloned().map(Objects::from).chain([plan("os").concurrency(10).into()]);
    rehearse(&manual(PAGE, "canary"), objects, &format!("{nodes}\n{more}"))
}

#[test]
fn ten_nodes_run_as_one_then_four_then_five_with_ten_minutes_between() {
    let played = ramp("expect: {runs: 10}", &[]);
    assert_eq!(played.waves(), [(0, 1), (11, 4), (22, 5)]);
    assert_eq!(played.starts()[0].0, "n1");
}

#[test]
fn the_rollout_stops_if_the_first_node_turns_not_ready() {
    let expect = "expect: {outcome: stuck, runs: 1, waits: [n1 is not Ready after the upgrade]}";
    ramp(&format!("events: [{{at: 5m, node: n1, ready: false}}]\n{expect}"), &[]);
}

#[test]
fn it_soaks_again_and_goes_on_when_the_node_recovers() {
    let played = ramp("events: [{at: 5m, node: n1, ready: false}, {at: 1h, node: n1, ready: true}]", &[]);
    assert_eq!(played.waves(), [(0, 1), (70, 4), (81, 5)]);
}

#[test]
fn a_restart_of_the_controller_keeps_the_step_and_starts_its_soak_again() {
    assert_eq!(ramp("events: [{at: 15m, controllerDown: 1m}]", &[]).waves(), [(0, 1), (11, 4), (26, 5)]);
}

#[test]
fn chosen_nodes_that_lanes_would_take_last_are_reported_as_a_deadlock() {
    let lanes = policy("zones", "{stock: lanes, config: {groupLabel: zone}}");
    let played = ramp("expect: {outcome: stuck, runs: 0}", &[lanes]);
    let message = played.0["plans"][0]["message"].as_str().unwrap();
    assert!(["deadlock", "ramp: n1 must go first", "zones"].iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_person_goes_on_without_an_unhealthy_node() {
    let cluster = Cluster::with_nodes(3);
    cluster.label_node("n1", "canary", "true");
    manual(PAGE, "canary").follow(&cluster);
    cluster.usher();
    cluster.apply(plan("os").concurrency(3));
    cluster.wait_message("os", &["1/3 done", "step 1 (1 node) is soaking"]);
    cluster.set_condition("n1", "Ready", false);
    cluster.wait_message("os", &["n1 is not Ready after the upgrade"]);

    manual(PAGE, "When an upgraded node turns unhealthy").follow(&cluster);
    cluster.wait_message("os", &["1/2 done", "step 1 (1 node) is soaking"]);
    assert_eq!(cluster.upgrades().len(), 2);
}
