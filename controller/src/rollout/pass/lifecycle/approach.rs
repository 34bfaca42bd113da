//! A slot's way from admission to a running `upgrade`: the steps before it, the cordon, and the resumed Job.

use super::running::how_to_delete;
use super::{Lifecycle, Permission};
use crate::facts::{JobFacts, JobState, Progress, Spec, Step};
use crate::job::{self, Order};
use crate::plan::names;
use crate::rollout::pass::baselines;
use crate::rollout::{Action, Cause, JobRef, Phase, Reason, SlotEvent, SlotId, SlotStep, WhatIf};

impl<'a> Lifecycle<'_, 'a> {
    pub fn approach(&mut self, id: SlotId) {
        if self.withdraw_if_unwanted(id) {
            return;
        }
        let plan = self.ledger.plan_of(id);
        let missing = self.panel.missing_policy(plan);
        missing.iter().for_each(|opinion| self.out.note_opinion(plan, None, opinion));
        if missing.is_some() || self.ledger.plan(plan).problem.is_some() {
            return self.stop_drain_clock(id);
        }
        let spec = self.ledger.plan(plan).spec.clone();
        match Step::next(&spec, self.ledger.slot(id).attempt().finished) {
            Some(step) if step.disrupts() => self.approach_disruption(id, step, &spec),
            Some(step) => self.run_harmless(id, step),
            None => {}
        }
    }

    fn run_harmless(&mut self, id: SlotId, step: Step) {
        let Some(job) = self.ensure_job(id, step) else { return };
        if self.ledger.slot(id).phase() == Phase::Admitted {
            self.ledger.apply(id, SlotEvent::JobStarted);
        }
        if job.state != JobState::Suspended {
            self.explain_delay(id, job);
        } else if !self.wait_for_earlier_pods(id, job) {
            self.request(id, Action::ResumeJob(job.into()));
        }
    }

    fn approach_disruption(&mut self, id: SlotId, step: Step, spec: &Spec) {
        // The Job is made first, so that a webhook or a quota that refuses it does so before the cordon.
        let job = self.ensure_job(id, step);
        if self.ledger.slot(id).phase() == Phase::Admitted && !self.claim_node(id, step, spec, job.is_some()) {
            return;
        }
        let is_drained = match &spec.drain {
            Some(drain) => self.drain(id, drain),
            None => self.node_shows_claim(id),
        };
        let Some(job) = job.filter(|_| is_drained) else { return };
        if self.wait_for_earlier_pods(id, job)
            || self.ask_permission(id, SlotStep::Upgrade, WhatIf::Nothing) != Permission::Given
        {
            return self.stop_drain_clock(id);
        }
        let boot_id = self.ledger.slot_node(id).map(|node| node.boot_id.clone()).unwrap_or_default();
        self.ledger.apply(id, SlotEvent::JobStarted);
        self.ledger.apply(id, SlotEvent::BootIdRead(boot_id));
        self.request(id, Action::ResumeJob(job.into()));
    }

    /// Has the node marked, and cordoned if the Plan asks for that. Gives whether the slot can go on.
    fn claim_node(&mut self, id: SlotId, step: Step, spec: &Spec, has_job: bool) -> bool {
        if spec.drain.is_some() || self.ledger.wants_baselines(self.ledger.plan_of(id)) {
            self.out.needs.pods.insert(self.ledger.slot(id).node().clone());
        }
        if spec.cordons() {
            return self.try_pod(id, step) && has_job && self.cordon(id, spec.drain.is_some());
        }
        if has_job && !self.ledger.slot(id).claim().is_marked() {
            self.ledger.apply(id, SlotEvent::Marked);
        }
        true
    }

    /// Both steps are asked about first, so that no node is cordoned only to be given back.
    fn cordon(&mut self, id: SlotId, drains: bool) -> bool {
        let evict =
            if drains { self.ask_permission(id, SlotStep::Evict, WhatIf::Nothing) } else { Permission::Awaited };
        if evict == Permission::Denied
            || self.ask_permission(id, SlotStep::Upgrade, WhatIf::Nothing) == Permission::Denied
        {
            return false;
        }
        self.ledger.apply(id, SlotEvent::Cordoned { may_evict: evict == Permission::Given });
        true
    }

    /// The slot's Job for a step, once it exists. Its UID is in the ledger before anything resumes it.
    fn ensure_job(&mut self, id: SlotId, step: Step) -> Option<&'a JobFacts> {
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

    fn order(&self, id: SlotId, step: Step) -> Option<Box<Order>> {
        let (plan, node) = (self.ledger.plan(self.ledger.plan_of(id)), self.ledger.slot_node(id)?);
        Some(Box::new(Order {
            stamp: self.ledger.slot(id).stamp(step),
            hostname: node.hostname().clone(),
            windows: node.is_windows(),
            plan: plan.facts.clone()?,
            spec: plan.spec.clone(),
        }))
    }

    /// Asks for a dry run of the Job's pod, and gives whether the API server has accepted it.
    fn try_pod(&mut self, id: SlotId, step: Step) -> bool {
        let Some(order) = self.order(id, step) else { return false };
        let is_accepted = self.ledger.facts.trials.contains_key(job::name(&order.stamp).as_str());
        if !is_accepted {
            self.request(id, Action::TryPod(order));
        }
        is_accepted
    }

    /// Whether the node shows the mark and the cordon that have to come before any disruption.
    pub(super) fn node_shows_claim(&self, id: SlotId) -> bool {
        let view = &**self.ledger;
        let (slot, Some(node)) = (view.slot(id), view.node_facts_of(id)) else { return false };
        let shows_mark = view.open_mark(id).is_some_and(|open| {
            (open.attempt, &open.progress) == (slot.attempt().serial, &Progress::Running)
                && (!view.wants_baselines(view.plan_of(id)) || baselines::are_complete(view, id))
        });
        let is_anothers_cordon = node.unschedulable && node.annotations.list(names::CORDON).next().is_none();
        let shows_cordon = is_anothers_cordon || view.owns_cordon(id, node);
        (shows_mark || !slot.claim().is_marked()) && (shows_cordon || !slot.claim().wants_cordon())
    }

    /// An earlier attempt's pod may outlive its Job's failure. Gives whether the slot has to wait.
    fn wait_for_earlier_pods(&mut self, id: SlotId, job: &JobFacts) -> bool {
        let slot = self.ledger.slot(id);
        let Some(pod) = self.jobs.live_pod(slot.plan(), slot.node(), Some(&job.uid)) else {
            return self.wait_for_failed_pod(id);
        };
        let mut reason = Reason::new(format!("pod {} of an earlier Job has yet to end", pod.name));
        if let Some(earlier) =
            self.ledger.facts.jobs.get(&pod.job_uid).filter(|job| pod.trouble.is_some() && !job.deleting)
        {
            reason = reason.awaiting_person(how_to_delete(earlier));
        }
        self.wait(id, Cause::Job, reason);
        true
    }
}
