//! `usher why --at`: what held a Plan at some time, from the history.

use anyhow::{Context, bail};
use serde::Serialize;

use crate::cli::history::detail;
use crate::cli::when::When;
use crate::cli::{Answer, Output};
use crate::cluster::{Home, read_history};
use crate::facts::{Text, Timestamp, clip};
use crate::rollout::{Entry, Event, Held, Phase};

const NODES_SHOWN: usize = 50;

#[derive(Serialize)]
struct Then<'a> {
    plan: &'a str,
    at: Timestamp,
    /// None if none is on record by then.
    state: Option<&'a Text>,
    version: Option<&'a Text>,
    /// When the waits began.
    since: Option<Timestamp>,
    waits: Vec<&'a Held>,
    pauses: Vec<&'a Entry>,
    /// The last transition of each node that held a slot, or of the one that was asked about.
    nodes: Vec<&'a Entry>,
    /// Why this may not be all.
    doubt: Option<String>,
}

pub(super) async fn tell(
    home: &Home,
    plan: &str,
    node: Option<&str>,
    at: When,
    output: Output,
) -> anyhow::Result<Answer> {
    let (history, now) = (read_history(home).await.context("cannot read the history")?, home.now());
    let (at, name) = (at.time(now), clip(plan, 253));
    if at > now {
        bail!("{at:.0} has yet to come: `usher simulate --live` looks ahead");
    }
    let mut of_plan = history.entries.iter().filter(|entry| entry.plan.as_deref() == Some(plan));
    match of_plan.clone().next() {
        None => bail!("the history has no Plan {name:?}: `usher history` shows what it has"),
        // A time that is copied from `usher history` has lost its milliseconds.
        Some(first) if first.at.as_second() > at.as_second() => {
            bail!("the history of {name} begins at {:.0}", first.at)
        }
        Some(_) => {}
    }
    if let Some(last) = of_plan.rfind(|entry| entry.at <= at && matches!(entry.event, Event::Created | Event::Deleted))
        && last.event == Event::Deleted
    {
        bail!("{name} did not exist then: it was deleted at {:.0}", last.at);
    }
    if let Some(node) = node.filter(|node| history.entries.iter().all(|entry| entry.node.as_deref() != Some(node))) {
        crate::cli::live_plan::node(home, node).await?;
    }
    let end_of_second = Timestamp::new(at.as_second(), 999_999_999)?;
    let moment = history.at(plan, if at.subsec_nanosecond() == 0 { end_of_second } else { at });
    let is_shown = |entry: &&Entry| match node {
        Some(node) => entry.node.as_deref() == Some(node),
        None => entry.event.phase() != Some(Phase::Released),
    };
    let then = Then {
        plan,
        at,
        state: moment.status.and_then(|status| status.state.as_ref()),
        version: moment.status.and_then(|status| status.version.as_ref()),
        since: moment.standstill.or(moment.status).map(|status| status.at),
        waits: moment.standstill.into_iter().chain(moment.status).flat_map(|status| &status.waits).collect(),
        nodes: moment.nodes.values().copied().filter(is_shown).collect(),
        doubt: moment.doubt.map(|entry| match entry.event {
            Event::Started => {
                format!("the next entry is a controller's start at {:.0}, so none may have been running", entry.at)
            }
            _ => format!("the history has a gap before {:.0}", entry.at),
        }),
        pauses: moment.pauses,
    };
    output.print(&then, || draw(&then, node))?;
    Ok(Answer::Good)
}

fn draw(then: &Then<'_>, node: Option<&str>) -> String {
    let Then { plan, at, .. } = then;
    let version = then.version.map(|version| format!(", with the target {version}")).unwrap_or_default();
    let mut lines = vec![match then.state {
        Some(state) => format!("At {at:.0}, {plan} was {state}{version}."),
        None => format!("At {at:.0}, {plan} had no lasting state yet."),
    }];
    lines.extend(then.doubt.iter().map(|doubt| format!("This may not be all: {doubt}.")));
    let about = |entry: &&Entry| {
        let node = entry.node.as_ref().map(|node| format!("{node}: ")).unwrap_or_default();
        format!("{node}{} since {:.0}, {}", entry.event.name(), entry.at, detail(entry))
    };
    let mut nodes = Vec::from_iter(then.nodes.iter().take(NODES_SHOWN).map(about));
    nodes.extend((then.nodes.len() > NODES_SHOWN).then(|| format!("and {} more", then.nodes.len() - NODES_SHOWN)));
    nodes.extend(
        node.filter(|_| then.nodes.is_empty()).map(|node| format!("{node}: it had had no slot of {plan} by then")),
    );
    let waits = Vec::from_iter(then.waits.iter().map(|held| held.message.to_string()));
    lines.extend((waits.is_empty() && then.state.is_some()).then(|| "Nothing held it.".to_owned()));
    let held = format!("What held it, since {:.0}:", then.since.unwrap_or_default());
    for (title, items) in [(&*held, waits), ("Pauses:", then.pauses.iter().map(about).collect()), ("Nodes:", nodes)] {
        if !items.is_empty() {
            lines.extend([String::new(), title.to_owned()]);
            lines.extend(items.iter().map(|item| format!("  - {}", clip(item, 1500))));
        }
    }
    Vec::from_iter(lines.iter().map(|line| line.replace(char::is_control, " "))).join("\n")
}
