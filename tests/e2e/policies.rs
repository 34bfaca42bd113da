//! Policies come from ConfigMaps, change without a restart, and fail closed.

use std::path::Path;
use std::process::Command;

use usher_tests::*;

/// tests/policy, compiled as its author would.
pub fn site_module() -> Vec<u8> {
    built_module("site-policy")
}

/// Builds a crate of the workspace for the sandbox.
pub fn built_module(package: &str) -> Vec<u8> {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--locked", "--profile=policy", "--target=wasm32-unknown-unknown", "--package", package]);
    Output::of(cargo.arg("--target-dir").arg(target).current_dir(repository()), "").succeeded();
    std::fs::read(target.join(format!("wasm32-unknown-unknown/policy/{}.wasm", package.replace('-', "_")))).unwrap()
}

fn not_yet_started(cluster: &Cluster, count: usize) -> Vec<String> {
    let started = cluster.upgrades().nodes();
    (1..=count).map(|number| format!("n{number}")).filter(|node| !started.contains(node)).collect()
}

#[test]
fn a_sites_module_changes_the_order_and_the_pace_of_a_rollout_under_way() {
    let module = site_module();
    let cluster = Cluster::with_nodes(8);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").concurrency(3));
    cluster.wait_upgrades("os", 3);

    let mut wanted = not_yet_started(&cluster, 8);
    wanted.reverse();
    cluster.apply(module_policy("site", &json!({"config": {"first": wanted, "slots": 1}}).to_string(), &module));
    cluster.finish(&cluster.upgrades()[0].node);
    cluster.wait_message("os", &["1/8 done", "site", "allows 1 at once"]);
    cluster.release_all();
    cluster.wait_complete("os", "v1");

    let upgrades = cluster.upgrades();
    let [before, after] = [&upgrades[..3], &upgrades[3..]].map(|runs| Runs(runs.to_vec()));
    assert_eq!((before.most_at_once(), after.most_at_once()), (3, 1));
    assert!(before.all_before(&after));
    assert_eq!(after.nodes(), wanted);
}

#[test]
fn a_module_that_replaces_concurrency_alone_decides_how_many_nodes_run() {
    let module = site_module();
    let cluster = Cluster::with_nodes(5);
    cluster.apply(module_policy("site", "{replaces: [concurrency], config: {slots: 3}}", &module));
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("one").concurrency(1).waive("one-per-node"));
    cluster.apply(plan("none").waive("one-per-node").spec(json!({"concurrency": null})));

    for name in ["one", "none"] {
        cluster.wait_upgrades(name, 3);
        cluster.assert_stays_at(name, 3);
    }
    cluster.release_all();
    for name in ["one", "none"] {
        cluster.wait_complete(name, "v1");
        assert_eq!(cluster.upgrades().plan(name).most_at_once(), 3);
    }
}

#[test]
fn the_policy_of_higher_priority_ranks_first_and_a_shadow_is_reported_and_changes_nothing() {
    let module = site_module();
    let cluster = Cluster::with_nodes(4);
    for (name, manifest) in [
        ("a-low", "{config: {first: [n1, n3, n2, n4]}}"),
        ("b-high", "{priority: 5, config: {first: [n4, n2]}}"),
        ("trial", "{mode: shadow, priority: 9, replaces: [concurrency], config: {first: [n3], slots: 0}}"),
    ] {
        cluster.apply(module_policy(name, manifest, &module));
    }
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));

    cluster.wait_upgrades("os", 1);
    eventually("the shadow's verdict is reported", || {
        let told = cluster.status("os").0.to_string() + &cluster.events("os").concat();
        told.contains("trial") && told.contains("allows 0 at once")
    });
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().nodes(), ["n4", "n2", "n1", "n3"]);
    assert_eq!(cluster.upgrades().most_at_once(), 1);
}

#[test]
fn a_policy_holds_only_the_plans_that_it_selects_and_a_plan_waits_for_one_that_it_requires() {
    let cluster = Cluster::with_nodes(1);
    let never_ready = "stock: sequence\nconfig: {order: [absent, k3s-server, k3s-agent, os, firmware]}";
    cluster.apply(policy("by-name", &format!("{never_ready}\nplans: [k3s-*]\nexceptPlans: [k3s-agent]")));
    cluster.apply(policy("by-label", &format!("{never_ready}\nplanSelector: {{matchLabels: {{risk: high}}}}")));
    cluster.usher();
    cluster.apply(plan("k3s-server"));
    cluster.apply(plan("k3s-agent"));
    cluster.apply(plan("firmware").label("risk", "high"));
    cluster.apply(plan("os").annotate("requires", "calm"));

    cluster.wait_message("k3s-server", &["by-name", "absent"]);
    cluster.wait_message("firmware", &["by-label", "absent"]);
    cluster.wait_message("os", &["requires", "calm"]);
    cluster.wait_complete("k3s-agent", "v1");
    assert_eq!(cluster.upgrades().plans(), ["k3s-agent"]);

    cluster.apply(policy("calm", "{stock: settle, config: {for: 1s}}"));
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().plans(), ["k3s-agent", "os"]);
}

#[test]
fn a_module_that_is_junk_panics_or_loops_holds_only_its_plans_until_it_is_mended_or_removed() {
    let module = site_module();
    let cluster = Cluster::with_nodes(1);
    cluster.apply(module_policy("junk", "plans: [a]", b"this is no module"));
    cluster.apply(module_policy("torn", "plans: [b]", &module[..module.len() / 2]));
    cluster.apply(module_policy("panics", "{plans: [c], config: {panic: the rack map is empty}}", &module));
    cluster.apply(module_policy("loops", "{plans: [d], config: {spin: true}}", &module));
    cluster.usher();
    for name in ["a", "b", "c", "d", "bystander"] {
        cluster.apply(plan(name));
    }

    cluster.wait_message("a", &["junk", "module"]);
    cluster.wait_message("b", &["torn", "module"]);
    cluster.wait_message("c", &["panics", "the rack map is empty"]);
    cluster.wait_message("d", &["loops", "fuel"]);
    cluster.wait_complete("bystander", "v1");
    assert_eq!(cluster.upgrades().plans(), ["bystander"]);

    cluster.apply(module_policy("junk", "plans: [a]", &module));
    cluster.delete("ConfigMap", "torn");
    cluster.apply(module_policy("panics", "plans: [c]", &module));
    cluster.delete("ConfigMap", "loops");
    for name in ["a", "b", "c", "d"] {
        cluster.wait_complete(name, "v1");
    }
    assert_eq!(cluster.upgrades().len(), 5);
}

#[test]
fn a_wrong_setting_is_refused_with_its_key_and_the_remedy_and_holds_its_plans_until_mended() {
    let cluster = Cluster::with_nodes(1);
    let cases = [
        ("key", "stock: settle, config: {fro: 1s}", "stock: settle, config: {for: 1s}", ["fro", "`for`"]),
        ("unit", "stock: settle, config: {for: 5}", "stock: settle, config: {for: 1s}", ["`for`", "90s"]),
        ("value", "stock: finish-first, config: {edits: refused}", "stock: finish-first", ["`edits`", "defer, refuse"]),
        ("name", "stock: one-at-a-tim", "stock: one-at-a-time", ["one-at-a-tim", "mean one-at-a-time"]),
        ("outer", "stock: finish-first, prioritty: 1", "stock: finish-first", ["prioritty", "priority"]),
    ];
    let install =
        |plan, fields| cluster.apply(policy(&format!("for-{plan}"), &format!("{{plans: [{plan}], {fields}}}")));
    for (name, wrong, ..) in cases {
        install(name, wrong);
    }
    cluster.usher();
    for (name, _, _, [key, remedy]) in cases {
        cluster.apply(plan(name));
        cluster.wait_message(name, &[&format!("for-{name}"), key, remedy]);
    }
    cluster.apply(plan("bystander"));
    cluster.wait_complete("bystander", "v1");
    assert_eq!(cluster.upgrades().plans(), ["bystander"]);

    for (name, _, mended, _) in cases {
        install(name, mended);
    }
    for (name, ..) in cases {
        cluster.wait_complete(name, "v1");
    }
    assert_eq!(cluster.upgrades().len(), 6);
}
