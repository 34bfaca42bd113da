//! The `after` step that an attempt owes, whatever state its slot is in.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::facts::Text;

/// Its Job is made before `before` starts, and left suspended. So the Job itself keeps the debt and the spec, also when
/// the Plan or the ledger is lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct After {
    /// The Job's UID. None while one has yet to be made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Text>,
    pub stage: AfterStage,
    /// The node's skip annotation is older than any trouble with `after`, and so does not excuse it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub under_skip: bool,
    /// A failure of one of its pods has been reported.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub pod_failed: bool,
}

impl After {
    pub fn new(job: Option<Text>, stage: AfterStage) -> Self {
        Self { job, stage, under_skip: false, pod_failed: false }
    }

    pub fn has_failed(&self) -> bool {
        self.stage == AfterStage::Failed
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AfterStage {
    /// Nothing has started yet that it would follow.
    Ready,
    Owed,
    Failed,
}
