use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;
use usher_sdk::testing::{World, json};

use super::Gate;

const URL: &str = "http://prometheus.monitoring:9090";

fn config(mut check: Value) -> Value {
    check["name"] = json!("it");
    json!({"prometheus": {"url": URL}, "delay": "0s", "checks": [check]})
}

fn world(config: Value) -> World<Gate> {
    let mut world = World::new(config);
    world.nodes(&["a", "b"]).plan("os");
    world
}

fn errors() -> Value {
    json!({"query": "errors", "require": {"value": {"below": 0.01}}})
}

fn sample(value: f64) -> [Value; 1] {
    [json!({"labels": {}, "value": value})]
}

fn alert(name: &str, severity: &str) -> Value {
    json!({"labels": {"alertname": name, "severity": severity}, "value": 1})
}

fn volumes() -> Value {
    json!({
        "objects": {"apiVersion": "longhorn.io/v1beta2", "kind": "Volume", "namespace": "longhorn-system"},
        "where": {"status.state": "attached"},
        "require": {"status.robustness": "healthy"},
    })
}

fn volume(name: &str, state: &str, robustness: &str) -> Value {
    json!({"metadata": {"name": name}, "status": {"state": state, "robustness": robustness}})
}

/// The verdict on node `a`, given these items.
fn judge(check: Value, items: impl IntoIterator<Item = Value>) -> String {
    world(config(check)).read("it", items).admit_node("os", "a").to_string()
}

#[test]
fn it_asks_the_controller_for_what_its_checks_look_at() {
    let mut config = config(volumes());
    config["prometheus"] = json!({"url": URL, "interval": "1d", "tokenSecret": "reader"});
    config["checks"].as_array_mut().unwrap().push(json!({"name": "quiet", "alerts": {}}));
    let query = "ALERTS{alertstate=\"firing\"}";
    assert_eq!(
        World::<Gate>::check(config).unwrap(),
        [
            json!({"name": "it", "apiVersion": "longhorn.io/v1beta2", "kind": "Volume", "namespace": "longhorn-system",
                "fields": ["metadata.name", "status.robustness", "status.state"]}),
            json!({"name": "quiet", "prometheus": URL, "query": query, "alerts": true, "interval": "86400s", "tokenSecret": "reader"}),
        ]
    );
}

#[test]
fn every_sample_of_a_query_must_pass() {
    assert_eq!(judge(errors(), sample(0.001)), "pass");
    assert_eq!(judge(errors(), sample(0.01)), "hold: it: the sample has value 0.01, not below 0.01");
    let samples =
        [("a", 0.0), ("b", 0.5), ("c", 2.0)].map(|(job, value)| json!({"labels": {"job": job}, "value": value}));
    assert_eq!(judge(errors(), samples), "hold: it: sample job=b has value 0.5, not below 0.01 (and 1 more)");
}

#[test]
fn no_answer_an_error_and_an_empty_answer_each_hold_and_say_which() {
    let mut world = world(config(errors()));
    assert_eq!(world.admit_plan("os"), "hold: waiting to read it");
    assert_eq!(world.read_unavailable("it", "refused").admit_plan("os"), "hold: cannot read it: refused");
    let hold = world.read("it", []).admit_plan("os");
    assert_eq!(hold, "hold: it: the answer is empty");
    assert_eq!(hold.fact.unwrap(), "it");
}

#[test]
fn an_empty_answer_passes_where_it_is_the_healthy_one() {
    let down = json!({"query": "up == 0", "expect": "none"});
    assert_eq!(judge(down.clone(), []), "pass");
    assert_eq!(judge(down, sample(0.0)), "hold: it: the sample is there");
    let mut check = volumes();
    check["expect"] = json!("any");
    assert_eq!(judge(check, []), "pass");
}

#[test]
fn a_firing_alert_holds_unless_it_is_routine_ignored_or_filtered_out() {
    let firing = || [alert("Watchdog", "none"), alert("KubeJobFailed", "warning"), alert("EtcdDown", "critical")];
    assert_eq!(judge(json!({"alerts": {}}), []), "pass");
    assert_eq!(judge(json!({"alerts": {}}), firing()), "hold: it: alert KubeJobFailed is active (and 1 more)");
    for check in [
        json!({"alerts": {"ignore": ["Kube*"]}}),
        json!({"alerts": {"only": ["Etcd*"]}}),
        json!({"alerts": {}, "where": {"labels.severity": "critical"}}),
    ] {
        assert_eq!(judge(check, firing()), "hold: it: alert EtcdDown is active");
    }
}

#[test]
fn an_alert_that_a_restart_may_hide_holds_unless_it_is_known_not_to_count() {
    let doubted = |name, severity| {
        let mut alert = alert(name, severity);
        alert["doubt"] = json!("is pending");
        [alert]
    };
    let check = json!({"alerts": {"ignore": ["Kube*"]}, "where": {"labels.severity": "critical", "labels.team": "db"}});
    assert_eq!(judge(check.clone(), doubted("EtcdDown", "critical")), "hold: it: alert EtcdDown is pending");
    assert_eq!(judge(check.clone(), doubted("EtcdDown", "warning")), "pass");
    assert_eq!(judge(check, doubted("KubeJobFailed", "critical")), "pass");
    assert!(judge(json!({"alerts": {"heartbeat": "Alive"}}), doubted("Alive", "none")).contains("Alive is not firing"));
}

#[test]
fn silence_is_not_believed_without_the_heartbeat() {
    let check = json!({"alerts": {"heartbeat": "Alive"}});
    assert_eq!(judge(check.clone(), []), "hold: it: Alive is not firing, so alerting may be down");
    assert_eq!(judge(check, [alert("Alive", "none")]), "pass");
}

#[test]
fn attached_volumes_must_be_healthy_and_detached_ones_need_not() {
    assert_eq!(judge(volumes(), [volume("old", "detached", "unknown")]), "pass");
    assert_eq!(
        judge(volumes(), [volume("old", "detached", "unknown"), volume("db", "attached", "degraded")]),
        "hold: it: Volume db has status.robustness degraded, not healthy"
    );
}

#[test]
fn a_field_that_no_item_has_holds_in_a_filter_as_in_a_test() {
    let mut check = volumes();
    check["where"] = json!({"status.sate": "attached"});
    assert_eq!(judge(check, [volume("db", "attached", "degraded")]), "hold: it: no item has status.sate");
    let new = json!({"metadata": {"name": "new", "namespace": "x"}, "status": {"state": "attached"}});
    assert_eq!(judge(volumes(), [new]), "hold: it: Volume x/new has no status.robustness");
}

#[test]
fn each_kind_of_test_and_path_means_what_it_says() {
    let item = json!({
        "metadata": {"name": "db", "labels": {"app.kubernetes.io/version": "3"}},
        "spec": {"instances": 3},
        "status": {
            "ceph": {"health": "HEALTH_WARN"}, "ready": 2,
            "conditions": [{"type": "Synced", "status": "False"}, {"type": "Ready", "status": "True"}],
        },
    });
    for (field, passing, failing) in [
        ("status.ceph.health", json!(["HEALTH_OK", "HEALTH_WARN"]), json!("HEALTH_OK")),
        ("status.ceph.health", json!({"not": "HEALTH_ERR"}), json!({"not": ["HEALTH_WARN"]})),
        ("status.ceph.health", json!({"exists": true}), json!({"above": 0})),
        ("status.ready", json!({"atLeast": 2, "atMost": 2}), json!({"above": 1, "below": 2})),
        ("status.ready", json!(2.0), json!({"sameAs": "spec.instances"})),
        ("status.gone", json!({"exists": false}), json!({"not": "x"})),
        ("status.conditions[type=Ready].status", json!(true), json!("False")),
        ("status.conditions[0].type", json!("Synced"), json!("Ready")),
        ("metadata.labels[app.kubernetes.io/version]", json!({"sameAs": "spec.instances"}), json!(4)),
    ] {
        let passes = |test| {
            let check = json!({"objects": {"apiVersion": "v1", "kind": "Thing"}, "require": {field: test}});
            judge(check, [item.clone()]) == "pass"
        };
        assert_eq!((passes(&passing), passes(&failing)), (true, false), "{field}: {passing}, {failing}");
    }
}

#[test]
fn an_item_that_names_a_node_holds_only_that_node() {
    let check = json!({"objects": {"apiVersion": "v1", "kind": "Pod"}, "expect": "none", "nodeField": "spec.nodeName"});
    let mut world = world(config(check));
    world.read("it", [json!({"metadata": {"name": "backup"}, "spec": {"nodeName": "a"}}), json!({"spec": {}})]);
    assert_eq!(world.admit_node("os", "a"), "hold: it: Pod backup is there");
    assert_eq!(world.admitted("os"), ["b"]);
}

#[test]
fn a_bad_sample_that_names_no_node_holds_them_all() {
    let mut check = errors();
    check["nodeField"] = json!("labels.instance");
    let mut world = world(config(check));
    for labels in [json!({"instance": "10.0.0.1:9100"}), json!({})] {
        world.read("it", [json!({"labels": {"instance": "a"}, "value": 0}), json!({"labels": labels, "value": 1})]);
        assert!(world.admit_plan("os").reason.ends_with("and its labels.instance names no node"));
    }
}

#[test]
fn an_answer_from_before_the_end_of_the_job_releases_no_node() {
    let mut world = world(config(errors()));
    world.read("it", sample(0.0)).advance("5s").start("os", "a").phase(Phase::Settling);
    assert_eq!(world.advance("1s").release("os", "a"), "wait: it has no answer from after the Job yet");
    assert_eq!(world.read("it", sample(1.0)).release("os", "a").verdict, "wait");
    assert_eq!(world.read("it", sample(0.0)).release("os", "a"), "pass");
}

#[test]
fn a_check_at_the_start_alone_needs_an_answer_from_after_the_last_node() {
    let mut check = errors();
    check["when"] = json!(["start"]);
    let mut world = world(config(check));
    world.read("it", sample(0.0)).advance("5s").start("os", "a").phase(Phase::Settling);
    assert_eq!(world.release("os", "a"), "pass");
    assert_eq!(world.finish("os", "a").admit_plan("os"), "hold: it has no answer from after the last node yet");
    assert_eq!(world.read("it", sample(0.0)).admit_plan("os"), "pass");
}

#[test]
fn a_check_at_release_alone_lets_a_node_start() {
    let mut check = errors();
    check["when"] = json!(["release"]);
    assert_eq!(judge(check, sample(1.0)), "pass");
}

#[test]
fn facts_are_believed_after_the_delay_and_a_node_fails_at_the_timeout() {
    let mut config = config(errors());
    (config["delay"], config["timeout"]) = (json!("1m"), json!("10m"));
    let mut world = world(config);
    world.start("os", "a").phase(Phase::Settling);
    let wait = world.read("it", sample(0.0)).release("os", "a");
    assert_eq!((wait.reason.as_str(), wait.until), ("it is looked at 1m after the Job", Some(world.after("1m"))));
    assert_eq!(world.advance("1m").read("it", sample(1.0)).release("os", "a").verdict, "wait");
    assert_eq!(world.wake(), Some(world.after("9m")));
    assert_eq!(world.advance("9m").release("os", "a"), "fail: after 10m, it: the sample has value 1.0, not below 0.01");
}

#[test]
fn by_default_facts_are_believed_a_minute_after_the_job_or_halfway_to_a_short_timeout() {
    for (timeout, delay) in [(Value::Null, "1m"), (json!("1h"), "1m"), (json!("40s"), "20s")] {
        let mut config = config(errors());
        (config["delay"], config["timeout"]) = (Value::Null, timeout);
        let mut world = world(config);
        world.start("os", "a").phase(Phase::Settling);
        assert_eq!(world.read("it", sample(0.0)).release("os", "a").until, Some(world.after(delay)));
    }
}

#[test]
fn only_a_retry_of_a_node_that_is_out_of_service_starts_while_a_check_holds() {
    for (stage, cordon, verdict) in [
        (Stage::Upgrade, Cordon::ByUsher, "pass"),
        (Stage::Upgrade, Cordon::Open, "hold"),
        (Stage::Drain, Cordon::ByUsher, "hold"),
    ] {
        let mut world = world(config(errors()));
        world.read("it", sample(1.0)).start("os", "a").fail(stage);
        world.node("a").cordon(cordon);
        assert_eq!(world.admit_retry("os", "a").verdict, verdict);
        assert_eq!(world.admit_node("os", "b").verdict, "hold");
    }
}

#[test]
fn a_node_that_is_out_of_service_still_needs_its_ticket() {
    for (url, node) in [("https://desk/$(VERSION)", None), ("https://desk/$(VERSION)/$(NODE)", Some("a"))] {
        let mut config = config(errors());
        let ticket = json!({"name": "ticket", "when": ["start"], "http": {"url": url}, "require": {"state": "open"}});
        config["checks"].as_array_mut().unwrap().push(ticket);
        for (state, admit, proceed) in [("closed", "hold", "give back"), ("open", "pass", "pass")] {
            let mut world = world(config.clone());
            world.read("it", sample(1.0)).reply("ticket", "os", node, json!({"state": state}));
            world.start("os", "a").fail(Stage::Upgrade);
            world.node("a").cordon(Cordon::ByUsher);
            assert_eq!(world.admit_retry("os", "a").verdict, admit, "{url}");
            world.slot("os", "a").phase(Phase::Admitted).attempt(2);
            world.node("a").cordon(Cordon::ByUsher);
            assert_eq!(world.proceed("os", "a", Step::Upgrade).verdict, proceed, "{url}");
        }
    }
}

#[test]
fn a_missing_answer_undoes_no_drain() {
    let mut world = world(config(json!({"http": {"url": "https://desk/"}, "require": {"state": "open"}})));
    world.start("os", "a").phase(Phase::Draining);
    assert_eq!(world.proceed("os", "a", Step::Evict), "pass");
}

#[test]
fn the_gate_is_asked_again_before_the_cordon_but_not_after_it() {
    let mut world = world(config(errors()));
    world.read("it", sample(1.0)).start("os", "a");
    assert_eq!(world.proceed("os", "a", Step::Evict).verdict, "give back");
    world.slot("os", "a").phase(Phase::Draining);
    assert_eq!(world.proceed("os", "a", Step::Upgrade), "pass");
}

#[test]
fn a_check_that_could_not_hold_or_could_not_be_fetched_is_refused() {
    let require = |tests| config(json!({"query": "q", "require": tests}));
    for (config, start) in [
        (json!({"checks": []}), "`checks` is empty"),
        (json!({"checks": [{"name": "a", "alerts": {}}]}), "`prometheus` is missing"),
        (config(json!({"query": "q"})), "`checks[0].require` is missing"),
        (config(json!({"query": "q", "alerts": {}})), "`checks[0]` has more than one"),
        (config(json!({"alerts": {}, "when": []})), "`checks[0].when` is empty"),
        (require(json!({"value": {"under": 1}})), "`checks[0].require` is wrong: for value, `under` is not a test"),
        (require(json!({"value": {"below": "few"}})), "`checks[0].require` is wrong: for value, below takes a number"),
        (require(json!({"value": {}})), "`checks[0].require` is wrong: for value, give a value"),
        (require(json!({"a..b": 1})), "`checks[0].require` is wrong: \"a..b\" is not a field"),
        (require(json!({"a[?(@.b==1)]": 1})), "`checks[0].require` is wrong: \"a[?(@.b==1)]\" is not a field"),
    ] {
        let error = World::<Gate>::check(config).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn a_url_that_names_the_node_holds_each_node_by_its_own_reply() {
    let http = json!({"url": "https://tickets/$(PLAN)/$(NODE)", "interval": "1m", "tokenSecret": "desk"});
    let config = json!({"checks": [{"name": "ticket", "http": http, "require": {"state": "open"}}]});
    let grant = json!({"name": "ticket", "url": http["url"], "interval": "60s", "tokenSecret": "desk"});
    assert_eq!(World::<Gate>::check(config.clone()), Ok(vec![grant]));

    let mut world = World::<Gate>::new(config);
    world.nodes(&["a", "b", "c"]).plan("os");
    world.reply("ticket", "os", Some("a"), json!({"state": "closed"}));
    world.reply("ticket", "os", Some("b"), json!({"state": "open"}));
    assert_eq!(world.admit_node("os", "a"), "hold: ticket: the reply has state closed, not open");
    assert_eq!(world.admit_node("os", "c"), "hold: waiting to read ticket");
    assert_eq!(world.fill("os"), ["b"]);
    world.reply("ticket", "os", Some("b"), json!([]));
    assert_eq!(world.proceed("os", "b", Step::Evict), "give back: ticket: the answer is empty");
}

#[test]
fn of_objects_only_the_fields_that_are_looked_at_are_asked_for() {
    let reads = World::<Gate>::check(json!({"checks": [{
        "name": "db",
        "objects": {"apiVersion": "v1", "kind": "Pod", "fieldSelector": "status.phase=Running"},
        "where": {"metadata.labels[a.io/b]": "c"},
        "require": {"status.conditions[type=Ready].status": "True", "spec.containers[0].image": {"sameAs": "status.x"}},
        "nodeField": "spec.nodeName",
    }]}));
    let read = &reads.unwrap()[0];
    assert_eq!(read["fieldSelector"], "status.phase=Running");
    let fields = [
        "metadata.labels[a.io/b]",
        "metadata.name",
        "spec.containers",
        "spec.nodeName",
        "status.conditions",
        "status.x",
    ];
    assert_eq!(read["fields"], json!(fields));
}
