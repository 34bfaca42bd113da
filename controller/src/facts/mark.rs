//! What usher writes on a node: one mark per Plan, and the claims on its cordon. Both are stored formats.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{Pairs, Target, Text, Timestamp, WorkloadRef};
use crate::plan::names;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    /// The last time that the node was done or skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Record>,
    /// The id of the last slot that has ended here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed: Option<Text>,
    /// The slot under way, with enough to rebuild it should the ledger be lost or its Plan be deleted and created again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<Box<OpenSlot>>,
    /// When `upgrade` last ended, well or badly, unless `slot` has a later time. A done node without it has `last.at`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgraded: Option<Timestamp>,
    /// The workloads that a slot drained before it was given back or a policy skipped it, until they have recovered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recovering: Vec<Baseline>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub outcome: Outcome,
    /// The target that ran. Its `content` is always set, and its `run` stays after the Plan's annotation is removed.
    pub target: Target,
    pub at: Timestamp,
    pub attempts: u32,
    /// A skipped node's done label at the time: changing it ends the skip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Text>,
    /// A person has said to go on though the node is not healthy.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub excused: bool,
    /// It is done only in that its probe or a policy found nothing to do.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub not_needed: bool,
    /// The namespace of the controller that wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Text>,
    /// The firing of the Plan's schedule that it ran for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub firing: Option<Timestamp>,
}

impl Record {
    pub fn is_done_at(&self, hash: &str) -> bool {
        self.outcome == Outcome::Done && &*self.target.hash == hash
    }

    /// Whether the node has had its turn since a firing. Its own `firing` says so though the clock has jumped back.
    pub fn is_since(&self, firing: Option<Timestamp>) -> bool {
        Some(self.at).max(self.firing) >= firing
    }

    /// Whether the node was skipped, and its done label has not changed since.
    pub fn is_still_skipped(&self, label: Option<&Text>) -> bool {
        self.outcome == Outcome::Skipped && self.label.as_ref() == label
    }
}

impl Mark {
    /// When an `upgrade` of its Plan last ended on the node, well or badly.
    pub fn upgraded_at(&self) -> Option<Timestamp> {
        let done = |last: &Record| (last.outcome == Outcome::Done && !last.not_needed).then_some(last.at);
        let before = self.upgraded.or_else(|| self.last.as_ref().and_then(done));
        before.max(self.slot.as_ref().and_then(|open| open.upgraded_at()))
    }
}

impl OpenSlot {
    fn upgraded_at(&self) -> Option<Timestamp> {
        match &self.progress {
            Progress::Running => self.earlier.as_ref().and_then(Failure::upgraded_at),
            Progress::Succeeded(at) => Some(*at),
            Progress::Failed(failure) => failure.upgraded_at(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Done,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenSlot {
    /// The namespace of the controller that holds the slot. A cluster may have controllers in several namespaces.
    pub namespace: Text,
    /// The Plan's whole name, which the annotation's key may have had to shorten.
    pub plan: Text,
    pub id: Text,
    pub target: Target,
    #[serde(rename = "recipe")]
    pub job_digest: Text,
    pub attempt: u32,
    pub boot_id: Text,
    pub progress: Progress,
    /// While a retry runs, the failure that may have left the node half upgraded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Failure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Vec<Baseline>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain: Option<DrainRecord>,
}

/// What a drain has to know of the node's pods after they have gone. It is written with the cordon.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DrainRecord {
    pub attempt: u32,
    /// The pods that were there and could have come past a cordon, each as a digest of its UID.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pods: BTreeSet<Text>,
    /// The volumes of the pods that leave, by claim as `namespace/name`. None if the claim could not be read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub volumes: BTreeMap<Text, Option<Volume>>,
}

/// A PersistentVolume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub name: Text,
    /// What a node's status calls it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unique_name: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Progress {
    Running,
    Succeeded(Timestamp),
    Failed(Failure),
}

/// Keeps a mark far below the limit on a node's annotations. A kubelet runs 110 pods by default.
pub const MAX_BASELINES: usize = 500;

/// A workload that had pods on the node, and how many were ready before the disruption.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    #[serde(flatten)]
    pub workload: WorkloadRef,
    pub ready: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub stage: FailureStage,
    pub at: Timestamp,
    pub message: Text,
    /// Whether `upgrade` started, or may have.
    pub started: bool,
    /// Whether `upgrade` started in an earlier attempt of this slot.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub started_earlier: bool,
    /// The node was not Ready when it failed, or just afterwards.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub node_down: bool,
    /// The Plan no longer selected the node when it failed, which the upgrade itself may have caused.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub deselected: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rebooted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The policy that failed the release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Text>,
}

impl Failure {
    /// Whether the node may be half upgraded.
    pub fn has_touched_node(&self) -> bool {
        self.started || self.started_earlier
    }

    /// Whether the work itself has succeeded, so that a retry need not do it again.
    pub fn follows_success(&self) -> bool {
        self.started && matches!(self.stage, FailureStage::After | FailureStage::Release)
    }

    /// None if this attempt failed before `upgrade`.
    pub fn upgraded_at(&self) -> Option<Timestamp> {
        self.started.then_some(self.at)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailureStage {
    Prepare,
    Probe,
    Before,
    Drain,
    #[default]
    Upgrade,
    Reboot,
    After,
    Release,
}

/// The slots that want a node cordoned, each as `namespace/id`. A cordon with no claim is someone else's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CordonClaims(pub BTreeSet<Text>);

impl CordonClaims {
    pub fn of(annotations: &Pairs) -> Self {
        Self(annotations.list(names::CORDON).map(Text::from).collect())
    }
}

impl fmt::Display for CordonClaims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|id| &**id).collect::<Vec<_>>().join(","))
    }
}
