//! `usher abort`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::confirm::{Seen, confirm};
use super::job_pods::JobPods;
use super::live_plan::{self, LivePlan};
use super::{Access, Answer, Output, block_on};
use crate::cluster::Home;
use crate::facts::{NodeFacts, Outcome, Step, Text, clip};
use crate::plan::names;
use crate::report::{Progress, SlotProgress, text};
use crate::rollout::Phase;

/// Pause a Plan, give back its nodes that have not started, and end its Jobs between two pods.
///
/// A running `upgrade` is never killed. Exits with 1 while one still runs.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    /// What the Plan's status should say
    #[arg(long, default_value = "by `usher abort`")]
    reason: String,
    #[command(flatten)]
    output: Output,
}

/// What has become of a node that held a slot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
enum Fate {
    GivenBack,
    Ended,
    /// It had failed before the abort.
    Failed,
    Upgraded,
    Running,
    Rebooting,
    RunningAfter,
    /// The controller has yet to deal with it.
    Unanswered,
}

#[derive(Serialize)]
struct Aborted {
    plan: Text,
    /// The controller has seen the abort, and no Job of the Plan is left.
    stopped: bool,
    nodes: BTreeMap<Text, Fate>,
    /// Nodes under way beyond those that the Plan's status lists.
    unlisted: u32,
    message: String,
    /// Each slot as it was first seen.
    #[serde(skip)]
    slots: BTreeMap<Text, SlotProgress>,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let answer = block_on(async {
        let home = access.home().await?;
        let plan = LivePlan::get(&home, &args.plan).await?;
        let mut answer = Aborted::new(&plan);
        let reason = clip(&args.reason, 300);
        plan.annotate(&home, &[(names::PAUSED, Some(&reason)), (names::ABORTED, Some("true"))]).await?;
        let doubt = confirm(&home, async || answer.look(&home).await).await;
        answer.stopped = doubt.is_none() && answer.unlisted == 0 && answer.nodes.values().all(|it| *it < Fate::Running);
        answer.message = answer.describe(doubt);
        Ok(answer)
    })?;
    args.output.print(&answer, || &answer.message)?;
    Ok(Answer::good_if(answer.stopped))
}

impl Aborted {
    fn new(plan: &LivePlan) -> Self {
        let slots = Progress::read(&plan.status).unwrap_or_default().slots;
        let slots = BTreeMap::from_iter(slots.into_iter().map(|slot| (slot.node.clone(), slot)));
        let nodes = slots.keys().map(|node| (node.clone(), Fate::Unanswered)).collect();
        Self { plan: plan.facts.name.clone(), stopped: false, nodes, unlisted: 0, message: String::new(), slots }
    }

    async fn look(&mut self, home: &Home) -> anyhow::Result<Seen> {
        let plan = LivePlan::get(home, &self.plan).await?;
        let Some(progress) = plan.progress().filter(|_| plan.facts.is_aborted()) else { return Ok(Seen::Nothing) };
        for slot in &progress.slots {
            self.slots.entry(slot.node.clone()).or_insert_with(|| slot.clone());
        }
        let nodes = live_plan::nodes_now(home, &Vec::from_iter(self.slots.keys().cloned())).await?;
        let pods = JobPods::read(home, &self.plan, None).await.ok();
        self.nodes = BTreeMap::from_iter(nodes.iter().map(|node| {
            let now = progress.slots.iter().find(|slot| slot.node == node.name);
            (node.name.clone(), self.fate(node, now, pods.as_ref()))
        }));
        let listed = progress.slots.iter().filter(|slot| slot.phase != Phase::Failed).count();
        let is_cut_short = listed < progress.counts.under_way as usize && progress.slots.len() >= Progress::MAX_SLOTS;
        self.unlisted = if is_cut_short { progress.counts.under_way - listed as u32 } else { 0 };
        Ok(match self.nodes.values().max() {
            Some(Fate::Unanswered) => Seen::Nothing,
            Some(Fate::Running | Fate::Rebooting | Fate::RunningAfter) => Seen::Hold,
            _ if self.unlisted > 0 => Seen::Hold,
            _ => Seen::Effect,
        })
    }

    fn fate(&self, node: &NodeFacts, now: Option<&SlotProgress>, pods: Option<&JobPods>) -> Fate {
        let (first, mark) = (&self.slots[&node.name], live_plan::mark_of(node, &self.plan));
        let is_running = || node.is_ready() && pods.is_some_and(|pods| pods.upgrading(&node.name).is_some());
        match now.map(|slot| slot.phase) {
            _ if is_running() => Fate::Running,
            _ if now.is_some_and(|slot| slot.step == Some(Step::After)) => Fate::RunningAfter,
            Some(Phase::Rebooting) => Fate::Rebooting,
            Some(Phase::Failed) if matches!(first.phase, Phase::Upgrading | Phase::Rebooting) => Fate::Ended,
            Some(Phase::Failed) => Fate::Failed,
            Some(Phase::Settling) => Fate::Upgraded,
            // The write that closes the mark also lifts the cordon.
            None if mark.slot.is_none() => match mark.last {
                Some(last) if last.outcome == Outcome::Done && last.at >= first.admitted => Fate::Upgraded,
                _ => Fate::GivenBack,
            },
            _ => Fate::Unanswered,
        }
    }

    fn describe(&self, doubt: Option<String>) -> String {
        let plan = &self.plan;
        let mut lines = vec![match doubt {
            Some(why) => format!("The abort of {plan} is only requested: {why}."),
            None if self.stopped => format!("{plan} is aborted, and has no Job under way."),
            None => format!("{plan} starts nothing more, but has not stopped yet."),
        }];
        for (fate, what) in [
            (Fate::GivenBack, "Given back"),
            (Fate::Ended, "Job ended, and the node left failed"),
            (Fate::Failed, "Failed"),
            (Fate::Upgraded, "Upgraded"),
            (Fate::Running, "Still running `upgrade`, which is never killed; no pod follows it"),
            (Fate::Rebooting, "Still rebooting"),
            (Fate::RunningAfter, "Still running `after`, which is owed; `usher skip` ends one that fails"),
            (Fate::Unanswered, "Not stopped yet"),
        ] {
            let nodes = Vec::from_iter(self.nodes.iter().filter(|(_, own)| **own == fate).map(|(node, _)| node));
            let named = text::names(&nodes[..nodes.len().min(10)], nodes.len());
            lines.extend((!nodes.is_empty()).then(|| format!("  {what}: {named}")));
        }
        lines.extend((self.unlisted > 0).then(|| format!("  Still under way: {} more", self.unlisted)));
        if self.nodes.values().any(|fate| matches!(fate, Fate::Ended | Fate::Failed)) {
            lines.push(format!(
                "A failed node keeps its cordon until a new version, a retry or `usher skip {plan} --failed`."
            ));
        }
        lines.push(format!("To go on: usher resume {plan}"));
        lines.join("\n")
    }
}
