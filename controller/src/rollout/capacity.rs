//! What fits in the ledger. A slot is charged its largest size from the start, so that it can always end.

use std::collections::BTreeMap;

use super::{Attempt, Ledger, MAX_STARTS_BYTES, PlanRecord, Slot};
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
const SLOT_BYTES: usize = 1_440;
/// All of a Plan's record but its name, targets, spec and notes.
const RECORD_BYTES: usize = 600;
const SCHEDULE_BYTES: usize = 120;

/// Whether the ledger can grow by so much. The record of starts always has its room.
pub(super) fn fits(ledger: &Ledger, more: usize) -> bool {
    MAX_STARTS_BYTES + of_records(ledger) + ledger.slots.iter().map(of_slot).sum::<usize>() + more <= MAX_LEDGER_BYTES
}

/// Whether its Plans' records can.
pub(super) fn fits_record(ledger: &Ledger, more: usize) -> bool {
    of_records(ledger) + more <= MAX_PLANS_BYTES && fits(ledger, more)
}

fn of_records(ledger: &Ledger) -> usize {
    ledger.plans.iter().map(|(name, record)| of_record(name, record)).sum()
}

pub(super) fn of_slot(slot: &Slot) -> usize {
    SLOT_BYTES + slot.plan().len() + slot.node().len() + of_attempt(slot.attempt()) + of_notes(slot.notes())
}

pub(super) fn of_attempt(attempt: &Attempt) -> usize {
    attempt.boot_id.len() + of_target(&attempt.target)
}

pub(super) fn of_record(name: &str, record: &PlanRecord) -> usize {
    let active = &record.current;
    let notes = of_notes(active.notes());
    let targets = of_target(&record.latest) + of_target(&active.target);
    let remembered =
        record.requires.iter().map(|policy| as_json(policy) + 16).sum::<usize>() + record.approved.len() * 100;
    let own_fields = record
        .own_fields
        .as_ref()
        .map_or(0, |own| 80 + own.set.iter().chain(&own.dropped).map(|path| path.len() + 3).sum::<usize>());
    let fixed = RECORD_BYTES + own_fields + if active.schedule.is_empty() { 0 } else { SCHEDULE_BYTES };
    fixed + name.len() + targets + remembered + active.pinned.bytes + as_json(&active.hash_input) + notes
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

pub(super) fn of_notes(notes: &BTreeMap<Text, Text>) -> usize {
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
