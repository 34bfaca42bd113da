//! A Plan's spec. Which fields are left out when empty is part of the hash: see `go_view`.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, LocalObjectReference, SecurityContext, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};

use super::names::label_safe;
use super::{BadDuration, ProbeSpec, RebootSpec, RunsOn, Schedule, Window, parse_duration};

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlanSpec {
    #[serde(skip_serializing_if = "is_default")]
    pub concurrency: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_active_deadline_secs: Option<i64>,
    /// Absent selects no node; empty selects all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub service_account_name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub channel: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "is_default")]
    pub exclusive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prepare: Option<ContainerSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<ProbeSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<ContainerSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<ContainerSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reboot: Option<RebootSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<ContainerSpec>,
    #[serde(skip_serializing_if = "is_default")]
    pub cordon: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<DrainSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<LocalObjectReference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub post_complete_delay: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub priority_class_name: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub post_complete_labels: BTreeMap<String, String>,
}

impl PlanSpec {
    /// The Plan that `prepare` waits for, as the agent Plans of k3s and RKE2 wait for their servers.
    pub fn prerequisite(&self, own_name: &str) -> Option<&str> {
        let ContainerSpec { image, command, args, .. } = self.prepare.as_ref()?;
        super::upgrade_image::awaited_plan(image, command, args).filter(|name| *name != own_name)
    }

    /// Whether the node is cordoned before `upgrade` runs.
    pub fn cordons(&self) -> bool {
        self.cordon || self.drain.is_some() || self.reboot.is_some()
    }

    /// Whether `prepare` is an init container of `upgrade`, as it is when nothing comes between them.
    pub fn prepares_in_its_pod(&self) -> bool {
        let has_step_between = self.cordons() || self.probe.is_some() || self.before.is_some();
        self.prepare.is_some() && !has_step_between && !self.has_cluster_step()
    }

    pub fn has_cluster_step(&self) -> bool {
        self.containers().any(|(step, _)| self.runs_on(step) == RunsOn::Cluster)
    }

    /// The labels that a finished node gets. Every value is legal, whatever the version.
    pub fn post_complete_labels_for(&self, version: &str, hash: &str) -> BTreeMap<String, String> {
        self.post_complete_labels
            .iter()
            .map(|(key, value)| (key.clone(), label_safe(&expand(value, version, hash))))
            .collect()
    }

    /// The names of the Secrets that enter the hash, in the order in which they do.
    pub fn hashed_secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().filter(|secret| !secret.ignore_updates).map(|secret| secret.name.as_str())
    }

    /// The containers that are set, by their names in the pod, in the order in which they run.
    pub fn containers(&self) -> impl Iterator<Item = (&'static str, &ContainerSpec)> {
        let all = [
            ("prepare", self.prepare.as_ref()),
            ("probe", self.probe.as_ref().and_then(ProbeSpec::container)),
            ("before", self.before.as_ref()),
            ("upgrade", self.upgrade.as_ref()),
            ("after", self.after.as_ref()),
        ];
        all.into_iter().filter_map(|(name, container)| Some((name, container?)))
    }

    /// Where the step of this name runs. `reboot` and a probe for a file are always on the node.
    pub fn runs_on(&self, step: &str) -> RunsOn {
        let written = self.containers().find(|(name, _)| *name == step).and_then(|(_, container)| container.runs_on);
        written.unwrap_or(if matches!(step, "before" | "after") { RunsOn::Cluster } else { RunsOn::Node })
    }

    /// The first field whose step runs in usher's own image.
    pub fn needs_own_image(&self) -> Option<&'static str> {
        let probes_a_file = self.probe.as_ref().is_some_and(|probe| probe.file.is_some());
        probes_a_file.then_some("spec.probe.file").or(self.reboot.as_ref().map(|_| "spec.reboot"))
    }
}

/// Fills in a label's value. A `$` that remains is never legal there, so escapes need no rule.
pub(super) fn expand(value: &str, version: &str, hash: &str) -> String {
    value.replace("$(LATEST_HASH)", hash).replace("$(LATEST_VERSION)", version)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerSpec {
    pub image: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub envs: Vec<EnvVar>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env_from: Vec<EnvFromSource>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<VolumeSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<SecurityContext>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_on: Option<RunsOn>,
}

/// A path on the host, mounted into a container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct VolumeSpec {
    pub name: String,
    pub source: String,
    pub destination: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretSpec {
    pub name: String,
    pub path: String,
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_updates: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_mode: Option<i32>,
}

impl SecretSpec {
    /// Where containers find the Secret. An empty or relative `path` is under the secrets folder.
    pub fn mount_path(&self) -> String {
        if self.path.starts_with('/') {
            return self.path.clone();
        }
        let relative = if self.path.is_empty() { &self.name } else { &self.path };
        let mut parts = vec!["run", "system-upgrade", "secrets"];
        for part in relative.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        format!("/{}", parts.join("/"))
    }
}

/// The options of `kubectl drain`, and usher's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DrainSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<DrainTimeout>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_local_data: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_emptydir_data: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignore_daemon_sets: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub force: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub disable_eviction: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub skip_wait_for_delete_timeout: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclude_from_load_balancers: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub avoid_pending: bool,
}

impl DrainSpec {
    /// How long the node is out of load balancers before the first eviction; `None` if it stays in them.
    pub fn load_balancer_delay(&self) -> Option<SignedDuration> {
        parse_duration(self.exclude_from_load_balancers.as_ref()?).ok()
    }

    /// How long the drain may take; `None` when absent or zero.
    pub fn timeout(&self) -> Option<SignedDuration> {
        let timeout = self.timeout.as_ref()?.duration().ok()?;
        timeout.is_positive().then_some(timeout)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum DrainTimeout {
    Nanoseconds(i64),
    Text(String),
}

impl DrainTimeout {
    pub fn duration(&self) -> Result<SignedDuration, BadDuration> {
        match self {
            Self::Nanoseconds(count) => Ok(SignedDuration::from_nanos(*count)),
            Self::Text(text) => parse_duration(text),
        }
    }
}
