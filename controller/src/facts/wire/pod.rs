//! Any pod.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::requests::{Container, Requirements, pod_requests};
use super::{Condition, Meta, or_default};
use crate::facts::{Owner, PodFacts, Resources, Text};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta<Vec<ManagedFields>>,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Text,
    priority: Option<i32>,
    restart_policy: String,
    #[serde(deserialize_with = "or_default")]
    containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
    overhead: Resources,
    #[serde(deserialize_with = "or_default")]
    volumes: Vec<Volume>,
    #[serde(deserialize_with = "or_default")]
    tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    effect: String,
}

/// Only `managedFields` shows whether `nodeName` was set at creation or by the scheduler.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields {
    fields_v1: Fields,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:spec")]
    spec: SpecFields,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct SpecFields {
    #[serde(rename = "f:nodeName")]
    node_name: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    empty_dir: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
    persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

impl Pod {
    /// Empty until it is scheduled.
    pub fn node(&self) -> &Text {
        &self.spec.node_name
    }

    /// What the scheduler sets aside for it, with one of `pods`. A finished pod takes no room, whatever this says.
    pub fn requests(&self) -> Resources {
        let Spec { containers, init_containers, resources, overhead, .. } = &self.spec;
        pod_requests(containers, init_containers, resources, overhead)
    }

    /// Whether a disruption budget has any say in its eviction.
    pub fn is_under_budgets(&self) -> bool {
        self.metadata.deletion_timestamp.is_none() && !matches!(&*self.status.phase, "Pending" | "Succeeded" | "Failed")
    }

    pub fn is_kept_running(&self) -> bool {
        !matches!(&*self.spec.restart_policy, "Never" | "OnFailure")
    }

    /// Ready, and not on its way out.
    pub fn is_ready(&self) -> bool {
        self.metadata.deletion_timestamp.is_none() && self.status.conditions.iter().any(|it| it.holds("Ready"))
    }
}

impl From<Pod> for PodFacts {
    fn from(pod: Pod) -> Self {
        let (requests, Pod { metadata, spec, status }) = (pod.requests(), pod);
        let is_pinned = metadata.managed_fields.iter().any(|entry| entry.fields_v1.spec.node_name.is_some());
        let tolerates_cordon = spec.tolerations.iter().any(|Toleration { key, effect }| {
            matches!(&**key, "" | "node.kubernetes.io/unschedulable") && matches!(&**effect, "" | "NoSchedule")
        });
        let controller = metadata.owner_references.into_iter().find(|owner| owner.controller == Some(true));
        let claim = |volume: &Volume| match (&volume.persistent_volume_claim, volume.ephemeral) {
            (Some(source), _) => Some(format!("{}/{}", metadata.namespace, source.claim_name).into()),
            (None, Some(_)) => Some(format!("{}/{}-{}", metadata.namespace, metadata.name, volume.name).into()),
            (None, None) => None,
        };
        Self {
            claims: spec.volumes.iter().filter_map(claim).collect(),
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            labels: metadata.labels.into_iter().collect(),
            owner: controller.map(|owner| Owner { api_version: owner.api_version, kind: owner.kind, name: owner.name }),
            mirror: metadata.annotations.contains_key("kubernetes.io/config.mirror"),
            finished: matches!(&*status.phase, "Succeeded" | "Failed"),
            has_empty_dir: spec.volumes.iter().any(|volume| volume.empty_dir.is_some()),
            passes_cordon: is_pinned || tolerates_cordon,
            priority: spec.priority.unwrap_or_default(),
            requests,
            deleted_at: metadata.deletion_timestamp,
        }
    }
}
