//! A scenario's nodes and workloads.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Span;
use crate::facts::{Condition, NodeFacts, Resources, Taint, Text, WorkloadRef};
use crate::plan::{Invalid, Selector, names};
use crate::simulate::invent::{self, MAX_NODES};
use crate::simulate::world::Workload;

const MAX_REPLICAS: u32 = 5_000;

pub enum Nodes {
    /// Invent this many nodes that the Plans select.
    Invented(u64),
    Listed(Vec<NodeGroup>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeGroup {
    name: Text,
    /// How many nodes the group has. If set, `name` is the prefix of their names.
    count: Option<u32>,
    #[serde(default)]
    labels: BTreeMap<String, Values>,
    #[serde(default)]
    annotations: BTreeMap<Text, Text>,
    /// As kubectl writes them: `key=value:effect`.
    #[serde(default)]
    taints: Vec<String>,
    pub kubelet_version: Option<Text>,
    #[serde(default)]
    os_image: Text,
    #[serde(default)]
    kernel_version: Text,
    #[serde(default)]
    allocatable: Resources,
    #[serde(default)]
    cordoned: bool,
    ready: Option<bool>,
}

/// A label's value, or several that the nodes of a group take in turn.
struct Values(Vec<String>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub name: Text,
    namespace: Option<Text>,
    #[serde(default)]
    kind: Kind,
    replicas: Option<u32>,
    #[serde(default)]
    labels: BTreeMap<Text, Text>,
    #[serde(default)]
    pub nodes: Vec<Text>,
    #[serde(default)]
    node_selector: String,
    ready_after: Option<Span>,
    stops_after: Option<Span>,
    #[serde(default)]
    empty_dir: bool,
    #[serde(default)]
    requests: Resources,
    max_unavailable: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
enum Kind {
    #[default]
    Deployment,
    StatefulSet,
    DaemonSet,
    Pod,
}

impl NodeGroup {
    pub fn nodes(&self) -> Result<Vec<NodeFacts>, Invalid> {
        if !names::is_dns_subdomain(&self.name) {
            return Err(Invalid::new("name", "a node's name has only lower-case letters, digits, '-' and '.'"));
        }
        let count = self.count.unwrap_or(1) as usize;
        if count > MAX_NODES {
            return Err(Invalid::new("count", invent::too_many()));
        }
        let taints: Vec<Taint> = self.taints.iter().map(|text| taint(text)).collect::<Result<_, _>>()?;
        let labels = Vec::from_iter(self.labels.iter().map(|(key, values)| (key.clone(), values.0.clone())));
        let unready = Condition { kind: "Ready".into(), status: "False".into(), ..Condition::default() };
        let node = |at: usize| {
            let name = self.count.map_or(self.name.to_string(), |_| invent::numbered(&self.name, at, count));
            NodeFacts {
                annotations: self.annotations.clone().into_iter().collect(),
                taints: taints.clone(),
                kubelet_version: self.kubelet_version.clone().unwrap_or_default(),
                os_image: self.os_image.clone(),
                kernel_version: self.kernel_version.clone(),
                allocatable: self.allocatable.clone(),
                unschedulable: self.cordoned,
                conditions: Vec::from_iter((self.ready == Some(false)).then(|| unready.clone())),
                ..invent::node(&name, &labels, at)
            }
        };
        Ok((0..count).map(node).collect())
    }
}

fn taint(text: &str) -> Result<Taint, Invalid> {
    let parts =
        text.rsplit_once(':').filter(|(_, effect)| ["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(effect));
    let malformed =
        || Invalid::new("taints", format!("{text:?} is not a taint; write key=value:NoSchedule or key:NoExecute"));
    let (pair, effect) = parts.ok_or_else(malformed)?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    Ok(Taint { key: key.into(), value: value.into(), effect: effect.into(), added: None })
}

impl WorkloadSpec {
    pub fn workload(&self) -> Result<Workload, Invalid> {
        let mut requests = self.requests.clone();
        requests.pods = 1;
        Ok(Workload {
            id: WorkloadRef {
                api_version: if self.kind == Kind::Pod { "v1" } else { "apps/v1" }.into(),
                kind: format!("{:?}", self.kind).into(),
                namespace: self.namespace.clone().unwrap_or_else(|| "default".into()),
                name: self.name.clone(),
            },
            replicas: checked_replicas(self.replicas)?.unwrap_or(self.nodes.len().max(1) as u32),
            // Without a label, its budget would select every pod of its namespace.
            labels: match self.labels.is_empty() {
                true => [("app", self.name.clone())].into_iter().collect(),
                false => self.labels.clone().into_iter().collect(),
            },
            nodes: self.nodes.clone(),
            node_selector: Selector::parse(&self.node_selector)
                .map_err(|bad| Invalid::new("nodeSelector", bad.message))?,
            ready_after: self.ready_after.map_or(Workload::READY_AFTER, |span| span.0),
            stops_after: self.stops_after.map_or(Workload::STOPS_AFTER, |span| span.0),
            empty_dir: self.empty_dir,
            requests,
            max_unavailable: self.max_unavailable,
        })
    }
}

pub(super) fn checked_replicas(replicas: Option<u32>) -> Result<Option<u32>, Invalid> {
    if replicas > Some(MAX_REPLICAS) {
        return Err(Invalid::new("replicas", format!("a simulated workload has at most {MAX_REPLICAS}; give fewer")));
    }
    Ok(replicas)
}

impl Default for Nodes {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

// An untagged enum would hide which key of which group is wrong.
impl<'de> Deserialize<'de> for Nodes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Nodes;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number of nodes, or a list of them")
            }

            fn visit_u64<E>(self, count: u64) -> Result<Nodes, E> {
                Ok(Nodes::Invented(count))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, groups: A) -> Result<Nodes, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(groups)).map(Nodes::Listed)
            }
        }
        from.deserialize_any(Either)
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Values;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string, or a list of strings")
            }

            fn visit_str<E>(self, value: &str) -> Result<Values, E> {
                Ok(Values(vec![value.to_owned()]))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, values: A) -> Result<Values, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(values)).map(Values)
            }
        }
        from.deserialize_any(Either)
    }
}
