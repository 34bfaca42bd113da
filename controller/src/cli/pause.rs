//! `usher pause`.

use serde::Serialize;

use super::live_plan::LivePlan;
use super::{Access, Answer, Output, block_on, confirm, pause_all};
use crate::facts::{Text, clip};
use crate::plan::names;
use crate::report::text;
use crate::rollout::Phase;

/// Have a Plan, or all of them, disrupt no further node. Those already upgrading finish.
#[derive(clap::Args)]
pub struct Args {
    #[arg(required_unless_present = "all")]
    plan: Option<String>,
    /// Pause every Plan, also those created later, until `usher resume --all`
    #[arg(long, conflicts_with = "plan")]
    all: bool,
    /// What the Plan's status should say [default: the command]
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
pub(super) struct Paused {
    /// None with `--all`.
    pub plan: Option<Text>,
    pub paused: bool,
    /// The controller has seen the change.
    pub confirmed: bool,
    pub message: String,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let command = if args.all { "by `usher pause --all`" } else { "by `usher pause`" };
    let reason = clip(args.reason.as_deref().unwrap_or(command), 300);
    let answer = block_on(async {
        let home = access.home().await?;
        let Some(name) = &args.plan else { return pause_all::pause(&home, &reason).await };
        let mut plan = LivePlan::get(&home, name).await?;
        let mut annotations = vec![(names::PAUSED, Some(&*reason))];
        // One that was left behind when the pause was removed by hand would make this pause an abort.
        annotations.extend(plan.pause().is_none().then_some((names::ABORTED, None)));
        plan.annotate(&home, &annotations).await?;
        let doubt = confirm::judged(&home, &mut plan).await;
        let paused = plan.pause().is_some() || doubt.is_some();
        let message = match &doubt {
            Some(why) => {
                format!("The pause of {name} is only requested: {why}. usher obeys it before it starts a node.")
            }
            None if !paused => format!("{name} is not paused: something has removed the annotation again."),
            None => format!("{name} is paused.{} To go on: usher resume {name}", still_at_work(&plan)),
        };
        Ok(Paused { plan: Some(plan.facts.name), paused, confirmed: doubt.is_none(), message })
    })?;
    args.output.print(&answer, || &answer.message)?;
    Ok(Answer::good_if(answer.confirmed && answer.paused))
}

/// A sentence, after a space, on the Jobs that a pause does not stop. Empty if there are none.
pub(super) fn still_at_work(plan: &LivePlan) -> String {
    let slots = plan.progress().unwrap_or_default().slots;
    let nodes = Vec::from_iter(
        slots.iter().filter(|slot| matches!(slot.phase, Phase::Upgrading | Phase::Rebooting)).map(|slot| &slot.node),
    );
    if nodes.is_empty() {
        return String::new();
    }
    let (name, nodes) = (&plan.facts.name, text::few_names(&nodes, nodes.len()));
    format!(
        " {name} goes on upgrading {nodes}; no further pod starts. `usher abort {name}` ends a Job between two pods."
    )
}
