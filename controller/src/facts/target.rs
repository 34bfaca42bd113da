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
    /// The digest of what the Job runs. A Plan wants one only under `roll-on: spec`; a slot always has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Text>,
}

impl Target {
    /// Whether a node that has run this target also satisfies `wanted`.
    pub fn serves(&self, wanted: &Target) -> bool {
        self.hash == wanted.hash
            && (wanted.run.is_none() || self.run == wanted.run)
            && (wanted.content.is_none() || self.content == wanted.content)
    }

    /// A copy of the target with this content digest.
    pub fn running(&self, content: &Text) -> Target {
        Target { content: Some(content.clone()), ..self.clone() }
    }
}
