//! `usher status`.

mod estimate;
mod screen;

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::Duration;

use serde::Serialize;

use super::live_plan::LivePlan;
use super::{Access, Answer, Output, block_on, logs, pause_all, print};
use crate::cluster::{Home, Liveness};
use crate::facts::{Text, Timestamp, clip};
use crate::report::{Progress, STANDSTILL, State, printed_message};

const REFRESH: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Show how far each Plan is, the nodes under way, failures, and the time left.
#[derive(clap::Args)]
pub struct Args {
    /// The Plans [default: all]
    plans: Vec<String>,
    /// Keep showing it as it changes, until interrupted. With `-o json`, one line for each change
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    namespace: String,
    /// None if the Leases cannot tell.
    controller_alive: Option<bool>,
    #[serde(skip)]
    liveness: Liveness,
    /// The reason given to `usher pause --all`, while that holds.
    paused_all: Option<Text>,
    plans: Vec<Entry>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: Text,
    latest_version: String,
    /// What `kubectl get plans` prints.
    message: String,
    /// Whether the controller is running and has seen the Plan's latest edit.
    current: bool,
    /// The Plan's `status.usher`.
    progress: Option<Progress>,
    seconds_left: Option<i64>,
    /// The last lines of each failed node's log, while its pod exists.
    logs: BTreeMap<Text, Vec<String>>,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    block_on(async {
        let home = access.home().await?;
        let mut logs = logs::Logs::default();
        let status = read(&home, &args.plans, &mut logs, Liveness::Unknown).await?;
        if args.watch {
            return watch(&home, &args, status, logs).await;
        }
        args.output.print(&status, || screen::draw(&status, Timestamp::now()))?;
        let mut states = status.plans.iter().filter_map(|entry| entry.progress.as_ref());
        let none_is_stuck = states.all(|it| !matches!(it.state, State::Stopped | State::Invalid));
        Ok(Answer::good_if(none_is_stuck && status.controller_alive != Some(false)))
    })
}

/// Redraws until interrupted. Errors are shown but not fatal, since an upgrade may restart the API server.
async fn watch(home: &Home, args: &Args, first: Status, mut logs: logs::Logs) -> anyhow::Result<Answer> {
    let on_terminal = std::io::stdout().is_terminal() && !args.output.is_json();
    let (mut latest, mut shown) = (Ok(first), None);
    loop {
        let gist = |status: &Status| {
            let plans = Vec::from_iter(status.plans.iter().map(|it| (it.message.clone(), it.progress.clone())));
            (status.controller_alive, status.paused_all.clone(), plans)
        };
        let news = Some(latest.as_ref().map(gist).map_err(|error: &anyhow::Error| format!("{error:#}")));
        match &latest {
            _ if news == shown && !on_terminal => {}
            Ok(status) if args.output.is_json() => print(serde_json::to_string(status)?)?,
            Ok(status) if on_terminal => print(format!("{CLEAR_SCREEN}{}", screen::draw(status, Timestamp::now())))?,
            Ok(status) => print(screen::draw(status, Timestamp::now()) + "\n")?,
            Err(error) if news != shown => anstream::eprintln!("{}", clip(&format!("{error:#}; trying again"), 600)),
            Err(_) => {}
        }
        shown = news;
        tokio::time::sleep(REFRESH).await;
        let before = latest.map_or(Liveness::Unknown, |status| status.liveness);
        latest = read(home, &args.plans, &mut logs, before).await;
    }
}

async fn read(home: &Home, named: &[String], logs: &mut logs::Logs, before: Liveness) -> anyhow::Result<Status> {
    let mut plans = if named.is_empty() { LivePlan::all(home).await? } else { Vec::new() };
    for name in named {
        plans.push(LivePlan::get(home, name).await?);
    }
    let liveness = before.again(home).await;
    let mut entries = Vec::new();
    for plan in plans {
        let progress = Progress::read(&plan.status);
        let slots = progress.as_ref().map_or(&[][..], |progress| &progress.slots);
        let current =
            plan.progress().filter(|_| plan.status.condition(STANDSTILL).is_none() && liveness.problem().is_none());
        let left =
            current.as_ref().and_then(|it| estimate::time_left(it, plan.facts.spec.concurrency, Timestamp::now()));
        entries.push(Entry {
            name: plan.facts.name.clone(),
            latest_version: plan.status.latest_version.clone(),
            message: printed_message(&plan.status).to_owned(),
            current: current.is_some(),
            seconds_left: left.map(|left| left.as_secs()),
            logs: logs.of_failures(home, slots).await,
            progress,
        });
    }
    let (controller_alive, paused_all) = (liveness.is_alive(), pause_all::reason(home).await?);
    Ok(Status { namespace: home.namespace.clone(), controller_alive, liveness, paused_all, plans: entries })
}
