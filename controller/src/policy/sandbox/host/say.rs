//! The `say` interface. Every text becomes one short line, and all that a call says is bounded.

use std::sync::Arc;

use wasmtime::Result;

use super::{Host, Imports, bad_id};
use crate::facts::{Text, Timestamp, clip};
use crate::policy::limits::{LOG_LINES_PER_MINUTE, MAX_AWAITED, SAID_BYTES, SAID_BYTES_PER_SUBJECT};
use crate::policy::sandbox::stop::stop;
use crate::policy::sandbox::wire::time;
use crate::policy::transcript;
use crate::rollout::{Answer, MAX_NOTE_BYTES, Note, Reason};

const NAME_BYTES: usize = 253;

/// What the call under way has said so far.
#[derive(Default)]
pub(in crate::policy::sandbox) struct Said {
    answer: Answer,
    reasons: Vec<Reason>,
    room: usize,
}

/// How much a policy has logged in the present minute.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::policy) struct LogBudget {
    minute: i64,
    lines: u32,
}

pub(super) fn define(imports: &mut Imports<'_>) -> Result<()> {
    define_reasons(imports)?;
    define_asides(imports)
}

fn define_reasons(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("reason", |host, (text,): (String,)| {
        let text = host.line(&text, Reason::MAX_BYTES)?;
        let text = if text.is_empty() { "no reason given".into() } else { text };
        host.said.keep(size_of::<Reason>())?;
        host.said.reasons.push(Reason { text, ..Reason::default() });
        Ok(host.said.reasons.len() as u32 - 1)
    })?;
    imports
        .tell("until", |host, (id, at): (u32, i64)| host.said.reason(id).map(|reason| reason.until = Some(time(at))))?;
    imports.tell("awaits-plan", |host, (id, name): (u32, String)| {
        let name = host.line(&name, NAME_BYTES)?;
        host.said.awaits(id, name, |reason| &mut reason.plans)
    })?;
    imports.tell("awaits-node", |host, (id, node): (u32, u32)| {
        let name = host.node(node)?.name.clone();
        host.said.awaits(id, name, |reason| &mut reason.nodes)
    })?;
    imports.tell("awaits-fact", |host, (id, what): (u32, String)| {
        let what = host.line(&what, Reason::MAX_BYTES)?;
        host.said.awaits(id, what, |reason| &mut reason.facts)
    })?;
    imports.tell("awaits-person", |host, (id, action): (u32, String)| {
        let action = host.line(&action, Reason::MAX_BYTES)?;
        host.said.reason(id).map(|reason| reason.person = Some(action))
    })?;
    imports.tell("keep-cordon", |host, (id,): (u32,)| host.said.reason(id).map(|reason| reason.keep_cordon = true))?;
    imports.tell("dormant", |host, (id,): (u32,)| host.said.reason(id).map(|reason| reason.dormant = true))
}

/// What a policy says of a Plan that it does not select has no effect.
fn define_asides(imports: &mut Imports<'_>) -> Result<()> {
    imports.tell("set-slot-note", |host, (slot, note): (u32, String)| {
        let (slot, note) = (host.slot_id(slot)?, host.said.note(&note)?);
        if host.selects(host.view.plan_of(slot)) {
            host.said.answer.notes.push(Note::Slot(slot, note));
        }
        Ok(())
    })?;
    imports.tell("set-rollout-note", |host, (plan, note): (u32, String)| {
        let (plan, note) = (host.plan_id(plan)?, host.said.note(&note)?);
        if host.selects(plan) {
            host.said.answer.notes.push(Note::Rollout(plan, note));
        }
        Ok(())
    })?;
    imports.tell("remark", |host, (plan, text): (u32, String)| {
        let (plan, text) = (host.plan_id(plan)?, host.line(&text, Reason::MAX_BYTES)?);
        if host.selects(plan) && !text.is_empty() {
            host.said.answer.remarks.push((plan, text));
        }
        Ok(())
    })?;
    imports.tell("progress", |host, (plan, part, done, total): (u32, String, u32, u32)| {
        let (plan, part) = (host.plan_id(plan)?, host.line(&part, NAME_BYTES)?);
        if host.selects(plan) {
            host.said.answer.parts.push((plan, part, done.min(total), total));
        }
        Ok(())
    })?;
    imports.tell("log", |host, (message,): (String,)| {
        transcript::log(&host.identity.name, host.view.now, || short_line(&message, Reason::MAX_BYTES));
        let policy = &*host.identity.name;
        match host.log.count_line(host.view.now) {
            ..=LOG_LINES_PER_MINUTE => tracing::info!(policy, "{}", short_line(&message, Reason::MAX_BYTES)),
            line if line == LOG_LINES_PER_MINUTE + 1 => {
                tracing::warn!(policy, "dropping this minute's further log lines")
            }
            _ => {}
        }
        Ok(())
    })?;
    imports.tell("panicked", |host, (message,): (String,)| {
        host.owed += 10_000;
        host.panic = Some(short_line(&message, Reason::MAX_BYTES));
        Ok(())
    })
}

/// Looks at no more of a long text than can be kept.
fn short_line(text: &str, bytes: usize) -> String {
    clip(&text[..text.floor_char_boundary(2 * bytes)], bytes)
}

impl Host {
    fn line(&mut self, text: &str, bytes: usize) -> Result<Text> {
        let line = short_line(text, bytes);
        self.owed += 5 * text.len().min(2 * bytes) as u64;
        self.said.keep(line.len() + 48)?;
        Ok(line.into())
    }
}

impl Said {
    pub fn begin(&mut self, subjects: usize) {
        *self = Self { room: SAID_BYTES + SAID_BYTES_PER_SUBJECT * subjects, ..Self::default() };
    }

    /// Takes what the call has said: an answer still without verdicts or sort keys, and the reasons by id.
    pub fn take(&mut self) -> (Answer, Vec<Arc<Reason>>) {
        let Self { answer, reasons, .. } = std::mem::take(self);
        (answer, reasons.into_iter().map(Arc::new).collect())
    }

    pub(super) fn wake_at(&mut self, at: Timestamp) {
        self.answer.wake = Some(self.answer.wake.map_or(at, |earlier| earlier.min(at)));
    }

    fn keep(&mut self, bytes: usize) -> Result<()> {
        let room = self.room.checked_sub(bytes);
        self.room = room.ok_or_else(|| stop("gave more reasons, notes and remarks than one call may"))?;
        Ok(())
    }

    fn reason(&mut self, id: u32) -> Result<&mut Reason> {
        self.reasons.get_mut(id as usize).ok_or_else(|| bad_id("reason"))
    }

    fn awaits(&mut self, id: u32, what: Text, list: fn(&mut Reason) -> &mut Vec<Text>) -> Result<()> {
        let list = list(self.reason(id)?);
        if list.len() == MAX_AWAITED || list.contains(&what) {
            return Ok(());
        }
        list.push(what);
        self.keep(size_of::<Text>())
    }

    /// A note that is too long is an error. Other texts are truncated, but a note is data that the policy reads back.
    fn note(&mut self, note: &str) -> Result<Text> {
        if note.len() > MAX_NOTE_BYTES {
            return Err(stop(format!("left a note of over {MAX_NOTE_BYTES} bytes")));
        }
        self.keep(note.len() + 48)?;
        Ok(note.into())
    }
}

impl LogBudget {
    /// Counts a log line, and returns how many there have been in this minute.
    fn count_line(&mut self, now: Timestamp) -> u32 {
        let minute = now.as_second() / 60;
        *self = Self { minute, lines: if self.minute == minute { self.lines.saturating_add(1) } else { 1 } };
        self.lines
    }
}
