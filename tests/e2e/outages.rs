//! The guarantees hold while controllers die, and while the API server restarts, stalls, throttles and refuses.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use usher_tests::*;

fn names(count: usize) -> Vec<String> {
    let mut names: Vec<String> = (1..=count).map(|number| format!("n{number}")).collect();
    names.sort();
    names
}

#[track_caller]
pub fn assert_ran_once_each(cluster: &Cluster, plan: &str, nodes: usize, concurrency: usize) {
    cluster.wait_complete(plan, "v1");
    let runs = cluster.upgrades().plan(plan);
    assert_eq!(runs.sorted_nodes(), names(nodes));
    assert!(runs.most_at_once() <= concurrency, "{runs}");
    assert!(runs.iter().all(|run| run.exit_code == Some(0) && !run.killed), "{runs}");
}

#[test]
fn two_controllers_killed_twenty_times_through_a_restart_of_the_api_server_keep_every_limit() {
    let cluster = Cluster::with_nodes(16);
    let mut controllers = [cluster.usher(), cluster.usher()];
    cluster.script(Script::any().takes(millis(500)));
    for (name, concurrency) in [("os", 2), ("k3s", 3)] {
        cluster.apply(plan(name).concurrency(concurrency).cordon().spec(json!({"exclusive": true})));
    }
    let mut random = StdRng::seed_from_u64(6);
    for kill in 1..=20 {
        // Each kill falls in a rollout that is moving, however slow the machine is.
        eventually("the rollout has moved on", || cluster.upgrades().len() >= kill);
        std::thread::sleep(millis(random.random_range(0..400)));
        let victim = &mut controllers[random.random_range(0..2)];
        victim.kill();
        *victim = cluster.controller().spawn();
        if kill == 10 {
            cluster.restart_api_server();
        }
    }
    assert_ran_once_each(&cluster, "os", 16, 2);
    assert_ran_once_each(&cluster, "k3s", 16, 3);
    let runs = cluster.upgrades();
    assert!(runs.iter().all(|run| run.cordoned), "{runs}");
    assert!(names(16).iter().all(|node| runs.on(node).most_at_once() == 1), "{runs}");
    assert_eq!((runs.len(), cluster.cordoned().len()), (32, 0));
    assert!(controllers.iter().all(Controller::is_running));
}

#[test]
fn what_happened_while_watches_had_expired_is_found_out() {
    let cluster = Cluster::with_nodes(4);
    let proxy = cluster.proxy();
    cluster.controller().arg(&proxy.flag()).start();
    cluster.script(Script::any().held());
    cluster.apply(policy("junk", "{stock: no-such-policy, plans: [other]}"));
    cluster.apply(plan("other").select("kubernetes.io/hostname", "n4"));
    cluster.apply(plan("os").concurrency(2));
    let running = cluster.wait_upgrades("os", 2).nodes();
    cluster.wait_message("other", &["junk"]);
    let deleted = names(3).into_iter().find(|node| !running.contains(node)).unwrap();

    proxy.mute_watches();
    cluster.delete("Node", &deleted);
    cluster.delete("ConfigMap", "junk");
    cluster.release_all();
    eventually("both Jobs have ended", || cluster.jobs("os").iter().all(|job| job["status"]["succeeded"] == 1));
    assert_eq!(cluster.upgrades().len(), 2);
    proxy.expire_watches();

    cluster.wait_message("os", &["3/3 done"]);
    cluster.wait_complete("other", "v1");
    let expected: Vec<String> = names(4).into_iter().filter(|node| *node != deleted).collect();
    assert_eq!(cluster.upgrades().plan("os").sorted_nodes(), expected);
}

#[test]
fn throttled_requests_and_writes_whose_answer_is_lost_run_no_node_twice() {
    let cluster = Cluster::with_nodes(4);
    cluster.workload("web", &["n1", "n2"]);
    let (proxy, mut random) = (cluster.proxy(), StdRng::seed_from_u64(7));
    proxy.set(move |request| match random.random_range(0..8) {
        0 => Handling::Throttled,
        1 if !request.starts_with("GET") => Handling::AnswerLost,
        _ => Handling::Passed,
    });
    let controller = cluster.controller().arg(&proxy.flag()).start();
    cluster.apply(plan("os").concurrency(2).drain(json!({})));
    assert_ran_once_each(&cluster, "os", 4, 2);
    assert_eq!(cluster.cordoned().len(), 0);
    assert!(["429", "504"].iter().all(|code| controller.log().contains(&format!("answered {code}"))));
}

#[test]
fn a_server_that_accepts_and_never_answers_is_ridden_out() {
    let cluster = Cluster::with_nodes(3);
    let proxy = cluster.proxy();
    let controller = cluster.controller().arg(&proxy.flag()).start();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").cordon());
    cluster.wait_upgrades("os", 1);

    proxy.set(|_| Handling::Ignored);
    cluster.release_all();
    controller.wait_log(&["ledger", "gave no answer"]);
    assert_eq!(cluster.upgrades().len(), 1);
    proxy.set(|_| Handling::Passed);
    assert_ran_once_each(&cluster, "os", 3, 1);
    assert_eq!(cluster.cordoned().len(), 0);
}

#[test]
fn a_watch_that_falls_silent_is_given_up() {
    let cluster = Cluster::with_nodes(2);
    let proxy = cluster.proxy();
    let controller = cluster.controller().arg(&proxy.flag()).start();
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));
    cluster.wait_upgrades("os", 1);
    proxy.mute_watches();
    cluster.release_all();
    controller.wait_log(&["jobs.batch", "gone silent"]);
    proxy.expire_watches();
    assert_ran_once_each(&cluster, "os", 2, 1);
}

#[test]
fn a_quota_or_a_webhook_that_refuses_the_job_or_its_pod_is_named_and_no_node_is_cordoned() {
    let cluster = Cluster::start_with(Options { controllers: vec!["resourcequota"], ..Options::default() });
    cluster.add_nodes([node("n1")]);
    cluster.usher();
    let quota = |name: &str, counted: &str| {
        let spec = json!({"hard": {counted: "0"}});
        cluster.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}, "spec": spec}));
        eventually("the quota is in force", || !cluster.get("ResourceQuota", name)["status"]["used"].is_null());
    };
    quota("no-jobs", "count/jobs.batch");
    quota("no-pods", "pods");
    // The proxy speaks no TLS, so every call of this webhook fails.
    let url = format!("https://127.0.0.1:{}/", cluster.proxy().port);
    cluster.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "guard"},
        "webhooks": [{
            "name": "guard.example.org", "clientConfig": {"url": url}, "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "rules": [{"operations": ["CREATE"], "apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"]}],
        }],
    }));
    cluster.apply(plan("os").cordon());

    let obstacles = [
        ("guard.example.org", "ValidatingWebhookConfiguration", "guard"),
        ("exceeded quota: no-jobs", "ResourceQuota", "no-jobs"),
        ("exceeded quota: no-pods", "ResourceQuota", "no-pods"),
    ];
    for (words, kind, name) in obstacles {
        cluster.wait_message("os", &["n1", words]);
        assert_eq!((cluster.cordoned().len(), cluster.runs().len()), (0, 0));
        cluster.delete(kind, name);
    }
    assert_ran_once_each(&cluster, "os", 1, 1);
}
