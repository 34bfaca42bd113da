//! `usher resume`.

use super::live_plan::LivePlan;
use super::pause::Paused;
use super::{Access, Answer, Output, block_on, confirm, pause_all};
use crate::plan::names;
use crate::report::{Progress, State, text};

/// Let a paused or aborted Plan go on, or end the pause of all Plans.
#[derive(clap::Args)]
pub struct Args {
    #[arg(required_unless_present = "all")]
    plan: Option<String>,
    /// End `usher pause --all`. A Plan that was paused by name stays paused
    #[arg(long, conflicts_with = "plan")]
    all: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let answer = block_on(async {
        let home = access.home().await?;
        let Some(name) = &args.plan else { return pause_all::resume(&home).await };
        let mut plan = LivePlan::get(&home, name).await?;
        let was_paused = plan.pause().is_some();
        plan.annotate(&home, &[(names::PAUSED, None), (names::ABORTED, None)]).await?;
        let doubt = confirm::judged(&home, &mut plan).await;
        let progress = Progress::read(&plan.status).unwrap_or_default();
        let of_all = pause_all::reason(&home).await?.or(progress.paused_all);
        let is_back = doubt.is_none() && plan.pause().is_some();
        let own = if was_paused { "is no longer paused" } else { "was not paused" };
        let message = match (&of_all, &doubt) {
            (Some(reason), _) => format!("{name} {own} by name, but is still held: {}.", text::paused_all(reason)),
            (None, Some(why)) => format!("The end of the pause of {name} is only requested: {why}."),
            _ if is_back => format!("{name} is still paused: something has put the annotation back."),
            _ if was_paused && progress.state != State::Stopped => format!("{name} {own}."),
            _ => format!("{name} {own}, and is {}. See: usher why {name}", progress.state.name()),
        };
        let paused = of_all.is_some() || is_back;
        Ok(Paused { plan: Some(plan.facts.name), paused, confirmed: doubt.is_none(), message })
    })?;
    args.output.print(&answer, || &answer.message)?;
    Ok(Answer::good_if(answer.confirmed && !answer.paused))
}
