//! docs/risk.md: the next node waits until the last one, and what ran on it, has recovered.

use jiff::Timestamp;
use usher_tests::*;

const PAGE: &str = "risk";

/// The manual's policy, with a wait of `seconds`.
fn calm(seconds: u64) -> Section {
    manual(PAGE, "settle").replace("for: 5m", &format!("for: {seconds}s"))
}

/// Two nodes that a Plan drains, and one more to take their pods.
fn database_cluster() -> (Cluster, PlanBuilder) {
    let cluster = Cluster::start();
    cluster.add_nodes([node("n1").label("pool", "db"), node("n2").label("pool", "db"), node("spare")]);
    cluster.workload("db", &["n1", "n2"]);
    (cluster, plan("os").select("pool", "db").drain(json!({})))
}

fn next_node_waits_for_the_database(cluster: &Cluster, plan: PlanBuilder) {
    calm(4).follow(cluster);
    cluster.usher();
    cluster.set_health("db", Health::Recovering);
    cluster.apply(plan);

    cluster.wait_message("os", &[&calm(4).quote()]);
    eventually("the first node is uncordoned", || cluster.cordoned().is_empty());
    never("a second node is disrupted", secs(6), || cluster.stops().len() > 1 || !cluster.cordoned().is_empty());
    let recovered = Timestamp::now();
    cluster.set_health("db", Health::Healthy);
    cluster.wait_complete("os", "v1");

    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n2"]);
    assert!(cluster.stops()[1].at >= recovered + secs(4));
}

#[test]
fn the_next_node_waits_for_a_recovering_database_that_has_no_disruption_budget() {
    let (cluster, plan) = database_cluster();
    next_node_waits_for_the_database(&cluster, plan);
}

#[test]
fn the_next_node_waits_for_a_recovering_database_that_has_a_disruption_budget() {
    let (cluster, plan) = database_cluster();
    cluster.disruption_budget("db", 1);
    next_node_waits_for_the_database(&cluster, plan);
}

#[test]
fn deployments_stateful_sets_and_daemon_sets_are_each_awaited() {
    let cluster = Cluster::with_nodes(1);
    let apps = [("Deployment", "web"), ("StatefulSet", "db"), ("DaemonSet", "logs")];
    apps.iter().for_each(|(kind, app)| cluster.app(kind, app, json!({})));
    calm(1800).follow(&cluster);
    cluster.usher();
    cluster.apply(plan("os"));
    for (kind, app) in apps {
        cluster.wait_message("os", &["calm", "healthy, and must stay so"]);
        cluster.set_health(app, Health::Broken);
        cluster.wait_message("os", &[&format!("{kind} default/{app} has 0 of 1 ready")]);
        cluster.set_health(app, Health::Healthy);
    }
}

#[test]
fn a_lapse_of_the_workload_or_the_node_restarts_the_wait_even_if_the_controller_was_away() {
    let (cluster, plan) = database_cluster();
    // Long enough that the wait cannot end by itself, so the message shows when it would.
    calm(1800).follow(&cluster);
    let controller = cluster.usher();
    cluster.apply(plan);
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();
    let end_of_wait = || {
        let message = cluster.wait_message("os", &["calm", "until"]);
        std::thread::sleep(millis(1100));
        message
    };
    let mut ends = vec![end_of_wait()];

    cluster.set_health("db", Health::Broken);
    cluster.wait_message("os", &["calm", "default/db"]);
    cluster.set_health("db", Health::Healthy);
    ends.push(end_of_wait());

    cluster.set_condition(&first, "DiskPressure", true);
    cluster.wait_message("os", &["calm", "DiskPressure"]);
    cluster.set_condition(&first, "DiskPressure", false);
    ends.push(end_of_wait());
    assert!(ends[0] != ends[1] && ends[1] != ends[2], "{ends:?}");

    // The node has now been healthy for longer than the new wait, but not as far as a new controller knows.
    controller.kill();
    calm(5).follow(&cluster);
    std::thread::sleep(secs(5));
    cluster.set_condition(&first, "Ready", false);
    let recovered = Timestamp::now();
    cluster.set_condition(&first, "Ready", true);
    cluster.usher();
    cluster.wait_upgrades("os", 2);
    assert!(cluster.stops()[1].at >= recovered + secs(5));
}

#[test]
fn one_annotation_during_the_wait_stops_the_rollout() {
    let (cluster, plan) = database_cluster();
    calm(2).follow(&cluster);
    cluster.usher();
    cluster.set_health("db", Health::Recovering);
    cluster.apply(plan);
    cluster.wait_message("os", &["calm", "default/db"]);

    manual("commands", "Pause with kubectl").follow(&cluster);
    cluster.set_health("db", Health::Healthy);
    cluster.wait_message("os", &["1/2 done", "paused", "checking the database"]);
    cluster.assert_stays_at("os", 1);
    assert_eq!((cluster.stops().len(), cluster.cordoned().len()), (1, 0));
    // Rancher and the k3s agent image read an empty list as "finished", even of a Plan that has become invalid.
    let next = json!([if cluster.upgrades()[0].node == "n1" { "n2" } else { "n1" }]);
    assert_eq!(cluster.status("os").0["applying"], next);
    cluster.patch("Plan", "os", json!({"spec": {"secrets": [{"name": "absent", "path": "/absent"}]}}));
    cluster.wait_message("os", &["absent"]);
    assert_eq!(cluster.status("os").0["applying"], next);
    cluster.patch("Plan", "os", json!({"spec": {"secrets": null}}));

    manual("commands", "Resume with kubectl").follow(&cluster);
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n2"]);
}

#[test]
fn a_node_that_never_gets_healthy_stops_the_rollout_and_a_retry_repeats_only_the_wait() {
    let cluster = Cluster::with_nodes(3);
    calm(1).replace("timeout: 1h", "timeout: 8s").follow(&cluster);
    cluster.usher();
    cluster.script(Script::any().held().times(1));
    cluster.apply(plan("os"));
    let sick = cluster.wait_upgrades("os", 1)[0].node.clone();
    cluster.set_condition(&sick, "Ready", false);
    cluster.release_all();

    cluster.wait_message("os", &[&sick, "failed", "Ready"]);
    // Not even with slots to spare.
    cluster.apply(plan("os").concurrency(3));
    cluster.assert_stays_at("os", 1);
    assert_eq!(cluster.node_hash(&sick, "os"), None);

    cluster.set_condition(&sick, "Ready", true);
    manual(PAGE, "When health does not come").replace("n1", &sick).follow(&cluster);
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n2", "n3"]);
}

#[test]
fn a_node_that_reboots_after_its_script_has_exited_stays_cordoned_and_must_renew_its_lease() {
    let cluster = Cluster::with_nodes(1);
    cluster.renew_node_leases(millis(500));
    cluster.apply(policy("calm", "{stock: settle, config: {for: 3s, rebootWithin: 30m}}"));
    cluster.usher();
    cluster.apply(plan("os").cordon());
    cluster.wait_message("os", &["calm", "reboot"]);
    assert_eq!(cluster.cordoned(), ["n1"]);

    // It comes up and dies again, with its Ready condition still True.
    cluster.power_off("n1");
    cluster.boot("n1");
    cluster.power_off("n1");
    cluster.wait_message("os", &["calm", "Lease"]);
    never("a dead node is released", secs(3), || cluster.node_hash("n1", "os").is_some());

    cluster.boot("n1");
    cluster.wait_complete("os", "v1");
    assert_eq!((cluster.upgrades().len(), cluster.cordoned().len()), (1, 0));
}
