//! A number of nodes, or a share of them.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;
use crate::config::text::{digits, text_setting};

/// A count such as `2`, or a percentage such as `10%` or `0.5%`.
///
/// ```
/// # use usher_sdk::Amount;
/// let tenth: Amount = "10%".parse().unwrap();
/// assert_eq!((tenth.of_rounded_down(25), tenth.of_rounded_up(25)), (2, 3));
/// assert_eq!(Amount::count(4).of_rounded_down(25), 4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount(Form);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Count(u32),
    /// In hundredths of a percent.
    Share(u32),
}

const WHOLE: u32 = 10_000;

impl Amount {
    const EXPECTED: &str = "a count such as 2, or a percentage up to 100% such as 10%";

    /// So many, whatever the total.
    pub const fn count(count: u32) -> Self {
        Self(Form::Count(count))
    }

    /// So many in a hundred, up to all.
    pub const fn percent(percent: u32) -> Self {
        Self(Form::Share(if percent < 100 { percent * 100 } else { WHOLE }))
    }

    /// How many that is of a total, with a fraction dropped.
    pub fn of_rounded_down(self, total: u32) -> u32 {
        self.of(total, 0)
    }

    /// How many that is of a total, with a fraction made whole.
    pub fn of_rounded_up(self, total: u32) -> u32 {
        self.of(total, WHOLE - 1)
    }

    /// Whether it is a percentage.
    pub fn is_percentage(self) -> bool {
        matches!(self.0, Form::Share(_))
    }

    /// Whether it is none of any total.
    pub fn is_zero(self) -> bool {
        matches!(self.0, Form::Count(0) | Form::Share(0))
    }

    fn of(self, total: u32, rounding: u32) -> u32 {
        match self.0 {
            Form::Count(count) => count,
            Form::Share(share) => {
                ((u64::from(total) * u64::from(share) + u64::from(rounding)) / u64::from(WHOLE)) as u32
            }
        }
    }
}

impl Default for Amount {
    fn default() -> Self {
        Self::count(0)
    }
}

fn share(percent: &str) -> Option<u32> {
    let (whole, fraction) = percent.split_once('.').unwrap_or((percent, "0"));
    let hundredths = digits(fraction)?.checked_mul(*[10, 1].get(fraction.len() - 1)?)?;
    digits(whole)?.checked_mul(100)?.checked_add(hundredths).filter(|share| *share <= WHOLE)
}

impl FromStr for Amount {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let form = match text.strip_suffix('%') {
            Some(percent) => share(percent).map(Form::Share),
            None => digits(text).map(Form::Count),
        };
        form.map(Self).ok_or_else(|| ParseError::new(text, Self::EXPECTED))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Form::Count(count) => write!(f, "{count}"),
            Form::Share(share) if share % 100 == 0 => write!(f, "{}%", share / 100),
            Form::Share(share) if share % 10 == 0 => write!(f, "{}.{}%", share / 100, share / 10 % 10),
            Form::Share(share) => write!(f, "{}.{:02}%", share / 100, share % 100),
        }
    }
}

text_setting!(Amount, ["integer", "string"], "count-or-percentage");
