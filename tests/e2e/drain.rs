//! The controller cordons and drains by itself, by kubectl's rules.

use usher_tests::*;

/// A Plan for `n1` alone, which leaves `n2` to take its pods.
pub fn draining(options: Value) -> PlanBuilder {
    plan("os").select("kubernetes.io/hostname", "n1").drain(options)
}

pub fn stopped(cluster: &Cluster) -> Vec<String> {
    let mut pods: Vec<_> = cluster.stops().into_iter().map(|stop| stop.pod).collect();
    pods.sort();
    pods
}

#[test]
fn prepare_ends_before_the_cordon_and_pods_leave_before_the_upgrade() {
    let cluster = Cluster::with_nodes(2);
    cluster.workload("web", &["n1", "n2"]);
    cluster.usher();
    cluster.script(Script::any().container("prepare").held());
    cluster.apply(draining(json!({})).prepare());

    eventually("prepare runs", || cluster.runs().container("prepare").len() == 1);
    never("the node is disrupted during prepare", secs(2), || {
        !cluster.cordoned().is_empty() || !cluster.stops().is_empty()
    });
    cluster.release_all();
    cluster.wait_complete("os", "v1");

    let [prepare, upgrade] = &cluster.runs()[..] else { panic!("prepare and upgrade run once") };
    let [stop] = &cluster.stops()[..] else { panic!("one pod leaves") };
    assert_eq!(stop.pod, "web-n1");
    assert!(prepare.ended_before(stop.at) && stop.at < upgrade.started);
    assert!(!prepare.cordoned && upgrade.cordoned);
    assert_eq!(cluster.cordoned(), [""; 0]);
    assert_eq!(cluster.pods_on("n2").len(), 2);
}

#[test]
fn a_disruption_budget_that_holds_a_drain_is_named() {
    let cluster = Cluster::with_nodes(2);
    cluster.workload("db", &["n1", "n2"]);
    cluster.disruption_budget("db", 2);
    cluster.usher();
    cluster.apply(draining(json!({})));

    cluster.wait_message("os", &["n1", "db-n1", "default/keep-db"]);
    cluster.assert_stays_at("os", 0);
    assert_eq!(stopped(&cluster), [""; 0]);

    cluster.disruption_budget("db", 1);
    cluster.wait_complete("os", "v1");
    assert_eq!(stopped(&cluster), ["db-n1"]);
    assert_eq!(cluster.upgrades().nodes(), ["n1"]);
}

#[test]
fn a_drain_fails_at_its_timeout_and_disable_eviction_goes_past_the_budget() {
    let cluster = Cluster::with_nodes(2);
    cluster.workload("db", &["n1"]);
    cluster.disruption_budget("db", 1);
    cluster.usher();
    cluster.apply(draining(json!({"timeout": "3s"})));

    cluster.wait_message("os", &["n1", "failed", "keep-db"]);
    assert_eq!((cluster.upgrades().len(), stopped(&cluster).len()), (0, 0));

    cluster.apply(draining(json!({"disableEviction": true})));
    cluster.wait_complete("os", "v1");
    assert_eq!(stopped(&cluster), ["db-n1"]);
    assert_eq!(cluster.cordoned(), [""; 0]);
}

#[test]
fn each_kind_of_pod_is_left_or_evicted_or_holds_the_drain_as_with_kubectl() {
    let cluster = Cluster::with_nodes(2);
    cluster.app("DaemonSet", "logs", json!({"nodeSelector": {"kubernetes.io/hostname": "n1"}}));
    let daemon = cluster.pods_on("n1").remove(0);
    cluster.pod("mirror", "n1", json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}}));
    cluster.pod("own", "n1", json!({"metadata": {"labels": {"upgrade.cattle.io/controller": CONTROLLER_NAME}}}));
    cluster.pod("spared", "n1", json!({"metadata": {"labels": {"spare": "yes"}}}));
    cluster.pod("finished", "n1", json!({"spec": {"restartPolicy": "Never"}}));
    cluster.pod("unmanaged", "n1", json!({}));
    cluster.pod("scratch", "n1", json!({"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}));
    eventually("the pod has finished", || cluster.get("Pod", "default/finished")["status"]["phase"] == "Succeeded");
    cluster.usher();

    let unspared = json!({"matchExpressions": [{"key": "spare", "operator": "DoesNotExist"}]});
    let forced = draining(json!({"force": true, "podSelector": unspared}));
    for (options, words) in [
        (json!({"force": false}), ["default/", "force"]),
        (json!({"ignoreDaemonSets": false}), [&daemon, "ignoreDaemonSets"]),
        (json!({"deleteEmptydirData": false}), ["scratch", "deleteEmptydirData"]),
    ] {
        cluster.apply(forced.clone().drain(options));
        cluster.wait_message("os", &words);
        assert_eq!((cluster.upgrades().len(), stopped(&cluster).len()), (0, 0));
    }

    cluster.apply(forced);
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.pods_on("n1"), [&daemon, "mirror", "own", "spared"]);
    assert_eq!(stopped(&cluster), ["scratch", "unmanaged"]);
}

#[test]
fn a_pod_gets_the_plans_grace_period_and_is_awaited_unless_the_plan_says_to_skip_it() {
    let cluster = Cluster::with_nodes(2);
    cluster.workload("web", &["n1"]);
    cluster.disruption_budget("web", 1);
    cluster.usher();
    cluster.apply(draining(json!({"gracePeriod": 2, "skipWaitForDeleteTimeout": 5})));
    let held = cluster.wait_held_pod("os");
    cluster.wait_message("os", &["keep-web"]);
    cluster.power_off("n1");
    cluster.disruption_budget("web", 0);

    let metadata = || cluster.get("Pod", "default/web-n1")["metadata"].take();
    assert_eq!(until("the pod is evicted", || metadata()["deletionGracePeriodSeconds"].as_u64()), 2);
    eventually("the upgrade is let go", || {
        cluster.get("Pod", &held)["metadata"]["annotations"]["usher.upgrade.cattle.io/start"].is_string()
    });
    let due: jiff::Timestamp = metadata()["deletionTimestamp"].as_str().unwrap().parse().unwrap();
    assert!(jiff::Timestamp::now() >= due + secs(5));
    assert_eq!(cluster.pods_on("n1"), ["web-n1"]);
}

#[test]
fn a_pod_whose_replacement_comes_back_to_the_cordoned_node_is_evicted_once_also_without_the_ledger() {
    let cluster = Cluster::with_nodes(1);
    cluster.app("Deployment", "tolerant", json!({"tolerations": [{"operator": "Exists"}]}));
    cluster.app("Deployment", "pinned", json!({"nodeName": "n1"}));
    let before = cluster.pods_on("n1");
    cluster.workload("db", &["n1"]);
    cluster.disruption_budget("db", 1);
    let controller = cluster.usher();
    cluster.apply(draining(json!({})).waive("workloads"));
    eventually("the replacements are there", || {
        let pods = cluster.pods_on("n1");
        pods.len() == 3 && before.iter().all(|pod| !pods.contains(pod))
    });

    controller.kill();
    cluster.delete("ConfigMap", &format!("{CONTROLLER_NAME}-ledger"));
    cluster.disruption_budget("db", 0);
    cluster.usher();
    cluster.wait_complete("os", "v1");
    assert_eq!(stopped(&cluster), ["db-n1", &before[0], &before[1]]);
}
