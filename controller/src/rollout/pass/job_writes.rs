//! Adopts, expires and removes Jobs. None whose `upgrade` may have started is ever removed.

use super::Pass;
use crate::facts::{JobFacts, JobState, Progress, Started, Step};
use crate::rollout::{Action, Cause, Ending, Phase, SlotId};

impl Pass<'_> {
    pub(super) fn write_jobs(&mut self) {
        for id in self.view.slot_ids() {
            for action in self.job_actions(id) {
                self.act(id, action);
            }
        }
        for job in std::mem::take(&mut self.strays) {
            for action in self.retire(job, self.facts.nodes.id(&job.node).is_none()) {
                if let (Some(refused), Some(plan)) = (self.attempt(action), self.view.find_plan(&job.plan)) {
                    self.wait(plan, Some(&job.node), Cause::Refused, refused);
                }
            }
        }
    }

    fn job_actions(&self, id: SlotId) -> Vec<Action> {
        let (slot, own) = (self.view.slot(id), self.job_of(id));
        let node_gone = slot.ending == Some(Ending::NodeGone);
        let mut actions = match own.zip(slot.job.as_ref()) {
            Some((job, _)) if job.deleting => Vec::new(),
            Some((job, known)) if job.stamp.is_none() || job.has_owner => {
                vec![Action::AdoptJob(job.into(), Box::new(slot.stamp(known.step)))]
            }
            Some((job, _)) if self.is_through_with(id, job) => self.retire(job, node_gone),
            _ => Vec::new(),
        };
        let approaching = matches!(slot.phase, Phase::Admitted | Phase::Draining);
        for job in self.open_jobs.of_slot(&slot.id) {
            let is_next = approaching && own.is_none() && job.stamp == Some(slot.stamp(Step::Upgrade))
                || slot.phase == Phase::Admitted && !slot.prepared && job.stamp == Some(slot.stamp(Step::Prepare));
            if !is_next && own.is_none_or(|own| own.uid != job.uid) {
                actions.extend(self.retire(job, node_gone));
            }
        }
        actions
    }

    /// A finished Job is let go once the node's mark has its outcome too, so that losing the ledger loses nothing.
    fn is_through_with(&self, id: SlotId, job: &JobFacts) -> bool {
        let slot = self.view.slot(id);
        let recorded = || self.view.open_mark(id).is_some_and(|open| open.progress != Progress::Running);
        match slot.phase {
            Phase::Withdrawing => !job.is_finished(),
            Phase::Released => !job.is_finished() || self.view.is_closed(id),
            Phase::Settling | Phase::Failed => job.is_finished() && !slot.keeps_job && recorded(),
            _ => false,
        }
    }

    fn retire(&self, job: &JobFacts, node_gone: bool) -> Vec<Action> {
        if job.deleting || (job.is_finished() && job.has_ttl) {
            return Vec::new();
        }
        if job.is_finished() {
            return vec![Action::ExpireJob(job.into(), self.view.settings.ttl())];
        }
        if job.stamp.as_ref().is_some_and(|stamp| stamp.step == Step::Prepare) {
            return vec![Action::DeleteJob(job.into())];
        }
        let pods = self.facts.jobs.pods_of(&job.uid);
        let live = || pods.iter().filter(|pod| pod.is_live());
        // Left alone, the Job of a deleted node would run again on the next node of that name.
        let started = if node_gone {
            live().any(|pod| pod.upgrade_started) || job.active as usize > live().count()
        } else {
            self.facts.jobs.started(job) != Started::No
        };
        if started {
            return Vec::new();
        }
        // The pod goes first: only its own resource version can prove that `upgrade` has still not started.
        let doomed: Vec<Action> =
            live().filter(|pod| !pod.deleting).map(|pod| Action::DeleteJobPod(pod.into())).collect();
        if doomed.is_empty() && (job.active == 0 || job.state == JobState::Suspended) {
            return vec![Action::DeleteJob(job.into())];
        }
        doomed
    }
}
