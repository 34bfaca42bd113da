use std::collections::{BTreeMap, BTreeSet};

use strum::VariantNames;

use super::*;
use crate::facts::FailureStage;
use crate::rollout::capacity;

fn job(step: Step) -> JobRef {
    JobRef { uid: "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f".into(), step }
}

fn failure(stage: FailureStage) -> Failure {
    Failure { stage, started: true, ..Failure::default() }
}

/// Each state, with each value of the data that decides which events it takes.
fn every_slot() -> Vec<Slot> {
    let mut states = Vec::from_iter(Step::after(None).map(|step| State::Running { job: job(step) }));
    for job in Step::after(None).map(|step| Some(job(step))).chain([None]) {
        let failed = |stage| State::Failed {
            failure: failure(stage),
            job: FailedJob::new(job.clone(), true),
            retry_requested: false,
        };
        states.extend([
            State::Admitted { job: job.clone() },
            State::Draining { job: job.clone(), began: None },
            State::Settling { job: job.clone() },
            State::Rebooting { job: job.clone(), asked: None },
            State::Rebooting { job: job.clone(), asked: Some(Timestamp::MAX) },
            failed(FailureStage::Upgrade),
            failed(FailureStage::Release),
            State::Withdrawing { job: job.clone(), then: AfterWithdrawal::Readmit },
            State::Released { job: job.clone(), ending: Ending::Done },
            State::Released { job: job.clone(), ending: Ending::Skipped },
        ]);
    }
    let attempt = Attempt { earlier_failure: Some(failure(FailureStage::Upgrade)), ..Attempt::default() };
    let slot = |state| {
        Slot::adopted(SlotKey::default(), attempt.clone(), state, Timestamp::default(), NodeClaim::AdoptedCordon)
    };
    let rebooting = |slot: &Slot| Slot { attempt: Attempt { reboots: true, ..slot.attempt.clone() }, ..slot.clone() };
    states.into_iter().map(slot).flat_map(|slot| [rebooting(&slot), slot]).collect()
}

fn every_event() -> Vec<SlotEvent> {
    let events = vec![
        SlotEvent::Cordoned { may_evict: true },
        SlotEvent::JobStarted,
        SlotEvent::JobSucceeded,
        SlotEvent::NotNeeded,
        SlotEvent::RebootAsked,
        SlotEvent::Rebooted,
        SlotEvent::AfterChanged(Some(After::new(Some("uid".into()), AfterStage::Owed))),
        SlotEvent::AfterRenewed,
        SlotEvent::RetryAnswered,
        SlotEvent::Failed { failure: failure(FailureStage::Upgrade), keeps_job: true },
        SlotEvent::Withdrawn(AfterWithdrawal::End(Ending::Returned)),
        SlotEvent::RetryGivenUp { asks_again: true },
        SlotEvent::Readmitted { attempt: Box::default(), claim: NodeClaim::Cordon },
        SlotEvent::CheckedAgain,
        SlotEvent::Ended { ending: Ending::Done, skipped: None },
        SlotEvent::Ended { ending: Ending::NodeGone, skipped: None },
        SlotEvent::JobCreated(job(Step::Upgrade)),
        SlotEvent::JobNameTaken,
        SlotEvent::ShellMissing,
        SlotEvent::PodsFailed(3),
        SlotEvent::JobGone,
        SlotEvent::BootIdRead("boot".into()),
        SlotEvent::UpgradeSeen,
        SlotEvent::EvictionsBegan,
        SlotEvent::EvictionsHeld,
        SlotEvent::LeftLoadBalancers,
        SlotEvent::NodeEmptied,
        SlotEvent::FailureExplained(failure(FailureStage::Prepare)),
        SlotEvent::RetryRequested,
        SlotEvent::FailedJobLetGo,
        SlotEvent::CalledOff(Ending::Skipped),
        SlotEvent::Marked,
        SlotEvent::Uncordoned,
        SlotEvent::NodeReplaced("uid".into()),
        SlotEvent::Rests(Some(Timestamp::MAX)),
        SlotEvent::Noted { policy: "calm".into(), note: "settled".into() },
    ];
    let named: BTreeSet<&str> = events.iter().map(Into::into).collect();
    assert_eq!(named, SlotEvent::VARIANTS.iter().copied().collect(), "add the new event to this list");
    events
}

/// Each slot and event, with the slot afterwards.
fn every_step() -> Vec<(Slot, SlotEvent, Result<Transition, IllegalEvent>, Slot)> {
    let step = |before: &Slot, event: SlotEvent| {
        let mut after = before.clone();
        let result = after.apply(event.clone(), Timestamp::MAX);
        (before.clone(), event, result, after)
    };
    every_slot().iter().flat_map(|slot| every_event().into_iter().map(move |event| step(slot, event))).collect()
}

#[test]
fn the_table_in_the_architecture_has_every_transition_and_no_other() {
    let mut real: BTreeMap<(String, String), BTreeSet<String>> = BTreeMap::new();
    for (_, event, result, _) in every_step() {
        if let Some(Transition { from, to }) = result.ok().filter(|transition| transition.from != transition.to) {
            real.entry((<&str>::from(&event).into(), to.name().into())).or_default().insert(from.name().into());
        }
    }
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../ARCHITECTURE.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Event | From | To |")).skip(2);
    let row = |line: &str| {
        let cells = Vec::from_iter(line.split('|').skip(1).map(|cell| cell.trim().trim_matches('`').to_owned()));
        ((cells[0].clone(), cells[2].clone()), cells[1].split(", ").map(str::to_owned).collect())
    };
    assert_eq!(table.take_while(|line| line.starts_with('|')).map(row).collect::<BTreeMap<_, _>>(), real);
}

#[test]
fn an_illegal_event_changes_nothing_and_every_slot_is_read_back_as_it_was_stored() {
    for (before, event, result, after) in every_step() {
        assert!(result.is_ok() || after == before, "{event:?} changed {before:?}");
        assert_eq!(serde_json::from_str::<Slot>(&serde_json::to_string(&after).unwrap()).unwrap(), after);
    }
}

#[test]
fn only_a_settling_slot_or_one_that_is_not_needed_can_end_as_done() {
    let became_done = every_step()
        .into_iter()
        .filter(|(before, .., after)| before.ending().is_none() && after.ending() == Some(Ending::Done));
    assert_eq!(
        became_done
            .map(|(before, event, ..)| (before.phase(), matches!(event, SlotEvent::NotNeeded)))
            .collect::<BTreeSet<_>>(),
        [(Phase::Admitted, true), (Phase::Preparing, true), (Phase::Settling, false)].into()
    );
}

#[test]
fn a_slot_at_its_largest_fits_what_was_reserved_at_admission() {
    let (uid, digest) = (job(Step::Upgrade).uid, Text::from("0123456789ab"));
    let at: Timestamp = "2030-12-31T23:59:59.123456789Z".parse().unwrap();
    let failure = Failure {
        stage: FailureStage::Release,
        at,
        message: capacity::failure_message(&"\"\\\n".repeat(400)),
        started: false,
        started_earlier: true,
        deselected: true,
        node_down: true,
        rebooted: true,
        exit_code: Some(i32::MIN),
        by: Some(capacity::policy_name(&"p".repeat(253))),
    };
    assert!(failure.message.len() >= 160);
    let key = SlotKey { id: digest.clone(), node_uid: uid.clone(), ..SlotKey::default() };
    let target = Target { run: Some("\"".repeat(80).into()), ..Target::default() }.running(&digest);
    let admitted =
        Slot::admitted(key, Attempt { target, job_digest: digest, boot_id: uid, admitted: at, ..Attempt::default() });
    let attempt = Attempt {
        serial: u32::MAX,
        number: u32::MAX,
        finished: Some(Step::Prepare),
        upgrade_started: true,
        lacks_shell: true,
        reboots: true,
        not_needed: true,
        signalled: true,
        failed_pods: u32::MAX,
        repairs: true,
        excluded: Some(at),
        emptied: Some(at),
        earlier_failure: Some(failure.clone()),
        ..admitted.attempt.clone()
    };
    let job = Some(job(Step::Upgrade));
    for state in [
        State::Draining { job: job.clone(), began: Some(at) },
        State::Failed { failure, job: FailedJob::new(job.clone(), true), retry_requested: true },
        State::Withdrawing { job, then: AfterWithdrawal::End(Ending::NodeGone) },
    ] {
        let largest = Slot {
            attempt: attempt.clone(),
            state,
            claim: NodeClaim::AdoptedCordon,
            after: Some(After {
                job: Some(admitted.key.node_uid.clone()),
                stage: AfterStage::Failed,
                under_skip: true,
                pod_failed: true,
            }),
            rests_until: Some(at),
            ..admitted.clone()
        };
        assert!(serde_json::to_string(&largest).unwrap().len() < capacity::of_slot(&admitted));
    }
}
