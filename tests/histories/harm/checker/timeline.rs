//! A value over time.

use usher::simulate::Millis;

/// Each value, and when it was set.
pub struct Timeline<T>(Vec<(Millis, T)>);

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: PartialEq> Timeline<T> {
    pub fn set(&mut self, now: Millis, value: T) {
        if self.0.last().is_none_or(|(_, last)| *last != value) {
            self.0.push((now, value));
        }
    }

    /// Every value that it has had from that moment on, the newest first.
    pub fn since(&self, from: Millis) -> impl Iterator<Item = &T> {
        let first = self.0.iter().rposition(|(at, _)| *at < from).unwrap_or(0);
        self.0[first..].iter().rev().map(|(_, value)| value)
    }
}

impl Timeline<bool> {
    pub fn was_true_since(&self, from: Millis) -> bool {
        self.since(from).any(|&value| value)
    }

    /// Whether it has been true for `length` on end, after `from` and by `now`. A lapse after `heard_until` is forgiven.
    pub fn has_held(&self, length: Millis, from: Millis, heard_until: Millis, now: Millis) -> bool {
        let ends = self.0.iter().skip(1).map(|(at, _)| *at).chain([Millis::MAX]);
        self.0.iter().zip(ends).any(|(&(start, value), end)| {
            let due = start.max(from) + length;
            value && due <= now && end >= due.min(heard_until)
        })
    }
}
