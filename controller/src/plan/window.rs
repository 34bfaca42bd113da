//! The syntax of a Plan's window. Whether it is open is the `standard` policy's business.

use jiff::civil::Time;
use serde::{Deserialize, Serialize};

use super::Invalid;

/// Every spelling of a day that the CRD accepts, four for each, from Sunday.
#[rustfmt::skip]
pub(super) const DAYS: &[&str] = &[
    "0", "su", "sun", "sunday",
    "1", "mo", "mon", "monday",
    "2", "tu", "tue", "tuesday",
    "3", "we", "wed", "wednesday",
    "4", "th", "thu", "thursday",
    "5", "fr", "fri", "friday",
    "6", "sa", "sat", "saturday",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Window {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub days: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub start_time: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub end_time: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub time_zone: String,
}

impl Window {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        for (index, day) in self.days.iter().enumerate() {
            if !day.is_empty() && !DAYS.contains(&day.to_lowercase().as_str()) {
                let message = format!("{day:?} is not a day; write monday, mon, mo or 1");
                return Err(Invalid::new(format!("days[{index}]"), message));
            }
        }
        check_zone(&self.time_zone).map_err(|message| Invalid::new("timeZone", message))?;
        for (field, text) in [("startTime", &self.start_time), ("endTime", &self.end_time)] {
            if text.is_empty() {
                return Err(Invalid::new(field, "it is missing; set a time such as \"22:00\""));
            }
            if parse_time_of_day(text).is_none() {
                let message = format!(
                    "{text:?} is not a time of day; write \"22:00\", \"22:00:30\" or \"10pm\", \
                     from 00:00 to 23:59:59"
                );
                return Err(Invalid::new(field, message));
            }
        }
        Ok(())
    }
}

pub(super) fn check_zone(name: &str) -> Result<(), String> {
    if matches!(name, "" | "UTC" | "Local") {
        return Ok(());
    }
    // jiff ignores case in zone names and SUC does not. Be as strict, so that the Plan stays valid for SUC.
    let zone = jiff::tz::db().get(name).ok();
    match zone.as_ref().and_then(|zone| zone.iana_name()) {
        Some(exact) if exact == name => Ok(()),
        Some(exact) => Err(format!("{name:?} is not a time zone; write {exact}")),
        None => Err(format!("{name:?} is not a time zone; use a name such as UTC or Europe/Berlin")),
    }
}

/// Reads `22`, `22:00`, `22:00:30`, `9pm` and `09:30pm`: the forms that SUC takes, and no others.
pub fn parse_time_of_day(text: &str) -> Option<Time> {
    let number = |digits: &str, shortest: usize| {
        let fits = (shortest..=2).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_digit());
        fits.then(|| digits.parse::<i8>().ok()).flatten()
    };
    let half_day =
        [("am", 0), ("pm", 12)].into_iter().find_map(|(suffix, offset)| Some((text.strip_suffix(suffix)?, offset)));
    if let Some((clock, offset)) = half_day {
        let (hour, minute) = match clock.split_once(':') {
            Some((hour, minute)) => (number(hour, 2)?, number(minute, 2)?),
            None => (number(clock, 1)?, 0),
        };
        return Time::new(hour % 12 + offset, minute, 0, 0).ok().filter(|_| hour <= 12);
    }
    let mut parts = text.splitn(3, ':');
    let hour = number(parts.next()?, 1)?;
    let minute = parts.next().map_or(Some(0), |minute| number(minute, 2))?;
    let second = parts.next().map_or(Some(0), |second| {
        let (whole, fraction) = second.split_once(['.', ',']).unwrap_or((second, "0"));
        number(whole, 2).filter(|_| !fraction.is_empty() && fraction.bytes().all(|b| b.is_ascii_digit()))
    })?;
    Time::new(hour, minute, second, 0).ok()
}
