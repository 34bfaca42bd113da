use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::facts::{Facts, Failure, FailureStage, PlanFacts, Target, Timestamp};
use crate::plan::PlanStatus;
use crate::rollout::{
    Cause, Change, ChangeKind, Hook, Phase, PlanReport, Problem, Reason, SlotReport, Standing, Wait, WaitSource,
};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn rolling(slots: &[(&str, Phase)]) -> PlanReport {
    let target = Target { version: "v2".into(), hash: "f00".into(), ..Target::default() };
    let slot = |&(node, phase): &(&str, Phase)| SlotReport {
        step: None,
        node: node.into(),
        phase,
        since: at(20),
        admitted: at(10),
        version: "v2".into(),
        attempt: 1,
        job: None,
        failure: None,
    };
    let under_way = slots.len() as u32;
    let counts = [(Standing::Done, 3), (Standing::UnderWay, under_way), (Standing::Pending, 9 - under_way)];
    PlanReport {
        name: "os".into(),
        latest: Some(target.clone()),
        current: Some(target),
        counts: counts.into_iter().collect(),
        slots: slots.iter().map(slot).collect(),
        ..PlanReport::default()
    }
}

fn by(policy: &str, hook: Hook) -> WaitSource {
    WaitSource::Policy { name: policy.into(), hook, shadow: false }
}

fn wait(source: WaitSource, node: Option<&str>, reason: Reason) -> Wait {
    let nodes = Vec::from_iter(node.map(Into::into));
    Wait { source, count: nodes.len() as u32, nodes, reason: Arc::new(reason), stops: false }
}

fn status_of(report: &PlanReport, before: &PlanStatus, second: i64) -> PlanStatus {
    status(report, &[], &Facts::default(), before, at(second))
}

#[test]
fn a_blocked_drain_is_told_and_a_full_concurrency_is_not() {
    let mut report = rolling(&[("db-b-1", Phase::Draining)]);
    report.waits = vec![
        wait(by("standard", Hook::Admit), None, Reason::new("concurrency is 1").awaiting_node(&"db-b-1".into())),
        wait(
            WaitSource::Core(Cause::Drain),
            Some("db-b-1"),
            Reason::new("budget default/keep-db allows no disruption"),
        ),
    ];
    assert_eq!(message(&report, &[]), "3/12 done; db-b-1 is draining: budget default/keep-db allows no disruption");
}

#[test]
fn a_policys_wait_names_the_policy_the_reason_and_the_time_as_clean_text() {
    let mut report = rolling(&[("a", Phase::Settling), ("b", Phase::Upgrading)]);
    let reason = Reason { text: "not\x1b[2J\ncalm".into(), until: Some(at(60)), ..Reason::default() };
    report.waits = vec![wait(by("calm", Hook::Release), Some("a"), reason)];
    let expected = "3/12 done; a is settling, held by calm: not [2J calm, until 1970-01-01T00:01:00Z; b is upgrading";
    assert_eq!(message(&report, &[]), expected);
}

#[test]
fn a_failure_is_told_with_its_exit_code_and_last_words() {
    let mut report = rolling(&[("a", Phase::Failed)]);
    report.slots[0].failure = Some(Failure {
        stage: FailureStage::Upgrade,
        at: at(30),
        message: "disk full".into(),
        started: true,
        exit_code: Some(7),
        ..Failure::default()
    });
    let status = status_of(&report, &PlanStatus::default(), 40);
    assert_eq!(printed_message(&status), "3/12 done; a failed: exit code 7: disk full");
    assert_eq!(status.condition(COMPLETE).unwrap().reason, "JobFailed");
}

#[test]
fn a_deadlock_names_every_plan_and_policy_in_it() {
    let party = |name: &str, awaited: &str, policy: &str| PlanReport {
        name: name.into(),
        deadlock: vec![name.into(), awaited.into()],
        waits: vec![wait(
            by(policy, Hook::Admit),
            None,
            Reason { plans: vec![awaited.into()], ..Reason::new("later") },
        )],
        ..rolling(&[])
    };
    let all = [party("os", "k3s", "ours"), party("k3s", "os", "theirs")];
    assert!(message(&all[0], &all).contains("deadlock: os awaits k3s by ours, k3s awaits os by theirs"));
}

#[test]
fn an_invalid_plan_has_no_message_but_its_fault() {
    let report = PlanReport { problem: Some(Problem::Invalid("no such zone".into())), ..PlanReport::default() };
    let status = status_of(&report, &PlanStatus::default(), 0);
    let told: Vec<_> = status.conditions.iter().filter(|it| !it.message.is_empty()).map(|it| &*it.type_).collect();
    assert_eq!((told, printed_message(&status)), (vec![VALIDATED, STALLED], "no such zone"));
}

#[test]
fn the_lock_comes_last_and_an_empty_list_is_left_out() {
    let report = PlanReport { locked: Some("v2 is under way".into()), ..rolling(&[]) };
    let status = serde_json::to_value(status_of(&report, &PlanStatus::default(), 0)).unwrap();
    assert_eq!(status["conditions"][3]["type"], VERSION_LOCKED);
    assert!(status.get("applying").is_none());
}

#[test]
fn time_alone_changes_no_status_and_makes_no_event() {
    let report = rolling(&[("a", Phase::Upgrading)]);
    let first = status_of(&report, &PlanStatus::default(), 0);
    let stored = serde_json::from_value(serde_json::to_value(&first).unwrap()).unwrap();
    assert_eq!(status_of(&report, &stored, 999), first);
    assert_eq!(events_of_status(&first, &first), []);
}

#[test]
fn completion_is_urgent_and_the_next_node_is_not() {
    let first = status_of(&rolling(&[("a", Phase::Upgrading)]), &PlanStatus::default(), 0);
    assert!(!is_urgent(&first, &status_of(&rolling(&[("b", Phase::Upgrading)]), &first, 1)));
    let complete = status_of(&PlanReport { complete: true, ..rolling(&[]) }, &first, 2);
    assert!(is_urgent(&first, &complete));
    assert!(printed_message(&complete).contains("usher rerun os"));
    assert_eq!(events_of_status(&first, &complete).iter().map(|event| event.reason).collect::<Vec<_>>(), ["Complete"]);
}

#[test]
fn a_standstill_is_printed_and_leaves_no_trace_unless_the_plan_was_edited() {
    let plan = PlanFacts::new(&serde_json::from_value(json!({"metadata": {"name": "os"}})).unwrap());
    let mut facts = Facts::default();
    facts.put_plan(plan.clone());
    let before = status(&PlanReport { complete: true, ..rolling(&[]) }, &[], &facts, &PlanStatus::default(), at(0));
    let halted = with_standstill(&before, &plan, Some("no right"), at(1));
    assert_eq!(printed_message(&halted), "no right");
    assert_eq!(with_standstill(&halted, &plan, None, at(2)), before);
    let edited = with_standstill(&halted, &PlanFacts { generation: 2, ..plan }, Some("no right"), at(3));
    assert_eq!(edited.condition(COMPLETE).unwrap().status, "False");
}

fn stalled_by(status: &PlanStatus) -> Option<&str> {
    let stalled = status.condition(STALLED)?;
    assert_eq!((&*stalled.status, &*stalled.message), ("True", printed_message(status)));
    Some(&stalled.reason)
}

#[test]
fn a_plan_is_stalled_while_it_cannot_go_on_and_not_while_it_rolls_or_waits() {
    let with = |problem| PlanReport { problem: Some(problem), ..rolling(&[]) };
    let held = |shadow, reason| {
        let waits = vec![wait(WaitSource::Unusable { name: "calm".into(), shadow }, None, reason)];
        PlanReport { waits, ..rolling(&[]) }
    };
    let broken = || Reason::new("no").awaiting_person("mend it");
    for (report, reason) in [
        (rolling(&[("a", Phase::Upgrading), ("b", Phase::Failed)]), None),
        (rolling(&[]), None),
        (PlanReport { complete: true, ..held(false, broken()) }, None),
        (held(true, broken()), None),
        (held(false, Reason::new("it is being loaded")), None),
        (held(false, broken()), Some("PolicyBroken")),
        (PlanReport { waits: held(false, broken()).waits, ..rolling(&[("a", Phase::Settling)]) }, Some("PolicyBroken")),
        (PlanReport { stopped: true, ..rolling(&[("a", Phase::Failed)]) }, Some("Stopped")),
        (with(Problem::MissingSecret("key".into())), Some("Invalid")),
        (with(Problem::ChannelFailed("404".into())), Some("NoVersion")),
    ] {
        assert_eq!(stalled_by(&status_of(&report, &PlanStatus::default(), 0)), reason, "{report:?}");
    }
}

#[test]
fn a_generation_is_observed_only_once_its_channel_has_answered() {
    let first = status_of(&PlanReport { generation: 1, complete: true, ..rolling(&[]) }, &PlanStatus::default(), 0);
    let edited = PlanReport { generation: 2, ..rolling(&[]) };
    let resolving = status_of(&PlanReport { problem: Some(Problem::Resolving), ..edited.clone() }, &first, 1);
    let resolved = status_of(&edited, &resolving, 2);
    assert_eq!([&first, &resolving, &resolved].map(|status| status.observed_generation), [Some(1), Some(1), Some(2)]);
    assert!(is_urgent(&resolving, &resolved));
}

#[test]
fn a_standstill_stalls_every_generation_and_its_end_makes_no_success_of_one_that_was_not_judged() {
    let plan = PlanFacts::new(&serde_json::from_value(json!({"metadata": {"name": "os", "generation": 2}})).unwrap());
    let judged = |report| status_of(&PlanReport { generation: 1, ..report }, &PlanStatus::default(), 0);
    for (before, observed, reason) in [
        (PlanStatus::default(), PlanStatus::UNOBSERVED, None),
        (judged(PlanReport { complete: true, ..rolling(&[]) }), 1, None),
        (judged(PlanReport { stopped: true, ..rolling(&[]) }), 1, Some("Stopped")),
    ] {
        let halted = with_standstill(&before, &plan, Some("no right"), at(1));
        assert_eq!((halted.observed_generation, stalled_by(&halted)), (Some(2), Some("Standstill")));
        let ended = with_standstill(&halted, &plan, None, at(2));
        assert_eq!((ended.observed_generation, stalled_by(&ended)), (Some(observed), reason));
    }
}

#[test]
fn like_changes_make_one_event() {
    let done =
        |node: &str| Change { plan: "os".into(), node: Some(node.into()), kind: ChangeKind::Done, detail: "v2".into() };
    let messages: Vec<_> = events_of_changes(&[done("a"), done("b")]).into_iter().map(|event| event.message).collect();
    assert_eq!(messages, ["Finished v2 on a and b"]);
}

#[test]
fn the_progress_keeps_its_published_form() {
    let mut report = rolling(&[("a", Phase::Settling)]);
    report.waits = vec![wait(by("calm", Hook::Release), Some("a"), Reason::new("soon").until(Some(at(60))))];
    let progress = serde_json::to_value(Progress::new(&report, &Facts::default())).unwrap();
    let published = json!({
        "observedGeneration": 0, "observedAnnotations": "", "state": "rolling", "released": 0,
        "target": {"version": "v2", "hash": "f00"},
        "counts": {"total": 12, "pending": 8, "underWay": 1, "failed": 0, "done": 3, "skipped": 0, "disabled": 0, "unrolled": 0},
        "slots": [{"node": "a", "phase": "settling", "since": "1970-01-01T00:00:20Z",
                   "admitted": "1970-01-01T00:00:10Z", "version": "v2", "attempt": 1}],
        "waits": [{"policy": "calm", "kind": "release", "nodes": ["a"], "count": 1,
                   "reason": {"text": "soon", "until": "1970-01-01T00:01:00Z"},
                   "message": "a is settling, held by calm: soon, until 1970-01-01T00:01:00Z"}],
    });
    assert_eq!(progress, published);
    let later: Progress = serde_json::from_value(json!({"state": "dreaming", "new": 1})).unwrap();
    assert_eq!(later.state, State::Waiting);
}
