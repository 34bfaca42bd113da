//! The steps whose outcome is not their Job's: a probe answers with its exit code, and a reboot with a new boot ID.

use jiff::SignedDuration;

use super::Observer;
use crate::facts::{FailureStage, JobState, Step};
use crate::rollout::pass::after;
use crate::rollout::{ChangeKind, Phase, SlotEvent, SlotId, State};

/// A Job's failure can be heard of before its pod's exit code.
const EXIT_CODE_TAKES: SignedDuration = SignedDuration::from_secs(30);

impl Observer<'_, '_> {
    /// Gives whether there is no more to observe.
    pub(super) fn observe_probe(&mut self, id: SlotId) -> bool {
        let (view, slot) = (&**self.ledger, self.ledger.slot(id));
        let is_probing = matches!(slot.state(), State::Running { job } if job.step == Step::Probe);
        let Some(job) = self.ledger.slot_job(id).filter(|_| is_probing) else { return false };
        let spec = &view.plan(view.plan_of(id)).spec;
        // Under another spec the code may mean something else. The slot is then withdrawn.
        let Some(probe) = spec.probe.as_ref().filter(|_| spec.job_digest == slot.attempt().job_digest) else {
            return true;
        };
        match (view.facts.jobs.last_exit(job), &job.state) {
            (Some(exit), _) if probe.means_not_needed(exit.code) => {
                self.ledger.report(id, ChangeKind::NotNeeded, None);
                self.ledger.apply(id, SlotEvent::NotNeeded);
                true
            }
            (None, JobState::Failed { at, cause }) if cause.starts_with("BackoffLimitExceeded") => {
                !self.out.wait_until(after(*at.max(&slot.since()), EXIT_CODE_TAKES))
            }
            _ => false,
        }
    }

    /// Gives whether there is no more to observe.
    pub(super) fn observe_reboot(&mut self, id: SlotId) -> bool {
        let (view, slot, job) = (&**self.ledger, self.ledger.slot(id), self.ledger.slot_job(id));
        let (has_booted, is_down) = (view.boot_id_changed(id), view.is_node_down(id));
        let is_back = has_booted && !is_down;
        let has_signal = job.is_some_and(|job| view.may_have_run(id, job));
        match slot.state() {
            // Only its timeout had failed it, or a person has done the rest.
            State::Failed { failure, .. } if failure.stage == FailureStage::Reboot && failure.started => {
                if is_back && slot.after().is_none_or(|after| !after.has_failed()) {
                    self.ledger.report(id, ChangeKind::Retried, None);
                    self.ledger.apply(id, SlotEvent::CheckedAgain);
                }
            }
            State::Rebooting { asked: Some(_), .. } if is_back => self.ledger.apply(id, SlotEvent::Rebooted),
            State::Rebooting { asked: Some(_), .. } => {}
            State::Rebooting { .. } if has_signal => self.ask_again_after(id, SlotEvent::RebootAsked),
            State::Rebooting { job: own, .. } => match job {
                Some(job) if job.is_finished() => self.job_has_failed(id, Step::Reboot, Some(job)),
                None if own.is_some() => self.ledger.apply(id, SlotEvent::JobGone),
                _ => {}
            },
            // With no `upgrade`, its pod is held and signalled as that of `upgrade` would be.
            state if state.is_trying() && slot.job().is_some_and(|job| job.step == Step::Reboot) => {
                let has_succeeded = job.is_some_and(|job| matches!(job.state, JobState::Succeeded { .. }));
                let has_moved_on = has_booted || is_down || job.is_some_and(|job| job.is_finished());
                if !(slot.attempt().upgrade_started || has_succeeded || (has_signal && has_moved_on)) {
                    return false;
                }
                let is_running = slot.phase() == Phase::Upgrading;
                self.ask_again_after(id, if is_running { SlotEvent::RebootAsked } else { SlotEvent::JobStarted });
            }
            _ => return false,
        }
        true
    }

    fn ask_again_after(&mut self, id: SlotId, event: SlotEvent) {
        self.ledger.apply(id, event);
        self.observe_reboot(id);
    }
}
