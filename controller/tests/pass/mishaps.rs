//! Rare meetings of faults, each of which takes the histories thousands of seeds to come upon.

use std::sync::Arc;

use serde_json::{Value, json};
use usher::facts::{JobFacts, JobState, NodeFacts, Stamp, Target};
use usher::plan::names;
use usher::rollout::{Action, Phase, Standing};
use usher::simulate::SECOND;
use usher::simulate::world::Actor;

use crate::harness::Harness;
use crate::{RELEASE_SECONDS, hide_job_pods};

fn with_plan(mut fields: Value) -> Harness {
    let mut fleet = crate::fleet(1, &[]);
    fields["concurrency"] = json!(1);
    fleet.put_plan("os", fields);
    fleet
}

fn only_job(fleet: &Harness) -> JobFacts {
    let jobs = Vec::from_iter(fleet.simulation.world.jobs.values());
    assert_eq!(jobs.len(), 1);
    jobs[0].facts.clone()
}

fn phases(fleet: &Harness) -> Vec<Phase> {
    fleet.reports[0].slots.iter().map(|slot| slot.phase).collect()
}

fn fail_job(fleet: &mut Harness) {
    assert_eq!(fleet.end_containers(1, Some("broken")), 1);
    fleet.run_for(1);
}

#[test]
fn cordoned_nodes_that_fail_together_are_skipped_only_up_to_the_limit() {
    let mut fleet = crate::fleet(3, &[("failures", "{stock: failures, config: {retries: 0, skip: 1}}")]);
    fleet.put_plan("os", json!({"concurrency": 3, "cordon": true}));
    fleet.run_for(1);
    fleet.end_containers(3, Some("broken"));
    fleet.run_for(1);
    fleet.run_for(61);
    let counts = fleet.reports[0].counts;
    assert_eq!([counts[Standing::Skipped], counts[Standing::Failed]], [1, 2]);
}

#[test]
fn a_half_upgraded_node_stays_guarded_after_a_retry_that_did_nothing() {
    let mut fleet = crate::fleet(1, &[("turns", "{stock: one-at-a-time, config: {scope: node}}")]);
    fleet.put_plan("os", json!({"concurrency": 1}));
    fleet.run_for(1);
    fail_job(&mut fleet);
    fleet.run_for(61);
    let prepare = json!({"image": "example/prepare"});
    fleet.put_plan("os", json!({"concurrency": 1, "version": "v2", "cordon": true, "prepare": prepare}));
    fleet.run_for(1);
    fail_job(&mut fleet);

    fleet.put_plan("second", json!({"concurrency": 1}));
    fleet.run_for(1);
    let reports = &fleet.reports;
    assert!(!reports[0].slots[0].failure.as_ref().unwrap().started);
    assert_eq!(&*reports[1].waits[0].reason.text, "os has the node");
}

#[test]
fn a_half_upgraded_node_stays_cordoned_when_the_ledger_is_lost_in_a_retry_that_is_then_held() {
    let mut fleet = with_plan(json!({"cordon": true}));
    fleet.run_for(1);
    // The retry then waits for the failed Job's pod.
    fleet.probe().edit_facts = Some(hide_job_pods);
    fail_job(&mut fleet);
    fleet.put_plan("os", json!({"concurrency": 1, "cordon": true, "version": "v2"}));
    fleet.run_for(1);
    assert_eq!(phases(&fleet), [Phase::Admitted]);

    fleet.world().store_ledger(Actor::Person, None);
    fleet.put_plan("os", json!({"concurrency": 0, "cordon": true, "version": "v2"}));
    fleet.run_for(1);
    assert_eq!(phases(&fleet), [Phase::Failed]);
    assert!(fleet.world().nodes.values().all(|node| node.object.unschedulable));
}

#[test]
fn the_job_of_a_deleted_plan_is_in_a_race_until_it_is_known_to_have_started() {
    let mut fleet = with_plan(json!({}));
    fleet.probe().edit_facts = Some(hide_job_pods);
    fleet.run_for(1);
    assert!(!fleet.next_pass().withdraws);
    fleet.world().delete_plan("os");
    assert!(fleet.next_pass().withdraws);
}

#[test]
fn a_new_node_is_not_credited_with_the_job_of_an_earlier_one_of_its_name() {
    let mut fleet = with_plan(json!({}));
    fleet.run_for(1);
    fleet.simulation.restart(0, 61 * SECOND);
    fleet.end_containers(1, None);
    fleet.run_for(60);
    let world = fleet.world();
    let old = (*world.nodes["node-0000"].object).clone();
    let (created, annotations) = (world.time_at(world.now), Default::default());
    world.add_node(NodeFacts { uid: "new".into(), created, annotations, ..old });

    world.store_ledger(Actor::Person, None);
    fleet.run_for(2);
    assert_eq!(phases(&fleet), [Phase::Upgrading]);
    assert_eq!(fleet.world().runs.len(), 2);
}

#[test]
fn the_pass_that_creates_the_ledger_grants_no_slot() {
    let mut fleet = with_plan(json!({}));
    let first = fleet.next_pass();
    assert!(first.writes_ledger && first.actions.is_empty() && first.again);
    assert!(fleet.slots().is_empty());
}

#[test]
fn a_late_job_of_an_earlier_attempt_is_not_credited_with_the_success_of_the_next() {
    let mut fleet = with_plan(json!({"postCompleteDelay": "1m"}));
    fleet.run_for(1);
    fleet.end_containers(1, None);
    fleet.run_for(1);
    let ran = only_job(&fleet).stamp.unwrap();
    let target = Target { version: "v0".into(), hash: "never-ran".into(), ..ran.target.clone() };
    let stamp = Stamp { attempt: ran.attempt - 1, target: target.clone(), ..ran.clone() };
    let late = JobFacts {
        uid: "late".into(),
        name: usher::job::name(&stamp).into(),
        stamp: Some(stamp),
        version: target.version,
        hash: target.hash,
        state: JobState::Suspended,
        pods_counted: 0,
        ..only_job(&fleet)
    };
    let spec = fleet.world().jobs.values().next().unwrap().spec.clone();
    fleet.world().add_job(late, spec, &[]);

    fleet.world().store_ledger(Actor::Person, None);
    fleet.run_for(60 + RELEASE_SECONDS);
    let node = &fleet.simulation.world.nodes["node-0000"].object;
    assert_eq!(node.labels.text(&names::done_label("os")), Some(&ran.target.hash));
    assert_eq!(only_job(&fleet).stamp, Some(ran));
}

#[test]
fn an_old_copy_of_the_ledger_takes_the_outcome_of_the_job_that_it_was_about_to_make() {
    let mut fleet = with_plan(json!({}));
    fleet.run_until("a slot", |fleet| !fleet.slots().is_empty());
    let backup = fleet.world().ledger.json.clone();
    assert!(fleet.slots()[0]["job"].is_null());
    fleet.run_for(1);
    fail_job(&mut fleet);
    fleet.run_for(3600);
    assert!(!only_job(&fleet).has_ttl, "a failed node's pod is kept for its log");

    fleet.world().store_ledger(Actor::Person, backup);
    fleet.probe().passes.clear();
    fleet.run_for(1);
    let mut actions = fleet.probe().passes.iter().flat_map(|pass| &pass.actions);
    assert!(!actions.any(|action| matches!(action, Action::CreateJob(_) | Action::ResumeJob(_))));
    assert_eq!(fleet.slots()[0]["phase"], "failed");
    assert_eq!(phases(&fleet), [Phase::Failed]);
}

#[test]
fn a_retry_is_not_resumed_while_the_failed_jobs_pod_has_yet_to_be_seen() {
    let mut fleet = with_plan(json!({}));
    fleet.run_for(1);
    fleet.probe().edit_facts = Some(hide_job_pods);
    fail_job(&mut fleet);
    fleet.put_plan("os", json!({"concurrency": 1, "version": "v2"}));
    fleet.run_for(1);
    let is_suspended =
        |fleet: &mut Harness| fleet.world().jobs.values().any(|job| job.facts.state == JobState::Suspended);
    assert!(is_suspended(&mut fleet));
    fleet.run_for(61);
    assert!(!is_suspended(&mut fleet));
}

#[test]
fn a_drain_does_not_time_out_on_pods_that_have_yet_to_be_listed() {
    let mut fleet = with_plan(json!({"drain": {"timeout": "1m"}}));
    fleet.probe().edit_facts = Some(|facts| facts.pods.clear());
    fleet.run_for(120);
    fleet.next_pass();
    assert_eq!(phases(&fleet), [Phase::Draining]);
    fleet.probe().edit_facts = None;
    fleet.next_pass();
    fleet.run_for(1);
    assert_eq!(phases(&fleet), [Phase::Upgrading]);
}

#[test]
fn a_finished_job_whose_deletion_hangs_does_not_keep_its_rollout_from_ending() {
    let mut fleet = with_plan(json!({}));
    fleet.run_for(1);
    fleet.probe().edit_facts = Some(|facts| {
        for job in Vec::from_iter(facts.jobs.iter().filter(|job| job.is_finished()).cloned()) {
            facts.jobs.put(JobFacts { deleting: true, ..job });
        }
    });
    fleet.end_containers(1, None);
    fleet.run_for(RELEASE_SECONDS);
    assert!(fleet.reports[0].complete);
}

#[test]
fn a_node_that_goes_down_between_its_release_and_its_label_is_not_labelled() {
    let mut fleet = with_plan(json!({}));
    fleet.run_for(1);
    fleet.end_containers(1, None);
    fleet.probe().withholds = Some(|action| matches!(action, Action::PatchNode(patch) if !patch.labels.is_empty()));
    fleet.run_until("the release", |fleet| fleet.slots()[0]["phase"] == "released");

    fleet.run_for(1);
    fleet.world().set_ready("node-0000", false);
    fleet.probe().withholds = None;
    fleet.run_for(1);
    assert_eq!(phases(&fleet), [Phase::Settling]);
    assert!(fleet.world().nodes.values().all(|node| node.object.labels.get(&names::done_label("os")).is_none()));
}

#[test]
fn a_job_does_not_run_again_on_a_new_node_of_its_name() {
    let mut fleet = crate::fleet(2, &[]);
    fleet.put_plan("os", json!({"concurrency": 1}));
    fleet.run_for(1);
    let job = only_job(&fleet);
    // The controller is down until the Job has a pod on the new node.
    fleet.simulation.restart(0, 30 * SECOND);
    let world = fleet.world();
    // The Job outlives the pod that goes with the old node.
    Arc::make_mut(&mut world.settings).backoff_limit = 1;
    let old = (*world.nodes[&job.node].object).clone();
    world.add_node(NodeFacts { uid: "another".into(), annotations: Default::default(), ..old });
    fleet.run_for(30 + 61);
    assert_eq!(fleet.world().runs.iter().filter(|run| run.job == job.uid).count(), 1);
    assert!(fleet.world().jobs.get(&job.uid).is_none_or(|job| job.facts.is_finished()));
    assert_eq!(phases(&fleet), [Phase::Upgrading]);
}

#[test]
fn an_approval_of_an_earlier_version_does_not_cover_an_edit_made_before_the_plan_returns_to_it() {
    let mut fleet = crate::fleet(1, &[("sign-off", "{stock: approval}")]);
    let mut put = |version: &str, image: &str, approved: &str| {
        let spec = json!({"version": version, "concurrency": 1, "nodeSelector": {}, "upgrade": {"image": image}});
        let metadata = json!({"name": "os", "uid": "os", "annotations": {names::APPROVE: approved}});
        let plan = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        fleet.world().apply_plan(plan);
        fleet.run_for(1);
        fleet.end_containers(1, Some("broken"));
        fleet.run_for(61);
        fleet.reports[0].clone()
    };
    let v1 = put("v1", "example/os", "").current.unwrap().hash;
    assert_eq!(put("v1", "example/os", &v1).slots[0].attempt, 1);
    put("v2", "example/other", &v1);

    let returned = put("v1", "example/other", &v1);
    assert_eq!(returned.slots[0].attempt, 1);
    assert!(returned.waits.iter().any(|wait| wait.reason.text.contains("since its Job has been edited")));
}

#[test]
fn a_late_copy_of_a_job_that_has_run_does_not_keep_the_slot_of_a_deleted_plan() {
    let mut fleet = with_plan(json!({"postCompleteDelay": "1h"}));
    fleet.run_for(1);
    fleet.end_containers(1, None);
    fleet.run_for(1);
    let (ran, spec) = (only_job(&fleet), fleet.world().jobs.values().next().unwrap().spec.clone());
    fleet.simulation.restart(0, 2 * SECOND);
    fleet.world().delete_job(Actor::Kubernetes, &ran.uid);
    fleet.run_for(1);

    let late = JobFacts { uid: "late".into(), state: JobState::Suspended, has_ttl: false, pods_counted: 0, ..ran };
    fleet.world().add_job(late, spec, &[]);
    fleet.world().delete_plan("os");
    fleet.world().store_ledger(Actor::Person, None);
    fleet.run_for(60);
    assert!(fleet.slots().is_empty() && fleet.world().jobs.is_empty(), "{:?}", fleet.slots());
}

#[test]
fn a_skipped_nodes_slot_ends_as_soon_as_its_job_has_a_ttl() {
    let mut fleet = crate::fleet(2, &[("failures", "{stock: failures, config: {retries: 0, skip: 1}}")]);
    fleet.put_plan("os", json!({"concurrency": 1}));
    fleet.run_for(1);
    let failed = only_job(&fleet).node;
    fleet.end_containers(1, Some("broken"));
    fleet.run_for(0);
    assert!(fleet.slots().iter().all(|slot| slot["node"] != *failed), "{:?}", fleet.slots());
}

#[test]
fn a_job_from_before_pods_were_held_is_replaced_in_mid_drain_and_its_node_stays_cordoned() {
    let mut fleet = with_plan(json!({"drain": {}}));
    fleet.probe().edit_facts = Some(|facts| facts.pods.clear());
    fleet.run_for(1);
    assert_eq!(phases(&fleet), [Phase::Draining]);
    // It is cordoned, with a Job that awaits only its resumption.
    fleet.probe().edit_facts = None;
    let (old, spec) = (only_job(&fleet), fleet.world().jobs.values().next().unwrap().spec.clone());
    fleet.simulation.restart(0, 2 * SECOND);
    fleet.world().delete_job(Actor::Kubernetes, &old.uid);
    fleet.run_for(1);
    let unheld = JobFacts { state: JobState::Suspended, hold: None, active: 0, pods_counted: 0, ..old.clone() };
    fleet.world().add_job(unheld, spec, &[]);
    fleet.world().edit_node(Actor::Person, "node-0000", |node| {
        let claim = format!("system-upgrade/{}", old.stamp.as_ref().unwrap().slot);
        (node.unschedulable, node.annotations) = (true, node.annotations.with(names::CORDON, Some(&claim)));
    });

    fleet.run_until("the upgrade", |fleet| {
        let world = &fleet.simulation.world;
        assert!(world.nodes["node-0000"].object.unschedulable);
        !world.runs.is_empty()
    });
    assert!(only_job(&fleet).hold.is_some() && fleet.world().runs[0].job != old.uid);
}
