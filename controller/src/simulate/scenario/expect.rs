//! What a scenario expects of its rehearsal.

use serde::Deserialize;

use super::Span;
use crate::simulate::rehearsal::{Ending, Rehearsal};
use crate::simulate::world::Run;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Expect {
    /// `complete` unless given.
    outcome: Option<Ending>,
    /// Every run of `upgrade` by its start, as `node` or `plan/node`. Those that start together may come in any order.
    order: Option<Vec<String>>,
    runs: Option<usize>,
    max_at_once: Option<usize>,
    at_least: Option<Span>,
    within: Option<Span>,
    /// Each is part of the reason for some wait, or of a cause.
    waits: Vec<String>,
    /// How many nodes a bad version may fail on or take down, under `--faults`.
    pub max_harmed: Option<usize>,
}

impl Expect {
    /// A sentence for each expectation that was not met.
    pub fn unmet(&self, rehearsal: &Rehearsal) -> Vec<String> {
        let (runs, took) = (&rehearsal.runs, Span(rehearsal.took));
        let mut unmet = Vec::new();
        let outcome = self.outcome.unwrap_or(Ending::Complete);
        if outcome != rehearsal.ending {
            unmet.push(format!("outcome: expected {outcome}, got {}", rehearsal.ending));
        }
        if let Some(order) = self.order.as_ref().filter(|order| !is_in_order(order, runs)) {
            let named = |run: &Run| format!("{}/{}", run.plan, run.node);
            let actual = Vec::from_iter(runs.iter().map(named));
            unmet.push(format!("order: expected [{}], got [{}]", order.join(", "), actual.join(", ")));
        }
        if let Some(count) = self.runs.filter(|&count| count != runs.len()) {
            unmet.push(format!("runs: expected {count}, got {}", runs.len()));
        }
        if let Some(most) = self.max_at_once.filter(|&most| most < rehearsal.most_at_once()) {
            unmet.push(format!("maxAtOnce: expected at most {most}, got {}", rehearsal.most_at_once()));
        }
        unmet.extend(
            self.at_least.filter(|&least| took < least).map(|least| format!("atLeast: expected {least}, took {took}")),
        );
        unmet.extend(
            self.within.filter(|&most| took > most).map(|most| format!("within: expected {most}, took {took}")),
        );
        let said = || rehearsal.waits.iter().flat_map(|wait| &wait.reasons).chain(&rehearsal.causes);
        let unsaid = self.waits.iter().filter(|words| !said().any(|reason| reason.contains(words.as_str())));
        unmet.extend(unsaid.map(|words| format!("waits: no reason had the words {words:?}")));
        unmet
    }
}

fn is_in_order(order: &[String], runs: &[Run]) -> bool {
    let mut expected = order.iter();
    let together = |group: &[Run]| {
        let mut names = Vec::from_iter(expected.by_ref().take(group.len()));
        group.iter().all(|run| {
            let whole = format!("{}/{}", run.plan, run.node);
            let at = names
                .iter()
                .position(|name| **name == whole)
                .or_else(|| names.iter().position(|name| **name == *run.node));
            at.map(|at| names.swap_remove(at)).is_some()
        })
    };
    order.len() == runs.len() && runs.chunk_by(|a, b| a.start == b.start).all(together)
}
