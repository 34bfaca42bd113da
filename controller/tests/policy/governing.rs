//! Which policy governs which Plan, and how that changes while the controller runs.

use std::sync::Arc;

use usher::facts::PlanFacts;
use usher::plan::names;
use usher::policy::limits::MAX_POLICIES;
use usher::policy::{Compiler, Loader, Source};
use usher::rollout::{Hook, PolicyState};

use crate::fleet::{Fleet, LOADER, assert_says};
use crate::guest::{Guest, PASS, bad, gzip, hold};

fn slots(fleet: &mut Fleet) -> [usize; 2] {
    [fleet.pass().slots("os"), fleet.slots("k3s")]
}

#[test]
fn standard_alone_gives_each_plan_its_concurrency() {
    assert_eq!(slots(&mut Fleet::new(3)), [1, 1]);
}

#[test]
fn a_policy_holds_the_plans_that_it_selects() {
    for (manifest, expected) in [
        ("", [0, 0]),
        ("plans: [o?]", [0, 1]),
        ("plans: ['*3*']", [1, 0]),
        ("plans: [o, oss, '?']", [1, 1]),
        ("exceptPlans: k*", [0, 1]),
        ("planSelector: tier=k3s", [1, 0]),
        ("planSelector: {matchLabels: {tier: os}}", [0, 1]),
        ("{plans: [os], planSelector: tier=k3s}", [1, 1]),
    ] {
        let mut fleet = Fleet::new(3);
        assert_eq!(fleet.install(&Guest::holding("not now").source("site", manifest)).fault(), None);
        assert_eq!(slots(&mut fleet), expected, "{manifest}");
    }
}

#[test]
fn a_broken_manifest_holds_every_plan_that_it_may_have_meant() {
    for (manifest, expected) in [
        ("{plans: [os], prority: 1}", [0, 1]),
        ("{plan: [os]}", [0, 0]),
        ("{plans: [OS]}", [0, 0]),
        ("{plans: [os], exceptPlans: {a: b}}", [0, 1]),
        ("{plans: [os], mode: shadwo}", [0, 1]),
        ("{mode: shadow, prority: 1}", [1, 1]),
        ("plans: [os", [0, 0]),
    ] {
        let mut fleet = Fleet::new(3);
        fleet.install(&Guest::new().source("site", manifest));
        assert_eq!(slots(&mut fleet), expected, "{manifest}");
        assert_says(fleet.cause("os", "site"), "policy.yaml");
    }
}

#[test]
fn a_shadow_policy_is_heard_and_changes_nothing() {
    let mut fleet = Fleet::new(3);
    fleet.install(&Guest::holding("not now").source("trial", "{mode: shadow, replaces: [concurrency]}"));
    assert_eq!(slots(&mut fleet), [1, 1]);
    let wait = fleet.wait("os", "trial").unwrap();
    assert!(wait.source.is_shadow() && &*wait.reason.text == "not now", "{wait:?}");
}

#[test]
fn with_concurrency_replaced_a_site_module_alone_decides_how_many_nodes_run() {
    let under_way = "(call $count (i32.load (local.get $ids)) (i32.const 3))";
    let full = hold(r#"(call $reason "three at most")"#);
    let body = format!("(if (result i32) (i32.lt_u {under_way} (i32.const 3)) (then {PASS}) (else {full}))");
    let guest = Guest::new().import("plans", "count", "(param i32 i32) (result i32)").with("admit-plans", &body);
    let mut fleet = Fleet::new(5);
    fleet.install(&guest.source("three", "{plans: [os], replaces: [concurrency]}"));
    assert_eq!(slots(&mut fleet), [3, 1]);
}

/// Puts the node with this id first.
fn preferring(node: u32) -> Guest {
    let key = format!(
        "(i64.extend_i32_u (i32.ne (i32.load (i32.add (local.get $ids) (global.get $at))) (i32.const {node})))"
    );
    let body = format!(
        "(global.set $at (i32.const 0))
         (loop $each
            (i64.store offset=0x30000 (i32.shl (global.get $at) (i32.const 1)) {key})
            (global.set $at (i32.add (global.get $at) (i32.const 4)))
            (br_if $each (i32.lt_u (global.get $at) (i32.shl (local.get $n) (i32.const 2)))))
         (call $list (i32.const 0x30000) (local.get $n))"
    );
    let guest =
        Guest::new().without("admit").describing(r#"{"hooks": ["rank"]}"#).item("(global $at (mut i32) (i32.const 0))");
    guest.with("rank-plans", "(call $list (i32.const 0) (i32.const 0))").with("rank-nodes", &body)
}

#[test]
fn a_shadow_policy_is_asked_for_an_order_and_changes_none() {
    let first = |manifest| {
        let mut fleet = Fleet::new(4);
        fleet.install(&preferring(1).source("trial", manifest));
        let node = fleet.pass().report("os").slots[0].node.clone();
        (node, fleet.registry.take_usage().iter().any(|usage| &*usage.policy == "trial"))
    };
    let (usual, _) = first("plans: [none]");
    assert_ne!(first("").0, usual);
    assert_eq!(first("mode: shadow"), (usual, true));
}

#[test]
fn policies_are_asked_by_priority_and_then_by_name() {
    for (priority_of_b, first) in [(0, "node-1"), (1, "node-2")] {
        let mut fleet = Fleet::new(4);
        fleet.install(&preferring(2).source("b", &format!("priority: {priority_of_b}")));
        fleet.install(&preferring(1).source("a", ""));
        fleet.install(&preferring(3).source("z", "priority: -5"));
        assert_eq!(&*fleet.pass().report("os").slots[0].node, first);
        assert_eq!(&*fleet.registry.list()[3].name, "standard");
    }
}

#[test]
fn a_new_policy_holds_while_it_loads_and_a_changed_one_stays_in_force() {
    let mut fleet = Fleet::new(3);
    let [first, second, third] =
        [Guest::holding("first"), Guest::holding("second"), Guest::new()].map(|guest| guest.bad());
    fleet.registry.expect(&Guest::new().source("bad", "plans: [k3s]"));
    fleet.registry.expect(&first);
    assert_eq!(slots(&mut fleet), [0, 1]);
    assert_says(fleet.cause("os", "bad"), "being loaded");

    fleet.registry.put(LOADER.load(&first));
    fleet.registry.expect(&second);
    fleet.registry.expect(&third);
    fleet.registry.put(LOADER.load(&second));
    assert_eq!(&*fleet.pass().wait("os", "bad").unwrap().reason.text, "first");

    fleet.registry.put(LOADER.load(&third));
    assert_eq!(slots(&mut fleet), [1, 1]);
    assert_eq!(fleet.registry.list()[0].source_digest, third.digest());
}

#[test]
fn a_broken_policy_lets_go_at_once_when_mended_or_removed() {
    for broken in [bad(b"junk".to_vec()), Guest::new().doing("(unreachable)").bad()] {
        for mend in [true, false] {
            let mut fleet = Fleet::new(3);
            fleet.install(&broken);
            assert_eq!(slots(&mut fleet), [0, 1]);
            if mend {
                fleet.install(&Guest::new().bad());
            } else {
                fleet.registry.remove("bad");
            }
            assert_eq!(slots(&mut fleet), [1, 1]);
        }
    }
}

#[test]
fn a_plan_that_requires_a_policy_starts_only_once_that_is_loaded() {
    let mut fleet = Fleet::new(3);
    let os = PlanFacts::clone(&fleet.facts.plans["os"]);
    let annotations = os.annotations.with(names::REQUIRES, Some("site"));
    Arc::make_mut(&mut fleet.facts).put_plan(PlanFacts { annotations, ..os });
    assert_eq!(slots(&mut fleet), [0, 1]);
    fleet.install(&Guest::new().source("site", ""));
    assert_eq!(slots(&mut fleet), [1, 1]);
}

#[test]
fn a_config_map_called_standard_neither_replaces_nor_removes_the_built_in_policy() {
    let mut fleet = Fleet::new(3);
    fleet.install(&Guest::new().source("standard", "plans: [os]"));
    assert_eq!(slots(&mut fleet), [0, 1]);
    assert_says(fleet.cause("os", "standard (ConfigMap)"), "give the ConfigMap another");
    fleet.registry.remove("standard");
    fleet.registry.remove("standard");
    assert_eq!(slots(&mut fleet), [1, 1]);
}

#[test]
fn a_policy_past_the_limit_holds_its_plans_until_there_is_room() {
    let mut fleet = Fleet::new(3);
    let module = Guest::new().module();
    for number in 0..=MAX_POLICIES {
        fleet.install(&Source::with_module(format!("p{number:03}"), "plans: [os]", module.clone()));
    }
    assert_eq!(slots(&mut fleet), [0, 1]);
    assert_says(fleet.cause("os", "p064"), "more than 64 policies");
    fleet.registry.remove("p000");
    assert_eq!(slots(&mut fleet), [1, 1]);
    assert!(fleet.registry.list().iter().all(|listed| listed.state == PolicyState::Ready));
}

#[test]
fn an_instance_remembers_within_a_pass_and_nothing_after() {
    let seen = hold(r#"(call $reason "seen before")"#);
    let body =
        format!("(if (result i32) (global.get $seen) (then {seen}) (else (global.set $seen (i32.const 1)) {PASS}))");
    let guest = Guest::new().item("(global $seen (mut i32) (i32.const 0))").with("admit-nodes", &body);
    let mut fleet = Fleet::new(5);
    fleet.install(&guest.source("once", "{plans: [os], replaces: [concurrency]}"));
    assert_eq!([slots(&mut fleet), slots(&mut fleet), slots(&mut fleet)], [[1, 1], [2, 1], [3, 1]]);
}

#[test]
fn a_policy_that_selects_no_plan_is_never_instantiated() {
    let mut fleet = Fleet::new(3);
    fleet.install(&Guest::new().source("idle", "plans: [other]"));
    let usage = fleet.pass().registry.take_usage();
    assert_eq!(Vec::from_iter(usage.iter().map(|usage| &*usage.policy)), ["standard"]);
}

#[test]
fn a_module_has_one_digest_packed_or_not_and_describes_itself() {
    let module = Guest::new().module();
    let [plain, packed] = [bad(module.clone()), bad(gzip(&module))].map(|source| LOADER.load(&source));
    assert_eq!(plain.module_digest().map(|digest| digest.len()), Some(64));
    assert_eq!(plain.module_digest(), packed.module_digest());
    let description = packed.description().unwrap();
    assert_eq!(
        (&*description.name, &*description.version, &*description.hooks),
        ("guest", "1.2.3", &[Hook::Admit][..])
    );
}

#[test]
fn an_edit_to_the_manifest_compiles_nothing_even_by_way_of_a_mistake() {
    let folder = tempfile::tempdir().unwrap();
    let compiler = folder.path().join("usher");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_usher"), &compiler).unwrap();
    let loader = Loader::new(Compiler::Child(compiler.clone())).unwrap().with_cache(None);
    let mut loaded = loader.load(&Guest::new().source("site", ""));
    std::fs::remove_file(compiler).unwrap();
    for (manifest, loads) in [("config: {a: 1}", true), ("confg: {a: 2}", false), ("config: {a: 2}", true)] {
        loaded = loader.load(&Guest::new().source("site", manifest));
        assert_eq!(loaded.fault().is_none(), loads, "{loaded:?}");
    }
    drop(loaded);
    assert!(loader.load(&Guest::new().source("site", "")).was_interrupted(), "a module that is not in use is dropped");
}

#[test]
fn a_kept_module_spares_the_compiler_unless_it_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let load = |compiler: &str| {
        let loader = Loader::new(Compiler::Child(compiler.into())).unwrap();
        loader.with_cache(Some(folder.path().into())).load(&Guest::new().bad())
    };
    assert_eq!(load(env!("CARGO_BIN_EXE_usher")).fault(), None);
    assert_eq!(load("/no/such/usher").fault(), None);
    let kept = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&kept).unwrap();
    bytes[4200] ^= 1;
    std::fs::write(kept, bytes).unwrap();
    assert!(load("/no/such/usher").was_interrupted());
}

#[test]
fn no_stock_policy_needs_a_compiler() {
    let loader = Loader::new(Compiler::Child("/no/such/usher".into())).unwrap().with_cache(None);
    assert_eq!(loader.standard().fault(), None);
    for name in usher::policy::stock::names() {
        let loaded = loader.load(&Source::stock(name, format!("stock: {name}")));
        assert_eq!(loaded.description().map(|it| &*it.name), Some(name), "{loaded:?}");
    }
}
