//! Waiting for something to happen, or making sure that it does not.

use std::thread::sleep;
use std::time::{Duration, Instant};

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Generous, because a busy machine must not fail a test. `USHER_TEST_PATIENCE` sets it in seconds.
fn timeout() -> Duration {
    let setting = std::env::var("USHER_TEST_PATIENCE").ok();
    secs(setting.and_then(|seconds| seconds.parse().ok()).unwrap_or(180))
}

/// Waits until `find` gives a value. `what` reads as a statement: "n1 is cordoned".
#[track_caller]
pub fn until<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        let waited = start.elapsed();
        assert!(waited < timeout(), "after {waited:.0?} it is still not true that {what}");
        sleep((waited / 8).clamp(millis(50), millis(300)));
    }
}

/// Waits until `holds`.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    until(what, || holds().then_some(()));
}

/// Fails if `happens` at any time within `period`. First wait for a sign that the controller has
/// seen the situation, such as its message: otherwise a slow controller passes.
#[track_caller]
pub fn never(what: &str, period: Duration, mut happens: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        assert!(!happens(), "it must not happen that {what}");
        if start.elapsed() > period {
            return;
        }
        sleep(millis(200));
    }
}
