//! The API server: usher's requests with their preconditions, and people's edits.

use std::sync::Arc;

use super::{Actor, Happening, Notice, Outside, World};
use crate::facts::{PlanFacts, Text};
use crate::plan::Plan;
use crate::policy::Loaded;
use crate::rollout::{Action, NodePatch, ObjectRef};

#[derive(Clone, Debug, Default)]
pub struct StoredLedger {
    /// It changes with each write, and on deletion.
    pub version: u64,
    pub json: Option<Arc<str>>,
}

impl StoredLedger {
    /// As a client sees it: empty if there is no ledger.
    pub fn resource_version(&self) -> Text {
        self.json.as_ref().map(|_| self.version.to_string().into()).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// A precondition failed, or the object is gone.
    Conflict,
    Refused(Text),
}

impl World {
    pub(in crate::simulate) fn perform(&mut self, by: Actor, action: &Action) -> Result<(), Rejection> {
        match action {
            Action::PatchNode(patch) => self.patch_node(by, patch)?,
            Action::CreateJob(order) => self.create_job(by, order),
            Action::TryPod(_) => {}
            Action::ResumeJob(job) => {
                self.jobs.get(&job.uid).ok_or(Rejection::Conflict)?;
                self.resume_job(by, &job.uid);
            }
            Action::SetDeadline(job, deadline) => {
                self.unchanged_job(job)?;
                self.set_deadline(by, &job.uid, *deadline);
            }
            Action::SignalPod { pod, boot_id } => {
                self.unchanged_pod(pod)?;
                self.pods.entry(pod.uid.clone()).and_modify(|pod| pod.boot_id.clone_from(boot_id));
                self.signal_pod(by, &pod.uid, true);
            }
            Action::TakeSignalBack(pod) => {
                self.unchanged_pod(pod)?;
                self.signal_pod(by, &pod.uid, false);
            }
            Action::AdoptJob(job, stamp) => {
                self.unchanged_job(job)?;
                self.adopt_job(&job.uid, stamp);
            }
            Action::ExpireJob(job, ttl) => {
                self.jobs.get(&job.uid).ok_or(Rejection::Conflict)?;
                self.expire_job(by, &job.uid, ttl.as_millis() as i64);
            }
            Action::DeleteJob(job) => {
                self.unchanged_job(job)?;
                self.delete_job(by, &job.uid);
            }
            Action::DeleteJobPod(pod) => {
                self.unchanged_pod(pod)?;
                self.delete_pod(by, &pod.uid);
            }
            Action::Evict(eviction) => self.evict(by, eviction)?,
        }
        Ok(())
    }

    /// Writes the ledger, or deletes it, on no condition.
    pub fn store_ledger(&mut self, by: Actor, json: Option<Arc<str>>) {
        self.ledger = StoredLedger { version: self.next_serial(), json };
        self.notices.push(Notice::Ledger(self.ledger.resource_version()));
        self.happenings.push(Happening::Ledger(by));
    }

    /// Creates the Plan, or replaces the one of its name.
    pub fn apply_plan(&mut self, mut plan: Plan) {
        let name = Text::from(plan.metadata.name.as_deref().unwrap_or_default());
        if let Some((stored, _)) = self.plans.get(&name) {
            plan.metadata.uid = stored.metadata.uid.clone();
            plan.metadata.generation =
                Some(stored.metadata.generation.unwrap_or(1) + i64::from(stored.spec != plan.spec));
        } else if plan.metadata.uid.is_none() {
            plan.metadata.uid = Some(self.uid_for(&name).to_string());
            plan.metadata.generation = Some(1);
        }
        let facts = Arc::new(self.outside.digests.restore_plan(PlanFacts::new(&plan)));
        self.notices.push(Notice::Plan(name.clone(), Some(facts.clone())));
        self.happenings.push(Happening::Plan(name.clone()));
        self.plans.insert(name, (plan, facts));
    }

    pub fn edit_plan(&mut self, name: &str, edit: impl FnOnce(&mut Plan)) {
        if let Some(mut plan) = self.plans.get(name).map(|(plan, _)| plan.clone()) {
            edit(&mut plan);
            self.apply_plan(plan);
        }
    }

    pub fn delete_plan(&mut self, name: &str) {
        if let Some((name, _)) = self.plans.remove_entry(name) {
            self.delete_owned_jobs(&name);
            self.happenings.push(Happening::PlanDeleted(name.clone()));
            self.notices.push(Notice::Plan(name, None));
        }
    }

    /// Sets a Secret's hash, or deletes the Secret.
    pub fn set_secret(&mut self, name: &str, hash: Option<Text>) {
        match &hash {
            Some(hash) => self.secrets.insert(name.into(), hash.clone()),
            None => self.secrets.remove(name),
        };
        self.notices.push(Notice::Secret(name.into(), hash));
        let nodes = Vec::from_iter(self.pods_for.keys().cloned());
        nodes.iter().for_each(|node| self.nudge_pods(node));
    }

    /// Installs a policy, or removes it.
    pub fn set_policy(&mut self, name: &str, policy: Option<Loaded>) {
        match &policy {
            Some(policy) => self.policies.insert(name.into(), policy.clone()),
            None => self.policies.remove(name),
        };
        self.happenings.push(Happening::Policy(name.into()));
        self.notices.push(Notice::Policy(name.into(), policy));
    }

    pub fn edit_outside(&mut self, edit: impl FnOnce(&mut Outside)) {
        edit(Arc::make_mut(&mut self.outside));
        self.notices.push(Notice::Outside(self.outside.clone()));
    }

    /// The action with preconditions that always hold. Tests use it to plant a bug.
    pub fn without_preconditions(&self, mut action: Action) -> Action {
        match &mut action {
            Action::PatchNode(NodePatch { name, resource_version, .. }) => {
                self.nodes.get(name).inspect(|node| *resource_version = node.object.resource_version.clone());
            }
            Action::AdoptJob(job, _) | Action::SetDeadline(job, _) | Action::DeleteJob(job) => {
                self.jobs.get(&job.uid).inspect(|stored| *job = (&stored.facts).into());
            }
            Action::DeleteJobPod(pod) | Action::SignalPod { pod, .. } => {
                self.pods.get(&pod.uid).inspect(|stored| *pod = (&stored.facts).into());
            }
            _ => {}
        }
        action
    }

    fn patch_node(&mut self, by: Actor, patch: &NodePatch) -> Result<(), Rejection> {
        require(
            self.nodes.get(&patch.name).is_some_and(|node| node.object.resource_version == patch.resource_version),
        )?;
        self.edit_node(by, &patch.name, |node| {
            for (key, value) in &patch.labels {
                node.labels = node.labels.with(key, value.as_deref());
            }
            for (key, value) in &patch.annotations {
                node.annotations = node.annotations.with(key, value.as_deref());
            }
            node.unschedulable = patch.unschedulable.unwrap_or(node.unschedulable);
            if let Some(taints) = &patch.taints {
                node.taints.clone_from(taints);
            }
        });
        Ok(())
    }

    fn unchanged_pod(&self, pod: &ObjectRef) -> Result<(), Rejection> {
        require(self.pods.get(&pod.uid).is_some_and(|stored| stored.facts.resource_version == pod.resource_version))
    }

    fn unchanged_job(&self, job: &ObjectRef) -> Result<(), Rejection> {
        require(self.jobs.get(&job.uid).is_some_and(|stored| stored.facts.resource_version == job.resource_version))
    }
}

fn require(holds: bool) -> Result<(), Rejection> {
    if holds { Ok(()) } else { Err(Rejection::Conflict) }
}
