//! No node is disrupted without a slot, and no slot is granted without every policy's consent.

use std::collections::HashMap;

use usher::facts::{JobFacts, Text};
use usher::plan::Plan;
use usher::simulate::world::{Actor, Happening, Job, World};

use super::{Checker, Slot, Verdict, Violation, ensure};
use crate::witness::Matter;

const SLOT: &str = "no disruption without a slot";
const CONSENT: &str = "every policy consents";
const LIMIT: &str = "limits hold";

/// A controller may act on any version of a Plan that there has been, so each is judged by its loosest.
#[derive(Default)]
pub struct Limits(HashMap<String, Loosest>);

pub struct Loosest {
    concurrency: usize,
    exclusive: bool,
    pub cordons: bool,
}

impl Limits {
    pub fn note(&mut self, plan: &Plan) {
        let (name, spec) = (plan.metadata.name.clone().unwrap_or_default(), &plan.spec);
        let known = self.0.entry(name).or_insert(Loosest { concurrency: 0, exclusive: true, cordons: true });
        known.concurrency = known.concurrency.max(spec.concurrency as usize);
        known.exclusive &= spec.exclusive;
        known.cordons &= spec.cordon || spec.drain.is_some();
    }

    pub fn of(&self, plan: &str) -> &Loosest {
        &self.0[plan]
    }
}

impl Checker {
    pub(super) fn check_slots(&self, world: &World, happening: &Happening) -> Verdict {
        match *happening {
            Happening::Ledger(Actor::Usher(pass)) => self.check_grants(world, pass),
            Happening::Node { by: Actor::Usher(pass), ref before, ref after }
                if after.unschedulable && !before.unschedulable =>
            {
                let has_slot = self.slots().iter().any(|slot| slot.node_uid == after.uid);
                ensure!(has_slot || self.outlived_its_ledger(pass), SLOT, "{} was cordoned", after.name);
                Ok(())
            }
            Happening::Evicted { by: Actor::Usher(pass), ref node, ref pod } => {
                // An eviction cannot be made conditional on the ledger, so it is enough that it set out with a slot.
                let (testimony, since) = &self.passes[&pass];
                let slots = Vec::from_iter(self.ledgers.slots_since(*since).filter(|slot| slot.node == *node));
                ensure!(slots.iter().any(|slot| slot.phase == "draining"), SLOT, "{pod} was evicted from {node}");
                let agreed =
                    |slot: &&Slot| testimony.objector(&slot.plan, &Matter::Evict(slot.id.clone()), 1).is_none();
                ensure!(slots.iter().any(agreed), CONSENT, "{pod} was evicted from {node}");
                Ok(())
            }
            Happening::JobResumed(Actor::Usher(pass), ref uid) => self.slot_of(&world.jobs[uid].facts, pass).map(drop),
            Happening::JobSignalled(Actor::Usher(pass), ref uid) => self.check_signal(&world.jobs[uid], pass),
            Happening::Started(run) if world.runs[run].container == "upgrade" => {
                self.check_start(world, &world.jobs[&world.runs[run].job].facts)
            }
            _ => Ok(()),
        }
    }

    /// Whether a person took the ledger away between this pass and now.
    fn outlived_its_ledger(&self, pass: u64) -> bool {
        self.ledgers.was_lost_since(self.passes[&pass].1)
    }

    fn check_grants(&self, world: &World, pass: u64) -> Verdict {
        let testimony = &self.passes[&pass].0;
        let (before, granted) = (|slot| self.ledgers.before(slot), self.ledgers.granted());
        for slot in &granted {
            let Slot { plan, node, .. } = slot;
            let grants = granted.iter().filter(|other| other.plan == *plan).count();
            let objector = (testimony.objector(plan, &Matter::Plan(plan.clone()), grants)).or(testimony.objector(
                plan,
                &Matter::Node { plan: plan.clone(), node: node.clone() },
                1,
            ));
            let was_asked = testimony.plans.contains(plan);
            ensure!(was_asked && objector.is_none(), CONSENT, "{plan} got a slot on {node} without {objector:?}");

            // A retry takes no node that was not taken, so it is not counted against those that are still failed.
            let counts = |other: &&Slot| !other.is_released() && (slot.failure.is_none() || other.phase != "failed");
            let holding = || self.slots().iter().filter(counts);
            let count = holding().filter(|other| other.plan == *plan).count();
            ensure!(slot.is_released() || count <= self.limits.of(plan).concurrency, LIMIT, "{plan} has {count} slots");
            let exclusive = holding().filter(|other| other.node == *node && self.limits.of(&other.plan).exclusive);
            let is_alone = exclusive.count() < 2 || !self.limits.of(plan).exclusive || slot.is_released();
            ensure!(is_alone, LIMIT, "two exclusive Plans have {node}");
        }
        for slot in self.slots().iter().filter(|slot| slot.is_done() && before(slot).is_none_or(|it| !it.is_done())) {
            let Slot { id, plan, node, .. } = slot;
            let objector = testimony.objector(plan, &Matter::Release(id.clone()), 1);
            ensure!(objector.is_none(), CONSENT, "{plan} was released on {node} without {objector:?}");
        }
        // What runs must stay in the ledger, or it would count toward no limit.
        let running = world.runs.iter().filter(|run| run.end.is_none() && run.container == "upgrade");
        running.map(|run| &world.jobs[&run.job].facts).try_for_each(|job| self.check_start(world, job))
    }

    fn slot_of(&self, job: &JobFacts, pass: u64) -> Result<&Slot, Violation> {
        let JobFacts { uid, plan, node, .. } = job;
        let is_its = |slot: &&Slot| slot.job.as_ref().is_some_and(|job| job.uid == *uid);
        let slot = self.ledgers.slots_since(self.passes[&pass].1).find(is_its);
        slot.ok_or_else(|| Violation::new(SLOT, format_args!("Job {uid} of {plan} on {node} was let go")))
    }

    fn check_signal(&self, job: &Job, pass: u64) -> Verdict {
        let JobFacts { plan, node, .. } = &job.facts;
        let slot = self.slot_of(&job.facts, pass)?;
        let objector = self.passes[&pass].0.objector(plan, &Matter::Upgrade(slot.id.clone()), 1);
        ensure!(objector.is_none(), CONSENT, "{plan} went ahead on {node} without {objector:?}");
        Ok(())
    }

    fn check_start(&self, world: &World, job: &JobFacts) -> Verdict {
        let JobFacts { uid, plan, node, .. } = job;
        let is_inherited = &**uid == "suc-job" && !self.ledgers.was_ever_written();
        // Kubernetes is already ending it, or runs it on a new node that has taken the name of its own.
        let is_up_to_kubernetes = job.deleting || job.is_finished() || self.attempts.outlived_its_node(world, job);
        if is_inherited || is_up_to_kubernetes || self.ledgers.is_lost() || self.ledgers.was_forged {
            return Ok(());
        }
        let holds =
            |slot: &Slot, plan: &Text, node: &Text| slot.plan == *plan && slot.node == *node && !slot.is_released();
        ensure!(
            self.slots().iter().any(|slot| holds(slot, plan, node)),
            SLOT,
            "upgrade of {plan} runs on {node}, in Job {uid}"
        );
        let running =
            world.runs.iter().filter(|run| run.end.is_none() && run.container == "upgrade" && run.plan == *plan);
        let running = running.filter(|run| !self.attempts.outlived_its_node(world, &world.jobs[&run.job].facts));
        let count = running.filter(|run| self.slots().iter().any(|slot| holds(slot, plan, &run.node))).count();
        ensure!(count <= self.limits.of(plan).concurrency, LIMIT, "{plan} upgrades {count} nodes at once");
        Ok(())
    }
}
