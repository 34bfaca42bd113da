//! The Jobs that a pass has to look at: a long rollout leaves thousands that only await their TTL.

use std::collections::HashMap;

use crate::facts::{JobFacts, JobPod, Jobs};

pub(super) struct OpenJobs<'a> {
    pub all: Vec<&'a JobFacts>,
    by_slot: HashMap<&'a str, Vec<&'a JobFacts>>,
    /// By node.
    live_pods: HashMap<&'a str, Vec<&'a JobPod>>,
}

impl<'a> OpenJobs<'a> {
    pub fn of(jobs: &'a Jobs) -> Self {
        let all: Vec<_> = jobs.iter().filter(|job| !is_retired(job)).collect();
        let mut by_slot: HashMap<_, Vec<_>> = HashMap::new();
        for (stamp, job) in all.iter().filter_map(|job| Some((job.stamp.as_ref()?, *job))) {
            by_slot.entry(&*stamp.slot).or_default().push(job);
        }
        let mut live_pods: HashMap<_, Vec<_>> = HashMap::new();
        for pod in jobs.live_pods() {
            live_pods.entry(&*pod.node).or_default().push(pod);
        }
        Self { all, by_slot, live_pods }
    }

    /// Those stamped with a slot's id.
    pub fn of_slot(&self, id: &str) -> Vec<&'a JobFacts> {
        self.by_slot.get(id).cloned().unwrap_or_default()
    }

    /// A pod of the Plan that has yet to end on the node, other than those of one Job.
    pub fn live_pod(&self, plan: &str, node: &str, but_of_job: Option<&str>) -> Option<&'a JobPod> {
        let mut pods = self.live_pods.get(node)?.iter().copied();
        pods.find(|pod| &*pod.plan == plan && Some(&*pod.job_uid) != but_of_job)
    }
}

/// Its outcome is recorded: usher sets no TTL before that.
pub(super) fn is_retired(job: &JobFacts) -> bool {
    job.is_finished() && job.has_ttl && job.stamp.is_some()
}
