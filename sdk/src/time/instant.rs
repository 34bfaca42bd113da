//! An instant on the controller's clock.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use super::{DAY, Date, Duration, SECOND, TimeOfDay, Zone};
use crate::ParseError;
use crate::config::text::{digits, text_setting};
use crate::host::clock;

/// An instant, to the millisecond. It is written as in RFC 3339, and arithmetic on it saturates.
///
/// ```
/// # use usher_sdk::{Duration, Time};
/// let start: Time = "2026-03-01T10:00:00+01:00".parse().unwrap();
/// let end = start + Duration::from_minutes(90);
/// assert_eq!(end.to_string(), "2026-03-01T10:30:00Z");
/// assert_eq!(end - start, Duration::from_minutes(90));
/// assert_eq!(start - end, Duration::ZERO);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

/// The years 1 to 9998, which the controller can show in any time zone.
const RANGE: (i64, i64) = (-719_162 * DAY, 2_932_532 * DAY - 1);

impl Time {
    const EXPECTED: &str = "a time such as 2026-03-01T22:00:00Z";

    /// The time of this pass. It does not move while the policy runs, and in a simulation it is virtual.
    pub fn now() -> Self {
        Self::from_unix_millis(clock::now())
    }

    /// From milliseconds since 1970-01-01 UTC.
    pub fn from_unix_millis(millis: i64) -> Self {
        Self(millis.clamp(RANGE.0, RANGE.1))
    }

    /// Milliseconds since 1970-01-01 UTC.
    pub const fn unix_millis(self) -> i64 {
        self.0
    }

    /// Whether it is now or earlier.
    pub fn has_come(self) -> bool {
        self <= Self::now()
    }

    /// How long ago it was; zero if it is still to come.
    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    /// Has the controller ask again at this time, though no fact changes. [`Wait::until`](crate::Wait::until) does so
    /// already; this is for a second deadline, or for a pass that will run out.
    pub fn wake(self) {
        clock::wake_at(self.0);
    }
}

fn parse(text: &str) -> Option<Time> {
    let (date, rest) = text.split_once(['T', 't', ' '])?;
    let (clock, offset) = rest.split_at(rest.find(['Z', 'z', '+', '-'])?);
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    let millis = digits(&format!("{fraction:0<3}").chars().take(3).collect::<String>())?;
    let east = match offset.split_at(1) {
        ("Z" | "z", "") => 0,
        ("+", hours) => hours.parse::<TimeOfDay>().ok()?.millis(),
        ("-", hours) => -hours.parse::<TimeOfDay>().ok()?.millis(),
        _ => return None,
    };
    let local = date.parse::<Date>().ok()?.millis() + clock.parse::<TimeOfDay>().ok()?.millis();
    Some(Time::from_unix_millis(local + i64::from(millis) - east))
}

impl FromStr for Time {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse(text).ok_or_else(|| ParseError::new(text, Self::EXPECTED))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (date, clock) = Zone::UTC.local(*self);
        write!(f, "{date}T{:02}:{:02}:{:02}", clock.hour(), clock.minute(), clock.second())?;
        match self.0.rem_euclid(SECOND) {
            0 => f.write_str("Z"),
            millis => write!(f, ".{millis:03}Z"),
        }
    }
}

text_setting!(Time, "string", "date-time");

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_unix_millis(self.0.saturating_add_unsigned(duration.as_millis()))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::from_unix_millis(self.0.saturating_sub_unsigned(duration.as_millis()))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_host(self.0 - earlier.0)
    }
}
