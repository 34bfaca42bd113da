//! `usher retry`.

use super::live_plan::{self, LivePlan};
use super::node_request::{Chosen, Fate, why_no_target, why_paused};
use super::{Access, Answer, Output, block_on};
use crate::facts::NodeFacts;
use crate::plan::names;
use crate::report::WaitProgress;
use crate::rollout::{Hook, Phase, Standing};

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
        let plan = LivePlan::once_judged(&home, &args.plan).await?;
        let nodes = live_plan::nodes(&home, &args.nodes, None).await?;
        let fits = |standing, _: &_| standing == Standing::Failed || (named && standing == Standing::Skipped);
        let mut chosen = Chosen::among(&plan, &nodes, named, fits);
        chosen.annotate(&home, names::RETRY).await?;
        let judge = async |plan: &LivePlan, now: &[NodeFacts]| {
            let before = |node: &NodeFacts| nodes.iter().find(|before| before.name == node.name);
            Vec::from_iter(now.iter().map(|node| fate(plan, before(node).unwrap_or(node), node)))
        };
        chosen.follow(&home, judge).await;
        Ok(chosen)
    })?;
    chosen.tell(args.output, "retry", "is trying again on", "No failed node to retry.")
}

/// A skipped node is retried when it is pending again, and a failed one when the policies have let its attempt begin.
fn fate(plan: &LivePlan, before: &NodeFacts, node: &NodeFacts) -> Fate {
    if let Some(why) = why_no_target(plan) {
        return Fate::Held(why);
    }
    let name = &plan.facts.name;
    if node.annotations.lists(names::RETRY, name) {
        return Fate::Unanswered;
    }
    let (open, progress) = (live_plan::mark_of(node, name).slot, plan.progress().unwrap_or_default());
    let has_begun = progress.slots.iter().any(|slot| slot.node == node.name && slot.phase != Phase::Failed);
    let failed = live_plan::mark_of(before, name).slot;
    if let Some(why) = why_paused(plan).filter(|_| failed.is_none() || open == failed) {
        return Fate::Held(why);
    }
    if open.is_none() || open != failed || has_begun {
        return Fate::Met;
    }
    // While the status says what becomes of the failure, it is from before the request.
    let of_node = |wait: &&WaitProgress| !wait.shadow && (wait.nodes.is_empty() || wait.nodes.contains(&node.name));
    let waits = Vec::from_iter(progress.waits.iter().filter(of_node));
    let is_stale = waits.iter().any(|wait| &*wait.kind == Hook::Recover.name() || &*wait.kind == "failure");
    // A wait for this node's own slot holds only the nodes after it.
    match waits.iter().find(|wait| !wait.reason.nodes.contains(&node.name) && &*wait.kind != Hook::Supersede.name()) {
        Some(wait) if !is_stale => Fate::Held(wait.message.clone()),
        _ => Fate::Unanswered,
    }
}
