//! `usher resume`.

use super::live_plan::LivePlan;
use super::pause::Paused;
use super::{Access, Answer, Output, block_on};
use crate::plan::names;

/// Let a paused Plan go on.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let was_paused = block_on(async {
        let home = access.home().await?;
        let plan = LivePlan::get(&home, &args.plan).await?;
        plan.annotate(&home, names::PAUSED, None).await?;
        Ok(plan.facts.annotations.get(names::PAUSED).is_some())
    })?;
    let plan = &args.plan;
    args.output.print(&Paused { plan, paused: false }, || {
        if was_paused {
            format!("{plan} is no longer paused.")
        } else {
            format!("{plan} was not paused. See: usher why {plan}")
        }
    })?;
    Ok(Answer::Good)
}
