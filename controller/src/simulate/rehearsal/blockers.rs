//! Names what blocks each node that a rollout has not finished, also those behind the one that it is stuck on.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::facts::{FailureStage, NodeFacts, PlanFacts, Text};
use crate::plan::names;
use crate::report::text::few_names;
use crate::rollout::{ChangeKind, Phase, PlanReport, Standing};
use crate::simulate::driver::Decision;
use crate::simulate::world::{Hindrance, World};

/// One thing that keeps one Plan from finishing some nodes.
#[derive(Clone, Debug, Serialize)]
pub struct Blocker {
    pub plan: Text,
    pub nodes: Vec<Text>,
    #[serde(flatten)]
    pub hindrance: Hindrance,
}

/// By Plan and node, what held the drain that last timed out. It may be gone by the end, while the slot rests.
#[derive(Default)]
pub struct Blockers(BTreeMap<(Text, Text), Vec<Hindrance>>);

impl Blocker {
    /// `n1 and n2: budget …`
    pub fn sentence(&self) -> String {
        format!("{}: {}", few_names(&self.nodes, self.nodes.len()), self.hindrance.reason)
    }
}

impl Blockers {
    pub fn hear(&mut self, decision: &Decision, world: &World) {
        for change in &decision.changes {
            let Some(node) = &change.node else { continue };
            let key = (change.plan.clone(), node.clone());
            if matches!(change.kind, ChangeKind::Done | ChangeKind::Skipped | ChangeKind::NotNeeded) {
                self.0.remove(&key);
            } else if change.kind == ChangeKind::Failed {
                let mut slots = decision.reports.iter().filter(|it| it.name == change.plan).flat_map(|it| &it.slots);
                let failure = slots.find(|slot| slot.node == *node).and_then(|slot| slot.failure.as_ref());
                let is_in_drain = failure.is_none_or(|failure| failure.stage == FailureStage::Drain);
                let drain = world.plans.get(&change.plan).and_then(|(plan, _)| plan.spec.drain.as_ref());
                let held = drain.filter(|_| is_in_drain).map(|drain| world.holding_drain(node, drain));
                self.0.insert(key, held.unwrap_or_default());
            }
        }
    }

    /// It tries out the drains that the rollout did not reach, which leaves the world of no further use.
    pub fn finish(mut self, world: &mut World, reports: &[PlanReport]) -> Vec<Blocker> {
        let mut unfinished = Vec::new();
        for report in reports.iter().filter(|report| !report.complete) {
            let Some(plan) = world.plans.get(&report.name).map(|(_, plan)| plan.clone()) else { continue };
            for node in world.nodes.values().map(|node| node.facts()) {
                let phase = report.slots.iter().find(|slot| slot.node == node.name).map(|slot| slot.phase);
                if phase.is_none() && !is_pending(&node, &plan, report) {
                    continue;
                }
                let recorded = self.0.remove(&(plan.name.clone(), node.name.clone())).unwrap_or_default();
                let seen = match (phase, &plan.spec.drain) {
                    _ if !recorded.is_empty() => Some(recorded),
                    (Some(Phase::Draining), Some(drain)) => Some(world.holding_drain(&node.name, drain)),
                    (Some(Phase::Settling), _) => Some(world.left_homeless(&node.name)),
                    (Some(Phase::Upgrading | Phase::Rebooting), _) => Some(Vec::new()),
                    _ => (!node.is_ready()).then(Vec::new),
                };
                unfinished.push((plan.clone(), node.name, seen));
            }
        }
        world.prepare_trials();
        let mut found: BTreeMap<(Text, Hindrance), Vec<Text>> = BTreeMap::new();
        for (plan, node, seen) in unfinished {
            let mut hindrances = seen.unwrap_or_else(|| trial(world, &plan, &node));
            hindrances.sort();
            hindrances.dedup_by(|a, b| (a.kind, &a.name) == (b.kind, &b.name));
            hindrances.into_iter().for_each(|it| found.entry((plan.name.clone(), it)).or_default().push(node.clone()));
        }
        found.into_iter().map(|((plan, hindrance), nodes)| Blocker { plan, nodes, hindrance }).collect()
    }
}

fn trial(world: &mut World, plan: &PlanFacts, node: &Text) -> Vec<Hindrance> {
    let mut found = Vec::from_iter(world.keeping_job_out(node, &plan.spec));
    if let Some(drain) = &plan.spec.drain {
        let (holding, homeless) = world.try_drain(node, drain);
        let is_awaited = !plan.annotations.lists(names::WAIVE, names::WORKLOADS_SAFEGUARD);
        found.extend(holding.into_iter().chain(homeless.into_iter().filter(|_| is_awaited)));
    }
    found
}

fn is_pending(node: &NodeFacts, plan: &PlanFacts, report: &PlanReport) -> bool {
    let Some(target) = &report.latest else { return false };
    let selected = plan.selector.as_ref().is_some_and(|selector| selector.matches(|key| node.labels.get(key)));
    let (label, mark) =
        (node.labels.text(&names::done_label(&plan.name)), node.mark(&names::mark_annotation(&plan.name)));
    let standing = Standing::judge(selected, label, mark.and_then(|mark| mark.last.as_ref()), target, &report.content);
    !node.is_being_removed()
        && standing.after_firing(report.schedule.last_firing, selected, node, mark) == Standing::Pending
}
