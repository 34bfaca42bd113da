//! `usher pause`.

use serde::Serialize;

use super::live_plan::LivePlan;
use super::{Access, Answer, Output, block_on};
use crate::facts::clip;
use crate::plan::names;

/// Have a Plan disrupt no further node. Those already upgrading finish.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    /// What the Plan's status should say
    #[arg(long, default_value = "by `usher pause`")]
    reason: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
pub(super) struct Paused<'a> {
    pub plan: &'a str,
    pub paused: bool,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    block_on(async {
        let home = access.home().await?;
        LivePlan::get(&home, &args.plan).await?.annotate(&home, names::PAUSED, Some(&clip(&args.reason, 300))).await
    })?;
    let plan = &args.plan;
    args.output.print(&Paused { plan, paused: true }, || {
        format!("{plan} is paused. Nodes that are already upgrading finish. To go on: usher resume {plan}")
    })?;
    Ok(Answer::Good)
}
