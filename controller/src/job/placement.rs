//! Where a Job's pod may go.

use k8s_openapi::api::core::v1::{
    Affinity, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm, PodAntiAffinity,
    PreferredSchedulingTerm, Toleration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::Order;
use super::container::text;
use super::obstacle::untolerated;
use crate::facts::{NodeFacts, Nodes, Step, Taint};
use crate::plan::names::{self, label_safe};
use crate::plan::{PlanSpec, RunsOn};

const CORDON: &str = "node.kubernetes.io/unschedulable";
/// More would only lengthen the pod.
const MOST_TAINTS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    /// On the slot's node, with its root and its namespaces.
    Node,
    /// An ordinary pod on any other node. It tolerates only these taints: with a Plan that tolerates every one, the
    /// scheduler would pick a node that is empty because it is drained or dead.
    Elsewhere(Vec<Taint>),
    /// An ordinary pod on the slot's node, since no other can take it.
    Alone,
    /// As `Elsewhere`, but on the slot's node or a cordoned one if need be. `after` is made long before it runs.
    Anywhere(Vec<Taint>),
}

pub fn placement(spec: &PlanSpec, step: Step, own: &str, nodes: &Nodes) -> Placement {
    if spec.runs_on(step.name()) == RunsOn::Node {
        return Placement::Node;
    }
    let can_host = |node: &&NodeFacts| {
        let is_in_service = node.is_ready() && !node.unschedulable && !node.is_being_removed();
        *node.name != *own && is_in_service && !node.is_windows() && untolerated(spec, node).is_none()
    };
    let is_made_early = step == Step::After;
    let is_host = |node: &&NodeFacts| can_host(node) || (is_made_early && *node.name == *own);
    let mut hosts = nodes.ids().map(|id| &nodes[id]).filter(is_host).peekable();
    if hosts.peek().is_none() && !is_made_early {
        return Placement::Alone;
    }
    let mut taints = Vec::new();
    // Kubernetes' own say that a node is ill.
    let is_lasting =
        |taint: &&Taint| &*taint.effect != "PreferNoSchedule" && !taint.key.starts_with("node.kubernetes.io/");
    for taint in hosts.flat_map(|node| &node.taints).filter(is_lasting) {
        let taint = Taint { added: None, ..taint.clone() };
        if taints.len() < MOST_TAINTS && !taints.contains(&taint) {
            taints.push(taint);
        }
    }
    if is_made_early { Placement::Anywhere(taints) } else { Placement::Elsewhere(taints) }
}

fn tolerating(key: &str, effect: &str) -> Toleration {
    Toleration { key: text(key), operator: text("Exists"), effect: text(effect), ..Default::default() }
}

/// Those of a pod on the slot's own node.
pub(super) fn own_tolerations(spec: &PlanSpec) -> Vec<Toleration> {
    [tolerating(CORDON, "NoSchedule")].into_iter().chain(spec.tolerations.iter().cloned()).collect()
}

pub(super) fn tolerations(order: &Order) -> Vec<Toleration> {
    let (taints, more) = match &order.placement {
        Placement::Node | Placement::Alone => return own_tolerations(&order.spec),
        Placement::Elsewhere(taints) => (taints, Vec::new()),
        // A soft taint on the other nodes would outweigh the preference for them.
        Placement::Anywhere(taints) => {
            (taints, vec![tolerating(CORDON, "NoSchedule"), tolerating("", "PreferNoSchedule")])
        }
    };
    let of = |taint: &Taint| Toleration {
        key: text(&taint.key),
        value: text(&taint.value),
        effect: text(&taint.effect),
        ..Default::default()
    };
    taints.iter().map(of).chain(more).collect()
}

pub(super) fn affinity(order: &Order) -> Affinity {
    let require = |key: &str, operator: &str, value: &str| {
        let values = Some(vec![value.to_owned()]);
        Some(vec![NodeSelectorRequirement { key: key.to_owned(), operator: operator.to_owned(), values }])
    };
    let (not_windows, not_own) =
        (require(names::OS_LABEL, "NotIn", "windows"), require("metadata.name", "NotIn", &order.stamp.node));
    let preference = NodeSelectorTerm { match_expressions: None, match_fields: not_own.clone() };
    let preferred = matches!(order.placement, Placement::Anywhere(_))
        .then(|| vec![PreferredSchedulingTerm { preference, weight: 100 }]);
    let node = match order.placement {
        Placement::Elsewhere(_) => NodeSelectorTerm { match_expressions: not_windows, match_fields: not_own },
        Placement::Anywhere(_) => NodeSelectorTerm { match_expressions: not_windows, match_fields: None },
        // Nothing keeps hostname labels unique, so the node's name is asked for as well.
        Placement::Node | Placement::Alone => NodeSelectorTerm {
            match_expressions: require(names::HOSTNAME_LABEL, "In", &order.hostname),
            match_fields: require("metadata.name", "In", &order.stamp.node),
        },
    };
    Affinity {
        node_affinity: Some(NodeAffinity {
            required_during_scheduling_ignored_during_execution: Some(NodeSelector { node_selector_terms: vec![node] }),
            preferred_during_scheduling_ignored_during_execution: preferred,
        }),
        pod_anti_affinity: order.is_on_its_node().then(|| away_from_rivals(order)),
        pod_affinity: None,
    }
}

fn away_from_rivals(order: &Order) -> PodAntiAffinity {
    let is = |key: &str, value: &str| LabelSelectorRequirement {
        key: key.to_owned(),
        operator: "In".to_owned(),
        values: Some(vec![label_safe(value)]),
    };
    let mut rival = vec![if order.spec.exclusive {
        is(names::EXCLUSIVE_LABEL, "true")
    } else {
        is(names::PLAN_LABEL, &order.stamp.plan)
    }];
    // A pod that works on another node from here is no rival.
    rival.extend(order.spec.has_cluster_step().then(|| is(names::NODE_LABEL, &order.stamp.node)));
    let apart = PodAffinityTerm {
        label_selector: Some(LabelSelector { match_expressions: Some(rival), match_labels: None }),
        topology_key: names::HOSTNAME_LABEL.to_owned(),
        ..Default::default()
    };
    PodAntiAffinity { required_during_scheduling_ignored_during_execution: Some(vec![apart]), ..Default::default() }
}
