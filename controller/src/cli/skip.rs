//! `usher skip`.

use super::live_plan::{self, LivePlan};
use super::node_request::{Chosen, is_down_since_done};
use super::{Access, Answer, Output, block_on};
use crate::plan::names;
use crate::rollout::Standing;

/// Go on without some nodes, until the Plan's next target. Their cordons are lifted.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    /// The nodes. One that is upgrading is skipped once its Job has ended
    #[arg(required_unless_present = "failed")]
    nodes: Vec<String>,
    /// Skip all nodes that have failed
    #[arg(long, conflicts_with = "nodes")]
    failed: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let chosen = block_on(async {
        let home = access.home().await?;
        let plan = LivePlan::get(&home, &args.plan).await?;
        let nodes = live_plan::nodes(&home, &args.nodes, None).await?;
        let chosen = Chosen::among(&plan, &nodes, !args.failed, |standing, node| match standing {
            Standing::Done | Standing::Unselected if is_down_since_done(&plan, node) => !args.failed,
            Standing::Failed => true,
            Standing::Pending | Standing::UnderWay => !args.failed,
            // Under `roll-on`, a node may have the hash and still be pending.
            Standing::Done => !args.failed && plan.facts.rolls_on_spec(),
            _ => false,
        });
        chosen.annotate(&home, names::SKIP).await?;
        Ok(chosen)
    })?;
    chosen.tell(args.output, "will go on without", "No node to skip.")
}
