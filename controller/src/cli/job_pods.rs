//! The pods of a Plan's Jobs and the containers that have run in them, read with the user's own rights.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use serde::Serialize;

use crate::cluster::{ApiError, Collection, Home, Kind};
use crate::facts::{Timestamp, clip};
use crate::plan::names::{self, CHECK_CONTAINER, WAIT_CONTAINER, label_safe};

const UPGRADE_CONTAINER: &str = "upgrade";

/// A container that has started.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub pod: String,
    pub container: String,
    pub version: String,
    pub started: Timestamp,
    /// None while it runs.
    pub exit_code: Option<i32>,
    /// What it wrote to its termination file.
    pub message: Option<String>,
}

/// Oldest first.
pub struct JobPods(pub Vec<Pod>);

/// A Plan's Jobs for one node.
pub async fn jobs(home: &Home, plan: &str, node: &str) -> Result<Vec<Job>, ApiError> {
    let mut all = Vec::new();
    for key in [names::PLAN_LABEL, names::STEP_PLAN_LABEL] {
        all.extend(home.api.list(&home.own(Kind::JOBS).labelled(selector(key, plan, Some(node)))).await?);
    }
    Ok(all)
}

fn selector(plan_key: &str, plan: &str, node: Option<&str>) -> String {
    let on_node = node.map(|node| format!(",{}={}", names::NODE_LABEL, label_safe(node))).unwrap_or_default();
    format!("{plan_key}={}{on_node}", label_safe(plan))
}

impl JobPods {
    pub async fn read(home: &Home, plan: &str, node: Option<&str>) -> Result<Self, ApiError> {
        Self::list(home, &home.own(Kind::PODS).labelled(selector(names::PLAN_LABEL, plan, node))).await
    }

    pub async fn list(home: &Home, collection: &Collection) -> Result<Self, ApiError> {
        let mut pods: Vec<Pod> = home.api.list(collection).await?;
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp.clone());
        Ok(Self(pods))
    }

    /// Oldest first. A pod that only waits, or never got to start, has none.
    pub fn runs(&self, container: Option<&str>) -> Vec<Run> {
        let is_wanted =
            |name: &str| container.map_or(![WAIT_CONTAINER, CHECK_CONTAINER].contains(&name), |wanted| name == wanted);
        let of_pod = |pod| containers(pod).filter(|it| is_wanted(&it.name)).filter_map(move |it| Run::of(pod, it));
        self.0.iter().flat_map(of_pod).collect()
    }

    /// The pod whose `upgrade` is reported as running for the node.
    pub fn upgrading(&self, node: &str) -> Option<String> {
        let is_live = |pod: &&Pod| {
            pod.metadata.labels.as_ref().and_then(|labels| labels.get(names::NODE_LABEL)) == Some(&label_safe(node))
                && !matches!(pod.status.as_ref().and_then(|it| it.phase.as_deref()), Some("Failed" | "Succeeded"))
        };
        let runs =
            |it: &ContainerStatus| it.name == UPGRADE_CONTAINER && it.state.iter().any(|it| it.running.is_some());
        self.0.iter().filter(is_live).find(|pod| containers(pod).any(runs))?.metadata.name.clone()
    }

    /// Why the newest pod has run nothing, such as `ImagePullBackOff`.
    pub fn why_none_ran(&self) -> Option<String> {
        let pod = self.0.last()?;
        let status = pod.status.clone().unwrap_or_default();
        let states = || containers(pod).filter_map(|it| it.state.as_ref());
        let waiting = states().filter_map(|state| state.waiting.as_ref()?.reason.clone());
        let cause = (status.message.or(status.reason))
            .or_else(|| waiting.into_iter().find(|reason| reason != "PodInitializing"))
            .or_else(|| {
                states().any(|it| it.running.is_some()).then(|| "it waits for usher to let it start".to_owned())
            })
            .or_else(|| status.conditions?.into_iter().find(|it| it.type_ == "PodScheduled")?.message)
            .or(status.phase);
        Some(format!(
            "its pod {} has run nothing: {}",
            pod.metadata.name.as_ref()?,
            clip(&cause.unwrap_or_default(), 400)
        ))
    }
}

impl Run {
    fn of(pod: &Pod, container: &ContainerStatus) -> Option<Self> {
        let state = container.state.as_ref()?;
        let ended = state.terminated.as_ref();
        let started = state.running.as_ref().map_or_else(|| ended?.started_at.clone(), |it| it.started_at.clone())?;
        Some(Self {
            pod: pod.metadata.name.clone()?,
            container: container.name.clone(),
            version: pod.metadata.labels.as_ref()?.get(names::VERSION_LABEL).cloned().unwrap_or_default(),
            started: started.0,
            exit_code: ended.map(|it| it.exit_code),
            message: ended.and_then(|it| it.message.as_deref()).map(|message| clip(message, 400)),
        })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.pod == other.pod && self.container == other.container
    }

    pub fn state(&self) -> String {
        self.exit_code.map_or_else(|| "running".to_owned(), |code| format!("exit code {code}"))
    }
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|it| it.init_container_statuses.iter().chain(&it.container_statuses)).flatten()
}
