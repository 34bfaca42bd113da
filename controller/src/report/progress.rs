//! `status.usher`: a Plan's progress, for programs. Fields may be added to it, and none may change or go.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{by_interest, text};
use crate::facts::{Facts, Failure, Firings, PlanFacts, Step, Target, Text, Timestamp, short_digest};
use crate::plan::{PlanStatus, names};
use crate::rollout::{Cause, Phase, PlanReport, Problem, Reason, SlotReport, Standing, Wait, WaitSource};

const MAX_WAITS: usize = 20;
const MAX_PARTS: usize = 50;
const MAX_REMARKS: usize = 10;
const MAX_AWAITED: usize = 10;
const UNUSABLE: &str = "unusable";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// The generation of the Plan that this progress describes.
    pub observed_generation: i64,
    /// A digest of the annotations that affect the rollout. Editing those does not change the generation.
    pub observed_annotations: Text,
    /// The `run` token that was judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roll_on: Option<Text>,
    /// The annotations that change the target, as they were written, for health checks to compare with the Plan's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub target_annotations: BTreeMap<Text, Text>,
    pub state: State,
    /// The target under way. While `deferred`, it may be older than `latestVersion`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
    #[serde(skip_serializing_if = "Not::not")]
    pub deferred: bool,
    /// A digest of what the Job runs, for `usher approve`.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub content: Text,
    /// Whether `content` has changed since the `approve` annotation first named the target's hash.
    #[serde(skip_serializing_if = "Not::not")]
    pub edited_since_approval: bool,
    /// While `VersionLocked`, the version that the Plan may still go back to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_version: Option<Text>,
    /// The reason given to `usher pause --all`, while that holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_all: Option<Text>,
    pub counts: NodeCounts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began: Option<Timestamp>,
    /// How many nodes have been done since `began`.
    pub released: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_release: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    #[serde(skip_serializing_if = "Firings::is_empty")]
    pub schedule: Firings,
    /// The paths under `spec` of the fields that another CRD has dropped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped_fields: Vec<Text>,
    /// Failed ones first, and then the oldest. `counts` tells if there are more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<SlotProgress>,
    /// The main blocker first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<WaitProgress>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deadlock: Vec<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartProgress>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<RemarkProgress>,
    /// What each Secret adds to `latestHash`, for commands whose user may not read Secrets.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<Text, Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Complete,
    /// Some node is under way.
    Rolling,
    /// It will not end until a person acts.
    Stopped,
    /// The Plan must be mended before it can have a target.
    Invalid,
    /// Nodes are left and none is under way. A state from a later release reads as this one.
    #[default]
    #[serde(other)]
    Waiting,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeCounts {
    /// The sum of the next five.
    pub total: u32,
    pub pending: u32,
    pub under_way: u32,
    pub failed: u32,
    pub done: u32,
    pub skipped: u32,
    pub disabled: u32,
    /// Nodes that are done, but with an older spec whose edit does not roll out.
    pub unrolled: u32,
    /// Nodes that are done only in that their probe found nothing to do.
    #[serde(skip_serializing_if = "is_zero")]
    pub not_needed: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SlotProgress {
    pub node: Text,
    pub phase: Phase,
    /// The step whose Job runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    pub since: Timestamp,
    pub admitted: Timestamp,
    pub version: Text,
    pub attempt: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WaitProgress {
    /// None if the wait is the core's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Text>,
    /// The policy's hook, `unusable`, or the core's cause.
    pub kind: Text,
    #[serde(skip_serializing_if = "Not::not")]
    pub shadow: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub stops: bool,
    /// The first few of the `count` nodes that wait. Empty if the whole Plan waits.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Text>,
    pub count: u32,
    pub reason: Reason,
    /// All of the above in a sentence.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PartProgress {
    pub name: Text,
    pub done: u32,
    pub total: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RemarkProgress {
    pub policy: Text,
    pub text: Text,
}

impl Progress {
    pub const MAX_SLOTS: usize = 50;

    /// `facts` are those of the pass that made the report.
    pub fn new(report: &PlanReport, facts: &Facts) -> Self {
        let plan = facts.plans.get(&report.name);
        let mut slots: Vec<&SlotReport> = report.slots.iter().filter(|slot| slot.phase != Phase::Released).collect();
        slots.sort_by_key(|slot| (slot.phase != Phase::Failed, slot.admitted));
        let hashed = plan.iter().flat_map(|plan| &plan.spec.secrets).filter(|secret| !secret.ignore_updates);
        let secrets = hashed.filter_map(|secret| facts.secrets.get_key_value(secret.name.as_str()));
        let parts = report.parts.iter().take(MAX_PARTS);
        let remarks = report.remarks.iter().take(MAX_REMARKS);
        Self {
            observed_generation: report.generation,
            observed_annotations: plan.map(|plan| annotations_digest(plan)).unwrap_or_default(),
            run: plan.and_then(|plan| plan.run_token()),
            roll_on: plan.filter(|plan| plan.rolls_on_spec()).map(|_| "spec".into()),
            target_annotations: plan.map(|plan| target_annotations(plan)).unwrap_or_default(),
            state: State::of(report),
            target: report.current.clone(),
            deferred: report.deferred,
            paused_all: facts.paused_all.clone(),
            counts: NodeCounts::of(report),
            began: report.began,
            content: report.content.clone(),
            edited_since_approval: report.edited_since_approval,
            previous_version: report.previous_version.clone(),
            released: report.released,
            last_release: report.last_release,
            ended: report.ended,
            schedule: report.schedule,
            dropped_fields: match &report.problem {
                Some(Problem::FieldsDropped { fields, .. }) => fields.clone(),
                _ => Vec::new(),
            },
            slots: slots.into_iter().take(Self::MAX_SLOTS).map(SlotProgress::new).collect(),
            waits: by_interest(report).into_iter().take(MAX_WAITS).map(|it| WaitProgress::new(it, report)).collect(),
            deadlock: report.deadlock.clone(),
            parts: parts.map(|it| PartProgress { name: it.name.clone(), done: it.done, total: it.total }).collect(),
            remarks: remarks.map(|it| RemarkProgress { policy: it.policy.clone(), text: it.text.clone() }).collect(),
            secrets: secrets.map(|(name, hash)| (name.clone(), hash.clone())).collect(),
        }
    }

    /// None if usher has not written this status.
    pub fn read(status: &PlanStatus) -> Option<Self> {
        Self::deserialize(status.usher.as_ref()?).ok()
    }

    /// Whether this progress reflects the Plan's latest edit.
    pub fn judges(&self, plan: &PlanFacts) -> bool {
        self.observed_generation == plan.generation && self.observed_annotations == annotations_digest(plan)
    }

    /// Whether there may be more waits or slots than it lists.
    pub fn is_cut_short(&self) -> bool {
        self.waits.len() >= MAX_WAITS || self.slots.len() >= Self::MAX_SLOTS
    }

    /// Whether a policy that a person must mend holds the Plan.
    pub fn has_broken_policy(&self) -> bool {
        self.waits.iter().any(|wait| &*wait.kind == UNUSABLE && !wait.shadow && wait.reason.person.is_some())
    }
}

fn target_annotations(plan: &PlanFacts) -> BTreeMap<Text, Text> {
    let written = |key: &str| Some((key.into(), plan.annotations.get(key)?.into()));
    [names::RUN, names::ROLL_ON, names::DIGEST].into_iter().filter_map(written).collect()
}

pub fn annotations_digest(plan: &PlanFacts) -> Text {
    let bearing = |key: &str| key == names::DIGEST || key.starts_with("usher.upgrade.cattle.io/");
    short_digest(plan.annotations.iter().filter(|(key, _)| bearing(key)).flat_map(|(key, value)| [key, value]))
}

impl State {
    pub const ALL: [Self; 5] = [Self::Complete, Self::Rolling, Self::Waiting, Self::Stopped, Self::Invalid];

    pub fn of(report: &PlanReport) -> Self {
        match report.problem {
            Some(
                Problem::Invalid(_)
                | Problem::MissingSecret(_)
                | Problem::NoVersion
                | Problem::NoRoom
                | Problem::FieldsDropped { .. },
            ) => Self::Invalid,
            _ if report.complete => Self::Complete,
            _ if report.stopped || !report.deadlock.is_empty() => Self::Stopped,
            _ if report.slots.iter().any(|slot| slot.phase != Phase::Failed) => Self::Rolling,
            _ => Self::Waiting,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Rolling => "rolling",
            Self::Waiting => "waiting",
            Self::Stopped => "stopped",
            Self::Invalid => "invalid",
        }
    }
}

impl NodeCounts {
    pub fn of(report: &PlanReport) -> Self {
        let counts = &report.counts;
        Self {
            total: counts.total(),
            pending: counts[Standing::Pending],
            under_way: counts[Standing::UnderWay],
            failed: counts[Standing::Failed],
            done: counts[Standing::Done],
            skipped: counts[Standing::Skipped],
            disabled: counts[Standing::Disabled],
            unrolled: report.unrolled,
            not_needed: report.not_needed,
        }
    }
}

impl SlotProgress {
    fn new(slot: &SlotReport) -> Self {
        let SlotReport { node, phase, step, since, admitted, version, attempt, job, failure } = slot.clone();
        Self { node, phase, step, since, admitted, version, attempt, job, failure }
    }
}

impl WaitProgress {
    pub fn new(wait: &Wait, report: &PlanReport) -> Self {
        let mut reason = Reason { keep_cordon: false, dormant: false, ..(*wait.reason).clone() };
        reason.until = reason.until.map(text::whole_second);
        for awaited in [&mut reason.plans, &mut reason.nodes, &mut reason.facts] {
            awaited.truncate(MAX_AWAITED);
        }
        Self {
            policy: wait.source.policy().cloned(),
            kind: kind(&wait.source).into(),
            shadow: wait.source.is_shadow(),
            stops: wait.stops,
            nodes: wait.nodes.clone(),
            count: wait.count,
            reason,
            message: text::wait(wait, &report.slots),
        }
    }
}

pub(super) fn kind(source: &WaitSource) -> &'static str {
    match source {
        WaitSource::Policy { hook, .. } => hook.name(),
        WaitSource::Unusable { .. } => UNUSABLE,
        WaitSource::Core(Cause::Standstill) => "standstill",
        WaitSource::Core(Cause::Plan) => "plan",
        WaitSource::Core(Cause::Requires) => "requires",
        WaitSource::Core(Cause::Ledger) => "ledger",
        WaitSource::Core(Cause::Node) => "node",
        WaitSource::Core(Cause::Drain) => "drain",
        WaitSource::Core(Cause::Job) => "job",
        WaitSource::Core(Cause::Refused) => "refused",
        WaitSource::Core(Cause::Failure) => "failure",
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
