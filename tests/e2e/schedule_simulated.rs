//! docs/rerun.md: schedules over days and months, in `usher simulate`. Scenarios start on 2030-01-07 at 09:00 UTC.

use std::collections::BTreeMap;

use base64::prelude::*;
use usher_tests::*;

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

fn nightly() -> PlanBuilder {
    plan("os").spec(json!({"schedule": {"cron": "0 2 * * *"}}))
}

/// Each hour since the start in which runs began, with how many.
fn hours(played: &Rehearsal) -> Vec<(u64, usize)> {
    played.starts().chunk_by(|a, b| a.1 / HOUR == b.1 / HOUR).map(|runs| (runs[0].1 / HOUR, runs.len())).collect()
}

#[test]
fn in_a_year_of_nights_that_are_too_short_for_all_no_node_is_starved() {
    let calendar = r#"{stock: calendar, config: {timeZone: Europe/Berlin, minRemaining: 50m,
        windows: [{startTime: "02:00", endTime: "04:00"}]}}"#;
    let plan = plan("os").concurrency(2).spec(json!({"schedule": {"cron": "0 2 * * *", "timeZone": "Europe/Berlin"}}));
    let scenario = "{nodes: 30, until: 365d, jobs: [{takes: 140m}], controller: {jobDeadline: 3h, jobTtl: 0s}, expect: {maxAtOnce: 2}}";
    let played = simulate([plan.waive("health,workloads").into(), policy("nights", calendar).into()], scenario);

    let mut nights: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    for (node, start) in played.starts() {
        assert!((15..18).contains(&(start % DAY / HOUR)), "{node} starts outside the window, at {start}");
        nights.entry(node).or_default().push(start / DAY);
    }
    assert_eq!(nights.len(), 30);
    // Two nodes fit into a night, so each has its turn every fifteenth night.
    for (node, nights) in nights {
        assert!(nights[0] < 15 && nights[nights.len() - 1] >= 365 - 15, "{node}: {nights:?}");
        assert!(nights.windows(2).all(|pair| pair[1] - pair[0] == 15), "{node}: {nights:?}");
    }
}

#[test]
fn both_daylight_saving_nights_fire_exactly_once() {
    for (start, expected) in [("2030-03-29T12:00:00Z", [13, 37, 60]), ("2030-10-25T12:00:00Z", [12, 36, 61])] {
        let scenario = format!("{{start: '{start}', until: 3d, nodes: 1, expect: {{}}}}");
        let played = rehearse(&manual("rerun", "On a schedule"), [], &scenario);
        assert_eq!(hours(&played), expected.map(|hour| (hour, 1)));
    }
}

#[test]
fn firings_that_the_controller_misses_count_as_one() {
    let scenario = "{nodes: 2, until: 5d, events: [{at: 1d, controllerDown: 3d}], expect: {}}";
    assert_eq!(hours(&simulate([nightly().into()], scenario)), [(17, 2), (96, 2), (113, 2)]);
}

#[test]
fn a_failed_node_holds_every_firing_until_a_person_acts() {
    let scenario = "
nodes: [{name: box, count: 3}]
until: 5d
controller: {backoffLimit: 0}
jobs: [{node: box-2, fails: broken, times: 1}]
events: [{at: 4d, node: box-2, annotations: {usher.upgrade.cattle.io/retry: os}}]
expect: {waits: [the last run has yet to end]}";
    let played = simulate([nightly().concurrency(3).into()], scenario);
    assert_eq!(hours(&played), [(17, 3), (96, 3), (113, 3)]);
}

#[test]
fn a_node_that_dies_after_its_run_holds_every_firing_until_it_is_skipped_and_is_then_left_out() {
    let scenario = "
nodes: [{name: box, count: 3}]
until: 5d
events:
  - {at: 17h10m, node: box-2, ready: false}
  - {at: 4d, node: box-2, annotations: {usher.upgrade.cattle.io/skip: os}}
expect: {waits: [box-2 is not Ready after the last run]}";
    let played = simulate([nightly().concurrency(3).into()], scenario);
    assert_eq!(hours(&played), [(17, 3), (96, 2), (113, 2)]);
}

#[test]
fn a_node_that_can_take_no_job_keeps_no_other_from_its_runs() {
    let scenario = "{nodes: [{name: box, count: 2}, {name: gpu, taints: ['gpu=yes:NoSchedule']}], until: 3d,
        expect: {outcome: stuck}}";
    assert_eq!(hours(&simulate([nightly().into()], scenario)), [(17, 2), (41, 2), (65, 2)]);
}

#[test]
fn a_node_that_is_switched_off_between_runs_keeps_no_other_from_its_runs() {
    let scenario =
        "{nodes: [{name: box, count: 3}], until: 3d, events: [{at: 1d, node: box-2, reboots: 30d}], expect: {}}";
    let played = simulate([nightly().spec(json!({"tolerations": [{"operator": "Exists"}]})).into()], scenario);
    assert_eq!(hours(&played)[..3], [(17, 3), (41, 2), (65, 2)]);
}

#[test]
fn a_soak_that_outlasts_a_firing_is_not_begun_again() {
    let canary = policy("ramp", "{stock: canary, config: {steps: [1, 100%], soak: 30h}}");
    let played = simulate([nightly().into(), canary.into()], "{nodes: 3, until: 2d, expect: {}}");
    assert_eq!(hours(&played)[..2], [(17, 1), (47, 3)]);
}

#[test]
fn a_new_version_a_new_node_and_a_new_schedule_wait_for_the_next_firing() {
    let scenario = "
nodes: 2
until: 3d
events:
  - {at: 1d, plan: os, spec: {version: v2}}
  - {at: 2d, apply: {apiVersion: v1, kind: Node, metadata: {name: late, labels: {kubernetes.io/hostname: late}}}}
  - {at: 2d, plan: os, spec: {schedule: {cron: 0 8 * * *}}}
expect: {}";
    assert_eq!(hours(&simulate([nightly().into()], scenario)), [(17, 2), (41, 2), (71, 3)]);
}

#[test]
fn a_firing_waits_for_an_approval_and_for_the_window() {
    let window = json!({"window": {"days": ["friday"], "startTime": "05:00", "endTime": "06:00"}});
    let scenario = "
nodes: 2
events: [{at: 5d, plan: os, annotations: {usher.upgrade.cattle.io/approve: $(LATEST_HASH)}}]
expect: {}";
    let played = simulate([nightly().spec(window).into(), policy("ask", "stock: approval").into()], scenario);
    assert_eq!(hours(&played), [(10 * 24 + 20, 2)]);
}

#[test]
fn a_sites_own_policy_adds_firings_or_replaces_them() {
    let played = |manifest| {
        let site = module_policy("site", manifest, &crate::policies::site_module());
        hours(&simulate([nightly().into(), site.into()], "{nodes: 1, until: 1d, expect: {}}"))
    };
    assert_eq!(played("config: {reruns: 0 12 * * *}"), [(3, 1), (17, 1)]);
    assert_eq!(played("{replaces: [schedule], config: {reruns: 0 12 * * *}}"), [(0, 1), (3, 1)]);
    assert_eq!(played("{mode: shadow, config: {reruns: 0 12 * * *}}"), [(17, 1)]);
}

#[test]
fn a_released_module_decides_on_a_plan_with_a_schedule() {
    let module = std::fs::read(repository().join("controller/tests/fixtures/releases/0.1.0/policy.wasm.gz")).unwrap();
    let mut old = policy("old", "config: {groupLabel: kubernetes.io/hostname}");
    old["binaryData"] = json!({"policy.wasm.gz": BASE64_STANDARD.encode(module)});
    let played = simulate(
        [nightly().concurrency(2).into(), old.into()],
        "{nodes: [{name: box, count: 2}], until: 2d, expect: {maxAtOnce: 1}}",
    );
    assert_eq!(hours(&played), [(17, 2), (41, 2)]);
}
