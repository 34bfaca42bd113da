//! Makes a slot's Job, and signals its pod.

use super::Lifecycle;
use crate::facts::{JobFacts, JobPod, NodeFacts, Step};
use crate::job::{self, Order, Placement};
use crate::rollout::{Action, Cause, JobRef, Reason, SlotEvent, SlotId};

impl<'a> Lifecycle<'_, 'a> {
    /// The slot's Job for a step, once it exists. Its UID is in the ledger before anything resumes it.
    pub(super) fn ensure_job(&mut self, id: SlotId, step: Step) -> Option<&'a JobFacts> {
        let slot = self.ledger.slot(id);
        if slot.job().is_some() {
            return self.ledger.slot_job(id).filter(|job| !job.deleting);
        }
        let stamp = slot.stamp(step);
        let Some(job) = self.jobs.namesake(&stamp) else {
            let order = self.order(id, step)?;
            self.request(id, Action::CreateJob(order));
            return None;
        };
        if job.deleting {
            self.wait(id, Cause::Job, Reason::new(format!("Job {} is being deleted", job.name)));
            return None;
        }
        // Only an old copy of the ledger meets a Job for other work, or one that has already ended.
        if job.stamp.as_ref() != Some(&stamp) {
            self.ledger.apply(id, SlotEvent::JobNameTaken);
            return None;
        }
        self.ledger.apply(id, SlotEvent::JobCreated(JobRef { uid: job.uid.clone(), step }));
        Some(job).filter(|job| !job.is_finished())
    }

    /// None if the step needs the node, and that is gone.
    pub(super) fn order(&self, id: SlotId, step: Step) -> Option<Box<Order>> {
        let (plan, slot) = (self.ledger.plan(self.ledger.plan_of(id)), self.ledger.slot(id));
        let placement = job::placement(&plan.spec, step, slot.node(), &self.ledger.facts.nodes);
        let node = self.ledger.slot_node(id);
        if node.is_none() && matches!(placement, Placement::Node | Placement::Alone) {
            return None;
        }
        let stamp = if step == Step::After { self.after_stamp(id)? } else { slot.stamp(step) };
        Some(Box::new(Order {
            stamp,
            hostname: node.map_or(slot.node(), NodeFacts::hostname).clone(),
            address: node.map(|node| node.address.clone()).unwrap_or_default(),
            placement,
            windows: node.is_some_and(NodeFacts::is_windows),
            lacks_shell: slot.attempt().lacks_shell && step == Step::Upgrade,
            plan: plan.facts.clone(),
            spec: plan.spec.clone(),
        }))
    }

    /// Gives false if the pod has to wait for its host.
    pub(super) fn signal(&mut self, id: SlotId, pod: &JobPod) -> bool {
        if self.wait_for_host(id, pod) {
            return false;
        }
        let slot = self.ledger.slot(id);
        let boot_id = slot.job().filter(|job| job.step == Step::Reboot).map(|_| slot.attempt().boot_id.clone());
        self.request(id, Action::SignalPod { pod: pod.into(), boot_id });
        true
    }
}
