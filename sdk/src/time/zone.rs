//! Between instants and wall clocks, by the controller's time-zone rules.

use std::fmt;
use std::str::FromStr;

use super::{DAY, Date, SECOND, Time, TimeOfDay};
use crate::ParseError;
use crate::config::text::text_setting;
use crate::host::clock;

/// An IANA time zone. The default is UTC.
///
/// ```
/// # use usher_sdk::{Time, Zone};
/// let berlin: Zone = "Europe/Berlin".parse().unwrap();
/// let (date, clock) = berlin.local("2026-07-01T22:30:00Z".parse().unwrap());
/// assert_eq!(format!("{date} {clock}"), "2026-07-02 00:30");
/// assert_eq!(berlin.time(date, clock).to_string(), "2026-07-01T22:30:00Z");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Zone(Option<String>);

impl Zone {
    const EXPECTED: &str = "an IANA time zone such as Europe/Berlin or UTC";

    /// Coordinated Universal Time.
    pub const UTC: Self = Self(None);

    /// What calendars and clocks in this zone show at an instant.
    pub fn local(&self, time: Time) -> (Date, TimeOfDay) {
        let shown = time.unix_millis() + self.offset(time.unix_millis());
        (Date::containing(shown), TimeOfDay::containing(shown))
    }

    /// The first instant at which clocks in this zone show that time, or a later one. So a time that daylight saving
    /// repeats means its first turn, and one that it skips means the moment of the jump.
    pub fn time(&self, date: Date, time_of_day: TimeOfDay) -> Time {
        let shown = date.millis() + time_of_day.millis();
        let mut from = shown - 2 * DAY;
        loop {
            let reached = from.max(shown - self.offset(from));
            match self.next_change(from) {
                Some(change) if from < change && change <= reached => from = change,
                _ => return Time::from_unix_millis(reached),
            }
        }
    }

    fn offset(&self, at: i64) -> i64 {
        let seconds = self.0.as_deref().and_then(|name| clock::zone_offset(name, at));
        i64::from(seconds.unwrap_or(0)) * SECOND
    }

    fn next_change(&self, after: i64) -> Option<i64> {
        clock::zone_next_change(self.0.as_deref()?, after)
    }
}

impl FromStr for Zone {
    type Err = ParseError;

    fn from_str(name: &str) -> Result<Self, ParseError> {
        match name {
            "UTC" => Ok(Self::UTC),
            _ if clock::zone_offset(name, 0).is_some() => Ok(Self(Some(name.into()))),
            _ => Err(ParseError::new(name, Self::EXPECTED)),
        }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_deref().unwrap_or("UTC"))
    }
}

text_setting!(Zone, "string", "time-zone");
