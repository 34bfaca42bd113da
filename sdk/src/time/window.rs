//! Hours that come round every week.

use std::fmt;

use super::{Date, Time, TimeOfDay, Weekday, Zone};

/// The same hours on some days of every week, by the clocks of a time zone.
///
/// A window that does not end after it starts runs past midnight, and belongs to the day on which it opened.
///
/// ```
/// # use usher_sdk::{Weekday, Window, Zone};
/// let nights = Window::new([Weekday::Friday], "22:00".parse()?, "04:00".parse()?, Zone::UTC);
/// assert!(nights.is_open_at("2026-01-03T03:00:00Z".parse()?)); // a Saturday
///
/// let next = nights.opening("2026-01-03T04:00:00Z".parse()?).unwrap();
/// assert_eq!(next.start().to_string(), "2026-01-09T22:00:00Z");
/// # Ok::<(), usher_sdk::ParseError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// A bit for each weekday.
    days: u8,
    start: TimeOfDay,
    end: TimeOfDay,
    zone: Zone,
}

/// One turn of a [`Window`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening {
    start: Time,
    end: Time,
}

impl Window {
    /// Opens at `start` on each of the days, and is closed again at `end`. With no days it never opens.
    pub fn new(days: impl IntoIterator<Item = Weekday>, start: TimeOfDay, end: TimeOfDay, zone: Zone) -> Self {
        Self { days: days.into_iter().fold(0, |bits, day| bits | 1 << day as u8), start, end, zone }
    }

    /// Whether it is open at an instant.
    pub fn is_open_at(&self, time: Time) -> bool {
        self.opening(time).is_some_and(|opening| opening.contains(time))
    }

    /// The turn that is open at an instant, or else the next one.
    pub fn opening(&self, time: Time) -> Option<Opening> {
        let (today, _) = self.zone.local(time);
        // Two weeks, because daylight saving can skip a whole turn.
        (-1..=14).filter_map(|days| self.opening_on(today.add_days(days))).find(|opening| time < opening.end)
    }

    /// The turn that opens on a date, if there is one.
    pub fn opening_on(&self, date: Date) -> Option<Opening> {
        if !self.has(date.weekday()) {
            return None;
        }
        let last_day = date.add_days((self.end <= self.start).into());
        let (start, end) = (self.zone.time(date, self.start), self.zone.time(last_day, self.end));
        (start < end).then_some(Opening { start, end })
    }

    /// Its time zone.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    fn has(&self, day: Weekday) -> bool {
        self.days & 1 << day as u8 != 0
    }
}

/// Such as `Sat,Sun 22:00-04:00 Europe/Berlin`.
impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let from_monday = Weekday::ALL.into_iter().cycle().skip(1).take(7);
        let days: Vec<_> =
            from_monday.filter(|day| self.has(*day)).map(|day| day.to_string()[..3].to_owned()).collect();
        let days = match days.len() {
            0 => "never".into(),
            7 => "daily".into(),
            _ => days.join(","),
        };
        let minute = |time: TimeOfDay| format!("{:02}:{:02}", time.hour(), time.minute());
        write!(f, "{days} {}-{} {}", minute(self.start), minute(self.end), self.zone)
    }
}

impl Opening {
    /// Its first instant.
    pub fn start(self) -> Time {
        self.start
    }

    /// The first instant after it.
    pub fn end(self) -> Time {
        self.end
    }

    /// Whether an instant falls in it.
    pub fn contains(self, time: Time) -> bool {
        self.start <= time && time < self.end
    }
}
