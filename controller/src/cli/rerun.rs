//! `usher rerun`.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::live_plan::{self, LivePlan};
use super::node_request::Chosen;
use super::{Access, Answer, Output, block_on};
use crate::cluster::Home;
use crate::facts::{Text, Timestamp};
use crate::plan::{Selector, names};
use crate::report::State;
use crate::rollout::Standing;

const PAUSE: &str = "while `usher rerun` marks the nodes";
/// A controller that is down must not keep the command from ending.
const PATIENCE: Duration = Duration::from_secs(10);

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
        let fits = |standing| matches!(standing, Standing::Done | Standing::Skipped);
        let chosen = Chosen::among(&plan, &nodes, !args.nodes.is_empty(), fits);
        let at_rest = plan.progress().is_some_and(|progress| progress.state == State::Complete);
        if at_rest && chosen.nodes.len() > 1 && plan.facts.annotations.get(names::PAUSED).is_none() {
            relabel_at_once(&home, &plan, &chosen.nodes).await?;
        } else {
            relabel(&home, &plan, &chosen.nodes).await?;
        }
        Ok(chosen)
    })?;
    chosen.tell(args.output, "will run again on", "No node is done, so there is nothing to run again.")
}

/// Pauses the Plan meanwhile: else the node labelled first would go first, whatever order the policies want.
async fn relabel_at_once(home: &Home, plan: &LivePlan, nodes: &[Text]) -> anyhow::Result<()> {
    let name = &plan.facts.name;
    plan.annotate(home, names::PAUSED, Some(PAUSE)).await?;
    let relabelled = async {
        LivePlan::until(home, name, PATIENCE, |plan| plan.progress().is_some()).await?;
        relabel(home, plan, nodes).await?;
        let all_seen = |plan: &LivePlan| plan.progress().is_some_and(|it| it.counts.pending as usize >= nodes.len());
        LivePlan::until(home, name, PATIENCE, all_seen).await.map(drop)
    };
    let result = relabelled.await;
    if LivePlan::get(home, name).await?.facts.annotations.get(names::PAUSED) == Some(PAUSE) {
        plan.annotate(home, names::PAUSED, None).await?;
    }
    result
}

/// The label is changed and not removed, since some Plans select on it.
async fn relabel(home: &Home, plan: &LivePlan, nodes: &[Text]) -> anyhow::Result<()> {
    let value = format!("rerun-{}", Timestamp::now().as_second());
    let metadata = json!({"labels": {names::done_label(&plan.facts.name): value}});
    let patches = stream::iter(nodes).map(|node| live_plan::patch_node(home, node, metadata.clone()));
    Ok(patches.buffer_unordered(8).try_collect().await?)
}
