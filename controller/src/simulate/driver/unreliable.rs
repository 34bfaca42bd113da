//! A network that delays and loses, and a controller that crashes. Each has its own mix, so that no fault drowns the others.

use super::{Leg, RequestFault};
use crate::simulate::agenda::{Millis, SECOND};
use crate::simulate::random::SeededRandom;

#[derive(Clone, Default)]
pub struct Unreliable {
    pub dice: SeededRandom,
    /// Each is a chance in a hundred.
    stale: u64,
    slow: u64,
    failing: u64,
    crashing: u64,
}

impl Unreliable {
    pub const LONGEST_DELAY: Millis = 90 * SECOND;

    pub fn new(mut dice: SeededRandom) -> Self {
        let chances = [[0, 0, 4, 25], [0, 0, 3, 15], [0, 0, 4, 20], [0, 0, 2, 8]];
        let [stale, slow, failing, crashing] = chances.map(|chances| dice.pick(chances).unwrap_or_default());
        Self { dice, stale, slow, failing, crashing }
    }

    pub fn calm_down(&mut self) {
        (self.stale, self.slow, self.failing, self.crashing) = (0, 0, 0, 0);
    }

    pub fn delay(&mut self, leg: Leg) -> Millis {
        if !self.dice.percent(if leg == Leg::Watch { self.stale } else { self.slow }) {
            return 0;
        }
        let longest = self.dice.pick([50, 5 * SECOND, 20 * SECOND, Self::LONGEST_DELAY]).unwrap_or_default();
        self.dice.between(1, longest)
    }

    pub fn request_fault(&mut self) -> Option<RequestFault> {
        let (downtime, takes_effect) = (self.dice.between(0, 20 * SECOND), self.dice.percent(50));
        match (self.dice.percent(self.crashing), self.dice.percent(self.failing), takes_effect) {
            (true, _, true) => Some(RequestFault::CrashAfter(downtime)),
            (true, _, false) => Some(RequestFault::CrashBefore(downtime)),
            (_, true, true) => Some(RequestFault::Unanswered),
            (_, true, false) => Some(RequestFault::Lost),
            _ => None,
        }
    }
}
