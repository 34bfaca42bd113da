//! Time-zone rules. The controller includes this file too, so the test kit agrees with it.

use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};

/// From the bundled database. usher's image has none, and every machine must give the same answer.
pub fn find(name: &str) -> Option<TimeZone> {
    TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown())
}

/// Passes over the transitions that change only the zone's abbreviation, and not its offset.
pub fn next_change(zone: &TimeZone, after: Timestamp) -> Option<Timestamp> {
    let before = zone.to_offset(after);
    Some(zone.following(after).take(16).find(|transition| transition.offset() != before)?.timestamp())
}

/// Clamps a policy's time, so that adding a duration to it cannot overflow.
pub fn time(millis: i64) -> Timestamp {
    const YEAR_9000: i64 = 221_845_392_000_000;
    Timestamp::from_millisecond(millis.clamp(0, YEAR_9000)).unwrap_or_default()
}
