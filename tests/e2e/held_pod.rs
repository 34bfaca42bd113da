//! The pod comes before the cordon, and only usher lets its `upgrade` start.

use usher_tests::*;

const START: &str = "usher.upgrade.cattle.io/start";

/// One node with a pod of `web`, which a budget keeps there until [`unblock`].
fn blocked_drain() -> Cluster {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.workload("web", &["n1"]);
    cluster.disruption_budget("web", 1);
    cluster
}

fn unblock(cluster: &Cluster) {
    cluster.delete("PodDisruptionBudget", "default/keep-web");
}

fn assert_undisturbed(cluster: &Cluster) {
    never("a node is disturbed", secs(2), || !cluster.cordoned().is_empty() || !cluster.stops().is_empty());
    assert!(cluster.upgrades().is_empty());
}

#[test]
fn a_drain_that_evicts_what_admits_pods_completes_on_one_node() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.pod("webhook", "n1", json!({}));
    // Like a webhook that fails closed: the namespace takes no pod unless that one is there.
    cluster.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "hook"},
        "spec": {
            "paramKind": {"apiVersion": "v1", "kind": "Pod"}, "validations": [{"expression": "true"}],
            "matchConstraints": {"resourceRules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]},
            ]},
        },
    }));
    cluster.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": "hook"},
        "spec": {"policyName": "hook", "validationActions": ["Deny"],
            "paramRef": {"name": "webhook", "namespace": "default", "parameterNotFoundAction": "Deny"}},
    }));
    cluster.apply(plan("os").drain(json!({"force": true})));
    cluster.wait_complete("os", "v1");
    assert!(cluster.stops()[0].at < cluster.upgrades()[0].started);

    // With the webhook gone no pod is admitted, and then nothing is cordoned.
    eventually("pods are refused", || {
        !cluster.kubectl(&["-n", NAMESPACE, "run", "probe", "--image=none", "--dry-run=server"]).stderr.is_empty()
    });
    cluster.set_version("os", "v2");
    cluster.wait_message("os", &["n1", "hook"]);
    assert!(cluster.cordoned().is_empty());
}

#[test]
fn a_version_that_comes_before_its_image_disturbs_nothing_and_goes_on_when_the_image_is_there() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    cluster.workload("web", &["n1", "n2"]);
    cluster.script(Script::any().image_is_missing());
    cluster.apply(plan("os").drain(json!({})).spec(json!({"upgrade": {"image": "example/early"}})));
    cluster.wait_message("os", &["example/early:v1"]);
    assert_undisturbed(&cluster);

    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert!(cluster.upgrades().iter().all(|run| run.cordoned));
}

#[test]
fn a_pause_or_a_freeze_that_comes_while_the_image_is_pulled_keeps_upgrade_from_starting() {
    let cluster = Cluster::with_nodes(1);
    let usher = cluster.usher();
    let pulls = |version: &str| {
        cluster.script(Script::any().image_is_missing());
        cluster.apply(plan("os").version(version));
        cluster.wait_message("os", &["ImagePullBackOff"]);
    };
    // The controller hears of the pause only after the image has come.
    pulls("v1");
    usher.freeze();
    cluster.annotate("Plan", "os", "paused", "");
    cluster.release_all();
    cluster.wait_held_pod("os");
    usher.thaw();
    eventually("the Job is taken back", || cluster.jobs("os").is_empty());
    cluster.assert_stays_at("os", 0);
    cluster.annotate("Plan", "os", "paused", None);
    cluster.wait_complete("os", "v1");

    pulls("v2");
    let freeze = "{stock: calendar, config: {freezes: [{from: '2020-01-01', to: '2090-01-01'}]}}";
    cluster.apply(policy("frozen", freeze));
    cluster.wait_message("os", &["frozen"]);
    cluster.release_all();
    cluster.assert_stays_at("os", 1);
}

#[test]
fn nobody_starts_upgrade_by_suspending_and_resuming_its_job_while_a_budget_blocks_the_drain() {
    let cluster = blocked_drain();
    cluster.apply(plan("os").waive("workloads").drain(json!({})));
    cluster.wait_message("os", &["default/keep-web"]);
    let job = || cluster.jobs("os")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    cluster.patch("Job", &job(), json!({"spec": {"suspend": false}}));
    cluster.assert_stays_at("os", 0);

    let (first, pod) = (job(), cluster.wait_held_pod("os"));
    cluster.patch("Job", &first, json!({"spec": {"suspend": true}}));
    eventually("the node is given back", || cluster.events("os").iter().any(|event| event.starts_with("Returned")));
    eventually("another pod waits", || cluster.wait_held_pod("os") != pod);
    cluster.assert_stays_at("os", 0);

    unblock(&cluster);
    cluster.wait_complete("os", "v1");
    let [run] = &cluster.upgrades()[..] else { panic!("one run") };
    assert!(run.cordoned && cluster.stops()[0].at < run.started);
}

#[test]
fn a_long_drain_takes_nothing_from_the_jobs_deadline_which_still_ends_a_hung_upgrade() {
    let cluster = blocked_drain();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").drain(json!({"timeout": "1h"})).spec(json!({"jobActiveDeadlineSecs": 10})));
    cluster.wait_message("os", &["default/keep-web"]);
    let pod = cluster.wait_held_pod("os");
    never("the deadline ends the wait", secs(12), || !cluster.exists("Pod", &pod));

    unblock(&cluster);
    cluster.wait_message("os", &["failed", "deadline"]);
    let [run] = &cluster.upgrades()[..] else { panic!("one run") };
    assert!(run.pod == pod && run.ended.unwrap().duration_since(run.started).as_secs() >= 5);
}

#[test]
fn the_signal_is_taken_back_from_a_slow_kubelet_when_the_node_is_uncordoned_or_the_plan_paused() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.power_off("n1");
    cluster.apply(plan("os").cordon());
    let pod = until("there is a pod", || cluster.list("Pod", NAMESPACE).pop());
    let name = pod["metadata"]["name"].as_str().unwrap();
    let waits = json!([{"name": "wait", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": {"running": {}}}]);
    cluster.patch("Pod", &format!("{NAMESPACE}/{name}/status"), json!({"status": {"initContainerStatuses": waits}}));
    let signal_is = |value: &str| {
        eventually(&format!("the signal is {value:?}"), || {
            cluster.get("Pod", name)["metadata"]["annotations"][START] == value
        });
    };

    signal_is("true");
    cluster.annotate("Plan", "os", "paused", "");
    signal_is("");
    // It may have started unheard of, so it is neither deleted nor uncordoned.
    never("it is withdrawn", secs(2), || {
        cluster.cordoned().is_empty() || !cluster.get("Pod", name)["metadata"]["deletionTimestamp"].is_null()
    });
    cluster.annotate("Plan", "os", "paused", None);
    signal_is("true");
    cluster.patch("Node", "n1", json!({"spec": {"unschedulable": false}}));
    signal_is("");

    cluster.boot("n1");
    cluster.wait_complete("os", "v1");
    let [run] = &cluster.upgrades()[..] else { panic!("one run") };
    assert!(run.cordoned && run.pod != name);
}

#[test]
fn an_image_with_no_shell_and_a_windows_node_are_held_by_the_kubelet_until_the_drain_has_ended() {
    for os in ["linux", "windows"] {
        let cluster = blocked_drain();
        cluster.label_node("n1", "kubernetes.io/os", os);
        cluster.script(Script::any().image_lacks_shell());
        cluster.apply(plan("os").waive("workloads").drain(json!({})));
        cluster.wait_message("os", &["default/keep-web"]);
        cluster.assert_stays_at("os", 0);

        unblock(&cluster);
        cluster.wait_complete("os", "v1");
        let [run] = &cluster.upgrades()[..] else { panic!("one run") };
        assert!(run.cordoned && cluster.stops()[0].at < run.started);
        assert!(cluster.events("os").iter().all(|event| !event.contains("Failed")), "{:?}", cluster.events("os"));
    }
}
