//! How the history words a slot's transitions.

use super::wanted;
use crate::facts::Text;
use crate::rollout::{Ending, Entry, Event, Phase, Slot, SlotEvent, SlotId, View};

/// The entry for the phase that the slot is in now.
pub(super) fn of_phase(view: &View, id: SlotId, reason: Text) -> Entry {
    let slot = view.slot(id);
    let runs_a_job = matches!(slot.phase(), Phase::Preparing | Phase::Upgrading);
    let step = slot.job().filter(|_| runs_a_job).map(|job| job.step);
    Entry { step, ..of_slot(view, id, event_of(slot), reason) }
}

pub(super) fn of_slot(view: &View, id: SlotId, event: Event, reason: Text) -> Entry {
    let slot = view.slot(id);
    Entry {
        node: Some(slot.node().clone()),
        version: Some(slot.target().version.clone()),
        attempt: Some(slot.attempt().number),
        ..Entry::new(view.now, event, reason).of_plan(slot.plan())
    }
}

/// Why an event that is about to happen moves the slot. None if it never does.
pub(super) fn cause(view: &View, id: SlotId, event: &SlotEvent) -> Option<Text> {
    let slot = view.slot(id);
    let step = || slot.job().map_or("its Job", |job| job.step.name());
    Some(match event {
        SlotEvent::Cordoned { .. } => "its pod is ready, and the node is cordoned".into(),
        SlotEvent::JobStarted if slot.phase() == Phase::Withdrawing => format!("{} had started already", step()).into(),
        SlotEvent::JobStarted => format!("{} may start", step()).into(),
        SlotEvent::JobSucceeded => format!("{} has succeeded", step()).into(),
        SlotEvent::NotNeeded => "its probe has found nothing to do".into(),
        SlotEvent::RebootAsked => "the node is told to reboot".into(),
        SlotEvent::Rebooted => "the node is back with a new boot ID".into(),
        SlotEvent::Failed { failure, .. } => failure.message.clone(),
        SlotEvent::RetryGivenUp { .. } => {
            format!("the retry is given up, after: {}", slot.last_failure()?.message).into()
        }
        SlotEvent::Readmitted { .. } if slot.phase() != Phase::Failed || wanted::is_outdated(view, id) => {
            "it starts again, as the Plan is now".into()
        }
        SlotEvent::Readmitted { .. } if slot.is_retry_requested(&view.facts.jobs) => "a retry was asked for".into(),
        SlotEvent::Readmitted { .. } => "a policy retries it".into(),
        SlotEvent::CheckedAgain if slot.phase() == Phase::Released => {
            "the node went down before it was labelled".into()
        }
        SlotEvent::CheckedAgain => "its work is done, and it is checked again".into(),
        SlotEvent::Ended { ending: Ending::Done, .. } => "every policy releases it".into(),
        SlotEvent::Ended { .. } => "it has withdrawn".into(),
        _ => return None,
    })
}

fn event_of(slot: &Slot) -> Event {
    match (slot.phase(), slot.ending()) {
        (Phase::Admitted, _) => Event::Admitted,
        (Phase::Preparing, _) => Event::Preparing,
        (Phase::Draining, _) => Event::Draining,
        (Phase::Upgrading, _) => Event::Upgrading,
        (Phase::Rebooting, _) => Event::Rebooting,
        (Phase::Settling, _) => Event::Settling,
        (Phase::Failed, _) => Event::Failed,
        (Phase::Withdrawing, _) => Event::Withdrawing,
        (Phase::Released, Some(Ending::Done)) if slot.attempt().not_needed => Event::NotNeeded,
        (Phase::Released, Some(Ending::Done)) => Event::Done,
        (Phase::Released, Some(Ending::Skipped)) => Event::Skipped,
        (Phase::Released, _) => Event::Returned,
    }
}
