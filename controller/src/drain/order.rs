//! Pods leave in order of priority, so that those which serve the others are there until the others have gone.
//!
//! A pod may be stuck until one of higher priority leaves: its replacement needs that pod's place, say. So the order
//! gives way rather than fail a drain that `kubectl drain` would finish.

use jiff::SignedDuration;

use super::Assessment;
use crate::facts::{PodFacts, Timestamp};

/// The priority of `system-cluster-critical`. That of `system-node-critical` is higher still.
const CRITICAL: i32 = 2_000_000_000;
/// How long a pod waits for one of lower priority that is stuck.
const PATIENCE: SignedDuration = SignedDuration::from_mins(1);
const CRITICAL_PATIENCE: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Copy)]
pub struct Clock {
    /// When the evictions began.
    pub began: Timestamp,
    /// The drain's timeout.
    pub limit: Option<SignedDuration>,
    pub now: Timestamp,
}

#[derive(Debug, Default, PartialEq)]
pub struct Turn<'a> {
    /// The pods to evict now, the lowest priority first.
    pub evict: Vec<&'a PodFacts>,
    /// When another pod stops waiting.
    pub recheck: Option<Timestamp>,
}

pub fn turn<'a>(found: &Assessment<'a>, is_refused: impl Fn(&PodFacts) -> bool, clock: Clock) -> Turn<'a> {
    let stuck_since = |pod: &PodFacts| pod.deleted_at.or_else(|| is_refused(pod).then_some(clock.began));
    let running = found.evict.iter().filter(|pod| !pod.finished).chain(&found.leaving);
    let running: Vec<_> = running.map(|pod| (pod.priority, stuck_since(pod))).collect();
    let after = |time: Timestamp, duration| time.checked_add(duration).unwrap_or(Timestamp::MAX);
    // The last pods get at least half of the timeout.
    let half_time = clock.limit.map_or(Timestamp::MAX, |limit| after(clock.began, limit / 2));

    let mut turn = Turn::default();
    for &pod in &found.evict {
        let patience = if pod.priority >= CRITICAL { CRITICAL_PATIENCE } else { PATIENCE };
        let lower = running.iter().filter(|(priority, _)| *priority < pod.priority && !pod.finished);
        let waits = lower.map(|(_, stuck)| stuck.map_or(Timestamp::MAX, |since| after(since, patience)));
        match waits.max().map(|until| until.min(half_time)).filter(|until| *until > clock.now) {
            None => turn.evict.push(pod),
            Some(until) if until == Timestamp::MAX => {}
            Some(until) => turn.recheck = turn.recheck.into_iter().chain([until]).min(),
        }
    }
    turn.evict.sort_by_key(|pod| pod.priority);
    turn
}
