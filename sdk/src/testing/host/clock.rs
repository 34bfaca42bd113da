//! The world's clock, and real time-zone rules.

use jiff::{Timestamp, tz::TimeZone};

use super::{change, see};
use crate::testing::cron::Timetable;

pub fn now() -> i64 {
    see(|cluster| cluster.now)
}

pub fn zone_offset(zone: &str, at: i64) -> Option<i32> {
    Some(TimeZone::get(zone).ok()?.to_offset(Timestamp::from_millisecond(at).ok()?).seconds())
}

pub fn zone_next_change(zone: &str, after: i64) -> Option<i64> {
    let zone = TimeZone::get(zone).ok()?;
    let change = zone.following(Timestamp::from_millisecond(after).ok()?).next()?;
    Some(change.timestamp().as_millisecond())
}

pub fn cron_firings(line: &str, zone: &str, at: i64) -> Result<(Option<i64>, Option<i64>), String> {
    let (timetable, at) = (Timetable::new(line, zone)?, Timestamp::from_millisecond(at).unwrap_or_default());
    Ok([timetable.last_by(at), timetable.next_after(at)].map(|time| time.map(Timestamp::as_millisecond)).into())
}

pub fn wake_at(at: i64) {
    change(|cluster| cluster.said.wake = cluster.said.wake.into_iter().chain([at]).min());
}

pub fn revision() -> u64 {
    see(|cluster| cluster.revision)
}

pub fn watched_since() -> i64 {
    see(|cluster| cluster.watched_since)
}
