//! What a policy's author is shown, and rules that once passed their tests and went wrong on a cluster.

use std::process::Command;

use usher_tests::*;

use crate::policies::site_module;

/// What `usher policy test` prints of the site's module under this manifest, on eight nodes, and whether it passes.
fn tested(manifest: &str, concurrency: usize, scenario: Value) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut whole =
        json!({"apiVersion": "usher.upgrade.cattle.io/v1", "kind": "Scenario", "nodes": [{"name": "n", "count": 8}]});
    whole.as_object_mut().unwrap().extend(scenario.as_object().cloned().unwrap());
    let text = format!("{whole}\n---\n{}\n---\n{}\n", plan("os").concurrency(concurrency).0, policy("site", manifest));
    std::fs::write(folder.path().join("site.wasm"), site_module()).unwrap();
    std::fs::write(folder.path().join("it.yaml"), text).unwrap();
    let mut command = Command::new(usher_binary());
    command.current_dir(folder.path()).args(["policy", "test", "--module", "site.wasm", "--scenario", "it.yaml"]);
    let output = Output::of(&mut command, "");
    (output.code == Some(0), output.stdout + &output.stderr)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    parts.iter().for_each(|part| assert!(words.contains(part), "{part:?} is not in:\n{text}"));
}

#[test]
fn a_scenario_shows_the_log_and_names_a_stack_overflow_though_the_policy_recovers() {
    let (passed, text) = tested("config: {logs: true, first: [n-3, n-1]}", 1, json!({}));
    assert!(passed && !text.contains('\x1b'), "{text}");
    assert_has(&text, &["Log: 0s site admit asked about n-3 [2J", "site admit asked about n-1", "1 scenario passed"]);

    let events = json!({"events": [{"at": "30m", "node": "n-1", "delete": true}]});
    let (passed, text) = tested("config: {logs: true, first: [n-1], recursesOn: n-1}", 1, events);
    assert!(!passed, "{text}");
    assert_has(
        &text,
        &["the policy failed after 0s: in admit it overflowed its stack", "0s site admit asked about n-1"],
    );
}

#[test]
fn arithmetic_that_would_panic_in_a_test_does_so_in_a_module_built_as_the_stock_ones_are() {
    let (_, text) = tested("config: {spare: 1}", 3, json!({}));
    assert_has(&text, &["in admit it panicked: attempt to subtract with overflow"]);
}

#[test]
fn a_note_from_before_the_first_slot_is_kept_and_in_shadow_mode_too() {
    let (passed, text) =
        tested("config: {notice: 2h}", 8, json!({"expect": {"atLeast": "2h", "within": "130m", "runs": 8}}));
    assert!(passed, "{text}");

    // Its own verdicts change nothing, so the Plan is kept from starting by a pause.
    let pause =
        |at, reason: Value| json!({"at": at, "plan": "os", "annotations": {"usher.upgrade.cattle.io/paused": reason}});
    let events = json!({"events": [pause("1s", json!("wait")), pause("3h", Value::Null)], "expect": {"runs": 0}});
    let (_, text) = tested("{mode: shadow, config: {notice: 2h}}", 1, events);
    let waited = text.lines().rfind(|line| line.contains("notice is being given")).unwrap_or_else(|| panic!("{text}"));
    assert!(waited.split_whitespace().any(|word| word == "2h"), "{text}");
}

#[test]
fn a_limit_on_slots_and_marks_together_holds_while_a_released_node_is_written_to() {
    let cluster = Cluster::with_nodes(6);
    cluster.apply(module_policy("site", "config: {perHour: 3}", &site_module()));
    cluster.usher();
    cluster.apply(plan("os").concurrency(2).annotate("requires", "site"));
    cluster.wait_message("os", &["done", "the site has had enough"]);
    eventually("no slot is left", || cluster.status("os").0["usher"]["slots"].as_array().is_none_or(Vec::is_empty));
    cluster.assert_stays_at("os", 3);
}

#[test]
fn why_explains_the_order_also_of_a_policy_in_shadow_mode_and_shows_what_was_logged() {
    let cluster = Cluster::with_nodes(7);
    let module = site_module();
    cluster.workload("db", &["n3"]);
    cluster.disruption_budget("db", 1);
    cluster.apply(module_policy("site", "config: {first: [n6, n2], slots: 0, logs: true}", &module));
    cluster.apply(module_policy(
        "trial",
        "{mode: shadow, priority: 1, config: {first: [n3], reruns: '0 2 * * *'}}",
        &module,
    ));
    cluster.usher();
    cluster.apply(plan("os").drain(json!({})).annotate("requires", "site"));
    cluster.wait_message("os", &["allows 0 at once"]);
    assert_has(&cluster.status("os").0["usher"].to_string(), &["in shadow mode; it would run the Plan at"]);

    let text = cluster.cli(&["why", "os", "n3"]).succeeded();
    assert_has(
        &text,
        &[
            "The order of the 7 pending nodes: 1. n6 2. n2 site puts it after n6 3.",
            "7. n3 standard puts it after",
            "trial (shadow) would make it n3, n6, n2,",
            "with n3 in place 1",
            "What site logged: | admit: asked about n3 [2J",
        ],
    );
    let why: Value = serde_json::from_str(&cluster.cli(&["why", "os", "-o", "json"]).succeeded()).unwrap();
    let foretold =
        Vec::from_iter(why["nodeOrder"]["places"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()));
    cluster.apply(module_policy("site", "config: {first: [n6, n2]}", &module));
    assert_eq!(cluster.wait_upgrades("os", 5).nodes()[..5], foretold);
}
