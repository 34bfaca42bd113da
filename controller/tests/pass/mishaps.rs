//! Rare meetings of faults, each of which takes the histories thousands of seeds to come upon.

use serde_json::{Value, json};
use usher::facts::{JobFacts, JobState, NodeFacts, PlanFacts, Stamp, Target};
use usher::plan::names;
use usher::rollout::{Action, Phase, Standing};

use crate::fleet::Fleet;

fn with_plan(mut fields: Value) -> Fleet {
    let mut fleet = crate::fleet(1, &[]);
    fields["concurrency"] = json!(1);
    fleet.put_plan("os", fields);
    fleet
}

fn step(fleet: &mut Fleet) {
    let outcome = fleet.pass();
    fleet.carry_out(outcome);
}

fn only_job(fleet: &Fleet) -> JobFacts {
    let jobs = Vec::from_iter(fleet.facts.jobs.iter());
    assert_eq!(jobs.len(), 1);
    jobs[0].clone()
}

fn phases(fleet: &mut Fleet) -> Vec<Phase> {
    fleet.pass().reports[0].slots.iter().map(|slot| slot.phase).collect()
}

fn fail_job(fleet: &mut Fleet) {
    assert_eq!(fleet.end_jobs(1, &JobState::Failed { at: fleet.now, cause: "BackoffLimitExceeded".into() }), 1);
    fleet.come_to_rest();
}

#[test]
fn cordoned_nodes_that_fail_together_are_skipped_only_up_to_the_limit() {
    let mut fleet = crate::fleet(3, &[("failures", "{stock: failures, config: {retries: 0, skip: 1}}")]);
    fleet.put_plan("os", json!({"concurrency": 3, "cordon": true}));
    fleet.come_to_rest();
    fleet.end_jobs(3, &JobState::Failed { at: fleet.now, cause: "BackoffLimitExceeded".into() });
    fleet.come_to_rest();
    fleet.let_pass(61);
    fleet.come_to_rest();
    let counts = fleet.pass().reports[0].counts;
    assert_eq!([counts[Standing::Skipped], counts[Standing::Failed]], [1, 2]);
}

#[test]
fn a_half_upgraded_node_stays_guarded_after_a_retry_that_did_nothing() {
    let mut fleet = crate::fleet(1, &[("turns", "{stock: one-at-a-time, config: {scope: node}}")]);
    fleet.put_plan("os", json!({"concurrency": 1}));
    fleet.come_to_rest();
    fail_job(&mut fleet);
    fleet.let_pass(61);
    let prepare = json!({"image": "example/prepare"});
    fleet.put_plan("os", json!({"concurrency": 1, "version": "v2", "cordon": true, "prepare": prepare}));
    fleet.come_to_rest();
    fail_job(&mut fleet);

    fleet.put_plan("second", json!({"concurrency": 1}));
    fleet.come_to_rest();
    let reports = fleet.pass().reports;
    assert!(!reports[0].slots[0].failure.as_ref().unwrap().started);
    assert_eq!(&*reports[1].waits[0].reason.text, "os has the node");
}

#[test]
fn a_half_upgraded_node_stays_cordoned_when_the_ledger_is_lost_in_a_retry_that_is_then_held() {
    let mut fleet = with_plan(json!({"cordon": true}));
    fleet.come_to_rest();
    fail_job(&mut fleet);
    fleet.put_plan("os", json!({"concurrency": 1, "cordon": true, "version": "v2"}));
    fleet.come_to_rest();
    assert_eq!(phases(&mut fleet), [Phase::Draining]);

    fleet.ledger = None;
    fleet.put_plan("os", json!({"concurrency": 0, "cordon": true, "version": "v2"}));
    fleet.come_to_rest();
    assert_eq!(phases(&mut fleet), [Phase::Failed]);
    assert!(fleet.facts.nodes.iter().all(|node| node.unschedulable));
}

#[test]
fn the_job_of_a_deleted_plan_is_in_a_race_until_it_is_known_to_have_started() {
    let mut fleet = with_plan(json!({}));
    fleet.come_to_rest();
    assert!(!fleet.pass().withdraws);
    fleet.facts_mut().plans.clear();
    assert!(fleet.pass().withdraws);
}

#[test]
fn a_new_node_is_not_credited_with_the_job_of_an_earlier_one_of_its_name() {
    let mut fleet = with_plan(json!({}));
    fleet.come_to_rest();
    fleet.end_jobs(1, &JobState::Succeeded { at: fleet.now });
    fleet.let_pass(60);
    let old = fleet.facts.nodes.iter().next().unwrap().clone();
    fleet.put_node(NodeFacts { uid: "new".into(), created: fleet.now, marks: Vec::new(), ..old });

    fleet.ledger = None;
    fleet.come_to_rest();
    assert_eq!(phases(&mut fleet), [Phase::Upgrading]);
}

#[test]
fn the_pass_that_creates_the_ledger_grants_no_slot() {
    let outcome = with_plan(json!({})).pass();
    assert!(outcome.ledger.unwrap().slots.is_empty() && outcome.actions.is_empty() && outcome.again);
}

#[test]
fn a_late_job_of_an_earlier_attempt_is_not_credited_with_the_success_of_the_next() {
    let mut fleet = with_plan(json!({"postCompleteDelay": "1m"}));
    fleet.come_to_rest();
    fleet.end_jobs(1, &JobState::Succeeded { at: fleet.now });
    fleet.come_to_rest();
    let ran = only_job(&fleet).stamp.unwrap();
    let target = Target { version: "v0".into(), hash: "never-ran".into(), ..ran.target.clone() };
    fleet.put_job("late".into(), Stamp { attempt: ran.attempt - 1, target, ..ran.clone() }, JobState::Suspended);

    fleet.ledger = None;
    fleet.come_to_rest();
    fleet.let_pass(61);
    fleet.come_to_rest();
    let node = fleet.facts.nodes.iter().next().unwrap();
    assert_eq!(node.labels.text(&names::done_label("os")), Some(&ran.target.hash));
    assert_eq!(only_job(&fleet).stamp, Some(ran));
}

#[test]
fn an_old_copy_of_the_ledger_takes_the_outcome_of_the_job_that_it_was_about_to_make() {
    let mut fleet = with_plan(json!({}));
    (0..2).for_each(|_| step(&mut fleet));
    let backup = fleet.ledger.clone();
    assert_eq!(backup.as_ref().unwrap().slots[0].job(), None);
    fleet.come_to_rest();
    fail_job(&mut fleet);
    fleet.let_pass(3600);
    fleet.come_to_rest();
    assert!(!only_job(&fleet).has_ttl, "a failed node's pod is kept for its log");

    fleet.ledger = backup;
    assert!(!fleet.pass().actions.iter().any(|action| matches!(action, Action::CreateJob(_) | Action::ResumeJob(_))));
    fleet.come_to_rest();
    assert_eq!(phases(&mut fleet), [Phase::Failed]);
}

#[test]
fn a_retry_is_not_resumed_while_the_failed_jobs_pod_has_yet_to_be_seen() {
    let mut fleet = with_plan(json!({}));
    fleet.come_to_rest();
    fail_job(&mut fleet);
    fleet.put_plan("os", json!({"concurrency": 1, "version": "v2"}));
    fleet.come_to_rest();
    assert_eq!(phases(&mut fleet), [Phase::Admitted]);
    fleet.let_pass(61);
    fleet.come_to_rest();
    assert_eq!(phases(&mut fleet), [Phase::Upgrading]);
}

#[test]
fn a_drain_does_not_time_out_on_pods_that_have_yet_to_be_listed() {
    let mut fleet = with_plan(json!({"drain": {"timeout": "1m"}}));
    for _ in 0..6 {
        step(&mut fleet);
        fleet.facts_mut().pods.clear();
    }
    fleet.let_pass(120);
    assert_eq!(phases(&mut fleet), [Phase::Draining]);
    fleet.come_to_rest();
    assert_eq!(phases(&mut fleet), [Phase::Upgrading]);
}

#[test]
fn a_finished_job_whose_deletion_hangs_does_not_keep_its_rollout_from_ending() {
    let mut fleet = with_plan(json!({}));
    fleet.come_to_rest();
    fleet.end_jobs(1, &JobState::Succeeded { at: fleet.now });
    let deleted = JobFacts { deleting: true, ..only_job(&fleet) };
    fleet.facts_mut().jobs.put(deleted);
    fleet.come_to_rest();
    assert!(fleet.pass().reports[0].complete);
}

#[test]
fn a_node_that_goes_down_between_its_release_and_its_label_is_not_labelled() {
    let mut fleet = with_plan(json!({}));
    fleet.come_to_rest();
    fleet.end_jobs(1, &JobState::Succeeded { at: fleet.now });
    let is_released = |fleet: &Fleet| fleet.ledger.as_ref().unwrap().slots[0].phase() == Phase::Released;
    for _ in 0..5 {
        let mut outcome = fleet.pass();
        outcome.actions.retain(|action| !matches!(action, Action::PatchNode(patch) if !patch.labels.is_empty()));
        fleet.carry_out(outcome);
    }
    assert!(is_released(&fleet));

    fleet.let_pass(1);
    let mut node = fleet.facts.nodes.iter().next().unwrap().clone();
    node.conditions.iter_mut().filter(|it| &*it.kind == "Ready").for_each(|ready| ready.status = "False".into());
    fleet.put_node(node);
    fleet.come_to_rest();
    assert_eq!(phases(&mut fleet), [Phase::Settling]);
    assert!(fleet.facts.nodes.iter().all(|node| node.labels.get(&names::done_label("os")).is_none()));
}

#[test]
fn a_job_that_runs_again_on_a_new_node_of_its_name_keeps_its_plan_from_starting_another() {
    let mut fleet = crate::fleet(2, &[]);
    fleet.put_plan("os", json!({"concurrency": 1}));
    fleet.come_to_rest();
    let job = only_job(&fleet);
    let old = fleet.facts.nodes.named(&job.node).unwrap().clone();
    fleet.put_node(NodeFacts { uid: "another".into(), marks: Vec::new(), ..old });
    fleet.facts_mut().jobs.put(JobFacts { active: 1, ..job.clone() });
    fleet.come_to_rest();
    fleet.let_pass(60);
    fleet.come_to_rest();
    assert_eq!(only_job(&fleet).uid, job.uid);

    fleet.end_jobs(1, &JobState::Succeeded { at: fleet.now });
    fleet.come_to_rest();
    assert_eq!(phases(&mut fleet), [Phase::Upgrading]);
}

#[test]
fn an_approval_of_an_earlier_version_does_not_cover_an_edit_made_before_the_plan_returns_to_it() {
    let mut fleet = crate::fleet(1, &[("sign-off", "{stock: approval}")]);
    let mut put = |version: &str, image: &str, approved: &str| {
        let spec = json!({"version": version, "concurrency": 1, "nodeSelector": {}, "upgrade": {"image": image}});
        let metadata = json!({"name": "os", "uid": "os", "annotations": {names::APPROVE: approved}});
        let plan = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        fleet.facts_mut().plans.insert("os".into(), PlanFacts::new(&plan).into());
        fleet.come_to_rest();
        fleet.end_jobs(1, &JobState::Failed { at: fleet.now, cause: "BackoffLimitExceeded".into() });
        fleet.come_to_rest();
        fleet.let_pass(61);
        fleet.pass().reports.remove(0)
    };
    let v1 = put("v1", "example/os", "").current.unwrap().hash;
    assert_eq!(put("v1", "example/os", &v1).slots[0].attempt, 1);
    put("v2", "example/other", &v1);

    let returned = put("v1", "example/other", &v1);
    assert_eq!(returned.slots[0].attempt, 1);
    assert!(returned.waits.iter().any(|wait| wait.reason.text.contains("since its Job has been edited")));
}
