//! The world's reads.

use super::{change, clock, json_at, see};
use crate::host::types::Availability;
use crate::testing::cluster::Reading;

/// Notes a fact that is not known, since a verdict must not rest on it.
pub(super) fn noting(state: Availability) -> Availability {
    if let Availability::Pending(why) | Availability::Unavailable(why) = &state {
        change(|cluster| cluster.said.unknown_read = Some(why.clone()));
    }
    state
}

fn reading<T>(read: &str, look: impl FnOnce(&Reading) -> T) -> T {
    noting(see(|cluster| cluster.reads[read].state.clone()));
    see(|cluster| look(&cluster.reads[read]))
}

pub fn granted() -> Vec<String> {
    see(|cluster| cluster.reads.keys().filter(|name| !name.contains('/')).cloned().collect())
}

pub fn state(read: &str) -> Availability {
    reading(read, |reading| reading.state.clone())
}

pub fn as_of(read: &str) -> Option<i64> {
    reading(read, |reading| reading.obstacle().is_none().then(|| reading.as_of.unwrap_or_else(clock::now)))
}

pub fn count(read: &str) -> u32 {
    reading(read, |reading| reading.items.len() as u32)
}

pub fn column(read: &str, path: &[String]) -> Vec<Option<String>> {
    check_kept(read, path);
    (0..count(read)).map(|item| field(read, item, path)).collect()
}

pub fn field(read: &str, item: u32, path: &[String]) -> Option<String> {
    check_kept(read, path);
    reading(read, |reading| json_at(reading.items.get(item as usize)?, path.iter().map(String::as_str)))
}

fn check_kept(read: &str, path: &[String]) {
    let is_kept = see(|cluster| cluster.kept_fields(read).is_none_or(|kept| kept.reach(path)));
    assert!(is_kept, "the policy asked for {} of {read}, which its `fields` leaves out", path.join("."));
}
