//! The pod of a Job that upgrades a node.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Condition, Meta, cause, or_default};
use crate::facts::{self, Exit, Text, clip_start};

const LAST_WORDS_BYTES: usize = 200;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct JobPod {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<ContainerSpec>,
    #[serde(deserialize_with = "or_default")]
    containers: Vec<ContainerSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerSpec {
    name: Text,
    termination_message_policy: String,
}

impl Spec {
    /// Whether the kubelet may have taken the container's termination message from its log, which can hold Secrets.
    /// usher asks for no such thing, but an adopted Job or a mutating webhook may.
    fn may_quote_log(&self, container: &str) -> bool {
        let mut all = self.init_containers.iter().chain(&self.containers);
        all.any(|it| *it.name == *container && it.termination_message_policy == "FallbackToLogsOnError")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    reason: String,
    message: String,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    init_container_statuses: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    container_statuses: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Text,
    #[serde(rename = "containerID")]
    id: Option<IgnoredAny>,
    state: State,
    last_state: State,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Detail>,
    running: Option<IgnoredAny>,
    terminated: Option<Detail>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    reason: String,
    message: String,
    exit_code: i32,
}

impl State {
    /// The container's termination, unless the kubelet made it up. When a pod ends, the kubelet reports containers that
    /// it never created as terminated, with a message that differs from that for a lost container.
    fn real_end(&self) -> Option<&Detail> {
        let real = |end: &&Detail| end.reason != "ContainerStatusUnknown" || end.message.contains("used to be Running");
        self.terminated.as_ref().filter(real)
    }

    fn has_run(&self) -> bool {
        self.running.is_some() || self.real_end().is_some()
    }
}

impl Container {
    /// Whether the container ever ran. One that was lost while running also gets a made-up termination, but has an ID.
    fn has_run(&self) -> bool {
        self.state.has_run() || self.last_state.has_run() || (self.state.terminated.is_some() && self.id.is_some())
    }
}

impl Status {
    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    fn trouble(&self) -> Option<Text> {
        if !self.reason.is_empty() {
            return Some(cause(&self.reason, &self.message));
        }
        let unscheduled = self.conditions.iter().find(|it| &*it.kind == "PodScheduled" && &*it.status == "False");
        if let Some(condition) = unscheduled {
            return Some(cause(&condition.reason, &condition.message));
        }
        let mut waits = self.containers().filter_map(|container| container.state.waiting.as_ref());
        let unusual = waits.find(|wait| !matches!(&*wait.reason, "" | "ContainerCreating" | "PodInitializing"))?;
        Some(cause(&unusual.reason, &unusual.message))
    }

    fn exit(&self, spec: &Spec) -> Option<Exit> {
        self.containers().find_map(|container| {
            let end = container.state.real_end().filter(|end| end.exit_code != 0)?;
            let message = if spec.may_quote_log(&container.name) { "" } else { &end.message };
            let words = if message.trim().is_empty() && end.reason != "Error" { &end.reason } else { message };
            Some(Exit {
                container: container.name.clone(),
                code: end.exit_code,
                last_words: clip_start(words, LAST_WORDS_BYTES).into(),
            })
        })
    }
}

impl From<JobPod> for facts::JobPod {
    fn from(JobPod { metadata, spec, status }: JobPod) -> Self {
        let (plan, node) = metadata.plan_and_node(metadata.stamp().as_ref());
        // Kubernetes before 1.27 has only the label without a prefix.
        let job_uid = ["batch.kubernetes.io/controller-uid", "controller-uid"].map(|key| metadata.labels.get(key));
        let mut upgrade = status.container_statuses.iter().filter(|container| &*container.name == "upgrade");
        Self {
            job_uid: job_uid.into_iter().flatten().next().cloned().unwrap_or_default(),
            plan,
            node,
            created: metadata.creation_timestamp.unwrap_or_default(),
            upgrade_started: upgrade.any(Container::has_run),
            ended: matches!(&*status.phase, "Succeeded" | "Failed"),
            deleting: metadata.deletion_timestamp.is_some(),
            departed: false,
            trouble: status.trouble(),
            exit: status.exit(&spec),
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
        }
    }
}
