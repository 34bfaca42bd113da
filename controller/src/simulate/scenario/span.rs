//! Lengths of time and moments, as a scenario writes them and a timeline shows them.

use std::fmt;
use std::str::FromStr;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

use crate::facts::Timestamp;
use crate::plan::parse_duration;
use crate::simulate::agenda::{MINUTE, Millis, SECOND};

pub const DAY: Millis = 24 * 60 * MINUTE;

/// A duration as in Go, which may begin with days: `90s`, `1h30m`, `2d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Millis);

/// So long after the start, or at a time.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    After(Span),
    At(Timestamp),
}

impl Span {
    pub const LONGEST: Self = Self(3650 * DAY);
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not a duration; write one such as 90s, 1h30m or 2d");
        let (days, rest) = match text.trim().split_once('d') {
            Some((days, rest)) => {
                (days.parse::<u32>().map_err(|_| malformed())?, if rest.is_empty() { "0" } else { rest })
            }
            None => (0, text.trim()),
        };
        let rest = parse_duration(rest).ok().filter(|rest| !rest.is_negative()).ok_or_else(malformed)?;
        let span = Self(Millis::from(days) * DAY + rest.as_millis() as Millis);
        if span > Self::LONGEST {
            return Err(format!("{text:?} is too long; a simulation spans at most {}", Self::LONGEST));
        }
        Ok(span)
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(':') || text.matches('-').count() > 1 {
            let malformed =
                |_| format!("{text:?} is not a time; write one with its zone, such as 2030-01-07T09:00:00Z");
            return text.trim().parse().map(Self::At).map_err(malformed);
        }
        text.parse().map(Self::After)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0;
        let mut text = String::new();
        for (unit, length) in [("d", DAY), ("h", 60 * MINUTE), ("m", MINUTE), ("s", SECOND)] {
            if left >= length {
                text += &format!("{}{unit}", left / length);
            }
            left %= length;
        }
        f.pad(if text.is_empty() { "0s" } else { &text })
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Written)?.parse().map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Written)?.parse().map_err(D::Error::custom)
    }
}

/// Reads a number as text, so that `0` is accepted and `90` gets an error about the missing unit.
struct Written;

impl Visitor<'_> for Written {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a duration such as 90s, 1h30m or 2d")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_shown_as_it_is_written() {
        for text in ["0s", "45s", "1h30m", "2d", "1d2h3m4s"] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_span_needs_a_unit_and_no_sign_and_has_a_limit() {
        for text in ["90", "-5m", "d", "1.5d", "1d-2h", "", "4000000000d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
