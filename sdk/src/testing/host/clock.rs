//! The world's clock, and real time-zone rules.

use jiff::Timestamp;

use super::{change, see};
use crate::testing::cron::Timetable;
use crate::testing::zones::{self, time};

pub fn now() -> i64 {
    see(|cluster| cluster.now)
}

pub fn zone_offset(zone: &str, at: i64) -> Option<i32> {
    Some(zones::find(zone)?.to_offset(time(at)).seconds())
}

pub fn zone_next_change(zone: &str, after: i64) -> Option<i64> {
    zones::next_change(&zones::find(zone)?, time(after)).map(Timestamp::as_millisecond)
}

pub fn cron_firings(line: &str, zone: &str, at: i64) -> Result<(Option<i64>, Option<i64>), String> {
    let (timetable, at) = (Timetable::new(line, zone)?, time(at));
    Ok([timetable.last_by(at), timetable.next_after(at)].map(|time| time.map(Timestamp::as_millisecond)).into())
}

pub fn wake_at(at: i64) {
    let at = Some(time(at).as_millisecond()).filter(|at| *at > now());
    change(|cluster| cluster.said.wake = cluster.said.wake.into_iter().chain(at).min());
}

pub fn revision() -> u64 {
    see(|cluster| cluster.revision)
}

pub fn watched_since() -> i64 {
    see(|cluster| cluster.watched_since)
}
