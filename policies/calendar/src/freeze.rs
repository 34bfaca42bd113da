//! A stretch of time in which nothing is upgraded.

use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;

use usher_sdk::prelude::*;
use usher_sdk::{Date, TimeOfDay, Zone};

/// A stretch of time in which nothing is upgraded.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
pub struct Freeze {
    /// What the status calls it.
    name: Option<String>,
    /// Its first day, as in `2026-12-24`, or the time at which it begins, as in `2026-12-24 16:00`.
    from: Moment,
    /// Its last day, or the time at which it is over. The default is the day on which it begins.
    to: Option<Moment>,
    #[serde(skip)]
    span: OnceCell<Range<Time>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", try_from = "String")]
#[schemars(with = "String")]
enum Moment {
    Day(Date),
    Local(Date, TimeOfDay),
    Exact(Time),
}

impl TryFrom<String> for Moment {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let local = || {
            let (date, clock) = text.split_once([' ', 'T'])?;
            Some(Self::Local(date.parse().ok()?, clock.parse().ok()?))
        };
        let moment = text.parse().map(Self::Day).or_else(|_| text.parse().map(Self::Exact)).ok().or_else(local);
        moment.ok_or_else(|| format!("\"{text}\" is not a date such as 2026-12-24, or a time such as 2026-12-24 16:00"))
    }
}

impl Moment {
    /// A whole day stands for this time of it.
    fn time(self, zone: &Zone, of_day: TimeOfDay) -> Time {
        match self {
            Self::Day(date) => zone.time(date, of_day),
            Self::Local(date, clock) => zone.time(date, clock),
            Self::Exact(time) => time,
        }
    }
}

impl Freeze {
    pub fn check(&self, key: &str, zone: &Zone) -> Result<(), ConfigError> {
        if self.span(zone).is_empty() {
            return Err(ConfigError::new(format!("{key}.to"), "is not after `from`; check the year"));
        }
        Ok(())
    }

    pub fn span(&self, zone: &Zone) -> &Range<Time> {
        self.span.get_or_init(|| {
            let start = self.from.time(zone, TimeOfDay::MIDNIGHT);
            start..self.to.unwrap_or_else(|| Moment::Day(zone.local(start).0)).time(zone, TimeOfDay::END_OF_DAY)
        })
    }
}

impl fmt::Display for Freeze {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "the freeze \"{name}\""),
            None => f.write_str("a freeze"),
        }
    }
}
