//! The faults between a controller and the API server. Each history has its own mix, so that none drowns the others.

use usher::policy::Registry;
use usher::rollout::{self, Input, NodeIndex, Outcome};
use usher::simulate::{Leg, Millis, PlantedBug, RequestFault, SECOND, SeededRandom, Surroundings};

use crate::history::Totals;
use crate::planted::Bug;
use crate::whim::Whim;
use crate::witness::{Testimony, Witness};

/// Of a message, a freeze or a crash.
pub const LONGEST_DELAY: Millis = 90 * SECOND;

pub struct Faults {
    /// About the passes since this was last emptied.
    pub testimony: Vec<Testimony>,
    pub totals: Totals,
    pub whim: Option<Whim>,
    /// Whether anyone reads the testimony.
    pub testifies: bool,
    dice: SeededRandom,
    bug: Option<Bug>,
    /// Each is a chance in a hundred.
    stale: u64,
    slow: u64,
    failing: u64,
    crashing: u64,
}

impl Faults {
    pub fn new(mut dice: SeededRandom, bug: Option<Bug>) -> Self {
        let [stale, slow, failing, crashing] =
            [[0, 0, 4, 25], [0, 0, 3, 15], [0, 0, 4, 20], [0, 0, 2, 8]].map(|chances| dice.pick(chances).unwrap());
        let whim = dice.percent(50).then(|| Whim::new(SeededRandom::new(dice.roll())));
        Self {
            testimony: Vec::new(),
            totals: Totals::default(),
            whim,
            testifies: true,
            dice,
            bug,
            stale,
            slow,
            failing,
            crashing,
        }
    }

    pub fn calm_down(&mut self) {
        (self.stale, self.slow, self.failing, self.crashing) = (0, 0, 0, 0);
        self.whim = None;
    }
}

impl Surroundings for Faults {
    fn delay(&mut self, leg: Leg) -> Millis {
        let (chance, what) = match leg {
            Leg::Watch => (self.stale, "fault: a watch lags"),
            Leg::Request | Leg::Reply => (self.slow, "fault: a request or its reply is late"),
        };
        if !self.dice.percent(chance) {
            return 0;
        }
        self.totals.add(what, 1);
        let longest = self.dice.pick([50, 5 * SECOND, 20 * SECOND, LONGEST_DELAY]).unwrap();
        self.dice.between(1, longest)
    }

    fn request_fault(&mut self) -> Option<RequestFault> {
        let (downtime, takes_effect) = (self.dice.between(0, 20 * SECOND), self.dice.percent(50));
        let (fault, what) = match (self.dice.percent(self.crashing), self.dice.percent(self.failing), takes_effect) {
            (true, _, true) => (RequestFault::CrashAfter(downtime), "fault: a crash after a write"),
            (true, _, false) => (RequestFault::CrashBefore(downtime), "fault: a crash before a write"),
            (_, true, true) => (RequestFault::Unanswered, "fault: a write succeeds and reports failure"),
            (_, true, false) => (RequestFault::Lost, "fault: a write fails"),
            _ => return None,
        };
        self.totals.add(what, 1);
        Some(fault)
    }

    fn max_in_flight(&self) -> usize {
        usher::driver::MAX_IN_FLIGHT
    }

    fn max_idle_rechecks(&self) -> u32 {
        2
    }

    fn pass(&mut self, number: u64, input: Input<'_>, policies: &mut Registry, node_index: &mut NodeIndex) -> Outcome {
        let mut outcome;
        if self.testifies {
            let mut witness = Witness::new(number, policies, self.whim.as_mut(), self.bug == Some(Bug::IgnoresAHold));
            outcome = legal(rollout::pass(input, &mut witness, node_index));
            self.testimony.push(witness.testify());
        } else {
            outcome = legal(rollout::pass(input, policies, node_index));
        }
        self.bug.inspect(|bug| bug.spoil(input.facts, &mut outcome));
        outcome
    }

    fn planted_bug(&self) -> Option<PlantedBug> {
        match self.bug? {
            Bug::Driver(bug) => Some(bug),
            _ => None,
        }
    }
}

/// A release build of the pass only reports a change to a slot that it had to refuse.
fn legal(outcome: Outcome) -> Outcome {
    assert_eq!(outcome.illegal, []);
    outcome
}
