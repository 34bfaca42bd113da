//! What a pass asks its driver to do to the cluster.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use crate::facts::{JobFacts, JobPod, Mark, Stamp, Subject, Taint, Text};
use crate::job::{self, Order};

#[derive(Clone, Debug)]
pub enum Action {
    PatchNode(NodePatch),
    /// Creates the Job, suspended. That it exists already is no error.
    CreateJob(Box<Order>),
    /// Finds out, in a dry run, why a Job makes no pod. The answer goes into
    /// `Facts::trials` or `Facts::refusals`.
    TryPod(Box<Order>),
    /// On condition of the UID.
    ResumeJob(ObjectRef),
    /// Sets or lifts the Job's deadline. On condition of the resource version.
    SetDeadline(ObjectRef, Option<SignedDuration>),
    /// Lets the pod's `upgrade` start. On condition of the resource version, as is the next.
    SignalPod {
        pod: ObjectRef,
        /// For a reboot, the boot that it is to end.
        boot_id: Option<Text>,
    },
    /// Keeps it from starting, unless it already has.
    TakeSignalBack(ObjectRef),
    /// Adds the stamp, and strips the TTL and the owner references. On condition of the resource version.
    AdoptJob(ObjectRef, Box<Stamp>),
    /// Sets the TTL. On condition of the UID.
    ExpireJob(ObjectRef, SignedDuration),
    /// In the foreground, on condition of the resource version.
    DeleteJob(ObjectRef),
    /// Deletes a Job's pod that has not started. On condition of the resource version, which proves that.
    DeleteJobPod(ObjectRef),
    Evict(Eviction),
}

/// An object in the controller's namespace, as the pass saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectRef {
    pub name: Text,
    pub uid: Text,
    pub resource_version: Text,
}

/// One write, on condition of the resource version.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePatch {
    pub name: Text,
    pub resource_version: Text,
    /// None removes, as in the next.
    pub labels: BTreeMap<String, Option<String>>,
    pub annotations: BTreeMap<String, Option<String>>,
    pub unschedulable: Option<bool>,
    /// All that the node is to have.
    pub taints: Option<Vec<Taint>>,
}

/// On condition of the UID.
#[derive(Clone, Debug, PartialEq)]
pub struct Eviction {
    pub namespace: Text,
    pub name: Text,
    pub uid: Text,
    pub grace_seconds: Option<u32>,
    /// `disableEviction`: delete the pod, whatever disruption budgets say.
    pub delete: bool,
}

impl Action {
    /// Under which key a refusal of this action is kept.
    pub fn subject(&self) -> Subject {
        match self {
            Self::PatchNode(patch) => Subject::Node(patch.name.clone()),
            Self::CreateJob(order) => Subject::Job(job::name(&order.stamp).into()),
            Self::TryPod(order) => Subject::Trial(job::name(&order.stamp).into()),
            Self::ResumeJob(job)
            | Self::SetDeadline(job, _)
            | Self::AdoptJob(job, _)
            | Self::ExpireJob(job, _)
            | Self::DeleteJob(job) => Subject::Job(job.name.clone()),
            Self::SignalPod { pod, .. } | Self::TakeSignalBack(pod) => Subject::Pod(pod.uid.clone()),
            Self::DeleteJobPod(ObjectRef { uid, .. }) | Self::Evict(Eviction { uid, .. }) => Subject::Pod(uid.clone()),
        }
    }

    /// What it does, to follow the word "cannot".
    pub fn describe(&self) -> String {
        match self {
            Self::PatchNode(patch) => format!("update node {}", patch.name),
            Self::CreateJob(_) => "create its Job".to_owned(),
            Self::TryPod(_) => "run its Job's pod".to_owned(),
            Self::ResumeJob(job) => format!("start Job {}", job.name),
            Self::SetDeadline(job, _) => format!("set the deadline of Job {}", job.name),
            Self::SignalPod { pod, .. } | Self::TakeSignalBack(pod) => format!("annotate pod {}", pod.name),
            Self::AdoptJob(job, _) => format!("adopt Job {}", job.name),
            Self::ExpireJob(job, _) => format!("set the TTL of Job {}", job.name),
            Self::DeleteJob(job) => format!("delete Job {}", job.name),
            Self::DeleteJobPod(pod) => format!("delete pod {}", pod.name),
            Self::Evict(pod) => format!("evict pod {}/{}", pod.namespace, pod.name),
        }
    }
}

impl NodePatch {
    pub(super) fn put_mark(&mut self, key: &str, mark: &Mark) {
        let json = serde_json::to_string(mark).expect("a mark has only text keys");
        self.annotations.insert(key.to_owned(), Some(json));
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty() && self.unschedulable.is_none() && self.taints.is_none()
    }
}

impl From<&JobFacts> for ObjectRef {
    fn from(job: &JobFacts) -> Self {
        Self { name: job.name.clone(), uid: job.uid.clone(), resource_version: job.resource_version.clone() }
    }
}

impl From<&JobPod> for ObjectRef {
    fn from(pod: &JobPod) -> Self {
        Self { name: pod.name.clone(), uid: pod.uid.clone(), resource_version: pod.resource_version.clone() }
    }
}
