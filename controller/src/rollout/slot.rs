//! A slot: one rollout's hold on one node.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::facts::{Failure, Stamp, Step, Target, Text, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Slot {
    /// Names it on Jobs, in marks and in claims on the cordon.
    pub id: Text,
    pub plan: Text,
    pub node: Text,
    pub node_uid: Text,
    pub target: Target,
    /// The spec's recipe when this attempt was admitted.
    pub recipe: Text,
    pub phase: Phase,
    pub since: Timestamp,
    pub admitted: Timestamp,
    /// Counts every attempt, so that each has Jobs of its own.
    pub attempt: u32,
    /// Counts the attempts since the target or the spec last changed.
    pub tries: u32,
    pub boot_id: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobRef>,
    /// A `prepare` Job of its own has succeeded.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub prepared: bool,
    /// This attempt's `upgrade` container was seen to start.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub started: bool,
    /// It wants the node cordoned.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub cordon: bool,
    /// Its Job was adopted and cordons by itself, so the cordon is this slot's without a claim.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub inherited: bool,
    /// A write to the node may have been sent for it. It must then end with one, to void any that is still on its way.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub marked: bool,
    /// When evictions were allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain_began: Option<Timestamp>,
    /// The last failure. It stays during a retry, which falls back to it if given up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The failed Job has no TTL yet, so only a person can have deleted it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub keeps_job: bool,
    /// A retry has been asked for and not yet admitted.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub retry: bool,
    /// It takes a node back to the target that its label still names, after another failed on it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub repairs: bool,
    /// Set when a policy gave it back: its Plan starts nothing until then, lest the two take turns without a pause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rests_until: Option<Timestamp>,
    /// How it ended, or how it will once it has withdrawn. A withdrawal with none makes way for a new attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    /// By policy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<Text, Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    #[default]
    Admitted,
    Preparing,
    /// The node is cordoned, and drained if the Plan asks for that.
    Draining,
    Upgrading,
    Settling,
    Failed,
    /// Its Job had not started `upgrade` and is being taken away.
    Withdrawing,
    /// Over. It stays until the node and its Jobs show that.
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Done,
    Skipped,
    /// The node is left as it was.
    Returned,
    NodeGone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobRef {
    pub uid: Text,
    pub step: Step,
}

impl Slot {
    pub fn stamp(&self, step: Step) -> Stamp {
        Stamp {
            plan: self.plan.clone(),
            node: self.node.clone(),
            slot: self.id.clone(),
            attempt: self.attempt,
            step,
            target: self.target.clone(),
            recipe: self.recipe.clone(),
        }
    }

    /// Its failure, while it is failed.
    pub fn failed(&self) -> Option<&Failure> {
        self.failure.as_ref().filter(|_| self.phase == Phase::Failed)
    }

    /// Whether its end has to be written on the node.
    pub(super) fn closes_on_node(&self) -> bool {
        match self.ending {
            Some(Ending::Done | Ending::Skipped) => true,
            Some(Ending::Returned) => self.marked,
            Some(Ending::NodeGone) | None => false,
        }
    }

    pub(super) fn enter(&mut self, phase: Phase, now: Timestamp) {
        self.phase = phase;
        self.since = now;
        self.drain_began = None;
    }

    pub(super) fn is_coherent(&self) -> bool {
        match self.phase {
            Phase::Failed => self.failure.is_some(),
            Phase::Released => self.ending.is_some(),
            Phase::Upgrading => self.job.is_some(),
            _ => true,
        }
    }
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Preparing => "preparing",
            Self::Draining => "draining",
            Self::Upgrading => "upgrading",
            Self::Settling => "settling",
            Self::Failed => "failed",
            Self::Withdrawing => "withdrawing",
            Self::Released => "released",
        }
    }
}
