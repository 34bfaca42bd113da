//! Records what the policy says.

use super::{change, nodes, plans, see, slots};
use crate::Time;
use crate::testing::Answer;
use crate::testing::cluster::Said;
use crate::testing::line::clip;
use crate::testing::zones::time;

const LINE_BYTES: usize = 512;

fn amend(reason: u32, amend: impl FnOnce(&mut Answer)) {
    change(|cluster| amend(&mut cluster.said.reasons[reason as usize]));
}

fn note(text: &str) -> Option<String> {
    assert!(text.len() <= 256, "a note may have 256 bytes, and this one has {}", text.len());
    (!text.is_empty()).then(|| text.into())
}

pub fn reason(text: &str) -> u32 {
    let reason = Some(clip(text, LINE_BYTES)).filter(|line| !line.is_empty()).unwrap_or("no reason given".into());
    change(|cluster| cluster.said.reasons.push(Answer { reason, ..Answer::default() }));
    see(|cluster| cluster.said.reasons.len() as u32 - 1)
}

pub fn until(reason: u32, at: i64) {
    amend(reason, |answer| answer.until = Some(Time::from_unix_millis(time(at).as_millisecond())));
}

pub fn awaits_plan(reason: u32, name: &str) {
    amend(reason, |answer| answer.plans.push(name.into()));
}

pub fn awaits_node(reason: u32, node: u32) {
    let name = nodes::name(node);
    amend(reason, |answer| answer.nodes.push(name));
}

pub fn awaits_person(reason: u32, action: &str) {
    amend(reason, |answer| answer.person = Some(clip(action, LINE_BYTES)));
}

pub fn awaits_fact(reason: u32, what: &str) {
    amend(reason, |answer| answer.fact = Some(clip(what, LINE_BYTES)));
}

pub fn keep_cordon(reason: u32) {
    amend(reason, |answer| answer.keeps_cordon = true);
}

pub fn dormant(reason: u32) {
    amend(reason, |answer| answer.dormant = true);
}

pub fn set_slot_note(slot: u32, text: &str) {
    let note = note(text);
    about(slots::plan(slot), |said| said.slot_notes.push((slot, note)));
}

pub fn set_rollout_note(plan: u32, text: &str) {
    let note = note(text);
    about(plan, |said| said.plan_notes.push((plan, note)));
}

pub fn remark(plan: u32, text: &str) {
    let line = Some(clip(text, LINE_BYTES)).filter(|line| !line.is_empty());
    about(plan, |said| said.remarks.extend(line.map(|line| (plan, line))));
}

pub fn progress(plan: u32, part: &str, done: u32, total: u32) {
    about(plan, |said| said.progress.push((plan, format!("{part} {}/{total}", done.min(total)))));
}

pub fn log(message: &str) {
    eprintln!("{message}");
    change(|cluster| cluster.said.log.push(message.into()));
}

/// What a policy says of a Plan that it does not select has no effect.
fn about(plan: u32, say: impl FnOnce(&mut Said)) {
    if plans::selected(plan) {
        change(|cluster| say(&mut cluster.said));
    }
}
