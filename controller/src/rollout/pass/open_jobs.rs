//! The Jobs that a pass has to look at: a long rollout leaves thousands that only await their TTL.

use std::cell::OnceCell;
use std::collections::HashMap;

use crate::facts::{Facts, JobFacts, JobPod, Jobs, Stamp, Step};

pub(super) struct OpenJobs<'a> {
    pub all: Vec<&'a JobFacts>,
    by_slot: HashMap<&'a str, Vec<&'a JobFacts>>,
    /// By node.
    live_pods: HashMap<&'a str, Vec<&'a JobPod>>,
    guests: Vec<&'a JobPod>,
    jobs: &'a Jobs,
    /// Retired ones too, by slot, attempt and step. Most passes make no Job, and do without it.
    by_attempt: OnceCell<HashMap<(&'a str, u32, Step), &'a JobFacts>>,
}

impl<'a> OpenJobs<'a> {
    pub fn of(facts: &'a Facts) -> Self {
        let jobs = &facts.jobs;
        let all: Vec<_> = jobs.iter().filter(|job| !is_retired(job)).collect();
        let mut by_slot: HashMap<_, Vec<_>> = HashMap::new();
        for (stamp, job) in all.iter().filter_map(|job| Some((job.stamp.as_ref()?, *job))) {
            by_slot.entry(&*stamp.slot).or_default().push(job);
        }
        let mut live_pods: HashMap<_, Vec<&JobPod>> = HashMap::new();
        for pod in jobs.live_pods().filter(|pod| !facts.is_stranded(pod)) {
            live_pods.entry(&*pod.node).or_default().push(pod);
        }
        let guests =
            live_pods.values().flatten().copied().filter(|pod| !pod.host.is_empty() && pod.host != pod.node).collect();
        Self { all, by_slot, live_pods, guests, jobs, by_attempt: OnceCell::new() }
    }

    /// Those stamped with a slot's id.
    pub fn of_slot(&self, id: &str) -> Vec<&'a JobFacts> {
        self.by_slot.get(id).cloned().unwrap_or_default()
    }

    /// The Job, open or not, whose name a new one with this stamp might get.
    pub fn namesake(&self, stamp: &Stamp) -> Option<&'a JobFacts> {
        fn key(stamp: &Stamp) -> (&str, u32, Step) {
            (&stamp.slot, stamp.attempt, stamp.step)
        }
        let stamped = || self.jobs.iter().filter_map(|job| Some((key(job.stamp.as_ref()?), job))).collect();
        self.by_attempt.get_or_init(stamped).get(&key(stamp)).copied()
    }

    /// The pods that are on the node for the sake of another.
    pub fn guests_on(&self, node: &str) -> impl Iterator<Item = &'a JobPod> {
        self.guests.iter().copied().filter(move |pod| *pod.host == *node)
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
