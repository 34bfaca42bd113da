//! What `usher check` found, as JSON and as text.

use std::fmt::Write;

use serde::Serialize;

use super::live;
use super::safeguards::{self, Hold};
use crate::cluster::ApiError;
use crate::facts::{Timestamp, clip};
use crate::input::{Document, Problem};
use crate::simulate::Blocker;

#[derive(Default, Serialize)]
pub(super) struct Report {
    pub ok: bool,
    pub plans: Vec<CheckedPlan>,
    pub policies: Vec<CheckedPolicy>,
    pub notifiers: Vec<String>,
    pub problems: Vec<Problem>,
    /// What was gone without, or taken for granted. Not even `--strict` fails on these.
    pub notes: Vec<String>,
    /// What the safeguards would hold. None if no cluster was read.
    pub holds: Option<Vec<Hold>>,
    /// As `usher simulate --live` gives them. None if no cluster was read.
    pub blockers: Option<Vec<Blocker>>,
}

/// A field that cannot be worked out from the input is null.
#[derive(Serialize)]
pub(super) struct CheckedPlan {
    name: String,
    namespace: Option<String>,
    source: String,
    /// Both the API server and the controller would accept it.
    pub valid: bool,
    pub version: Option<String>,
    pub hash: Option<String>,
    pub nodes: Option<Nodes>,
    /// Left out for a Plan that has no schedule.
    #[serde(rename = "nextFiring", skip_serializing_if = "Option::is_none")]
    pub next_firing: Option<Timestamp>,
}

#[derive(Default, Serialize)]
pub(super) struct Nodes {
    pub selected: usize,
    pub done: usize,
    /// The nodes that both usher and system-upgrade-controller would upgrade.
    pub pending: Vec<String>,
    /// system-upgrade-controller counts these as done, and usher does not.
    pub again: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct CheckedPolicy {
    pub name: String,
    pub source: String,
    /// It loads, and its module accepts its config.
    pub valid: bool,
    /// The Plans that it selects.
    pub plans: Vec<String>,
}

impl CheckedPolicy {
    pub fn of(document: &Document) -> Self {
        Self { name: document.name().to_owned(), source: document.file().to_owned(), valid: false, plans: Vec::new() }
    }

    fn line(&self) -> String {
        let state = match (self.valid, self.plans.is_empty()) {
            (true, true) => "valid".to_owned(),
            (true, false) => format!("valid; selects {}", few(&self.plans)),
            (false, true) => "invalid".to_owned(),
            (false, false) => format!("invalid; would hold {}", few(&self.plans)),
        };
        clip(&format!("policy {}: {state}", self.name), 1024)
    }
}

impl CheckedPlan {
    pub fn of(document: &Document) -> Self {
        let (name, source) = (document.name().to_owned(), document.file().to_owned());
        let namespace = document.namespace().map(str::to_owned);
        Self { name, namespace, source, valid: false, version: None, hash: None, nodes: None, next_firing: None }
    }

    fn line(&self) -> String {
        let mut line = format!("Plan {}: {}", self.name, if self.valid { "valid" } else { "invalid" });
        if let Some(version) = self.version.as_ref().filter(|_| self.valid) {
            let _ = write!(line, ", version {version}");
        }
        if let Some(next) = self.next_firing.filter(|_| self.valid) {
            let _ = write!(line, ", next firing at {next}");
        }
        match &self.nodes {
            Some(nodes) if self.hash.is_none() => line += &format!("; selects {}", count(nodes.selected, "node")),
            Some(nodes) => {
                let _ = write!(line, "; {} of {} done", nodes.done, count(nodes.selected, "node"));
                for (names, fate) in [(&nodes.pending, "still to upgrade"), (&nodes.again, "would be upgraded again")] {
                    if !names.is_empty() {
                        let _ = write!(line, "; {fate}: {}", few(names));
                    }
                }
            }
            None => {}
        }
        clip(&line, 1024)
    }
}

impl Report {
    /// For a step that needs more rights than the rest. To lack them is no fault of the Plans.
    pub fn go_without(&mut self, what: &str, error: &anyhow::Error) {
        if error.chain().filter_map(|cause| cause.downcast_ref::<ApiError>()).any(|cause| cause.code() == Some(403)) {
            self.notes.push(format!("{what} are not checked: {error:#}"));
        } else {
            self.problems.push(live::unchecked(what, &format!("{error:#}")));
        }
    }

    pub fn finish(&mut self, strict: bool) {
        self.problems.sort_by(|a, b| (&a.source, a.line, a.column).cmp(&(&b.source, b.line, b.column)));
        self.problems.dedup();
        self.notes.dedup();
        self.ok = !self.problems.iter().any(|problem| strict || problem.is_error());
    }

    /// The report as text. It comments on a switch from SUC only if the cluster was checked with no files.
    pub fn text(&self, cluster_alone: bool) -> String {
        let mut lines: Vec<String> = self.problems.iter().map(|problem| problem.render() + "\n").collect();
        lines.extend(self.notes.iter().map(|note| format!("note: {}\n", clip(note, 1024))));
        lines.extend(self.plans.iter().map(CheckedPlan::line));
        lines.extend(self.policies.iter().map(CheckedPolicy::line));
        lines.extend(self.notifiers.iter().map(|name| format!("notifier {}", clip(name, 253))));
        lines.extend(self.holds.iter().flat_map(|holds| safeguards::lines(holds)));
        let errors = self.problems.iter().filter(|problem| problem.is_error()).count();
        let warnings = count(self.problems.len() - errors, "warning");
        let (plans, policies) = (count(self.plans.len(), "Plan"), count(self.policies.len(), "policy"));
        lines.push(format!("{plans}, {policies}: {}, {warnings}", count(errors, "error")));
        let is_safe = |plan: &CheckedPlan| {
            plan.nodes
                .as_ref()
                .is_none_or(|nodes| nodes.again.is_empty() && (plan.hash.is_some() || nodes.selected == 0))
        };
        if cluster_alone && self.plans.iter().all(is_safe) {
            lines.push("No node would be upgraded again by a switch to usher.".to_owned());
        }
        lines.join("\n")
    }
}

pub(super) fn count(number: usize, thing: &str) -> String {
    match (number, thing.strip_suffix('y')) {
        (1, _) => format!("1 {thing}"),
        (_, Some(stem)) => format!("{number} {stem}ies"),
        (_, None) => format!("{number} {thing}s"),
    }
}

/// The first few names, and how many more there are.
pub(super) fn few(names: &[String]) -> String {
    match names.split_at_checked(5) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
