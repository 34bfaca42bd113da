//! The `after` step that an attempt owes, whatever state its slot is in.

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AfterStage {
    /// Nothing has started yet that it would follow.
    Ready,
    Owed,
    Failed,
    /// It has failed while the node's skip annotation stood. That request was not about this failure, and has to go.
    FailedUnderSkip,
}

impl AfterStage {
    pub fn has_failed(self) -> bool {
        matches!(self, Self::Failed | Self::FailedUnderSkip)
    }
}
