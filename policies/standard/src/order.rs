//! The part `order`: which pending node is asked about first.

use usher_sdk::prelude::*;

/// The nodes whose last run is oldest go first, and otherwise they go in system-upgrade-controller's order.
///
/// A node that a disruption budget would block goes after the others that last ran the same target. It stays ahead of
/// those that ran a later one, or rollouts that are cut short would never reach it.
pub fn keys(plan: Plan, nodes: &[Node]) -> Vec<Key> {
    let (digests, last_runs) = (plan.digests(nodes), plan.last_runs(nodes));
    let mut blocked = plan.blocked_by_budgets();
    // Each key is a single number, which needs no sorting here. Those of nodes that never ran are negative.
    if blocked.is_empty() {
        let key = |(digest, last_run): (u64, Option<Time>)| match last_run {
            Some(time) => (millis(time) << 20 | (digest >> 44) as i64).into(),
            None => (i64::MIN + (digest >> 1) as i64).into(),
        };
        return digests.into_iter().zip(last_runs).map(key).collect();
    }
    blocked.sort_unstable();
    let targets = plan.last_targets(nodes);
    let ages = places_by_age(&targets, &last_runs);
    let key = |at: usize| {
        let is_blocked = i64::from(blocked.binary_search(&nodes[at]).is_ok());
        match targets[at].zip(last_runs[at]) {
            Some((target, time)) => {
                (ages[target as usize] << 55 | is_blocked << 54 | millis(time) << 11 | (digests[at] >> 53) as i64)
                    .into()
            }
            None => (i64::MIN + (is_blocked << 62 | (digests[at] >> 2) as i64)).into(),
        }
    };
    (0..nodes.len()).map(key).collect()
}

/// In 43 bits.
fn millis(time: Time) -> i64 {
    time.unix_millis().clamp(0, (1 << 43) - 1)
}

/// By the number of a target, in 8 bits: how many others were run before it.
fn places_by_age(targets: &[Option<u32>], last_runs: &[Option<Time>]) -> Vec<i64> {
    let mut oldest = vec![i64::MAX; targets.iter().flatten().max().map_or(0, |last| *last as usize + 1)];
    for (target, time) in targets.iter().zip(last_runs).filter_map(|(target, time)| target.zip(*time)) {
        oldest[target as usize] = oldest[target as usize].min(millis(time));
    }
    let mut sorted = oldest.clone();
    sorted.sort_unstable();
    oldest.iter().map(|time| sorted.partition_point(|other| other < time).min(255) as i64).collect()
}
