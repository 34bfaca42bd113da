//! What a Plan wants on its nodes.

use serde::{Deserialize, Serialize};

use super::Text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub version: Text,
    pub hash: Text,
    /// The `run` annotation's token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Text>,
    /// Under `roll-on: spec`, the digest of what the Job runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Text>,
}
