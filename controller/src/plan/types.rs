//! A Plan as a Kubernetes resource, and its status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{ListableResource, Metadata, NamespaceResourceScope, Resource};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::PlanSpec;

/// What to run on which nodes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub metadata: ObjectMeta,
    pub spec: PlanSpec,
    pub status: Option<PlanStatus>,
}

impl Resource for Plan {
    const API_VERSION: &'static str = "upgrade.cattle.io/v1";
    const GROUP: &'static str = "upgrade.cattle.io";
    const KIND: &'static str = "Plan";
    const VERSION: &'static str = "v1";
    const URL_PATH_SEGMENT: &'static str = "plans";
    type Scope = NamespaceResourceScope;
}

impl ListableResource for Plan {
    const LIST_KIND: &'static str = "PlanList";
}

impl Metadata for Plan {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("apiVersion", Self::API_VERSION)?;
        map.serialize_entry("kind", Self::KIND)?;
        map.serialize_entry("metadata", &self.metadata)?;
        map.serialize_entry("spec", &self.spec)?;
        if let Some(status) = &self.status {
            map.serialize_entry("status", status)?;
        }
        map.end()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlanStatus {
    /// The generation that the conditions speak of, or [`Self::UNOBSERVED`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub latest_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub latest_hash: String,
    /// Hostnames. Other programs read an absent list as "finished".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub applying: Vec<String>,
    /// usher's own account of the rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usher: Option<serde_json::Value>,
}

impl PlanStatus {
    /// What the API server fills in for a new Plan. kstatus takes one with no `observedGeneration` for a success.
    pub const UNOBSERVED: i64 = -1;

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|each| each.type_ == type_)
    }
}

/// A condition in SUC's form, whose times are RFC 3339 text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_update_time: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_transition_time: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}
