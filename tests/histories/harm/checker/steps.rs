//! Every `before` gets its `after`, no more pairs are open than `concurrency`, and no attempt reboots twice.

use std::collections::{HashMap, HashSet};

use usher::facts::{Step, Text};
use usher::plan::{ContainerSpec, names};
use usher::simulate::world::{Actor, Happening, Run, RunResult, World};

use super::record::Record;
use crate::checker::{Verdict, ensure};
use crate::harm::steps::PLAN;
use crate::start;

const UNPAID: &str = "before with no after";

#[derive(Default)]
pub struct Steps {
    /// By node.
    open: HashMap<Text, Pair>,
    /// The nodes on which a reboot has run since their last `before`.
    rebooted: HashSet<Text>,
    boot_at_before: HashMap<Text, Text>,
    /// The nodes whose last probe found nothing to do.
    not_needed: HashSet<Text>,
    /// The Jobs that a person has resumed. What they run is not usher's doing.
    forced: HashSet<Text>,
    concurrency: usize,
}

struct Pair {
    /// The `after` of the spec that `before` ran under, until a person has a hand in it.
    after: Option<ContainerSpec>,
    has_failed: bool,
}

impl Steps {
    pub fn judge(&mut self, world: &World, record: &Record, happening: &Happening) -> Verdict {
        match happening {
            Happening::Plan(_) => {
                self.concurrency =
                    self.concurrency.max(record.plans.get(PLAN).map_or(0, |it| it.spec.concurrency as usize))
            }
            Happening::JobResumed(Actor::Person, job) => {
                self.forced.insert(job.clone());
                self.open.values_mut().for_each(|pair| pair.after = None);
            }
            Happening::JobDeleted(Actor::Person, job) => {
                let node = &world.jobs[job].facts.node;
                self.open.retain(|other, pair| other != node || !pair.has_failed);
            }
            &Happening::Started(run) if *world.runs[run].plan == *PLAN => return self.start(world, &world.runs[run]),
            &Happening::Ended(run) if *world.runs[run].plan == *PLAN => self.end(world, &world.runs[run]),
            Happening::Node { by: Actor::Usher(_), before, after }
                if record.plans_done(before, after).contains(&PLAN) =>
            {
                let node = &after.name;
                ensure!(!self.open.contains_key(node), UNPAID, "{node} is done");
                let has_booted = self.boot_at_before.get(node).is_some_and(|boot| *boot != after.boot_id);
                let needs_boot = record.plans[PLAN].spec.reboot.is_some() && !self.not_needed.contains(node);
                ensure!(has_booted || !needs_boot, "not rebooted", "{node} is done");
            }
            _ => {}
        }
        // A person may go on without an `after` that has failed.
        let is_skipped =
            |node: &Text| world.nodes.get(node).is_some_and(|it| it.object.annotations.lists(names::SKIP, PLAN));
        self.open.retain(|node, pair| !(pair.has_failed && is_skipped(node)));
        Ok(())
    }

    pub fn has_ended(&self, world: &World) -> Verdict {
        ensure!(self.open.is_empty(), UNPAID, "on {:?}", Vec::from_iter(self.open.keys()));
        for (name, (plan, _)) in &world.plans {
            let (label, hash) = (names::done_label(name), start::hash(world, plan));
            let nodes = world.nodes.values().map(|node| &node.object).filter(|it| crate::checker::selects(plan, it));
            for node in nodes {
                let is_skipped = super::last_outcome(name, node)["outcome"] == "skipped";
                let is_over = node.annotations.get(names::CORDON).is_none()
                    && (node.labels.get(&label) == Some(&hash) || is_skipped);
                ensure!(is_over, "starved", "{name} is not done on {}", node.name);
            }
        }
        let left = world.jobs.values().find(|job| !job.facts.is_finished());
        ensure!(left.is_none(), "starved", "{:?} is left", left.map(|job| &job.facts.name));
        Ok(())
    }

    fn start(&mut self, world: &World, run: &Run) -> Verdict {
        let (job, node) = (&world.jobs[&run.job], &run.node);
        let boot_id = world.nodes.get(node).map(|node| node.object.boot_id.clone()).unwrap_or_default();
        match job.step() {
            Step::After if self.forced.contains(&run.job) => {}
            Step::Before => {
                self.not_needed.remove(node);
                self.rebooted.remove(node);
                self.boot_at_before.insert(node.clone(), boot_id);
                if self.forced.contains(&run.job) {
                    return Ok(());
                }
                self.open.insert(node.clone(), Pair { after: job.spec.after.clone(), has_failed: false });
                let open = Vec::from_iter(self.open.keys());
                ensure!(open.len() <= self.concurrency, "overlapping pairs", "they are open on {open:?}");
            }
            Step::Reboot => ensure!(self.rebooted.insert(node.clone()), "two reboots", "{run:?}"),
            Step::After => {
                let is_rival = |other: &&Run| {
                    let is_alive = world.nodes.get(node).is_some_and(|it| it.object.is_ready());
                    let is_ours = other.plan == run.plan && other.node == *node && other.end.is_none();
                    is_ours && is_alive && other.container != "after" && !self.forced.contains(&other.job)
                };
                let rival = world.runs.iter().find(is_rival);
                ensure!(rival.is_none(), "after too early", "{run:?} started beside {rival:?}");
                let owed = self.open.get(node).and_then(|pair| pair.after.as_ref());
                ensure!(owed.is_none_or(|owed| Some(owed) == job.spec.after.as_ref()), "another after", "{run:?}");
            }
            Step::Prepare | Step::Probe | Step::Upgrade => {}
        }
        Ok(())
    }

    fn end(&mut self, world: &World, run: &Run) {
        let succeeded = run.end.is_some_and(|(_, result)| result == RunResult::Succeeded);
        match world.jobs.get(&run.job).map(|job| job.step()) {
            Some(Step::After) if succeeded => _ = self.open.remove(&run.node),
            Some(Step::After) => {
                self.open.entry(run.node.clone()).and_modify(|pair| *pair = Pair { after: None, has_failed: true });
            }
            Some(Step::Probe) if !succeeded => _ = self.not_needed.insert(run.node.clone()),
            _ => {}
        }
    }
}
