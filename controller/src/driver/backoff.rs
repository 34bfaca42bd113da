//! The pauses between the retries of a failed request.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const SHORTEST: Duration = Duration::from_millis(50);
/// Before jitter, which may double it.
const LONGEST: Duration = Duration::from_secs(4);

pub struct Backoff {
    builder: ExponentialBuilder,
    pauses: ExponentialBackoff,
}

impl Backoff {
    /// `seed` is for the jitter, which keeps clients that failed together from retrying together.
    pub fn new(seed: u64) -> Self {
        let builder = ExponentialBuilder::new().with_min_delay(SHORTEST).with_max_delay(LONGEST).without_max_times();
        let builder = builder.with_jitter().with_jitter_seed(seed);
        Self { builder, pauses: builder.build() }
    }

    pub fn next_pause(&mut self) -> Duration {
        self.pauses.next().unwrap_or(LONGEST)
    }

    pub fn reset(&mut self) {
        self.pauses = self.builder.build();
    }
}
