//! Which nodes a policy can make done with no Job.

use std::sync::Arc;

use serde_json::{Value, json};
use usher::facts::NodeFacts;
use usher::plan::names;

use crate::fleet::Fleet;
use crate::guest::{Guest, hold};

fn needless() -> Guest {
    Guest::new()
        .describing(r#"{"name": "guest", "version": "1.2.3", "hooks": ["admit", "need"]}"#)
        .with("need", r#"(call $verdicts (i32.const 2) (call $reason "it is current") (local.get $n))"#)
}

/// Whether the one node is left out of `os`, which has this run token. `HASH` in its label or its last outcome is the Plan's.
fn is_left_out(guest: &Guest, run: Option<&str>, label: Option<&str>, mark: Option<Value>) -> bool {
    let mut fleet = Fleet::new(1);
    fleet.install(&guest.source("current", "{plans: [os], allow: [not-needed]}"));
    fleet.edit_os(json!({}), run.map_or(json!({}), |run| json!({names::RUN: run})));
    let hash = fleet.pass().ledger.replace(Default::default()).unwrap().plans["os"].current.target.hash.clone();

    let nodes = &mut Arc::make_mut(&mut fleet.facts).nodes;
    let mut node = NodeFacts::clone(&nodes[nodes.id("node-0").unwrap()]);
    let (key, label) = (names::done_label("os"), label.map(|label| label.replace("HASH", &hash)));
    node.labels = node.labels.iter().chain(label.as_deref().map(|label| (key.as_str(), label))).collect();
    let mark = mark.map(|mark| serde_json::from_str(&mark.to_string().replace("HASH", &hash)).unwrap());
    node.marks.extend(mark.map(|mark| (names::mark_annotation("os").into(), mark)));
    nodes.put(node, fleet.now);

    let slots = &fleet.pass().ledger.as_ref().unwrap().slots;
    slots.iter().find(|slot| &**slot.plan() == "os").expect("it gets a slot either way").attempt().not_needed
}

fn mark(outcome: &str, hash: &str, attempts: u32) -> Option<Value> {
    let target = json!({"version": "v1", "hash": hash});
    Some(json!({"last": {"outcome": outcome, "target": target, "at": "2026-03-01T10:00:00Z", "attempts": attempts}}))
}

#[test]
fn a_node_that_may_be_half_upgraded_or_is_asked_to_rerun_gets_its_job() {
    let mut skipped_again = mark("skipped", "old", 0);
    skipped_again.as_mut().unwrap()["upgraded"] = json!("2026-02-01T10:00:00Z");
    for (case, run, label, mark, left_out) in [
        ("new", None, None, None, true),
        ("new, under an old run token", Some("1"), None, None, true),
        ("done for another version", Some("1"), Some("old"), mark("done", "old", 1), true),
        ("skipped untried", None, None, mark("skipped", "old", 0), true),
        ("skipped after an attempt", None, None, mark("skipped", "old", 1), false),
        ("skipped again after that", None, None, skipped_again, false),
        ("skipped and rerun", None, Some("rerun-1"), mark("skipped", "HASH", 0), false),
        ("unlabelled", None, None, mark("done", "HASH", 1), false),
        ("a new run token", Some("1"), Some("HASH"), mark("done", "HASH", 1), false),
        ("a new run token, and no mark", Some("1"), Some("HASH"), None, false),
    ] {
        assert_eq!(is_left_out(&needless(), run, label, mark), left_out, "{case}");
    }
}

#[test]
fn a_hold_on_the_node_does_not_keep_it_from_being_left_out() {
    assert!(is_left_out(&needless().with("admit-nodes", &hold(r#"(call $reason "not now")"#)), None, None, None));
}
