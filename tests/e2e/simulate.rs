//! docs/simulate.md: `usher simulate` on files, and beside the real thing.

use std::fs;
use std::path::Path;
use std::process::Command;

use usher_tests::*;

const SCENARIO: &str = "apiVersion: usher.upgrade.cattle.io/v1\nkind: Scenario\n";

fn simulate(input: &str, args: &[&str]) -> Output {
    Output::of(Command::new(usher_binary()).args(["simulate", "-"]).args(args), input)
}

fn answer(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("no JSON in {output:?}"))
}

fn with_plan(plan: PlanBuilder, scenario: &str) -> String {
    format!("{SCENARIO}{scenario}\n---\n{}", plan.0)
}

fn order(answer: &Value) -> Vec<String> {
    let name = |run: &Value| format!("{}/{}", run["plan"].as_str().unwrap(), run["node"].as_str().unwrap());
    answer["runs"].as_array().unwrap().iter().map(name).collect()
}

fn real_order(cluster: &Cluster) -> Vec<String> {
    cluster.upgrades().iter().map(|run| format!("{}/{}", run.plan, run.node)).collect()
}

#[test]
fn the_json_has_the_outcome_and_each_run_in_seconds() {
    let output = simulate(&plan("os").concurrency(2).0.to_string(), &["--nodes=3", "--job-duration=90s", "-ojson"]);
    let answer = answer(&output);
    let times = Vec::from_iter(answer["runs"].as_array().unwrap().iter().map(|run| json!([run["start"], run["end"]])));
    assert_eq!((output.code, &answer["outcome"], &answer["seconds"]), (Some(0), &json!("complete"), &json!(200)));
    assert_eq!(json!(times), json!([[0, 90], [0, 90], [100, 190]]), "each node waits 10 s for its Lease");
}

#[test]
fn a_rollout_that_can_never_finish_exits_1_and_names_the_cause() {
    let sequence = |name, order| policy(name, &format!("stock: sequence\nconfig: {{order: {order}}}"));
    let cycle = format!("{}\n---\n{}\n---\n{}", plan("k3s").0, sequence("a", "[os, k3s]"), sequence("b", "[k3s, os]"));
    let gate = policy(
        "volumes",
        "stock: gate\nconfig: {checks: [{name: ok, expect: none, objects: {apiVersion: v1, kind: Pod}}]}",
    );
    let junk = module_policy("mine", "", b"junk");
    for (plan, scenario, outcome, cause) in [
        (plan("os").concurrency(0), String::new(), "stuck", "spec.concurrency"),
        (plan("os"), "jobs: [{fails: disk full}]".into(), "failed", "disk full"),
        (plan("os"), "jobs: [{imageMissing: true}]".into(), "stuck", "tried again without end"),
        (
            plan("os").drain(json!({"timeout": "20s"})),
            "workloads: [{name: db, maxUnavailable: 0}]".into(),
            "stuck",
            "budget default/db",
        ),
        (
            plan("os").concurrency(0),
            "events: [{at: 1s, node: node-1, flaps: {down: 1m, up: 1m}}]".into(),
            "stuck",
            "spec.concurrency",
        ),
        (plan("os"), format!("---\n{cycle}"), "stuck", "deadlock"),
        (plan("os"), format!("---\n{gate}"), "stuck", "reads.ok"),
        (plan("os"), format!("---\n{junk}"), "stuck", "mine"),
    ] {
        let output = simulate(&with_plan(plan, &scenario), &["--nodes=1", "-ojson"]);
        let answer = answer(&output);
        assert_eq!((output.code, &answer["outcome"]), (Some(1), &json!(outcome)), "{scenario}");
        assert!(answer["causes"].to_string().contains(cause), "{scenario}: {}", answer["causes"]);
    }
}

#[test]
fn a_policy_or_a_setting_that_matches_nothing_is_noted() {
    for (manifest, note) in [
        ("{stock: settle, plans: [so]}", "p selects none of the Plans"),
        ("{stock: lanes, config: {groupLabel: znoe}}", "p: no node has the label znoe"),
        ("{stock: lanes, config: {groupLabel: zone, order: [B]}}", "p: order lists B"),
        ("{stock: budget, config: {maxUnavailable: 1, nodes: role=wroker}}", "p: no node matches role=wroker"),
        ("{stock: budget, config: {maxUnavailable: 1, per: znoe}}", "p: no node has the label znoe"),
        ("{stock: canary, config: {steps: [1], first: canary}}", "p: no node matches canary"),
    ] {
        let scenario =
            format!("nodes: [{{name: db, count: 2, labels: {{zone: [a, b]}}}}]\n---\n{}", policy("p", manifest));
        let notes = answer(&simulate(&with_plan(plan("os"), &scenario), &["-ojson"]))["notes"].to_string();
        assert!(notes.contains(note), "{manifest}: {notes}");
    }
}

#[test]
fn the_note_on_an_approval_gives_the_event_that_grants_it() {
    let play = |events: &str| {
        let scenario = format!("nodes: 1\n{events}\n---\n{}", policy("p", "stock: approval"));
        answer(&simulate(&with_plan(plan("os"), &scenario), &["-ojson"]))
    };
    let stuck = play("");
    let events = stuck["notes"][0].as_str().unwrap().strip_prefix("a Scenario approves with ").unwrap();
    assert_eq!([&stuck["outcome"], &play(events)["outcome"]], ["stuck", "complete"]);
}

#[test]
fn an_expectation_that_is_not_met_exits_1_and_is_named() {
    let expect =
        "expect: {outcome: stuck, order: [a, b], runs: 1, maxAtOnce: 1, atLeast: 1h, within: 1s, waits: [snow]}";
    let output = simulate(&with_plan(plan("os").concurrency(2), expect), &["--nodes=2", "-ojson"]);
    let answer = answer(&output);
    let keys =
        Vec::from_iter(answer["unmet"].as_array().unwrap().iter().filter_map(|it| it.as_str()?.split(':').next()));
    assert_eq!(
        (output.code, keys),
        (Some(1), vec!["outcome", "order", "runs", "maxAtOnce", "atLeast", "within", "waits"])
    );
}

#[test]
fn a_faulty_scenario_exits_2_with_its_line_and_the_remedy() {
    for (scenario, words) in [
        ("nodes: 2\njob: []", ":4:1: job is unknown here; did you mean jobs?"),
        ("nodes: [{name: a, lables: {}}]", "did you mean labels?"),
        ("nodes: 2\njobs: [{takes: 90}]", "write one such as 90s"),
        ("nodes: 2\njobs: [{plan: so}]", "there is no plan so"),
        ("nodes: 2\nevents: [{at: 1m, node: node1, ready: false}]", "did you mean node-1?"),
        ("nodes: 2\nevents: [{at: 1m, plan: os, ready: false}]", "ready does not go with plan"),
        ("nodes: 2\nevents: [{at: 1m, plan: os, spec: {verison: v2}}]", "did you mean version?"),
        ("nodes: 2\nevents: [{at: 1m, plan: os, spec: {version: 1.30}}]", "must be text"),
        ("nodes: 2\nevents: [{at: 1m}]", "about nothing"),
        ("nodes: 2\nevents: [{at: 1m, reads: {erors: 1}}]", "there is no read erors"),
        ("nodes: 99999999999", "at most 20000 nodes"),
        ("", "give --nodes N"),
        ("---\napiVersion: upgrade.cattle.io/v1\nkind: Scenario", "usher.upgrade.cattle.io/v1"),
        ("---\n{apiVersion: v1, kind: ConfigMap, data: {policy.yaml: '{stock: settle}'}}", "usher would not see it"),
    ] {
        let output = simulate(&with_plan(plan("os"), scenario), &[]);
        assert!(output.code == Some(2) && output.stderr.contains(words), "{scenario}: {output:?}");
    }
}

#[test]
fn a_reason_with_markup_or_escapes_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("timeline.svg");
    let paused = plan("os").annotate("paused", "</text><script>&\u{1b}[2J");
    let output = simulate(&paused.0.to_string(), &["--nodes=1", "--svg", path.to_str().unwrap()]);
    let svg = fs::read_to_string(path).unwrap();
    assert!(output.stdout.contains("</text><script>& [2J") && !output.stdout.contains('\u{1b}'), "{output:?}");
    assert!(svg.contains("&lt;/text&gt;&lt;script&gt;&amp; [2J") && !svg.contains("<script"), "{svg}");
}

#[test]
fn the_picture_in_the_readme_is_what_simulate_draws() {
    let (images, folder) = (repository().join("docs/images"), tempfile::tempdir().unwrap());
    let drawn = if std::env::var_os("UPDATE").is_some() { &images } else { folder.path() }.join("timeline.svg");
    simulate(&fs::read_to_string(images.join("timeline.yaml")).unwrap(), &["--svg", drawn.to_str().unwrap()])
        .succeeded();
    let read = |path: &Path| fs::read_to_string(path).unwrap();
    assert!(read(&drawn) == read(&images.join("timeline.svg")), "it has drifted: run this test with UPDATE=1");
}

#[test]
fn the_manuals_examples_give_what_it_says() {
    let (first, scenario) = (manual("simulate", "Rehearse a Plan"), manual("simulate", "Scenarios"));
    let plan = first.blocks("yaml")[0];
    let printed = simulate(plan, &["--nodes=3", "--start=2030-01-07T09:00:00Z"]).succeeded();
    assert_eq!(first.blocks("console")[0].split_once('\n').unwrap().1, printed);
    simulate(&format!("{plan}---\n{}", scenario.blocks("yaml")[0]), &[]).succeeded();
}

#[test]
fn the_simulator_gives_the_order_that_the_real_cluster_then_runs() {
    let cluster = Cluster::start();
    cluster.add_nodes(zoned_nodes(1));
    cluster.usher().terminate();
    cluster.apply(policy("turns", "stock: one-at-a-time"));
    cluster.apply(policy("zones", "stock: lanes\nconfig: {groupLabel: topology.kubernetes.io/zone, order: [c]}"));
    cluster.apply(plan("os").version("v1").concurrency(1).cordon());
    cluster.apply(plan("tune").version("v1").concurrency(1).select("pool", "db").prepare());

    let exported = cluster.kubectl(&["get", "nodes,plans,configmaps", "-n", NAMESPACE, "-o", "yaml"]).succeeded();
    let from_files = order(&answer(&simulate(&exported, &["-ojson"])));
    let from_cluster = order(&answer(&cluster.cli(&["simulate", "--live", "-n", NAMESPACE, "-ojson"])));
    assert!(cluster.jobs("os").is_empty() && cluster.cordoned().is_empty(), "--live only reads");

    cluster.usher();
    cluster.wait_complete("os", "v1");
    cluster.wait_complete("tune", "v1");
    assert_eq!(real_order(&cluster).len(), 9);
    assert_eq!((from_files, from_cluster), (real_order(&cluster), real_order(&cluster)));
}

#[test]
fn live_carries_on_a_rollout_under_way_with_the_files_laid_over_it() {
    let cluster = Cluster::with_nodes(3);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").version("v1").concurrency(1).cordon());
    let first = cluster.wait_upgrades("os", 1).nodes().remove(0);
    cluster.finish(&first);
    cluster.wait_upgrades("os", 2);
    let rest = order(&answer(&cluster.cli(&["simulate", "--live", "-ojson"])));

    let edit = cluster.scratch("edit.json");
    fs::write(&edit, plan("os").version("v2").concurrency(1).cordon().0.to_string()).unwrap();
    let edited = answer(&cluster.cli(&["simulate", "--live", edit.to_str().unwrap(), "-ojson"]));
    let of_v2 = edited["runs"].as_array().unwrap().iter().filter(|run| run["version"] == "v2");
    assert_eq!((&edited["outcome"], of_v2.count()), (&json!("complete"), 3));

    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert_eq!(rest, real_order(&cluster)[1..]);
}
