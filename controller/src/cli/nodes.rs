//! `usher nodes`. It reads the nodes' own labels and marks, which outlast the history.

use serde::Serialize;
use serde_json::json;

use super::live_plan::{self, LivePlan};
use super::node_request::standing;
use super::{Access, Answer, Output, block_on};
use crate::facts::{Mark, NodeFacts, Outcome, Progress, Text, Timestamp, clip};
use crate::plan::{Selector, names};
use crate::report::table::{self, Align};
use crate::report::{self, SlotProgress};
use crate::rollout::{Phase, Standing};

/// Show each node's version, outcome and time for each Plan.
#[derive(clap::Args)]
pub struct Args {
    /// [default: all, with those that were deleted]
    plan: Option<String>,
    /// Only nodes with these labels, written as for kubectl
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Read this file of `usher capture` in place of the cluster
    #[arg(long, value_name = "FILE")]
    capture: Option<std::path::PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Row {
    node: Text,
    plan: Text,
    /// The last that the Plan is known to have finished there.
    version: Option<Text>,
    outcome: &'static str,
    /// When it came to that outcome.
    at: Option<Timestamp>,
    /// The version that it is to get, has failed on or was skipped for.
    target: Option<Text>,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    args.selector.as_deref().map(Selector::parse).transpose()?;
    let rows = block_on(async {
        let home = access.home_or(args.capture.as_deref()).await?;
        let plans = LivePlan::all(&home).await?;
        let plans =
            Vec::from_iter(plans.iter().map(|plan| (plan, report::Progress::read(&plan.status).unwrap_or_default())));
        let mut rows = Vec::new();
        for node in live_plan::nodes(&home, &[], args.selector.as_deref()).await? {
            rows.extend(plans.iter().filter_map(|(plan, progress)| of_plan(&node, plan, progress)));
            let is_deleted =
                |key: &Text| plans.iter().all(|(plan, _)| names::mark_annotation(&plan.facts.name) != **key);
            let marks = node.marks.iter().filter(|(key, mark)| is_deleted(key) && is_of(mark, &home.namespace));
            rows.extend(marks.filter_map(|(key, mark)| of_mark(&node, key.strip_prefix(names::MARK_PREFIX)?, mark)));
        }
        if let Some(name) = &args.plan {
            rows.retain(|row| *row.plan == **name);
            if rows.is_empty() {
                LivePlan::get(&home, name).await?;
            }
        }
        Ok(rows)
    })?;
    args.output.print(&json!({"nodes": rows}), || draw(&rows))?;
    Ok(Answer::Good)
}

fn is_of(mark: &Mark, namespace: &str) -> bool {
    let written_by =
        mark.slot.as_ref().map(|open| &open.namespace).or(mark.last.as_ref().and_then(|it| it.namespace.as_ref()));
    written_by.is_none_or(|it| **it == *namespace)
}

/// None if the mark has no outcome.
fn of_mark(node: &NodeFacts, plan: &str, mark: &Mark) -> Option<Row> {
    let done = mark.last.as_ref().filter(|last| last.outcome == Outcome::Done);
    let (outcome, at, target) = match (&mark.slot, &mark.last) {
        (Some(open), _) => match &open.progress {
            Progress::Running => ("under-way", None, Some(&open.target)),
            Progress::Succeeded(at) => (Phase::Settling.name(), Some(*at), Some(&open.target)),
            Progress::Failed(failure) => (Phase::Failed.name(), Some(failure.at), Some(&open.target)),
        },
        (None, Some(last)) if done.is_none() => ("skipped", Some(last.at), Some(&last.target)),
        (None, Some(last)) => (if last.not_needed { "not-needed" } else { "done" }, Some(last.at), None),
        (None, None) => return None,
    };
    let (version, target) = (done.map(|last| last.target.version.clone()), target.map(|it| it.version.clone()));
    Some(Row { node: node.name.clone(), plan: plan.into(), version, outcome, at, target })
}

fn of_plan(node: &NodeFacts, plan: &LivePlan, progress: &report::Progress) -> Option<Row> {
    let (name, status) = (&plan.facts.name, &plan.status);
    let (hash, wanted) = match &progress.target {
        Some(target) => (&*target.hash, Some(target.version.clone())),
        None => (&*status.latest_hash, Some(Text::from(&*status.latest_version)).filter(|it| !it.is_empty())),
    };
    let marked = of_mark(node, name, &live_plan::mark_of(node, name));
    // A node that system-upgrade-controller has done has only its label.
    let has_hash = node.labels.get(&names::done_label(name)) == Some(hash);
    let version = wanted.clone().filter(|_| has_hash).or_else(|| marked.as_ref()?.version.clone());
    let row = |outcome, at, target| Row {
        node: node.name.clone(),
        plan: name.clone(),
        version: version.clone(),
        outcome,
        at,
        target,
    };
    if let Some(SlotProgress { phase, since, version, .. }) = progress.slots.iter().find(|slot| slot.node == node.name)
    {
        return Some(row(phase.name(), Some(*since), Some(version.clone())));
    }
    match standing(plan, hash, node) {
        Standing::Disabled => Some(row("disabled", None, None)),
        Standing::Pending => Some(row("pending", None, wanted)),
        Standing::Done if marked.as_ref().is_none_or(|marked| marked.version != version) => {
            Some(row("done", None, None))
        }
        _ => marked.map(|marked| Row { version: version.clone(), ..marked }),
    }
}

fn draw(rows: &[Row]) -> String {
    if rows.is_empty() {
        return "No Plan selects a node, or has left a mark on one.".to_owned();
    }
    let text = |text: Option<&Text>| clip(text.map_or("-", |text| text), 253);
    let cells = |Row { node, plan, version, outcome, at, target }: &Row| {
        let at = at.map_or("-".to_owned(), |at| format!("{at:.0}"));
        [text(Some(node)), text(Some(plan)), text(version.as_ref()), text(target.as_ref()), (*outcome).to_owned(), at]
    };
    let head = ["NODE", "PLAN", "HAS", "TARGET", "OUTCOME", "TIME"].map(String::from);
    table::lines(&Vec::from_iter([head].into_iter().chain(rows.iter().map(cells))), Align::Left).join("\n")
}
