//! What the host's functions give a guest.

use std::sync::Arc;

use serde_json::json;
use usher::facts::{Availability, ReadKey, Reading, Timestamp};
use usher::policy::Source;

use crate::fleet::{Fleet, LOADER, assert_fails_closed, assert_says};
use crate::guest::{Guest, RESULT, hold};

const PODS: &str = "{plans: [os], reads: [{name: batch, apiVersion: v1, kind: Pod, namespace: jobs}]}";

#[test]
fn a_zones_next_change_comes_from_the_built_in_rules() {
    let until = |zone: &str| {
        let body = format!(
            r#"(call $zone-next-change "{zone}" (call $now) (i32.const {RESULT}))
               (drop (call $reason "winter"))
               (if (i32.load8_u (i32.const {RESULT}))
                   (then (call $until (i32.const 0) (i64.load offset=8 (i32.const {RESULT})))))
               {}"#,
            hold("(i32.const 0)")
        );
        let guest = Guest::new().import("clock", "now", "(result i64)").import("say", "until", "(param i32 i64)");
        let guest = guest.import("clock", "zone-next-change", "(param i32 i32 i64 i32)").with("admit-plans", &body);
        let mut fleet = Fleet::new(1);
        fleet.install(&guest.bad());
        fleet.pass().wait("os", "bad").unwrap().reason.until
    };
    assert_eq!(until("Europe/Berlin"), "2026-03-29T01:00:00Z".parse::<Timestamp>().ok());
    assert_eq!(["UTC", "Asia/Tokyo", "Mars/Olympus", "../../etc/passwd"].map(until), [None; 4]);
}

#[test]
fn a_granted_read_holds_until_it_is_known_and_then_gives_its_items() {
    let body = format!(
        r#"(call $field "batch" (i32.const 1) (i32.const 0) (i32.const 0) (i32.const {RESULT})) {}"#,
        hold(&format!(
            "(call $reason (i32.load offset=4 (i32.const {RESULT})) (i32.load offset=8 (i32.const {RESULT})))"
        ))
    );
    let guest = Guest::new().import("reads", "field", "(param i32 i32 i32 i32 i32 i32)").with("admit-plans", &body);
    let mut fleet = Fleet::new(1);
    fleet.install(&guest.needing(r#"[{"name": "batch"}]"#).source("site", PODS));
    assert_says(&fleet.pass().wait("os", "site").unwrap().reason.text, "waiting to read batch");

    let keys: Vec<ReadKey> = fleet.registry.reads().map(|(key, _)| key).collect();
    assert_eq!(keys, [ReadKey { policy: "site".into(), name: "batch".into() }]);
    let reading = Reading { items: vec![json!({"pod": 0}), json!({"pod": 1})], ..Reading::default() };
    Arc::make_mut(&mut fleet.facts).reads.insert(keys[0].clone(), Availability::Known(reading));
    assert_eq!(&*fleet.pass().wait("os", "site").unwrap().reason.text, r#"{"pod":1}"#);

    fleet.registry.remove("site");
    assert_eq!(fleet.registry.reads().count(), 0);
}

#[test]
fn a_healthy_answer_that_has_gone_stale_holds_and_says_so() {
    let check = "{name: errors, query: errors, require: {value: 0}}";
    let manifest =
        format!("{{stock: gate, config: {{prometheus: {{url: 'http://unasked.invalid'}}, checks: [{check}]}}}}");
    for (stale_at, reason) in
        [(Timestamp::MAX, None), (Timestamp::UNIX_EPOCH, Some("the last answer for errors is stale"))]
    {
        let mut fleet = Fleet::new(1);
        fleet.install(&Source::stock("gate", manifest.clone()));
        let reading = Reading { items: vec![json!({"value": 0})], stale_at: Some(stale_at), ..Reading::default() };
        let key = ReadKey { policy: "gate".into(), name: "errors".into() };
        Arc::make_mut(&mut fleet.facts).reads.insert(key, Availability::Known(reading));
        assert_eq!(fleet.pass().wait("os", "gate").map(|wait| &*wait.reason.text), reason);
    }
}

#[test]
fn a_site_module_is_granted_what_its_manifest_lists_and_never_what_it_asks_for() {
    let asking =
        Guest::new().needing(r#"[{"name": "batch", "prometheus": "http://elsewhere.invalid", "query": "up"}]"#);
    assert_fails_closed(&asking.bad(), r#"it needs "batch", which is not granted"#);
    assert_eq!(LOADER.load(&asking.bad()).reads(), []);
    assert_fails_closed(&Guest::new().needing(r#"["workloads"]"#).bad(), r#"it needs "workloads""#);

    let loaded = LOADER.load(&asking.source("site", PODS));
    assert_eq!(Vec::from_iter(loaded.reads().iter().map(ToString::to_string)), ["batch: v1 Pod in jobs"]);
    assert!(!loaded.workloads());
}

#[test]
fn a_note_outlasts_the_pass_and_only_its_author_reads_it() {
    let note =
        format!("(call $reason (i32.load offset=4 (i32.const {RESULT})) (i32.load offset=8 (i32.const {RESULT})))");
    let reading = format!("(call $note (i32.const 1) (i32.const {RESULT}))");
    let guest = Guest::new().import("plans", "note", "(param i32 i32)").import(
        "say",
        "set-rollout-note",
        "(param i32 i32 i32)",
    );
    let writing =
        r#"(call $set-rollout-note (i32.const 1) "step 2") (call $set-rollout-note (i32.const 0) "not mine")"#;
    let mut fleet = Fleet::new(2);
    fleet.install(&guest.clone().doing(writing).source("author", "plans: [os]"));
    fleet.pass().pass();
    let k3s = fleet.ledger.as_ref().unwrap().plans["k3s"].current.rollout.as_ref().unwrap();
    assert!(k3s.notes.is_empty());

    let reader = guest.with("admit-plans", &format!("{reading} {}", hold(&note)));
    fleet.install(&reader.source("author", "plans: [os]"));
    fleet.install(&reader.source("other", "plans: [os]"));
    assert_eq!(&*fleet.pass().wait("os", "author").unwrap().reason.text, "step 2");
    assert_eq!(&*fleet.wait("os", "other").unwrap().reason.text, "no reason given");
}

#[test]
fn a_note_from_before_the_first_slot_goes_to_the_rollout_of_a_new_target() {
    let writing = format!(r#"(call $set-rollout-note (i32.const 0) "early") {}"#, hold(r#"(call $reason "not yet")"#));
    let author = Guest::new().import("say", "set-rollout-note", "(param i32 i32 i32)").with("admit-plans", &writing);
    let mut fleet = Fleet::new(2);
    fleet.edit_os(json!({}), json!({}));
    fleet.install(&author.source("author", "plans: [os]"));
    fleet.pass().install(&Guest::new().source("author", "plans: [os]"));
    fleet.edit_os(json!({"version": "v3"}), json!({}));
    let active = &fleet.pass().ledger.as_ref().unwrap().plans["os"].current;
    assert_eq!((&*active.target.version, &*active.rollout.as_ref().unwrap().notes["author"]), ("v3", "early"));
}
