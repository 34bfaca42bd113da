//! Notices when the controller was frozen, or the clock was set: what it has seen unchanged then counts for nothing.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::facts::Timestamp;

/// The loop looks at the clock at least this often.
pub(super) const TICK: Duration = Duration::from_secs(1);
const FROZEN_AFTER: Duration = Duration::from_secs(4);
/// A pass keeps the thread for as long as its policies run.
const LONGEST_PASS: Duration = Duration::from_secs(30);
const JUMP: Duration = Duration::from_secs(2);

pub(super) struct Clock {
    last: (Instant, Timestamp),
    lapsed: bool,
}

impl Clock {
    pub fn new() -> Self {
        Self { last: (Instant::now(), Timestamp::now()), lapsed: false }
    }

    pub fn has_lapsed(&mut self) -> bool {
        self.look(FROZEN_AFTER);
        self.lapsed
    }

    pub fn take_lapse(&mut self) -> bool {
        self.look(FROZEN_AFTER);
        std::mem::take(&mut self.lapsed)
    }

    pub fn after_pass(&mut self) {
        self.look(LONGEST_PASS);
    }

    /// Waiting for a slow server is no lapse.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        tokio::pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                () = sleep(TICK) => self.look(FROZEN_AFTER),
            }
        }
    }

    fn look(&mut self, longest: Duration) {
        let now = (Instant::now(), Timestamp::now());
        self.lapsed |= is_lapse(self.last, now, longest);
        self.last = now;
    }
}

/// A machine that slept shows as a jump, since the steady clock stands still meanwhile.
fn is_lapse(before: (Instant, Timestamp), now: (Instant, Timestamp), longest: Duration) -> bool {
    let steady = now.0 - before.0;
    let drift = now.1.duration_since(before.1).as_secs_f64() - steady.as_secs_f64();
    steady > longest || drift.abs() > JUMP.as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freeze_and_a_jump_either_way_are_lapses_and_a_tick_is_not() {
        let start = Instant::now();
        let at = |steady, wall| (start + Duration::from_secs(steady), Timestamp::from_second(wall).unwrap());
        let lapses = [at(1, 101), at(9, 109), at(1, 160), at(1, 40)].map(|now| is_lapse(at(0, 100), now, FROZEN_AFTER));
        assert_eq!(lapses, [false, true, true, true]);
    }
}
