//! The checker of harm. It knows nothing of slots, ledgers, statuses or verdicts: it reads what the pretend cluster
//! recorded, and asks whether a careful person would have done that.
//!
//! A step is judged when it lands, by all that its controller could have heard of when it decided.

mod approvals;
mod disturbance;
mod health;
mod overlap;
mod record;
mod soak;
mod starvation;
mod steps;
mod timeline;
mod times;
mod workloads;

use usher::facts::{JobFacts, JobState, Signal, Step};
use usher::simulate::world::{Actor, Happening, Job, World};
use usher::simulate::{MINUTE, Millis, Sighting};

pub use self::health::minor;
pub use self::record::last_outcome;
use self::record::{Record, Target};
use crate::checker::Verdict;

pub const DAY: Millis = 24 * 60 * MINUTE;
pub const APPROVED_JOB: &str = "usher.upgrade.cattle.io/approved-job";
pub const RELEASE: &str = "usher.upgrade.cattle.io/release";

#[derive(Default)]
pub struct Checker {
    record: Record,
    windows: times::Windows,
    visits: workloads::Visits,
    approvals: approvals::Approvals,
    queue: starvation::Queue,
    disturbance: disturbance::Disturbance,
    /// For a Plan with more steps than `upgrade`, by which the other parts judge.
    steps: Option<steps::Steps>,
}

/// Something that usher has just done to a node for a Plan.
struct Act<'a> {
    world: &'a World,
    record: &'a Record,
    seen: Sighting,
    plan: &'a str,
    node: &'a str,
    /// The node's position in the record.
    machine: usize,
}

impl Checker {
    pub fn new(has_steps: bool) -> Self {
        Self { steps: has_steps.then(steps::Steps::default), ..Self::default() }
    }

    pub fn judge(&mut self, world: &World, happening: &Happening, sighting: impl Fn(u64) -> Sighting) -> Verdict {
        self.record.follow(world, happening);
        self.disturbance.judge(world, happening, &sighting)?;
        let record = &self.record;
        if let Some(steps) = &mut self.steps {
            return steps.judge(world, record, happening);
        }
        let act = |pass, plan, node| {
            Some(Act { world, record, seen: sighting(pass), plan, node, machine: record.machine(node)? })
        };
        match happening {
            Happening::Plan(name) => self.approvals.follow(world, name),
            Happening::PlanDeleted(name) => self.approvals.forget(world, Some(name)),
            Happening::Ledger(Actor::Person) => self.approvals.forget(world, None),
            Happening::Ledger(by) => self.approvals.follow_ledger(world, *by, &sighting),
            Happening::JobCreated(Actor::Usher(pass), uid) => {
                let job = &world.jobs[uid].facts;
                let Some(act) = act(*pass, &job.plan, &job.node) else { return Ok(()) };
                self.windows.check(&act, Target::of(record, job))?;
                self.visits.announce(&act);
            }
            Happening::Evicted { by: Actor::Usher(pass), node, .. } => {
                overlap::check_eviction(world, node, sighting(*pass))?;
                for job in world.jobs.values().filter(|job| is_draining(world, job, node)) {
                    let Some(act) = act(*pass, &job.facts.plan, node) else { continue };
                    times::check_calendar(&act)?;
                    self.visits.disrupt(&act)?;
                }
            }
            Happening::JobSignalled(Actor::Usher(pass), uid) => {
                let job = &world.jobs[uid];
                let Some(act) = act(*pass, &job.facts.plan, &job.facts.node) else { return Ok(()) };
                // It will never run.
                if job.facts.deleting {
                    return Ok(());
                }
                let target = Target::of(record, &job.facts);
                health::check_quorum(&act)?;
                health::check_casualties(&act, &target)?;
                times::check_calendar(&act)?;
                soak::check_canary(&act, &target, &job.spec.content)?;
                self.approvals.check(&act, job)?;
                self.visits.disrupt(&act)?;
                self.queue.check(&act, &target)?;
            }
            &Happening::Started(run) => {
                overlap::check_start(world, &world.runs[run])?;
                health::check_skew(world, &world.runs[run])?;
            }
            Happening::Node { by: Actor::Usher(pass), before, after } => {
                for plan in record.plans_done(before, after) {
                    let Some(act) = act(*pass, plan, &after.name) else { continue };
                    health::check_label(&act)?;
                    soak::check_settled(&act)?;
                    self.visits.check_label(&act)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn has_ended(&self, world: &World) -> Verdict {
        self.steps.as_ref().map_or_else(|| starvation::check_end(world, &self.record), |steps| steps.has_ended(world))
    }
}

fn is_upgrade(job: &JobFacts) -> bool {
    job.stamp.as_ref().is_some_and(|stamp| stamp.step == Step::Upgrade)
}

/// An eviction does not name its Plan. The Job that waits for the drain does.
fn is_draining(world: &World, job: &Job, node: &str) -> bool {
    let facts = &job.facts;
    let waits = !is_let_go(world, job) && !facts.is_finished() && !facts.deleting;
    *facts.node == *node && waits && is_upgrade(facts) && job.spec.drain.is_some()
}

fn is_let_go(world: &World, job: &Job) -> bool {
    let mut pods = world.pods.values().map(|pod| &pod.facts).filter(|pod| pod.job_uid == job.facts.uid);
    job.has_run || pods.any(|pod| pod.signal == Signal::Given && pod.is_live() && !pod.deleting)
}

/// The upgrade Jobs that have been let go and have not ended.
fn live_upgrades(world: &World) -> impl Iterator<Item = &JobFacts> {
    let is_live = |job: &&Job| job.facts.state == JobState::Running && !job.facts.deleting && is_let_go(world, job);
    world.jobs.values().filter(is_live).map(|job| &job.facts)
}
