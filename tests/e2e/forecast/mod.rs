//! docs/forecast.md: what `simulate --live` and `check --live` foretell, beside what then happens.

mod generate;

use std::time::Instant;

use generate::{ARRANGEMENTS, Case, generate};
use jiff::Timestamp;
use usher_tests::*;

pub fn answer(output: Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("no JSON in {output:?}"))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// Runs a command against the cluster with this Plan laid over it.
fn with_plan(cluster: &Cluster, command: &str, plan: &PlanBuilder) -> Value {
    answer(Output::of(cluster.command(usher_binary()).args([command, "--live", "-ojson", "-"]), &plan.0.to_string()))
}

/// Whether the rollout now stands at one of the blocker's nodes, for the blocker's reason.
fn is_held_by(cluster: &Cluster, case: &Case, blocker: &Value) -> bool {
    let name = blocker["name"].as_str().unwrap();
    let has_no_room = || {
        let is_unschedulable = |pod: &Value| pod["status"]["conditions"][0]["reason"] == "Unschedulable";
        let is_its =
            |pod: &Value| name.strip_prefix("default/").is_some_and(|app| pod["metadata"]["labels"]["app"] == app);
        cluster.list("Pod", "default").iter().any(|pod| is_its(pod) && is_unschedulable(pod))
    };
    let is_the_reason = |said: &str| match blocker["kind"].as_str().unwrap() {
        "budget" => {
            said.contains(&format!("budget {name} allows no")) || said.contains("more than one PodDisruptionBudget")
        }
        "room" if case.nodes.iter().any(|node| node == name) => said.contains("Too many pods"),
        "room" => said.contains(name) && has_no_room(),
        _ => said.contains(blocker["reason"].as_str().unwrap()),
    };
    let waits = cluster.get("Plan", &case.name)["status"]["usher"]["waits"].take();
    waits.as_array().into_iter().flatten().any(|wait| {
        let is_there =
            wait["nodes"].as_array().into_iter().flatten().any(|node| list(&blocker["nodes"]).contains(node));
        is_there && is_the_reason(&wait.to_string())
    })
}

/// Each is forecast by itself. Then they all roll, with no deadline that could end a drain on a busy machine.
fn forecast_and_roll(seeds: impl IntoIterator<Item = u64>) {
    let cluster = Cluster::start();
    cluster.controller().env("SYSTEM_UPGRADE_JOB_ACTIVE_DEADLINE_SECONDS", "0").start();
    let cases = Vec::from_iter(seeds.into_iter().map(|seed| generate(&cluster, seed)));
    let forecasts = Vec::from_iter(cases.iter().map(|case| with_plan(&cluster, "simulate", &case.plan)));
    for (case, forecast) in cases.iter().zip(&forecasts) {
        let blockers = list(&forecast["blockers"]);
        println!("{}: {} {}", case.name, forecast["outcome"], forecast["blockers"]);
        let mut named = Vec::from_iter(
            blockers.iter().map(|it| (it["kind"].as_str().unwrap(), it["name"].as_str().unwrap().to_owned())),
        );
        named.dedup();
        assert_eq!(named, Vec::from_iter(case.planted.clone()), "{}: {}", case.name, forecast["causes"]);
        assert_eq!(forecast["outcome"], if case.planted.is_some() { "stuck" } else { "complete" }, "{}", case.name);
    }
    let (case, forecast) = cases.iter().zip(&forecasts).find(|(case, _)| case.planted.is_some()).unwrap();
    let checked = with_plan(&cluster, "check", &case.plan);
    let warning =
        format!("{} would be blocked on {}", case.name, forecast["blockers"][0]["nodes"][0].as_str().unwrap());
    assert_eq!(checked["blockers"], forecast["blockers"]);
    assert!(checked["ok"] == true && checked["problems"].to_string().contains(&warning), "{checked}");

    cases.iter().for_each(|case| cluster.apply(case.plan.clone()));
    let is_as_forecast = |(case, forecast): (&Case, &Value)| match list(&forecast["blockers"]) {
        [] => cluster.status(&case.name).is("Complete"),
        blockers => blockers.iter().any(|blocker| is_held_by(&cluster, case, blocker)),
    };
    // A budget also holds a drain for a moment on the way, so the state has to last.
    let mut lasting = (Instant::now(), 0);
    eventually("every rollout has come to rest as forecast", || {
        let runs = cluster.upgrades().len();
        if runs != lasting.1 || !cases.iter().zip(&forecasts).all(is_as_forecast) {
            lasting = (Instant::now(), runs);
        }
        lasting.0.elapsed() > secs(8)
    });
    for (case, forecast) in cases.iter().zip(&forecasts) {
        let blocked = list(&forecast["blockers"]).iter().flat_map(|blocker| list(&blocker["nodes"]));
        let done =
            Vec::from_iter(blocked.filter(|node| cluster.node_hash(node.as_str().unwrap(), &case.name).is_some()));
        assert_eq!(done, [] as [&Value; 0], "{}", case.name);
    }
}

#[test]
fn the_forecast_names_the_budget_the_pod_or_the_lack_of_room_that_then_holds_the_rollout() {
    forecast_and_roll([1, 2, 3, 4, 8]);
}

#[test]
#[ignore = "it takes minutes"]
fn on_twenty_generated_clusters_the_forecast_names_the_outcome_and_the_blocker() {
    forecast_and_roll(0..ARRANGEMENTS / 2);
    forecast_and_roll(ARRANGEMENTS / 2..ARRANGEMENTS);
}

#[test]
fn a_forecast_has_the_times_of_the_history_and_the_settings_of_the_controller() {
    let cluster = Cluster::with_nodes(2);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "1").start();
    assert!(with_plan(&cluster, "simulate", &plan("os"))["notes"].to_string().contains("the times are guesses"));
    cluster.script(Script::any().node("n2").takes(secs(3)));
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");

    let history = answer(cluster.cli(&["history", "-ojson"]));
    let at = |node: &Value, event: &str| -> Timestamp {
        let entry = list(&history["entries"]).iter().find(|it| it["node"] == *node && it["event"] == event);
        entry.unwrap_or_else(|| panic!("no {event} in {history}"))["at"].as_str().unwrap().parse().unwrap()
    };
    let forecast = with_plan(&cluster, "simulate", &plan("os").version("v2"));
    assert_eq!((list(&forecast["runs"]).len(), &forecast["notes"]), (2, &json!([])));
    for run in list(&forecast["runs"]) {
        let took = at(&run["node"], "settling").duration_since(at(&run["node"], "upgrading")).as_secs_f64();
        assert!((run["end"].as_f64().unwrap() - run["start"].as_f64().unwrap() - took).abs() < 0.01, "{run} {took}");
    }
    let time = |key: &str| forecast[key].as_str().unwrap().parse::<Timestamp>().unwrap();
    assert!(
        (time("endTime").duration_since(time("startTime")).as_secs_f64() - forecast["seconds"].as_f64().unwrap()).abs()
            < 0.01
    );

    let failing = "{apiVersion: usher.upgrade.cattle.io/v1, kind: Scenario, jobs: [{fails: broken}]}";
    let input = format!("{failing}\n---\n{}", plan("os").version("v2").0);
    let failed =
        answer(Output::of(cluster.command(usher_binary()).args(["simulate", "--live", "-ojson", "-"]), &input));
    assert_eq!((&failed["outcome"], list(&failed["runs"]).len()), (&json!("failed"), 2), "one pod, and one more");
}

/// The forecast of the next version, from `tests/captures/format-1.json` with an edit.
fn from_capture(edit: impl FnOnce(&mut Value)) -> Value {
    let mut capture: Value =
        serde_json::from_slice(&std::fs::read(repository().join("tests/captures/format-1.json")).unwrap()).unwrap();
    edit(&mut capture);
    let input = format!("{capture}\n---\n{}", plan("os").version("v2").drain(json!({"force": true})).0);
    answer(Output::of(std::process::Command::new(usher_binary()).args(["simulate", "-ojson", "-"]), &input))
}

#[test]
fn a_budget_holds_a_pod_that_runs_and_is_not_ready_but_not_a_pending_one() {
    let blockers = |phase: &str| {
        let mut forecast = from_capture(|capture| {
            let pods = capture["objects"]["pods"].as_array_mut().unwrap().iter_mut();
            for pod in pods.filter(|pod| pod["metadata"]["labels"]["app"] == "db") {
                pod["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
                pod["status"] = json!({"phase": phase});
            }
        });
        forecast["blockers"].take()
    };
    assert_eq!(blockers("Running")[0]["name"], "default/keep-db");
    assert_eq!(blockers("Pending"), json!([]));
}

#[test]
fn the_time_that_a_pod_waited_for_a_node_is_no_part_of_its_start() {
    let seconds = |scheduled: &str| {
        let forecast = from_capture(|capture| {
            capture["objects"]["poddisruptionbudgets.policy"] = json!([]);
            let condition = |kind, at| json!({"type": kind, "status": "True", "lastTransitionTime": at});
            for pod in capture["objects"]["pods"].as_array_mut().unwrap() {
                if pod["metadata"]["namespace"] == "default" {
                    pod["metadata"]["creationTimestamp"] = "2026-12-29T17:00:00Z".into();
                    let conditions = [condition("PodScheduled", scheduled), condition("Ready", "2026-12-29T17:05:00Z")];
                    pod["status"]["conditions"] = json!(conditions);
                }
            }
        });
        forecast["seconds"].as_f64().unwrap()
    };
    let (slow, waited) = (seconds("2026-12-29T17:00:00Z"), seconds("2026-12-29T17:04:59Z"));
    assert!(slow > 300.0 && waited < 300.0, "{slow} {waited}");
}

#[test]
fn a_kind_of_workload_that_may_not_be_listed_hides_no_budget() {
    for kind in ["replicationcontrollers", "replicasets.apps"] {
        let forecast = from_capture(|capture| capture["unreadable"] = json!({kind: "it was forbidden"}));
        assert_eq!(forecast["blockers"][0]["name"], "default/keep-db", "{forecast}");
        assert!(forecast["notes"].to_string().contains("is taken to want the pods that it has"), "{forecast}");
    }
}

#[test]
fn check_notes_what_it_may_not_read_and_strict_passes() {
    let cluster = Cluster::with_nodes(1);
    cluster.apply_file("deploy/crd.yaml");
    eventually("Plans are served", || cluster.try_apply(plan("os").drain(json!({}))).is_ok());
    // The reader may not get its Secret either.
    cluster.apply(json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"notify.yaml": "{format: slack, addressSecret: chat}"},
        "metadata": {"name": "chat", "namespace": NAMESPACE, "labels": {"usher.upgrade.cattle.io/notify": "true"}},
    }));
    let mut kubeconfig: Value =
        serde_json::from_str(&cluster.kubectl(&["config", "view", "--raw", "-ojson"]).succeeded()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = "reader".into();
    std::fs::write(cluster.scratch("reader"), kubeconfig.to_string()).unwrap();
    for (role, resources, note) in [
        ("plans", "plans.upgrade.cattle.io,nodes,configmaps", "the safeguards' holds are not checked"),
        ("jobs", "jobs.batch", "budgets, pods and room are not checked"),
        ("pods", "pods", "no volume is taken to tie a pod to its node"),
    ] {
        cluster.kubectl(&["create", "clusterrole", role, "--verb=get,list", "--resource", resources]).succeeded();
        cluster.kubectl(&["create", "clusterrolebinding", role, "--clusterrole", role, "--user=reader"]).succeeded();
        let mut check = cluster.command(usher_binary());
        check.env("KUBECONFIG", cluster.scratch("reader")).args(["check", "--live", "--strict", "-n", NAMESPACE]);
        eventually(note, || {
            let output = Output::of(&mut check, "");
            println!("{output:?}");
            output.code == Some(0) && output.stdout.contains(&format!("note: {note}"))
        });
    }
}

#[test]
#[ignore = "a measurement, for a quiet machine"]
fn the_end_of_a_second_rollout_is_forecast_within_15_percent() {
    let cluster = Cluster::with_nodes(6);
    cluster.renew_node_leases(secs(10));
    cluster.usher();
    for (node, takes) in [("n1", 8), ("n2", 20), ("n3", 11), ("n4", 14), ("n5", 6), ("n6", 17)] {
        cluster.script(Script::any().node(node).takes(secs(takes)));
    }
    cluster.workload("db", &["n1", "n3", "n5"]);
    cluster.disruption_budget("db", 2);
    cluster.workload("web", &["n1", "n2", "n4", "n6"]);
    let os = plan("os").concurrency(2).drain(json!({})).spec(json!({"postCompleteDelay": "5s"}));
    cluster.apply(os.clone());
    cluster.wait_complete("os", "v1");

    let forecast = with_plan(&cluster, "simulate", &os.clone().version("v2"))["seconds"].as_f64().unwrap();
    let began = Instant::now();
    cluster.apply(os.version("v2"));
    cluster.wait_complete("os", "v2");
    let took = began.elapsed().as_secs_f64();
    println!("forecast {forecast:.1} s, took {took:.1} s: off by {:.1}%", 100.0 * (forecast - took) / took);
    assert!((forecast - took).abs() <= 0.15 * took);
}
