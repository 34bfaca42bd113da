//! What fits in the ledger. A slot is charged its largest size from the start, so that it can always end.

use std::collections::BTreeMap;

use super::{Ledger, PlanRecord, Slot};
use crate::facts::{Target, Text, clip};

pub const MAX_SLOTS: usize = 500;
/// A ConfigMap holds 1,048,576.
pub const MAX_LEDGER_BYTES: usize = 1_000_000;
/// All Plans' specs and targets together, so that they can never crowd out the slots.
pub const MAX_PLANS_BYTES: usize = 500_000;
pub const MAX_NOTE_BYTES: usize = 256;

/// As JSON.
const MAX_FAILURE_BYTES: usize = 320;
const MAX_POLICY_NAME_BYTES: usize = 64;
/// All of a slot but its names, target and notes.
const SLOT_BYTES: usize = 1_200;
/// All of a Plan's record but its name, targets, spec and notes.
const RECORD_BYTES: usize = 600;

/// Whether the ledger can grow by so much.
pub(super) fn fits(ledger: &Ledger, more: usize) -> bool {
    of_records(ledger) + ledger.slots.iter().map(of_slot).sum::<usize>() + more <= MAX_LEDGER_BYTES
}

/// Whether its Plans' records can.
pub(super) fn fits_record(ledger: &Ledger, more: usize) -> bool {
    of_records(ledger) + more <= MAX_PLANS_BYTES && fits(ledger, more)
}

fn of_records(ledger: &Ledger) -> usize {
    ledger.plans.iter().map(|(name, record)| of_record(name, record)).sum()
}

pub(super) fn of_slot(slot: &Slot) -> usize {
    SLOT_BYTES
        + slot.plan.len()
        + slot.node.len()
        + slot.boot_id.len()
        + of_target(&slot.target)
        + of_notes(&slot.notes)
}

pub(super) fn of_record(name: &str, record: &PlanRecord) -> usize {
    let course = &record.current;
    let notes = course.rollout.as_ref().map_or(0, |rollout| of_notes(&rollout.notes));
    let targets = of_target(&record.latest) + of_target(&course.target);
    let remembered =
        record.requires.iter().map(|policy| as_json(policy) + 16).sum::<usize>() + record.approved.len() * 100;
    RECORD_BYTES + name.len() + targets + remembered + course.pinned.bytes + as_json(&course.hash_input) + notes
}

pub(super) fn of_note(policy: &str, note: &str) -> usize {
    policy.len() + as_json(note) + 6
}

pub(super) fn of_target(target: &Target) -> usize {
    70 + as_json(&target.version) + target.hash.len() + target.run.as_deref().map_or(0, as_json)
}

/// A failure's message, cut to the room reserved for it.
pub(super) fn failure_message(message: &str) -> Text {
    let lengths = (MAX_FAILURE_BYTES / 2..=MAX_FAILURE_BYTES).rev().step_by(16);
    let mut cuts = lengths.map(|bytes| clip(message, bytes));
    cuts.find(|cut| as_json(cut) <= MAX_FAILURE_BYTES).unwrap_or_default().into()
}

pub(super) fn policy_name(name: &str) -> Text {
    clip(name, MAX_POLICY_NAME_BYTES).into()
}

fn of_notes(notes: &BTreeMap<Text, Text>) -> usize {
    notes.iter().map(|(policy, note)| of_note(policy, note)).sum()
}

fn as_json(text: &str) -> usize {
    let escaped = |byte| match byte {
        b'"' | b'\\' => 2,
        ..0x20 => 6,
        _ => 1,
    };
    text.bytes().map(escaped).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::{Failure, FailureStage, Step, Timestamp};
    use crate::rollout::{Ending, JobRef, Phase};

    #[test]
    fn a_slot_at_its_largest_fits_what_was_reserved_at_admission() {
        let uid = Text::from("0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f");
        let at: Timestamp = "2030-12-31T23:59:59.123456789Z".parse().unwrap();
        let admitted = Slot {
            id: "0123456789ab".into(),
            node_uid: uid.clone(),
            boot_id: uid.clone(),
            recipe: "0123456789ab".into(),
            target: Target { run: Some("\"".repeat(80).into()), ..Target::default() }.running(&"0123456789ab".into()),
            ..Slot::default()
        };
        let largest = Slot {
            phase: Phase::Withdrawing,
            since: at,
            admitted: at,
            attempt: u32::MAX,
            tries: u32::MAX,
            job: Some(JobRef { uid, step: Step::Upgrade }),
            prepared: true,
            started: true,
            cordon: true,
            inherited: true,
            marked: true,
            drain_began: Some(at),
            failure: Some(Failure {
                stage: FailureStage::Release,
                at,
                message: failure_message(&"\"\\\n".repeat(400)),
                started: false,
                started_earlier: true,
                deselected: true,
                rebooted: true,
                exit_code: Some(i32::MIN),
                by: Some(policy_name(&"p".repeat(253))),
            }),
            keeps_job: true,
            retry: true,
            repairs: true,
            rests_until: Some(at),
            ending: Some(Ending::NodeGone),
            ..admitted.clone()
        };
        assert!(largest.failure.as_ref().unwrap().message.len() >= 160);
        assert!(serde_json::to_string(&largest).unwrap().len() < of_slot(&admitted));
    }
}
