//! Records what has happened to each slot's Job and node. No policy is asked.

use jiff::SignedDuration;

use super::open_jobs::is_retired;
use super::release::DELETED_PLAN_SETTLES;
use super::{Pass, after};
use crate::facts::{Failure, FailureStage, JobFacts, JobState, OpenSlot, Progress, Started, Step, clip_start};
use crate::rollout::{ChangeKind, Ending, Phase, SlotId, Standing, room};

/// How long after a container was killed a new boot ID still explains it.
const REBOOT_TAKES: SignedDuration = SignedDuration::from_mins(30);
const LAST_WORDS_BYTES: usize = 200;

impl Pass<'_> {
    /// Notes the starts that pods show, and drops the slots that are over and have left nothing behind.
    pub(super) fn catch_up(&mut self) {
        let mut over = Vec::new();
        for id in self.view.slot_ids() {
            let slot = self.view.slot(id);
            let pods = slot.job.as_ref().map_or(&[][..], |job| self.facts.jobs.pods_of(&job.uid));
            if slot.phase == Phase::Released {
                over.extend(self.is_over(id).then_some(id));
            } else if self.is_left_on_node(id) {
                over.push(id);
            } else if !slot.started && pods.iter().any(|pod| pod.upgrade_started) {
                self.slot_mut(id).started = true;
            }
        }
        if !over.is_empty() {
            self.view_mut().drop_slots(&over);
        }
    }

    pub(super) fn observe(&mut self, id: SlotId) {
        let slot = self.view.slot(id);
        let (phase, started) = (slot.phase, slot.started);
        if self.view.node_of(id).is_none() && phase != Phase::Released {
            let touched = slot.failed().is_some_and(Failure::has_touched_node);
            // The Plan rests in either case, so that policies see the node come back before another starts.
            let rests = (touched || started) && self.outlasts_churn(id);
            if rests && touched {
                return;
            }
            return self.end(id, Ending::NodeGone, Some("the node was deleted".into()));
        }
        if phase != Phase::Released && self.view.shows_end(id) {
            return self.end(id, Ending::Returned, Some("it had already ended: the ledger is an old copy".into()));
        }
        if self.fell_before_its_label(id) {
            return self.settle_again(id);
        }
        let Some(step) = slot.job.as_ref().map(|job| job.step) else { return };
        let Some(job) = self.job_of(id) else {
            return match phase {
                Phase::Settling | Phase::Released => {}
                Phase::Failed => self.refine_failure(id, None),
                Phase::Admitted | Phase::Draining | Phase::Withdrawing if !started => self.slot_mut(id).job = None,
                _ => self.fail_job(id, step, None),
            };
        };
        match (phase, &job.state, step) {
            (Phase::Settling | Phase::Released, ..) => {}
            (Phase::Failed, ..) => self.refine_failure(id, Some(job)),
            (_, JobState::Succeeded { .. }, Step::Upgrade) => self.succeed(id),
            (Phase::Withdrawing, JobState::Succeeded { .. } | JobState::Failed { .. }, Step::Prepare) => {
                self.slot_mut(id).job = None;
            }
            (_, JobState::Succeeded { .. }, Step::Prepare) => {
                let slot = self.slot_mut(id);
                (slot.job, slot.prepared) = (None, true);
                self.enter(id, Phase::Admitted);
            }
            // Deleting its pod can fail a Job that is being withdrawn.
            (Phase::Withdrawing, JobState::Failed { .. }, _) if !self.view.may_have_started(id) => {
                if !self.may_have_run(job) {
                    self.slot_mut(id).job = None;
                }
            }
            (_, JobState::Failed { .. }, _) => self.fail_job(id, step, Some(job)),
            (Phase::Withdrawing, ..) if started || (self.view.may_have_started(id) && !job.deleting) => {
                self.slot_mut(id).ending = None;
                self.enter(id, Phase::Upgrading);
            }
            // Someone else has resumed it.
            (Phase::Admitted | Phase::Draining, JobState::Running, Step::Upgrade) => self.enter(id, Phase::Upgrading),
            _ => {}
        }
    }

    pub(super) fn fail(&mut self, id: SlotId, failure: Failure) {
        let standing = self.view.node_of(id).map(|node| self.view.standing_by_label(self.view.plan_of(id), node));
        let failure = Failure {
            message: room::failure_message(&failure.message),
            started_earlier: self.view.slot(id).failure.as_ref().is_some_and(Failure::has_touched_node),
            deselected: standing == Some(Standing::Unselected),
            ..failure
        };
        self.tell(id, ChangeKind::Failed, Some(failure.message.clone()));
        if failure.started {
            self.note_upgrade_started(id);
        }
        self.enter(id, Phase::Failed);
        let slot = self.slot_mut(id);
        (slot.failure, slot.ending, slot.marked, slot.retry) = (Some(failure), None, true, false);
    }

    /// A failure of this moment that nothing more is known of.
    pub(super) fn failure(&self, stage: FailureStage, message: &str) -> Failure {
        let started = stage == FailureStage::Release;
        Failure { stage, at: self.now, message: message.into(), started, ..Failure::default() }
    }

    fn is_over(&mut self, id: SlotId) -> bool {
        let slot = self.view.slot(id);
        let rests_until = slot.rests_until;
        self.view.is_closed(id)
            && !self.view.counts_toward_limits(id)
            && self.job_of(id).is_none_or(is_retired)
            && self.open_jobs.of_slot(&slot.id).is_empty()
            && self.open_jobs.live_pod(&slot.plan, &slot.node, None).is_none()
            && rests_until.is_none_or(|until| self.is_due(until))
    }

    /// Whether its Plan is deleted, and the node's mark is all that need remain of it.
    fn is_left_on_node(&self, id: SlotId) -> bool {
        let slot = self.view.slot(id);
        let is_marked = |open: &OpenSlot| match (&open.progress, slot.phase) {
            (Progress::Succeeded(_), Phase::Settling) => self.now >= after(slot.since, DELETED_PLAN_SETTLES),
            (Progress::Failed(failure), Phase::Failed) => failure.has_touched_node(),
            _ => false,
        };
        self.view.plan(self.view.plan_of(id)).facts.is_none()
            && self.view.open_mark(id).is_some_and(is_marked)
            && !slot.cordon
            && self.node_of(id).is_some_and(|node| !self.view.claims(id, node))
            && self.job_of(id).is_none_or(is_retired)
            && self.open_jobs.of_slot(&slot.id).is_empty()
    }

    /// Whether the slot was released as done, and its node is now seen not to be Ready and has yet to be labelled.
    fn fell_before_its_label(&self, id: SlotId) -> bool {
        let slot = self.view.slot(id);
        let ready = self.node_of(id).and_then(|node| node.condition("Ready"));
        (slot.phase, slot.ending) == (Phase::Released, Some(Ending::Done))
            && ready.is_some_and(|ready| &*ready.status != "True" && ready.since > slot.since)
            && !self.view.is_closed(id)
    }

    /// The policies consented on older news. The node has changed since, which voids the label that was on its way.
    fn settle_again(&mut self, id: SlotId) {
        if self.view.is_current(id)
            && let Some(rollout) = self.course_mut(self.view.plan_of(id)).and_then(|course| course.rollout.as_mut())
        {
            rollout.released = rollout.released.saturating_sub(1);
        }
        self.enter(id, Phase::Settling);
        self.slot_mut(id).ending = None;
    }

    fn succeed(&mut self, id: SlotId) {
        self.note_upgrade_started(id);
        self.enter(id, Phase::Settling);
        let slot = self.slot_mut(id);
        (slot.started, slot.failure, slot.ending) = (true, None, None);
    }

    pub(super) fn note_upgrade_started(&mut self, id: SlotId) {
        if self.view.is_current(id)
            && let Some(rollout) = self.course_mut(self.view.plan_of(id)).and_then(|course| course.rollout.as_mut())
        {
            rollout.upgrade_started = true;
        }
    }

    fn fail_job(&mut self, id: SlotId, step: Step, job: Option<&JobFacts>) {
        let stage = if step == Step::Prepare { FailureStage::Prepare } else { FailureStage::Upgrade };
        let mut failure = self.failure(stage, "its Job was deleted before it had ended");
        let ran = self.view.slot(id).started || job.is_none_or(|job| self.may_have_run(job));
        failure.started = step == Step::Upgrade && ran;
        // Whoever deleted a Job did not ask for another, whatever became of the node.
        failure.rebooted = job.is_some() && self.view.boot_id_changed(id);
        if let Some(job) = job {
            self.explain(&mut failure, job);
        }
        self.fail(id, failure);
        self.slot_mut(id).keeps_job = job.is_some_and(|job| !job.has_ttl && !job.deleting);
    }

    /// A pod's last state, and a node's new boot ID, can arrive after the Job's failure.
    fn refine_failure(&mut self, id: SlotId, job: Option<&JobFacts>) {
        let slot = self.view.slot(id);
        let Some(known) = slot.failed().filter(|failure| failure.stage != FailureStage::Release) else { return };
        let mut failure = known.clone();
        if let Some(job) = job {
            failure.started = slot.started || (failure.started && self.may_have_run(job));
            if failure.exit_code.is_none() && self.facts.jobs.pods_of(&job.uid).iter().any(|pod| pod.exit.is_some()) {
                self.explain(&mut failure, job);
                failure.message = room::failure_message(&failure.message);
            }
        }
        let killed = failure.exit_code.is_some_and(|code| code > 128);
        if killed && self.now.duration_since(failure.at) < REBOOT_TAKES {
            failure.rebooted |= self.view.boot_id_changed(id);
        }
        if failure != *known {
            self.slot_mut(id).failure = Some(failure);
        }
    }

    /// A pod that has not been seen to end may have started since it was last heard of.
    fn may_have_run(&self, job: &JobFacts) -> bool {
        let jobs = &self.facts.jobs;
        jobs.started(job) != Started::No || jobs.pods_of(&job.uid).iter().any(|pod| pod.is_live())
    }

    fn explain(&self, failure: &mut Failure, job: &JobFacts) {
        let JobState::Failed { cause, .. } = &job.state else { return };
        let pods = self.facts.jobs.pods_of(&job.uid);
        let Some(exit) = pods.iter().rev().find_map(|pod| pod.exit.as_ref()) else {
            let trouble = pods.iter().rev().find_map(|pod| pod.trouble.as_ref());
            let trouble = trouble.map(|trouble| format!("; {trouble}")).unwrap_or_default();
            failure.message = format!("its Job failed: {cause}{trouble}").into();
            return;
        };
        let late = if cause.starts_with("DeadlineExceeded") { "the Job ran past its deadline, and " } else { "" };
        let words = clip_start(&exit.last_words, LAST_WORDS_BYTES);
        let colon = if words.is_empty() { "" } else { ": " };
        failure.message = format!("{late}{} exited with code {}{colon}{words}", exit.container, exit.code).into();
        failure.exit_code = Some(exit.code);
        if &*exit.container == "prepare" && !failure.started {
            failure.stage = FailureStage::Prepare;
        }
    }
}
