//! docs/simulate.md: `usher simulate --faults`.

use std::process::Command;

use usher_tests::*;

use crate::forecast::{answer, list};

const SCENARIO: &str = "apiVersion: usher.upgrade.cattle.io/v1\nkind: Scenario\n";

fn simulate(documents: &[&str], args: &[&str]) -> Output {
    Output::of(Command::new(usher_binary()).args(["simulate", "-"]).args(args), &documents.join("\n---\n"))
}

fn worst<'a>(report: &'a Value, kind: &str) -> &'a Value {
    list(&report["worst"]).iter().find(|run| run["kind"] == kind).unwrap()
}

#[test]
fn a_slow_poison_reaches_every_node_unless_a_policy_soaks_and_its_seed_replays_it() {
    let (scenario, plan) = (format!("{SCENARIO}nodes: 4\nexpect: {{maxHarmed: 1}}"), plan("os").0.to_string());
    let output = simulate(&[&scenario, &plan], &["--faults=15", "-ojson"]);
    assert_eq!(output.code, Some(1));
    let report = answer(output);
    let found = &report["worst"][0];
    assert_eq!((&found["kind"], list(&found["harm"]["harmed"]).len()), (&json!("badVersion"), 4), "{report}");
    assert_eq!(report["unmet"], json!([format!("maxHarmed: expected at most 1, got 4 under seed {}", found["seed"])]));
    let crashes = worst(&report, "crashes");
    assert_eq!((&crashes["outcome"], &crashes["harm"]), (&json!("complete"), &report["withoutFaults"]["harm"]));

    let replay = || simulate(&[&scenario, &plan], &["--seed", &found["seed"].to_string(), "-ojson"]);
    let replayed = answer(replay());
    assert_eq!((&replayed["harm"], &replayed["outcome"]), (&found["harm"], &found["outcome"]));
    assert_eq!(answer(replay()), replayed);

    let soak = policy("soak", "{stock: settle, config: {for: 15m}}").to_string();
    let soaked = answer(simulate(&[&scenario, &plan, &soak], &["--faults=15", "-ojson"]));
    assert_eq!((list(&worst(&soaked, "badVersion")["harm"]["harmed"]).len(), &soaked["unmet"]), (1, &json!([])));
}

#[test]
fn max_harmed_is_said_to_be_unchecked_without_faults() {
    let (scenario, plan) = (format!("{SCENARIO}nodes: 2\nexpect: {{maxHarmed: 0}}"), plan("os").0.to_string());
    let warns = |args: &[&str]| simulate(&[&scenario, &plan], args).stderr.contains("maxHarmed was not checked");
    assert_eq!([warns(&[]), warns(&["--faults=1"]), warns(&["--seed=1"])], [true, false, false]);
}

#[test]
fn a_seed_that_harms_too_many_counts_though_another_that_loses_quorum_is_worse() {
    let role = "node-role.kubernetes.io/control-plane";
    let nodes =
        format!("[{{name: s, count: 3, labels: {{{role}: 'true'}}}}, {{name: a, count: 4, labels: {{pool: a}}}}]");
    let scenario = format!("{SCENARIO}nodes: {nodes}\nexpect: {{maxHarmed: 3}}");
    let servers = plan("servers").select(role, "true").concurrency(3).waive("quorum").0.to_string();
    let agents = plan("agents").select("pool", "a").concurrency(4).0.to_string();
    let output = simulate(&[&scenario, &servers, &agents], &["--faults=30", "-ojson"]);
    let (code, report) = (output.code, answer(output));
    let harm = &worst(&report, "badVersion")["harm"];
    assert!(harm["quorumLost"] == true && list(&harm["harmed"]).len() <= 3 && code == Some(1), "{report}");
    let seed = report["unmet"][0].as_str().unwrap().strip_prefix("maxHarmed: expected at most 3, got 4 under seed ");
    let replayed = answer(simulate(&[&scenario, &servers, &agents], &["--seed", seed.unwrap(), "-ojson"]));
    assert_eq!(list(&replayed["harm"]["harmed"]).len(), 4);
}

#[test]
fn a_lost_quorum_and_a_workload_without_pods_are_named() {
    let servers = "nodes: [{name: s, count: 3, labels: {node-role.kubernetes.io/control-plane: 'true'}}]";
    let scenario =
        format!("{SCENARIO}{servers}\nworkloads: [{{name: db, nodes: [s-1, s-2]}}]\njobs: [{{reboots: 2m}}]");
    let harm = |plan: PlanBuilder| {
        answer(simulate(&[&scenario, &plan.0.to_string()], &["--faults=1", "-ojson"]))["withoutFaults"]["harm"].take()
    };
    let (quorum, outages) = (json!(true), json!(["Deployment default/db"]));
    let reckless = harm(plan("os").concurrency(3).waive("quorum"));
    assert_eq!(reckless, json!({"quorumLost": quorum, "outages": outages, "harmed": [], "mostOut": 3}));
    assert_eq!(
        harm(plan("os").concurrency(3)),
        json!({"quorumLost": false, "outages": [], "harmed": [], "mostOut": 1})
    );
}

#[test]
fn the_manuals_example_gives_what_it_says_and_a_rollout_that_never_starts_is_refused() {
    let section = manual("simulate", "Faults");
    let (command, printed) = section.blocks("console")[0].split_once('\n').unwrap();
    let flags = Vec::from_iter(command.split(' ').filter(|word| word.starts_with("--")));
    assert_eq!(simulate(&section.blocks("yaml"), &flags).succeeded(), printed);

    let paused = simulate(&[&plan("os").annotate("paused", "for now").0.to_string()], &["--nodes=2", "--faults"]);
    assert!(
        paused.code == Some(2) && paused.stderr.contains("even without faults") && paused.stderr.contains("for now")
    );
}
