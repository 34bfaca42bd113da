//! The pods on a node that holds a slot.

use super::{Pairs, Resources, Text, Timestamp, WorkloadRef};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodFacts {
    pub namespace: Text,
    pub name: Text,
    pub uid: Text,
    pub labels: Pairs,
    /// The owner reference that has `controller: true`.
    pub owner: Option<Owner>,
    pub mirror: bool,
    /// Its phase is Succeeded or Failed.
    pub finished: bool,
    pub has_empty_dir: bool,
    /// It tolerates a cordon, or was made for its node and never scheduled.
    pub passes_cordon: bool,
    pub priority: i32,
    /// What the scheduler sets aside for it, with one of `pods`.
    pub requests: Resources,
    /// Its PersistentVolumeClaims, each as `namespace/name`.
    pub claims: Vec<Text>,
    /// Its `deletionTimestamp`.
    pub deleted_at: Option<Timestamp>,
}

/// A pod whose disruption budget allows no disruption now.
#[derive(Clone, Debug, PartialEq)]
pub struct ProtectedPod {
    pub node: Text,
    pub pod: PodFacts,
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
        // Track the Deployment and not its ReplicaSet, which is scaled to zero when the Deployment is updated.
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

#[cfg(test)]
mod tests {
    use super::*;

    fn workload_of(api_version: &str, kind: &str, name: &str) -> Option<String> {
        let owner = Owner { api_version: api_version.into(), kind: kind.into(), name: name.into() };
        let labels = [("pod-template-hash", "5d8f")].into_iter().collect();
        let pod = PodFacts { namespace: "shop".into(), labels, owner: Some(owner), ..PodFacts::default() };
        pod.workload().map(|workload| workload.to_string())
    }

    #[test]
    fn a_deployments_pod_belongs_to_the_deployment_and_a_jobs_pod_to_nothing() {
        assert_eq!(workload_of("apps/v1", "ReplicaSet", "my-web-5d8f").unwrap(), "Deployment shop/my-web");
        assert_eq!(workload_of("apps/v1", "ReplicaSet", "web").unwrap(), "ReplicaSet shop/web");
        assert_eq!(workload_of("apps/v1", "StatefulSet", "db-5d8f").unwrap(), "StatefulSet shop/db-5d8f");
        assert_eq!(workload_of("batch/v1", "Job", "backup"), None);
    }
}
