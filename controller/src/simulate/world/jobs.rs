//! The Job controller, with the TTL controller and the garbage collector.

use std::sync::Arc;

use jiff::SignedDuration;

use super::{Actor, Happening, Notice, World};
use crate::facts::{JobFacts, JobPod, JobState, Spec, Stamp, Step, Text};
use crate::job::{self, Order};
use crate::plan::with_tag;
use crate::simulate::agenda::{MINUTE, Millis, SECOND};

pub struct Job {
    /// As the API server has it.
    pub facts: JobFacts,
    pub spec: Arc<Spec>,
    /// One of its pods has started `upgrade`.
    pub has_run: bool,
    pub(super) has_rebooted: bool,
    pub(super) pods: Vec<Text>,
    began: Option<Millis>,
    /// When it succeeded, or failed with no pod left running.
    finished: Option<Millis>,
    ttl: Option<Millis>,
    succeeded: u32,
    failed: u32,
    next_pod_at: Millis,
    awaits_pod: bool,
    timer: Option<Millis>,
}

pub(super) enum JobEvent {
    Sync,
    Timer,
    /// A separate event from the sync, because a real pod exists before the Job's status counts it.
    CreatePod,
}

impl Job {
    /// Its containers in the order in which they run.
    pub(super) fn containers(&self) -> Vec<Step> {
        let prepare = (self.step() == Step::Upgrade && self.spec.prepares_in_its_pod()).then_some(Step::Prepare);
        prepare.into_iter().chain([self.step()]).collect()
    }

    pub fn step(&self) -> Step {
        self.facts.stamp.as_ref().map_or(Step::Upgrade, |stamp| stamp.step)
    }

    pub(super) fn image(&self, step: Step) -> Text {
        let own = self.spec.containers().find(|(name, _)| *name == step.name());
        own.map_or("usher".into(), |(_, own)| with_tag(&own.image, &self.facts.version).into())
    }
}

impl World {
    /// Adds a Job that was there before the simulation began. What its pods have yet to do, they begin afresh.
    pub fn add_job(&mut self, facts: JobFacts, spec: Arc<Spec>, pods: &[JobPod]) {
        let deadline = self.settings.deadline_of(&spec, facts.stamp.as_ref().map_or(Step::Upgrade, |stamp| stamp.step));
        let facts = JobFacts { began: None, deadline, ..facts };
        let uid = facts.uid.clone();
        let job = Job {
            has_run: pods.iter().any(|pod| pod.upgrade_started),
            has_rebooted: false,
            pods: Vec::new(),
            began: None,
            finished: facts.is_finished().then_some(self.now),
            ttl: facts.has_ttl.then(|| self.settings.ttl().as_millis() as Millis),
            succeeded: 0,
            failed: facts.pods_counted.saturating_sub(facts.active),
            next_pod_at: 0,
            awaits_pod: false,
            timer: None,
            facts,
            spec,
        };
        self.job_names.insert(job.facts.name.clone());
        self.jobs.insert(uid.clone(), job);
        pods.iter().filter(|pod| !pod.departed).for_each(|pod| self.add_pod(pod.clone()));
        self.job_changed(&uid);
    }

    /// In the foreground: the Job stays until its pods are gone.
    pub fn delete_job(&mut self, by: Actor, uid: &Text) {
        let Some(job) = self.jobs.get_mut(uid).filter(|job| !job.facts.deleting) else { return };
        job.facts.deleting = true;
        self.happenings.push(Happening::JobDeleted(by, uid.clone()));
        self.job_changed(uid);
    }

    pub(super) fn delete_owned_jobs(&mut self, plan: &str) {
        let owned = self.jobs.values().filter(|job| job.facts.has_owner && &*job.facts.plan == plan);
        for uid in Vec::from_iter(owned.map(|job| job.facts.uid.clone())) {
            self.delete_job(Actor::Kubernetes, &uid);
        }
    }

    pub(super) fn create_job(&mut self, by: Actor, order: &Order) {
        let name = Text::from(job::name(&order.stamp));
        if self.job_names.contains(&name) {
            return;
        }
        let Stamp { plan, node, target, .. } = order.stamp.clone();
        let facts = JobFacts {
            name,
            uid: self.next_uid(),
            resource_version: Text::default(),
            stamp: Some(order.stamp.clone()),
            plan,
            node,
            version: target.version,
            hash: target.hash,
            state: JobState::Suspended,
            created: self.stamp(),
            began: None,
            deadline: None,
            hold: order.hold(),
            cordons: false,
            has_ttl: false,
            has_owner: false,
            deleting: false,
            active: 0,
            pods_counted: 0,
        };
        self.happenings.push(Happening::JobCreated(by, facts.uid.clone()));
        self.add_job(facts, order.spec.clone(), &[]);
    }

    pub fn resume_job(&mut self, by: Actor, uid: &Text) {
        let Some(job) = self.jobs.get_mut(uid).filter(|job| job.facts.state == JobState::Suspended) else { return };
        job.facts.state = JobState::Running;
        self.happenings.push(Happening::JobResumed(by, uid.clone()));
        self.job_changed(uid);
    }

    pub(super) fn set_deadline(&mut self, by: Actor, uid: &Text, deadline: Option<SignedDuration>) {
        let Some(job) = self.jobs.get_mut(uid) else { return };
        job.facts.deadline = deadline;
        self.happenings.extend((deadline == Some(JobFacts::ENDED)).then(|| Happening::JobEnded(by, uid.clone())));
        self.job_changed(uid);
    }

    pub(super) fn adopt_job(&mut self, uid: &Text, stamp: &Stamp) {
        let Some(job) = self.jobs.get_mut(uid) else { return };
        (job.facts.stamp, job.facts.has_owner) = (Some(stamp.clone()), false);
        (job.ttl, job.facts.has_ttl) = (None, false);
        self.job_changed(uid);
    }

    pub(super) fn expire_job(&mut self, by: Actor, uid: &Text, ttl: Millis) {
        let Some(job) = self.jobs.get_mut(uid).filter(|job| job.ttl != Some(ttl)) else { return };
        (job.ttl, job.facts.has_ttl) = (Some(ttl), true);
        self.happenings.push(Happening::JobExpiring(by, uid.clone()));
        self.job_changed(uid);
    }

    pub(super) fn on_job(&mut self, uid: &Text, event: JobEvent) {
        let Some(job) = self.jobs.get_mut(uid) else { return };
        match event {
            JobEvent::Sync | JobEvent::Timer => self.sync_job(uid),
            JobEvent::CreatePod => {
                job.awaits_pod = false;
                let JobFacts { name, plan, node, pods_counted, hold, .. } = job.facts.clone();
                let prepares = job.containers().len() > 1;
                let pod_uid = self.next_uid();
                self.add_pod(JobPod {
                    name: format!("{name}-{pods_counted}").into(),
                    uid: pod_uid,
                    job_uid: uid.clone(),
                    plan,
                    node,
                    created: self.stamp(),
                    hold,
                    prepares,
                    ..JobPod::default()
                });
            }
        }
    }

    fn job_changed(&mut self, uid: &Text) {
        let version = self.next_version();
        let Some(job) = self.jobs.get_mut(uid) else { return };
        job.facts.resource_version = version;
        self.notices.push(Notice::Job(uid.clone(), Some(Box::new(job.facts.clone()))));
        self.soon(super::WorldEvent::Job(uid.clone(), JobEvent::Sync));
    }

    fn sync_job(&mut self, uid: &Text) {
        let before = self.jobs[uid].facts.clone();
        let active = self.count_pods(uid);
        if before.state == JobState::Running && !before.deleting {
            self.judge_job(uid, active.len());
        }
        if before.deleting || matches!(self.jobs[uid].facts.state, JobState::Failed { .. }) {
            let doomed = if before.deleting { self.jobs[uid].pods.clone() } else { active };
            doomed.iter().for_each(|pod| self.delete_pod(Actor::Kubernetes, pod));
        }
        let Some(job) = self.jobs.get_mut(uid) else { return };
        if before.deleting && job.pods.is_empty() {
            self.job_names.remove(&before.name);
            self.jobs.remove(uid);
            self.notices.push(Notice::Job(uid.clone(), None));
            return;
        }
        if job.facts.is_finished() && job.pods.iter().all(|pod| self.pods[pod].facts.ended) {
            job.finished.get_or_insert(self.now);
        }
        let expiry = job.finished.zip(job.ttl).map(|(finished, ttl)| finished + ttl);
        if job.facts != before {
            self.job_changed(uid);
        }
        match expiry {
            Some(at) if at <= self.now => self.delete_job(Actor::Kubernetes, uid),
            Some(at) => self.set_timer(uid, at),
            None => {}
        }
    }

    /// Brings the Job's status up to date, and gives its active pods. A pod that is being deleted counts as failed.
    fn count_pods(&mut self, uid: &Text) -> Vec<Text> {
        let waits_for_end = self.settings.pod_replacement_policy == "Failed";
        let mut active = Vec::new();
        for pod_uid in self.jobs[uid].pods.clone() {
            let (Some(job), Some(pod)) = (self.jobs.get_mut(uid), self.pods.get_mut(&pod_uid)) else { continue };
            if !pod.facts.ended && (!pod.facts.deleting || waits_for_end) {
                active.push(pod_uid);
            } else if !std::mem::replace(&mut pod.counted, true) {
                if pod.facts.ended && pod.succeeded {
                    job.succeeded += 1;
                } else {
                    job.next_pod_at = self.now + ((10 * SECOND) << job.failed.min(6)).min(10 * MINUTE);
                    job.failed += 1;
                }
                self.collect_pod(&pod_uid);
            }
        }
        if let Some(job) = self.jobs.get_mut(uid) {
            job.facts.active = active.len() as u32;
            job.facts.pods_counted = job.facts.active + job.succeeded + job.failed;
        }
        active
    }

    fn judge_job(&mut self, uid: &Text, active: usize) {
        let (now, at) = (self.now, self.stamp());
        let Some(job) = self.jobs.get_mut(uid) else { return };
        let began = *job.began.get_or_insert(now);
        job.facts.began.get_or_insert(at);
        let deadline = job.facts.deadline.map(|deadline| began + deadline.as_millis() as Millis);
        if i64::from(job.failed) > self.settings.backoff_limit_of(job.step()).into() {
            let cause = "BackoffLimitExceeded: Job has reached the specified backoff limit".into();
            job.facts.state = JobState::Failed { at, cause };
        } else if deadline.is_some_and(|deadline| deadline <= now) {
            let cause = "DeadlineExceeded: Job was active longer than specified deadline".into();
            job.facts.state = JobState::Failed { at, cause };
        } else if job.succeeded > 0 {
            if active == 0 {
                job.facts.state = JobState::Succeeded { at };
                self.happenings.push(Happening::JobSucceeded(uid.clone()));
            }
        } else {
            let lacks_pod = active == 0 && !job.awaits_pod;
            let backoff = Some(job.next_pod_at).filter(|&at| lacks_pod && at > now);
            if lacks_pod && backoff.is_none() {
                job.awaits_pod = true;
                self.soon(super::WorldEvent::Job(uid.clone(), JobEvent::CreatePod));
            }
            if let Some(at) = backoff.into_iter().chain(deadline).min() {
                self.set_timer(uid, at);
            }
        }
    }

    fn set_timer(&mut self, uid: &Text, at: Millis) {
        if self.jobs.get_mut(uid).is_some_and(|job| job.timer.replace(at) != Some(at)) {
            self.agenda.add(at, super::WorldEvent::Job(uid.clone(), JobEvent::Timer));
        }
    }
}
