use jiff::SignedDuration;
use jiff::civil::time;
use k8s_openapi::api::core::v1::Secret;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

/// A Plan, and what system-upgrade-controller v0.20.1 made of it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vector {
    name: String,
    plan: Plan,
    secrets: Vec<Secret>,
    latest_version: String,
    latest_hash: String,
}

fn plan(mut spec: Value) -> Plan {
    spec.as_object_mut().unwrap().entry("upgrade").or_insert(json!({"image": "os"}));
    serde_json::from_value(json!({"spec": spec})).unwrap()
}

#[test]
fn every_hash_is_the_one_that_suc_gave() {
    let vectors: Vec<Vector> = serde_json::from_str(include_str!("../../tests/fixtures/hash-vectors.json")).unwrap();
    assert_eq!(vectors.len(), 30);
    for Vector { name, plan, secrets, latest_version, latest_hash } in vectors {
        let find = |wanted| secrets.iter().find(|secret| secret.metadata.name.as_deref() == Some(wanted)).unwrap();
        let hashes: Vec<_> = plan.spec.hashed_secrets().map(find).map(secret_hash).collect();
        let version = munge_version(&plan.spec.version);
        assert_eq!(version, latest_version, "{name}");
        assert_eq!(hash(&version, &hash_input(&plan), hashes.iter().map(String::as_str)), latest_hash, "{name}");
        assert_eq!(validate(&plan), Ok(()), "{name}");
    }
}

#[test]
fn a_secret_in_a_file_hashes_as_it_will_once_stored() {
    let hash = |value| secret_hash(&serde_json::from_value(value).unwrap());
    assert_eq!(
        hash(json!({"metadata": {"name": "s"}, "data": {"k": "b2xk"}, "stringData": {"k": "v"}})),
        hash(json!({"metadata": {"name": "s"}, "data": {"k": "dg=="}, "type": "Opaque"})),
    );
}

#[test]
fn empty_labels_in_a_file_add_nothing_to_the_hash() {
    let metadata = json!({"labels": {}, "annotations": {names::DIGEST: "metadata.labels"}});
    assert_eq!(hash_input(&serde_json::from_value(json!({"metadata": metadata})).unwrap()), "");
}

#[test]
fn a_digest_of_the_latest_version_does_not_wait_for_the_status() {
    let metadata = json!({"annotations": {names::DIGEST: "status.latestVersion"}});
    let plan = serde_json::from_value(json!({"metadata": metadata, "status": {"latestVersion": "v1"}})).unwrap();
    assert_eq!(hash("v2", &hash_input(&plan), []), hash("v2", "v2", []));
}

#[test]
fn a_divisor_enters_the_hash_in_its_shortest_spelling() {
    for (written, shortest) in [("1000m", "1"), ("0.001", "1m"), ("1024Ki", "1Mi"), ("1000000", "1M"), ("1e3", "1e3")] {
        let variable = json!({"name": "A", "valueFrom": {"resourceFieldRef": {"resource": "r", "divisor": written}}});
        let mut plan = plan(json!({"upgrade": {"image": "os", "envs": [variable]}}));
        plan.metadata.annotations = Some([(names::DIGEST.to_owned(), "spec.upgrade.envs".to_owned())].into());
        assert_eq!(
            hash_input(&plan),
            format!("map[name:A valueFrom:map[resourceFieldRef:map[divisor:{shortest} resource:r]]]")
        );
    }
}

#[test]
fn each_fault_is_reported_at_its_field() {
    let upgrade = |field: &str, value| json!({"upgrade": {"image": "os", field: value}});
    let volume = |name, source, to| upgrade("volumes", json!([{"name": name, "source": source, "destination": to}]));
    let window =
        |start, zone| json!({"window": {"days": ["mo"], "startTime": start, "endTime": "4am", "timeZone": zone}});
    for (spec, path) in [
        (json!({"upgrade": null}), "spec.upgrade"),
        (json!({"probe": {}}), "spec.probe"),
        (json!({"probe": {"file": "reboot-required"}}), "spec.probe.file"),
        (json!({"probe": {"file": "/host/run/reboot-required"}}), "spec.probe.file"),
        (json!({"probe": {"file": "/run/reboot-*"}}), "spec.probe.file"),
        (json!({"probe": {"file": "/run/x", "runsOn": "cluster"}}), "spec.probe.file"),
        (json!({"probe": {"file": "/run/x", "notNeededOn": [1]}}), "spec.probe.notNeededOn"),
        (json!({"probe": {"image": "os"}}), "spec.probe.notNeededOn"),
        (json!({"probe": {"command": ["true"], "notNeededOn": [1]}}), "spec.probe.image"),
        (json!({"probe": {"image": "os", "notNeededOn": [1, 0]}}), "spec.probe.notNeededOn[1]"),
        (json!({"probe": {"image": "os", "notNeededOn": [137]}}), "spec.probe.notNeededOn[0]"),
        (json!({"reboot": {"timeout": "30"}}), "spec.reboot.timeout"),
        (json!({"reboot": {"timeout": "0s"}}), "spec.reboot.timeout"),
        (json!({"after": {"image": ""}}), "spec.after.image"),
        (
            json!({"before": {"image": "os", "securityContext": {"privileged": true}}}),
            "spec.before.securityContext.privileged",
        ),
        (
            json!({"after": {"image": "os", "volumes": [{"name": "a", "source": "/a", "destination": "/a"}]}}),
            "spec.after.volumes",
        ),
        (json!({"prepare": {"image": ""}}), "spec.prepare.image"),
        (json!({"version": "v1/2"}), "spec.version"),
        (json!({"drain": {"deleteLocalData": true, "deleteEmptydirData": true}}), "spec.drain.deleteLocalData"),
        (json!({"drain": {"timeout": "900"}}), "spec.drain.timeout"),
        (json!({"drain": {"podSelector": {"matchLabels": {"a b": "c"}}}}), "spec.drain.podSelector.matchLabels"),
        (
            json!({"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}),
            "spec.nodeSelector.matchExpressions[0]",
        ),
        (json!({"postCompleteDelay": "-1s"}), "spec.postCompleteDelay"),
        (json!({"postCompleteDelay": "7d"}), "spec.postCompleteDelay"),
        (json!({"postCompleteLabels": {"a": "$(VERSION)"}}), "spec.postCompleteLabels"),
        (json!({"serviceAccountName": "Root"}), "spec.serviceAccountName"),
        (json!({"secrets": [{"name": "a", "path": "/host"}]}), "spec.secrets[0].path"),
        (json!({"secrets": [{"name": "a", "defaultMode": 755}]}), "spec.secrets[0].defaultMode"),
        (json!({"tolerations": [{"key": "a", "operator": "Exists", "value": "b"}]}), "spec.tolerations[0].value"),
        (json!({"tolerations": [{"effect": "NoSchedule"}]}), "spec.tolerations[0].operator"),
        (window("24:00", ""), "spec.window.startTime"),
        (window("", ""), "spec.window.startTime"),
        (window("1", "europe/berlin"), "spec.window.timeZone"),
        (upgrade("envs", json!([{"name": "A=B"}])), "spec.upgrade.envs[0].name"),
        (upgrade("envFrom", json!([{}])), "spec.upgrade.envFrom[0]"),
        (volume("host-root", "/", "/mnt"), "spec.upgrade.volumes[0].name"),
        (volume("etc", "/a/../etc", "/mnt"), "spec.upgrade.volumes[0].source"),
        (volume("etc", "/etc", "/host"), "spec.upgrade.volumes[0].destination"),
    ] {
        let found: Vec<_> = faults(&plan(spec.clone()).spec).into_iter().map(|fault| fault.path).collect();
        assert_eq!(found, [path], "{spec}");
    }
}

#[test]
fn a_plan_that_only_reboots_is_valid_and_each_step_has_its_defaults() {
    let written = json!({
        "upgrade": null, "reboot": {}, "probe": {"file": "/run/reboot-required"},
        "before": {"image": "ceph"}, "after": {"image": "ceph", "runsOn": "node"},
    });
    let spec = plan(written.clone()).spec;
    assert_eq!(faults(&spec), []);
    assert_eq!(json!(spec)["probe"], written["probe"]);
    assert_eq!(spec.reboot.as_ref().map(RebootSpec::timeout), Some(SignedDuration::from_mins(30)));
    let places = ["probe", "before", "reboot", "after"].map(|step| spec.runs_on(step));
    assert_eq!(places, [RunsOn::Node, RunsOn::Cluster, RunsOn::Node, RunsOn::Node]);
    assert_eq!(spec.needs_own_image(), Some("spec.probe.file"));
}

#[test]
fn only_a_listed_exit_code_means_that_a_node_is_not_needed() {
    let noes = |probe| {
        let probe = plan(json!({"probe": probe})).spec.probe.unwrap();
        Vec::from_iter((0..=255).filter(|code| probe.means_not_needed(*code)))
    };
    assert_eq!(noes(json!({"file": "/run/x"})), [i32::from(ProbeSpec::FILE_IS_ABSENT)]);
    assert_eq!(noes(json!({"image": "os", "notNeededOn": [1, 100]})), [1, 100]);
}

#[test]
fn labels_for_a_finished_node_are_filled_in_and_always_legal() {
    let spec =
        plan(json!({"postCompleteLabels": {"v": "$(LATEST_VERSION)", "both": "$(LATEST_VERSION)_$(LATEST_HASH)"}}))
            .spec;
    assert_eq!(json!(spec.post_complete_labels_for("v1", "abc")), json!({"v": "v1", "both": "v1_abc"}));
    assert!(names::is_label_value(&spec.post_complete_labels_for("v1.34.1-k3s1", &"a".repeat(56))["both"]));
}

#[test]
fn a_drain_timeout_is_text_or_nanoseconds_and_zero_is_none() {
    let timeout = |value| plan(json!({"drain": {"timeout": value}})).spec.drain.unwrap().timeout();
    assert_eq!(timeout(json!("2m")), Some(SignedDuration::from_secs(120)));
    assert_eq!(timeout(json!(120_000_000_000_i64)), Some(SignedDuration::from_secs(120)));
    assert_eq!([json!(0), json!("0s"), json!(null)].map(timeout), [None; 3]);
}

#[test]
fn durations_read_and_print_as_in_go() {
    for (written, printed) in [
        ("0", "0s"),
        ("90s", "1m30s"),
        ("168h", "168h0m0s"),
        ("+1.5h", "1h30m0s"),
        ("-.5s", "-500ms"),
        ("1.s1500us", "1.0015s"),
        ("1500ns", "1.5µs"),
        ("10ns", "10ns"),
        ("100s", "1m40s"),
        ("-9223372036854775808ns", "-2562047h47m16.854775808s"),
    ] {
        assert_eq!(format_duration(parse_duration(written).unwrap()), printed);
    }
    for bad in ["", "5", "s", "1d", "1 s", ".s", "1..s", "--1s", "2562048h", "99999999999999999999h"] {
        assert!(parse_duration(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_time_of_day_takes_the_forms_that_suc_takes() {
    for (text, hour, minute) in [("7", 7, 0), ("7:05", 7, 5), ("12am", 0, 0), ("12pm", 12, 0), ("09:30pm", 21, 30)] {
        assert_eq!(parse_time_of_day(text), Some(time(hour, minute, 0, 0)));
    }
    assert_eq!(parse_time_of_day("23:59:59"), Some(time(23, 59, 59, 0)));
    for bad in ["24", "7:5", "9:30pm", "13pm", "9PM", " 9", "+9", "9:60", "1:00:00:00"] {
        assert_eq!(parse_time_of_day(bad), None, "{bad}");
    }
}

#[test]
fn only_an_untagged_image_gets_the_version() {
    for (image, expected) in [
        ("rancher/k3s-upgrade", "rancher/k3s-upgrade:v1"),
        ("docker.io/library/alpine", "alpine:v1"),
        ("registry.example:5000/os", "registry.example:5000/os:v1"),
        ("registry.example:5000/os:v0", "registry.example:5000/os:v0"),
        ("os@sha256:abc", "os@sha256:abc"),
    ] {
        assert_eq!(with_tag(image, "v1"), expected);
    }
}

#[test]
fn a_selector_says_which_requirement_fails() {
    let selector = Selector::parse("a == 1, b in (2, 3), c notin (4), d!=5, e, !f").unwrap();
    assert_eq!(selector.to_string(), "a=1,b in (2,3),c!=4,d!=5,e,!f");
    let mismatch = |labels: Value| selector.mismatch(|key| labels[key].as_str());
    assert_eq!(mismatch(json!({"a": "1", "b": "3", "e": ""})), None);
    assert_eq!(mismatch(json!({"a": "1"})).unwrap(), "it has no label b, and the selector asks for b in (2,3)");
    let both = json!({"a": "1", "b": "2", "e": "", "f": "x"});
    assert_eq!(mismatch(both).unwrap(), "it has the label f=x, and the selector asks for !f");
    for bad in ["a,", "a in (b", "a is (b)", "a b", "=b", "a=b c"] {
        assert!(Selector::parse(bad).is_err(), "{bad}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

    #[test]
    fn a_printed_duration_reads_back(nanoseconds: i64, shift in 0..64_u32) {
        let duration = SignedDuration::from_nanos(nanoseconds >> shift);
        prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }

    #[test]
    fn any_text_is_a_duration_that_survives_printing_or_an_error(text in "[-+]?([0-9.]{0,22}(h|m|s|ms|µs|ns|é| )?){0,4}") {
        if let Ok(duration) = parse_duration(&text) {
            prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        }
    }

    #[test]
    fn any_text_is_a_selector_that_survives_printing_or_an_error(text in "(a|b/c|é| in | notin |[=!(), ]){0,9}") {
        if let Ok(selector) = Selector::parse(&text) {
            prop_assert_eq!(Selector::parse(&selector.to_string()), Ok(selector));
        }
    }

    #[test]
    fn any_text_is_a_time_of_day_that_survives_printing_or_an_error(text in "([0-9]{1,3}|[:.,é]|am|pm){0,6}") {
        if let Some(time) = parse_time_of_day(&text) {
            prop_assert_eq!(parse_time_of_day(&time.to_string()), Some(time));
        }
    }

    #[test]
    fn any_text_becomes_a_label_value_of_its_own(text in "[a-zA-Z0-9._/é -]{0,80}") {
        let safe = names::label_safe(&text);
        prop_assert!(names::is_label_value(&safe));
        prop_assert_eq!(safe == text, names::is_label_value(&text));
        prop_assert_ne!(names::label_safe(&format!("{text}x")), safe);
    }
}
