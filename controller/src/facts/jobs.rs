//! The Jobs that carry this controller's label, and their pods.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{Exit, Hold, JobPod, Signal, Step, Target, Text, Timestamp};

/// What a Job is for. It is stored as JSON in an annotation of the Job and of its pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    pub plan: Text,
    pub node: Text,
    /// The slot's id.
    pub slot: Text,
    /// Counts all of the slot's attempts, for any target.
    pub attempt: u32,
    pub step: Step,
    pub target: Target,
    #[serde(rename = "recipe")]
    pub job_digest: Text,
    /// In this attempt, a reboot follows `upgrade`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reboots: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobFacts {
    pub name: Text,
    pub uid: Text,
    pub resource_version: Text,
    /// None on a Job of system-upgrade-controller that usher has not adopted.
    pub stamp: Option<Stamp>,
    /// From the stamp, or else from the Job's labels.
    pub plan: Text,
    pub node: Text,
    pub version: Text,
    pub hash: Text,
    pub state: JobState,
    pub created: Timestamp,
    /// When it was last resumed. Its deadline counts from then.
    pub began: Option<Timestamp>,
    pub deadline: Option<SignedDuration>,
    /// None on a Job that usher has adopted, or whose step disrupts nothing.
    pub hold: Option<Hold>,
    /// Whether it has a `cordon` or `drain` container, as those of system-upgrade-controller do.
    pub cordons: bool,
    pub has_ttl: bool,
    pub has_owner: bool,
    pub deleting: bool,
    /// How many pods its status reports as active.
    pub active: u32,
    /// How many pods its status accounts for: active, succeeded, failed and `uncountedTerminatedPods`.
    pub pods_counted: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobState {
    /// Suspended, or at parallelism 0.
    Suspended,
    Running,
    Succeeded {
        at: Timestamp,
    },
    /// `Failed`, or `FailureTarget` while its pods are still ending. The cause is the condition's reason and message.
    Failed {
        at: Timestamp,
        cause: Text,
    },
}

impl JobFacts {
    /// The deadline with which usher ends a Job. Unlike a deletion, that keeps its pods' logs.
    pub const ENDED: SignedDuration = SignedDuration::from_secs(1);

    pub fn is_finished(&self) -> bool {
        matches!(self.state, JobState::Succeeded { .. } | JobState::Failed { .. })
    }
}

/// Whether a Job's `upgrade` container has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Started {
    No,
    Yes,
    /// The Job has had pods that the controller has not seen, or one was signalled and has yet to report.
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Jobs {
    by_uid: BTreeMap<Text, JobFacts>,
    /// By their Job's UID.
    pods: BTreeMap<Text, Vec<JobPod>>,
}

impl Jobs {
    pub fn put(&mut self, job: JobFacts) -> bool {
        self.by_uid.insert(job.uid.clone(), job.clone()).is_none_or(|known| known != job)
    }

    pub fn remove(&mut self, uid: &str) -> bool {
        let removed = self.by_uid.remove(uid).is_some();
        self.drop_departed(uid);
        removed
    }

    pub fn put_pod(&mut self, mut pod: JobPod) -> bool {
        let pods = self.pods.entry(pod.job_uid.clone()).or_default();
        let Some(known) = pods.iter_mut().find(|known| known.uid == pod.uid) else {
            pods.push(pod);
            pods.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
            return true;
        };
        pod.upgrade_started |= known.upgrade_started;
        pod.has_run |= known.has_run;
        pod.trouble = pod.trouble.or_else(|| known.trouble.clone().filter(|_| pod.deleting));
        let changed = *known != pod;
        *known = pod;
        changed
    }

    /// Whether this change is a normal step of a healthy Job. Each node has about ten, so they can share a pass.
    pub fn is_routine(&self, job: &JobFacts) -> bool {
        let gist = |job: &JobFacts| (job.is_finished(), job.deleting, job.has_owner, job.stamp.is_some());
        // A slot may be waiting for nothing but its finished Job's TTL, with the next node behind it.
        !job.is_finished() && self.get(&job.uid).is_some_and(|known| gist(known) == gist(job))
    }

    pub fn is_routine_for_pod(&self, pod: &JobPod) -> bool {
        let needs_signal = pod.is_held && pod.signal == Signal::None;
        !pod.deleting && !needs_signal && self.get(&pod.job_uid).is_some_and(|job| !job.is_finished() && !job.deleting)
    }

    /// A pod was deleted, and this was its last state.
    pub fn remove_pod(&mut self, last: JobPod) -> bool {
        let job_uid = last.job_uid.clone();
        self.put_pod(JobPod { departed: true, deleting: true, ..last });
        self.drop_departed(&job_uid);
        true
    }

    /// After a relist, forgets the pods that vanished unobserved. Whether they ran then counts as unknown.
    pub fn retain_pods(&mut self, listed: impl Fn(&JobPod) -> bool) {
        self.pods.values_mut().for_each(|pods| pods.retain(|pod| pod.departed || listed(pod)));
        self.pods.retain(|_, pods| !pods.is_empty());
    }

    pub fn get(&self, uid: &str) -> Option<&JobFacts> {
        self.by_uid.get(uid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &JobFacts> {
        self.by_uid.values()
    }

    /// A Job's pods, oldest first, including deleted ones.
    pub fn pods_of(&self, job_uid: &str) -> &[JobPod] {
        self.pods.get(job_uid).map_or(&[], Vec::as_slice)
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &JobPod> {
        self.pods.values().flatten().filter(|pod| pod.is_live())
    }

    pub fn started(&self, job: &JobFacts) -> Started {
        let pods = self.pods_of(&job.uid);
        if pods.iter().any(|pod| pod.upgrade_started) {
            Started::Yes
        } else if job.pods_counted as usize > pods.len() || pods.iter().any(JobPod::may_be_starting) {
            Started::Unknown
        } else {
            Started::No
        }
    }

    /// The Job's pod that waits for its signal, or has been given it and has yet to move on.
    pub fn held_pod(&self, job: &JobFacts) -> Option<&JobPod> {
        self.pods_of(&job.uid).iter().find(|pod| pod.awaits_signal())
    }

    /// Whether the Job is over, and each of its pods is known to have run nothing.
    pub fn has_run_nothing(&self, job: &JobFacts) -> bool {
        let pods = self.pods_of(&job.uid);
        let is_over = |pod: &JobPod| pod.ended || (pod.deleting && pod.host.is_empty());
        job.is_finished()
            && job.pods_counted as usize <= pods.len()
            && pods.iter().all(|pod| is_over(pod) && !pod.has_run)
    }

    pub fn lacks_shell(&self, job: &JobFacts) -> bool {
        self.pods_of(&job.uid).iter().any(|pod| pod.lacks_shell)
    }

    /// How the Job's last failed pod ended.
    pub fn last_exit(&self, job: &JobFacts) -> Option<&Exit> {
        self.pods_of(&job.uid).iter().rev().find_map(|pod| pod.exit.as_ref())
    }

    /// Whether ending the Job now would cut nothing short, and throw no success away.
    pub fn is_between_pods(&self, job: &JobFacts) -> bool {
        let pods = self.pods_of(&job.uid);
        let has_unseen_pod = job.active as usize > pods.iter().filter(|pod| pod.is_live()).count();
        // Kubernetes counts a pod that is being deleted as failed, however it ends.
        !has_unseen_pod && !pods.iter().any(|pod| pod.may_be_upgrading() || (pod.succeeded && !pod.deleting))
    }

    fn drop_departed(&mut self, job_uid: &str) {
        if self.by_uid.contains_key(job_uid) {
            return;
        }
        if let Some(pods) = self.pods.get_mut(job_uid) {
            pods.retain(|pod| !pod.departed);
            if pods.is_empty() {
                self.pods.remove(job_uid);
            }
        }
    }
}
