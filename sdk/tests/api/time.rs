//! The SDK's own calendar, against jiff's.

use jiff::tz::TimeZone;
use usher_sdk::{Date, Duration, Time, TimeOfDay, Weekday, Window, Zone};

fn time(text: &str) -> Time {
    text.parse().unwrap()
}

fn window(days: &[Weekday], start: &str, end: &str) -> Window {
    Window::new(days.iter().copied(), start.parse().unwrap(), end.parse().unwrap(), "Europe/Berlin".parse().unwrap())
}

fn opening(window: &Window, at: &str) -> (Time, Duration) {
    let opening = window.opening(time(at)).unwrap();
    (opening.start(), opening.end() - opening.start())
}

#[test]
fn every_day_of_three_centuries_has_the_right_date_and_weekday() {
    let (mut ours, mut theirs) = (Date::new(1899, 1, 1).unwrap(), jiff::civil::date(1899, 1, 1));
    while theirs.year() < 2201 {
        assert_eq!(ours.to_string(), theirs.to_string());
        assert_eq!(theirs.to_string().parse(), Ok(ours));
        assert_eq!(ours.weekday() as i8, theirs.weekday().to_sunday_zero_offset());
        (ours, theirs) = (ours.add_days(1), theirs.tomorrow().unwrap());
    }
}

#[test]
fn wall_clocks_agree_with_jiff_all_through_a_year() {
    for name in ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Pacific/Kiritimati"] {
        let (ours, theirs) = (name.parse::<Zone>().unwrap(), TimeZone::get(name).unwrap());
        for step in 0..365 * 24 {
            let instant = time("2026-01-01T00:10:00Z") + Duration::from_hours(step);
            let shown = theirs.to_datetime(jiff::Timestamp::from_millisecond(instant.unix_millis()).unwrap());
            let (date, clock) = ours.local(instant);
            assert_eq!(format!("{date} {clock}"), shown.strftime("%F %R").to_string());
            let first = theirs.to_ambiguous_timestamp(shown).earlier().unwrap();
            assert_eq!(ours.time(date, clock).unix_millis(), first.as_millisecond(), "{name} {shown}");
        }
    }
}

#[test]
fn a_night_window_is_shorter_in_spring_and_longer_in_autumn() {
    let nights = window(&[Weekday::Saturday], "22:00", "04:00");
    assert_eq!(opening(&nights, "2026-03-29T01:30:00Z"), (time("2026-03-28T21:00:00Z"), Duration::from_hours(5)));
    assert_eq!(opening(&nights, "2026-10-24T00:00:00Z"), (time("2026-10-24T20:00:00Z"), Duration::from_hours(7)));
}

#[test]
fn a_window_in_the_skipped_hour_opens_at_the_jump_or_a_week_later() {
    let partly = window(&[Weekday::Sunday], "02:30", "03:30");
    assert_eq!(opening(&partly, "2026-03-28T00:00:00Z"), (time("2026-03-29T01:00:00Z"), Duration::from_minutes(30)));
    let wholly = window(&[Weekday::Sunday], "02:15", "02:45");
    assert_eq!(opening(&wholly, "2026-03-22T12:00:00Z").0, time("2026-04-05T00:15:00Z"));
}

#[test]
fn durations_are_written_as_in_go_with_days() {
    for (text, millis) in [("0", 0), ("1h30m", 5_400_000), (".5s", 500), ("1.s", 1000), ("2d", 172_800_000), ("1ns", 1)]
    {
        let duration: Duration = text.parse().unwrap();
        assert_eq!((duration.as_millis(), duration.to_string().parse()), (millis, Ok(duration)), "{text}");
    }
    for text in ["", "5", "s", ".s", "1h 30m", "-1s", "1.2.3s", "1w", "1h5", "99999999999999999999d", "é"] {
        assert!(text.parse::<Duration>().is_err(), "{text}");
    }
}

#[test]
fn times_of_day_are_written_as_in_a_plans_window() {
    for (text, shown) in
        [("15:04", "15:04"), ("15:04:05", "15:04:05"), ("03:04pm", "15:04"), ("7", "07:00"), ("12pm", "12:00")]
    {
        assert_eq!(text.parse::<TimeOfDay>().unwrap().to_string(), shown);
    }
    for text in ["", "24:01", "13pm", "1:5", "12:60", "+1", "1:00:00:00"] {
        assert!(text.parse::<TimeOfDay>().is_err(), "{text}");
    }
}

#[test]
fn instants_read_offsets_and_fractions_and_saturate() {
    assert_eq!(time("2026-01-01T00:00:00.25-02:30").to_string(), "2026-01-01T02:30:00.250Z");
    assert_eq!(
        (time("2026-01-01T00:00:00Z") + Duration::from_millis(u64::MAX)).to_string(),
        "9998-12-31T23:59:59.999Z"
    );
    assert!("2026-01-01T00:00:00".parse::<Time>().is_err());
}
