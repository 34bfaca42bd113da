//! When a cron line fires in a time zone. The controller includes this file too, so the test kit agrees with it.

use std::cmp::Ordering;

use croner::parser::{CronParser, Seconds, Year};
use croner::{CivilDate, CivilDateTime, CivilTime, Cron, CronDateTime, CronError, Resolution, Weekday};
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

const LONGEST_LINE: usize = 256;
const FORM: &str = "write minute, hour, day of month, month and day of week, such as \"0 2 * * *\", or @daily";

/// The line is matched against the wall clock, and each match is then given one instant. So daylight saving neither
/// drops a firing nor repeats one.
pub struct Timetable {
    cron: Cron,
    zone: TimeZone,
}

impl Timetable {
    /// An empty zone is UTC. An error has the cause and the remedy.
    pub fn new(line: &str, zone: &str) -> Result<Self, String> {
        let line = line.trim();
        if line.len() > LONGEST_LINE {
            return Err(format!("it is longer than {LONGEST_LINE} bytes; use ranges and steps"));
        }
        if line.starts_with("TZ=") || line.starts_with("CRON_TZ=") {
            return Err(format!("{line:?} names a time zone; move that to timeZone"));
        }
        let fields = line.split_whitespace().count();
        if fields != 5 && !line.starts_with('@') {
            return Err(format!("{line:?} does not have five fields; {FORM}"));
        }
        // A CronJob takes `5/15` for `5-59/15`, and so does this.
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron = parser.build().parse(line).map_err(|error| match fields {
            5 => format!("{line:?} is not a cron line ({}); {FORM}", error.to_string().trim_end_matches('.')),
            _ => format!("{line:?} is not a cron line; {FORM}"),
        })?;
        let name = if zone.is_empty() { "UTC" } else { zone };
        let zone = super::zones::find(name);
        let zone =
            zone.ok_or_else(|| format!("{name:?} is not a time zone; use a name such as UTC or Europe/Berlin"))?;
        let timetable = Self { cron, zone };
        match timetable.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(timetable),
            None => Err(format!("{line:?} never fires; name a day that its months have")),
        }
    }

    /// The first firing after a time.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        // In an hour that the clocks repeat, the first matches have had their turn already.
        let later = self.cron.iter_after(self.wall_clock(time)?);
        later.map_while(|shown| self.instant(shown)).find(|firing| *firing > time)
    }

    /// The last firing at or before a time.
    pub fn last_by(&self, time: Timestamp) -> Option<Timestamp> {
        let last = self.instant(self.cron.find_previous_occurrence(&self.wall_clock(time)?, true).ok()?)?;
        std::iter::successors(Some(last), |last| self.next_after(*last).filter(|next| *next <= time)).last()
    }

    fn wall_clock(&self, time: Timestamp) -> Option<WallClock> {
        self.zone.to_datetime(time).with().second(0).subsec_nanosecond(0).build().ok().map(WallClock)
    }

    /// A time that the clocks repeat means its first turn, and one that they skip means the moment of the jump.
    fn instant(&self, WallClock(shown): WallClock) -> Option<Timestamp> {
        let found = self.zone.to_ambiguous_timestamp(shown);
        let (is_skipped, earlier) = (matches!(found.offset(), AmbiguousOffset::Gap { .. }), found.earlier().ok()?);
        if is_skipped { Some(self.zone.following(earlier).next()?.timestamp()) } else { Some(earlier) }
    }
}

/// A time in no zone, for croner to search through. Its own adapter is for another major version of jiff.
#[derive(Clone)]
struct WallClock(DateTime);

impl CronDateTime for WallClock {
    fn to_civil(&self) -> CivilDateTime {
        let Self(at) = self;
        let date = CivilDate::from_parts_unchecked(at.year().into(), at.month() as u32, at.day() as u32);
        let time = CivilTime::from_parts_unchecked(at.hour() as u32, at.minute() as u32, at.second() as u32);
        CivilDateTime::new(date, time)
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset() as u32)
    }

    fn resolve_civil(&self, at: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|part| part as i8);
        let shown = DateTime::new(at.year() as i16, month, day, hour, minute, second, 0);
        Ok(Resolution::Single(Self(shown.map_err(|_| CronError::InvalidDate)?)))
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}
