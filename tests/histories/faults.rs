//! The faults between a controller and the API server, counted, with a witness and a planted bug.

use usher::policy::Registry;
use usher::rollout::{self, Input, NodeIndex, Outcome};
use usher::simulate::{Leg, Millis, PlantedBug, RequestFault, SeededRandom, Surroundings, Unreliable};

use crate::history::Totals;
use crate::planted::Bug;
use crate::whim::Whim;
use crate::witness::{Testimony, Witness};

/// Of a message, a freeze or a crash.
pub const LONGEST_DELAY: Millis = Unreliable::LONGEST_DELAY;

pub struct Faults {
    /// About the passes since this was last emptied.
    pub testimony: Vec<Testimony>,
    pub totals: Totals,
    pub whim: Option<Whim>,
    /// Whether anyone reads the testimony.
    pub testifies: bool,
    network: Unreliable,
    bug: Option<Bug>,
}

impl Faults {
    pub fn new(dice: SeededRandom, bug: Option<Bug>) -> Self {
        let mut network = Unreliable::new(dice);
        let whim = network.dice.percent(50).then(|| Whim::new(SeededRandom::new(network.dice.roll())));
        Self { testimony: Vec::new(), totals: Totals::default(), whim, testifies: true, network, bug }
    }

    pub fn calm_down(&mut self) {
        self.network.calm_down();
        self.whim = None;
    }
}

impl Surroundings for Faults {
    fn delay(&mut self, leg: Leg) -> Millis {
        let delay = self.network.delay(leg);
        if delay > 0 {
            self.totals.add(
                if leg == Leg::Watch { "fault: a watch lags" } else { "fault: a request or its reply is late" },
                1,
            );
        }
        delay
    }

    fn request_fault(&mut self) -> Option<RequestFault> {
        let fault = self.network.request_fault()?;
        let what = match fault {
            RequestFault::CrashAfter(_) => "fault: a crash after a write",
            RequestFault::CrashBefore(_) => "fault: a crash before a write",
            RequestFault::Unanswered => "fault: a write succeeds and reports failure",
            RequestFault::Lost => "fault: a write fails",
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
