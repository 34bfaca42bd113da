//! A Job.

use jiff::SignedDuration;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::job_pod::PodSpec;
use super::{Condition, Meta, cause, or_default};
use crate::facts::{JobFacts, JobState, Timestamp};
use crate::plan::names;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Job {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: bool,
    parallelism: Option<i32>,
    active_deadline_seconds: Option<i64>,
    ttl_seconds_after_finished: Option<i32>,
    template: Template,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: PodSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    start_time: Option<Timestamp>,
    active: u32,
    succeeded: u32,
    failed: u32,
    #[serde(deserialize_with = "or_default")]
    uncounted_terminated_pods: Uncounted,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Uncounted {
    succeeded: Vec<IgnoredAny>,
    failed: Vec<IgnoredAny>,
}

impl Job {
    fn state(&self) -> JobState {
        let holding = |kind| self.status.conditions.iter().find(|condition| condition.holds(kind));
        let at = |condition: &Condition| condition.last_transition_time.or(self.metadata.creation_timestamp);
        // `Complete` waits for the pods that are being deleted, which on a dead node is for ever.
        if let Some(complete) = holding("SuccessCriteriaMet").or_else(|| holding("Complete")) {
            JobState::Succeeded { at: at(complete).unwrap_or_default() }
        } else if let Some(failed) = holding("FailureTarget").or_else(|| holding("Failed")) {
            JobState::Failed { at: at(failed).unwrap_or_default(), cause: cause(&failed.reason, &failed.message) }
        } else if self.spec.suspend || self.spec.parallelism == Some(0) {
            JobState::Suspended
        } else {
            JobState::Running
        }
    }
}

impl From<Job> for JobFacts {
    fn from(job: Job) -> Self {
        let state = job.state();
        let Job { metadata, spec, status } = job;
        let stamp = metadata.stamp();
        let (plan, node) = metadata.plan_and_node(stamp.as_ref());
        let (version, hash) = match &stamp {
            Some(stamp) => (stamp.target.version.clone(), stamp.target.hash.clone()),
            None => (metadata.label(names::VERSION_LABEL), metadata.label(&names::done_label(&plan))),
        };
        let uncounted = status.uncounted_terminated_pods;
        let uncounted = (uncounted.succeeded.len() + uncounted.failed.len()) as u32;
        Self {
            stamp,
            plan,
            node,
            version,
            hash,
            state,
            created: metadata.creation_timestamp.unwrap_or_default(),
            began: status.start_time,
            deadline: spec.active_deadline_seconds.map(SignedDuration::from_secs),
            hold: spec.template.spec.hold(),
            cordons: ["cordon", "drain"].into_iter().any(|name| spec.template.spec.has_init_container(name)),
            has_ttl: spec.ttl_seconds_after_finished.is_some(),
            has_owner: !metadata.owner_references.is_empty(),
            deleting: metadata.deletion_timestamp.is_some(),
            active: status.active,
            pods_counted: [status.active, status.succeeded, status.failed]
                .into_iter()
                .fold(uncounted, u32::saturating_add),
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
        }
    }
}
