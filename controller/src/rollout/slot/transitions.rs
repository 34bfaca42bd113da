//! Everything that can happen to a slot, and what it does in each state. ARCHITECTURE.md has this as a table.

use super::{After, AfterStage, AfterWithdrawal, Attempt, Ending, FailedJob, JobRef, NodeClaim, Phase, Slot, State};
use crate::facts::{Failure, FailureStage, Step, Target, Text, Timestamp};

#[derive(Clone, Debug, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
pub enum SlotEvent {
    // These change the state.
    /// `may_evict` is false while a policy holds the evictions.
    Cordoned {
        may_evict: bool,
    },
    /// Its step is to start, or turns out to have started after all.
    JobStarted,
    JobSucceeded,
    /// Its probe, or a policy, has found nothing to do.
    NotNeeded,
    /// Its reboot's pod has the signal.
    RebootAsked,
    Rebooted,
    Failed {
        failure: Failure,
        keeps_job: bool,
    },
    Withdrawn(AfterWithdrawal),
    /// A retry is given up, and the earlier failure stands again.
    RetryGivenUp {
        asks_again: bool,
    },
    Readmitted {
        attempt: Box<Attempt>,
        claim: NodeClaim,
    },
    /// Its work is done, and the policies are to judge the node anew.
    CheckedAgain,
    /// A skip is for the target that the Plan has now, whichever one failed.
    Ended {
        ending: Ending,
        skipped: Option<Target>,
    },

    // These change only its data.
    JobCreated(JobRef),
    /// A Job for other work has the name that its own would get.
    JobNameTaken,
    /// Its Job makes way for one that needs no shell.
    ShellMissing,
    /// So many of its pods have failed by now.
    PodsFailed(u32),
    /// Its Job is gone, or has ended without running `upgrade`.
    JobGone,
    /// The node's boot ID, just before `upgrade`.
    BootIdRead(Text),
    AfterChanged(Option<After>),
    /// `after` needs a new Job.
    AfterRenewed,
    UpgradeSeen,
    EvictionsBegan,
    EvictionsHeld,
    LeftLoadBalancers,
    /// Its pods have left, and their volumes have yet to detach.
    NodeEmptied,
    FailureExplained(Failure),
    RetryRequested,
    /// The retry went to its `after`, which has failed again.
    RetryAnswered,
    FailedJobLetGo,
    /// It is to end in this way once it has withdrawn.
    CalledOff(Ending),
    Marked,
    Uncordoned,
    /// A Node of the same name, with this UID, has taken its node's place.
    NodeReplaced(Text),
    Rests(Option<Timestamp>),
    /// An empty note removes the policy's note.
    Noted {
        policy: Text,
        note: Text,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transition {
    pub from: Phase,
    pub to: Phase,
}

/// A fault in usher. The slot is left as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{event} cannot happen to a slot that is {}", phase.name())]
pub struct IllegalEvent {
    pub event: &'static str,
    pub phase: Phase,
}

impl Slot {
    pub fn apply(&mut self, event: SlotEvent, now: Timestamp) -> Result<Transition, IllegalEvent> {
        use SlotEvent as Event;

        let from = self.phase();
        let illegal = IllegalEvent { event: (&event).into(), phase: from };
        let (job, attempt) = (self.job().cloned(), &mut self.attempt);
        let is_trying = self.state.is_trying();
        let entered = match (&mut self.state, event) {
            (State::Admitted { .. }, Event::Cordoned { may_evict }) => {
                self.claim = self.claim.with_cordon();
                owe(&mut self.after);
                Some(State::Draining { job, began: may_evict.then_some(now) })
            }
            (
                state @ (State::Admitted { .. } | State::Draining { .. } | State::Withdrawing { .. }),
                Event::JobStarted,
            ) => {
                let job =
                    job.filter(|job| job.step.disrupts() || matches!(state, State::Admitted { .. })).ok_or(illegal)?;
                attempt.signalled |= job.step.disrupts();
                if job.step >= Step::Before {
                    owe(&mut self.after);
                }
                Some(State::Running { job })
            }
            (State::Running { job }, Event::NotNeeded) if job.step == Step::Probe => {
                (attempt.not_needed, self.claim) = (true, self.claim.without_cordon());
                self.notes.clear();
                Some(State::Released { job: Some(job.clone()), ending: Ending::Done })
            }
            (State::Admitted { job: None }, Event::NotNeeded) => {
                attempt.not_needed = true;
                Some(State::Released { job: None, ending: Ending::Done })
            }
            (
                State::Running { job: JobRef { step: Step::Reboot, .. } } | State::Rebooting { .. },
                Event::RebootAsked,
            ) => {
                attempt.upgrade_started = true;
                Some(State::Rebooting { job, asked: Some(now) })
            }
            (State::Rebooting { asked: Some(_), .. }, Event::Rebooted) => Some(State::Settling { job }),
            (state, Event::JobSucceeded) if is_trying => match job.ok_or(illegal)? {
                job if job.step == Step::Reboot || matches!(state, State::Rebooting { .. }) => return Err(illegal),
                job if job.step.disrupts() => {
                    attempt.upgrade_started = true;
                    owe(&mut self.after);
                    if attempt.reboots {
                        (attempt.finished, attempt.failed_pods) = (Some(job.step), 0);
                        Some(State::Rebooting { job: None, asked: None })
                    } else {
                        Some(State::Settling { job: Some(job) })
                    }
                }
                _ if matches!(state, State::Draining { .. } | State::Withdrawing { .. }) => return Err(illegal),
                job => {
                    (attempt.finished, attempt.failed_pods) = (Some(job.step), 0);
                    Some(State::Admitted { job: None })
                }
            },
            (state, Event::Failed { failure, keeps_job }) if is_trying || matches!(state, State::Settling { .. }) => {
                self.claim = self.claim.marked();
                Some(State::Failed { failure, job: FailedJob::new(job, keeps_job), retry_requested: false })
            }
            (State::Admitted { .. } | State::Draining { .. } | State::Running { .. }, Event::Withdrawn(then)) => {
                Some(State::Withdrawing { job, then })
            }
            (State::Withdrawing { .. }, Event::RetryGivenUp { asks_again }) => {
                let failure = attempt.earlier_failure.clone().ok_or(illegal)?;
                Some(State::Failed { failure, job: FailedJob::new(job, false), retry_requested: asks_again })
            }
            (State::Failed { .. } | State::Withdrawing { .. }, Event::Readmitted { attempt: next, claim })
                if self.after.is_none() =>
            {
                (*attempt, self.claim, self.rests_until) = (*next, claim, None);
                self.notes.clear();
                Some(State::Admitted { job: None })
            }
            (State::Failed { failure, .. }, Event::CheckedAgain)
                if failure.follows_success() || (failure.started && failure.stage == FailureStage::Reboot) =>
            {
                attempt.number = attempt.number.saturating_add(1);
                self.notes.clear();
                Some(State::Settling { job })
            }
            (State::Released { ending: Ending::Done, .. }, Event::CheckedAgain) => Some(State::Settling { job }),
            (State::Released { .. }, Event::Ended { .. }) => return Err(illegal),
            (state, Event::Ended { ending, skipped })
                if ending != Ending::Done || matches!(state, State::Settling { .. }) =>
            {
                attempt.target = skipped.unwrap_or_else(|| attempt.target.clone());
                self.claim = self.claim.without_cordon();
                self.notes.clear();
                Some(State::Released { job, ending })
            }
            (_, event) => {
                self.update(event, now).ok_or(illegal)?;
                None
            }
        };
        if let Some(state) = entered {
            self.attempt.earlier_failure.take_if(|_| !state.is_trying());
            (self.state, self.since) = (state, now);
        }
        Ok(Transition { from, to: self.phase() })
    }

    /// The events that leave it in its state. None if this one cannot happen there.
    fn update(&mut self, event: SlotEvent, now: Timestamp) -> Option<()> {
        use SlotEvent as Event;

        match (&mut self.state, event) {
            (
                State::Admitted { job: job @ None } | State::Rebooting { job: job @ None, .. },
                Event::JobCreated(made),
            ) => {
                *job = Some(made);
            }
            (State::Admitted { job: None } | State::Rebooting { job: None, .. }, Event::JobNameTaken) => {
                self.attempt.serial = self.attempt.serial.saturating_add(1);
            }
            (
                State::Admitted { job }
                | State::Draining { job, .. }
                | State::Rebooting { job, .. }
                | State::Withdrawing { job, .. },
                Event::JobGone,
            ) => {
                *job = None;
            }
            (State::Admitted { job: job @ Some(_) }, Event::ShellMissing) => {
                *job = None;
                (self.attempt.serial, self.attempt.lacks_shell) = (self.attempt.serial.saturating_add(1), true);
            }
            (state, Event::PodsFailed(count)) if state.is_trying() => self.attempt.failed_pods = count,
            (State::Running { .. } | State::Rebooting { asked: None, .. }, Event::BootIdRead(boot_id)) => {
                self.attempt.boot_id = boot_id
            }
            (state, Event::AfterChanged(after)) => {
                // Settling begins once `after` has ended.
                if after.is_none() && matches!(state, State::Settling { .. }) {
                    self.since = now;
                }
                self.after = after;
            }
            (_, Event::AfterRenewed) => {
                self.attempt.serial = self.attempt.serial.saturating_add(1);
                let is_owed = self.after.as_ref().is_some_and(|after| after.stage != AfterStage::Ready);
                self.after = Some(After::new(None, if is_owed { AfterStage::Owed } else { AfterStage::Ready }));
            }
            (state, Event::UpgradeSeen) if state.job().is_some() => self.attempt.upgrade_started = true,
            (State::Draining { began, .. }, Event::EvictionsBegan) => {
                (*began, self.attempt.emptied) = (began.or(Some(now)), None);
            }
            (State::Draining { .. }, Event::LeftLoadBalancers) => self.attempt.excluded = Some(now),
            (State::Draining { .. }, Event::NodeEmptied) => self.attempt.emptied = Some(now),
            (State::Draining { began, .. }, Event::EvictionsHeld) => *began = None,
            (State::Failed { failure, .. }, Event::FailureExplained(explained)) => *failure = explained,
            (State::Failed { retry_requested, .. }, Event::RetryRequested) => *retry_requested = true,
            (State::Failed { retry_requested, .. }, Event::RetryAnswered) => *retry_requested = false,
            (State::Released { .. }, Event::RetryAnswered) => {}
            (State::Failed { job, .. }, Event::FailedJobLetGo) => {
                if let FailedJob::Kept(kept) = job {
                    *job = FailedJob::Expiring(kept.clone());
                }
            }
            (State::Withdrawing { then, .. }, Event::CalledOff(ending)) => *then = AfterWithdrawal::End(ending),
            (State::Admitted { .. } | State::Settling { .. } | State::Failed { .. }, Event::Marked) => {
                self.claim = self.claim.marked();
            }
            (State::Settling { .. } | State::Failed { .. } | State::Withdrawing { .. }, Event::Uncordoned) => {
                self.claim = self.claim.without_cordon()
            }
            (State::Failed { .. }, Event::NodeReplaced(uid)) => {
                self.key.node_uid = uid;
                self.claim = self.claim.without_cordon().no_longer_adopted();
            }
            (_, Event::Rests(until)) => self.rests_until = until,
            (_, Event::Noted { policy, note }) if note.is_empty() => drop(self.notes.remove(&policy)),
            (_, Event::Noted { policy, note }) => drop(self.notes.insert(policy, note)),
            _ => return None,
        }
        Some(())
    }
}

fn owe(after: &mut Option<After>) {
    if let Some(after) = after.as_mut().filter(|after| after.stage == AfterStage::Ready) {
        after.stage = AfterStage::Owed;
    }
}
