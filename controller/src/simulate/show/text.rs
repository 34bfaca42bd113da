//! The timeline that a person reads.

use std::fmt::{self, Write};

use crate::facts::clip;
use crate::report::table::{self, Align};
use crate::report::text::counted;
use crate::rollout::Standing;
use crate::simulate::agenda::MINUTE;
use crate::simulate::{Ending, Line, Rehearsal, Span};

const WAITS_SHOWN: usize = 12;
const WIDEST_COLUMN: usize = 80;

impl fmt::Display for Rehearsal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.timeline(usize::MAX))
    }
}

impl Rehearsal {
    /// With the middle left out if it has more than `most` lines.
    pub fn timeline(&self, most: usize) -> String {
        let mut text = format!("{}\n", self.heading());
        self.notes.iter().for_each(|note| say(&mut text, format_args!("Note: {note}")));

        let omitted = self.lines.len().saturating_sub(most);
        let (head, tail) = self.lines.split_at(if omitted > 0 { most * 3 / 4 } else { self.lines.len() });
        let shows_dates = self.took > 180 * MINUTE;
        let row = |line: &Line| {
            let date = self.start.checked_add(jiff::SignedDuration::from_millis(line.at)).ok().filter(|_| shows_dates);
            let date = date.map(|date| date.strftime("%a %m-%d %H:%M").to_string()).unwrap_or_default();
            [
                Span(line.at).to_string(),
                date,
                line.plan.as_deref().unwrap_or_default().to_owned(),
                nodes(line),
                line.text.clone(),
            ]
        };
        let mut rows = vec![["TIME", if shows_dates { "UTC" } else { "" }, "PLAN", "NODE", "EVENT"].map(str::to_owned)];
        rows.extend(head.iter().map(row));
        rows.extend(
            (omitted > 0)
                .then(|| ["…", "", "", "", &format!("{omitted} more lines: see them with --full")].map(str::to_owned)),
        );
        rows.extend(tail[omitted..].iter().map(row));
        if !self.lines.is_empty() {
            table(&mut text, &rows);
        }

        let waits = self.waits.iter().filter(|wait| wait.total() > 0).take(WAITS_SHOWN).map(|wait| {
            let party = wait.policy.as_deref().unwrap_or("-");
            let party = if wait.shadow { format!("{party} (shadow)") } else { party.to_owned() };
            let others = if wait.reasons.len() > 1 { ", and the like" } else { "" };
            let reason = format!("{}{others}", wait.reasons.first().map_or("", String::as_str));
            [Span(wait.total()).to_string(), wait.plan.to_string(), party, reason]
        });
        let rows = Vec::from_iter([["WAITED", "PLAN", "POLICY", "REASON"].map(str::to_owned)].into_iter().chain(waits));
        if rows.len() > 1 {
            table(&mut text, &rows);
        }

        text.push('\n');
        say(&mut text, self.conclusion());
        self.causes.iter().for_each(|cause| say(&mut text, format_args!("  {cause}")));
        if let Some(end) = self.end().filter(|_| self.is_forecast && self.took > 0) {
            say(&mut text, format_args!("It ends at about {}.", end.strftime("%a %Y-%m-%d %H:%M UTC")));
        }
        for blocker in self.blockers.iter().take(most) {
            say(&mut text, format_args!("Blocks {} on {}", blocker.plan, blocker.sentence()));
        }
        if self.blockers.len() > most {
            say(&mut text, format_args!("{} more blockers: see them with --full", self.blockers.len() - most));
        }
        self.unmet.iter().flatten().for_each(|unmet| say(&mut text, format_args!("Not as expected: {unmet}")));
        text
    }

    pub(super) fn heading(&self) -> String {
        let (plans, nodes) = (counted(self.reports.len() as u64, "Plan"), counted(self.nodes as u64, "node"));
        format!("{plans} on {nodes}, from {}", self.start.strftime("%a %Y-%m-%d %H:%M:%S UTC"))
    }

    pub(super) fn conclusion(&self) -> String {
        let (took, runs) = (Span(self.took), counted(self.runs.len() as u64, "run"));
        let skipped: u32 = self.reports.iter().map(|report| report.counts[Standing::Skipped]).sum();
        let skipped = if skipped > 0 { format!("; {} skipped", counted(skipped, "node")) } else { String::new() };
        match self.ending {
            Ending::Complete if self.runs.is_empty() && self.took == 0 => {
                "Complete: there was nothing to do.".to_owned()
            }
            Ending::Complete => {
                format!("Complete in {took}: {runs}, at most {} at once{skipped}.", self.most_at_once())
            }
            Ending::Stuck => format!("Stuck after {took} and {runs}: it can never finish."),
            Ending::Failed => format!("Failed after {took} and {runs}: it cannot finish until a person acts."),
        }
    }
}

fn nodes(line: &Line) -> String {
    let mut nodes = line.nodes.clone();
    nodes.sort();
    nodes.dedup();
    match &nodes[..] {
        [first, rest @ ..]
            if nodes.len() > 3 || nodes.iter().map(|node| node.len()).sum::<usize>() > 30 && !rest.is_empty() =>
        {
            format!("{first} +{}", rest.len())
        }
        _ => nodes.join(" "),
    }
}

/// Names and reasons are users' text, and must not reach a terminal as anything else.
pub(super) fn say(text: &mut String, line: impl fmt::Display) {
    let line = line.to_string();
    let indent = line.len() - line.trim_start_matches(' ').len();
    let _ = writeln!(text, "{}{}", &line[..indent], clip(&line, 4_000));
}

/// A cell that is wider than [`WIDEST_COLUMN`] pushes the rest of its own row aside, and does not widen the other rows.
pub(super) fn table<const N: usize>(text: &mut String, rows: &[[String; N]]) {
    let shorten = |row: &[String; N]| -> [String; N] {
        std::array::from_fn(|at| row[at].chars().take(if at + 1 < N { WIDEST_COLUMN } else { usize::MAX }).collect())
    };
    let shortened = Vec::from_iter(rows.iter().map(shorten));
    text.push('\n');
    for ((line, short), row) in table::lines(&shortened, Align::Right).into_iter().zip(&shortened).zip(rows) {
        let cut = short.iter().zip(row).filter(|(short, whole)| short != whole);
        say(
            text,
            cut.fold(line, |line, (short, whole)| line.replacen(&format!("{short}  "), &format!("{whole}  "), 1)),
        );
    }
}
