//! A time in the past, as a flag gives it.

use std::str::FromStr;

use jiff::SignedDuration;

use crate::facts::Timestamp;
use crate::simulate::Span;

#[derive(Clone, Copy, Debug)]
pub enum When {
    At(Timestamp),
    Ago(SignedDuration),
}

impl When {
    pub fn time(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::Ago(duration) => now.checked_sub(duration).unwrap_or(Timestamp::MIN),
        }
    }
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ago = || text.parse().map(|Span(millis)| Self::Ago(SignedDuration::from_millis(millis)));
        text.parse().map(Self::At).or_else(|_| ago()).map_err(|_| {
            "write a time with its zone, such as 2030-01-07T09:00:00Z or 2030-01-07T09:00+01:00, or how long ago, such as 90m or 2d"
        })
    }
}
