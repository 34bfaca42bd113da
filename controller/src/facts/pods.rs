//! The pods on a node that holds a slot.

use super::{Pairs, Text, Timestamp, WorkloadRef};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodFacts {
    pub namespace: Text,
    pub name: Text,
    pub uid: Text,
    pub labels: Pairs,
    /// Its controller.
    pub owner: Option<Owner>,
    pub mirror: bool,
    /// Its phase is Succeeded or Failed.
    pub finished: bool,
    pub has_empty_dir: bool,
    /// Its `deletionTimestamp`.
    pub deleted_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
}

impl PodFacts {
    /// The workload that is meant to keep this pod, or one like it, running.
    pub fn workload(&self) -> Option<WorkloadRef> {
        let owner = self.owner.as_ref().filter(|_| !self.finished && !self.mirror)?;
        if matches!((&*owner.api_version, &*owner.kind), ("batch/v1", "Job") | ("v1", "Node")) {
            return None;
        }
        // A Deployment is followed, not its ReplicaSet, which a rollout of its own would empty.
        let hash = self.labels.get("pod-template-hash").filter(|_| &*owner.kind == "ReplicaSet");
        let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
        Some(WorkloadRef {
            api_version: owner.api_version.clone(),
            kind: deployment.map_or(owner.kind.clone(), |_| "Deployment".into()),
            namespace: self.namespace.clone(),
            name: deployment.map_or(owner.name.clone(), Text::from),
        })
    }
}
