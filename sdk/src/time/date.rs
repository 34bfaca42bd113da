//! Days of the calendar and of the week.

use std::fmt;
use std::str::FromStr;

use super::DAY;
use crate::ParseError;
use crate::config::text::{digits, text_setting};

/// A day of the Gregorian calendar, in no particular time zone.
///
/// ```
/// # use usher_sdk::{Date, Weekday};
/// let leap_day: Date = "2028-02-29".parse().unwrap();
/// assert_eq!(leap_day.weekday(), Weekday::Tuesday);
/// assert_eq!(leap_day.add_days(1).to_string(), "2028-03-01");
/// assert!("2027-02-29".parse::<Date>().is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date {
    /// Days since 1970-01-01.
    days: i64,
}

/// Days from 1970-01-01 to the first of a month. The thirteenth month begins the next year.
fn first_of(year: i64, month: i64) -> i64 {
    // Counted from March, a year has its leap day last.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 - 719_468
}

impl Date {
    const EXPECTED: &str = "a date such as 2026-12-24";

    /// The date with that year, month (1 to 12) and day, if there is one.
    pub fn new(year: i32, month: u32, day: u32) -> Option<Self> {
        let (year, month) = (i64::from(year), i64::from(month));
        let days = first_of(year, month) + i64::from(day) - 1;
        let exists = (0..=9999).contains(&year) && (1..=12).contains(&month) && day > 0;
        (exists && days < first_of(year, month + 1)).then_some(Self { days })
    }

    /// Its year.
    pub fn year(self) -> i32 {
        let guess = 1970 + (self.days * 400).div_euclid(146_097);
        (guess - 1..=guess + 1).rfind(|year| first_of(*year, 1) <= self.days).unwrap_or(guess) as i32
    }

    /// Its month, from 1.
    pub fn month(self) -> u32 {
        let year = self.year().into();
        (1..=12_u32).rfind(|month| first_of(year, (*month).into()) <= self.days).unwrap_or(1)
    }

    /// Its day of the month, from 1.
    pub fn day(self) -> u32 {
        (self.days - first_of(self.year().into(), self.month().into()) + 1) as u32
    }

    /// Its day of the week.
    pub fn weekday(self) -> Weekday {
        Weekday::ALL[(self.days + 4).rem_euclid(7) as usize]
    }

    /// The date so many days later, or earlier.
    #[must_use]
    pub fn add_days(self, days: i32) -> Self {
        Self { days: self.days + i64::from(days) }
    }

    /// The day in which a reading of a wall clock falls.
    pub(super) fn containing(millis: i64) -> Self {
        Self { days: millis.div_euclid(DAY) }
    }

    pub(super) fn millis(self) -> i64 {
        self.days * DAY
    }
}

impl FromStr for Date {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let (year, rest) = text.split_once('-').filter(|(year, _)| year.len() == 4)?;
            let (month, day) = rest.split_once('-')?;
            Self::new(digits(year)?.cast_signed(), digits(month)?, digits(day)?)
        };
        parse().ok_or_else(|| ParseError::new(text, Self::EXPECTED))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}-{:02}-{:02}", self.year(), self.month(), self.day())
    }
}

text_setting!(Date, "string", "date");

/// A day of the week. It is written as in a Plan's window: `mo`, `mon`, `monday`, or a number from 0 for Sunday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Weekday {
    Sunday,
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
}

const NAMES: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

impl Weekday {
    const EXPECTED: &str = "a day of the week such as mon or monday";

    /// All seven, from Sunday.
    pub const ALL: [Self; 7] =
        [Self::Sunday, Self::Monday, Self::Tuesday, Self::Wednesday, Self::Thursday, Self::Friday, Self::Saturday];
}

impl FromStr for Weekday {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let spells = |name: &&str| [name, &name[..3], &name[..2]].iter().any(|form| form.eq_ignore_ascii_case(text));
        let index = digits(text).map(|number| number as usize).or_else(|| NAMES.iter().position(spells));
        index.and_then(|index| Self::ALL.get(index).copied()).ok_or_else(|| ParseError::new(text, Self::EXPECTED))
    }
}

impl fmt::Display for Weekday {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize])
    }
}

text_setting!(Weekday, "string", "weekday");
