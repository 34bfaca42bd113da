//! A Deployment, StatefulSet, ReplicaSet, ReplicationController or DaemonSet.

use serde::Deserialize;

use super::Meta;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    ready_replicas: u32,
    number_ready: u32,
    desired_number_scheduled: u32,
}

impl Workload {
    pub fn ready(&self) -> u32 {
        self.status.ready_replicas.max(self.status.number_ready)
    }

    pub fn desired(&self) -> u32 {
        match self.metadata.deletion_timestamp {
            Some(_) => 0,
            None => self.spec.replicas.unwrap_or(self.status.desired_number_scheduled),
        }
    }
}
