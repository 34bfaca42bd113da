//! Makes a slot's Job, and says what keeps it from running.

use jiff::SignedDuration;

use super::Lifecycle;
use crate::facts::{JobFacts, JobPod, NodeFacts, Step};
use crate::job::{self, Order, Placement};
use crate::rollout::pass::after;
use crate::rollout::{Action, Cause, JobRef, Phase, Reason, SlotEvent, SlotId};

/// After this long, usher finds out why a Job has no pod.
const POD_TAKES: SignedDuration = SignedDuration::from_secs(3);
/// After this long, the status points out such a Job, though the cause is unknown.
const POD_IS_OVERDUE: SignedDuration = SignedDuration::from_secs(20);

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
        if node.is_none() && !matches!(placement, Placement::Elsewhere(_)) {
            return None;
        }
        let mut stamp = slot.stamp(step);
        if step == Step::After {
            stamp.job_digest = plan.spec.job_digest.clone();
        }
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

    pub(super) fn signal(&mut self, id: SlotId, pod: &JobPod) {
        let slot = self.ledger.slot(id);
        let boot_id = slot.job().filter(|job| job.step == Step::Reboot).map(|_| slot.attempt().boot_id.clone());
        self.request(id, Action::SignalPod { pod: pod.into(), boot_id });
    }

    /// Upgrading a node could kill a pod that works on another node from there. Gives whether the slot has to wait,
    /// for such a pod on its node or because its own `pod` is on a node that is being upgraded.
    pub(super) fn wait_for_guests(&mut self, id: SlotId, pod: &JobPod) -> bool {
        let (view, node) = (&**self.ledger, self.ledger.slot(id).node());
        let is_upgraded = |node: &str| {
            let mut slots = view.facts.nodes.id(node).into_iter().flat_map(|node| view.all_slots_on(node));
            slots.any(|slot| matches!(view.slot(slot).phase(), Phase::Upgrading | Phase::Rebooting))
        };
        let why = match self.jobs.guests_on(node).find(|guest| !guest.is_idle() || is_upgraded(&guest.node)) {
            Some(guest) => format!("pod {} runs there for node {}", guest.name, guest.node),
            None if pod.host != *node && is_upgraded(&pod.host) => {
                format!("its pod is on {}, which is upgrading", pod.host)
            }
            None => return false,
        };
        self.wait(id, Cause::Job, Reason::new(why));
        true
    }

    /// Says what keeps a resumed Job from ending.
    pub(super) fn explain_delay(&mut self, id: SlotId, job: &JobFacts) {
        let (slot, jobs) = (self.ledger.slot(id), &self.ledger.facts.jobs);
        let (plan, node, pods) = (slot.plan(), slot.node(), jobs.pods_of(&job.uid));
        let skip = format!("`usher skip {plan} {node}`");
        let ready = self.ledger.slot_node(id).and_then(|node| node.condition("Ready"));
        // Past the limit, the Job's own failure is about to say so.
        let limit = slot.job().map_or(0, |job| self.ledger.settings.backoff_limit_of(job.step));
        let count =
            Some(slot.attempt().failed_pods).filter(|count| (1..=i64::from(limit)).contains(&i64::from(*count)));
        let failed = jobs.last_exit(job).zip(count);
        let reason = if let Some(ready) = ready.filter(|ready| &*ready.status != "True") {
            let since = ready.transition.unwrap_or(ready.since);
            let way_out = format!("wait for a reboot to end, or run {skip}");
            Reason::new(format!("it has not been Ready since {since:.0}")).awaiting_person(way_out)
        } else if let Some((exit, count)) = failed {
            let pods = if count == 1 { "1 pod of its Job has".into() } else { format!("{count} pods of its Job have") };
            let way_out = format!("read `usher logs {plan} {node}`, and end it with {skip} or `usher abort {plan}`");
            Reason::new(format!("{pods} failed: {exit}")).awaiting_person(way_out)
        } else if let Some(trouble) = pods.iter().filter(|pod| pod.is_live()).find_map(|pod| pod.trouble.as_ref()) {
            Reason::new(trouble)
        } else if !pods.iter().any(JobPod::is_live) && job.active == 0 && slot.phase() != Phase::Upgrading {
            return self.explain_missing_pod(id, job);
        } else {
            return;
        };
        self.wait(id, Cause::Job, reason);
    }

    /// Kubernetes tells why a pod was refused only in an Event. A dry run gets the same answer.
    fn explain_missing_pod(&mut self, id: SlotId, job: &JobFacts) {
        let (slot, facts) = (self.ledger.slot(id), self.ledger.facts);
        let (since, step) = (slot.since(), slot.job().map(|job| job.step));
        let has_succeeded = facts.jobs.pods_of(&job.uid).iter().any(|pod| pod.succeeded);
        if has_succeeded || !self.out.wait_until(after(since, POD_TAKES)) {
            return;
        }
        let order = step.and_then(|step| self.order(id, step));
        if let Some(order) = order.filter(|order| !facts.trials.contains_key(job::name(&order.stamp).as_str())) {
            self.request(id, Action::TryPod(order));
        } else if self.out.wait_until(after(since, POD_IS_OVERDUE)) {
            let namespace = &self.ledger.settings.namespace;
            let text = format!("its Job has no pod: see `kubectl -n {namespace} describe job {}`", job.name);
            self.wait(id, Cause::Job, Reason::new(text));
        }
    }

    /// An earlier attempt's pod may outlive its Job's failure. Gives whether the slot has to wait.
    pub(super) fn wait_for_earlier_pods(&mut self, id: SlotId, job: &JobFacts) -> bool {
        let slot = self.ledger.slot(id);
        let Some(pod) = self.jobs.live_pod(slot.plan(), slot.node(), Some(&job.uid)) else {
            return self.wait_for_failed_pod(id);
        };
        self.wait(id, Cause::Job, Reason::new(format!("pod {} of an earlier Job has yet to end", pod.name)));
        true
    }
}
