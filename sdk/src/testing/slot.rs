//! A slot of a test's world.

use crate::host::types::Availability;
use crate::{Failure, Phase, Stage};

/// A slot to move on: see [`World::start`](super::World::start). A change happens at the world's present time.
#[derive(Debug)]
pub struct TestSlot {
    pub(super) now: i64,
    pub(super) plan: u32,
    pub(super) node: u32,
    pub(super) version: String,
    pub(super) content: String,
    pub(super) held_by: Vec<String>,
    pub(super) phase: Phase,
    pub(super) running_step: Option<String>,
    pub(super) since: i64,
    pub(super) admitted: i64,
    pub(super) attempt: u32,
    pub(super) upgrade_started: bool,
    /// How often the node had booted when the slot was granted.
    pub(super) boots: u32,
    pub(super) note: Option<String>,
    pub(super) failure: Option<Failure>,
    pub(super) workloads_state: Availability,
    pub(super) workloads: Vec<TestWorkload>,
}

#[derive(Debug)]
pub(super) struct TestWorkload {
    pub name: String,
    pub before: u32,
    pub desired: u32,
    /// Each ready count, and since when it was so.
    pub history: Vec<(u32, i64)>,
}

impl TestSlot {
    pub(super) fn new(plan: u32, node: u32, version: String, boots: u32, now: i64) -> Self {
        Self {
            now,
            plan,
            node,
            version,
            content: String::new(),
            held_by: Vec::new(),
            phase: Phase::Admitted,
            running_step: None,
            since: now,
            admitted: now,
            attempt: 1,
            upgrade_started: false,
            boots,
            note: None,
            failure: None,
            workloads_state: Availability::Known,
            workloads: Vec::new(),
        }
    }

    pub(super) fn upgrade_ended(&self) -> Option<i64> {
        (self.upgrade_started && matches!(self.phase, Phase::Settling | Phase::Failed)).then_some(self.since)
    }

    /// Has another policy hold its release.
    pub fn held_by(&mut self, policy: &str) -> &mut Self {
        self.held_by.push(policy.into());
        self
    }

    /// Puts it in a phase. From `Upgrading` on, its `upgrade` container has started.
    pub fn phase(&mut self, phase: Phase) -> &mut Self {
        (self.phase, self.since, self.failure) = (phase, self.now, None);
        self.held_by.retain(|_| phase == Phase::Settling);
        self.upgrade_started |= matches!(phase, Phase::Upgrading | Phase::Settling);
        self.running_step = match phase {
            Phase::Preparing => Some("prepare".into()),
            Phase::Upgrading => Some("upgrade".into()),
            _ => None,
        };
        self
    }

    /// Has it run a step, by its field in the Plan, and puts it in the phase that a policy then sees.
    ///
    /// # Panics
    ///
    /// If a Plan has no such step.
    pub fn running_step(&mut self, step: &str) -> &mut Self {
        self.phase(match step {
            "prepare" | "probe" => Phase::Preparing,
            "before" => Phase::Draining,
            "upgrade" | "reboot" => Phase::Upgrading,
            "after" => Phase::Settling,
            _ => panic!("a Plan has no step {step:?}"),
        });
        self.running_step = Some(step.into());
        self
    }

    /// Says whether its `upgrade` container has started, whatever the phase.
    pub fn upgrade_started(&mut self, started: bool) -> &mut Self {
        self.upgrade_started = started;
        self
    }

    /// Sets which attempt it is.
    pub fn attempt(&mut self, attempt: u32) -> &mut Self {
        self.attempt = attempt;
        self
    }

    /// Fails it. At `Upgrade` the container has run and exited with 1.
    pub fn fail(&mut self, stage: Stage) -> &mut Self {
        self.phase(Phase::Failed).upgrade_started(matches!(stage, Stage::Upgrade | Stage::Release));
        let exit_code = matches!(stage, Stage::Prepare | Stage::Upgrade).then_some(1);
        self.failure = Some(Failure { stage, message: "it failed".into(), exit_code, policy: None, rebooted: false });
        self
    }

    /// Fails its `upgrade` through a reboot of the node.
    pub fn fail_with_reboot(&mut self) -> &mut Self {
        self.fail(Stage::Upgrade).failure.iter_mut().for_each(|failure| failure.rebooted = true);
        self
    }

    /// Fails its release, on the word of a policy. The policy under test is named as its crate is.
    pub fn fail_by(&mut self, policy: &str) -> &mut Self {
        self.fail(Stage::Release).failure.iter_mut().for_each(|failure| failure.policy = Some(policy.into()));
        self
    }

    /// Sets how many pods a workload of the node has ready, and how many it wants. The first call for a name gives its
    /// state before the disruption.
    pub fn workload(&mut self, name: &str, ready: u32, desired: u32) -> &mut Self {
        let seen = (ready, self.now);
        match self.workloads.iter_mut().find(|workload| workload.name == name) {
            Some(workload) => {
                workload.desired = desired;
                workload.history.push(seen);
            }
            None => {
                self.workloads.push(TestWorkload { name: name.into(), before: ready, desired, history: vec![seen] })
            }
        }
        self
    }

    /// Makes its workloads unreadable, for a cause.
    pub fn workloads_unavailable(&mut self, cause: &str) -> &mut Self {
        self.workloads_state = Availability::Unavailable(cause.into());
        self
    }
}
