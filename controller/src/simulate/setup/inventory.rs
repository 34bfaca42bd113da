//! Reads a real cluster's pods, workloads, budgets and volumes, as the pretend one needs them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{NodeSelector, PodSpec};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{ApiError, Home, Kind, WORKLOAD_KINDS};
use crate::facts::{NodeFacts, Nodes, PodFacts, Text, Timestamp, WorkloadRef, wire};
use crate::plan::{Selector, names};
use crate::report::text::few_names;
use crate::simulate::agenda::{Millis, SECOND};
use crate::simulate::world::{Budget, Constraints, Limit, RealPod, Traits, Workload};

/// A pod that is not ready after this long is failing, and not starting. One that took longer was held up.
const STARTS_WITHIN: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Default)]
pub(super) struct Inventory {
    pub workloads: Vec<(Workload, Vec<RealPod>)>,
    pub budgets: Vec<Budget>,
    pub notes: Vec<String>,
}

/// What is read before the pods.
#[derive(Default)]
struct Context {
    /// The replicas, and the node that the template names.
    templates: HashMap<WorkloadRef, (u32, Option<Text>)>,
    /// By claim, as `namespace/name`.
    volumes: HashMap<String, NodeSelector>,
    budgets: Vec<Budget>,
    budgets_in: HashMap<Text, Vec<usize>>,
}

/// One workload's pods.
#[derive(Default)]
struct Group {
    pods: Vec<RealPod>,
    /// How long each took to get ready, where its status tells.
    starts: Vec<Millis>,
    grace: Option<Millis>,
}

impl Inventory {
    pub async fn read(home: &Home, nodes: &Nodes) -> Result<Self, ApiError> {
        let (context, mut notes) = Context::read(home).await?;
        let (mut groups, now) = (BTreeMap::<WorkloadRef, Group>::new(), home.now());
        let add = |object: Value| {
            context.add_pod(&object, nodes, now, &mut groups);
            Ok(())
        };
        home.api.list_each(&Kind::PODS.everywhere().in_large_pages(), add).await?;
        let is_failing = |group: &Group| group.pods.iter().any(|pod| pod.traits.never_ready);
        let failing = Vec::from_iter(groups.iter().filter(|(_, it)| is_failing(it)).map(|(id, _)| id.to_string()));
        if !failing.is_empty() {
            let failing = few_names(&failing, failing.len());
            notes.push(format!("the pods that are not ready in {failing} are taken to stay so"));
        }
        let workloads = groups.into_iter().map(|(id, group)| context.workload(id, group)).collect();
        Ok(Self { workloads, budgets: context.budgets, notes })
    }

    /// Whether any of the nodes runs as many pods as it can.
    pub fn fills_one_of(&self, nodes: &BTreeMap<Text, NodeFacts>) -> bool {
        let mut counts = HashMap::<&Text, u64>::new();
        let placed = self.workloads.iter().flat_map(|(_, pods)| pods).filter_map(|pod| pod.node.as_ref());
        placed.for_each(|node| *counts.entry(node).or_default() += 1);
        counts.into_iter().any(|(name, count)| nodes.get(name).is_some_and(|node| count >= node.allocatable.pods))
    }
}

impl Context {
    async fn read(home: &Home) -> Result<(Self, Vec<String>), ApiError> {
        let (mut context, mut notes) = (Self::default(), Vec::new());
        // What may not be listed is gone without, since the rest can still show a blocker.
        let mut tolerate = |listed: Result<(), ApiError>, assumed: &str| match listed {
            Err(error) if error.code() == Some(403) => {
                notes.push(format!("{assumed}, since {error}"));
                Ok(())
            }
            listed => listed,
        };
        let budgets = home.api.list::<PodDisruptionBudget>(&Kind::BUDGETS.everywhere().in_large_pages()).await;
        let listed = budgets.map(|budgets| context.budgets = budgets.into_iter().filter_map(budget).collect());
        tolerate(listed, "no disruption budget is taken to hold a pod")?;
        for (at, budget) in context.budgets.iter().enumerate() {
            context.budgets_in.entry(budget.namespace.clone()).or_default().push(at);
        }
        for (name, kind) in &WORKLOAD_KINDS {
            let add = |object: Value| {
                let Ok(workload) = wire::Workload::deserialize(&object) else { return Ok(()) };
                let pinned = object["spec"]["template"]["spec"]["nodeName"].as_str().map(Text::from);
                let (replicas, meta) = (workload.desired(), workload.metadata);
                let (api_version, kind) = ((*kind.api_version).into(), (*name).into());
                let id = WorkloadRef { api_version, kind, namespace: meta.namespace, name: meta.name };
                context.templates.insert(id, (replicas, pinned));
                Ok(())
            };
            let listed = home.api.list_each(&kind.clone().everywhere().in_large_pages(), add).await;
            tolerate(listed.map(drop), &format!("each {name} is taken to want the pods that it has"))?;
        }
        let add = |volume: Value| {
            let (spec, text) = (&volume["spec"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
            let claim = format!("{}/{}", text(&spec["claimRef"]["namespace"]), text(&spec["claimRef"]["name"]));
            let reach = Option::deserialize(&spec["nodeAffinity"]["required"]).ok().flatten();
            context
                .volumes
                .extend(reach.filter(|_| volume["status"]["phase"] != "Released").map(|reach| (claim, reach)));
            Ok(())
        };
        let listed = home.api.list_each(&Kind::VOLUMES.everywhere().in_large_pages(), add).await;
        tolerate(listed.map(drop), "no volume is taken to tie a pod to its node")?;
        Ok((context, notes))
    }

    fn add_pod(&self, object: &Value, nodes: &Nodes, now: Timestamp, groups: &mut BTreeMap<WorkloadRef, Group>) {
        let (Ok(pod), Ok(spec)) = (wire::Pod::deserialize(object), PodSpec::deserialize(&object["spec"])) else {
            return;
        };
        let node = Some(pod.node().clone()).filter(|node| !node.is_empty());
        let (ready, created) = (pod.is_ready(), pod.metadata.creation_timestamp.unwrap_or(now));
        let pending = !pod.is_under_budgets() && pod.metadata.deletion_timestamp.is_none();
        let mut facts = PodFacts::from(pod);
        // The pods of Plans' Jobs are simulated with those Jobs.
        if facts.finished
            || [names::CONTROLLER_LABEL, names::NODE_LABEL].iter().all(|key| facts.labels.get(key).is_some())
        {
            return;
        }
        let (id, status) = (group_of(&facts), &object["status"]);
        let containers = ["initContainerStatuses", "containerStatuses"].into_iter();
        let mut containers = containers.filter_map(|key| status[key].as_array()).flatten();
        let has_restarted = containers.any(|container| container["restartCount"].as_u64() > Some(0));
        let is_failing = match node.as_ref().and_then(|node| nodes.named(node)) {
            Some(node) if !node.is_ready() || node.marks.iter().any(|(_, mark)| mark.slot.is_some()) => false,
            _ => has_restarted || now.duration_since(created) > STARTS_WITHIN,
        };
        let claims = std::mem::take(&mut facts.claims);
        let volumes = claims.iter().filter_map(|claim| self.volumes.get(&**claim)).cloned().collect();
        let pinned = self.templates.get(&id).and_then(|(_, pinned)| pinned.clone());
        let selects = |at: &usize| self.budgets[*at].selector.matches(|key| facts.labels.get(key));
        let group = groups.entry(id).or_default();
        group.grace = spec.termination_grace_period_seconds.map(|seconds| seconds.saturating_mul(SECOND));
        // A wait for room is played, and is no part of a start.
        let scheduled = changed_at(status, "PodScheduled").unwrap_or(created);
        group.starts.extend(changed_at(status, "Ready").filter(|_| ready && !has_restarted).and_then(|since| {
            Some(since.duration_since(scheduled))
                .filter(|took| *took <= STARTS_WITHIN)
                .map(|it| it.as_millis().max(0) as Millis)
        }));
        let traits = Traits {
            constraints: Constraints::new(spec, &facts, pinned, volumes),
            never_ready: !ready && facts.deleted_at.is_none() && is_failing,
            pending,
            budgets: self.budgets_in.get(&facts.namespace).into_iter().flatten().copied().filter(selects).collect(),
        };
        let shared = group.pods.last().map(|last| last.traits.clone()).filter(|last| **last == traits);
        group.pods.push(RealPod { facts, node, ready, traits: shared.unwrap_or_else(|| Arc::new(traits)) });
    }

    fn workload(&self, id: WorkloadRef, Group { pods, mut starts, grace }: Group) -> (Workload, Vec<RealPod>) {
        let staying = pods.iter().filter(|pod| pod.facts.deleted_at.is_none()).count() as u32;
        starts.sort_unstable();
        let workload = Workload {
            replicas: self.templates.get(&id).map_or(staying, |(replicas, _)| *replicas),
            id,
            labels: Default::default(),
            nodes: Vec::new(),
            node_selector: Selector::default(),
            ready_after: starts.get(starts.len() / 2).copied().unwrap_or(Workload::READY_AFTER),
            stops_after: grace.unwrap_or(Millis::MAX).clamp(0, Workload::STOPS_AFTER),
            empty_dir: false,
            requests: Default::default(),
            max_unavailable: None,
        };
        (workload, pods)
    }
}

/// Its workload, or else whatever owns it, or else the pod itself.
fn group_of(pod: &PodFacts) -> WorkloadRef {
    pod.workload().unwrap_or_else(|| {
        let (api_version, kind, name) = match pod.owner.clone() {
            Some(owner) => (owner.api_version, owner.kind, owner.name),
            None => ("v1".into(), if pod.mirror { "Node" } else { "Pod" }.into(), pod.name.clone()),
        };
        WorkloadRef { api_version, kind, namespace: pod.namespace.clone(), name }
    })
}

fn changed_at(status: &Value, kind: &str) -> Option<Timestamp> {
    let condition = status["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)?;
    condition["lastTransitionTime"].as_str()?.parse().ok()
}

/// None if it selects no pod.
fn budget(object: PodDisruptionBudget) -> Option<Budget> {
    let (spec, conditions) = (object.spec?, object.status.and_then(|status| status.conditions));
    let limit = match (spec.max_unavailable, spec.min_available) {
        _ if conditions.iter().flatten().any(|condition| condition.reason == "SyncFailed") => Limit::Unknown,
        (Some(most), _) => Limit::MaxUnavailable(most),
        (None, Some(least)) => Limit::MinAvailable(least),
        (None, None) => Limit::Unknown,
    };
    Some(Budget {
        namespace: object.metadata.namespace?.into(),
        name: object.metadata.name?.into(),
        selector: Selector::new(&spec.selector?).ok()?,
        limit,
        lets_unready_pods_go: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
        workloads: Vec::new(),
    })
}
