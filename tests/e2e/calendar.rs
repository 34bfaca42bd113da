//! docs/gates.md: windows and freezes, for every node.

use usher_tests::*;

fn nights() -> Section {
    manual("gates", "calendar")
}

/// The times, in UTC, at which so many nodes start one after another, with Jobs of 50 minutes.
fn starts(policy: &Section, start: &str, nodes: u32) -> Vec<String> {
    let scenario = format!("{{start: '{start}', nodes: {nodes}, jobs: [{{takes: 50m}}], expect: {{runs: {nodes}}}}}");
    let played = rehearse(policy, [plan("os").spec(json!({"jobActiveDeadlineSecs": 0})).into()], &scenario);
    let start: jiff::Timestamp = start.parse().unwrap();
    played.starts().iter().map(|(_, second)| (start + secs(*second)).strftime("%m-%d %H:%M").to_string()).collect()
}

#[test]
fn nodes_go_on_across_midnight_and_stop_short_of_the_close() {
    let night =
        ["01-11 21:00", "01-11 21:50", "01-11 22:40", "01-11 23:30", "01-12 00:20", "01-12 01:10", "01-12 02:01"];
    assert_eq!(starts(&nights(), "2030-01-07T09:00:00Z", 8), [&night[..], &["01-12 21:00"]].concat());
}

#[test]
fn the_night_on_which_clocks_go_forward_has_room_for_a_node_less() {
    assert_eq!(starts(&nights(), "2030-03-30T12:00:00Z", 7)[5..], ["03-31 01:10", "04-03 08:00"]);
}

#[test]
fn the_night_on_which_clocks_go_back_has_room_for_a_node_more() {
    let starts = starts(&nights(), "2030-10-26T12:00:00Z", 9);
    assert_eq!([&starts[0], &starts[7], &starts[8]], ["10-26 20:00", "10-27 01:51", "11-01 21:00"]);
}

#[test]
fn nothing_starts_in_a_freeze() {
    assert_eq!(starts(&nights(), "2030-12-19T12:00:00Z", 1), ["01-10 21:00"]);
}

#[test]
fn a_node_whose_drain_outlasts_the_window_is_uncordoned_and_waits_for_the_next() {
    let scenario = "
start: 2030-01-12T02:29:00Z
nodes: [{name: n1, labels: {pool: db}}, {name: spare}]
workloads: [{name: db, nodes: [n1], stopsAfter: 45m}]
expect: {waits: [no window is open]}";
    let plan = plan("os").select("pool", "db").drain(json!({})).spec(json!({"jobActiveDeadlineSecs": 0}));
    let played = rehearse(&nights(), [plan.into()], scenario);
    let uncordoned = played.0["events"].as_array().unwrap().iter().find(|event| event["text"] == "uncordoned");
    assert_eq!(uncordoned.unwrap()["at"], 31 * 60);
    let next_night = 18 * 60 + 31..24 * 60 + 31;
    assert!(matches!(played.waves()[..], [(minute, 1)] if next_night.contains(&minute)));
}
