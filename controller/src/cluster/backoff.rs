//! The pause before a failed request is made again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Doubles each time, and is spread so that those who failed together do not return together.
    pub fn next(&mut self) -> Duration {
        let full = (FIRST * 2u32.pow(self.failures.min(10))).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        full.mul_f64(rand::random_range(0.5..1.0))
    }
}
