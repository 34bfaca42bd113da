//! What a policy answers, and why.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::facts::{Text, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// In `recover`, no opinion.
    Pass,
    /// Defer, hold, wait, stay or not complete yet, as the hook has it.
    Wait(Arc<Reason>),
    Refuse(Arc<Reason>),
    GiveBack(Arc<Reason>),
    Fail(Arc<Reason>),
    /// At the reason's `until`, or at once.
    Retry(Arc<Reason>),
    /// In `need`, not needed.
    Skip(Arc<Reason>),
    Stop(Arc<Reason>),
}

/// Words for people, and what is awaited. Its texts are single lines without control characters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reason {
    pub text: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plans: Vec<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Text>,
    /// What a person should do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<Text>,
    /// Outside facts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Text>,
    #[serde(skip)]
    pub keep_cordon: bool,
    /// system-upgrade-controller would not start the Plan either.
    #[serde(skip)]
    pub dormant: bool,
}

impl Verdict {
    pub fn reason(&self) -> Option<&Arc<Reason>> {
        match self {
            Self::Pass => None,
            Self::Wait(reason)
            | Self::Refuse(reason)
            | Self::GiveBack(reason)
            | Self::Fail(reason)
            | Self::Retry(reason)
            | Self::Skip(reason)
            | Self::Stop(reason) => Some(reason),
        }
    }
}

impl Reason {
    pub const MAX_BYTES: usize = 512;

    pub fn new(text: impl AsRef<str>) -> Self {
        Self { text: crate::facts::clip(text.as_ref(), Self::MAX_BYTES).into(), ..Self::default() }
    }

    pub fn until(self, at: Option<Timestamp>) -> Self {
        Self { until: at, ..self }
    }

    pub fn awaiting_person(self, action: impl AsRef<str>) -> Self {
        Self { person: Some(Self::new(action).text), ..self }
    }

    pub fn awaiting_node(mut self, name: &Text) -> Self {
        self.nodes.push(name.clone());
        self
    }

    pub fn awaiting_fact(mut self, what: impl AsRef<str>) -> Self {
        self.facts.push(Self::new(what).text);
        self
    }
}
