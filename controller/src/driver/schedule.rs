//! When the next pass is due.

use std::time::Duration;

use super::clock::Clock;
use crate::facts::Timestamp;
use crate::rollout::Outcome;

/// A policy that waits without naming a time is asked again this often, though nothing has changed.
const RECHECK_EVERY: Duration = Duration::from_secs(30);
/// How long a Job's routine step waits, so that one pass can take in many of them.
const ROUTINE_DELAY: Duration = Duration::from_millis(500);
/// A longer pass is followed by a pause of half its length, so that watches and requests get the thread.
const LONG_PASS: Duration = Duration::from_millis(20);

/// When the driver wants to be polled, in monotonic time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deadlines {
    /// For work that is known to be waiting.
    pub work: Option<Duration>,
    /// For a pass whose only purpose is to ask waiting policies again.
    pub recheck: Option<Duration>,
}

impl Deadlines {
    pub fn earliest(self) -> Option<Duration> {
        self.work.into_iter().chain(self.recheck).min()
    }

    pub(super) fn at(time: Duration) -> Self {
        Self { work: Some(time), recheck: None }
    }

    pub(super) fn not_before(self, time: Duration) -> Self {
        Self { work: self.work.map(|at| at.max(time)), recheck: self.recheck.map(|at| at.max(time)) }
    }
}

#[derive(Default)]
pub(super) struct Schedule {
    is_requested: bool,
    /// The first routine step of a Job since the last pass.
    routine_since: Option<Duration>,
    /// A Job is being withdrawn, in a race with its start, so no step of any Job can wait.
    is_withdrawing: bool,
    /// The wake-up that the last pass asked for.
    wake: Option<Timestamp>,
    recheck: Option<Duration>,
    paused_until: Duration,
}

impl Schedule {
    pub fn request_pass(&mut self) {
        self.is_requested = true;
    }

    pub fn request_pass_soon(&mut self, now: Duration) {
        self.routine_since.get_or_insert(now);
    }

    pub fn begin_pass(&mut self) {
        (self.is_requested, self.routine_since) = (false, None);
    }

    pub fn end_pass(&mut self, outcome: &Outcome, began: Duration, now: Duration) {
        let mut waits = outcome.reports.iter().flat_map(|report| &report.waits);
        let has_untimed_wait = waits.any(|wait| wait.source.policy().is_some() && wait.reason.until.is_none());
        self.recheck = has_untimed_wait.then_some(began + RECHECK_EVERY);
        (self.wake, self.is_withdrawing) = (outcome.wake, outcome.withdraws);
        let took = now.saturating_sub(began);
        if took > LONG_PASS {
            self.paused_until = now + took / 2;
        }
    }

    /// `resend_at` is when an action that has shown no effect may be sent again.
    pub fn deadlines(&self, clock: &Clock, resend_at: Option<Duration>) -> Deadlines {
        let requested = self.is_requested.then(|| clock.steady());
        let routine = self.routine_since.map(|since| if self.is_withdrawing { since } else { since + ROUTINE_DELAY });
        let wake = self.wake.map(|at| clock.steady_at(at));
        let work = [requested, routine, wake, resend_at].into_iter().flatten().min();
        Deadlines { work, recheck: self.recheck }.not_before(self.paused_until)
    }
}
