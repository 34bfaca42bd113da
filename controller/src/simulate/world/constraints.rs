//! What a real pod requires of its node and of its neighbours. Preferences are left out.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    NodeSelector, NodeSelectorRequirement, PodAffinityTerm, PodSpec, Toleration, TopologySpreadConstraint,
};

use crate::facts::{NodeFacts, PodFacts, Taint, Text};
use crate::job::tolerates;
use crate::plan::Selector;

const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Default, PartialEq)]
pub struct Constraints {
    /// Its workload's template names this node, and so passes the scheduler by.
    pub(super) pinned: Option<Text>,
    node_labels: BTreeMap<String, String>,
    affinity: Option<NodeSelector>,
    /// Where each of its volumes can be reached from.
    volumes: Vec<NodeSelector>,
    tolerations: Vec<Toleration>,
    pub(super) host_ports: Vec<(i32, String)>,
    pub(super) beside: Vec<Neighbours>,
    pub(super) apart: Vec<Neighbours>,
    pub(super) spread: Vec<Spread>,
}

/// Some pods, and the node label that says which nodes count as one place.
#[derive(PartialEq)]
pub(super) struct Neighbours {
    pub key: String,
    labels: Selector,
    namespaces: Vec<String>,
    namespace_selector: Option<Selector>,
}

#[derive(PartialEq)]
pub(super) struct Spread {
    pub peers: Neighbours,
    pub max_skew: usize,
    pub min_domains: usize,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

impl Constraints {
    pub fn new(spec: PodSpec, pod: &PodFacts, pinned: Option<Text>, volumes: Vec<NodeSelector>) -> Self {
        let affinity = spec.affinity.unwrap_or_default();
        let neighbours = |terms: Option<Vec<PodAffinityTerm>>| {
            Vec::from_iter(terms.into_iter().flatten().filter_map(|term| Neighbours::new(term, pod)))
        };
        let ports = spec.containers.into_iter().flat_map(|container| container.ports.unwrap_or_default());
        let spread = spec.topology_spread_constraints.into_iter().flatten();
        Self {
            pinned,
            node_labels: spec.node_selector.unwrap_or_default(),
            affinity: affinity.node_affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution),
            volumes,
            tolerations: spec.tolerations.unwrap_or_default(),
            host_ports: ports.filter_map(|port| Some((port.host_port?, port.protocol.unwrap_or_default()))).collect(),
            beside: neighbours(
                affinity.pod_affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution),
            ),
            apart: neighbours(
                affinity.pod_anti_affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution),
            ),
            spread: spread.filter_map(|constraint| Spread::new(constraint, pod)).collect(),
        }
    }

    pub(super) fn repels(&self) -> bool {
        !self.apart.is_empty()
    }

    pub(super) fn passes_cordon(&self) -> bool {
        let cordon =
            Taint { key: "node.kubernetes.io/unschedulable".into(), effect: "NoSchedule".into(), ..Taint::default() };
        self.pinned.is_some() || self.tolerates(&cordon)
    }

    pub(super) fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| tolerates(toleration, taint))
    }

    pub(super) fn untolerated<'a>(&self, node: &'a NodeFacts) -> Option<&'a Taint> {
        node.taints.iter().find(|taint| &*taint.effect != "PreferNoSchedule" && !self.tolerates(taint))
    }

    pub(super) fn selects(&self, node: &NodeFacts) -> bool {
        self.node_labels.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.affinity.as_ref().is_none_or(|affinity| matches(affinity, node))
    }

    pub(super) fn reaches_volumes(&self, node: &NodeFacts) -> bool {
        self.volumes.iter().all(|volume| matches(volume, node))
    }
}

impl Neighbours {
    /// None if it selects no pod.
    fn new(term: PodAffinityTerm, own: &PodFacts) -> Option<Self> {
        let namespace_selector = term.namespace_selector.and_then(|selector| Selector::new(&selector).ok());
        let mut namespaces = term.namespaces.unwrap_or_default();
        if namespaces.is_empty() && namespace_selector.is_none() {
            namespaces.push(own.namespace.to_string());
        }
        let mut labels = term.label_selector?;
        let own_values = term.match_label_keys.into_iter().flatten();
        let own_values = own_values.filter_map(|key| Some((key.clone(), own.labels.get(&key)?.to_owned())));
        labels.match_labels.get_or_insert_default().extend(own_values);
        Some(Self { key: term.topology_key, labels: Selector::new(&labels).ok()?, namespaces, namespace_selector })
    }

    /// Of a namespace's labels, only its name is known.
    pub fn are_in(&self, namespace: &str) -> bool {
        let label = |key: &str| (key == NAMESPACE_LABEL).then_some(namespace);
        self.namespaces.iter().any(|listed| listed == namespace)
            || self.namespace_selector.as_ref().is_some_and(|selector| selector.matches(label))
    }

    pub fn include(&self, pod: &PodFacts) -> bool {
        self.are_in(&pod.namespace) && self.labels.matches(|key| pod.labels.get(key))
    }
}

impl Spread {
    fn new(constraint: TopologySpreadConstraint, own: &PodFacts) -> Option<Self> {
        let TopologySpreadConstraint { topology_key, label_selector, match_label_keys, .. } = constraint;
        let term = PodAffinityTerm { topology_key, label_selector, match_label_keys, ..PodAffinityTerm::default() };
        Some(Self {
            peers: Neighbours::new(term, own).filter(|_| constraint.when_unsatisfiable == "DoNotSchedule")?,
            max_skew: constraint.max_skew.try_into().ok()?,
            min_domains: constraint.min_domains.unwrap_or(1).try_into().ok()?,
            honours_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
        })
    }
}

/// Any one term is enough, and an empty one matches nothing.
fn matches(selector: &NodeSelector, node: &NodeFacts) -> bool {
    selector.node_selector_terms.iter().any(|term| {
        let labels = term.match_expressions.iter().flatten().map(|it| accepts(it, node.labels.get(&it.key)));
        let names = term.match_fields.iter().flatten().map(|it| accepts(it, Some(&node.name)));
        labels.chain(names).reduce(|all, one| all && one) == Some(true)
    })
}

fn accepts(requirement: &NodeSelectorRequirement, actual: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let is_listed = actual.is_some_and(|actual| values.iter().any(|value| value == actual));
    let numbers = || actual?.parse::<i64>().ok().zip(values.first()?.parse::<i64>().ok());
    match &*requirement.operator {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => actual.is_some(),
        "DoesNotExist" => actual.is_none(),
        "Gt" => numbers().is_some_and(|(actual, bound)| actual > bound),
        "Lt" => numbers().is_some_and(|(actual, bound)| actual < bound),
        _ => false,
    }
}
