//! A slot's way from admission to `upgrade`: the steps before it, the held pod, the cordon and the drain.

use super::{Lifecycle, Permission};
use crate::facts::{JobFacts, JobState, Progress, Spec, Step};
use crate::plan::names;
use crate::rollout::pass::baselines;
use crate::rollout::{Action, Phase, SlotEvent, SlotId, SlotStep, WhatIf};

impl Lifecycle<'_, '_> {
    pub fn approach(&mut self, id: SlotId) {
        if self.withdraw_if_unwanted(id) {
            return;
        }
        let plan = self.ledger.plan_of(id);
        if self.wait_for_plan(id) {
            return self.stop_drain_clock(id);
        }
        let spec = self.ledger.plan(plan).spec.clone();
        let slot = self.ledger.slot(id);
        // No probe can say that a node which may be half upgraded needs nothing.
        let is_wanted = |step: &Step| step.has_job(&spec) && !(*step == Step::Probe && slot.is_half_upgraded());
        let Some(step) =
            slot.job().map(|job| job.step).or_else(|| Step::after(slot.attempt().finished).find(is_wanted))
        else {
            return;
        };
        if step >= Step::Before && spec.after.is_some() && slot.phase() == Phase::Admitted && !self.make_after_job(id) {
            return;
        }
        if step.disrupts() { self.approach_disruption(id, step, &spec) } else { self.run_harmless(id, step, &spec) }
    }

    fn run_harmless(&mut self, id: SlotId, step: Step, spec: &Spec) {
        let Some(job) = self.ensure_job(id, step) else { return };
        if job.state == JobState::Suspended && step != Step::Prepare && self.ask_ahead(id, spec).is_none() {
            return;
        }
        if self.ledger.slot(id).phase() == Phase::Admitted {
            self.ledger.apply(id, SlotEvent::JobStarted);
        }
        if job.state != JobState::Suspended {
            self.explain_delay(id, job);
        } else if !self.wait_for_earlier_pods(id, job) {
            self.request(id, Action::ResumeJob(job.into()));
        }
    }

    /// The pod comes first. Nothing is done to the node until that pod waits there, ready to start.
    fn approach_disruption(&mut self, id: SlotId, step: Step, spec: &Spec) {
        if spec.drain.is_some() || self.ledger.wants_baselines(self.ledger.plan_of(id)) {
            self.out.needs.pods.insert(self.ledger.slot(id).node().clone());
        }
        let is_admitted = self.ledger.slot(id).phase() == Phase::Admitted;
        let job =
            if is_admitted { self.ensure_job(id, step) } else { self.ledger.slot_job(id).filter(|job| !job.deleting) };
        if job.is_some_and(|job| job.hold.is_none()) {
            return self.replace_unheld_job(id);
        }
        let pod = job.filter(|job| job.state == JobState::Running).and_then(|job| self.ledger.facts.jobs.held_pod(job));
        if pod.is_none() && !is_admitted {
            // The drain may have evicted what another pod would need, such as a webhook or the registry.
            return self.give_back(id, "the pod that waited for the drain is gone".into());
        }
        let Some(job) = job else { return };
        if is_admitted && !spec.cordons() && !self.ledger.slot(id).claim().is_marked() {
            self.ledger.apply(id, SlotEvent::Marked);
        }
        let Some(pod) = pod else { return self.bring_pod(id, job, spec) };
        if self.wait_for_earlier_pods(id, job) || (is_admitted && spec.cordons() && !self.cordon(id, spec)) {
            return self.stop_drain_clock(id);
        }
        let is_drained = match &spec.drain {
            Some(drain) => self.drain(id, drain),
            None => self.node_shows_claim(id),
        };
        if !is_drained {
            return;
        }
        if self.wait_for_guests(id, pod)
            || self.ask_permission(id, SlotStep::Upgrade, WhatIf::Nothing) != Permission::Given
        {
            return self.stop_drain_clock(id);
        }
        let boot_id = self.ledger.slot_node(id).map(|node| node.boot_id.clone()).unwrap_or_default();
        self.ledger.apply(id, SlotEvent::JobStarted);
        self.ledger.apply(id, SlotEvent::BootIdRead(boot_id));
        self.signal(id, pod);
    }

    /// Resumes the Job, and waits for its pod to reach the hold. A policy may give the slot back meanwhile.
    fn bring_pod(&mut self, id: SlotId, job: &JobFacts, spec: &Spec) {
        if self.ledger.runs_prepare_in_its_pod(id) {
            return self.explain_delay(id, job);
        }
        let permission = self.ask_permission(id, SlotStep::Upgrade, WhatIf::Nothing);
        if permission == Permission::Denied {
            return;
        }
        if job.state != JobState::Suspended {
            return self.explain_delay(id, job);
        }
        // Some policies wait for the cordon, which in turn waits for the pod.
        let may_resume = spec.cordons() || (permission == Permission::Given && self.node_shows_claim(id));
        if may_resume && !self.wait_for_earlier_pods(id, job) {
            self.request(id, Action::ResumeJob(job.into()));
        }
    }

    fn cordon(&mut self, id: SlotId, spec: &Spec) -> bool {
        let may_evict = self.ask_ahead(id, spec);
        may_evict.inspect(|&may_evict| self.ledger.apply(id, SlotEvent::Cordoned { may_evict })).is_some()
    }

    /// Asks about the drain and `upgrade`, so that nothing is done to a node that would only be given back. None if it
    /// would, and otherwise whether pods may be evicted now.
    fn ask_ahead(&mut self, id: SlotId, spec: &Spec) -> Option<bool> {
        let evict = spec.drain.as_ref().map(|_| self.ask_permission(id, SlotStep::Evict, WhatIf::Nothing));
        let is_denied = evict == Some(Permission::Denied)
            || self.ask_permission(id, SlotStep::Upgrade, WhatIf::Nothing) == Permission::Denied;
        (!is_denied).then_some(evict == Some(Permission::Given))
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
}
