//! Steps that a policy's module is older than.

use serde_json::json;
use usher::facts::Step;
use usher::policy::{Compiler, Loader, Source};
use usher::rollout::Standing;
use usher::simulate::world::{Behaviour, Rule};

const LANES: &[u8] = include_bytes!("../fixtures/releases/0.1.0/policy.wasm.gz");

#[test]
fn a_module_of_the_first_release_orders_a_plan_with_every_later_step_and_no_upgrade() {
    let mut fleet = crate::fleet(3, &[]);
    let manifest = "config: {groupLabel: zone, order: [zone-2, zone-0, zone-1]}";
    let old = Loader::new(Compiler::InProcess).unwrap().load(&Source::with_module("old", manifest, LANES.to_vec()));
    let world = fleet.world();
    world.set_policy("old", Some(old));
    let does = Behaviour { needed: Some(false), ..Behaviour::default() };
    world.rules = vec![Rule { node: Some("node-0000".into()), step: Step::Probe, does, ..Rule::default() }];
    let hook = json!({"image": "ceph"});
    let steps = json!({
        "concurrency": 3, "upgrade": null, "probe": {"file": "/run/x"}, "before": hook, "reboot": {}, "after": hook,
    });
    fleet.put_plan("os", steps);
    fleet.run_for(3600);

    let report = &fleet.reports[0];
    assert_eq!((report.complete, report.counts[Standing::Done], report.not_needed), (true, 3, 1), "{:?}", report.waits);
    let story = fleet.world().runs.iter().map(|run| format!("{} {}", &run.node[8..], run.container));
    let expected = "2 probe,2 before,2 reboot,2 after,0 probe,1 probe,1 before,1 reboot,1 after";
    assert_eq!(Vec::from_iter(story).join(","), expected);
}

#[test]
fn a_node_whose_runtime_dies_in_a_step_gives_up_its_slot_and_keeps_no_later_firing_from_the_others() {
    let mut fleet = crate::fleet(2, &[]);
    let does = Behaviour { image_missing: true, ..Behaviour::default() };
    fleet.world().rules = vec![Rule { step: Step::Prepare, does, ..Rule::default() }];
    let nightly = json!({
        "concurrency": 1, "cordon": true, "prepare": {"image": "fetch"}, "tolerations": [{"operator": "Exists"}],
        "jobActiveDeadlineSecs": 600, "schedule": {"cron": "1 12 * * *"},
    });
    fleet.put_plan("os", nightly);
    fleet.run_for(90);
    let sick = fleet.reports[0].slots[0].node.clone();
    fleet.world().rules[0].node = Some(sick.clone());
    fleet.world().set_ready(&sick, false);

    fleet.run_for(26 * 3600);
    let upgrades = Vec::from_iter(fleet.world().runs.iter().filter(|run| run.container == "upgrade"));
    assert!(upgrades.len() == 2 && upgrades.iter().all(|run| run.node != sick), "{upgrades:?}");
}
