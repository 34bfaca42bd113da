//! Virtual time, and what is due on it.

use std::collections::BTreeMap;

/// Milliseconds since the simulation began, or a length of time.
pub type Millis = i64;

pub const SECOND: Millis = 1_000;
pub const MINUTE: Millis = 60 * SECOND;

/// Events by time. Those due at the same time keep the order in which they were added.
pub struct Agenda<T> {
    events: BTreeMap<(Millis, u64), T>,
    added: u64,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self { events: BTreeMap::new(), added: 0 }
    }
}

impl<T> Agenda<T> {
    pub fn add(&mut self, at: Millis, event: T) {
        self.added += 1;
        self.events.insert((at, self.added), event);
    }

    pub fn next_time(&self) -> Option<Millis> {
        self.events.first_key_value().map(|((at, _), _)| *at)
    }

    pub fn pop(&mut self) -> Option<T> {
        self.events.pop_first().map(|(_, event)| event)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.events.values()
    }
}
