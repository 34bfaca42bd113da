//! Draws the status for a terminal. Whatever comes from the cluster is clipped to one clean line first.

use anstyle::{AnsiColor, Style};

use super::{Entry, Status};
use crate::cli::logs;
use crate::facts::{Timestamp, clip};
use crate::report::{Progress, SlotProgress, State, text};

const BAR_CELLS: u32 = 24;
const LINE_BYTES: usize = 900;
const SLOTS_SHOWN: usize = 20;
const WAITS_SHOWN: usize = 5;
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

pub(super) fn draw(status: &Status, now: Timestamp) -> String {
    let alarm = AnsiColor::Red.on_default().bold();
    let dead = status.liveness.problem().map(|sentence| {
        format!(
            "{alarm}Warning:{alarm:#} {sentence}. Nothing below is being kept up to date, and no node will start.\n"
        )
    });
    let paused = status.paused_all.iter().map(|reason| format!("{BOLD}Note:{BOLD:#} {}.\n", text::paused_all(reason)));
    let none = status.plans.is_empty().then(|| format!("There are no Plans in the namespace {}.\n", status.namespace));
    let plans = status.plans.iter().map(|entry| plan(entry, now).join("\n") + "\n");
    let caveat = status.liveness.caveat().map(|caveat| format!("{DIM}{caveat}{DIM:#}\n"));
    Vec::from_iter(dead.into_iter().chain(paused).chain(none).chain(plans).chain(caveat)).join("\n")
}

fn plan(entry: &Entry, now: Timestamp) -> Vec<String> {
    let name = format!("{BOLD}{}{BOLD:#}", entry.name);
    let Some(progress) = &entry.progress else {
        let known = format!("usher has not judged this Plan. {}", entry.message);
        return vec![name, format!("  {}", clip(&known, LINE_BYTES))];
    };
    let mut lines = vec![format!("{name}  {}", headline(entry, progress))];
    let counts = &progress.counts;
    let width = progress.parts.iter().map(|part| part.name.chars().count()).max().unwrap_or(0);
    let others = [(counts.under_way, "under way"), (counts.failed, "failed"), (counts.skipped, "skipped")];
    let others: String =
        others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}")).collect();
    lines.push(format!("  {}  {}/{} done{others}", bar(counts.done, counts.total), counts.done, counts.total));
    for part in &progress.parts {
        lines.push(format!(
            "  {}  {:width$}  {}/{}",
            bar(part.done, part.total),
            clip(&part.name, 80),
            part.done,
            part.total
        ));
    }

    let width = progress.slots.iter().map(|slot| slot.node.len()).max().unwrap_or(0);
    for slot in progress.slots.iter().take(SLOTS_SHOWN) {
        lines.push(slot_line(slot, width, now));
        match entry.logs.get(&slot.node) {
            Some(log) => lines.extend(log.iter().map(|line| format!("    {DIM}| {line}{DIM:#}"))),
            None => lines.extend(logs::hint(&entry.name, slot).map(|hint| format!("    {DIM}{hint}{DIM:#}"))),
        }
    }
    let unshown = (counts.under_way + counts.failed).saturating_sub(progress.slots.len().min(SLOTS_SHOWN) as u32);
    lines.extend((unshown > 0).then(|| format!("  and {unshown} more")));

    let mut notes: Vec<String> = progress.waits.iter().take(WAITS_SHOWN).map(|wait| wait.message.clone()).collect();
    notes.extend(text::next_firing(&progress.schedule, &notes).filter(|_| progress.state != State::Invalid));
    notes.extend(progress.remarks.iter().map(|remark| format!("{}: {}", remark.policy, remark.text)));
    notes.extend(entry.message.find(text::CHANNEL_FAILS).map(|at| entry.message[at..].to_owned()));
    if !entry.current || !progress.deadlock.is_empty() || counts.unrolled > 0 {
        notes = vec![entry.message.clone()];
    }
    lines.extend(notes.iter().map(|note| format!("  {}", clip(note, LINE_BYTES))));
    lines
}

fn headline(entry: &Entry, progress: &Progress) -> String {
    let colour = match progress.state {
        State::Complete => AnsiColor::Green,
        State::Rolling => AnsiColor::Cyan,
        State::Waiting => AnsiColor::Yellow,
        State::Stopped | State::Invalid => AnsiColor::Red,
    };
    let style = colour.on_default();
    let mut versions = progress.target.as_ref().map(|target| target.version.to_string()).unwrap_or_default();
    if progress.deferred && versions != entry.latest_version {
        versions = format!("{versions}, then {}", entry.latest_version);
    }
    let aside = match entry.seconds_left {
        _ if !entry.current => " (out of date: usher has yet to act on the Plan as it is now)".to_owned(),
        Some(seconds) => format!(", about {} left", rough(seconds)),
        None => String::new(),
    };
    let not_needed = Some(progress.counts.not_needed).filter(|count| *count > 0);
    let not_needed = not_needed.map(|count| format!(", {count} not needed")).unwrap_or_default();
    format!("{}  {style}{}{style:#}{not_needed}{aside}", clip(&versions, 300), progress.state.name())
}

fn slot_line(slot: &SlotProgress, width: usize, now: Timestamp) -> String {
    let age = rough(now.duration_since(slot.since).as_secs());
    let attempt = if slot.attempt > 1 { format!("  attempt {}", slot.attempt) } else { String::new() };
    let failure = slot.failure.as_ref().map(|failure| format!("  {}", text::failure(failure))).unwrap_or_default();
    let style = if slot.failure.is_some() { AnsiColor::Red.on_default() } else { Style::new() };
    format!(
        "  {:width$}  {style}{:11}{style:#} {age:>6}{attempt}{failure}",
        clip(&slot.node, 253),
        text::activity(slot.phase, slot.step)
    )
}

fn bar(done: u32, total: u32) -> String {
    let cells = u64::from(BAR_CELLS);
    let full = (u64::from(done.min(total)) * cells).checked_div(total.into()).unwrap_or(0) as usize;
    format!("{}{DIM}{}{DIM:#}", "█".repeat(full), "░".repeat(cells as usize - full))
}

/// A duration in its two largest units.
fn rough(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86400 => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d{:02}h", seconds / 86400, seconds % 86400 / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::Target;
    use crate::report::{NodeCounts, PartProgress, WaitProgress};
    use crate::rollout::Phase;

    #[test]
    fn a_plan_shows_its_bars_nodes_and_waits_and_no_escape_from_the_cluster() {
        let progress = Progress {
            state: State::Rolling,
            target: Some(Target { version: "v1".into(), ..Target::default() }),
            deferred: true,
            counts: NodeCounts { total: 4, done: 1, under_way: 1, pending: 2, ..NodeCounts::default() },
            parts: vec![PartProgress { name: "db".into(), done: 1, total: 2 }],
            slots: vec![SlotProgress { node: "n2".into(), phase: Phase::Draining, attempt: 2, ..Default::default() }],
            waits: vec![WaitProgress { message: "held\x07 by\nme".into(), ..WaitProgress::default() }],
            ..Progress::default()
        };
        let entry = Entry {
            name: "os".into(),
            latest_version: "v2".into(),
            message: String::new(),
            current: true,
            progress: Some(progress),
            seconds_left: Some(3725),
            logs: Default::default(),
        };
        let (namespace, liveness) = ("ns".into(), crate::cluster::Liveness::Alive);
        let status = Status { namespace, controller_alive: Some(true), liveness, paused_all: None, plans: vec![entry] };
        let drawn = draw(&status, Timestamp::from_second(75).unwrap());
        assert!(!drawn.contains('\x07'));
        assert_eq!(
            anstream::adapter::strip_str(&drawn).to_string(),
            "os  v1, then v2  rolling, about 1h02m left\n  \
             ██████░░░░░░░░░░░░░░░░░░  1/4 done, 1 under way\n  \
             ████████████░░░░░░░░░░░░  db  1/2\n  \
             n2  draining     1m15s  attempt 2\n  \
             held  by me\n"
        );
    }
}
