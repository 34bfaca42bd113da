//! A cluster may have a second usher in another namespace, as one with Rancher does.

use serde_json::json;
use usher::facts::NodeFacts;
use usher::plan::names;
use usher::simulate::world::Actor;

use crate::harness::Harness;

/// With its marks parsed, as the controller reads it.
fn only_node(fleet: &Harness) -> NodeFacts {
    let stored = &fleet.simulation.world.nodes["node-0000"].object;
    let mut node = (**stored).clone();
    node.set_annotations(stored.annotations.iter());
    node
}

#[test]
fn the_cordon_the_marks_and_the_requests_of_another_usher_are_left_alone() {
    let mut fleet = crate::fleet(1, &[]);
    let open = json!({"slot": {
        "namespace": "cattle-system", "plan": "agent", "id": "0123", "target": {"version": "v1", "hash": "h"},
        "recipe": "r", "attempt": 1, "bootId": "b", "progress": "running",
    }});
    let (mark, open) = (names::mark_annotation("agent"), open.to_string());
    let annotations = [(&*mark, &*open), (names::CORDON, "cattle-system/0123"), (names::RETRY, "agent")];
    fleet.world().edit_node(Actor::Person, "node-0000", |node| {
        (node.unschedulable, node.annotations) = (true, annotations.into_iter().collect());
    });
    let node = only_node(&fleet);

    fleet.put_plan("os", json!({"concurrency": 1, "cordon": true}));
    fleet.run_for(1);
    let claims = only_node(&fleet).annotations.list(names::CORDON).count();
    assert_eq!((claims, fleet.slots().len()), (2, 1));
    assert_eq!(fleet.end_containers(1, None), 1);
    fleet.run_for(crate::RELEASE_SECONDS);

    assert!(fleet.reports[0].complete);
    let after = only_node(&fleet);
    assert!(after.unschedulable);
    assert_eq!((&after.annotations, after.mark(&mark)), (&node.annotations, node.mark(&mark)));
}
