//! Records what the policy says.

use super::{change, nodes, see};
use crate::Time;
use crate::testing::Answer;

fn amend(reason: u32, amend: impl FnOnce(&mut Answer)) {
    change(|cluster| amend(&mut cluster.said.reasons[reason as usize]));
}

fn note(text: &str) -> Option<String> {
    assert!(text.len() <= 256, "a note may have 256 bytes, and this one has {}", text.len());
    (!text.is_empty()).then(|| text.into())
}

pub fn reason(text: &str) -> u32 {
    change(|cluster| cluster.said.reasons.push(Answer { reason: text.into(), ..Answer::default() }));
    see(|cluster| cluster.said.reasons.len() as u32 - 1)
}

pub fn until(reason: u32, at: i64) {
    amend(reason, |answer| answer.until = Some(Time::from_unix_millis(at)));
}

pub fn awaits_plan(reason: u32, name: &str) {
    amend(reason, |answer| answer.plans.push(name.into()));
}

pub fn awaits_node(reason: u32, node: u32) {
    let name = nodes::name(node);
    amend(reason, |answer| answer.nodes.push(name));
}

pub fn awaits_person(reason: u32, action: &str) {
    amend(reason, |answer| answer.person = Some(action.into()));
}

pub fn awaits_fact(reason: u32, what: &str) {
    amend(reason, |answer| answer.fact = Some(what.into()));
}

pub fn keep_cordon(reason: u32) {
    amend(reason, |answer| answer.keeps_cordon = true);
}

pub fn dormant(reason: u32) {
    amend(reason, |answer| answer.dormant = true);
}

pub fn set_slot_note(slot: u32, text: &str) {
    change(|cluster| cluster.slots[slot as usize].note = note(text));
}

pub fn set_rollout_note(plan: u32, text: &str) {
    change(|cluster| {
        let course = &mut cluster.plans[plan as usize].current;
        course.note = course.began.and(note(text));
    });
}

pub fn remark(plan: u32, text: &str) {
    change(|cluster| cluster.said.remarks.push((plan, text.into())));
}

pub fn progress(plan: u32, part: &str, done: u32, total: u32) {
    change(|cluster| cluster.said.progress.push((plan, format!("{part} {done}/{total}"))));
}

pub fn log(message: &str) {
    eprintln!("{message}");
}
