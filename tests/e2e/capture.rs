//! docs/forecast.md: a capture holds no secret, and gives the answers of the cluster that it was taken from.

use std::fs;
use std::path::Path;
use std::process::Command;

use usher_tests::*;

use crate::forecast::{answer, list};

/// Every planted value begins with this.
const PLANTED: &str = "hunter2";
/// No variable has this value.
const LAST_WORDS: &str = "the token hunter2-secret was refused";

/// Runs `usher` where no cluster can be found.
fn offline(folder: &Path, args: &[&str]) -> Output {
    Output::of(Command::new(usher_binary()).env("KUBECONFIG", folder.join("none")).current_dir(folder).args(args), "")
}

/// Each planted value, with what stands before it.
fn planted_in(text: &str) -> Vec<&str> {
    text.match_indices(PLANTED).map(|(at, _)| &text[text.floor_char_boundary(at.saturating_sub(80))..at + 20]).collect()
}

fn secretive_plan(token: &str) -> PlanBuilder {
    let envs = json!([{"name": "TOKEN", "value": format!("hunter2-{token}")}]);
    let mut plan = plan("os").drain(json!({})).annotate("roll-on", "spec").spec(json!({
        "upgrade": {"envs": envs, "args": ["--password=hunter2-argument"]},
        "secrets": [{"name": "script", "path": "/script"}],
    }));
    plan.0["metadata"]["annotations"]["upgrade.cattle.io/digest"] = "spec.upgrade.envs".into();
    plan.0["metadata"]["annotations"]["example.org/api-token"] = "hunter2-annotation".into();
    plan
}

fn plant(cluster: &Cluster) {
    let container = json!({
        "name": "app", "image": "example/app", "command": ["run", "hunter2-command"],
        "env": [{"name": "DSN", "value": "hunter2-pod"}], "envFrom": [{"configMapRef": {"name": "environment"}}],
        "readinessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "Authorization", "value": "hunter2-header"}]}},
    });
    cluster.app("Deployment", "web", json!({"containers": [container]}));
    let metadata = |name: &str| json!({"name": name, "namespace": "default"});
    let granted =
        json!({"open": "yes", "password": "hunter2-granted", "url": "postgres://me:hunter2-url@db/hunter2-database"});
    for object in [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "script"}, "stringData": {"a": "hunter2-secret"}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("environment"), "data": {"A": "hunter2-variable"}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("freeze"), "data": granted}),
    ] {
        cluster.kubectl_apply(&object.to_string()).succeeded();
    }
    let annotations = json!({"k3s.io/node-env": r#"{"K3S_DATASTORE_ENDPOINT":"hunter2-node"}"#});
    cluster.patch("Node", "n1", json!({"metadata": {"annotations": annotations}}));
    let checks = json!([
        {"name": "pods", "objects": {"apiVersion": "v1", "kind": "Pod", "namespace": "default"}, "require": {"metadata.namespace": "default"}},
        {"name": "maps", "objects": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default"},
            "where": {"metadata.name": "freeze"}, "require": {"data.open": "yes"}},
        {"name": "own", "objects": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": NAMESPACE}, "require": {"kind": "ConfigMap"}},
    ]);
    let mut gate =
        policy("open", &format!("# hunter2-comment\n{}", json!({"stock": "gate", "config": {"checks": checks}})));
    gate["data"]["README"] = "hunter2-readme".into();
    cluster.apply(gate);
    cluster.apply(policy("finish", "{stock: finish-first, plans: [os]}"));
    cluster.apply(policy(
        "unknown",
        "{stock: settle, plans: [none], config: {apiToken: hunter2-config, hook: 'https://chat.invalid/hunter2-path'}}",
    ));
    let mut other = plan("other")
        .select("no", "node")
        .annotate("paused", "see https://tickets.invalid/hunter2-ticket?key=hunter2-pause");
    other = other
        .spec(json!({"channel": "http://me:hunter2-login@channels.invalid/hunter2-channel/stable?key=hunter2-query"}));
    cluster.apply(other);
}

/// What does not depend on the second in which it is asked.
fn gist(forecast: Value) -> Value {
    let runs =
        Vec::from_iter(list(&forecast["runs"]).iter().map(|run| json!([run["plan"], run["node"], run["version"]])));
    json!([forecast["outcome"], runs, forecast["plans"], forecast["blockers"]])
}

/// A capture withholds the rest of each text that quotes them.
fn before_last_words(answer: Value) -> Value {
    match answer {
        Value::String(text) => text.split_inclusive("exited with code 1: ").next().unwrap_or_default().into(),
        Value::Array(items) => items.into_iter().map(before_last_words).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, before_last_words(field))).collect(),
        other => other,
    }
}

#[test]
fn in_mid_rollout_it_holds_no_planted_secret_and_answers_as_the_cluster_does() {
    let cluster = Cluster::with_nodes(3);
    cluster.controller().unrestricted().start();
    plant(&cluster);
    cluster.script(Script::any().held());
    cluster.kubectl_apply(&secretive_plan("pinned").0.to_string()).succeeded();
    let first = cluster.wait_upgrades("os", 1).nodes().remove(0);
    cluster.script(Script::any().times(1).fails(1, LAST_WORDS));
    cluster.finish(&first);
    let second = cluster.wait_upgrades("os", 3).nodes().remove(2);
    // The ledger now has one value, and the Plan another.
    cluster.kubectl_apply(&secretive_plan("edited").0.to_string()).succeeded();
    cluster.wait_message("os", &["finish"]);

    let folder = cluster.scratch("");
    assert_eq!(cluster.cli(&["capture", "c.json"]).succeeded().split(" and ").next(), Some("Saved 2 Plans, 3 nodes"));
    let text = fs::read_to_string(folder.join("c.json")).unwrap();
    assert_eq!(planted_in(&text), [] as [&str; 0]);
    assert!(!text.contains("aHVudGVy"), "nor in base64");
    assert!(text.contains(cluster.status("os").hash()));
    assert!(text.contains("exited with code 1: withheld-"));
    let ask_cluster = |args: &[&str]| answer(cluster.cli(args));

    for question in [&["why", "os"][..], &["why", "os", &first], &["why", "os", &second], &["nodes"]] {
        let live = ask_cluster(&[question, &["-ojson"]].concat());
        let captured = answer(offline(&folder, &[question, &["-ojson", "--capture", "c.json"]].concat()));
        assert_eq!(before_last_words(captured), before_last_words(live), "{question:?}");
    }
    let other = answer(offline(&folder, &["why", "other", "--capture", "c.json", "-ojson"]));
    assert_eq!((&other["current"], &other["controllerAlive"]), (&json!(true), &json!(true)));
    let then = answer(offline(&folder, &["why", "os", "--at", "0s", "--capture", "c.json", "-ojson"]));
    assert_eq!(then["nodes"][0]["node"], second.as_str());

    let live = gist(ask_cluster(&["simulate", "--live", "-ojson"]));
    assert_eq!(list(&live[1]).len(), 5, "two nodes are left of this target, and then all get the next: {live}");
    assert_eq!(gist(answer(offline(&folder, &["simulate", "--capture", "c.json", "-ojson"]))), live);
    assert_eq!(gist(answer(offline(&folder, &["simulate", "c.json", "-ojson"]))), live);
    // So the answers above do rest on the digests that it carries.
    let mut bare: Value = serde_json::from_str(&text).unwrap();
    bare["digests"] = json!({});
    fs::write(folder.join("bare.json"), bare.to_string()).unwrap();
    assert_ne!(gist(answer(offline(&folder, &["simulate", "bare.json", "-ojson"]))), live);

    for line in manual("forecast", "Capture a cluster").replace("2h", "0s").blocks("sh")[0].lines() {
        let output = cluster.shell(line);
        assert!(matches!(output.code, Some(0 | 1)) && output.stderr.is_empty(), "{line}: {output:?}");
    }
    fs::write(folder.join("plans.yaml"), "kind: Plan").unwrap();
    assert!(cluster.cli(&["capture", "plans.yaml"]).failed().contains("exists, and is not a capture"));
    assert_eq!(fs::read_to_string(folder.join("plans.yaml")).unwrap(), "kind: Plan");
}

#[test]
fn last_words_stay_out_though_a_policy_repeats_them_in_its_own_words() {
    let cluster = Cluster::with_nodes(2);
    cluster.controller().unrestricted().start();
    cluster.script(Script::any().held());
    cluster.script(Script::any().times(1).fails(1, LAST_WORDS));
    cluster.apply(plan("os"));
    cluster.wait_upgrades("os", 2);
    let check = json!({
        "name": "quiet", "objects": {"apiVersion": "v1", "kind": "Pod", "namespace": NAMESPACE},
        "where": {"status.phase": "Failed"},
        "require": {"status.containerStatuses[name=upgrade].state.terminated.message": "fine"},
    });
    cluster
        .apply(policy("echo", &json!({"stock": "gate", "plans": ["next"], "config": {"checks": [check]}}).to_string()));
    eventually("the policy has loaded", || cluster.cli(&["policy", "list"]).stdout.matches("loaded").count() == 2);
    cluster.apply(plan("next"));
    cluster.wait_message("next", &["echo", PLANTED]);
    eventually("the history has the policy's words", || {
        cluster.cli(&["why", "next", "--at", "0s"]).stdout.contains(PLANTED)
    });

    cluster.cli(&["capture", "c.json"]).succeeded();
    let folder = cluster.scratch("");
    assert_eq!(planted_in(&fs::read_to_string(folder.join("c.json")).unwrap()), [] as [&str; 0]);
    // The policy is asked again, and now quotes the stand-in.
    let why = answer(offline(&folder, &["why", "next", "--capture", "c.json", "-ojson"]));
    let verdict = list(&why["verdicts"]).iter().find(|said| said["policy"] == "echo").unwrap();
    for words in [&why["message"], &verdict["reason"]["text"]].map(Value::to_string) {
        assert!(words.contains("quiet") && words.contains("withheld-"), "{why}");
    }
}

#[test]
fn a_channel_and_a_run_that_lose_their_paths_are_still_the_same_ones() {
    let cluster = Cluster::with_nodes(1);
    let controller = cluster.controller().start();
    let run = format!("https://builds.invalid/hunter2/{}", "0".repeat(80));
    cluster.apply(plan("os").annotate("run", &run));
    cluster.wait_complete("os", "v1");
    controller.kill();
    // As if the channel had given that version.
    let channel = json!({"version": "", "channel": "https://channels.invalid/hunter2/stable"});
    cluster.patch("Plan", "os", json!({"spec": channel}));

    cluster.cli(&["capture", "c.json"]).succeeded();
    let folder = cluster.scratch("");
    assert_eq!(planted_in(&fs::read_to_string(folder.join("c.json")).unwrap()), [] as [&str; 0]);
    fs::write(folder.join("real.json"), plan("os").annotate("run", &run).spec(channel).0.to_string()).unwrap();
    for files in [&[][..], &["real.json"]] {
        let forecast = answer(offline(&folder, &[&["simulate", "--capture", "c.json", "-ojson"], files].concat()));
        assert_eq!((&forecast["outcome"], list(&forecast["runs"]).len()), (&json!("complete"), 0), "{forecast}");
    }
}

#[test]
fn a_namespace_that_does_not_exist_is_refused() {
    let cluster = Cluster::start();
    let refusal = cluster.cli(&["capture", "-n", "nope", "nope.json"]).failed();
    assert!(refusal.contains("there is no namespace nope") && refusal.contains("with -n"), "{refusal}");
    assert!(!cluster.scratch("nope.json").exists());
}

/// `tests/captures/format-1.json` must open in every later release, and is never written again.
#[test]
fn one_of_the_first_format_still_answers_and_a_faulty_one_is_refused_by_its_cause() {
    let (captures, scratch) = (repository().join("tests/captures"), tempfile::tempdir().unwrap());
    let why = answer(offline(&captures, &["why", "os", "n1", "--capture", "format-1.json", "-ojson"]));
    assert_eq!((&why["state"], &why["node"]["standing"]), (&json!("complete"), &json!("done")));

    let text = fs::read_to_string(captures.join("format-1.json")).unwrap();
    let scenario = |path: &str| format!("{{apiVersion: usher.upgrade.cattle.io/v1, kind: Scenario, capture: {path}}}");
    for (content, flag, words) in [
        (text.replace(r#""format":1"#, r#""format":2"#), "--capture", "has format 2, and this usher reads up to 1"),
        (text[..text.len() / 2].to_owned(), "--capture", "file:1:"),
        (plan("os").0.to_string(), "--capture", "this is not a capture"),
        (scenario("absent.json"), "--full", "absent.json: it cannot be read"),
        (format!("{text}{text}"), "--full", "starts from one cluster"),
    ] {
        fs::write(scratch.path().join("file"), content).unwrap();
        let output = offline(scratch.path(), &["simulate", flag, "file"]);
        assert!(output.code == Some(2) && output.stderr.contains(words), "{words}: {output:?}");
    }
}

#[test]
fn the_manuals_forecast_is_the_end_of_a_scenarios_timeline() {
    let printed = fs::read_to_string(repository().join("tests/scenarios/from-a-capture.txt")).unwrap();
    assert!(printed.ends_with(manual("forecast", "What blocks which node").blocks("text")[0]), "{printed}");
}
