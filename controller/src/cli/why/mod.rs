//! `usher why`: runs the cluster's policies locally on a snapshot, and collects the verdict of every one.

mod answer;
mod order;
mod past;
mod screen;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;

use super::live_plan::{self, LivePlan};
use super::logs::Logs;
use super::when::When;
use super::{Access, Answer, Output, block_on};
use crate::cluster::{self, Home, Liveness};
use crate::facts::Text;
use crate::job;
use crate::policy::{LogLine, Registry, Transcript};
use crate::report::{Progress, State};
use crate::rollout::{self, Focus, Input, NodeIndex, Outcome};

/// One pass may ask for pods, and the next for their workloads.
const PASSES: usize = 4;

type PolicyLogs = BTreeMap<Text, Vec<answer::Logged>>;

/// Show each policy's verdict on a Plan, or on one of its nodes, and what would unblock it.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    node: Option<String>,
    /// Tell from the history what held it then: 2030-01-07T09:00:00Z, or how long ago, such as 2h
    #[arg(long, value_name = "TIME")]
    at: Option<When>,
    /// Read this file of `usher capture` in place of the cluster
    #[arg(long, value_name = "FILE")]
    capture: Option<std::path::PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    if let Some(at) = args.at {
        return block_on(async {
            past::tell(
                &access.home_or(args.capture.as_deref()).await?,
                &args.plan,
                args.node.as_deref(),
                at,
                args.output,
            )
            .await
        });
    }
    let why = block_on(async {
        let home = access.home_or(args.capture.as_deref()).await?;
        let plan = LivePlan::get(&home, &args.plan).await?;
        let node = match &args.node {
            Some(name) => Some(live_plan::node(&home, name).await?),
            None => None,
        };
        let focus = Focus { plan: &plan.facts.name, node: node.as_ref().map(|node| &*node.name) };
        let liveness = Liveness::of(&home).await;
        let (outcome, registry, policy_logs) = hear(&home, focus).await?;
        let why = answer::Why::new(&plan, node.as_ref(), &outcome, &registry, liveness)
            .context("the Plan has just been deleted")?;
        let mut slots = Progress::read(&plan.status).unwrap_or_default().slots;
        slots.retain(|slot| focus.node.is_none_or(|node| *slot.node == *node));
        Ok(answer::Why { logs: Logs::default().of_failures(&home, &slots).await, policy_logs, ..why })
    })?;
    args.output.print(&why, || screen::draw(&why))?;
    Ok(Answer::good_if(!matches!(why.state, State::Stopped | State::Invalid) && why.controller_alive != Some(false)))
}

async fn hear(home: &Home, focus: Focus<'_>) -> anyhow::Result<(Outcome, Registry, PolicyLogs)> {
    let mut snapshot = cluster::snapshot(home).await?;
    Arc::make_mut(&mut snapshot.facts).nodes.trust_transitions();
    let loader = crate::cli::loader()?;
    let mut registry = Registry::new(loader.standard());
    snapshot.sources.iter().for_each(|source| registry.put(loader.load(source)));

    let settings = job::Settings::new(&home.name, &home.namespace);
    let settings = &Arc::new(snapshot.settings.iter().cloned().fold(settings, job::Settings::with_published));
    let unreadable = snapshot.ledger.as_ref().err().map(ToString::to_string);
    let (mut outcome, mut node_index) = (Outcome::default(), NodeIndex::default());
    let mut logs = PolicyLogs::new();
    for pass in 0..PASSES {
        if !snapshot.fill(home, &outcome.needs, &registry).await && pass > 0 {
            break;
        }
        let (facts, ledger) = (&snapshot.facts, snapshot.ledger.as_ref().ok().and_then(Option::as_ref));
        let input =
            Input { facts, ledger, settings, now: home.now(), standstill: unreadable.as_deref(), focus: Some(focus) };
        let transcript;
        (outcome, transcript) =
            Transcript::record(Some(focus), || rollout::pass(input, &mut registry, &mut node_index));
        // A policy that has failed is not asked in the next pass, and keeps its last words.
        logs.extend(by_policy(transcript));
    }
    Ok((outcome, registry, logs))
}

fn by_policy(transcript: Transcript) -> PolicyLogs {
    let mut logs = PolicyLogs::new();
    for LogLine { policy, hook, text, .. } in transcript.lines {
        logs.entry(policy).or_default().push(answer::Logged { hook, text });
    }
    logs
}
