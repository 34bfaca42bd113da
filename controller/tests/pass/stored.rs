//! What a release stored in a cluster opens whole. These fixtures are never regenerated: a new format gets new ones.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use usher::facts::{JobState, Stamp, Text};
use usher::rollout::{Ledger, Phase, Standing, Unreadable};

use crate::fleet::Fleet;

/// A rollout over four nodes: one done, one failed, one upgrading and one pending.
const CLUSTER: &str = include_str!("../fixtures/ledger-1/cluster.json");
const EVERY_FIELD: &str = include_str!("../fixtures/ledger-1/every-field.json");

#[derive(Deserialize)]
struct Stored {
    spec: Value,
    ledger: Value,
    nodes: BTreeMap<String, Node>,
    running: BTreeMap<Text, Stamp>,
}

#[derive(Deserialize)]
struct Node {
    unschedulable: bool,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

fn stored_cluster() -> Fleet {
    let stored: Stored = serde_json::from_str(CLUSTER).unwrap();
    let mut fleet = crate::fleet(4, &[]);
    fleet.put_plan("os", stored.spec);
    fleet.ledger = Some(Ledger::decode(&stored.ledger.to_string()).unwrap());
    for (name, Node { unschedulable, labels, annotations }) in stored.nodes {
        let mut node = fleet.facts.nodes.named(&name).unwrap().clone();
        (node.unschedulable, node.labels) = (unschedulable, labels.into_iter().collect());
        node.set_annotations(annotations);
        fleet.put_node(node);
    }
    for (uid, stamp) in stored.running {
        fleet.put_job(uid, stamp, JobState::Running);
    }
    fleet
}

#[test]
fn a_rollout_stored_in_format_1_goes_on_where_it_was_with_or_without_its_ledger() {
    for has_ledger in [true, false] {
        let mut fleet = stored_cluster();
        fleet.ledger = fleet.ledger.filter(|_| has_ledger);
        let outcome = fleet.pass();
        let report = &outcome.reports[0];
        let standings = [Standing::Done, Standing::Failed, Standing::UnderWay, Standing::Pending];
        assert_eq!((standings.map(|standing| report.counts[standing]), report.unrolled), ([1; 4], 0));
        assert!(outcome.actions.is_empty(), "{:?}", outcome.actions);
        assert_eq!(outcome.ledger.is_none(), has_ledger);
        let failed = report.slots.iter().find(|slot| slot.phase == Phase::Failed).unwrap();
        assert!(failed.failure.as_ref().unwrap().message.contains("BackoffLimitExceeded"));

        while fleet.end_jobs(1, &JobState::Succeeded { at: fleet.now }) > 0 {
            fleet.come_to_rest();
        }
        assert_eq!((fleet.pass().reports[0].counts[Standing::Done], fleet.facts.jobs.iter().count()), (3, 2));
        assert_eq!(fleet.facts.nodes.iter().filter(|node| node.unschedulable).count(), 1, "only the failed node");
    }
}

#[test]
fn no_field_of_format_1_is_lost_in_reading_and_writing() {
    let written = Ledger::decode(EVERY_FIELD).unwrap().encode();
    let mut expected: Value = serde_json::from_str(EVERY_FIELD).unwrap();
    let failed = expected["slots"][0].as_object_mut().unwrap();
    let prepared = failed.remove("prepared");
    failed.extend(prepared.map(|_| ("finished".into(), "prepare".into())));
    // The fixture has it on a failed slot, where no release stored it. The draining slot takes it instead.
    let began = failed.remove("drainBegan").unwrap();
    assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), expected);
    expected["slots"][3]["drainBegan"] = began;
    assert_eq!(serde_json::to_value(Ledger::decode(&expected.to_string()).unwrap()).unwrap(), expected);
}

#[test]
fn a_ledger_that_is_newer_damaged_or_at_odds_with_itself_is_not_read() {
    let edited = |edit: fn(&mut Value)| {
        let mut ledger: Value = serde_json::from_str(EVERY_FIELD).unwrap();
        edit(&mut ledger);
        Ledger::decode(&ledger.to_string()).unwrap_err()
    };
    assert_eq!(edited(|ledger| *ledger = json!({"format": 9, "slots": "elsewhere"})), Unreadable::Newer(9));
    let damages: [fn(&mut Value); 4] = [
        |ledger| ledger["slots"][0]["unheardOf"] = true.into(),
        |ledger| ledger["slots"] = json!([ledger["slots"][0], ledger["slots"][0]]),
        |ledger| ledger["slots"][0]["failure"] = Value::Null,
        |ledger| *ledger = json!([]),
    ];
    for damage in damages {
        assert!(matches!(edited(damage), Unreadable::Damaged(_)));
    }
    assert!((0..EVERY_FIELD.trim_end().len()).all(|cut| Ledger::decode(&EVERY_FIELD[..cut]).is_err()));
}
