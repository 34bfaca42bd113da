//! Applies a scenario's events to the simulated cluster.

use super::horizon::Horizon;
use serde_json::Value;

use crate::facts::{Pairs, Text};
use crate::policy::Loader;
use crate::rollout::PlanReport;
use crate::simulate::agenda::Millis;
use crate::simulate::driver::Simulation;
use crate::simulate::object::Object;
use crate::simulate::scenario::{Edit, Span, merge};
use crate::simulate::world::{Actor, World};

/// A placeholder in label and annotation values for the Plan's latest hash, which an approval has to name.
const LATEST_HASH: &str = "$(LATEST_HASH)";

pub struct TimedEvent {
    pub at: Millis,
    pub plan: Option<Text>,
    pub node: Option<Text>,
    pub words: String,
    pub edits: Vec<Edit>,
}

impl TimedEvent {
    /// Applies the event's edits, or says why that is not possible.
    pub fn apply(
        self,
        simulation: &mut Simulation<Horizon>,
        reports: &[PlanReport],
        loader: &Loader,
    ) -> Result<(), String> {
        let failed = |why: &str| format!("the event at {} did not happen: {why}", Span(self.at));
        let world = &simulation.world;
        let plan = self.plan.iter().filter(|plan| !world.plans.contains_key(*plan));
        if let Some(absent) = plan.chain(self.node.iter().filter(|node| !world.nodes.contains_key(*node))).next() {
            return Err(failed(&format!("{absent} did not exist then")));
        }
        for edit in self.edits {
            let world = &mut simulation.world;
            match edit {
                Edit::Apply(object) => apply(world, object, loader),
                Edit::PatchPlan(name, patch) => patch_plan(world, &name, patch, reports).map_err(|why| failed(&why))?,
                Edit::DeletePlan(name) => world.delete_plan(&name),
                Edit::Node { name, labels, annotations, cordoned } => world.edit_node(Actor::Person, &name, |node| {
                    let change =
                        |pairs: Pairs, (key, value): (&String, &Option<String>)| pairs.with(key, value.as_deref());
                    node.labels = labels.iter().fold(node.labels.clone(), change);
                    node.annotations = annotations.iter().fold(node.annotations.clone(), change);
                    node.unschedulable = cordoned.unwrap_or(node.unschedulable);
                }),
                Edit::Condition { node, kind, holds } => {
                    if &*kind == "Ready" && holds {
                        world.flap(&node, None);
                        world.boot(&node);
                    }
                    world.set_condition(&node, &kind, if holds { "True" } else { "False" });
                }
                Edit::Reboot(node, downtime) => world.reboot(&node, downtime),
                Edit::PowerOff(node) => drop(world.shut_down(&node)),
                Edit::Flap(node, flapping) => world.flap(&node, Some(flapping)),
                Edit::DeleteNode(node) => world.delete_node(&node),
                Edit::Workload { name, replicas, broken } => world.edit_workload(&name, replicas, broken),
                Edit::DeletePolicy(name) => world.set_policy(&name, None),
                Edit::Answer(answers) => world.edit_outside(|outside| {
                    outside.channels.extend(answers.channels);
                    outside.reads.extend(answers.reads);
                }),
                Edit::ControllerDown(downtime) => simulation.restart(0, downtime),
            }
        }
        Ok(())
    }
}

fn apply(world: &mut World, object: Object, loader: &Loader) {
    match object {
        Object::Plan(plan) => world.apply_plan(*plan),
        Object::Node(mut node) => {
            if let Some(peer) = world.nodes.values().next().filter(|_| node.kubelet_version.is_empty()) {
                node.kubelet_version = peer.object.kubelet_version.clone();
            }
            node.labels = node.labels.with(crate::plan::names::HOSTNAME_LABEL, Some(node.hostname()));
            world.add_node(*node);
        }
        Object::Secret { name, hash } => world.set_secret(&name, Some(hash)),
        Object::Policy(source) => world.set_policy(&source.name, Some(loader.load(&source))),
        Object::Other(value) => world.edit_outside(|outside| {
            let identity = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];
            outside.objects.retain(|known| identity.iter().any(|path| known.pointer(path) != value.pointer(path)));
            outside.objects.push(value);
        }),
    }
}

fn patch_plan(world: &mut World, name: &Text, mut patch: Value, reports: &[PlanReport]) -> Result<(), String> {
    let latest = reports.iter().find(|report| report.name == *name).and_then(|report| report.latest.as_ref());
    let values = patch["metadata"].as_object_mut().into_iter().flatten().filter_map(|(_, pairs)| pairs.as_object_mut());
    for (_, value) in values.flatten() {
        if let (Value::String(text), Some(latest)) = (value, latest) {
            *text = text.replace(LATEST_HASH, &latest.hash);
        }
    }
    let mut edited = serde_json::to_value(&world.plans[name].0).map_err(|error| error.to_string())?;
    merge(&mut edited, patch);
    if let Object::Plan(plan) = Object::from_value(&edited)? {
        world.apply_plan(*plan);
    }
    Ok(())
}
