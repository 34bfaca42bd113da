use serde_json::{Value, json};

use super::*;
use crate::facts::{Availability, DrainRecord, Owner, Volume};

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
    assess(&serde_json::from_value(options).unwrap(), pods, &BTreeSet::new(), at(second))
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
    let pod = |name: &str, passes_cordon| PodFacts { passes_cordon, uid: name.into(), ..managed(name) };
    let (spec, pods) = (DrainSpec::default(), [pod("original", true), pod("replacement", true), pod("raced", false)]);
    assert_eq!(named(&assess(&spec, &pods, &originals(&pods[..1]), at(0)).evict), ["original", "raced"]);
}

fn ranked(name: &str, priority: i32) -> PodFacts {
    PodFacts { priority, ..managed(name) }
}

/// Of a drain that began at 0. A budget refuses the pod `guarded`.
fn turn_at(pods: &[PodFacts], limit: Option<i64>, second: i64) -> (Vec<&str>, Option<i64>) {
    let clock = Clock { began: at(0), limit: limit.map(SignedDuration::from_secs), now: at(second) };
    let turn = turn(&run(json!({}), pods, second), |pod| &*pod.name == "guarded", clock);
    (named(&turn.evict), turn.recheck.map(|at| at.as_second()))
}

#[test]
fn each_priority_waits_until_the_lower_ones_have_gone_and_a_finished_pod_is_outside_the_order() {
    let finished = |name, priority| PodFacts { finished: true, ..ranked(name, priority) };
    let mut pods = vec![ranked("dns", 2_000_000_000), ranked("db", 100), finished("ended", 500), ranked("web", -1)];
    assert_eq!(turn_at(&pods, None, 1_000), (vec!["web", "ended"], None));
    pods.remove(2);
    pods[2].deleted_at = Some(at(1_030));
    assert_eq!(turn_at(&pods, None, 1_001), (vec![], Some(1_090)));
    assert_eq!(turn_at(&pods[..2], None, 1_002), (vec!["db"], None));
    assert_eq!(turn_at(&pods[..1], None, 1_003), (vec!["dns"], None));
}

#[test]
fn the_order_gives_way_to_a_stuck_pod_and_to_the_timeout() {
    let pods = [ranked("guarded", 0), ranked("dns", 2_000_000_000), ranked("db", 100)];
    assert_eq!(turn_at(&pods, None, 59), (vec!["guarded"], Some(60)));
    assert_eq!(turn_at(&pods, None, 60), (vec!["guarded", "db"], None));
    assert_eq!(turn_at(&pods[..2], None, 61), (vec!["guarded"], Some(120)));
    assert_eq!(turn_at(&pods[..2], None, 120), (vec!["guarded", "dns"], None));

    let slow = [PodFacts { deleted_at: Some(at(3_600)), ..ranked("slow", 0) }, ranked("db", 100)];
    assert_eq!(turn_at(&slow, Some(600), 299), (vec![], Some(300)));
    assert_eq!(turn_at(&slow, Some(600), 300), (vec!["db"], None));
}

#[test]
fn a_volume_holds_while_either_source_shows_it_unless_a_running_pod_keeps_it() {
    let volume = |name: &str| Some(Volume { name: name.into(), unique_name: Some("disk".into()) });
    let record = DrainRecord { volumes: [("default/data".into(), volume("pv"))].into(), ..Default::default() };
    let claims = [("other/alias".into(), Availability::Known(volume("pv-alias")))].into();
    let holds = |pods: &[PodFacts], by_name: Option<&[&str]>, in_status: &[&str]| {
        let by_name: Option<BTreeSet<Text>> = by_name.map(|names| names.iter().map(|&name| name.into()).collect());
        let in_status: Vec<Text> = in_status.iter().map(|&name| name.into()).collect();
        !attached(&record, pods, &claims, &Attachments { by_name: by_name.as_ref(), in_status: &in_status }).is_empty()
    };
    assert!(holds(&[], Some(&["pv"]), &[]) && holds(&[], Some(&[]), &["disk"]) && holds(&[], None, &[]));
    assert!(!holds(&[], Some(&["unrelated"]), &["another-disk"]));

    let user = |claim: &str, finished| [PodFacts { claims: vec![claim.into()], finished, ..managed("stays") }];
    assert!(!holds(&user("default/data", false), Some(&["pv"]), &["disk"]));
    assert!(!holds(&user("other/alias", false), Some(&["pv"]), &["disk"]));
    assert!(holds(&user("default/data", true), Some(&["pv"]), &["disk"]));
}
