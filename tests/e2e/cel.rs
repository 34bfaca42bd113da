//! docs/cel.md: rules in CEL, evaluated in the sandbox.

use usher_tests::*;

#[test]
fn the_rules_admit_release_and_rank() {
    let scenario = "
nodes:
  - {name: db, labels: {pool: db}}
  - {name: web}
  - {name: held, labels: {pool: web}, annotations: {example.com/hold: ''}}
reads: {backups: [{status: {succeeded: 1}}, {status: {active: 1}}]}
events:
  - {at: 10m, reads: {backups: [{status: {succeeded: 1}}]}}
  - {at: 1h, node: held, annotations: {example.com/hold: null}}
expect: {waits: [a backup is running]}";
    let played = rehearse(&manual("cel", "Admit, release and rank"), [plan("os").into()], scenario);
    assert_eq!(played.starts(), [("web", 600), ("db", 690), ("held", 3600)]);
}

#[test]
fn a_rule_on_each_name_of_5000_nodes_stays_within_the_sandboxs_limits() {
    let rules = manual("cel", "Admit, release and rank")
        .replace("!('example.com/hold' in node.annotations)", "node.name.matches('^w-0*7$')");
    let scenario = "{nodes: [{name: w, count: 5000}], reads: {backups: []}, expect: {outcome: stuck, runs: 1}}";
    let played = rehearse(&rules, [plan("os").into()], scenario);
    assert!(played.0["plans"][0]["message"].as_str().unwrap().contains("is false"), "{}", played.0["plans"]);
}
