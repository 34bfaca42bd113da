//! `usher skip`.

use std::collections::BTreeSet;

use super::job_pods::JobPods;
use super::live_plan::{self, LivePlan};
use super::node_request::{Chosen, Fate, ask, is_down_since_done, why_no_target};
use super::{Access, Answer, Output, block_on};
use crate::facts::{NodeFacts, Outcome};
use crate::plan::names;
use crate::rollout::Standing;

/// Go on without some nodes, until the Plan's next target. Their cordons are lifted.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    /// The nodes. One whose `upgrade` is running is skipped when that pod ends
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
        let plan = LivePlan::once_judged(&home, &args.plan).await?;
        let nodes = live_plan::nodes(&home, &args.nodes, None).await?;
        let mut chosen = Chosen::among(&plan, &nodes, !args.failed, |standing, node| match standing {
            Standing::Done | Standing::Unselected if is_down_since_done(&plan, node) => !args.failed,
            Standing::Failed => true,
            Standing::Pending | Standing::UnderWay => !args.failed,
            // Under `roll-on`, a node may have the hash and still be pending.
            Standing::Done => !args.failed && plan.facts.rolls_on_spec(),
            _ => false,
        });
        chosen.annotate(&home, names::SKIP).await?;
        let mut asked_again = BTreeSet::new();
        let judge = async |plan: &LivePlan, nodes: &[NodeFacts]| {
            let (pods, mut fates) = (JobPods::read(&home, &plan.facts.name, None).await.ok(), Vec::new());
            for node in nodes {
                fates.push(match fate(plan, node, pods.as_ref()) {
                    Fate::Met if is_pending_again(plan, node) && asked_again.insert(node.name.clone()) => {
                        let asked = ask(&home, &plan.facts.name, &node.name, names::SKIP).await;
                        asked.map_or_else(|error| Fate::Dropped(format!("{error:#}")), |()| Fate::Unanswered)
                    }
                    fate => fate,
                });
            }
            fates
        };
        chosen.follow(&home, judge).await;
        Ok(chosen)
    })?;
    chosen.tell(args.output, "skip", "goes on without", "No node to skip.")
}

/// `pods` is None if the user may not list them.
fn fate(plan: &LivePlan, node: &NodeFacts, pods: Option<&JobPods>) -> Fate {
    let name = &plan.facts.name;
    if !node.annotations.lists(names::SKIP, name) {
        return match live_plan::mark_of(node, name).last {
            Some(last) if last.outcome == Outcome::Skipped || last.excused => Fate::Met,
            Some(_) => Fate::Dropped("it is done".to_owned()),
            None => Fate::Dropped(format!("{name} no longer asks for it")),
        };
    }
    // The pod of a dead node stays reported as running, and the controller ends its Job.
    match pods.and_then(|pods| pods.upgrading(&node.name)).filter(|_| node.is_ready()) {
        Some(pod) => Fate::Held(format!(
            "`upgrade` is running in the pod {pod} and is never killed, so it takes effect when that pod ends"
        )),
        None => why_no_target(plan).map_or(Fate::Unanswered, Fate::Held),
    }
}

/// The skip of a slot is recorded against that slot's target, and the Plan may have a newer one.
fn is_pending_again(plan: &LivePlan, node: &NodeFacts) -> bool {
    let name = &plan.facts.name;
    let targets = plan.progress().and_then(|progress| progress.target).zip(live_plan::mark_of(node, name).last);
    targets.is_some_and(|(wanted, last)| {
        last.target.hash != wanted.hash && node.labels.text(&names::done_label(name)) != Some(&wanted.hash)
    })
}
