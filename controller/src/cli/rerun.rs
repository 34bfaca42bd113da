//! `usher rerun`.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::live_plan::{self, LivePlan};
use super::node_request::{Chosen, Fate, why_no_target, why_paused};
use super::{Access, Answer, Output, block_on};
use crate::cluster::{Home, rerun_label};
use crate::facts::{NodeFacts, Text, Timestamp};
use crate::plan::{Selector, names};
use crate::report::Progress;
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
        let plan = LivePlan::once_judged(&home, &args.plan).await?;
        let nodes = live_plan::nodes(&home, &args.nodes, args.selector.as_deref()).await?;
        let fits = |standing, _: &_| matches!(standing, Standing::Done | Standing::Skipped);
        let mut chosen = Chosen::among(&plan, &nodes, !args.nodes.is_empty(), fits);
        let label = rerun_label(Timestamp::now(), chosen.nodes.len());
        relabel(&home, &plan, &chosen.nodes, &label).await?;
        let judge = async |now: &LivePlan, nodes: &[NodeFacts]| {
            let is_seen = has_noticed(&plan, now, nodes, &label);
            let fate = |_| match why_no_target(now).or_else(|| why_paused(now)) {
                Some(why) => Fate::Held(why),
                None if is_seen => Fate::Met,
                None => Fate::Unanswered,
            };
            Vec::from_iter(nodes.iter().map(fate))
        };
        chosen.follow(&home, judge).await;
        Ok(chosen)
    })?;
    chosen.tell(args.output, "rerun", "has queued a rerun of", "No node is done, so there is nothing to run again.")
}

/// Changes the nodes' done label so that they run again. It is not removed, since some Plans select on it.
async fn relabel(home: &Home, plan: &LivePlan, nodes: &[Text], value: &str) -> anyhow::Result<()> {
    let metadata = json!({"labels": {names::done_label(&plan.facts.name): value}});
    let patches = stream::iter(nodes).map(|node| live_plan::patch_node(home, node, metadata.clone()));
    Ok(patches.buffer_unordered(8).try_collect().await?)
}

/// Whether one of the nodes has begun, or the Plan's counts have changed otherwise than by nodes getting done.
fn has_noticed(before: &LivePlan, now: &LivePlan, nodes: &[NodeFacts], label: &str) -> bool {
    let name = &now.facts.name;
    let has_begun = |node: &NodeFacts| {
        node.labels.get(&names::done_label(name)) != Some(label) || live_plan::mark_of(node, name).slot.is_some()
    };
    let [before, now] = [before, now].map(|plan| Progress::read(&plan.status).unwrap_or_default());
    let finished = |progress: &Progress| progress.counts.done + progress.counts.skipped;
    nodes.iter().any(has_begun)
        || finished(&now) < finished(&before)
        || finished(&now) + before.released != finished(&before) + now.released
}
