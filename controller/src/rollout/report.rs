//! What a pass has to tell: status, Events, metrics and the commands are all views of this.

use super::{Counts, Hook, Phase, Verdict, Wait};
use crate::facts::{Failure, Firings, Step, Target, Text, Timestamp};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanReport {
    pub name: Text,
    pub uid: Text,
    /// Of the Plan that this report judges.
    pub generation: i64,
    pub problem: Option<Problem>,
    pub from_channel: bool,
    /// The channel's last request failed, and its last good version stands.
    pub channel_error: Option<Text>,
    /// The newest target. While there is a problem, the last one known.
    pub latest: Option<Target>,
    /// The target being worked on.
    pub current: Option<Target>,
    /// A digest of what its Job runs now.
    pub content: Text,
    /// That has changed since the `approve` annotation first named the current hash.
    pub edited_since_approval: bool,
    /// While `locked`, the version that the nodes had before, to which the Plan may still go back.
    pub previous_version: Option<Text>,
    /// A new target, or an edit, has yet to take effect.
    pub deferred: bool,
    /// Nodes by their standing with the current target.
    pub counts: Counts,
    pub complete: bool,
    /// It will not end until a person acts.
    pub stopped: bool,
    /// When the rollout under way began.
    pub began: Option<Timestamp>,
    /// How many nodes the rollout under way has done.
    pub released: u32,
    pub last_release: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub schedule: Firings,
    /// Hostnames for `status.applying`, sorted.
    pub applying: Vec<Text>,
    /// The sentence for the `VersionLocked` condition.
    pub locked: Option<Text>,
    /// How many nodes are done, but ran something that has been edited since, in an edit that does not roll.
    pub unrolled: u32,
    /// How many of the done nodes did not need the work.
    pub not_needed: u32,
    /// By node name.
    pub slots: Vec<SlotReport>,
    pub waits: Vec<Wait>,
    /// Plans that await each other for good, starting with this one.
    pub deadlock: Vec<Text>,
    pub remarks: Vec<Remark>,
    pub parts: Vec<Part>,
}

/// Why a Plan has no target that can run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Invalid(Text),
    #[error("Secret {0} does not exist: create it in the Plan's namespace, or set ignoreUpdates on it")]
    MissingSecret(Text),
    #[error("the Plan has neither a version nor a channel: set spec.version or spec.channel")]
    NoVersion,
    #[error("the channel has not answered yet")]
    Resolving,
    #[error("the channel gave no version: {0}")]
    ChannelFailed(Text),
    #[error("{0}")]
    Soaking(Text),
    #[error(
        "its rollout of {0} was cut short when the Plan was created again or the ledger was lost: to finish that, put \
         the Plan's spec back as it was"
    )]
    Interrupted(Text),
    #[error(
        "the ledger has no room for this Plan: delete Plans that are not needed, or move long scripts into Secrets"
    )]
    NoRoom,
    #[error(
        "another CRD, such as system-upgrade-controller's, has dropped spec.{}: apply the Plan again, or to go on \
         without, annotate it with {}={generation}",
        fields.join(" and spec."),
        crate::plan::names::ACCEPT_GENERATION
    )]
    FieldsDropped { fields: Vec<Text>, generation: i64 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct SlotReport {
    pub node: Text,
    pub phase: Phase,
    pub step: Option<Step>,
    pub since: Timestamp,
    pub admitted: Timestamp,
    pub version: Text,
    pub attempt: u32,
    pub job: Option<Text>,
    pub failure: Option<Failure>,
}

/// A policy's line for the status that holds nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Remark {
    pub policy: Text,
    pub text: Text,
}

/// A named part of a Plan, such as a lane.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub name: Text,
    pub done: u32,
    pub total: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub plan: Text,
    pub node: Option<Text>,
    pub kind: ChangeKind,
    /// The version, the time of a firing, or for a node that failed, was skipped or was given back, the reason.
    pub detail: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Fired,
    Began,
    Ended,
    Admitted,
    Retried,
    Adopted,
    Done,
    NotNeeded,
    /// The first pod of a Job that Kubernetes goes on with.
    PodFailed,
    PodFailedAgain,
    Failed,
    Skipped,
    Returned,
}

/// One policy's verdict on the Plan or the node in focus.
#[derive(Clone, Debug, PartialEq)]
pub struct Heard {
    pub policy: Text,
    pub shadow: bool,
    pub hook: Hook,
    pub node: Option<Text>,
    pub verdict: Verdict,
}

/// The order in which slots would be offered, if the Plan in focus has pending nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Order {
    /// The Plans that have pending nodes.
    pub plans: Ranking,
    /// The pending nodes of the Plan in focus.
    pub nodes: Ranking,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranking {
    pub names: Vec<Text>,
    /// For each but the last, the policy that puts it before the next. None if only their names do.
    pub decided_by: Vec<Option<Text>>,
    /// Each policy in shadow mode that has an opinion, with the order that enforcing it would give.
    pub in_shadow: Vec<(Text, Vec<Text>)>,
}
