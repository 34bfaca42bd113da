//! A Plan and its nodes in a cluster, as the commands that steer a rollout read and write them.

use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::sign::signature;
use crate::cluster::{Home, Kind, Patch};
use crate::facts::{Mark, NodeFacts, PlanFacts, Text, clip, wire};
use crate::plan::{Plan, PlanStatus, names};
use crate::report::{Progress, text};

const POLL: Duration = Duration::from_millis(250);
const JUDGED_WITHIN: Duration = Duration::from_secs(10);
/// For more nodes than this, one list is cheaper.
const FETCHED_SINGLY: usize = 20;

#[derive(Clone)]
pub struct LivePlan {
    pub facts: PlanFacts,
    pub status: PlanStatus,
    resource_version: String,
}

impl LivePlan {
    pub async fn all(home: &Home) -> anyhow::Result<Vec<Self>> {
        match home.api.list(&home.own(Kind::PLANS)).await {
            Err(error) if error.is_not_found() => {
                bail!("this cluster does not know Plans: is usher installed, and has its pod started?")
            }
            plans => Ok(plans?.into_iter().map(Self::read).collect()),
        }
    }

    pub async fn get(home: &Home, name: &str) -> anyhow::Result<Self> {
        if names::is_dns_subdomain(name)
            && let Some(plan) = home.api.get(&home.own(Kind::PLANS), name).await?
        {
            return Ok(Self::read(plan));
        }
        let known: Vec<_> = Self::all(home).await?.into_iter().map(|plan| plan.facts.name).collect();
        let hint = match text::names(&known[..known.len().min(10)], known.len()) {
            known if known.is_empty() => "it has no Plans; choose another with -n".to_owned(),
            known => format!("it has {known}"),
        };
        bail!("there is no Plan {:?} in the namespace {}: {hint}", clip(name, 253), home.namespace)
    }

    /// Gives the controller time to judge an edit that has just been made, so that a request is about the new target.
    pub async fn once_judged(home: &Home, name: &str) -> anyhow::Result<Self> {
        let start = std::time::Instant::now();
        loop {
            let plan = Self::get(home, name).await?;
            if plan.progress().is_some() || start.elapsed() >= JUDGED_WITHIN {
                return Ok(plan);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn refresh(&mut self, home: &Home) -> anyhow::Result<()> {
        *self = Self::get(home, &self.facts.name).await?;
        Ok(())
    }

    /// The Plan's progress. None until the controller has seen the Plan's latest edit.
    pub fn progress(&self) -> Option<Progress> {
        Progress::read(&self.status).filter(|progress| progress.judges(&self.facts))
    }

    /// Sets or removes annotations, all in one write.
    pub async fn annotate(&self, home: &Home, annotations: &[(&str, Option<&str>)]) -> anyhow::Result<()> {
        for (key, value) in annotations.iter().filter_map(|(key, value)| Some((key, (*value)?))) {
            self.take_over(home, key, value).await?;
        }
        self.patch_metadata(home, json!({"annotations": signed(home, annotations).await})).await
    }

    /// The reason in its own `paused` annotation.
    pub fn pause(&self) -> Option<&str> {
        self.facts.annotations.get(names::PAUSED)
    }

    /// Sets annotations that were computed from their old values. Fails if the Plan has changed since it was read.
    pub async fn reannotate(&self, home: &Home, annotations: &[(&str, &str)]) -> anyhow::Result<()> {
        let values = signed(home, &Vec::from_iter(annotations.iter().map(|(key, value)| (*key, Some(*value))))).await;
        self.patch_metadata(home, json!({"resourceVersion": self.resource_version, "annotations": values})).await?;
        for (key, value) in annotations {
            self.take_over(home, key, value).await?;
        }
        Ok(())
    }

    /// Why the Plan does not select the node.
    pub fn passes_over(&self, node: &NodeFacts) -> Option<String> {
        if node.is_being_removed() {
            return Some("it is being removed from the cluster".to_owned());
        }
        let Some(selector) = &self.facts.selector else {
            return Some("the Plan has no usable spec.nodeSelector; `nodeSelector: {}` selects every node".to_owned());
        };
        if let Some(mismatch) = selector.mismatch(|key| node.labels.get(key)) {
            return Some(format!("spec.nodeSelector does not match it: {mismatch}"));
        }
        node.labels.get(names::HOSTNAME_LABEL).is_none().then(|| format!("it has no label {}", names::HOSTNAME_LABEL))
    }

    pub fn read(mut object: Value) -> Self {
        let status = serde_json::from_value(object["status"].take()).unwrap_or_default();
        let resource_version = object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        let metadata = serde_json::from_value(object["metadata"].take()).unwrap_or_default();
        let facts = match serde_json::from_value(object["spec"].take()) {
            Ok(spec) => PlanFacts::new(&Plan { metadata, spec, status: None }),
            Err(error) => PlanFacts::unreadable(Plan { metadata, ..Plan::default() }, &error.to_string()),
        };
        Self { facts, status, resource_version }
    }

    /// Makes usher a field manager of an annotation that already has this value. A patch that changes nothing would
    /// leave kubectl as its only manager, and Flux removes what kubectl manages.
    async fn take_over(&self, home: &Home, key: &str, value: &str) -> anyhow::Result<()> {
        if self.facts.annotations.get(key) != Some(value) {
            return Ok(());
        }
        let PlanFacts { name, uid, .. } = &self.facts;
        let metadata = json!({"name": name, "uid": uid, "annotations": {key: value}});
        let plan = json!({"apiVersion": Kind::PLANS.api_version, "kind": "Plan", "metadata": metadata});
        // Server-side apply drops a manager's other fields, so each annotation gets a field manager of its own.
        home.api.apply(&home.own(Kind::PLANS), name, key.rsplit('/').next().unwrap_or(key), &plan).await?;
        Ok(())
    }

    async fn patch_metadata(&self, home: &Home, metadata: Value) -> anyhow::Result<()> {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let _: serde::de::IgnoredAny = home.api.patch(&home.own(Kind::PLANS), &self.facts.name, &patch).await?;
        Ok(())
    }
}

/// Annotations for a merge patch, with the user's signature.
async fn signed(home: &Home, annotations: &[(&str, Option<&str>)]) -> Value {
    let signature = signature(home, annotations).await;
    Value::from_iter(annotations.iter().copied().chain([(names::SIGNATURE, signature.as_deref())]))
}

/// The nodes of these names, or else all that the selector matches.
pub async fn nodes(home: &Home, named: &[String], selector: Option<&str>) -> anyhow::Result<Vec<NodeFacts>> {
    let mut nodes = Vec::new();
    for name in named {
        nodes.push(node(home, name).await?);
    }
    if named.is_empty() {
        let all = Kind::NODES.everywhere().labelled(selector.unwrap_or_default());
        let keep = |node: wire::Node| {
            nodes.push(node.into());
            Ok(())
        };
        home.api.list_each(&all, keep).await.context("cannot list the nodes")?;
    }
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    nodes.dedup_by(|a, b| a.name == b.name);
    Ok(nodes)
}

/// Those of these nodes that still exist.
pub async fn nodes_now(home: &Home, named: &[Text]) -> anyhow::Result<Vec<NodeFacts>> {
    if named.len() > FETCHED_SINGLY {
        let mut all = nodes(home, &[], None).await?;
        all.retain(|node| named.contains(&node.name));
        return Ok(all);
    }
    let mut found = Vec::new();
    for name in named {
        found.extend(home.api.get::<wire::Node>(&Kind::NODES.everywhere(), name).await?.map(NodeFacts::from));
    }
    Ok(found)
}

/// The node's mark for a Plan, or an empty one.
pub fn mark_of(node: &NodeFacts, plan: &str) -> Mark {
    node.mark(&names::mark_annotation(plan)).cloned().unwrap_or_default()
}

/// Finds a node by its name, or else by the hostname that `status.applying` shows.
pub async fn node(home: &Home, name: &str) -> anyhow::Result<NodeFacts> {
    let all = Kind::NODES.everywhere();
    if names::is_dns_subdomain(name)
        && let Some(node) = home.api.get::<wire::Node>(&all, name).await?
    {
        return Ok(node.into());
    }
    if !name.is_empty() && names::is_label_value(name) {
        let mut found: Vec<wire::Node> =
            home.api.list(&all.labelled(format!("{}={name}", names::HOSTNAME_LABEL))).await?;
        if let (Some(node), true) = (found.pop(), found.is_empty()) {
            return Ok(node.into());
        }
    }
    bail!("there is no node {:?}: `kubectl get nodes` lists them", clip(name, 253))
}

pub async fn patch_node(home: &Home, node: &str, metadata: Value) -> Result<(), crate::cluster::ApiError> {
    let patch = Patch::Merge(json!({"metadata": metadata}));
    home.api.patch(&Kind::NODES.everywhere(), node, &patch).await.map(|serde::de::IgnoredAny| ())
}
