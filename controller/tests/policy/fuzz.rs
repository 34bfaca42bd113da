//! Seeded random input. Whatever comes, the host does not panic, and a fault is one short line.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use usher::policy::{Manifest, Source, WIT};
use usher::rollout::{PolicyState, Reason};
use wit_parser::Resolve;
use wit_parser::abi::{AbiVariant, WasmType};

use crate::fleet::{Fleet, new_loader};
use crate::guest::{Guest, PASS, RESULT, bad, gzip};
use crate::manifests::FULL;

fn mutate(original: &[u8], pieces: &[&[u8]], random: &mut StdRng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.random_range(1..3) {
        let at = random.random_range(0..bytes.len());
        let end = (at + random.random_range(1..12)).min(bytes.len());
        match random.random_range(0..6) {
            0 => drop(bytes.drain(at..end)),
            1 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            2 => drop(bytes.splice(at..at, pieces.choose(random).unwrap().iter().copied())),
            3 => bytes[at] = random.random(),
            _ => bytes[at] ^= 1 << random.random_range(0..3),
        }
    }
    bytes
}

#[test]
fn a_damaged_manifest_is_refused_or_read_whole() {
    let pieces =
        ["\n", ": ", "- ", "[", "{", "}", "\"", "&a ", "*a", "!!binary ", "<<: ", "---\n", "\t", "é", "~", ".inf"];
    let mut refused = 0;
    for seed in 0..2_000 {
        let bytes = mutate(FULL.as_bytes(), &pieces.map(str::as_bytes), &mut StdRng::seed_from_u64(seed));
        let (manifest, fault) = Manifest::of(&Source::stock("site", String::from_utf8_lossy(&bytes)));
        // What fails to be read must not narrow the selection.
        assert!(manifest.selection.plans.iter().all(|glob| !glob.is_empty() && glob.is_ascii()), "seed {seed}");
        assert!(fault.as_ref().is_none_or(|fault| fault.starts_with("policy.yaml: ")), "seed {seed}: {fault:?}");
        refused += usize::from(fault.is_some());
    }
    assert!((1_000..1_950).contains(&refused), "{refused}");
}

#[test]
fn a_damaged_config_is_refused_by_its_policy_and_never_traps_it() {
    let manifests = [
        "{stock: calendar, config: {timeZone: Europe/Berlin, minRemaining: 1h30m, \
         windows: [{days: [fri], weeks: [last], startTime: 10pm, endTime: '04:00'}], \
         freezes: [{from: '2030-12-20 16:00', to: '2031-01-05T00:00:00+01:00'}]}}",
        "{stock: gate, config: {checks: [{name: a, objects: {apiVersion: v1, kind: Pod}, nodeField: spec.nodeName, \
         require: {'status.conditions[type=Ready].status': 'True', 'metadata.labels[a.b/c]': {sameAs: 'spec.x[0]'}}}]}}",
        "{stock: canary, config: {steps: [1, 12.5%, 100%], soak: 1.5h, first: 'zone in (a, b),!gpu', conditions: [A=True]}}",
    ];
    let pieces = ["[", "]", "=", ".", "é", "-", ":", "99999999999999999999", "0"].map(str::as_bytes);
    let (mut fleet, mut judged) = (Fleet::new(2), 0);
    for manifest in manifests {
        // This one keeps the module compiled.
        let sound = fleet.install(&Source::stock("site", manifest));
        assert_eq!(sound.fault(), None);
        for seed in 0..150 {
            let bytes = mutate(manifest.as_bytes(), &pieces, &mut StdRng::seed_from_u64(seed));
            let source = Source::stock("site", String::from_utf8_lossy(&bytes));
            if Manifest::of(&source).1.is_some() {
                continue;
            }
            judged += 1;
            match fleet.install(&source).fault() {
                Some(fault) => assert!(fault.starts_with("config") || fault.contains("no module"), "{seed}: {fault}"),
                None => assert_eq!(fleet.pass().registry.list()[0].state, PolicyState::Ready, "seed {seed}"),
            }
        }
    }
    assert!(judged > 150, "{judged}");
}

#[test]
fn a_damaged_module_never_costs_another_plan_its_slot() {
    let module = Guest::holding("not now").module();
    let (loader, mut fleet) = (new_loader().with_cache(None), Fleet::new(2));
    let mut loaded_anyway = 0;
    for seed in 0..150 {
        let original = if seed % 10 == 0 { gzip(&module) } else { module.clone() };
        let pieces: [&[u8]; 3] = [&[0xff; 5], &[0x80], &[0x0b]];
        let loaded = loader.load(&bad(mutate(&original, &pieces, &mut StdRng::seed_from_u64(seed))));
        assert!(!loaded.was_interrupted(), "seed {seed}: {loaded:?}");
        let fault = loaded.fault().cloned().unwrap_or_default();
        assert!(fault.len() <= Reason::MAX_BYTES && !fault.contains(char::is_control), "seed {seed}: {fault:?}");
        assert!(!fault.contains("panicked at"), "seed {seed}: {fault}");
        loaded_anyway += usize::from(fault.is_empty());
        fleet.registry.put(loaded);
        fleet.ledger = Some(Default::default());
        assert_eq!(fleet.pass().slots("k3s"), 1, "seed {seed}");
    }
    assert!(loaded_anyway > 0);
}

/// A guest that imports every function of the interface, and their names. The length of its config picks the function
/// that it calls, and the config's first letters are its arguments.
fn caller_of_everything() -> (Guest, Vec<String>) {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("policy.wit", WIT).unwrap();
    let (mut guest, mut names, mut calls) = (Guest::new(), Vec::new(), String::new());
    for interface in ["clock", "plans", "nodes", "slots", "reads", "say"] {
        for (name, function) in &resolve.interfaces[resolve.packages[package].interfaces[interface]].functions {
            let signature = resolve.wasm_signature(AbiVariant::GuestImport, function);
            let kind = |kind: &WasmType| if *kind == WasmType::I64 { "i64 " } else { "i32 " };
            let [parameters, results] =
                [&signature.params, &signature.results].map(|all| String::from_iter(all.iter().map(kind)));
            let arguments = signature.params.iter().enumerate().map(|(at, kind)| match kind {
                _ if signature.retptr && at + 1 == signature.params.len() => format!("(i32.const {RESULT})"),
                WasmType::I64 => {
                    format!("(i64.rotr (i64.extend_i32_s (call $argument (i32.const {at}))) (i64.const 1))")
                }
                WasmType::Pointer => "(i32.const 128)".to_owned(),
                _ => format!("(call $argument (i32.const {at}))"),
            });
            let (called, number) = (format!("{interface}.{name}"), names.len());
            let call = format!(
                "(call ${called} {}) {}",
                String::from_iter(arguments),
                if results.is_empty() { "" } else { "drop" }
            );
            calls += &format!("(if (i32.eq (global.get $pick) (i32.const {number})) (then {call}))");
            let signature = format!("(param {parameters}) (result {results})");
            // The guest has this one already, and a component takes each import once.
            guest = match called.as_str() {
                "say.reason" => guest
                    .item("(func $say.reason (param i32 i32) (result i32) (call $reason (local.get 0) (local.get 1)))"),
                _ => guest.import_as(&format!("usher:policy/{interface}@1.0.0"), name, &called, &signature),
            };
            names.push(called);
        }
    }
    // In `{"a":"bcabbbbb"}`, a stands for -1, b for 0, and so on.
    let argument =
        "(func $argument (param i32) (result i32) (i32.sub (i32.load8_u offset=518 (local.get 0)) (i32.const 98)))";
    let configure = "(memory.copy (i32.const 512) (local.get $config) (i32.const 16))
        (global.set $pick (i32.sub (local.get $n) (i32.const 16)))
        (i32.store8 (i32.const 128) (i32.const 114))
        (call $result (i32.const 0) (i32.const 0) (i32.const 0))";
    let guest = guest.item("(global $pick (mut i32) (i32.const 0))").item(argument).with("configure", configure);
    (guest.with("admit-plans", &format!(r#"(drop (call $reason "first")) {calls} {PASS}"#)), names)
}

#[test]
fn every_function_of_the_interface_answers_or_traps_whatever_its_arguments() {
    let (guest, names) = caller_of_everything();
    let module = guest.module();
    let mut fleet = Fleet::new(3);
    fleet.pass();
    std::sync::Arc::make_mut(&mut fleet.facts).nodes.remove("node-2");
    let key = usher::facts::ReadKey { policy: "any".into(), name: "r".into() };
    let reading = usher::facts::Reading { items: vec![serde_json::json!([1]); 2], ..Default::default() };
    std::sync::Arc::make_mut(&mut fleet.facts).reads.insert(key, usher::facts::Availability::Known(reading));

    let mut random = StdRng::seed_from_u64(1);
    let mut never_answered = Vec::new();
    for (number, name) in names.iter().enumerate() {
        let mut answered = false;
        let wild: Vec<String> =
            (0..5).map(|_| (0..8).map(|_| *['a', 'b', 'c', 'd', 'z'].choose(&mut random).unwrap()).collect()).collect();
        for arguments in ["bbbbbbbb", "bcbbbbbb"].into_iter().chain(wild.iter().map(String::as_str)) {
            let reads = "[workloads, {name: r, apiVersion: v1, kind: Pod}]";
            let manifest = format!("{{reads: {reads}, config: {{a: {arguments}{}}}}}", "x".repeat(number));
            assert_eq!(fleet.install(&Source::with_module("any", manifest, module.clone())).fault(), None);
            answered |= fleet.pass().registry.list()[0].state == PolicyState::Ready;
        }
        never_answered.extend((!answered).then_some(name.as_str()));
    }
    // These slots have no workloads, so no position among them is good.
    assert!(never_answered.iter().all(|name| name.starts_with("slots.workload-")), "{never_answered:?}");
    assert_eq!(never_answered.len(), 4);
}
