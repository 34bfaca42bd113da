//! What a release stored in a cluster opens whole. These fixtures are never regenerated: a new format gets new ones.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use usher::facts::{JobFacts, JobState, Stamp, Text};
use usher::job;
use usher::plan::names;
use usher::rollout::{Action, Ledger, NodePatch, Phase, Standing, Unreadable};
use usher::simulate::world::Actor;

use crate::harness::Harness;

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

fn stored_cluster(has_ledger: bool) -> Harness {
    let stored: Stored = serde_json::from_str(CLUSTER).unwrap();
    let mut fleet = crate::fleet(4, &[]);
    fleet.put_plan("os", stored.spec);
    let world = fleet.world();
    world.set_secret("keys", Some("hash".into()));
    world.store_ledger(Actor::Person, has_ledger.then(|| stored.ledger.to_string().into()));
    for (name, Node { unschedulable, labels, annotations }) in stored.nodes {
        world.edit_node(Actor::Person, &name, |node| {
            (node.unschedulable, node.labels) = (unschedulable, labels.into_iter().collect());
            node.annotations = annotations.into_iter().collect();
        });
    }
    for (uid, stamp) in stored.running {
        let job = JobFacts {
            uid,
            name: job::name(&stamp).into(),
            resource_version: Text::default(),
            plan: stamp.plan.clone(),
            node: stamp.node.clone(),
            version: stamp.target.version.clone(),
            hash: stamp.target.hash.clone(),
            stamp: Some(stamp),
            state: JobState::Running,
            created: world.start,
            began: None,
            deadline: None,
            hold: None,
            cordons: false,
            has_ttl: false,
            has_owner: false,
            deleting: false,
            active: 0,
            pods_counted: 0,
        };
        let spec = Deserialize::deserialize(&stored.ledger["plans"]["os"]["current"]["pinned"]).unwrap();
        world.add_job(job, spec, &[]);
    }
    // The ledger was stored before the running Job's pod had been seen.
    fleet.probe().edit_facts = Some(crate::hide_job_pods);
    fleet
}

#[test]
fn a_rollout_stored_in_format_1_goes_on_where_it_was_with_or_without_its_ledger() {
    for has_ledger in [true, false] {
        let mut fleet = stored_cluster(has_ledger);
        let first = fleet.next_pass();
        let only_keeps_autoscalers_off = |action: &Action| {
            let Action::PatchNode(patch) = action else { return false };
            let is_for_them = |key: &String| key == names::ADDED || names::AUTOSCALER_ANNOTATIONS.contains(&&**key);
            patch.annotations.keys().all(is_for_them)
                && NodePatch { annotations: Default::default(), ..patch.clone() }.is_empty()
        };
        assert!(first.actions.iter().all(only_keeps_autoscalers_off), "{:?}", first.actions);
        assert_eq!(first.writes_ledger, !has_ledger);
        let report = &fleet.reports[0];
        let standings = [Standing::Done, Standing::Failed, Standing::UnderWay, Standing::Pending];
        assert_eq!((standings.map(|standing| report.counts[standing]), report.unrolled), ([1; 4], 0));
        let failed = report.slots.iter().find(|slot| slot.phase == Phase::Failed).unwrap();
        assert!(failed.failure.as_ref().unwrap().message.contains("BackoffLimitExceeded"));

        fleet.probe().edit_facts = None;
        while fleet.end_containers(1, None) > 0 {
            fleet.run_for(crate::RELEASE_SECONDS);
        }
        assert_eq!((fleet.reports[0].counts[Standing::Done], fleet.world().jobs.len()), (3, 2));
        assert_eq!(
            fleet.world().nodes.values().filter(|node| node.object.unschedulable).count(),
            1,
            "only the failed node"
        );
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
