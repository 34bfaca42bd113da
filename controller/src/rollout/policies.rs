//! What a pass asks of the policies, whatever runs them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{PlanId, SlotId, Verdict, View};
use crate::facts::{NodeId, Pairs, Text, Timestamp};

/// A policy is known by its position in the list that [`Policies::begin_pass`] gave.
pub trait Policies {
    /// Every policy in the order of asking: by priority, then by name, and `standard` last.
    fn begin_pass(&mut self, now: Timestamp) -> Vec<PolicyInfo>;

    /// A deleted Plan has no labels, and any label selector is taken to match it.
    fn selects(&self, policy: usize, plan: &str, labels: Option<&Pairs>) -> bool;

    /// Comes before any question, so that a policy that failed in an earlier pass can hold on if it is no better.
    fn confirm(&mut self, _policy: usize, _view: &Arc<View>) -> Result<(), Fault> {
        Ok(())
    }

    /// Must keep no copy of `view` once it returns. After a fault the policy is not asked again in this pass.
    fn ask(&mut self, policy: usize, view: &Arc<View>, question: Question<'_>) -> Result<Answer, Fault>;

    /// Policies remember nothing from one pass to the next.
    fn end_pass(&mut self);
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyInfo {
    pub name: Text,
    pub shadow: bool,
    pub state: PolicyState,
    pub hooks: Vec<Hook>,
    /// The parts of `standard` that it takes over.
    pub replaces: Vec<Text>,
    /// Whether it is granted `workloads`.
    pub workloads: bool,
    /// Whether it is granted `pods`, and `budgets`.
    pub pods: bool,
    pub budgets: bool,
    /// The names of its other reads, but for those with a `url`, which are fetched only when it asks.
    pub reads: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PolicyState {
    Ready,
    Loading,
    Broken(Fault),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// With the remedy, where there is one.
    pub cause: Text,
    /// When it will be asked again though nothing has mended it.
    pub retry: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hook {
    Schedule,
    Supersede,
    Rank,
    Admit,
    Need,
    Proceed,
    Release,
    Recover,
    Review,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotStep {
    Evict,
    Upgrade,
}

#[derive(Clone, Copy, Debug)]
pub enum Question<'a> {
    Firings(&'a [PlanId]),
    Fire(&'a [PlanId]),
    Supersede(&'a [PlanId]),
    RankPlans(&'a [PlanId]),
    RankNodes(PlanId, &'a [NodeId]),
    AdmitPlans(&'a [PlanId]),
    AdmitNodes(PlanId, &'a [NodeId]),
    Need(PlanId, &'a [NodeId]),
    Proceed(&'a [SlotId], SlotStep),
    Release(&'a [SlotId]),
    Recover(&'a [SlotId]),
    Review(&'a [PlanId]),
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// One for each subject of the question, unless it is about rank or firings.
    pub verdicts: Vec<Verdict>,
    /// One for each subject of a question about rank, or none for no opinion.
    pub keys: Vec<i64>,
    /// One for each subject of a question about firings.
    pub firings: Vec<FiringTimes>,
    pub notes: Vec<Note>,
    pub remarks: Vec<(PlanId, Text)>,
    /// A named part of a Plan, with its nodes done and in all.
    pub parts: Vec<(PlanId, Text, u32, u32)>,
    pub wake: Option<Timestamp>,
}

/// The times at which a policy has a Plan run. Neither is set if it gives the Plan no schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FiringTimes {
    /// The last that has come.
    pub last: Option<Timestamp>,
    pub next: Option<Timestamp>,
}

/// An empty text removes the note.
#[derive(Clone, Debug)]
pub enum Note {
    Slot(SlotId, Text),
    Rollout(PlanId, Text),
}

impl PolicyInfo {
    /// What its notes are kept under. What it has noted in shadow mode must not count once it is enforced.
    pub fn note_key(&self) -> Text {
        if self.shadow { format!("{} (shadow)", self.name).into() } else { self.name.clone() }
    }
}

impl Hook {
    pub const ALL: [Self; 9] = [
        Self::Schedule,
        Self::Supersede,
        Self::Rank,
        Self::Admit,
        Self::Need,
        Self::Proceed,
        Self::Release,
        Self::Recover,
        Self::Review,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Schedule => "schedule",
            Self::Supersede => "supersede",
            Self::Rank => "rank",
            Self::Admit => "admit",
            Self::Need => "need",
            Self::Proceed => "proceed",
            Self::Release => "release",
            Self::Recover => "recover",
            Self::Review => "review",
        }
    }

    /// What this hook calls a verdict.
    pub fn name_of(self, verdict: &Verdict) -> &'static str {
        match (verdict, self) {
            (Verdict::Pass, Self::Recover) => "no opinion",
            (Verdict::Pass, _) => "pass",
            (Verdict::Wait(_), Self::Schedule | Self::Supersede) => "defer",
            (Verdict::Wait(_), Self::Admit) => "hold",
            (Verdict::Wait(_), Self::Recover) => "stay",
            (Verdict::Wait(_), Self::Review) => "not complete",
            (Verdict::Wait(_), _) => "wait",
            (Verdict::Refuse(_), _) => "refuse",
            (Verdict::GiveBack(_), _) => "give back",
            (Verdict::Fail(_), _) => "fail",
            (Verdict::Retry(_), _) => "retry",
            (Verdict::Skip(_), Self::Need) => "not needed",
            (Verdict::Skip(_), _) => "skip",
            (Verdict::Stop(_), _) => "stop",
        }
    }
}

impl Question<'_> {
    pub fn hook(self) -> Hook {
        match self {
            Self::Firings(_) | Self::Fire(_) => Hook::Schedule,
            Self::Supersede(_) => Hook::Supersede,
            Self::RankPlans(_) | Self::RankNodes(..) => Hook::Rank,
            Self::AdmitPlans(_) | Self::AdmitNodes(..) => Hook::Admit,
            Self::Need(..) => Hook::Need,
            Self::Proceed(..) => Hook::Proceed,
            Self::Release(_) => Hook::Release,
            Self::Recover(_) => Hook::Recover,
            Self::Review(_) => Hook::Review,
        }
    }

    /// The Plan and the node that one of its subjects is about.
    pub fn subject(self, view: &View, at: usize) -> (PlanId, Option<NodeId>) {
        match self {
            Self::Firings(plans) | Self::Fire(plans) | Self::Supersede(plans) => (plans[at], None),
            Self::RankPlans(plans) | Self::AdmitPlans(plans) | Self::Review(plans) => (plans[at], None),
            Self::RankNodes(plan, nodes) | Self::AdmitNodes(plan, nodes) | Self::Need(plan, nodes) => {
                (plan, Some(nodes[at]))
            }
            Self::Proceed(slots, _) | Self::Release(slots) | Self::Recover(slots) => {
                (view.plan_of(slots[at]), view.node_of(slots[at]))
            }
        }
    }

    /// How many Plans, nodes or slots it is about.
    pub fn subjects(self) -> usize {
        match self {
            Self::Firings(plans) | Self::Fire(plans) => plans.len(),
            Self::Supersede(plans) | Self::RankPlans(plans) | Self::AdmitPlans(plans) | Self::Review(plans) => {
                plans.len()
            }
            Self::RankNodes(_, nodes) | Self::AdmitNodes(_, nodes) | Self::Need(_, nodes) => nodes.len(),
            Self::Proceed(slots, _) | Self::Release(slots) | Self::Recover(slots) => slots.len(),
        }
    }
}
