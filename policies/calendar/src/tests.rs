use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{World, json};

use super::Calendar;

fn world(config: Value) -> World<Calendar> {
    let mut world = World::new(config);
    world.nodes(&["a", "b"]).plan("os");
    world
}

/// Each case is a time in 2026, in UTC, with the time at which a node may start: `now`, or a later one.
#[track_caller]
fn assert_starts(config: Value, cases: &[(&str, &str)]) {
    let mut world = world(config);
    for (time, expected) in cases {
        let answer = world.at(&format!("2026-{time}:00Z")).admit_plan("os");
        let start = if answer.passes() { "now".into() } else { answer.until.unwrap().to_string()[5..16].to_owned() };
        assert_eq!(start, *expected, "at {time}: {answer}");
    }
}

fn berlin(start: &str, end: &str) -> Value {
    json!({"timeZone": "Europe/Berlin", "windows": [{"startTime": start, "endTime": end}]})
}

#[test]
fn an_overnight_window_belongs_to_the_day_on_which_it_opens() {
    assert_starts(
        json!({"windows": [{"days": ["fri"], "startTime": "22:00", "endTime": "04:00"}]}),
        &[
            ("01-09T03:00", "01-09T22:00"),
            ("01-09T22:00", "now"),
            ("01-10T00:00", "now"),
            ("01-10T03:59", "now"),
            ("01-10T04:00", "01-16T22:00"),
        ],
    );
}

#[test]
fn on_the_night_that_clocks_go_forward_the_window_is_an_hour_shorter() {
    let cases = [("03-28T23:59", "03-29T00:00"), ("03-29T01:59", "now"), ("03-29T02:00", "03-29T23:00")];
    assert_starts(berlin("01:00", "04:00"), &cases);
    assert_starts(berlin("02:30", "04:00"), &[("03-29T00:30", "03-29T01:00")]);
    assert_starts(berlin("02:00", "03:00"), &[("03-29T00:30", "03-30T00:00")]);
}

#[test]
fn on_the_night_that_clocks_go_back_the_window_is_an_hour_longer() {
    let cases = [("10-24T22:59", "10-24T23:00"), ("10-25T02:59", "now"), ("10-25T03:00", "10-26T00:00")];
    assert_starts(berlin("01:00", "04:00"), &cases);
    assert_starts(berlin("02:00", "02:30"), &[("10-25T00:15", "now"), ("10-25T01:15", "10-26T01:00")]);
}

#[test]
fn the_time_that_remains_is_real_time_on_both_nights() {
    let mut config = berlin("01:00", "04:00");
    config["minRemaining"] = json!("150m");
    assert_starts(config, &[("03-29T00:00", "03-29T23:00"), ("10-25T00:30", "now"), ("10-25T00:31", "10-26T00:00")]);
}

#[test]
fn every_node_waits_for_a_window_though_the_rollout_is_under_way() {
    let mut world = world(berlin("12:00", "14:00"));
    assert_eq!(world.finish("os", "a").admit_plan("os"), "pass");
    let hold = world.advance("1h").admit_plan("os");
    assert_eq!(hold, "hold: no window is open");
    assert!(!hold.dormant, "an empty list of nodes would tell others that the Plan has finished");
}

#[test]
fn no_node_starts_near_the_close_but_one_that_has_started_goes_on_until_then() {
    let mut world = world(json!({"windows": [{"startTime": "12:00", "endTime": "13:00"}], "minRemaining": "20m"}));
    world.start("os", "a").phase(Phase::Draining);
    assert_eq!(world.advance("41m").admit_plan("os"), "hold: the window closes in less than 20m");
    assert_eq!(world.proceed("os", "a", Step::Upgrade), "pass");
    assert_eq!(world.wake(), Some(world.after("19m")));

    world.advance("19m");
    for step in [Step::Evict, Step::Upgrade] {
        let answer = world.proceed("os", "a", step);
        assert_eq!(answer, "give back: no window is open");
        assert_eq!(answer.until, Some(world.after("23h")));
    }
}

#[test]
fn windows_that_touch_count_as_one() {
    assert_starts(
        json!({"windows": [{"days": ["sat", "sun"]}, {"days": ["mon"], "endTime": "02:00"}], "minRemaining": "3h"}),
        &[("01-10T23:30", "now"), ("01-11T23:00", "now"), ("01-11T23:01", "01-17T00:00")],
    );
    assert_starts(json!({"windows": [{}], "minRemaining": "3d"}), &[("01-10T23:30", "now")]);
}

#[test]
fn a_window_can_be_monthly_and_have_its_own_time_zone() {
    let sundays = |weeks| json!({"windows": [{"days": ["sun"], "weeks": weeks, "timeZone": "Asia/Tokyo"}]});
    assert_starts(sundays(json!(["first"])), &[("01-05T00:00", "01-31T15:00")]);
    assert_starts(
        sundays(json!(["second", "last"])),
        &[("01-05T00:00", "01-10T15:00"), ("01-12T00:00", "01-24T15:00")],
    );
    assert_starts(sundays(json!(["fifth"])), &[("01-05T00:00", "03-28T15:00")]);
}

#[test]
fn a_freeze_covers_its_last_day_and_the_wait_names_the_first_window_after_it() {
    let mut config = berlin("22:00", "04:00");
    config["freezes"] = json!([{"name": "sale", "from": "2026-11-26", "to": "2026-11-30"}, {"from": "2026-12-01"}]);
    assert_starts(config.clone(), &[("11-25T22:59", "now"), ("11-25T23:00", "12-01T23:00"), ("12-01T23:00", "now")]);

    config["minRemaining"] = json!("1h");
    let mut world = world(config);
    world.start("os", "a");
    assert_eq!(world.at("2026-11-25T22:30:00Z").admit_plan("os"), "hold: the freeze \"sale\" begins in less than 1h");
    assert_eq!(world.advance("30m").proceed("os", "a", Step::Upgrade), "give back: the freeze \"sale\" is on");
}

#[test]
fn without_windows_only_a_freeze_holds() {
    let freezes = json!([{"from": "2026-02-01 16:00", "to": "2026-02-02T09:00:00Z"}]);
    assert_starts(
        json!({"timeZone": "Europe/Berlin", "freezes": freezes}),
        &[("02-01T14:59", "now"), ("02-01T15:00", "02-02T09:00"), ("02-02T09:00", "now")],
    );
}

#[test]
fn a_calendar_that_could_never_open_or_never_hold_is_refused() {
    for (config, start) in [
        (json!({}), "`windows` is missing"),
        (json!({"windows": [{"days": []}]}), "`windows[0].days` is empty"),
        (json!({"windows": [{"endTime": "1am"}], "minRemaining": "2h"}), "`minRemaining` is longer than every window"),
        (json!({"freezes": [{"from": "2026-12-24", "to": "2026-01-02"}]}), "`freezes[0].to` is not after"),
        (json!({"freezes": [{"from": "24.12."}]}), "`freezes[0].from` is wrong"),
        (json!({"windows": [{}], "timeZone": "Berlin"}), "`timeZone` is wrong"),
    ] {
        let error = World::<Calendar>::check(config).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
}
