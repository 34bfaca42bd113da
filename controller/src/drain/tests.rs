use serde_json::{Value, json};

use super::*;
use crate::facts::Owner;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn pod(name: &str, owner: Option<&str>) -> PodFacts {
    let owner = owner.map(|kind| Owner { kind: kind.into(), ..Default::default() });
    PodFacts { namespace: "default".into(), name: name.into(), owner, ..Default::default() }
}

fn managed(name: &str) -> PodFacts {
    pod(name, Some("ReplicaSet"))
}

fn run(options: Value, pods: &[PodFacts], second: i64) -> Assessment<'_> {
    assess(&serde_json::from_value(options).unwrap(), pods, at(50), at(second))
}

fn named<'a>(pods: &[&'a PodFacts]) -> Vec<&'a str> {
    pods.iter().map(|pod| &*pod.name).collect()
}

#[test]
fn by_default_daemons_mirrors_and_the_controllers_own_pods_stay() {
    let pods = [
        pod("daemon", Some("DaemonSet")),
        PodFacts { mirror: true, ..pod("static", None) },
        PodFacts { labels: [(names::CONTROLLER_LABEL, "any")].into_iter().collect(), ..managed("usher") },
        PodFacts { has_empty_dir: true, ..managed("cache") },
        managed("web"),
    ];
    assert_eq!(named(&run(json!({}), &pods, 0).evict), ["cache", "web"]);
    assert!(run(json!({}), &pods[..3], 0).is_drained());
}

#[test]
fn one_blocked_pod_holds_every_eviction_and_names_its_option() {
    let cache = PodFacts { has_empty_dir: true, ..managed("p") };
    for (options, blocked, expected) in [
        (json!({}), pod("p", None), "has no controller to replace it; remove it, or set drain.force"),
        (json!({"ignoreDaemonSets": false, "force": true}), pod("p", Some("DaemonSet")), "drain.ignoreDaemonSets"),
        (json!({"deleteEmptydirData": false}), cache.clone(), "drain.deleteEmptydirData"),
        (json!({"deleteLocalData": false}), cache, "drain.deleteLocalData"),
    ] {
        let pods = [managed("web"), blocked];
        let found = run(options, &pods, 0);
        assert!(found.evict.is_empty() && !found.is_drained());
        let message = found.blocked[0].to_string();
        assert!(message.starts_with("pod default/p ") && message.contains(expected), "{message}");
    }
}

#[test]
fn force_lets_an_unmanaged_pod_go() {
    assert_eq!(named(&run(json!({"force": true}), &[pod("bare", None)], 0).evict), ["bare"]);
}

#[test]
fn a_finished_pod_goes_whatever_the_options() {
    let pods = [pod("bare", None), pod("daemon", Some("DaemonSet"))];
    let pods = pods.map(|pod| PodFacts { finished: true, has_empty_dir: true, ..pod });
    assert_eq!(named(&run(json!({"deleteEmptydirData": false}), &pods, 0).evict), ["bare", "daemon"]);
}

#[test]
fn a_pod_outside_the_selector_neither_leaves_nor_blocks() {
    let pods = [pod("bare", None), PodFacts { labels: [("app", "web")].into_iter().collect(), ..managed("web") }];
    assert_eq!(named(&run(json!({"podSelector": {"matchLabels": {"app": "web"}}}), &pods, 0).evict), ["web"]);
}

#[test]
fn a_terminating_pod_is_awaited_until_the_skip_timeout_has_passed() {
    let pods = [PodFacts { deleted_at: Some(at(100)), ..pod("slow", None) }];
    let patient = run(json!({}), &pods, 1_000_000);
    assert_eq!((named(&patient.leaving), patient.recheck), (vec!["slow"], None));
    let options = json!({"skipWaitForDeleteTimeout": 60});
    let waiting = run(options.clone(), &pods, 160);
    assert_eq!((named(&waiting.leaving), waiting.recheck), (vec!["slow"], Some(at(161))));
    assert!(run(options, &pods, 161).is_drained());
    assert_eq!(run(json!({"skipWaitForDeleteTimeout": i64::MAX}), &pods, 161).leaving.len(), 1);
}

#[test]
fn only_a_pod_that_has_come_past_the_cordon_stays() {
    let pod = |name, passes_cordon, second| PodFacts { passes_cordon, created: at(second), ..managed(name) };
    let pods = [pod("original", true, 50), pod("replacement", true, 51), pod("raced-the-cordon", false, 51)];
    assert_eq!(named(&run(json!({}), &pods, 60).evict), ["original", "raced-the-cordon"]);
}
