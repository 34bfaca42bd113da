//! Keeps a notifier within its service's rate limit. It is stored, so that a controller that keeps crashing does too.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::Format;
use crate::facts::Timestamp;

/// Neither a service's `Retry-After` nor a clock that was set back stops a notifier for longer.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pace {
    not_before: Timestamp,
    /// When the whole burst is allowed again.
    rested: Timestamp,
}

/// The least time between two requests, the time that each costs in the long run, and how many may come sooner than that.
pub fn limits(format: Format) -> (SignedDuration, SignedDuration, i32) {
    let (gap, cost, burst) = match format {
        Format::Slack => (1_000, 1_000, 0),
        // 30 a minute in a channel.
        Format::Discord => (2_000, 2_000, 0),
        // 4 a second, 100 an hour, 150 in two hours and 1,800 a day.
        Format::Teams => (1_000, 60_000, 20),
        // 60 at once, and then one in five seconds.
        Format::Ntfy => (1_000, 5_000, 20),
        Format::CloudEvents => (100, 100, 0),
    };
    (SignedDuration::from_millis(gap), SignedDuration::from_millis(cost), burst)
}

impl Pace {
    /// How long to wait before the next request.
    pub fn wait(&self, now: Timestamp) -> std::time::Duration {
        now.duration_until(self.not_before).clamp(SignedDuration::ZERO, LONGEST_WAIT).unsigned_abs()
    }

    /// Notes a request that has just been answered. `pause` is what the answer calls for.
    pub fn count(&mut self, format: Format, pause: std::time::Duration, now: Timestamp) {
        let (gap, cost, burst) = limits(format);
        let pause = SignedDuration::try_from(pause).unwrap_or(LONGEST_WAIT).clamp(gap, LONGEST_WAIT);
        self.rested = self.rested.clamp(now, now + cost * (burst + 1)) + cost;
        self.not_before = (now + pause).max(self.rested - cost * burst);
    }
}
