//! A slot's way from admission to a running `upgrade`: prepare, cordon, drain, resume.

use jiff::SignedDuration;

use super::{Pass, after};
use crate::facts::{JobFacts, JobState, Progress, Step};
use crate::job::{self, Order};
use crate::plan::names;
use crate::rollout::{Action, Cause, JobRef, Phase, Question, Reason, SlotId, SlotStep, Verdict};

/// After this long, a Job with no pod is worth a word.
const POD_TAKES: SignedDuration = SignedDuration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leave {
    Given,
    Awaited,
    /// The slot was given back, or a policy is out of order.
    Denied,
}

impl<'a> Pass<'a> {
    pub(super) fn approach(&mut self, id: SlotId) {
        let plan = self.view.plan(self.view.plan_of(id));
        let (spec, usable) = (plan.spec.clone(), plan.problem.is_none());
        if self.withdraws(id) {
            return;
        }
        let missing = self.missing_policy(self.view.plan_of(id));
        missing.iter().for_each(|opinion| self.note_wait(self.view.plan_of(id), None, opinion));
        if !usable || missing.is_some() {
            return self.stop_drain_clock(id);
        }
        if spec.cordons() && spec.prepare.is_some() && !self.view.slot(id).prepared {
            return self.prepare(id);
        }
        // The Job is made first, so that a webhook or a quota that refuses it does so before the cordon.
        let job = self.job_for(id, Step::Upgrade);
        if self.view.slot(id).phase == Phase::Admitted {
            if spec.drain.is_some() || self.wants_baseline(id) {
                self.outcome.needs.pods.insert(self.view.slot(id).node.clone());
            }
            if spec.cordons() {
                if !self.pod_is_accepted(id) || job.is_none() || !self.cordon(id, spec.drain.is_some()) {
                    return;
                }
            } else if job.is_some() && !self.view.slot(id).marked {
                self.slot_mut(id).marked = true;
            }
        }
        let drained = match &spec.drain {
            Some(drain) => self.drain(id, drain),
            None => self.is_ready_on_node(id),
        };
        let Some(job) = job.filter(|_| drained) else { return };
        if self.node_is_free(id, job) && self.leave(id, SlotStep::Upgrade) == Leave::Given {
            self.enter(id, Phase::Upgrading);
            self.slot_mut(id).boot_id = self.node_of(id).map(|node| node.boot_id.clone()).unwrap_or_default();
            self.act(id, Action::ResumeJob(job.into()));
        } else {
            self.stop_drain_clock(id);
        }
    }

    pub(super) fn upgrading(&mut self, id: SlotId) {
        let Some(job) = self.job_of(id).filter(|job| !job.deleting) else {
            return self.slot_waits(id, Cause::Job, Reason::new("its Job is being deleted"));
        };
        let started = self.view.may_have_started(id);
        if !started && self.withdraws(id) {
            return;
        }
        if job.state != JobState::Suspended {
            return self.watch(id, job);
        }
        if started {
            let reason = Reason::new(format!("someone has suspended Job {}", job.name));
            return self.slot_waits(id, Cause::Job, reason.awaiting_person("resume the Job, or delete it"));
        }
        if self.view.plan(self.view.plan_of(id)).problem.is_some() {
            return;
        }
        // The resume may have been lost in a crash long ago, so leave is asked again, as it was asked before.
        let before = if self.view.slot(id).cordon { Phase::Draining } else { Phase::Admitted };
        self.slot_mut(id).phase = before;
        let leave = self.leave(id, SlotStep::Upgrade);
        if self.view.slot(id).phase == before {
            self.slot_mut(id).phase = Phase::Upgrading;
        }
        if leave == Leave::Given {
            self.act(id, Action::ResumeJob(job.into()));
        }
    }

    fn prepare(&mut self, id: SlotId) {
        let Some(job) = self.job_for(id, Step::Prepare) else { return };
        if self.view.slot(id).phase != Phase::Preparing {
            self.enter(id, Phase::Preparing);
        }
        if job.state != JobState::Suspended {
            self.watch(id, job);
        } else if self.node_is_free(id, job) {
            self.act(id, Action::ResumeJob(job.into()));
        }
    }

    /// The slot's Job for a step, once it exists. Its UID is in the ledger before anything resumes it.
    fn job_for(&mut self, id: SlotId, step: Step) -> Option<&'a JobFacts> {
        let slot = self.view.slot(id);
        if slot.job.is_some() {
            return self.job_of(id).filter(|job| !job.deleting);
        }
        let stamp = slot.stamp(step);
        let Some(job) = self.open_jobs.namesake(&stamp) else {
            let order = self.order(id, step)?;
            self.act(id, Action::CreateJob(order));
            return None;
        };
        if job.deleting {
            self.slot_waits(id, Cause::Job, Reason::new(format!("Job {} is being deleted", job.name)));
            return None;
        }
        // Only an old copy of the ledger meets a Job for other work, or one that has already ended.
        if job.stamp.as_ref() != Some(&stamp) {
            self.slot_mut(id).attempt = stamp.attempt.saturating_add(1);
            return None;
        }
        self.slot_mut(id).job = Some(JobRef { uid: job.uid.clone(), step });
        Some(job).filter(|job| !job.is_finished())
    }

    fn order(&self, id: SlotId, step: Step) -> Option<Box<Order>> {
        let (plan, node) = (self.view.plan(self.view.plan_of(id)), self.node_of(id)?);
        Some(Box::new(Order {
            stamp: self.view.slot(id).stamp(step),
            hostname: node.hostname().clone(),
            windows: node.is_windows(),
            plan: plan.facts.clone()?,
            spec: plan.spec.clone(),
        }))
    }

    fn pod_is_accepted(&mut self, id: SlotId) -> bool {
        let Some(order) = self.order(id, Step::Upgrade) else { return false };
        let accepted = self.facts.trials.contains_key(job::name(&order.stamp).as_str());
        if !accepted {
            self.act(id, Action::TryPod(order));
        }
        accepted
    }

    /// Both steps are asked about first, so that no node is cordoned only to be given back.
    fn cordon(&mut self, id: SlotId, drains: bool) -> bool {
        let evict = if drains { self.leave(id, SlotStep::Evict) } else { Leave::Awaited };
        if evict == Leave::Denied || self.leave(id, SlotStep::Upgrade) == Leave::Denied {
            return false;
        }
        self.enter(id, Phase::Draining);
        let began = (evict == Leave::Given).then_some(self.now);
        let slot = self.slot_mut(id);
        (slot.cordon, slot.marked, slot.drain_began) = (true, true, began);
        true
    }

    pub(super) fn leave(&mut self, id: SlotId, step: SlotStep) -> Leave {
        let opinions = self.poll_slot(id, |slots| Question::Proceed(slots, step));
        let (plan, node) = (self.view.plan_of(id), self.view.slot(id).node.clone());
        self.note_waits(plan, Some(&node), &opinions);
        let given_back = opinions.enforced().find_map(|opinion| match &opinion.verdict {
            Verdict::GiveBack(reason) => Some(format!("{}: {}", opinion.word.policy()?, reason.text)),
            _ => None,
        });
        match given_back {
            Some(why) => {
                self.give_back(id, why.into());
                Leave::Denied
            }
            None if opinions.any_unusable() => Leave::Denied,
            None if opinions.all_pass() => Leave::Given,
            None => Leave::Awaited,
        }
    }

    /// Whether the node shows the mark and the cordon that have to come before any disruption.
    pub(super) fn is_ready_on_node(&self, id: SlotId) -> bool {
        let (slot, Some(node)) = (self.view.slot(id), self.node_of(id)) else { return false };
        let marked = self.view.open_mark(id).is_some_and(|open| {
            (open.attempt, &open.progress) == (slot.attempt, &Progress::Running)
                && (!self.wants_baseline(id) || self.is_measured(id))
        });
        let by_another = node.unschedulable && node.annotations.list(names::CORDON).next().is_none();
        (marked || !slot.marked) && (!slot.cordon || by_another || self.view.claims(id, node))
    }

    /// An earlier attempt's pod may outlive its Job's failure.
    fn node_is_free(&mut self, id: SlotId, job: &JobFacts) -> bool {
        let slot = self.view.slot(id);
        let Some(pod) = self.open_jobs.live_pod(&slot.plan, &slot.node, Some(&job.uid)) else {
            return !self.awaits_failed_pod(id);
        };
        let mut reason = Reason::new(format!("pod {} of an earlier Job has yet to end", pod.name));
        if let Some(earlier) = self.facts.jobs.get(&pod.job_uid).filter(|job| pod.trouble.is_some() && !job.deleting) {
            reason = reason.awaiting_person(way_out_of(earlier));
        }
        self.slot_waits(id, Cause::Job, reason);
        false
    }

    /// Says what keeps a resumed Job from running.
    fn watch(&mut self, id: SlotId, job: &JobFacts) {
        let pods = self.facts.jobs.pods_of(&job.uid);
        if let Some(trouble) = pods.iter().filter(|pod| pod.is_live()).find_map(|pod| pod.trouble.as_ref()) {
            let mut reason = Reason::new(trouble);
            if self.view.may_have_started(id) && self.is_unwanted(id) {
                reason = reason.awaiting_person(way_out_of(job));
            }
            self.slot_waits(id, Cause::Job, reason);
        } else if pods.is_empty() && job.pods_counted == 0 && self.is_due(after(self.view.slot(id).since, POD_TAKES)) {
            let namespace = &self.view.settings.namespace;
            let text = format!("its Job has made no pod: see `kubectl -n {namespace} describe job {}`", job.name);
            self.slot_waits(id, Cause::Job, Reason::new(text));
        }
    }
}

/// For a Job that nothing wants any more, and whose pod cannot run.
fn way_out_of(job: &JobFacts) -> String {
    format!("delete Job {}: one of its pods may have started upgrade, so usher leaves that to you", job.name)
}
