//! What a person does for a rollout: approves it, and once it is calm mends all that no controller could.

use usher::facts::Text;
use usher::plan::names;
use usher::rollout::{Ledger, Phase, Wait};
use usher::simulate::world::{Actor, Workload};
use usher::simulate::{MINUTE, Millis};

use super::Play;
use super::checker::{APPROVED_JOB, last_outcome, minor};
use super::fleet::{self, K3S, OUT_OF_REACH, WORKLOADS};
use crate::checker::Verdict;
use crate::mischief::{annotate, ask};
use crate::mix::set_errors;
use crate::start;

/// How long nothing may start before the operator overrides `finish-first`.
const PATIENCE: Millis = 15 * MINUTE;

impl Play<'_> {
    /// Each Plan as it stands: as `usher approve` does it, or by hand with the hash alone.
    pub(super) fn approve(&mut self) {
        for (name, (plan, facts)) in self.world().plans.clone() {
            let hash = start::hash(self.world(), &plan);
            let content = Some(&*facts.spec.content).filter(|_| self.dice.percent(75));
            self.add_approval(&name, &hash, content);
        }
    }

    /// `idle` is how long it is since a container started.
    pub(super) fn tend(&mut self, idle: Millis) -> Verdict {
        self.mend_machines(idle);
        self.make_room_to_drain();
        for name in Vec::from_iter(self.world().plans.keys().cloned()) {
            self.mend_plan(&name);
        }
        for report in self.reports.clone() {
            let Some((_, facts)) = self.world().plans.get(&report.name).cloned() else { continue };
            let asks = |wait: &Wait| wait.reason.person.as_ref().is_some_and(|remedy| remedy.contains("usher approve"));
            if let Some(target) = report.current.as_ref().filter(|_| report.waits.iter().any(asks)) {
                let content = self.pinned_content(&report.name).unwrap_or(facts.spec.content.clone());
                self.add_approval(&report.name, &target.hash, Some(&content));
            }
            // The rollout under way may be one that can never end, such as a downgrade.
            let version = Some(facts.spec.version.as_str());
            if report.deferred && idle >= PATIENCE && facts.annotations.get(names::OVERRIDE) != version {
                self.world().edit_plan(&report.name, |plan| annotate(plan, names::OVERRIDE, version));
                self.note("operator: overrides finish-first");
            }
            let doomed =
                report.waits.iter().filter_map(|wait| Some(wait.reason.person.as_ref()?.split_once("delete Job ")?.1));
            for name in doomed {
                let job =
                    self.world().jobs.values().find(|job| *job.facts.name == *name).map(|job| job.facts.uid.clone());
                job.inspect(|uid| self.world().delete_job(Actor::Person, uid));
            }
            // A server that was skipped keeps `skew` from letting any agent go.
            if idle >= PATIENCE {
                self.retry_skipped_nodes(&report.name);
            }
            for slot in report.slots.iter().filter(|slot| slot.phase == Phase::Failed) {
                let remedy = format!("run `usher skip {} {}`, and retry it", report.name, slot.node);
                let advises = |wait: &Wait| wait.reason.person.as_ref().is_some_and(|it| it.starts_with(&remedy));
                let request = if report.waits.iter().any(advises) { names::SKIP } else { names::RETRY };
                self.world().edit_node(Actor::Person, &slot.node, |node| ask(node, request, &report.name));
                self.note("operator: retries or skips a node");
            }
        }
        self.check()
    }

    /// With all of a workload's nodes cordoned, an evicted pod has nowhere to go, and its budget lets no drain end.
    fn make_room_to_drain(&mut self) {
        let is_refused = |wait: &Wait| wait.reason.text.contains("allows no disruption");
        let is_stuck = self.reports.iter().any(|report| report.waits.iter().any(is_refused));
        let world = self.world();
        let has_no_room = |workload: &Workload| {
            let may_run_on = |name: &Text| workload.nodes.is_empty() || workload.nodes.contains(name);
            world.nodes.iter().all(|(name, node)| node.object.unschedulable || !may_run_on(name))
        };
        if is_stuck && world.workloads().any(has_no_room) {
            world.delete_budgets();
            self.note("operator: deletes the disruption budgets");
        }
    }

    fn retry_skipped_nodes(&mut self, plan: &str) {
        let world = self.world();
        let skipped = world.nodes.iter().filter(|(_, node)| last_outcome(plan, &node.object)["outcome"] == "skipped");
        for name in Vec::from_iter(skipped.map(|(name, _)| name.clone())) {
            world.edit_node(Actor::Person, &name, |node| ask(node, names::RETRY, plan));
        }
    }

    fn add_approval(&mut self, plan: &str, hash: &str, content: Option<&str>) {
        let world = self.world();
        if world.policies.values().all(|policy| policy.manifest().stock.as_deref() != Some("approval")) {
            return;
        }
        let given = world.plans[plan].1.annotations.clone();
        let hashes = Vec::from_iter(given.list(names::APPROVE).filter(|known| *known != hash).chain([hash])).join(",");
        world.edit_plan(plan, |plan| {
            annotate(plan, names::APPROVE, Some(&hashes));
            if let Some(content) = content {
                annotate(plan, APPROVED_JOB, Some(&format!("{hash}={content}")));
            }
        });
    }

    /// What the rollout under way runs, which `usher approve` finds in the ledger.
    fn pinned_content(&self, plan: &str) -> Option<Text> {
        let ledger = Ledger::decode(self.simulation.world.ledger.json.as_deref()?).ok()?;
        Some(ledger.plans.get(plan)?.current.pinned.content.clone())
    }

    fn mend_machines(&mut self, idle: Millis) {
        let world = self.world();
        if world.rules.len() > 1 {
            world.rules.truncate(1);
            set_errors(world, 0);
            WORKLOADS.iter().for_each(|name| world.edit_workload(name, None, Some(0)));
        }
        for name in Vec::from_iter(world.nodes.keys().cloned()) {
            let node = world.nodes[&name].object.clone();
            // One that is only rebooting is left alone.
            let changed = node.condition("Ready").and_then(|ready| ready.transition);
            if idle >= PATIENCE || (changed < Some(world.time_at(world.now - 2 * MINUTE)) && !node.is_ready()) {
                world.boot(&name);
            }
            world.set_ready(&name, true);
            if node.unschedulable && node.annotations.get(names::CORDON).is_none() {
                world.edit_node(Actor::Person, &name, |node| node.unschedulable = false);
            }
        }
    }

    fn mend_plan(&mut self, name: &Text) {
        let world = self.world();
        let facts = world.plans[name].1.clone();
        if facts.annotations.get(names::PAUSED).is_some() {
            world.edit_plan(name, |plan| annotate(plan, names::PAUSED, None));
        }
        let version = facts.spec.version.as_str();
        let versions = fleet::versions_like(version);
        let is_behind = |node: &str| minor(node) > minor(version) || (minor(node) == minor(version) && node > version);
        let is_downgrade =
            versions.mended == K3S.mended && world.nodes.values().any(|node| is_behind(&node.object.kubelet_version));
        if is_downgrade || OUT_OF_REACH.contains(&version) {
            self.set_version(name, versions.mended);
            self.note("operator: gives a version that every node can reach");
        }
    }
}
