//! Hints printed after a simulation, such as that a policy had no effect. The timeline alone would not show that.

use std::collections::BTreeSet;

use crate::facts::Text;
use crate::plan::{approval, names};
use crate::policy::Loaded;
use crate::report::text;
use crate::rollout::{PlanReport, Wait};
use crate::simulate::world::World;

const MOST_REMARKS: usize = 12;

/// The policies' remarks, collected during the run because each stays in a Plan's status only for a while.
#[derive(Default)]
pub struct Remarks(BTreeSet<(Text, Text)>);

impl Remarks {
    pub fn hear(&mut self, reports: &[PlanReport]) {
        for remark in reports.iter().flat_map(|report| &report.remarks) {
            if self.0.len() < MOST_REMARKS {
                self.0.insert((remark.policy.clone(), remark.text.clone()));
            }
        }
    }

    pub fn into_notes(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|(policy, text)| format!("{policy}: {text}"))
    }
}

pub fn at_the_end(world: &World, reports: &[PlanReport]) -> Vec<String> {
    let idle = Vec::from_iter(reports.iter().filter(|it| it.complete && it.counts.total() == 0).map(|it| &it.name));
    let idle = (!idle.is_empty()).then(|| format!("no node is selected by {}", text::few_names(&idle, idle.len())));
    let on_policies = world.policies.values().filter_map(|policy| on_policy(policy, world, reports));
    idle.into_iter().chain(on_policies).chain(on_room(world)).collect()
}

fn on_room(world: &World) -> Option<String> {
    let nodes = Vec::from_iter(world.lacked_room().keys());
    let workloads = BTreeSet::from_iter(world.lacked_room().values().flatten().map(ToString::to_string));
    let workloads = Vec::from_iter(workloads);
    let (workloads, names) = (text::few_names(&workloads, workloads.len()), text::few_names(&nodes, nodes.len()));
    (!nodes.is_empty()).then(|| format!("pods of {workloads} have to wait for room when they leave {names}"))
}

fn on_policy(policy: &Loaded, world: &World, reports: &[PlanReport]) -> Option<String> {
    let (name, manifest) = (policy.name(), policy.manifest());
    if let Some(fault) = policy.fault() {
        return Some(format!("policy {name} does not load: {fault}"));
    }
    if !world.plans.values().any(|(_, plan)| manifest.selection.selects(&plan.name, Some(&plan.labels))) {
        return Some(format!("policy {name} selects none of the Plans; check plans, exceptPlans and planSelector"));
    }
    // A Scenario cannot run a command, so show the event that does the same.
    let needs_approval = |wait: &Wait| {
        wait.source.policy() == Some(name)
            && wait.reason.person.as_ref().is_some_and(|todo| todo.contains(approval::COMMAND))
    };
    let plan = &reports.iter().find(|report| report.waits.iter().any(needs_approval))?.name;
    let annotations = format!("{{{}: $(LATEST_HASH)}}", names::APPROVE);
    Some(format!("a Scenario approves with events: [{{at: 1m, plan: {plan}, annotations: {annotations}}}]"))
}
