//! Keeps what a policy says besides its verdicts: remarks, progress and notes.

use super::Asking;
use crate::facts::Text;
use crate::rollout::{ActiveTarget, Answer, MAX_NOTE_BYTES, Note, Part, PlanId, Remark, SlotEvent, capacity};

const MAX_REMARKS: usize = 8;
const MAX_PARTS: usize = 64;

impl Asking<'_, '_, '_, '_> {
    pub(super) fn take_asides(&mut self, policy: usize, answer: &mut Answer) {
        self.out.wake_at(answer.wake);
        for note in std::mem::take(&mut answer.notes) {
            self.keep_note(policy, note);
        }
        if self.ledger.policies[policy].shadow {
            return;
        }
        for (plan, text) in std::mem::take(&mut answer.remarks) {
            self.keep_remark(policy, plan, text);
        }
        for (plan, name, done, total) in std::mem::take(&mut answer.parts) {
            let is_selected = self.selects(policy, plan);
            let parts = &mut self.out.findings_mut(plan).parts;
            parts.retain(|part| part.name != name);
            if is_selected && parts.len() < MAX_PARTS {
                parts.push(Part { name, done, total });
            }
        }
    }

    pub(super) fn selects(&self, policy: usize, plan: PlanId) -> bool {
        self.ledger.plan(plan).policies.contains(&policy)
    }

    pub(super) fn keep_remark(&mut self, policy: usize, plan: PlanId, text: Text) {
        let (remark, is_selected) =
            (Remark { policy: self.ledger.policies[policy].name.clone(), text }, self.selects(policy, plan));
        let remarks = &mut self.out.findings_mut(plan).remarks;
        if is_selected && remarks.len() < MAX_REMARKS && !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }

    fn keep_note(&mut self, policy: usize, note: Note) {
        let name = self.ledger.policies[policy].note_key();
        let (plan, notes, text) = match &note {
            Note::Slot(slot, text) => (self.ledger.plan_of(*slot), Some(self.ledger.slot(*slot).notes()), text),
            Note::Rollout(plan, text) => (*plan, self.ledger.active_target(*plan).map(ActiveTarget::notes), text),
        };
        if !self.selects(policy, plan) {
            return;
        }
        let Some(notes) = notes else {
            return self.keep_remark(policy, plan, "its note was not kept: the Plan has no target".into());
        };
        let text = Text::from(&text[..text.floor_char_boundary(MAX_NOTE_BYTES)]);
        let known = notes.get(&name).map_or("", |known| known);
        if *known == *text {
            return;
        }
        if text.len() > known.len() && !capacity::fits(self.ledger.stored(), capacity::of_note(&name, &text)) {
            return self.keep_remark(policy, plan, "its note was not kept: the ledger is full".into());
        }
        self.panel.wrote_notes = true;
        if let Note::Slot(slot, _) = note {
            self.ledger.apply(slot, SlotEvent::Noted { policy: name, note: text });
        } else if let Some(notes) = self.ledger.active_target_mut(plan).map(ActiveTarget::notes_mut) {
            notes.remove(&name);
            notes.extend((!text.is_empty()).then_some((name, text)));
        }
    }
}
