//! Every stock policy answers within its fuel when the ledger is full of Plans.

use serde_json::json;
use usher::rollout::{PolicyState, Problem};

const PLANS: usize = 550;

fn manifests() -> Vec<(&'static str, String)> {
    let order = json!(Vec::from_iter((0..PLANS).map(|number| format!("p{number:03}"))));
    let fixed = [
        ("finish-first", "{together: ['*'], edits: refuse}"),
        ("one-at-a-time", "{}"),
        ("one-at-a-time", "{scope: node}"),
        ("settle", "{for: 1s}"),
        ("lanes", "{groupLabel: zone}"),
        ("failures", "{}"),
        ("budget", "{maxUnavailable: 2, keepQuorum: true}"),
        ("canary", "{steps: [1], first: zone=zone-0}"),
        ("calendar", "{freezes: [{from: 2031-01-01, to: 2031-01-02}]}"),
        ("approval", "{each: node}"),
        ("gate", "{checks: [{name: pods, objects: {apiVersion: v1, kind: Pod}, require: {status.phase: Running}}]}"),
        ("skew", "{}"),
        ("cel", "{admit: node.ready}"),
    ];
    let sequences = ["cluster", "node"].map(|scope| ("sequence", format!("{{scope: {scope}, order: {order}}}")));
    fixed.into_iter().map(|(stock, config)| (stock, config.to_owned())).chain(sequences).collect()
}

#[test]
fn every_stock_policy_works_with_as_many_plans_as_the_ledger_holds() {
    let manifests = manifests();
    assert!(usher::policy::stock::names().all(|name| manifests.iter().any(|(stock, _)| *stock == name)));
    for (stock, config) in manifests {
        let mut fleet = crate::fleet(3, &[("tested", &format!("{{stock: {stock}, config: {config}}}"))]);
        for version in ["v1", "v2"] {
            (0..PLANS)
                .for_each(|at| fleet.put_plan(&format!("p{at:03}"), json!({"concurrency": 1, "version": version})));
            for _ in 0..4 {
                assert_eq!(fleet.next_pass().policies, [PolicyState::Ready, PolicyState::Ready], "{stock}");
                assert!(fleet.reports.iter().all(|report| report.problem != Some(Problem::NoRoom)));
            }
            fleet.end_containers(1, None);
        }
    }
}
