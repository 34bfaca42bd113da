//! docs/rerun.md: a schedule on a real API server. What takes days is in `schedule_simulated`.

use jiff::{SignedDuration, Timestamp};
use usher_tests::*;

fn ledger_name() -> String {
    format!("{CONTROLLER_NAME}-ledger")
}

fn firing(cluster: &Cluster, which: &str) -> Option<Timestamp> {
    cluster.get("Plan", "os")["status"]["usher"]["schedule"][which].as_str()?.parse().ok()
}

/// It fired half a day ago, and does not fire again while a test lasts.
fn daily() -> PlanBuilder {
    let cron = (Timestamp::now() - SignedDuration::from_hours(12)).strftime("%-M %-H * * *").to_string();
    plan("os").spec(json!({"schedule": {"cron": cron}}))
}

/// Leaves the ledger as it would be had the controller been down for three days.
fn miss_firings(cluster: &Cluster, controller: Controller) -> Controller {
    let next = until("the status shows the next firing", || firing(cluster, "nextFiring"));
    controller.kill();
    let stored = cluster.get("ConfigMap", &ledger_name())["data"]["ledger.json"].take();
    let mut ledger: Value = serde_json::from_str(stored.as_str().unwrap()).unwrap();
    ledger["plans"]["os"]["current"]["schedule"]["nextFiring"] =
        (next - SignedDuration::from_hours(72)).to_string().into();
    cluster.patch("ConfigMap", &ledger_name(), json!({"data": {"ledger.json": ledger.to_string()}}));
    cluster.usher()
}

fn lose_ledger(cluster: &Cluster, controller: Controller) -> Controller {
    controller.kill();
    cluster.delete("ConfigMap", &ledger_name());
    let controller = cluster.usher();
    eventually("the ledger is rebuilt", || cluster.exists("ConfigMap", &ledger_name()));
    controller
}

fn create_again(cluster: &Cluster, plan: &PlanBuilder) {
    cluster.delete("Plan", "os");
    eventually("the ledger has forgotten the Plan", || {
        !cluster.get("ConfigMap", &ledger_name())["data"].to_string().contains("latestAppeared")
    });
    cluster.apply(plan.clone());
}

#[test]
fn two_controllers_fire_once_when_the_time_comes() {
    let cluster = Cluster::with_nodes(2);
    let _both = [(); 2].map(|()| cluster.controller().arg("--leader-elect=false").start());
    let created = Timestamp::now();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").concurrency(2).spec(json!({"schedule": {"cron": "* * * * *"}})));
    let runs = cluster.wait_upgrades("os", 2);
    let fired = until("the status shows the firing", || firing(&cluster, "lastFiring"));
    assert!(fired > created && runs.iter().all(|run| run.started >= fired), "{fired} {runs:?}");

    cluster.apply(daily().concurrency(2));
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    cluster.assert_stays_at("os", 2);
}

#[test]
fn missed_firings_count_as_one_and_nothing_else_starts_a_node() {
    let (cluster, plan) = (Cluster::with_nodes(2), daily());
    let controller = cluster.usher();
    cluster.apply(plan.clone());
    let next = until("the status shows the next firing", || firing(&cluster, "nextFiring")).to_string();
    cluster.wait_message("os", &["0/2 done", "waiting for its schedule", &next]);
    let status = cluster.status("os");
    assert_eq!(
        (&status.0["usher"]["state"], status.applying(), status.is("Validated")),
        (&json!("waiting"), vec![], true)
    );
    let controller = lose_ledger(&cluster, controller);
    cluster.assert_stays_at("os", 0);

    let controller = miss_firings(&cluster, controller);
    cluster.wait_complete("os", "v1");
    cluster.wait_message("os", &["2/2 done", &format!("next firing at {next}")]);
    for command in [&["status"][..], &["why", "os"], &["check", "--live"]] {
        let said = cluster.cli(command).stdout;
        assert!(said.contains(&format!("next firing at {next}")), "{command:?}: {said}");
    }
    eventually("an Event tells of the firing", || cluster.events("os").iter().any(|event| event.contains("firing")));

    let _controller = lose_ledger(&cluster, controller);
    cluster.assert_stays_at("os", 2);
    create_again(&cluster, &plan);
    cluster.wait_message("os", &["2/2 done", &next]);
    cluster.add_nodes([node("n3")]);
    cluster.wait_message("os", &["2/3 done", "waiting for its schedule"]);
    cluster.set_version("os", "v2");
    cluster.wait_message("os", &["0/3 done", "waiting for its schedule"]);
    cluster.assert_stays_at("os", 2);

    cluster.annotate("Plan", "os", "run", "now");
    cluster.wait_complete("os", "v2");
    cluster.add_nodes([node("n4")]);
    cluster.wait_message("os", &["3/4 done", "waiting for its schedule"]);
    cluster.cli(&["rerun", "os", "n1"]).succeeded();
    cluster.wait_upgrades("os", 6);
    cluster.wait_message("os", &["3/4 done", "waiting for its schedule"]);
    cluster.assert_stays_at("os", 6);
    assert_eq!(cluster.upgrades().version("v2").sorted_nodes(), ["n1", "n1", "n2", "n3"]);
}

#[test]
fn a_paused_run_outlasts_the_ledger_and_the_plan() {
    let (cluster, plan) = (Cluster::with_nodes(3), daily());
    let controller = cluster.usher();
    cluster.apply(plan.clone().annotate("paused", "later"));
    let controller = miss_firings(&cluster, controller);
    until("the status shows the firing", || firing(&cluster, "lastFiring"));
    let _controller = lose_ledger(&cluster, controller);
    cluster.assert_stays_at("os", 0);

    cluster.script(Script::any().held());
    cluster.annotate("Plan", "os", "paused", None);
    cluster.wait_upgrades("os", 1);
    cluster.annotate("Plan", "os", "paused", "again");
    cluster.wait_message("os", &["paused: again"]);
    cluster.release_all();
    cluster.wait_message("os", &["1/3 done"]);
    create_again(&cluster, &plan);
    cluster.wait_complete("os", "v1");
    cluster.assert_stays_at("os", 3);
}

#[test]
fn a_bad_schedule_makes_the_plan_invalid_and_names_the_field() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    for (schedule, words) in [
        (json!({"cron": "0 2 30 2 *"}), ["spec.schedule.cron", "never fires"]),
        (json!({"cron": "nightly"}), ["spec.schedule.cron", "five fields"]),
        (json!({"cron": "@daily", "timeZone": "Berlin"}), ["spec.schedule.timeZone", "not a time zone"]),
    ] {
        cluster.apply(plan("os").spec(json!({"schedule": schedule})));
        cluster.wait_message("os", &words);
        assert!(!cluster.status("os").is("Validated"));
    }
    cluster.assert_stays_at("os", 0);
}
