//! Checks that what a scenario names exists.

use std::collections::BTreeMap;

use super::{Setup, each};
use crate::facts::Text;
use crate::input::nearest;
use crate::plan::Invalid;
use crate::policy::{Loader, Read};
use crate::simulate::object::Object;
use crate::simulate::rehearsal::TimedEvent;
use crate::simulate::scenario::{Edit, Scenario};
use crate::simulate::world::World;

impl Setup {
    /// A misspelt name would otherwise leave out what the scenario is about, in silence.
    pub(super) fn check_names(&self, scenario: &Scenario, events: &[TimedEvent]) -> Result<(), Invalid> {
        let mut plans = Vec::from_iter(self.plans.keys().map(|name| &**name));
        let mut nodes = Vec::from_iter(self.nodes.keys().map(|name| &**name));
        let mut policies = Vec::from_iter(self.policies.keys().map(|name| &**name));
        let real = self.live.iter().flat_map(|live| &live.inventory).flat_map(|inventory| &inventory.workloads);
        let made_up = scenario.workloads.iter().map(|workload| &*workload.name);
        let workloads = Vec::from_iter(real.map(|(workload, _)| &*workload.id.name).chain(made_up));
        for edit in events.iter().flat_map(|event| &event.edits) {
            match edit {
                Edit::Apply(Object::Plan(plan)) => plans.extend(plan.metadata.name.as_deref()),
                Edit::Apply(Object::Node(node)) => nodes.push(&node.name),
                Edit::Apply(Object::Policy(source)) => policies.push(&source.name),
                _ => {}
            }
        }
        if plans.is_empty() {
            return Err(Invalid::new("", "there is no Plan to simulate; give a file that has one"));
        }
        if nodes.is_empty() {
            let remedy = "give --nodes N, the output of `kubectl get nodes -o yaml`, a Scenario with nodes, or --live";
            return Err(Invalid::new("nodes", format!("there are no nodes; {remedy}")));
        }
        each("jobs", &scenario.jobs, |rule| known("plan", &rule.plan, &plans).and(known("node", &rule.node, &nodes)))?;
        each("workloads", &scenario.workloads, |it| {
            it.nodes.iter().try_for_each(|node| known("node", &Some(node.clone()), &nodes))
        })?;
        each("events", events, |event| {
            known("plan", &event.plan, &plans).and(known("node", &event.node, &nodes))?;
            event.edits.iter().try_for_each(|edit| match edit {
                Edit::Workload { name, .. } => known("workload", &Some(name.clone()), &workloads),
                Edit::DeletePolicy(name) => known("policy", &Some(name.clone()), &policies),
                _ => Ok(()),
            })
        })?;
        let answers = events.iter().flat_map(|event| &event.edits).filter_map(|edit| match edit {
            Edit::Answer(answers) => Some(&answers.channels),
            _ => None,
        });
        let mut named =
            answers.flat_map(BTreeMap::keys).chain(scenario.channels.keys()).filter(|key| !key.contains('/'));
        named.try_for_each(|name| {
            known("plan", &Some(name.clone()), &plans).map_err(|bad| Invalid::new("channels", bad.message))
        })
    }
}

/// Only a policy that has loaded can tell what it reads.
pub(super) fn check_reads(
    world: &World,
    scenario: &Scenario,
    events: &[TimedEvent],
    loader: &Loader,
) -> Result<(), Invalid> {
    let mut policies = Vec::from_iter(world.policies.values().cloned());
    let mut answered = Vec::from_iter(scenario.reads.keys());
    for edit in events.iter().flat_map(|event| &event.edits) {
        match edit {
            Edit::Apply(Object::Policy(source)) => policies.push(loader.load(source)),
            Edit::Answer(answers) => answered.extend(answers.reads.keys()),
            _ => {}
        }
    }
    if policies.iter().any(|policy| policy.fault().is_some()) {
        return Ok(());
    }
    let reads = policies.iter().flat_map(|policy| policy.reads().iter().map(move |read| (policy.name(), read.name())));
    let names = Vec::from_iter(reads.flat_map(|(policy, read)| [read.to_string(), format!("{policy}/{read}")]));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let urls = policies.iter().flat_map(|policy| policy.reads());
    let urls = Vec::from_iter(urls.filter_map(|read| if let Read::Url { url, .. } = read { Some(url) } else { None }));
    answered.into_iter().filter(|name| !urls.iter().any(|url| url.could_give(name))).try_for_each(|name| {
        known("read", &Some(name.clone()), &names).map_err(|bad| Invalid::new("reads", bad.message))
    })
}

fn known(what: &str, name: &Option<Text>, all: &[&str]) -> Result<(), Invalid> {
    let Some(name) = name.as_deref().filter(|name| !all.contains(name)) else { return Ok(()) };
    let hint = match (nearest(name, all.iter().copied()), all) {
        (Some(meant), _) => format!("did you mean {meant}?"),
        (None, []) => "add it".to_owned(),
        (None, _) => format!("there are {}", crate::report::text::few_names(all, all.len())),
    };
    Err(Invalid::new(what, format!("there is no {what} {name}; {hint}")))
}
