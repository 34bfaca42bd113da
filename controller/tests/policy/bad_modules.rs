//! Modules that must not load. Each holds the Plan that it selects, is named there, and leaves the other alone.

use std::time::Duration;

use usher::policy::{Compiler, Loader};

use crate::fleet::{LOADER, assert_fails_closed, assert_says, new_loader};
use crate::guest::{BLANK, Guest, LOOP, bad, gzip};

#[test]
fn junk_is_named_for_what_it_is() {
    let good = Guest::new().module();
    for (module, cause) in [
        (Vec::new(), "not WebAssembly"),
        (b"#!/bin/sh\nreboot\n".to_vec(), "not WebAssembly"),
        (good[..good.len() / 2].to_vec(), "damaged or not valid"),
        (gzip(&good)[..100].to_vec(), "cannot be unpacked"),
        (wat::parse_str("(component)").unwrap(), "is a component"),
        (wat::parse_str("(module)").unwrap(), "is not a policy"),
        (Guest::new().item("(memory 1)").module(), "damaged or not valid"),
    ] {
        assert_fails_closed(&bad(module), cause);
    }
}

#[test]
fn a_module_that_unpacks_to_gigabytes_is_stopped_at_the_limit() {
    let bomb = gzip(&vec![0; 1 << 20]).repeat(4 << 10);
    assert_fails_closed(&bad(bomb), "larger than 4 MiB unpacked");
}

#[test]
fn a_module_gets_no_import_but_the_interface() {
    let long_name = "x".repeat(90_000);
    let importing = |from, name| Guest::new().import_as(from, name, "wanted", "(param i32 i32) (result i32)").bad();
    assert_fails_closed(&importing("wasi_snapshot_preview1", "random_get"), "asks for WASI (random_get");
    assert_fails_closed(&importing("wasi:sockets/tcp@0.2.0", "connect"), "asks for WASI");
    assert_fails_closed(&importing("env", &long_name), "imports xxx");
    assert_fails_closed(&importing("env", "getenv"), "imports getenv of env");
    assert_fails_closed(&importing("usher:policy/clock@1.0.0", "now"), "does not fit the policy interface");
}

#[test]
fn a_module_for_a_later_release_asks_for_an_upgrade() {
    let later = wat::parse_str(Guest::new().wat().replace("setup@1.0.0", "setup@2.0.0")).unwrap();
    for source in [
        Guest::new().import("nodes", "temperature", "(param i32) (result i32)").bad(),
        Guest::new().import("weather", "now", "(result i64)").bad(),
        Guest::new().describing(r#"{"hooks": ["admit", "foresee"]}"#).bad(),
        bad(later),
    ] {
        assert_fails_closed(&source, "needs a newer interface");
    }
}

#[test]
fn a_later_hook_that_is_exported_and_not_used_does_no_harm() {
    let guest = Guest::new().with("foresee", "(unreachable)").describing(r#"{"hooks": ["admit"], "later": 1}"#);
    assert_eq!(LOADER.load(&guest.bad()).fault(), None);
}

#[test]
fn a_module_that_would_decide_nothing_is_refused() {
    assert_fails_closed(&Guest::new().without("admit").bad(), "no hook that this usher knows");
    assert_fails_closed(&Guest::new().describing(r#"{"hooks": []}"#).bad(), "has no hook");
    let boasting = Guest::new().describing(r#"{"hooks": ["release"]}"#);
    assert_fails_closed(&boasting.bad(), "lists the hook release and does not export it");
}

#[test]
fn a_loop_is_stopped_at_the_start_and_in_every_step_of_loading() {
    let at_start = Guest::new().item(&format!("(func $start {LOOP}) (start $start)"));
    assert_fails_closed(&at_start.bad(), "in its start it ran out of fuel");
    for function in ["describe", "check", "configure"] {
        assert_fails_closed(&Guest::new().with(function, LOOP).bad(), &format!("in {function} it ran out of fuel"));
    }
}

#[test]
fn a_module_cannot_begin_with_more_than_it_could_grow_to() {
    let roomy = Guest::new().wat().replace(r#""memory") 80"#, r#""memory") 65536"#);
    assert_fails_closed(&bad(wat::parse_str(roomy).unwrap()), "asked for over 32 MiB of memory");
    assert_fails_closed(&Guest::new().item("(table 5000000 funcref)").bad(), "asked for a table of over");
}

#[test]
fn malformed_and_huge_output_of_loading_is_refused() {
    assert_fails_closed(&Guest::new().describing("<html>").bad(), "in describe it gave malformed output");
    assert_fails_closed(&Guest::new().needing("{}").bad(), "in check it gave malformed output");
    let huge = Guest::new().with("describe", &format!("(call $list (i32.const {BLANK}) (i32.const 0x200000))"));
    assert_fails_closed(&huge.bad(), "in describe it gave over 1 MiB of output");
}

#[test]
fn a_config_that_the_module_turns_down_is_named_in_its_words() {
    let picky = Guest::new().with("check", r#"(call $result (i32.const 1) "racks must be positive")"#);
    assert_fails_closed(&picky.bad(), "config: racks must be positive");
}

/// One function with a great many values alive across a great many branches.
fn hard_to_compile() -> Guest {
    let locals = 1..2_000;
    let loads: String = locals.clone().map(|at| format!("(local.set {at} (i32.load (i32.const {at})))")).collect();
    let turn = |at| format!("(loop (local.set {at} (i32.load (local.get {at}))) (br_if 0 (local.get 0)))");
    let turns: String = locals.clone().cycle().take(20_000).map(turn).collect();
    let stores: String = locals.map(|at| format!("(i32.store (i32.const {at}) (local.get {at}))")).collect();
    Guest::new().item(&format!(
        "(func (export \"hard\") (param i32) (local {}) {loads} {turns} {stores})",
        "i32 ".repeat(2_000)
    ))
}

#[test]
fn a_module_that_is_too_hard_to_compile_ends_only_its_compiler() {
    assert_fails_closed(&hard_to_compile().bad(), "MiB of memory to compile");
}

#[test]
fn a_compiler_that_does_not_finish_is_ended_and_tried_again_later() {
    let loaded = new_loader().with_compile_timeout(Duration::from_millis(1)).load(&hard_to_compile().bad());
    assert_says(loaded.fault().unwrap(), "was not compiled within 1ms");
    assert!(loaded.was_interrupted());
}

#[test]
fn a_compiler_that_cannot_be_run_is_not_held_against_the_module() {
    let loader = Loader::new(Compiler::Child("/no/such/usher".into())).unwrap();
    let loaded = loader.load(&Guest::holding("never compiled").bad());
    assert_says(loaded.fault().unwrap(), "cannot run /no/such/usher");
    assert!(loaded.was_interrupted());
}
