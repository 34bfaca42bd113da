//! Phrases that the status, the simulator and the commands share. Each is one line, free of control characters.

use jiff::{RoundMode, TimestampRound, Unit};

use crate::facts::{Failure, Firings, Step, Timestamp, clip};
use crate::rollout::{Author, Cause, ChangeKind, Hook, Phase, Reason, SlotReport, Wait, WaitSource};

pub const ALL_PAUSED: &str = "all Plans are paused";
pub const CHANNEL_FAILS: &str = "the channel's last version stands";

const PHRASE_BYTES: usize = 700;
const FIRING_DEFERRED: &str = "a firing is deferred";

/// `a`, `a and b`, `a, b and c`, or `a, b, c and 4 more` if there are `count` in all.
pub fn names<T: AsRef<str>>(first: &[T], count: usize) -> String {
    let shown: Vec<&str> = first.iter().map(AsRef::as_ref).collect();
    match (shown.split_last(), count.saturating_sub(shown.len())) {
        (None, _) => String::new(),
        (Some((only, [])), 0) => (*only).to_owned(),
        (Some((last, others)), 0) => format!("{} and {last}", others.join(", ")),
        (Some(_), more) => format!("{} and {more} more", shown.join(", ")),
    }
}

/// As [`names`], with three at most.
pub fn few_names<T: AsRef<str>>(first: &[T], count: usize) -> String {
    names(&first[..first.len().min(3)], count)
}

/// `1 node`, `2 nodes`.
pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// The first whole second that is not before `at`.
pub fn whole_second(at: Timestamp) -> Timestamp {
    at.round(TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil)).unwrap_or(at)
}

/// `a is draining`, `a and b are draining`.
pub fn nodes_that_are<T: AsRef<str>>(nodes: &[T], count: usize, activity: &str) -> String {
    format!("{} {} {activity}", few_names(nodes, count), if count == 1 { "is" } else { "are" })
}

/// What a node is doing, to follow "is".
pub fn activity(phase: Phase, step: Option<Step>) -> &'static str {
    match (phase, step) {
        (Phase::Preparing, Some(Step::Probe)) => "being probed",
        (Phase::Preparing, Some(Step::Before)) => "running before",
        (Phase::Upgrading, Some(Step::Reboot)) => Phase::Rebooting.name(),
        (Phase::Settling | Phase::Withdrawing, Some(Step::After)) => "running after",
        _ => phase.name(),
    }
}

/// The words of a reason, until when it holds, and what a person can do.
pub fn reason(reason: &Reason) -> String {
    let mut text = reason.text.to_string();
    if let Some(until) = reason.until.map(|at| whole_second(at).to_string()).filter(|until| !text.contains(until)) {
        text = format!("{text}, until {until}");
    }
    if let Some(person) = reason.person.as_deref().filter(|person| !text.contains(person)) {
        text = format!("{text} ({person})");
    }
    clip(&text, PHRASE_BYTES)
}

/// In the words of `standard`'s hold.
pub fn paused_all(reason: &str) -> String {
    let colon = if reason.is_empty() { "" } else { ": " };
    format!("{ALL_PAUSED}{colon}{reason} (run `usher resume --all`)")
}

/// Names the next firing, unless one of the waits that are shown does, or says that it is deferred.
pub fn next_firing(schedule: &Firings, shown: &[String]) -> Option<String> {
    let next = whole_second(schedule.next_firing?).to_string();
    let is_told = shown.iter().any(|text| text.contains(&next) || text.starts_with(FIRING_DEFERRED));
    (!is_told).then(|| format!("next firing at {next}"))
}

/// What went wrong, with the exit code.
pub fn failure(failure: &Failure) -> String {
    let mut text = failure.message.to_string();
    if let Some(policy) = failure.by.as_deref().filter(|policy| !text.starts_with(policy)) {
        text = format!("{policy}: {text}");
    }
    if let Some(code) = failure.exit_code.filter(|code| !text.contains(&format!(" {code}"))) {
        text = format!("exit code {code}: {text}");
    }
    clip(&text, PHRASE_BYTES)
}

/// Says who waits, for which policy or cause, and until when. `slots` are those of the wait's Plan.
pub fn wait(wait: &Wait, slots: &[SlotReport]) -> String {
    let count = wait.count as usize;
    let nodes = few_names(&wait.nodes, count);
    let slot = wait.nodes.first().and_then(|node| slots.iter().find(|slot| slot.node == *node));
    let why = reason(&wait.reason);
    let on_nodes = |preposition: &str| if nodes.is_empty() { String::new() } else { format!(" {preposition} {nodes}") };
    let text = match (&wait.source, slot) {
        (WaitSource::Unusable { name, shadow: true }, _) => format!("in shadow, policy {name}: {why}"),
        (WaitSource::Unusable { name, .. }, _) if why.contains(&format!("policy {name}")) => why,
        (WaitSource::Unusable { name, .. }, _) => format!("policy {name}: {why}"),
        (WaitSource::Policy { name, shadow: true, .. }, _) => {
            format!("in shadow, {name} would object{}: {why}", on_nodes("to"))
        }
        (WaitSource::Policy { name, .. }, _) if wait.stops => format!("stopped by {name}{}: {why}", on_nodes("at")),
        (WaitSource::Policy { name, hook: Hook::Schedule, .. }, _) => format!("{FIRING_DEFERRED} by {name}: {why}"),
        (WaitSource::Policy { name, hook: Hook::Supersede, .. }, _) => format!("deferred by {name}: {why}"),
        (WaitSource::Policy { name, hook: Hook::Recover, .. }, _) => format!("{name}{}: {why}", on_nodes("on")),
        (WaitSource::Policy { name, .. }, _) if nodes.is_empty() => format!("held by {name}: {why}"),
        (WaitSource::Policy { name, hook: Hook::Release, .. }, _) => {
            format!("{}, held by {name}: {why}", nodes_that_are(&wait.nodes, count, Phase::Settling.name()))
        }
        (WaitSource::Policy { name, .. }, _) => format!("{nodes} held by {name}: {why}"),
        (WaitSource::Core(_), _) if nodes.is_empty() => why,
        (WaitSource::Core(Cause::Drain | Cause::Job), Some(slot))
            if !matches!(slot.phase, Phase::Upgrading | Phase::Failed) =>
        {
            format!("{}: {why}", nodes_that_are(&wait.nodes, count, activity(slot.phase, slot.step)))
        }
        (WaitSource::Core(_), _) => format!("{nodes}: {why}"),
    };
    clip(&text, PHRASE_BYTES + 200)
}

/// What happened, for a log or a timeline.
pub fn change(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Fired => "schedule fired",
        ChangeKind::Began => "rollout began",
        ChangeKind::Ended => "rollout ended",
        ChangeKind::Admitted => "node admitted",
        ChangeKind::Retried => "node retried",
        ChangeKind::Adopted => "node adopted",
        ChangeKind::Done => "node done",
        ChangeKind::PodFailed | ChangeKind::PodFailedAgain => "pod failed",
        ChangeKind::NotNeeded => "node not needed",
        ChangeKind::Failed => "node failed",
        ChangeKind::Skipped => "node skipped",
        ChangeKind::Returned => "slot given up",
    }
}

/// A name, and how far it can be trusted.
pub fn author(author: &Author) -> String {
    match (&author.user, &author.program) {
        (Some(user), _) if author.proven => format!("{user} (proven)"),
        (Some(user), _) => format!("{user} (claimed)"),
        (None, program) => format!("program {} (claimed)", program.as_deref().unwrap_or("unknown")),
    }
}

/// The same for reasons that differ only in numbers and in the names of nodes.
pub fn shape(reason: &str, is_node: impl Fn(&str) -> bool) -> String {
    let words = reason.split([' ', ',', ':', ';', '(', ')']).filter(|word| {
        let is_filler = ["and", "more", "is", "are", "has", "have"].contains(word);
        !is_filler && !word.contains(|c: char| c.is_ascii_digit()) && !is_node(word)
    });
    words.map(|word| word.trim_end_matches('s')).collect()
}
