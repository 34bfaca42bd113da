//! One rollout's hold on one node.

use super::known;
use crate::host::{say, slots, types};
use crate::{Node, Plan, Time, Wait, Workload};

/// One rollout's hold on one node, from its admission until it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub(crate) u32);

/// How far a slot is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// It has been granted, and nothing has been done yet.
    Admitted,
    /// The `prepare` Job runs.
    Preparing,
    /// The node is being cordoned and drained.
    Draining,
    /// The Job with the `upgrade` container runs.
    Upgrading,
    /// The Job has succeeded, and policies are asked to release the slot.
    Settling,
    /// It has failed, and counts toward limits until that is dealt with.
    Failed,
    /// It is being given back: its Job and its cordon are on their way out.
    Withdrawing,
}

/// The part of a slot's life that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The `prepare` container.
    Prepare,
    /// The drain.
    Drain,
    /// The Job with the `upgrade` container, which may not have [started](Slot::upgrade_started).
    Upgrade,
    /// A policy failed the node after its Job had succeeded.
    Release,
}

/// Why a slot failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// Where it failed.
    pub stage: Stage,
    /// The cause, for people.
    pub message: String,
    /// The exit code of the container that failed.
    pub exit_code: Option<i32>,
    /// The name of the policy that failed the release.
    pub policy: Option<String>,
    /// Whether the node rebooted during the Job that failed.
    pub rebooted: bool,
}

impl Slot {
    /// The Plan that it belongs to, which may be [deleted](Plan::is_deleted).
    pub fn plan(self) -> Plan {
        Plan(slots::plan(self.0))
    }

    /// The node that holds it.
    pub fn node(self) -> Node {
        Node(slots::node(self.0))
    }

    /// The version that it brings to the node.
    pub fn version(self) -> String {
        slots::version(self.0)
    }

    /// The hash that it brings to the node.
    pub fn hash(self) -> String {
        slots::hash(self.0)
    }

    /// The [content](Plan::content) that its Job runs.
    pub fn content(self) -> String {
        slots::content(self.0)
    }

    /// The other enforcing policies that keep it settling. It is known once `release` has been asked in this pass.
    pub fn held_by(self) -> Vec<String> {
        slots::held_by(self.0)
    }

    /// Whether it is for its Plan's current target, and not left over from an earlier one.
    pub fn is_current(self) -> bool {
        slots::is_current(self.0)
    }

    /// How far it is.
    pub fn phase(self) -> Phase {
        match slots::phase_of(self.0) {
            types::Phase::Admitted => Phase::Admitted,
            types::Phase::Preparing => Phase::Preparing,
            types::Phase::Draining => Phase::Draining,
            types::Phase::Upgrading => Phase::Upgrading,
            types::Phase::Settling => Phase::Settling,
            types::Phase::Failed => Phase::Failed,
            types::Phase::Withdrawing => Phase::Withdrawing,
        }
    }

    /// When it entered its phase.
    pub fn since(self) -> Time {
        Time::from_unix_millis(slots::since(self.0))
    }

    /// When it was granted.
    pub fn admitted(self) -> Time {
        Time::from_unix_millis(slots::admitted(self.0))
    }

    /// The step whose Job runs, by its field in the Plan: `prepare`, `probe`, `before`, `upgrade`, `reboot` or `after`.
    pub fn running_step(self) -> Option<String> {
        slots::running_step(self.0)
    }

    /// Which attempt this is for this target on this node, from 1.
    pub fn attempt(self) -> u32 {
        slots::attempt(self.0)
    }

    /// Whether this attempt's `upgrade` container has started, or may have. Of a failed slot: that of any attempt.
    pub fn upgrade_started(self) -> bool {
        slots::upgrade_started(self.0)
    }

    /// Whether the node's boot ID differs from the one that it had before this attempt's `upgrade`.
    pub fn boot_id_changed(self) -> bool {
        slots::boot_id_changed(self.0)
    }

    /// Why it failed, while it is failed.
    pub fn failure(self) -> Option<Failure> {
        let stage = match slots::failed_stage(self.0)? {
            types::FailureStage::Prepare => Stage::Prepare,
            types::FailureStage::Drain => Stage::Drain,
            types::FailureStage::Upgrade => Stage::Upgrade,
            types::FailureStage::Release => Stage::Release,
        };
        Some(Failure {
            stage,
            message: slots::failure_message(self.0).unwrap_or_default(),
            exit_code: slots::failure_exit_code(self.0),
            policy: slots::failed_by(self.0),
            rebooted: slots::failed_with_reboot(self.0),
        })
    }

    /// The workloads that had pods on the node before it was disrupted, or a wait while they are not known. It needs
    /// [`Grant::workloads`](crate::Grant::workloads).
    pub fn workloads(self) -> Result<Vec<Workload>, Wait> {
        known(slots::workloads(self.0))?;
        let names = (0..).zip(slots::workload_names(self.0));
        Ok(names.map(|(position, name)| Workload { slot: self.0, position, name }).collect())
    }

    /// How a person gets a failed slot moving, for [`Wait::awaits_person`].
    pub fn remedy(self) -> String {
        let (plan, node) = (self.plan(), self.node());
        format!("run `usher retry {plan} {node}` or `usher skip {plan} {node}`")
    }

    /// This policy's note on it. A new attempt starts without one.
    pub fn note(self) -> Option<String> {
        slots::note(self.0)
    }

    /// Leaves a note of at most 256 bytes on it, for later calls and passes. An empty note removes it. Each change is
    /// a write to the ledger.
    pub fn set_note(self, note: impl AsRef<str>) {
        say::set_slot_note(self.0, note.as_ref());
    }
}
