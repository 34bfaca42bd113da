//! `usher retry`.

use super::live_plan::{self, LivePlan};
use super::node_request::Chosen;
use super::{Access, Answer, Output, block_on};
use crate::plan::names;
use crate::rollout::Standing;

/// Try failed or skipped nodes again.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    /// The nodes [default: all that have failed]
    nodes: Vec<String>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let named = !args.nodes.is_empty();
    let chosen = block_on(async {
        let home = access.home().await?;
        let plan = LivePlan::get(&home, &args.plan).await?;
        let nodes = live_plan::nodes(&home, &args.nodes, None).await?;
        let fits = |standing, _: &_| standing == Standing::Failed || (named && standing == Standing::Skipped);
        let chosen = Chosen::among(&plan, &nodes, named, fits);
        chosen.annotate(&home, names::RETRY).await?;
        Ok(chosen)
    })?;
    chosen.tell(args.output, "will try again on", "No failed node to retry.")
}
