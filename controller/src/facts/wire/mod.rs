//! Kubernetes objects as they arrive, with only the fields that facts are made of.
//!
//! Whatever else they carry, such as a node's images, is skipped while parsing and never stored.

mod budget;
mod job;
mod job_pod;
mod node;
mod pod;
mod requests;
mod storage;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

pub use budget::Budget;
pub use job::Job;
pub use job_pod::JobPod;
pub use node::Node;
pub use pod::Pod;
pub use storage::{Claim, PersistentVolume, VolumeAttachment};
pub use workload::Workload;

use super::{Stamp, Text, Timestamp};
use crate::plan::names;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta<Managed = IgnoredAny> {
    pub name: Text,
    pub namespace: Text,
    pub uid: Text,
    pub resource_version: Text,
    pub generation: i64,
    #[serde(deserialize_with = "or_default")]
    pub labels: BTreeMap<Text, Text>,
    #[serde(deserialize_with = "or_default")]
    pub annotations: BTreeMap<Text, Text>,
    #[serde(deserialize_with = "or_default")]
    pub owner_references: Vec<OwnerReference>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    managed_fields: Managed,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub controller: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: Text,
    status: Text,
    reason: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

impl Meta {
    fn label(&self, key: &str) -> Text {
        self.labels.get(key).cloned().unwrap_or_default()
    }

    fn stamp(&self) -> Option<Stamp> {
        serde_json::from_str(self.annotations.get(names::SLOT)?).ok()
    }

    /// The Plan and the node of a Job or of its pod. The stamp is preferred, since labels may hold shortened names.
    fn plan_and_node(&self, stamp: Option<&Stamp>) -> (Text, Text) {
        match stamp {
            Some(stamp) => (stamp.plan.clone(), stamp.node.clone()),
            None => (self.label(names::PLAN_LABEL), self.label(names::NODE_LABEL)),
        }
    }
}

impl Condition {
    fn holds(&self, kind: &str) -> bool {
        &*self.kind == kind && &*self.status == "True"
    }
}

/// Reads `null` as the field's absence, as Kubernetes does.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// `reason: message` on one short line, or whichever of them there is.
fn cause(reason: &str, message: &str) -> Text {
    let parts: Vec<&str> = [reason, message].into_iter().filter(|part| !part.is_empty()).collect();
    super::clip(&parts.join(": "), 240).into()
}
