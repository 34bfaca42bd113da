//! Modules that load, and then misbehave in a pass.

use std::sync::{Arc, Mutex};

use usher::policy::STACK_BYTES;
use usher::policy::limits::{LOG_LINES_PER_MINUTE, MAX_AWAITED};
use usher::rollout::{PolicyState, Reason};

use crate::fleet::{Fleet, assert_fails_closed, assert_says};
use crate::guest::{BLANK, Guest, LOOP, RESULT, forever, hold};

#[test]
fn a_trap_a_panic_and_a_loop_are_each_named() {
    assert_fails_closed(&Guest::new().doing("(unreachable)").bad(), "in admit it trapped: wasm `unreachable`");
    assert_fails_closed(
        &Guest::new().with("admit-nodes", LOOP).bad(),
        "in admit it ran out of fuel: it used up the budget for a call",
    );
    let panicking = Guest::new().import("say", "panicked", "(param i32 i32)");
    let panicking = panicking.doing(r#"(call $panicked "no rack (src/lib.rs:7)") (unreachable)"#);
    assert_fails_closed(&panicking.bad(), "in admit it panicked: no rack (src/lib.rs:7)");
}

#[test]
fn a_loop_over_work_that_takes_few_instructions_still_runs_out_of_fuel() {
    let filling = forever(&format!("(memory.fill (i32.const {BLANK}) (i32.const 0) (i32.const 0x200000))"));
    let finding = forever(&format!("(call $find (i32.const {BLANK}) (i32.const 900000) (i32.const {RESULT}))"));
    let guest = Guest::new().import("nodes", "find", "(param i32 i32 i32)");
    for code in [filling, finding] {
        assert_fails_closed(&guest.clone().doing(&code).bad(), "ran out of fuel");
    }
}

#[test]
fn a_scan_of_the_fleet_costs_fuel_for_each_node_though_it_finds_none() {
    let scan = format!(r#"(call $matching "absent" (i32.const {RESULT})) (unreachable)"#);
    let guest = Guest::new().import("nodes", "matching", "(param i32 i32 i32)").doing(&scan);
    let [few, many] = [1, 101].map(|nodes| {
        let mut fleet = Fleet::new(nodes);
        fleet.install(&guest.bad());
        fleet.pass().registry.take_usage()[0].fuel
    });
    assert!(many >= few + 100 * 50, "{few}, then {many}");
}

#[test]
fn calls_that_each_stay_within_their_fuel_cannot_make_a_pass_endless() {
    let fill = format!("(memory.fill (i32.const {BLANK}) (i32.const 0) (i32.const 3000000))");
    let mut fleet = Fleet::new(40);
    fleet.install(&Guest::new().doing(&fill.repeat(30)).source("bad", "{plans: os, replaces: concurrency}"));
    assert_says(fleet.pass().cause("os", "bad"), "its calls together used up the budget for a pass");
    assert!((1..20).contains(&fleet.slots("os")), "{}", fleet.slots("os"));
}

#[test]
fn endless_recursion_stops_the_guest_and_not_the_host() {
    let calling = "(func $deeper (drop (call $now)) (call $deeper) (drop (call $now)))";
    let guest = Guest::new().import("clock", "now", "(result i64)").item(calling).doing("(call $deeper)");
    let run = move || assert_fails_closed(&guest.bad(), "overflowed its stack");
    // Half of what a driver has to give, so that the promise has room to spare.
    std::thread::Builder::new().stack_size(STACK_BYTES / 2).spawn(run).unwrap().join().unwrap();
}

#[test]
fn growth_past_the_limit_is_a_trap_and_not_a_failure_to_ignore() {
    let memory = Guest::new().doing(&forever("(drop (memory.grow (i32.const 16)))"));
    assert_fails_closed(&memory.bad(), "asked for over 32 MiB of memory");
    let table =
        Guest::new().item("(table 1 funcref)").doing(&forever("(drop (table.grow (ref.null func) (i32.const 999)))"));
    assert_fails_closed(&table.bad(), "asked for a table of over");
}

#[test]
fn a_reply_that_is_huge_or_malformed_is_never_taken_for_a_pass() {
    let list = |at: u32, length: &str| format!("(call $list (i32.const {at}) {length})");
    for (reply, cause) in [
        (list(BLANK, "(i32.const 0)"), "not one answer for each subject"),
        (list(BLANK, "(i32.add (local.get $n) (i32.const 1))"), "not one answer for each subject"),
        (list(BLANK, "(i32.const 300000)"), "gave over 1 MiB of output"),
        (list(0x7fff_fff8, "(local.get $n)"), "gave malformed output"),
        ("(i32.const -4)".to_owned(), "gave malformed output"),
        ("(call $verdicts (i32.const 9) (i32.const 0) (local.get $n))".to_owned(), "gave malformed output"),
        (hold("(i32.const 0)"), "a reason that it did not begin"),
    ] {
        assert_fails_closed(&Guest::new().with("admit-plans", &reply).bad(), cause);
    }
    let not_utf8 = "(i32.store (i32.const 99) (i32.const -1)) (drop (call $reason (i32.const 99) (i32.const 4)))";
    assert_fails_closed(&Guest::new().doing(not_utf8).bad(), "gave malformed output");
}

#[test]
fn an_id_that_the_host_did_not_give_out_is_a_trap() {
    for (interface, kind) in [("plans", "Plan"), ("nodes", "node")] {
        let guest = Guest::new().import(interface, "name", "(param i32 i32)");
        let guest = guest.doing(&format!("(call $name (i32.const 3) (i32.const {RESULT}))"));
        assert_fails_closed(&guest.bad(), &format!("used a {kind} id that usher did not give it"));
    }
    let guest = Guest::new().import("slots", "plan", "(param i32) (result i32)");
    assert_fails_closed(&guest.doing("(drop (call $plan (i32.const -1)))").bad(), "used a slot id");
    let guest = Guest::new().import("say", "dormant", "(param i32)");
    assert_fails_closed(&guest.doing("(call $dormant (i32.const 0))").bad(), "used a reason id");
}

#[test]
fn a_fact_that_is_not_granted_is_a_trap_with_the_remedy() {
    let reading = Guest::new().import("reads", "count", "(param i32 i32) (result i32)");
    let cause = r#"asked for "volumes", which is not granted; list it under reads"#;
    assert_fails_closed(&reading.doing(r#"(drop (call $count "volumes"))"#).bad(), cause);
    let watching = Guest::new().import("slots", "workloads", "(param i32 i32)");
    let watching = watching.doing(&format!("(call $workloads (i32.const 0) (i32.const {RESULT}))"));
    assert_fails_closed(&watching.bad(), r#"asked for "workloads", which is not granted"#);
}

#[test]
fn what_one_call_can_make_the_host_keep_is_bounded() {
    let guest = Guest::new().import("say", "remark", "(param i32 i32 i32)");
    let guest = guest.import("say", "set-rollout-note", "(param i32 i32 i32)");
    for code in [r#"(drop (call $reason ""))"#, r#"(call $remark (i32.const 1) "again")"#] {
        assert_fails_closed(&guest.clone().doing(&forever(code)).bad(), "more reasons, notes and remarks than");
    }
    let long_note = format!("(call $set-rollout-note (i32.const 1) (i32.const {BLANK}) (i32.const 257))");
    assert_fails_closed(&guest.doing(&long_note).bad(), "left a note of over 256 bytes");
}

#[test]
fn a_reason_is_one_short_line_of_text_whatever_the_guest_gives() {
    let text = format!("\x1b[2Jwiped\r\n<b>bold</b>\u{202e}\0 {}", "é".repeat(2_000));
    let awaits: String =
        (0..100).map(|at| format!(r#"(call $awaits-plan (i32.const 0) "plan{at}{}")"#, '\x07')).collect();
    let body = format!(r#"(drop (call $reason "{text}")) {awaits} {}"#, hold("(i32.const 0)"));
    let mut fleet = Fleet::new(1);
    fleet.install(&Guest::new().import("say", "awaits-plan", "(param i32 i32 i32)").with("admit-plans", &body).bad());
    let reason = &fleet.pass().wait("os", "bad").unwrap().reason;
    assert!(reason.text.starts_with("[2Jwiped  <b>bold</b>   é") && reason.text.ends_with("é…"), "{reason:?}");
    assert!(reason.text.len() <= Reason::MAX_BYTES);
    assert_eq!((reason.plans.len(), &*reason.plans[0]), (MAX_AWAITED, "plan0"));
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_flood_of_the_log_is_cut_off_across_passes_until_the_next_minute() {
    let log = Log::default();
    let writer = log.clone();
    let _logging =
        tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(move || writer.clone()).finish());
    let lines =
        || String::from_utf8_lossy(&log.0.lock().unwrap()).lines().filter(|line| line.contains("hello you")).count();
    let chatty = Guest::new().import("say", "log", "(param i32 i32)").doing(&"(call $log \"hello\nyou\")".repeat(50));
    let mut fleet = Fleet::new(3);
    fleet.install(&chatty.source("chatty", ""));
    fleet.pass().after(1).pass().after(1).pass();
    assert_eq!(lines(), LOG_LINES_PER_MINUTE as usize);
    assert_eq!(fleet.slots("os"), 1);
    fleet.after(60).pass();
    assert!(lines() >= LOG_LINES_PER_MINUTE as usize + 50);
}

fn calls(fleet: &mut Fleet, policy: &str) -> u64 {
    fleet.registry.take_usage().iter().filter(|usage| &*usage.policy == policy).map(|usage| usage.calls).sum()
}

#[test]
fn a_policy_that_failed_is_left_alone_for_longer_each_time() {
    let mut fleet = Fleet::new(3);
    fleet.install(&Guest::new().doing("(unreachable)").bad());
    let cause = fleet.pass().cause("os", "bad").to_owned();
    let usage = fleet.registry.take_usage();
    assert!(
        matches!(&usage[..], [bad, standard] if bad.faults == 1 && bad.fuel > 0 && standard.faults == 0),
        "{usage:?}"
    );
    for back_off in [5, 10, 20, 40, 80, 160, 300, 300] {
        let retry = fleet.now + jiff::SignedDuration::from_secs(back_off);
        assert!(fleet.last.wake.is_some_and(|wake| wake <= retry), "{:?}", fleet.last.wake);
        assert_eq!(fleet.after(back_off - 1).pass().cause("os", "bad"), cause);
        assert_eq!(calls(&mut fleet, "bad"), 0);
        assert_eq!(fleet.after(1).pass().cause("os", "bad"), cause);
        assert_eq!(calls(&mut fleet, "bad"), 1);
    }
    assert!(matches!(&fleet.registry.list()[0].state, PolicyState::Broken(fault) if *fault.cause == cause));
}

/// Traps on the nodes of `os`, the second Plan by name, for as long as `node-2` exists.
fn choking() -> Guest {
    let found = format!(r#"(call $find "node-2" (i32.const {RESULT})) (i32.load8_u (i32.const {RESULT}))"#);
    let body = format!("{found} (if (i32.and (local.get $plan)) (then (unreachable))) {}", crate::guest::PASS);
    Guest::new().import("nodes", "find", "(param i32 i32 i32)").with("admit-nodes", &body)
}

#[test]
fn a_policy_that_fails_on_one_question_does_not_let_go_after_each_back_off() {
    let mut fleet = Fleet::new(3);
    fleet.install(&choking().source("bad", ""));
    assert_eq!([fleet.pass().slots("k3s"), fleet.slots("os")], [1, 0], "k3s was asked about before the trap");
    // With no slot anywhere, k3s would again be let through before os is asked about.
    fleet.ledger.as_mut().unwrap().slots.clear();
    for _ in 0..3 {
        assert_says(fleet.after(400).pass().cause("k3s", "bad"), "trapped");
        assert_eq!(fleet.slots("k3s"), 0);
    }
}

#[test]
fn a_policy_lets_go_once_it_can_answer_what_it_failed_on() {
    let mut fleet = Fleet::new(3);
    fleet.install(&choking().bad());
    assert_says(fleet.pass().cause("os", "bad"), "trapped");
    Arc::make_mut(&mut fleet.facts).nodes.remove("node-2");
    assert_eq!(fleet.after(5).pass().slots("os"), 1);
    assert_eq!(fleet.registry.list()[0].state, PolicyState::Ready);
}

#[test]
fn a_clock_that_is_set_back_does_not_prolong_a_back_off() {
    let mut fleet = Fleet::new(3);
    fleet.install(&choking().bad());
    fleet.pass();
    Arc::make_mut(&mut fleet.facts).nodes.remove("node-2");
    assert_eq!(fleet.after(-86_400).pass().slots("os"), 1);
}
