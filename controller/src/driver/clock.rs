//! Notices a lapse: the controller was frozen, or the clock was set.
//!
//! Policies rely on how long a node has been seen healthy. After a lapse those times are wrong, and the facts may be stale.

use std::time::Duration;

use crate::facts::Timestamp;

/// A host that can be frozen must send the driver an event at least this often.
pub const TICK: Duration = Duration::from_secs(1);
/// A longer gap between two events is a freeze.
pub(super) const LONGEST_GAP: Duration = Duration::from_secs(4);
/// The gap that is allowed for a pass, which blocks the thread for as long as its policies run.
pub(super) const LONGEST_PASS: Duration = Duration::from_secs(30);
/// How far the two clocks may drift apart between two events.
const LONGEST_DRIFT: Duration = Duration::from_secs(2);

/// A reading of the host's two clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Monotonic time, since any fixed moment.
    pub steady: Duration,
    pub wall: Timestamp,
}

pub(super) struct Clock {
    now: Now,
    lapsed: bool,
}

impl Clock {
    pub fn new(now: Now) -> Self {
        Self { now, lapsed: false }
    }

    /// A suspended machine shows as drift, because its monotonic clock stands still.
    pub fn advance(&mut self, now: Now, longest_gap: Duration) {
        let gap = now.steady.saturating_sub(self.now.steady);
        let drift = now.wall.duration_since(self.now.wall).as_secs_f64() - gap.as_secs_f64();
        self.lapsed |= gap > longest_gap || drift.abs() > LONGEST_DRIFT.as_secs_f64();
        self.now = now;
    }

    pub fn steady(&self) -> Duration {
        self.now.steady
    }

    /// The monotonic time at which the wall clock will show `wall`, or now if that is past.
    pub fn steady_at(&self, wall: Timestamp) -> Duration {
        self.now.steady + Duration::try_from(self.now.wall.duration_until(wall)).unwrap_or_default()
    }

    pub fn has_lapsed(&self) -> bool {
        self.lapsed
    }

    pub fn take_lapse(&mut self) -> bool {
        std::mem::take(&mut self.lapsed)
    }
}
