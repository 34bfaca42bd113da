//! A reading of a wall clock.

use std::fmt;
use std::str::FromStr;

use super::{DAY, SECOND};
use crate::ParseError;
use crate::config::text::{digits, text_setting};

/// A time of day, to the second: `22:00`, `22:00:30`, `22`, `10pm` or `10:30pm`. `24:00` is the end of the day.
///
/// ```
/// # use usher_sdk::TimeOfDay;
/// assert_eq!("10:30pm".parse().ok(), TimeOfDay::new(22, 30, 0));
/// assert_eq!("12am".parse(), Ok(TimeOfDay::MIDNIGHT));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimeOfDay {
    seconds: u32,
}

impl TimeOfDay {
    const EXPECTED: &str = "a time of day such as 22:00 or 10pm";

    /// The start of the day.
    pub const MIDNIGHT: Self = Self { seconds: 0 };
    /// The end of the day, `24:00`.
    pub const END_OF_DAY: Self = Self { seconds: 86_400 };

    /// That time, if a clock can show it.
    pub fn new(hour: u32, minute: u32, second: u32) -> Option<Self> {
        let shown = (hour < 24 && minute < 60 && second < 60) || (hour, minute, second) == (24, 0, 0);
        shown.then(|| Self { seconds: hour * 3600 + minute * 60 + second })
    }

    /// Its hour.
    pub fn hour(self) -> u32 {
        self.seconds / 3600
    }

    /// Its minute.
    pub fn minute(self) -> u32 {
        self.seconds / 60 % 60
    }

    /// Its second.
    pub fn second(self) -> u32 {
        self.seconds % 60
    }

    pub(super) fn containing(millis: i64) -> Self {
        Self { seconds: (millis.rem_euclid(DAY) / SECOND) as u32 }
    }

    pub(super) fn millis(self) -> i64 {
        i64::from(self.seconds) * SECOND
    }

    pub(crate) fn next_second(self) -> Self {
        Self { seconds: self.seconds + 1 }.min(Self::END_OF_DAY)
    }
}

fn parse(text: &str) -> Option<TimeOfDay> {
    let text = text.to_ascii_lowercase();
    let (clock, half) = match (text.strip_suffix("am"), text.strip_suffix("pm")) {
        (Some(clock), _) => (clock, Some(0)),
        (_, Some(clock)) => (clock, Some(12)),
        _ => (text.as_str(), None),
    };
    let mut parts = clock.splitn(3, ':');
    let hour = match (digits(parts.next()?)?, half) {
        (hour, None) => hour,
        (hour @ 0..=12, Some(half)) => hour % 12 + half,
        _ => return None,
    };
    let minute = parts.next().map_or(Some(0), |minute| digits(minute).filter(|_| minute.len() == 2))?;
    // Go, which reads a Plan's window for system-upgrade-controller, lets seconds have a fraction.
    let second = parts.next().map_or(Some(0), |second| digits(second.split(['.', ',']).next()?))?;
    TimeOfDay::new(hour, minute, second)
}

impl FromStr for TimeOfDay {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse(text).ok_or_else(|| ParseError::new(text, Self::EXPECTED))
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.hour(), self.minute())?;
        if self.second() > 0 { write!(f, ":{:02}", self.second()) } else { Ok(()) }
    }
}

text_setting!(TimeOfDay, "string", "time-of-day");
