//! `usher rerun`.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::live_plan::{self, LivePlan};
use super::node_request::Chosen;
use super::{Access, Answer, Output, block_on};
use crate::cluster::{Home, rerun_label};
use crate::facts::{Text, Timestamp};
use crate::plan::{Selector, names};
use crate::rollout::Standing;

/// Run a Plan again, at the same version, on nodes that it has done.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    /// The nodes [default: all that are done or skipped]
    nodes: Vec<String>,
    /// Only nodes with these labels, written as for kubectl
    #[arg(short = 'l', long, conflicts_with = "nodes")]
    selector: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    args.selector.as_deref().map(Selector::parse).transpose()?;
    let chosen = block_on(async {
        let home = access.home().await?;
        let plan = LivePlan::get(&home, &args.plan).await?;
        let nodes = live_plan::nodes(&home, &args.nodes, args.selector.as_deref()).await?;
        let fits = |standing, _: &_| matches!(standing, Standing::Done | Standing::Skipped);
        let chosen = Chosen::among(&plan, &nodes, !args.nodes.is_empty(), fits);
        relabel(&home, &plan, &chosen.nodes).await?;
        Ok(chosen)
    })?;
    chosen.tell(args.output, "will run again on", "No node is done, so there is nothing to run again.")
}

/// Changes the nodes' done label so that they run again. It is not removed, since some Plans select on it.
async fn relabel(home: &Home, plan: &LivePlan, nodes: &[Text]) -> anyhow::Result<()> {
    let value = rerun_label(Timestamp::now(), nodes.len());
    let metadata = json!({"labels": {names::done_label(&plan.facts.name): value}});
    let patches = stream::iter(nodes).map(|node| live_plan::patch_node(home, node, metadata.clone()));
    Ok(patches.buffer_unordered(8).try_collect().await?)
}
