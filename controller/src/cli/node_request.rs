//! What `rerun`, `retry`, `skip` and `release` share: choosing among nodes, asking through an annotation, and telling the result.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::confirm::{Seen, confirm};
use super::live_plan::{self, LivePlan};
use super::sign::signature;
use super::{Answer, Output};
use crate::cluster::Home;
use crate::facts::{NodeFacts, Outcome, Progress, Target, Text, clip};
use crate::plan::names;
use crate::report::{State, printed_message, text};
use crate::rollout::Standing;

/// A node's annotation may change between reading and writing it, as its kubelet reports.
const ATTEMPTS: usize = 5;

#[derive(Serialize)]
pub struct Chosen {
    pub plan: Text,
    /// The nodes that the request applies to.
    pub nodes: Vec<Text>,
    /// The nodes that the user named, but that the request does not apply to.
    pub ignored: Vec<NodeReason>,
    /// Those of `nodes` on which the request has yet to take effect.
    pub requested: Vec<NodeReason>,
}

/// What has come of the request on one node.
pub enum Fate {
    Unanswered,
    /// It stands, and waits for this.
    Held(String),
    /// The controller has dropped it, for this reason.
    Dropped(String),
    Met,
}

#[derive(Serialize)]
pub struct NodeReason {
    node: Text,
    reason: String,
}

impl Chosen {
    /// Chooses the nodes for which `fits` holds. The others are reported only if the user named them.
    pub fn among(
        plan: &LivePlan,
        nodes: &[NodeFacts],
        named: bool,
        fits: impl Fn(Standing, &NodeFacts) -> bool,
    ) -> Self {
        let mut chosen =
            Self { plan: plan.facts.name.clone(), nodes: Vec::new(), ignored: Vec::new(), requested: Vec::new() };
        let hash = crate::report::Progress::read(&plan.status).and_then(|progress| progress.target).map(|it| it.hash);
        for node in nodes {
            let standing = standing(plan, hash.as_deref().unwrap_or(&plan.status.latest_hash), node);
            if fits(standing, node) {
                chosen.nodes.push(node.name.clone());
            } else if named {
                let reason = plan.passes_over(node).unwrap_or_else(|| describe(standing).to_owned());
                chosen.ignored.push(NodeReason { node: node.name.clone(), reason });
            }
        }
        chosen
    }

    /// Adds the Plan to each node's `retry` or `skip` annotation.
    pub async fn annotate(&self, home: &Home, key: &str) -> anyhow::Result<()> {
        for name in &self.nodes {
            ask(home, &self.plan, name, key).await?;
        }
        Ok(())
    }

    /// Waits until `judge` finds the request met, dropped or held on every node, and records which.
    ///
    /// It is given the Plan and the chosen nodes as they are now, and answers for each of those.
    pub async fn follow(&mut self, home: &Home, mut judge: impl AsyncFnMut(&LivePlan, &[NodeFacts]) -> Vec<Fate>) {
        if self.nodes.is_empty() {
            return;
        }
        let mut fates = BTreeMap::from_iter(self.nodes.iter().map(|node| (node.clone(), Fate::Unanswered)));
        let doubt = confirm(home, async || {
            let is_open = |fate: &Fate| matches!(fate, Fate::Unanswered | Fate::Held(_));
            let open = Vec::from_iter(fates.iter().filter(|(_, fate)| is_open(fate)).map(|(node, _)| node.clone()));
            let nodes = live_plan::nodes_now(home, &open).await?;
            let judged = judge(&LivePlan::get(home, &self.plan).await?, &nodes).await;
            fates.extend(open.into_iter().map(|node| (node, Fate::Dropped("it has been deleted".to_owned()))));
            fates.extend(nodes.iter().map(|node| node.name.clone()).zip(judged));
            let seen = fates.values().map(|fate| match fate {
                Fate::Unanswered => Seen::Nothing,
                Fate::Held(_) => Seen::Hold,
                Fate::Dropped(_) | Fate::Met => Seen::Effect,
            });
            Ok(seen.min().unwrap_or(Seen::Effect))
        })
        .await;
        for (node, fate) in fates {
            match fate {
                Fate::Met => {}
                Fate::Unanswered => self.requested.push(NodeReason { node, reason: doubt.clone().unwrap_or_default() }),
                Fate::Held(hold) => {
                    let reason = doubt.iter().fold(hold, |hold, doubt| format!("{hold}; {doubt}"));
                    self.requested.push(NodeReason { node, reason });
                }
                Fate::Dropped(reason) => {
                    self.nodes.retain(|other| *other != node);
                    self.ignored.push(NodeReason { node, reason });
                }
            }
        }
    }

    /// Prints `<plan> <did> <nodes>.` and what is left of the `request`, or `none` if no node was chosen.
    pub fn tell(&self, output: Output, request: &str, did: &str, none: &str) -> anyhow::Result<Answer> {
        output.print(self, || {
            let list = |nodes: &[&Text]| text::names(&nodes[..nodes.len().min(10)], nodes.len());
            let mut lines =
                Vec::from_iter(self.ignored.iter().map(|it| format!("{} is left alone: {}.", it.node, it.reason)));
            let met =
                Vec::from_iter(self.nodes.iter().filter(|node| self.requested.iter().all(|it| it.node != **node)));
            lines.extend((!met.is_empty()).then(|| format!("{} {did} {}.", self.plan, list(&met))));
            for same in self.requested.chunk_by(|one, other| one.reason == other.reason) {
                let nodes = list(&Vec::from_iter(same.iter().map(|it| &it.node)));
                lines.push(format!("The {request} of {nodes} is only requested: {}.", clip(&same[0].reason, 1500)));
            }
            lines.extend(self.nodes.is_empty().then(|| none.to_owned()));
            lines.join("\n")
        })?;
        Ok(Answer::good_if(!self.nodes.is_empty() && self.ignored.is_empty() && self.requested.is_empty()))
    }
}

/// Adds the Plan to one of the node's list annotations.
pub async fn ask(home: &Home, plan: &str, name: &str, key: &str) -> anyhow::Result<()> {
    let mut attempt = 1;
    loop {
        let node = live_plan::node(home, name).await?;
        let plans = Vec::from_iter(node.annotations.list(key).filter(|other| *other != plan).chain([plan])).join(",");
        // The other Plans in the list are someone else's requests.
        let annotations = json!({key: plans, names::SIGNATURE: signature(home, &[(key, Some(plan))]).await});
        let metadata = json!({"resourceVersion": node.resource_version, "annotations": annotations});
        match live_plan::patch_node(home, name, metadata).await {
            Err(error) if error.is_conflict() && attempt < ATTEMPTS => attempt += 1,
            written => return Ok(written?),
        }
    }
}

/// The controller keeps a request for later while the Plan is invalid or has no version.
pub fn why_no_target(plan: &LivePlan) -> Option<String> {
    let progress = plan.progress()?;
    (progress.state == State::Invalid || progress.target.is_none()).then(|| printed_message(&plan.status).to_owned())
}

pub fn why_paused(plan: &LivePlan) -> Option<String> {
    let name = &plan.facts.name;
    let own = || plan.pause().map(|_| format!("{name} is paused (run `usher resume {name}`)"));
    plan.progress().and_then(|it| it.paused_all).map(|reason| text::paused_all(&reason)).or_else(own)
}

/// Whether the node was upgraded, is now not Ready, and has not been released or skipped by a person.
pub fn is_down_since_done(plan: &LivePlan, node: &NodeFacts) -> bool {
    let mark = node.mark(&names::mark_annotation(&plan.facts.name)).filter(|mark| mark.slot.is_none());
    let last = mark.and_then(|mark| mark.last.as_ref());
    !node.is_ready() && last.is_some_and(|last| last.outcome == Outcome::Done && !last.excused)
}

/// Where the node stands, as far as the node itself shows. One under way that has no mark yet looks pending.
pub fn standing(plan: &LivePlan, hash: &str, node: &NodeFacts) -> Standing {
    let mark = node.mark(&names::mark_annotation(&plan.facts.name));
    match mark.and_then(|mark| mark.slot.as_ref()).map(|open| &open.progress) {
        Some(Progress::Failed(_)) => return Standing::Failed,
        Some(_) => return Standing::UnderWay,
        None if plan.passes_over(node).is_some() => return Standing::Unselected,
        None => {}
    }
    let label = node.labels.text(&names::done_label(&plan.facts.name));
    let last = mark.and_then(|mark| mark.last.as_ref());
    // Only the ledger knows what content an unmarked node has run, so the commands compare no content. A skipped node is
    // judged against the target that it skipped: it may already have the hash, and would otherwise look done.
    let target = match last.filter(|last| last.is_still_skipped(label) && &*last.target.hash == hash) {
        Some(skipped) => skipped.target.clone(),
        None => Target { version: Text::default(), hash: hash.into(), run: plan.facts.run_token(), content: None },
    };
    let firing = plan.facts.reported_firings.as_ref().and_then(|(_, firings)| firings.last_firing);
    Standing::judge(true, label, last, &target, &Text::default()).after_firing(firing, true, node, mark)
}

pub fn describe(standing: Standing) -> &'static str {
    match standing {
        Standing::Unselected => "the Plan does not select it",
        Standing::Disabled => "its label for the Plan says `disabled`",
        Standing::Pending => "it has yet to be done",
        Standing::UnderWay => "it is under way",
        Standing::Failed => "it has failed",
        Standing::Done => "it is done",
        Standing::Skipped => "it was skipped",
    }
}
