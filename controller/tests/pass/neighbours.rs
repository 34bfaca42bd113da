//! A cluster may have a second usher in another namespace, as one with Rancher does.

use serde_json::json;
use usher::facts::JobState;
use usher::plan::names;

#[test]
fn the_cordon_the_marks_and_the_requests_of_another_usher_are_left_alone() {
    let mut fleet = crate::fleet(1, &[]);
    let open = json!({"slot": {
        "namespace": "cattle-system", "plan": "agent", "id": "0123", "target": {"version": "v1", "hash": "h"},
        "recipe": "r", "attempt": 1, "bootId": "b", "progress": "running",
    }});
    let mut node = fleet.facts.nodes.iter().next().unwrap().clone();
    node.unschedulable = true;
    let (mark, open) = (names::mark_annotation("agent"), open.to_string());
    node.set_annotations([(&*mark, &*open), (names::CORDON, "cattle-system/0123"), (names::RETRY, "agent")]);
    fleet.put_node(node.clone());

    fleet.put_plan("os", json!({"concurrency": 1, "cordon": true}));
    fleet.come_to_rest();
    let claims = fleet.facts.nodes.named(&node.name).unwrap().annotations.list(names::CORDON).count();
    assert_eq!((claims, fleet.ledger.as_ref().unwrap().slots.len()), (2, 1));
    assert_eq!(fleet.end_jobs(1, &JobState::Succeeded { at: fleet.now }), 1);
    fleet.come_to_rest();

    assert!(fleet.pass().reports[0].complete);
    let after = fleet.facts.nodes.named(&node.name).unwrap();
    assert!(after.unschedulable);
    assert_eq!((&after.annotations, after.mark(&mark)), (&node.annotations, node.mark(&mark)));
}
