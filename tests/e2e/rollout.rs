//! A Plan rolls over the nodes, with nothing but the `standard` policy.

use sha2::{Digest, Sha256};
use usher_tests::*;

/// What system-upgrade-controller answers for version v1.2.3 and the service account `system-upgrade`.
const SUC_HASH: &str = "baca2055be3ac3fb4debebc2713d15affbdbb275cee40cea58ca6ae3";

#[test]
fn six_selected_nodes_are_upgraded_once_each_two_at_a_time_and_others_are_left_alone() {
    let selected = ["n1", "n2", "n3", "n4", "n5", "n6"];
    let cluster = Cluster::start();
    cluster.add_nodes(selected.map(|name| node(name).label("pool", "web")));
    cluster.add_nodes([
        node("unselected"),
        node("off").label("pool", "web").label("plan.upgrade.cattle.io/os", "disabled"),
    ]);
    let bystanders = || ["unselected", "off"].map(|name| cluster.get("Node", name));
    let untouched = bystanders();
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").version("v1.2.3").concurrency(2).select("pool", "web"));

    for started in 2..=6 {
        let running = cluster.wait_upgrades("os", started).running();
        assert_eq!(running.len(), 2);
        cluster.wait_message("os", &[&format!("{}/6 done", started - 2)]);
        eventually("applying lists the two nodes", || cluster.status("os").applying() == running.sorted_nodes());
        assert!(!cluster.status("os").is("Complete"));
        assert_eq!(cluster.node_hash(&running[0].node, "os"), None);
        cluster.finish(&running[0].node);
    }
    cluster.release_all();
    cluster.wait_complete("os", "v1.2.3");

    let upgrades = cluster.upgrades();
    assert_eq!(upgrades.sorted_nodes(), selected);
    assert_eq!(upgrades.most_at_once(), 2);
    for run in upgrades.iter() {
        assert_eq!((&*run.image, run.hash(), run.cordoned), ("example/upgrade:v1.2.3", SUC_HASH, false));
        assert_eq!(run.env["SYSTEM_UPGRADE_NODE_NAME"], run.node);
        assert_eq!(cluster.node_hash(&run.node, "os").as_deref(), Some(SUC_HASH));
    }
    assert_eq!(bystanders(), untouched);

    let status = cluster.status("os");
    assert_eq!(status.hash(), SUC_HASH);
    assert!(status.is("Validated") && status.is("LatestResolved"), "{status:?}");
    assert_eq!(status.0.get("applying"), None);
    let table = cluster.kubectl(&["get", "plans"]).succeeded();
    assert!(table.contains("v1.2.3") && table.contains("6/6 done"), "{table}");
    eventually("Events tell of every node", || {
        let events = cluster.events("os").join("\n");
        selected.iter().all(|node| events.contains(node))
    });
    eventually("every Job will expire", || {
        cluster.jobs("os").iter().all(|job| job["spec"]["ttlSecondsAfterFinished"] == 900)
    });
}

#[test]
fn nodes_go_in_the_order_of_system_upgrade_controller_and_one_that_joins_later_follows() {
    let cluster = Cluster::with_nodes(5);
    cluster.usher();
    cluster.apply(plan("os").version("v1.2.3").spec(json!({"postCompleteLabels": {"example.com/os": "new"}})));
    cluster.wait_complete("os", "v1.2.3");

    let uid = |kind, name: &str| cluster.get(kind, name)["metadata"]["uid"].as_str().unwrap().to_owned();
    let mut expected = cluster.upgrades().sorted_nodes();
    expected.sort_by_cached_key(|node| Sha256::digest(uid("Node", node) + &uid("Plan", "os") + SUC_HASH));
    assert_eq!(cluster.upgrades().nodes(), expected);

    cluster.add_nodes([node("late")]);
    eventually("the new node is done", || cluster.node_hash("late", "os").is_some());
    expected.push("late".into());
    assert_eq!(cluster.upgrades().nodes(), expected);
    assert_eq!(cluster.node_label("late", "example.com/os").as_deref(), Some("new"));
}

#[test]
fn a_controller_killed_in_mid_rollout_carries_on_and_upgrades_no_node_twice() {
    let cluster = Cluster::with_nodes(6);
    let first = cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").concurrency(2).cordon());

    // One Job ends unseen, and the other is still running when the controller is back.
    let running = cluster.wait_upgrades("os", 2);
    first.kill();
    cluster.finish(&running[0].node);
    eventually("the Job is complete", || cluster.get("Job", &running[0].job)["status"]["succeeded"] == 1);
    let second = cluster.usher();
    assert_eq!(cluster.wait_upgrades("os", 3).running().len(), 2);

    // And once more, in the middle of handing a slot on.
    cluster.release_all();
    eventually("a second node is done", || cluster.node_hash(&running[1].node, "os").is_some());
    second.kill();
    cluster.usher();
    cluster.wait_complete("os", "v1");

    let upgrades = cluster.upgrades();
    assert_eq!(upgrades.sorted_nodes(), ["n1", "n2", "n3", "n4", "n5", "n6"]);
    assert_eq!(upgrades.most_at_once(), 2);
    assert!(upgrades.iter().all(|run| run.cordoned && run.exit_code == Some(0)));
    assert_eq!(cluster.cordoned(), [""; 0]);
}

#[test]
fn an_invalid_plan_says_what_is_wrong_while_its_neighbours_run_and_runs_when_mended() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    cluster.apply(plan("zone").spec(json!({"window": {"timeZone": "Mars/Olympus"}})));
    cluster.apply(plan("secret").spec(json!({"secrets": [{"name": "absent", "path": "/keys"}]})));
    let unknown_operator = json!({"matchExpressions": [{"key": "pool", "operator": "Near"}]});
    cluster.apply(plan("selector").spec(json!({"nodeSelector": unknown_operator})));
    cluster.apply(plan("sound").concurrency(2));

    cluster.wait_message("zone", &["Mars/Olympus"]);
    cluster.wait_message("secret", &["absent"]);
    cluster.wait_message("selector", &["Near"]);
    assert_eq!(cluster.status("zone").condition("Validated")["status"], "False");
    cluster.wait_complete("sound", "v1");
    assert_eq!(cluster.upgrades().plans(), ["sound", "sound"]);

    cluster.apply(plan("zone").concurrency(2));
    cluster.wait_complete("zone", "v1");
    assert!(cluster.status("zone").is("Validated"));
    assert_eq!(cluster.upgrades().plans(), ["sound", "sound", "zone", "zone"]);
}

#[test]
fn a_closed_window_holds_a_plan_and_says_when_it_opens() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    let clock = |hours: u64| (jiff::Timestamp::now() + secs(hours * 3600)).strftime("%H:%M").to_string();
    let opens = clock(3);
    cluster.apply(plan("os").spec(json!({"window": {
        "days": ["mo", "tu", "we", "th", "fr", "sa", "su"], "startTime": opens, "endTime": clock(4), "timeZone": "UTC",
    }})));
    cluster.wait_message("os", &["window", &opens]);
    cluster.assert_stays_at("os", 0);
    assert_eq!(cluster.status("os").applying(), [""; 0]);

    cluster.patch("Plan", "os", json!({"spec": {"window": {"startTime": clock(23)}}}));
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().nodes(), ["n1"]);
}

#[test]
fn exclusive_plans_never_share_a_node_and_the_delay_after_a_job_holds_its_slot() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    for name in ["firmware", "os"] {
        cluster.apply(plan(name).spec(json!({"exclusive": true, "postCompleteDelay": "5s"})));
    }
    cluster.wait_complete("firmware", "v1");
    cluster.wait_complete("os", "v1");

    let [first, second] = &cluster.upgrades()[..] else { panic!("each Plan runs once") };
    // Kubernetes gives a Job's end in whole seconds.
    assert!(first.ended_before(second.started - secs(4)));
}
