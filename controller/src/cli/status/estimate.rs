//! How long a rollout will still take, if it keeps its pace.

use jiff::SignedDuration;

use crate::facts::Timestamp;
use crate::report::{Progress, State};

/// The estimate. None before the first node is done, and while the rollout waits for a person.
pub fn time_left(progress: &Progress, concurrency: i64, now: Timestamp) -> Option<SignedDuration> {
    let enforced = || progress.waits.iter().filter(|wait| !wait.shadow);
    if !matches!(progress.state, State::Rolling | State::Waiting) || enforced().any(|wait| wait.reason.person.is_some())
    {
        return None;
    }
    let (began, last_release) = (progress.began?, progress.last_release?);
    let counts = &progress.counts;
    let mut at_once = u32::try_from(concurrency).unwrap_or(1).max(1);
    // A policy may allow fewer nodes at once than the Plan's concurrency.
    if counts.pending > 0 && counts.under_way > 0 {
        at_once = at_once.min(counts.under_way);
    }
    let waves = |nodes: u32| f64::from(nodes.div_ceil(at_once));
    if progress.released == 0 || last_release < began {
        return None;
    }
    let wave = last_release.duration_since(began).as_secs_f64() / waves(progress.released);
    let left = wave * waves(counts.pending + counts.under_way + counts.failed);
    let ahead = match progress.slots.iter().map(|slot| slot.admitted).min() {
        Some(oldest) => left - now.duration_since(oldest).as_secs_f64().clamp(0.0, wave),
        None => {
            let held_until = enforced().filter_map(|wait| wait.reason.until).max().unwrap_or(now);
            left + held_until.duration_since(now).as_secs_f64().max(0.0)
        }
    };
    // The last wave is overdue, and nothing says for how long.
    SignedDuration::try_from_secs_f64(ahead.round()).ok().filter(SignedDuration::is_positive)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{NodeCounts, SlotProgress, WaitProgress};
    use crate::rollout::Reason;

    fn at(minute: i64) -> Timestamp {
        Timestamp::from_second(minute * 60).unwrap()
    }

    /// Four of ten nodes done, two at a time, in twenty minutes.
    fn rolling() -> Progress {
        Progress {
            state: State::Rolling,
            began: Some(at(0)),
            last_release: Some(at(20)),
            released: 4,
            counts: NodeCounts { total: 10, done: 4, under_way: 2, pending: 4, ..NodeCounts::default() },
            slots: vec![SlotProgress { admitted: at(20), ..SlotProgress::default() }],
            ..Progress::default()
        }
    }

    fn held(reason: Reason) -> Progress {
        Progress { slots: vec![], waits: vec![WaitProgress { reason, ..WaitProgress::default() }], ..rolling() }
    }

    #[test]
    fn the_waves_to_come_take_as_long_as_those_done() {
        assert_eq!(time_left(&rolling(), 2, at(23)), Some(SignedDuration::from_mins(27)));
        assert_eq!(time_left(&rolling(), 9, at(23)), Some(SignedDuration::from_mins(27)), "a policy allows two");
        assert_eq!(
            time_left(&rolling(), 2, at(90)),
            Some(SignedDuration::from_mins(20)),
            "a late wave is not negative"
        );
        let last_wave = Progress { counts: NodeCounts { pending: 0, ..rolling().counts }, ..rolling() };
        assert_eq!(time_left(&last_wave, 2, at(90)), None);
    }

    #[test]
    fn a_hold_until_a_time_is_added_and_one_for_a_person_gives_no_estimate() {
        let closed = held(Reason::new("closed").until(Some(at(100))));
        assert_eq!(time_left(&closed, 2, at(40)), Some(SignedDuration::from_mins(90)));
        assert_eq!(time_left(&held(Reason::new("paused").awaiting_person("resume")), 2, at(40)), None);
        assert_eq!(time_left(&Progress { released: 0, ..rolling() }, 2, at(23)), None);
    }
}
