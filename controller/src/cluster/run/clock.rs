//! Runs the driver on the real clocks.

use std::collections::VecDeque;

use tokio::time::{Instant, sleep};

use crate::cluster::watch::cache::Shared;
use crate::driver::{Driver, DriverEvent, Effect, MAX_IN_FLIGHT, Now, TICK};
use crate::facts::Timestamp;

pub(crate) struct ClockedDriver {
    driver: Driver,
    shared: Shared,
    started: Instant,
    effects: VecDeque<Effect>,
}

impl ClockedDriver {
    pub fn new(shared: &Shared) -> Self {
        let started = Instant::now();
        let driver = Driver::new(now(started), rand::random(), MAX_IN_FLIGHT);
        Self { driver, shared: shared.clone(), started, effects: VecDeque::new() }
    }

    pub fn get(&self) -> &Driver {
        &self.driver
    }

    /// The events that other tasks have left in the inbox go first.
    pub fn send(&mut self, event: DriverEvent) {
        for event in self.shared.write(|cache| std::mem::take(&mut cache.inbox)).into_iter().chain([event]) {
            self.effects.extend(self.driver.handle(event, now(self.started)));
        }
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// At most a tick away, so that the driver can tell a freeze from a quiet time.
    pub fn next_poll(&self) -> Instant {
        let tick = self.started.elapsed() + TICK;
        self.started + self.driver.deadlines().earliest().map_or(tick, |at| at.min(tick))
    }

    /// Keeps ticking meanwhile, so that the driver does not take a slow server for a freeze.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        tokio::pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                () = sleep(TICK) => self.send(DriverEvent::Slept(TICK)),
            }
        }
    }
}

fn now(started: Instant) -> Now {
    Now { steady: started.elapsed(), wall: Timestamp::now() }
}
