//! A Node.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{Meta, Named, or_default};
use crate::facts::{self, NodeFacts, Resources, Text, Timestamp};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    #[serde(deserialize_with = "or_default")]
    spec: Spec,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    #[serde(deserialize_with = "or_default")]
    taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Taint {
    key: Text,
    value: Text,
    effect: Text,
    time_added: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(deserialize_with = "or_default")]
    addresses: Vec<Address>,
    allocatable: Resources,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    node_info: Info,
    #[serde(deserialize_with = "or_default")]
    volumes_attached: Vec<Named>,
    #[serde(deserialize_with = "or_default")]
    volumes_in_use: Vec<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: Text,
    status: Text,
    last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Address {
    #[serde(rename = "type")]
    kind: String,
    address: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Info {
    kubelet_version: Text,
    os_image: Text,
    kernel_version: Text,
    #[serde(rename = "bootID")]
    boot_id: Text,
}

impl From<Node> for NodeFacts {
    fn from(Node { metadata, spec, status }: Node) -> Self {
        let taint = |Taint { key, value, effect, time_added }| facts::Taint { key, value, effect, added: time_added };
        let condition = |Condition { kind, status, last_transition_time }| facts::Condition {
            kind,
            status,
            transition: last_transition_time,
            since: Timestamp::default(),
        };
        let rank = |it: &Address| (it.kind != "InternalIP", it.kind != "ExternalIP");
        let mut node = Self {
            name: metadata.name,
            uid: metadata.uid,
            created: metadata.creation_timestamp.unwrap_or_default(),
            resource_version: metadata.resource_version,
            labels: metadata.labels.into_iter().collect(),
            taints: spec.taints.into_iter().map(taint).collect(),
            unschedulable: spec.unschedulable,
            deleting: metadata.deletion_timestamp.is_some(),
            address: status.addresses.into_iter().min_by_key(rank).unwrap_or_default().address,
            kubelet_version: status.node_info.kubelet_version,
            os_image: status.node_info.os_image,
            kernel_version: status.node_info.kernel_version,
            allocatable: status.allocatable,
            boot_id: status.node_info.boot_id,
            conditions: status.conditions.into_iter().map(condition).collect(),
            ..Self::default()
        };
        // Sorted, so that a mere reordering of conditions does not count as a change.
        node.conditions.sort_by(|a, b| a.kind.cmp(&b.kind));
        node.conditions.shrink_to_fit();
        node.taints.shrink_to_fit();
        let annotations = metadata.annotations.into_iter();
        node.set_annotations(
            annotations.filter(|(key, _)| &**key != "kubectl.kubernetes.io/last-applied-configuration"),
        );
        // On any other node, volumes that come and go must cost no pass and no memory.
        if node.marks.iter().any(|(_, mark)| mark.slot.as_ref().is_some_and(|open| open.drain.is_some())) {
            let attached = status.volumes_attached.into_iter().map(|volume| volume.name.into());
            node.volumes = attached.chain(status.volumes_in_use).collect::<BTreeSet<Text>>().into_iter().collect();
        }
        node
    }
}
