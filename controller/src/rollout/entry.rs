//! One entry of the history. It is a stored format, and what `usher history -o json` prints.

use serde::{Deserialize, Serialize};

use super::Phase;
use crate::facts::{Step, Text, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub at: Timestamp,
    pub event: Event,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// The step that begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub reason: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Author>,
    /// Of [`Event::Status`]: the Plan's state, and what holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<Held>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Event {
    // A slot enters a phase, or ends.
    Admitted,
    Preparing,
    Draining,
    Upgrading,
    Rebooting,
    Settling,
    Failed,
    Withdrawing,
    Done,
    NotNeeded,
    Skipped,
    Returned,
    /// The slot stays in its phase.
    PodFailed,

    // A rollout.
    Target,
    Fired,
    Began,
    Ended,
    /// Its Plan was deleted, or has another target.
    CutShort,

    // What people do.
    Created,
    Edited,
    Deleted,
    Paused,
    Resumed,
    Aborted,
    Approved,
    Waived,
    Annotated,
    RetryRequested,
    SkipRequested,
    ReleaseRequested,
    PolicyAdded,
    PolicyChanged,
    PolicyRemoved,

    /// What holds a Plan from now on. With no Plan, a standstill or its end.
    Status,
    NeedsPerson,
    /// A controller has begun to act.
    Started,
    /// Entries may be missing between the one before and this one.
    Gap,
    /// Of `usher notify test`. It is never stored.
    Test,
    /// Written by a later release.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Author {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<Text>,
    /// The API server has checked `user`.
    pub proven: bool,
    /// The field manager, which each client chooses for itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Held {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Text>,
    /// The first few of the nodes that wait. Empty if the whole Plan does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Text>,
    pub message: Text,
}

impl Entry {
    /// The time is cut to the millisecond, since further digits would be most of what is stored.
    pub fn new(at: Timestamp, event: Event, reason: impl Into<Text>) -> Self {
        let at = Timestamp::from_millisecond(at.as_millisecond()).unwrap_or(at);
        Self { at, event, reason: reason.into(), ..Self::default() }
    }

    pub fn of_plan(self, plan: &Text) -> Self {
        Self { plan: Some(plan.clone()), ..self }
    }
}

impl Event {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The phase that its slot enters, if it is a slot's transition.
    pub fn phase(self) -> Option<Phase> {
        Some(match self {
            Self::Admitted => Phase::Admitted,
            Self::Preparing => Phase::Preparing,
            Self::Draining => Phase::Draining,
            Self::Upgrading => Phase::Upgrading,
            Self::Rebooting => Phase::Rebooting,
            Self::Settling => Phase::Settling,
            Self::Failed => Phase::Failed,
            Self::Withdrawing => Phase::Withdrawing,
            Self::Done | Self::NotNeeded | Self::Skipped | Self::Returned => Phase::Released,
            _ => return None,
        })
    }
}
