//! The decisions of the controller's loop, with no I/O and no clock.
//!
//! [`Driver`] keeps the contract that [`crate::rollout`] states. Its host tells it what has happened, as a
//! [`DriverEvent`], and carries out the [`Effect`]s that it gets back. The live controller and the simulator are both
//! such hosts, so the fault histories test the loop that ships.

mod backoff;
mod clock;
mod in_flight;
mod known_ledger;
mod messages;
mod schedule;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use backoff::Backoff;
pub use clock::{Now, TICK};
pub use in_flight::MAX_IN_FLIGHT;
pub use known_ledger::LedgerCopy;
pub use messages::{DriverEvent, Effect, LedgerReply, RelistCause, RequestResult};
pub use schedule::Deadlines;

use self::clock::{Clock, LONGEST_GAP, LONGEST_PASS};
use self::in_flight::InFlight;
use self::known_ledger::KnownLedger;
use self::schedule::Schedule;
use crate::rollout::{ChangeKind, Ledger, Outcome, Unreadable};

pub struct Driver {
    state: State,
    clock: Clock,
    ledger: KnownLedger,
    schedule: Schedule,
    in_flight: InFlight,
    has_listed: bool,
    /// What the host said in its last [`DriverEvent::Poll`].
    can_pass: bool,
}

/// Every state but `Idle` waits for the host's answer to one effect.
enum State {
    Idle,
    ReadingLedger,
    Passing { began: Duration },
    CheckingWatches(Box<Outcome>),
    Committing(Box<Outcome>),
}

impl Driver {
    /// `seed` spreads the pauses between retries. `max_in_flight` is how many actions the host can send at once.
    pub fn new(now: Now, seed: u64, max_in_flight: usize) -> Self {
        Self {
            state: State::Idle,
            clock: Clock::new(now),
            ledger: KnownLedger::new(seed),
            schedule: Schedule::default(),
            in_flight: InFlight::new(max_in_flight),
            has_listed: false,
            can_pass: false,
        }
    }

    /// The effects are to be carried out in their order. An answer that no effect asked for is ignored.
    pub fn handle(&mut self, event: DriverEvent, now: Now) -> Vec<Effect> {
        let longest_gap = match (&event, &self.state) {
            (_, State::Passing { .. }) => LONGEST_PASS,
            (DriverEvent::Slept(time), _) => LONGEST_GAP.max(*time),
            _ => LONGEST_GAP,
        };
        self.clock.advance(now, longest_gap);
        match (event, std::mem::replace(&mut self.state, State::Idle)) {
            (DriverEvent::Poll { can_pass }, State::Idle) => self.poll(can_pass),
            (DriverEvent::LedgerRead(copy), State::ReadingLedger) => self.after_read(copy),
            (DriverEvent::PassEnded(outcome), State::Passing { began }) => self.after_pass(outcome, began),
            (DriverEvent::WatchesChecked { reopened: true }, State::CheckingWatches(_)) => self.discard_outcome(),
            (DriverEvent::WatchesChecked { reopened: false }, State::CheckingWatches(outcome)) => self.commit(outcome),
            (DriverEvent::LedgerReplied(reply), State::Committing(outcome)) => self.after_commit(outcome, reply),
            (event, state) => {
                self.state = state;
                self.take_note(event);
                Vec::new()
            }
        }
    }

    /// When the host should next send [`DriverEvent::Poll`]. Any event may change the answer.
    pub fn deadlines(&self) -> Deadlines {
        let now = self.clock.steady();
        match self.state {
            State::Idle if self.clock.has_lapsed() => Deadlines::at(now),
            State::Idle if self.ledger.needs_read() => Deadlines::at(now).not_before(self.ledger.retry_at()),
            State::Idle => self.next_pass(),
            _ => Deadlines::default(),
        }
    }

    /// The ledger to give to the pass. None while it has to be read again.
    pub fn ledger(&self) -> Option<Result<Option<&Ledger>, &Unreadable>> {
        self.ledger.content()
    }

    /// Whether a request for the ledger has failed, and nothing since has shown that the trouble is over.
    pub fn ledger_is_failing(&self) -> bool {
        self.ledger.is_failing()
    }

    fn take_note(&mut self, event: DriverEvent) {
        let now = self.clock.steady();
        let needs_pass = match event {
            DriverEvent::FactsChanged => true,
            DriverEvent::NodeUpdated(node) => self.in_flight.take_conflict(&node),
            DriverEvent::ActionAnswered(action, result) => self.in_flight.finish(&action, &result, now),
            DriverEvent::JobProgressed => return self.schedule.request_pass_soon(now),
            DriverEvent::LedgerSeen(version) => return self.ledger.see(version),
            _ => false,
        };
        if needs_pass {
            self.schedule.request_pass();
        }
    }

    fn poll(&mut self, can_pass: bool) -> Vec<Effect> {
        let now = self.clock.steady();
        self.can_pass = can_pass;
        self.ledger.compare_with_watch();
        if self.ledger.needs_read() && self.ledger.retry_at() <= now {
            self.state = State::ReadingLedger;
            vec![Effect::ReadLedger]
        } else if self.clock.take_lapse() {
            self.relist(RelistCause::ClockLapse)
        } else if self.next_pass().earliest().is_some_and(|at| at <= now) {
            self.state = State::Passing { began: now };
            self.schedule.begin_pass();
            vec![Effect::RunPass]
        } else {
            Vec::new()
        }
    }

    fn next_pass(&self) -> Deadlines {
        if !self.can_pass || !matches!(self.ledger(), Some(Ok(_))) {
            return Deadlines::default();
        }
        self.schedule.deadlines(&self.clock, self.in_flight.resend_at()).not_before(self.ledger.retry_at())
    }

    /// The facts are listed after the ledger is read, so that they are no older than it.
    fn after_read(&mut self, copy: Option<LedgerCopy>) -> Vec<Effect> {
        let is_foreign = self.ledger.take_read(copy, self.clock.steady());
        self.schedule.request_pass();
        match (self.has_listed, is_foreign) {
            // Even if the read failed, so that the Plans are known and their status can say why nothing is done.
            (false, _) => self.relist(RelistCause::Start),
            (true, true) => self.relist(RelistCause::ForeignLedger),
            (true, false) => Vec::new(),
        }
    }

    fn relist(&mut self, cause: RelistCause) -> Vec<Effect> {
        self.has_listed = true;
        self.schedule.request_pass();
        vec![Effect::Relist(cause)]
    }

    fn after_pass(&mut self, outcome: Box<Outcome>, began: Duration) -> Vec<Effect> {
        use ChangeKind::{Admitted, Done, Ended, Retried};
        self.schedule.end_pass(&outcome, began, self.clock.steady());
        // These changes rely on nodes and workloads being healthy, and a dead watch would hide that they are not.
        if outcome.changes.iter().any(|change| matches!(change.kind, Admitted | Retried | Done | Ended)) {
            self.state = State::CheckingWatches(outcome);
            return vec![Effect::CheckWatches];
        }
        self.commit(outcome)
    }

    /// No action is sent until the ledger is written, or is confirmed to be the one that the pass saw.
    fn commit(&mut self, mut outcome: Box<Outcome>) -> Vec<Effect> {
        self.in_flight.select(&mut outcome.actions, self.clock.steady());
        let effect = match &outcome.ledger {
            Some(ledger) => Effect::WriteLedger { expected: self.ledger.version(), json: ledger.encode() },
            None if outcome.actions.is_empty() => return self.act(*outcome),
            None => Effect::ReadLedgerVersion,
        };
        self.state = State::Committing(outcome);
        vec![effect]
    }

    fn after_commit(&mut self, mut outcome: Box<Outcome>, reply: LedgerReply) -> Vec<Effect> {
        let is_committed = self.ledger.take_reply(outcome.ledger.take(), reply, self.clock.steady());
        if is_committed { self.act(*outcome) } else { self.discard_outcome() }
    }

    /// Nothing is lost: the next pass asks again for whatever is still needed.
    fn discard_outcome(&mut self) -> Vec<Effect> {
        self.schedule.request_pass();
        Vec::new()
    }

    fn act(&mut self, Outcome { actions, reports, changes, needs, again, .. }: Outcome) -> Vec<Effect> {
        self.ledger.clear_failure();
        if again {
            self.schedule.request_pass();
        }
        // After a freeze the stored changes are still true, but the rest may be long out of date.
        let is_current = !self.clock.has_lapsed();
        let mut effects = vec![Effect::Publish { reports, changes, is_current }];
        if is_current {
            actions.iter().for_each(|action| self.in_flight.start(action, self.clock.steady()));
            effects.push(Effect::Watch(needs));
            effects.extend(actions.into_iter().map(Effect::Send));
        }
        effects
    }
}
