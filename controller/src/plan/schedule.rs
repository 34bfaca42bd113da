//! The syntax of a Plan's schedule. What a firing starts is the `standard` policy's business.

use serde::{Deserialize, Serialize};

use super::window::check_zone;
use super::{Invalid, Timetable};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schedule {
    pub cron: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub time_zone: String,
}

impl Schedule {
    pub fn timetable(&self) -> Result<Timetable, Invalid> {
        if self.time_zone == "Local" {
            return Err(Invalid::new("timeZone", "the controller has no local time; use a name such as Europe/Berlin"));
        }
        check_zone(&self.time_zone).map_err(|message| Invalid::new("timeZone", message))?;
        Timetable::new(&self.cron, &self.time_zone).map_err(|message| Invalid::new("cron", message))
    }
}

#[cfg(test)]
mod tests {
    use jiff::{SignedDuration, Timestamp};
    use proptest::prelude::*;

    use super::*;

    fn timetable(cron: &str, zone: &str) -> Result<Timetable, Invalid> {
        Schedule { cron: cron.into(), time_zone: zone.into() }.timetable()
    }

    /// The next three firings, to the minute in UTC.
    fn firings(cron: &str, zone: &str, after: &str) -> String {
        let timetable = timetable(cron, zone).unwrap();
        let all = std::iter::successors(after.parse().ok(), |at| timetable.next_after(*at));
        Vec::from_iter(all.skip(1).take(3).map(|at| at.strftime("%m-%d %H:%M").to_string())).join(", ")
    }

    #[test]
    fn lines_mean_what_they_mean_to_cron() {
        for (cron, expected) in [
            ("0 2 * * 0", "01-13 02:00, 01-20 02:00, 01-27 02:00"),
            ("0 2 * * 7", "01-13 02:00, 01-20 02:00, 01-27 02:00"),
            ("0 2 * * sat,SUN", "01-12 02:00, 01-13 02:00, 01-19 02:00"),
            ("0 2 * * 5-7", "01-11 02:00, 01-12 02:00, 01-13 02:00"),
            ("0 2 9 * 5", "01-09 02:00, 01-11 02:00, 01-18 02:00"),
            ("0 2 * * tue#2", "01-08 02:00, 02-12 02:00, 03-12 02:00"),
            ("0 2 L 12,2 *", "02-28 02:00, 12-31 02:00, 02-28 02:00"),
            ("0 0 29 2 *", "02-29 00:00, 02-29 00:00, 02-29 00:00"),
            ("5/20 * * * *", "01-07 09:05, 01-07 09:25, 01-07 09:45"),
            (" @daily ", "01-08 00:00, 01-09 00:00, 01-10 00:00"),
            ("@weekly", "01-13 00:00, 01-20 00:00, 01-27 00:00"),
        ] {
            assert_eq!(firings(cron, "", "2030-01-07T09:00:00Z"), expected, "{cron}");
        }
    }

    #[test]
    fn both_daylight_saving_nights_fire_exactly_once() {
        let berlin = |after| firings("30 2 * * *", "Europe/Berlin", after);
        assert_eq!(berlin("2030-03-29T12:00:00Z"), "03-30 01:30, 03-31 01:00, 04-01 00:30");
        assert_eq!(berlin("2030-10-25T12:00:00Z"), "10-26 00:30, 10-27 00:30, 10-28 01:30");
    }

    #[test]
    fn at_every_moment_of_those_nights_the_last_firing_and_the_next_are_neighbours() {
        for cron in ["0 2 * * *", "30 2 * * *", "*/20 * * * *", "15 1-3 * * *"] {
            let timetable = timetable(cron, "Europe/Berlin").unwrap();
            for night in ["2030-03-30T23:00:00Z", "2030-10-26T23:00:00Z"] {
                for step in 0..48 {
                    let now = night.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(5 * step);
                    let (last, next) = (timetable.last_by(now).unwrap(), timetable.next_after(now).unwrap());
                    assert!(last <= now && now < next, "{cron} at {now}");
                    assert_eq!(timetable.next_after(last), Some(next), "{cron} at {now}");
                }
            }
        }
    }

    #[test]
    fn a_fault_names_its_field_and_cause() {
        for (cron, zone, path, cause) in [
            ("", "", "cron", "five fields"),
            ("0 0 2 * * *", "", "cron", "five fields"),
            ("0 25 * * *", "", "cron", "not a cron line"),
            ("*/0 * * * *", "", "cron", "not a cron line"),
            ("0 2 * * someday", "", "cron", "not a cron line"),
            ("@reboot", "", "cron", "not a cron line"),
            ("@every 1h", "", "cron", "not a cron line"),
            ("0 2 30 2 *", "", "cron", "never fires"),
            ("CRON_TZ=UTC 0 2 * * *", "", "cron", "move that to timeZone"),
            ("@daily", "Mars/Olympus", "timeZone", "not a time zone"),
            ("@daily", "europe/berlin", "timeZone", "write Europe/Berlin"),
            ("@daily", "Local", "timeZone", "no local time"),
        ] {
            let fault = timetable(cron, zone).err().unwrap_or_else(|| panic!("{cron} {zone} is accepted"));
            assert!(fault.path == path && fault.message.contains(cause), "{cron} {zone}: {fault}");
        }
    }

    proptest! {
        #[test]
        fn a_line_is_refused_or_fires(cron in "(([0-9*]|[0-9*,/#LW?+é-]{1,4}) ){5}") {
            let now = "2030-01-07T09:00:00Z".parse().unwrap();
            if let Ok(timetable) = timetable(&cron, "") {
                prop_assert!(timetable.next_after(now) > Some(now));
                prop_assert!(timetable.last_by(now).is_some_and(|last| last <= now));
            }
        }
    }
}
