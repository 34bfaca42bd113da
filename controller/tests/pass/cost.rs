//! What a pass costs, counted in fuel and calls.

use serde_json::json;
use usher::facts::{PodFacts, ProtectedPod};
use usher::rollout::Action;
use usher::simulate::world::Actor;

use crate::harness::{POLICIES, Rolling};

/// Of the pass that releases one node and admits the next, which is the dearest that one event causes.
fn hand_off(nodes: usize, rolling: Rolling) -> (u64, u64) {
    let mut fleet = crate::fleet(nodes, &POLICIES);
    fleet.start_fifty_plans(rolling);
    assert_eq!(fleet.slots().len(), nodes / 10);
    fleet.probe().passes.clear();
    fleet.end_containers(1, None);
    fleet.run_for(60 + crate::RELEASE_SECONDS);
    let pass = fleet.probe().passes.iter().find(|pass| pass.admits).expect("the next node is admitted");
    (pass.fuel, pass.calls)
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
fn starting_four_times_as_many_nodes_takes_about_four_times_the_fuel() {
    let fuel = |concurrency: usize| {
        let mut fleet = crate::fleet(500, &[("steps", "{stock: canary, config: {steps: [100%]}}")]);
        fleet.put_plan("os", json!({"concurrency": concurrency, "cordon": true}));
        fleet.run_for(30);
        assert_eq!(fleet.world().runs.len(), concurrency);
        fleet.probe().passes.iter().map(|pass| pass.fuel).sum::<u64>()
    };
    let (few, many) = (fuel(25), fuel(100));
    assert!(many <= 6 * few, "{few} fuel for 25 nodes, and {many} for 100");
}

#[test]
fn a_heartbeat_is_no_reason_for_a_pass_and_a_pass_at_rest_writes_nothing() {
    let mut fleet = crate::fleet(100, &[]);
    fleet.start_fifty_plans(Rolling::InTurn);
    let passes = fleet.simulation.passes();
    for node in Vec::from_iter(fleet.world().nodes.keys().cloned()) {
        fleet.world().edit_node(Actor::Kubernetes, &node, |_| {});
    }
    fleet.run_for(5);
    assert_eq!(fleet.simulation.passes(), passes);
    let pass = fleet.next_pass();
    assert!(!pass.writes_ledger && pass.actions.is_empty());
}

#[test]
fn what_is_kept_between_passes_changes_no_outcome() {
    let mut fleet = crate::fleet(50, &POLICIES[3..]);
    fleet.start_fifty_plans(Rolling::InTurn);
    fleet.probe().compares_uncached = true;
    for round in 0..24 {
        let node = fleet.world().nodes.keys().nth(round * 7 % 40).unwrap().clone();
        match round % 4 {
            0 => fleet.world().delete_node(&node),
            1 => fleet.add_node(100 + round, &format!("late-{round}")),
            2 => drop(fleet.end_containers(3, None)),
            _ => fleet.world().edit_node(Actor::Person, &node, |node| {
                node.labels = node.labels.with("zone", Some("zone-new")).with("pool", None);
            }),
        }
        fleet.next_pass();
        fleet.run_for(3);
    }
}

#[test]
fn budgets_that_block_all_but_one_of_five_thousand_nodes_cost_little_fuel_and_taints_go_out_a_few_at_a_time() {
    let mut fleet = crate::fleet(5_000, &[]);
    fleet.probe().edit_facts = Some(|facts| {
        let others = facts.nodes.iter().filter(|node| &*node.name != "node-4321");
        facts.protected_pods =
            others.map(|it| ProtectedPod { node: it.name.clone(), pod: PodFacts::default() }).collect();
    });
    fleet.probe().withholds = Some(|_| true);
    fleet.put_plan("os", json!({"concurrency": 1, "drain": {"avoidPending": true}}));
    fleet.run_for(1);
    assert_eq!(fleet.slots()[0]["node"], "node-4321");
    let pass = fleet.probe().passes.iter().find(|pass| pass.admits).unwrap();
    let patches = pass.actions.iter().filter(|action| matches!(action, Action::PatchNode(_))).count();
    assert!(pass.fuel <= 8_000_000 && (1..10).contains(&patches), "{} fuel and {patches} patches", pass.fuel);
}
