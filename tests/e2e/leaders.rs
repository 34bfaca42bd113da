//! One controller acts at a time, be the other usher or system-upgrade-controller.

use jiff::Timestamp;
use usher_tests::*;

use crate::outages::assert_ran_once_each;

/// A candidate whose Lease lasts for `seconds`.
fn candidate(cluster: &Cluster, seconds: u64) -> Launch<'_> {
    cluster
        .controller()
        .arg("--leader-elect")
        .env("CATTLE_ELECTION_LEASE_DURATION", &format!("{seconds}s"))
        .env("CATTLE_ELECTION_RENEW_DEADLINE", &format!("{}s", seconds * 2 / 3))
        .env("CATTLE_ELECTION_RETRY_PERIOD", "1s")
}

fn leads(cluster: &Cluster, controller: &Controller) -> bool {
    let lease = cluster.get("Lease", CONTROLLER_NAME);
    lease["spec"]["holderIdentity"].as_str().is_some_and(|holder| holder.ends_with(&format!("_{}", controller.pid())))
}

fn last_role(controller: &Controller) -> Option<&'static str> {
    controller
        .log()
        .lines()
        .rev()
        .find_map(|line| ["leading", "standing by"].into_iter().find(|role| line.ends_with(role)))
}

#[test]
fn sigterm_hands_over_a_lease_that_would_last_for_an_hour() {
    let cluster = Cluster::with_nodes(3);
    let first = candidate(&cluster, 3600).start();
    let second = candidate(&cluster, 3600).spawn();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").cordon());
    cluster.wait_upgrades("os", 1);
    second.wait_log(&["standing by"]);
    assert!(leads(&cluster, &first));

    assert!(first.terminate().success());
    cluster.release_all();
    assert_ran_once_each(&cluster, "os", 3, 1);
    assert!(leads(&cluster, &second) && !first.log().contains("node done"));
}

#[test]
fn a_leader_frozen_past_its_lease_steps_down_when_thawed_and_repeats_nothing() {
    let cluster = Cluster::with_nodes(4);
    let first = candidate(&cluster, 9).start();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").cordon());
    let node = cluster.wait_upgrades("os", 1)[0].node.clone();
    first.freeze();
    let second = candidate(&cluster, 3600).spawn();
    cluster.finish(&node);
    cluster.finish(&cluster.wait_upgrades("os", 2)[1].node);
    let node = cluster.wait_upgrades("os", 3)[2].node.clone();

    first.thaw();
    eventually("the thawed controller stands by", || last_role(&first) == Some("standing by"));
    cluster.assert_stays_at("os", 3);
    assert_eq!(cluster.cordoned(), [node]);
    assert!(leads(&cluster, &second));
    cluster.release_all();
    assert_ran_once_each(&cluster, "os", 4, 1);
}

#[test]
fn a_leader_that_cannot_renew_steps_down_and_leads_again_when_it_can() {
    let cluster = Cluster::with_nodes(1);
    let proxy = cluster.proxy();
    let controller = candidate(&cluster, 9).arg(&proxy.flag()).start();
    proxy.set(|request| if request.contains("/leases") { Handling::Ignored } else { Handling::Passed });
    eventually("it stands by", || last_role(&controller) == Some("standing by"));
    cluster.apply(plan("os"));
    cluster.assert_stays_at("os", 0);
    proxy.set(|_| Handling::Passed);
    assert_ran_once_each(&cluster, "os", 1, 1);
}

#[test]
fn while_another_program_renews_the_lease_usher_says_so_and_then_takes_over() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher().terminate();
    let lease = || {
        let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string();
        let spec = json!({"holderIdentity": "suc-7d9f", "leaseDurationSeconds": 3600, "renewTime": now});
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": CONTROLLER_NAME}, "spec": spec})
    };
    cluster.apply(lease());
    cluster.apply(plan("os"));
    let controller = candidate(&cluster, 3600).spawn();
    eventually("the Plan names the other controller", || {
        cluster.apply(lease());
        cluster.message("os").contains("still running (suc-7d9f holds its Lease)")
    });
    assert_eq!((cluster.jobs("os").len(), cluster.status("os").hash()), (0, ""));

    assert_ran_once_each(&cluster, "os", 1, 1);
    assert!(leads(&cluster, &controller) && cluster.status("os").condition("Standstill").is_null());
}

#[test]
fn a_status_written_by_another_controller_stops_usher_until_that_one_is_silent() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));
    cluster.wait_message("os", &["upgrading"]);
    let write = |conditions: Value| {
        let theirs =
            json!({"status": {"usher": null, "observedGeneration": null, "conditions": conditions}}).to_string();
        cluster.kubectl(&["patch", "plan", "os", "--subresource=status", "--type=merge", "-p", &theirs]).succeeded();
    };
    write(json!([{"type": "Validated", "status": "True", "reason": "PlanIsValid"}]));
    cluster.wait_message("os", &["system-upgrade-controller is still running", "status"]);
    cluster.release_all();

    // An idle system-upgrade-controller only puts the reason back. If usher missed that, no second probe would come.
    let mut before = Timestamp::now();
    for _ in 0..2 {
        let probed = until("usher probes", || {
            assert_eq!(cluster.upgrades().len(), 1, "usher took over from a controller that answers");
            Some(cluster.status("os").0["conditions"].to_string()).filter(|conditions| conditions.contains("Probe"))
        });
        before = Timestamp::now();
        write(serde_json::from_str(&probed.replace("Probe", "PlanIsValid")).unwrap());
    }
    assert_ran_once_each(&cluster, "os", 2, 1);
    assert!(cluster.upgrades()[1].started > before + secs(6));
}

#[test]
#[ignore = "needs SUC_BIN, the path of a system-upgrade-controller"]
fn beside_the_real_controller_without_a_lease_usher_does_nothing_until_that_has_gone() {
    let cluster = Cluster::with_nodes(3);
    let suc = cluster.controller().suc().start();
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();
    cluster.usher();
    cluster.wait_message("os", &["system-upgrade-controller is still running"]);
    cluster.finish(&first);
    cluster.wait_upgrades("os", 2);
    let mut versions = std::collections::BTreeSet::new();
    never("usher stops saying so", secs(26), || {
        versions.insert(cluster.get("Plan", "os")["metadata"]["resourceVersion"].to_string());
        !cluster.message("os").contains("still running")
    });
    assert!(versions.len() < 10, "the two fight over the status: {versions:?}");
    assert_eq!(cluster.jobs("os").len(), 2);

    suc.kill();
    cluster.wait_message("os", &["1/3 done", "upgrading"]);
    cluster.release_all();
    assert_ran_once_each(&cluster, "os", 3, 1);
}
