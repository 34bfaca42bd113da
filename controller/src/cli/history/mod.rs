//! `usher history`.

mod picture;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, bail};

use super::live_plan::{self, LivePlan};
use super::when::When;
use super::{Access, Answer, Output, block_on};
use crate::cluster::{Home, read_history};
use crate::facts::{Timestamp, clip};
use crate::history::History;
use crate::report::table::{self, Align};
use crate::report::text;
use crate::rollout::{Entry, Event};

/// Show what has happened, and who asked for it.
#[derive(clap::Args)]
pub struct Args {
    /// A Plan, which may have been deleted, or a node [default: all]
    plan: Option<String>,
    node: Option<String>,
    /// Only from this time on: 2030-01-07T09:00:00Z, or how long ago, such as 2d
    #[arg(long, value_name = "TIME")]
    since: Option<When>,
    /// Draw the rollout into this file: the last one, or all since --since
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Read this file of `usher capture` in place of the cluster
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let (mut history, namespace, now) = block_on(async {
        let home = access.home_or(args.capture.as_deref()).await?;
        let mut history = read_history(&home).await.context("cannot read the history")?;
        let (plan, node) = subjects(&home, &history, &args).await?;
        history.entries.retain(|entry| concerns(entry, plan.as_deref(), node.as_deref()));
        Ok((history, home.namespace.clone(), home.now()))
    })?;
    let since = args.since.map(|since| since.time(now));
    if let Some(path) = &args.svg {
        let svg = picture::draw(&history, since, now).context("there is no rollout on record to draw")?;
        std::fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))?;
    }
    history.truncated &= history.entries.first().is_none_or(|first| since.is_none_or(|since| since < first.at));
    history.entries.retain(|entry| since.is_none_or(|since| entry.at >= since));
    args.output.print(&history, || draw(&history, &namespace, since))?;
    Ok(Answer::Good)
}

/// The Plan and the node that the arguments name. Each must be on record, or exist.
async fn subjects(home: &Home, history: &History, args: &Args) -> anyhow::Result<(Option<String>, Option<String>)> {
    let Some(first) = &args.plan else { return Ok((None, None)) };
    let node = async |name: &str| match history.entries.iter().any(|entry| entry.node.as_deref() == Some(name)) {
        true => Ok(name.to_owned()),
        false => live_plan::node(home, name).await.map(|node| node.name.to_string()),
    };
    let plans = BTreeSet::from_iter(history.entries.iter().filter_map(|entry| entry.plan.as_deref()));
    match (plans.contains(&**first) || LivePlan::get(home, first).await.is_ok(), &args.node) {
        (true, None) => return Ok((Some(first.clone()), None)),
        (true, Some(name)) => return Ok((Some(first.clone()), Some(node(name).await?))),
        (false, None) => {
            if let Ok(name) = node(first).await {
                return Ok((None, Some(name)));
            }
        }
        (false, Some(_)) => {}
    }
    let known = text::names(&Vec::from_iter(plans.iter().take(10)), plans.len());
    let hint = if known.is_empty() { "it has none yet".to_owned() } else { format!("it has {known}") };
    bail!("the history in {} has no Plan {:?}: {hint}", home.namespace, clip(first, 253))
}

/// What is about no one Plan, such as a change of policy, concerns them all.
fn concerns(entry: &Entry, plan: Option<&str>, node: Option<&str>) -> bool {
    let is_of_plan =
        plan.is_none() || entry.plan.as_deref().map_or(entry.event != Event::Started, |it| Some(it) == plan);
    entry.event == Event::Gap || (is_of_plan && (node.is_none() || entry.node.as_deref() == node))
}

fn draw(history: &History, namespace: &str, since: Option<Timestamp>) -> String {
    // The first only says that a Plan is held by nothing, and the second repeats a part of the entry before it.
    let is_idle = |entry: &Entry| entry.event == Event::Status && entry.waits.is_empty() && entry.plan.is_some();
    let shown =
        Vec::from_iter(history.entries.iter().filter(|entry| !is_idle(entry) && entry.event != Event::NeedsPerson));
    let mut lines = Vec::from_iter(history.truncated.then(|| "Older entries have made room for these.".to_owned()));
    if shown.is_empty() {
        let since = since.map(|since| format!(" since {since:.0}")).unwrap_or_default();
        lines.push(format!("Nothing is on record in the namespace {namespace}{since}."));
        return lines.join("\n");
    }
    let head = ["TIME", "PLAN", "NODE", "EVENT", "VERSION", "DETAIL"].map(String::from);
    let rows = Vec::from_iter([head].into_iter().chain(shown.iter().map(|entry| row(entry))));
    lines.extend(table::lines(&rows, Align::Left));
    if shown.iter().any(|entry| entry.by.as_ref().is_some_and(|by| !by.proven)) {
        lines.push(
            "\nA claimed name is what a client said of itself. The API server has checked a proven one.".to_owned(),
        );
    }
    lines.join("\n")
}

fn row(entry: &Entry) -> [String; 6] {
    let name = |text: &Option<crate::facts::Text>| clip(text.as_deref().unwrap_or("-"), 253);
    let event = if entry.event == Event::Status { "waits" } else { entry.event.name() };
    let (plan, node, version) = (name(&entry.plan), name(&entry.node), name(&entry.version));
    [format!("{:.0}", entry.at), plan, node, event.to_owned(), version, detail(entry)]
}

/// One clean line.
pub(super) fn detail(entry: &Entry) -> String {
    let by = entry.by.as_ref().map(|by| format!("by {}", text::author(by)));
    let attempt =
        entry.attempt.filter(|&it| it > 1 && entry.event == Event::Admitted).map(|it| format!("attempt {it}"));
    let what = match (entry.event, entry.waits.first()) {
        (Event::Status, Some(main)) => main.message.to_string(),
        (Event::Status, None) => "the standstill is over".to_owned(),
        _ => entry.reason.to_string(),
    };
    let parts = entry.policy.as_deref().map(str::to_owned).into_iter().chain(by).chain(attempt).chain([what]);
    clip(&Vec::from_iter(parts.filter(|part| !part.is_empty())).join(": "), 1500)
}
