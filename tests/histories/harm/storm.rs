//! What Git, people and machines do to a fleet in the middle of its rollouts.

use std::collections::HashMap;

use usher::facts::{NodeFacts, Text};
use usher::plan::{Plan, names};
use usher::simulate::world::{Actor, Behaviour, Rule};
use usher::simulate::{MINUTE, Millis, SECOND};

use super::checker::{DAY, RELEASE};
use super::fleet::{self, NEEDS_UPGRADE, WORKLOADS};
use super::{Play, policies};
use crate::checker::Verdict;
use crate::faults::LONGEST_DELAY;
use crate::mischief::{annotate, ask};
use crate::mix::{STOCK, set_errors};
use crate::start::SECRET;

impl Play<'_> {
    pub(super) fn storm(&mut self) -> Verdict {
        // By Plan, the version that a revert returns to.
        let mut previous = HashMap::new();
        for _ in 0..self.dice.between(1, 8) {
            if self.dice.percent(60) {
                self.approve();
            }
            let (pause, steps) = (self.dice.between(0, 90 * SECOND), self.dice.between(-20, 40));
            self.wait(pause)?;
            // More often than not, strike just after a write.
            let limit = self.world().now + 30 * SECOND;
            self.steps(steps, limit)?;
            self.interfere(&mut previous)?;
        }
        let aftermath = self.dice.between(0, 4 * MINUTE);
        self.wait(aftermath)
    }

    /// A new run token each morning, and a mishap on some days.
    pub(super) fn routine(&mut self) -> Verdict {
        for day in 1..=3 {
            self.approve();
            self.wait(30 * MINUTE)?;
            match self.dice.between(0, 5) {
                0 => self.lose_ledger(),
                1 => self.recreate_plans(&["os".into()])?,
                2 => self.with_controller(),
                _ => {}
            }
            let morning = day * DAY - 10 * MINUTE;
            self.steps(i64::MAX, morning)?;
            self.world().edit_plan("os", |plan| annotate(plan, names::RUN, Some(&format!("day-{day}"))));
            self.note("edit: a daily run token");
            self.wait(MINUTE)?;
        }
        Ok(())
    }

    fn interfere(&mut self, previous: &mut HashMap<Text, String>) -> Verdict {
        // The nodes that were last worked on are where it matters.
        let world = &self.simulation.world;
        let any = (self.dice.pick(world.plans.keys()).unwrap(), self.dice.pick(world.nodes.keys()).unwrap());
        let recent = world.runs.iter().rev().take(2).filter(|run| world.nodes.contains_key(&run.node));
        let recent = self.dice.pick(recent.map(|run| (&run.plan, &run.node))).filter(|_| self.dice.percent(70));
        let (plan, node) = recent.map_or((any.0.clone(), any.1.clone()), |(plan, node)| (plan.clone(), node.clone()));
        self.trace(format_args!("({plan}, {node})"));
        let has_policies = !world.policies.is_empty();
        match self.dice.between(0, if has_policies { 99 } else { 84 }) {
            0..12 => {
                let old = self.world().plans[&plan].0.spec.version.clone();
                let new = fleet::any_version(&fleet::versions_like(&old), &mut self.dice);
                self.set_version(&plan, new);
                previous.insert(plan, old);
                self.note("edit: a new version");
            }
            12..18 => {
                if let Some(old) = previous.remove(&plan) {
                    self.set_version(&plan, &old);
                    self.note("edit: a revert");
                }
            }
            18..28 => self.edit_plan(&plan),
            28..38 => self.recreate_plans(&[plan])?,
            38..42 => {
                // As when the whole namespace is pruned and applied again.
                let plans = Vec::from_iter(self.world().plans.keys().cloned());
                self.lose_ledger();
                self.recreate_plans(&plans)?;
            }
            42..51 => self.lose_ledger(),
            51..60 => self.with_controller(),
            60..71 => self.with_node(&plan, &node),
            71..78 => self.with_waiting_pod(&plan),
            78..85 => {
                let (name, broken) = (self.dice.pick(WORKLOADS).unwrap(), self.dice.pick([0, 1, 1]));
                self.world().edit_workload(name, None, broken);
                self.note("fault: a workload breaks or recovers");
            }
            85..88 => {
                let errors = self.dice.between(0, 1);
                set_errors(self.world(), errors);
            }
            _ => self.with_policy()?,
        }
        Ok(())
    }

    /// Plans that have one version get the next together, as a pair must.
    pub(super) fn set_version(&mut self, plan: &str, version: &str) {
        let world = self.world();
        let old = world.plans[plan].0.spec.version.clone();
        let alike = world.plans.iter().filter(|(_, (plan, _))| plan.spec.version == old);
        for name in Vec::from_iter(alike.map(|(name, _)| name.clone())) {
            world.edit_plan(&name, |plan| plan.spec.version = version.into());
        }
        if plan == "os" {
            for name in Vec::from_iter(world.nodes.keys().cloned()) {
                if world.nodes[&name].object.labels.get(NEEDS_UPGRADE) != Some("true") {
                    world.edit_node(Actor::Person, &name, |it| it.labels = it.labels.with(NEEDS_UPGRADE, Some("true")));
                }
            }
        }
    }

    fn edit_plan(&mut self, name: &str) {
        let (mut plan, facts) = self.world().plans[name].clone();
        let word = self.dice.pick(["1", "2"]).unwrap();
        let what = match self.dice.between(0, 9) {
            0..3 => {
                plan.spec.upgrade.iter_mut().chain(&mut plan.spec.after).for_each(|it| it.args = vec![word.into()]);
                "edit: what a Plan runs"
            }
            3 | 4 => {
                self.world().set_secret(SECRET, Some(word.into()));
                return self.note("edit: a Secret");
            }
            5 | 6 => {
                annotate(&mut plan, names::RUN, facts.annotations.get(names::RUN).xor(Some(word)));
                "edit: a run token is set or removed"
            }
            7 | 8 => {
                annotate(&mut plan, names::PAUSED, facts.annotations.get(names::PAUSED).xor(Some("to look")));
                "edit: a Plan is paused or resumed"
            }
            _ => {
                plan.spec.concurrency += 1;
                "edit: a Plan's concurrency"
            }
        };
        self.world().apply_plan(plan);
        self.note(what);
    }

    fn recreate_plans(&mut self, names: &[Text]) -> Verdict {
        let mut plans: Vec<Plan> = names.iter().map(|name| self.world().plans[name].0.clone()).collect();
        plans.iter_mut().for_each(|plan| plan.metadata.uid = None);
        self.note("edit: a Plan is re-created");
        names.iter().for_each(|name| self.world().delete_plan(name));
        self.gap()?;
        plans.into_iter().for_each(|plan| self.world().apply_plan(plan));
        Ok(())
    }

    fn lose_ledger(&mut self) {
        self.world().store_ledger(Actor::Person, None);
        self.note("edit: the ledger is deleted");
    }

    fn with_controller(&mut self) {
        let (controller, lasts) = (self.dice.pick(0..self.controllers).unwrap(), self.dice.between(0, LONGEST_DELAY));
        if self.dice.percent(25) {
            self.simulation.freeze(controller, lasts);
            self.note("fault: a controller freezes");
        } else {
            self.simulation.restart(controller, lasts);
            self.note("fault: a controller is killed");
        }
    }

    fn with_node(&mut self, plan: &str, name: &str) {
        let (world, dice) = (&mut self.simulation.world, &mut self.dice);
        let node = world.nodes[name].object.clone();
        let what = match dice.between(0, 13) {
            0..3 => {
                // A kubelet registers with its own labels, and with nothing that usher wrote.
                let labels = node.labels.iter().filter(|(key, _)| !key.starts_with(names::DONE_LABEL_PREFIX));
                let (labels, kubelet_version) = (labels.collect(), node.kubelet_version.clone());
                world.add_node(NodeFacts { name: name.into(), labels, kubelet_version, ..NodeFacts::default() });
                "edit: a node is re-created"
            }
            3 | 4 => {
                world.reboot(name, dice.pick([20 * SECOND, 70 * SECOND, 4 * MINUTE]).unwrap());
                "fault: a node reboots"
            }
            5..8 => {
                world.set_ready(name, !node.is_ready());
                "fault: a node's readiness changes"
            }
            8 => {
                world.edit_node(Actor::Person, name, |node| node.unschedulable = true);
                "edit: a node is cordoned"
            }
            9 if node.labels.get("role") == Some("agent") => {
                world.delete_node(name);
                // A pod that is tied to it would be missed for good.
                let tied = world.workloads().filter(|workload| workload.nodes.iter().any(|node| **node == *name));
                for workload in Vec::from_iter(tied.cloned()) {
                    world.edit_workload(&workload.id.name, Some(workload.replicas.saturating_sub(1)), None);
                }
                "edit: a node is deleted"
            }
            9 | 10 if world.nodes.len() < 30 => {
                world.add_node(fleet::node(&format!("j{}", world.now), &[], dice));
                "edit: a node joins"
            }
            _ => {
                let request = dice.pick([names::RETRY, names::SKIP, RELEASE]).unwrap();
                world.edit_node(Actor::Person, name, |node| ask(node, request, plan));
                "edit: a retry, a skip or a release is asked for"
            }
        };
        self.note(what);
    }

    /// Goes for the time between the making of a Job and the start of its `upgrade`.
    fn with_waiting_pod(&mut self, plan: &Text) {
        let (world, dice) = (&mut self.simulation.world, &mut self.dice);
        let waiting = world.pods.values().map(|pod| &pod.facts).filter(|pod| pod.awaits_signal());
        let what = match (dice.between(0, 7), dice.pick(waiting).cloned()) {
            (0..3, Some(pod)) => {
                world.edit_node(Actor::Person, &pod.node, |node| node.unschedulable = false);
                "edit: a node is uncordoned"
            }
            (3, Some(pod)) => {
                world.delete_pod(Actor::Person, &pod.uid);
                "edit: a waiting pod is deleted"
            }
            (4, _) => {
                Vec::from_iter(world.jobs.keys().cloned()).iter().for_each(|job| world.resume_job(Actor::Person, job));
                "edit: every Job is unsuspended"
            }
            (5, _) => {
                world.edit_plan(plan, |plan| {
                    annotate(plan, names::PAUSED, Some(""));
                    annotate(plan, names::ABORTED, Some("true"));
                });
                "edit: a Plan is aborted"
            }
            (roll, _) => {
                let does = Behaviour { image_missing: roll % 2 == 0, lacks_shell: true, ..Behaviour::default() };
                world.rules.push(Rule { plan: Some(plan.clone()), does, ..Rule::default() });
                "fault: an image is missing, or has no shell"
            }
        };
        self.note(what);
    }

    fn with_policy(&mut self) -> Verdict {
        let (name, policy) = self.dice.pick(self.simulation.world.policies.clone()).unwrap();
        let manifest = policy.manifest();
        let stock = STOCK.into_iter().find(|stock| manifest.stock.as_deref() == Some(stock)).unwrap();
        // One that a test has kept from every Plan has to stay so.
        if self.dice.percent(40) || !manifest.selection.selects("os", None) {
            self.note("edit: a policy is re-created");
            self.world().set_policy(&name, None);
            self.gap()?;
            self.world().set_policy(&name, Some(policy));
            return Ok(());
        }
        let new_name = format!("{name}-2");
        let renamed = self.stock.named(&new_name, stock, &format!("config: {}", serde_json::json!(manifest.config)));
        let mut changes = [(&*new_name, Some(renamed)), (&*name, None)];
        if self.dice.percent(50) {
            changes.reverse();
            self.note("edit: a policy is renamed, the old one deleted first");
        } else {
            self.note("edit: a policy is renamed, the new one created first");
        }
        for (name, policy) in changes {
            self.world().set_policy(name, policy);
            self.gap()?;
        }
        policies::edit_requirements(self.world(), |required| {
            required.iter_mut().filter(|it| ***it == *name).for_each(|it| it.clone_from(&new_name));
        });
        Ok(())
    }

    /// Between two steps of one change.
    fn gap(&mut self) -> Verdict {
        let gap: Millis = self.dice.pick([0, 200, 200, 5 * SECOND, 40 * SECOND]).unwrap();
        self.wait(gap)
    }
}
