//! What a pass costs, counted in fuel and calls.

use usher::facts::{JobState, NodeFacts};
use usher::rollout::ChangeKind;

use crate::fleet::{Fleet, POLICIES, Rolling};

/// Of the pass that releases one node and admits the next, which is the dearest that one event causes.
fn hand_off(nodes: usize, rolling: Rolling) -> (u64, u64) {
    let mut fleet = crate::fleet(nodes, &POLICIES);
    fleet.busy(rolling);
    assert_eq!(fleet.ledger.as_ref().unwrap().slots.len(), nodes / 10);
    fleet.end_jobs(1, &JobState::Succeeded { at: fleet.now });
    fleet.come_to_rest();
    fleet.let_pass(61);
    loop {
        fleet.registry.take_usage();
        let outcome = fleet.pass();
        if outcome.changes.iter().any(|change| change.kind == ChangeKind::Admitted) {
            let usage = fleet.registry.take_usage();
            return (usage.iter().map(|it| it.fuel).sum(), usage.iter().map(|it| it.calls).sum());
        }
        assert!(fleet.carry_out(outcome), "the next node is admitted");
    }
}

#[test]
fn a_hand_off_takes_few_calls_and_fuel_that_grows_no_faster_than_the_fleet() {
    for (rolling, most_fuel, most_calls) in [(Rolling::SideBySide, 4_000_000, 30), (Rolling::InTurn, 22_000_000, 160)] {
        let ((small, _), (large, calls)) = (hand_off(250, rolling), hand_off(1000, rolling));
        let counted = format!("{rolling:?}: {small} fuel at 250 nodes, and {large} in {calls} calls at 1,000");
        assert!(large <= most_fuel && large <= 4 * small && calls <= most_calls, "{counted}");
    }
}

#[test]
fn a_heartbeat_is_no_reason_for_a_pass_and_a_pass_at_rest_writes_nothing() {
    let mut fleet = crate::fleet(100, &[]);
    fleet.busy(Rolling::InTurn);
    let nodes: Vec<NodeFacts> = fleet.facts.nodes.iter().cloned().collect();
    fleet.let_pass(10);
    assert!(nodes.into_iter().all(|node| !fleet.put_node(NodeFacts { resource_version: "next".into(), ..node })));
    let outcome = fleet.pass();
    assert!(outcome.ledger.is_none() && outcome.actions.is_empty());
}

#[test]
fn what_is_kept_between_passes_changes_no_outcome() {
    let mut fleet = crate::fleet(50, &POLICIES[3..]);
    fleet.busy(Rolling::InTurn);
    let disturb = |fleet: &mut Fleet, round: usize| {
        let mut node = fleet.facts.nodes.iter().nth(round * 7 % 40).unwrap().clone();
        match round % 4 {
            0 => drop(fleet.facts_mut().nodes.remove(&node.name)),
            1 => fleet.add_nodes([(100 + round, format!("late-{round}"))]),
            2 => drop(fleet.end_jobs(3, &JobState::Succeeded { at: fleet.now })),
            _ => {
                node.labels = node.labels.with("zone", Some("zone-new")).with("pool", None);
                fleet.put_node(node);
            }
        }
    };
    for round in 0..24 {
        disturb(&mut fleet, round);
        let kept = fleet.pass();
        let node_index = std::mem::take(&mut fleet.node_index);
        let afresh = fleet.pass();
        fleet.node_index = node_index;
        assert_eq!((&kept.ledger, &kept.reports), (&afresh.ledger, &afresh.reports), "in round {round}");
        fleet.carry_out(kept);
    }
}
