//! The pod of a Job that upgrades a node.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Condition, Meta, Named, cause, or_default};
use crate::facts::{self, Exit, Hold, Signal, Text, clip_start};
use crate::plan::names;

const LAST_WORDS_BYTES: usize = 200;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct JobPod {
    pub metadata: Meta,
    spec: PodSpec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    node_name: Text,
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<ContainerSpec>,
    #[serde(deserialize_with = "or_default")]
    containers: Vec<ContainerSpec>,
    #[serde(deserialize_with = "or_default")]
    volumes: Vec<Named>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerSpec {
    name: Text,
    termination_message_policy: String,
}

impl PodSpec {
    pub fn has_init_container(&self, name: &str) -> bool {
        self.init_containers.iter().any(|container| *container.name == *name)
    }

    pub fn hold(&self) -> Option<Hold> {
        if self.has_init_container(names::WAIT_CONTAINER) {
            return Some(Hold::Shell);
        }
        self.volumes.iter().any(|volume| volume.name == names::START_VOLUME.0).then_some(Hold::Mount)
    }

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

impl Detail {
    /// Whether the kubelet refuses the container only for the mount of [`Hold::Mount`], which it sees to last of all.
    fn is_mount_hold(&self) -> bool {
        self.reason == "CreateContainerConfigError" && self.message.contains(names::START_VARIABLE)
    }

    /// Runtimes word this differently, and some report it as a wait. A shell exits with 127 for a missing command.
    fn is_missing_program(&self) -> bool {
        let cannot_run = matches!(&*self.reason, "StartError" | "ContainerCannotRun" | "CreateContainerError");
        self.exit_code == 127 || (cannot_run && self.message.contains("/bin/sh"))
    }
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

    fn state_of(&self, container: &str) -> Option<&State> {
        self.containers().find(|it| *it.name == *container).map(|it| &it.state)
    }

    fn is_held(&self) -> bool {
        self.state_of(names::WAIT_CONTAINER).is_some_and(|state| state.running.is_some())
            || self.state_of("upgrade").and_then(|state| state.waiting.as_ref()).is_some_and(Detail::is_mount_hold)
    }

    fn lacks_shell(&self) -> bool {
        let state = self.state_of(names::WAIT_CONTAINER);
        state.is_some_and(|state| state.waiting.iter().chain(&state.terminated).any(Detail::is_missing_program))
    }

    fn has_succeeded(&self, container: &str) -> bool {
        self.state_of(container).and_then(State::real_end).is_some_and(|end| end.exit_code == 0)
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
        let is_usual = |wait: &Detail| matches!(&*wait.reason, "" | "ContainerCreating" | "PodInitializing");
        let unusual = waits.find(|wait| !is_usual(wait) && !wait.is_mount_hold())?;
        Some(cause(&unusual.reason, &unusual.message))
    }

    fn exit(&self, spec: &PodSpec) -> Option<Exit> {
        self.containers().find_map(|container| {
            let is_taken_back = |code| *container.name == *names::WAIT_CONTAINER && code == names::TAKEN_BACK;
            let end = container.state.real_end().filter(|end| end.exit_code != 0 && !is_taken_back(end.exit_code))?;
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
        let mut upgrade = status.container_statuses.iter().filter(|it| matches!(&*it.name, "upgrade" | "reboot"));
        let signal = match metadata.annotations.get(names::START).map(|value| value.is_empty()) {
            Some(false) => Signal::Given,
            // Such a pod goes on waiting, and would never report that it has not started.
            Some(true) if spec.hold() == Some(Hold::Mount) => Signal::None,
            Some(true) => Signal::TakenBack,
            None => Signal::None,
        };
        Self {
            job_uid: job_uid.into_iter().flatten().next().cloned().unwrap_or_default(),
            plan,
            node,
            host: spec.node_name.clone(),
            created: metadata.creation_timestamp.unwrap_or_default(),
            hold: spec.hold(),
            prepares: spec.has_init_container("prepare") && !status.has_succeeded("prepare"),
            is_held: status.is_held(),
            lacks_shell: status.lacks_shell(),
            signal,
            upgrade_started: upgrade.any(Container::has_run),
            has_run: status.containers().any(Container::has_run),
            ended: matches!(&*status.phase, "Succeeded" | "Failed"),
            succeeded: status.phase == "Succeeded",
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
