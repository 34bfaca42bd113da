//! A length of time.

use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::str::FromStr;

use crate::ParseError;
use crate::config::text::text_setting;

/// A length of time, to the millisecond. Arithmetic on it saturates, and never goes below zero.
///
/// It is written as in Go, and days work too.
///
/// ```
/// # use usher_sdk::Duration;
/// assert_eq!("1h30m".parse(), Ok(Duration::from_minutes(90)));
/// assert_eq!("1.5d".parse::<Duration>().unwrap().to_string(), "1d12h");
/// assert!("5".parse::<Duration>().is_err());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(u64);

const MILLISECOND: u64 = 1_000_000;
/// Each unit in nanoseconds. The first five are those that are printed.
const UNITS: [(&str, u64); 9] = [
    ("d", 86_400_000 * MILLISECOND),
    ("h", 3_600_000 * MILLISECOND),
    ("m", 60_000 * MILLISECOND),
    ("s", 1000 * MILLISECOND),
    ("ms", MILLISECOND),
    ("us", 1000),
    ("µs", 1000),
    ("μs", 1000),
    ("ns", 1),
];

impl Duration {
    const EXPECTED: &str = "a duration such as 90s, 1h30m or 2d";

    /// No time at all.
    pub const ZERO: Self = Self(0);

    /// So many milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// So many seconds.
    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// So many minutes.
    pub const fn from_minutes(minutes: u64) -> Self {
        Self(minutes.saturating_mul(60_000))
    }

    /// So many hours.
    pub const fn from_hours(hours: u64) -> Self {
        Self(hours.saturating_mul(3_600_000))
    }

    /// So many days of 24 hours.
    pub const fn from_days(days: u64) -> Self {
        Self(days.saturating_mul(86_400_000))
    }

    /// Its length in milliseconds.
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// Its length in whole seconds.
    pub const fn as_secs(self) -> u64 {
        self.0 / 1000
    }

    /// Whether it is no time at all.
    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn from_host(millis: i64) -> Self {
        Self(millis.max(0).unsigned_abs())
    }
}

fn nanoseconds(text: &str) -> Option<u64> {
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0_u64;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_number(c))?);
        let (unit, after) = after.split_at(after.find(is_number).unwrap_or(after.len()));
        let mut scale = UNITS.iter().find(|(name, _)| *name == unit)?.1;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if !whole.is_empty() || fraction.is_empty() {
            total = total.checked_add(whole.parse::<u64>().ok()?.checked_mul(scale)?)?;
        }
        for digit in fraction.chars() {
            scale /= 10;
            total = total.checked_add(u64::from(digit.to_digit(10)?) * scale)?;
        }
        if after.is_empty() {
            return Some(total);
        }
        rest = after;
    }
}

impl FromStr for Duration {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let nanoseconds = nanoseconds(text).ok_or_else(|| ParseError::new(text, Self::EXPECTED))?;
        Ok(Self(nanoseconds.div_ceil(MILLISECOND)))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0s");
        }
        let mut rest = self.0;
        for (unit, nanoseconds) in &UNITS[..5] {
            let millis = nanoseconds / MILLISECOND;
            if rest >= millis {
                write!(f, "{}{unit}", rest / millis)?;
                rest %= millis;
            }
        }
        Ok(())
    }
}

text_setting!(Duration, "string", "go-duration");

impl Add for Duration {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Duration {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u32> for Duration {
    type Output = Self;

    fn mul(self, times: u32) -> Self {
        Self(self.0.saturating_mul(times.into()))
    }
}
