//! A window that comes round every week, or in some weeks of the month.

use usher_sdk::prelude::*;
use usher_sdk::{Date, Opening, TimeOfDay, Weekday, Window, Zone};

/// A weekday comes five times in a month at least once in so many days.
const LONGEST_GAP: i32 = 125;

/// A window, written as a Plan's own is.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
pub struct Hours {
    /// The days on which it opens. The default is every day.
    days: Option<Vec<Weekday>>,
    /// Only these turns of those days in each month, such as `[first, third]`.
    weeks: Option<Vec<Week>>,
    /// When it opens. The default is 00:00.
    start_time: Option<TimeOfDay>,
    /// When it is closed again: on the next day, unless that is after `startTime`. The default is 24:00.
    end_time: Option<TimeOfDay>,
    /// Its own time zone, in place of the calendar's.
    time_zone: Option<Zone>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum Week {
    First,
    Second,
    Third,
    Fourth,
    Fifth,
    Last,
}

impl Week {
    fn has(self, date: Date) -> bool {
        match self {
            Self::Last => date.add_days(7).month() != date.month(),
            week => (date.day() - 1) / 7 == week as u32,
        }
    }
}

impl Hours {
    pub fn check(&self, key: &str) -> Result<(), ConfigError> {
        let empty = |field| Err(ConfigError::new(format!("{key}.{field}"), "is empty; leave it out to mean them all"));
        match (self.days.as_deref(), self.weeks.as_deref(), self.start_time) {
            (Some([]), ..) => empty("days"),
            (_, Some([]), _) => empty("weeks"),
            (.., Some(TimeOfDay::END_OF_DAY)) => {
                Err(ConfigError::new(format!("{key}.startTime"), "is 24:00; write 00:00, and name the next day"))
            }
            _ => Ok(()),
        }
    }

    /// When it closes, if it is open at a time.
    pub fn open_until(&self, time: Time, zone: &Zone) -> Option<Time> {
        self.openings(time, 0, zone).find(|opening| opening.contains(time)).map(Opening::end)
    }

    /// When it first opens after a time.
    pub fn next_start(&self, time: Time, zone: &Zone) -> Option<Time> {
        self.openings(time, LONGEST_GAP, zone).map(Opening::start).find(|start| time < *start)
    }

    /// Its turns from the day before a time until so many days after it.
    fn openings(&self, time: Time, days: i32, zone: &Zone) -> impl Iterator<Item = Opening> {
        let window = Window::new(
            self.days.as_deref().unwrap_or(&Weekday::ALL).iter().copied(),
            self.start_time.unwrap_or(TimeOfDay::MIDNIGHT),
            self.end_time.unwrap_or(TimeOfDay::END_OF_DAY),
            self.time_zone.as_ref().unwrap_or(zone).clone(),
        );
        let (today, _) = window.zone().local(time);
        let in_weeks = |date: &Date| self.weeks.as_ref().is_none_or(|weeks| weeks.iter().any(|week| week.has(*date)));
        (-1..=days)
            .map(move |days| today.add_days(days))
            .filter(in_weeks)
            .filter_map(move |date| window.opening_on(date))
    }
}
