use std::collections::BTreeSet;

use jiff::SignedDuration;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::facts::{NodeFacts, Step, Taint, Target};
use crate::plan::{Plan, PlanSpec, names};

fn stamp(plan: &str, node: &str, step: Step) -> Stamp {
    let target = Target { version: "v2".into(), hash: "ab".repeat(28).into(), ..Default::default() };
    let (plan, node) = (plan.into(), node.into());
    Stamp { plan, node, slot: "s1".into(), attempt: 1, step, target, job_digest: "r".into(), reboots: false }
}

fn order(plan: Value, step: Step) -> Order {
    let plan = Arc::new(PlanFacts::new(&serde_json::from_value::<Plan>(plan).unwrap()));
    assert_eq!(plan.invalid, None);
    Order {
        stamp: stamp("os", "web.example.org", step),
        hostname: "web".into(),
        address: "192.0.2.1".into(),
        placement: Placement::Node,
        windows: false,
        lacks_shell: false,
        spec: plan.spec.clone(),
        plan: Some(plan),
    }
}

fn settings() -> Settings {
    Settings::new("usher", "system-upgrade")
}

fn pod_of(order: &Order) -> Value {
    json!(build(&settings(), order))["spec"]["template"]["spec"].take()
}

fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().into_iter().flatten().map(|item| item[field].as_str().unwrap()).collect()
}

fn spec(value: Value) -> PlanSpec {
    serde_json::from_value(value).unwrap()
}

#[test]
fn a_job_starts_suspended_with_no_ttl_no_owner_and_its_stamp() {
    let order = order(json!({"spec": {"upgrade": {"image": "os"}}}), Step::Upgrade);
    let job = build(&settings(), &order);
    let spec = job.spec.unwrap();
    assert_eq!((spec.suspend, spec.parallelism, spec.ttl_seconds_after_finished), (Some(true), Some(1), None));
    assert_eq!(job.metadata.owner_references, None);
    for metadata in [job.metadata, spec.template.metadata.unwrap()] {
        assert_eq!(serde_json::from_str::<Stamp>(&metadata.annotations.unwrap()[names::SLOT]).unwrap(), order.stamp);
    }
}

#[test]
fn prepare_is_an_init_container_unless_the_plan_cordons() {
    let containers = |cordon, step| {
        let plan = json!({"spec": {"cordon": cordon, "prepare": {"image": "p"}, "upgrade": {"image": "u:v1"}}});
        let pod = pod_of(&order(plan, step));
        [&pod["initContainers"], &pod["containers"]].map(|list| column(list, "name").join(","))
    };
    assert_eq!(containers(false, Step::Upgrade), ["prepare,wait", "upgrade"]);
    assert_eq!(containers(true, Step::Prepare), ["", "prepare"]);
    assert_eq!(containers(true, Step::Upgrade), ["wait", "upgrade"]);
}

#[test]
fn the_image_is_pulled_before_the_drain_and_not_again_after_it() {
    let settings = Settings { image_pull_policy: "Always".into(), ..settings() };
    let order = order(json!({"spec": {"upgrade": {"image": "u:v1"}}}), Step::Upgrade);
    let pulls = |order: &Order| {
        let pod = json!(build(&settings, order))["spec"]["template"]["spec"].take();
        [&pod["initContainers"], &pod["containers"]].map(|list| column(list, "imagePullPolicy").join(","))
    };
    assert_eq!(pulls(&order), ["Always", "IfNotPresent"]);
    assert_eq!(pulls(&Order { lacks_shell: true, ..order.clone() }), ["", "IfNotPresent"]);
    assert_eq!(pulls(&Order { windows: true, ..order }), ["", "Always"], "no earlier pod has pulled it");
}

#[test]
fn only_the_upgrade_job_has_the_hash_and_a_plan_overwrites_no_label() {
    let labels =
        json!({"team": "a", "job-name": "x", names::NODE_LABEL: "other", "plan.upgrade.cattle.io/os": "forged"});
    let plan = json!({"metadata": {"labels": labels}, "spec": {"cordon": true, "upgrade": {"image": "u"}}});
    let labels = |step| build(&settings(), &order(plan.clone(), step)).metadata.labels.unwrap();
    let mut expected = json!({
        "team": "a",
        names::CONTROLLER_LABEL: "usher",
        names::EXCLUSIVE_LABEL: "false",
        names::NODE_LABEL: "web.example.org",
        names::VERSION_LABEL: "v2",
    });
    let mut of_step = expected.clone();
    (of_step[names::STEP_PLAN_LABEL], of_step[names::STEP_LABEL]) = ("os".into(), "prepare".into());
    assert_eq!(json!(labels(Step::Prepare)), of_step);
    expected[names::PLAN_LABEL] = "os".into();
    expected["plan.upgrade.cattle.io/os"] = "ab".repeat(28).into();
    assert_eq!(json!(labels(Step::Upgrade)), expected);
}

#[test]
fn any_secret_gets_a_legal_volume_of_its_own_and_prepare_gets_its_volumes() {
    let long = "x".repeat(253);
    let secrets = [("a", ""), ("a", "again"), ("a.b", "/b"), ("a-b", "../c"), (&long, "/d")];
    let plan = json!({"spec": {
        "secrets": secrets.map(|(name, path)| json!({"name": name, "path": path})),
        "prepare": {"image": "p", "volumes": [{"name": "etc", "source": "/etc", "destination": "/mnt"}]},
        "upgrade": {"image": "u"},
    }});
    let pod = pod_of(&order(plan, Step::Upgrade));
    let volumes = column(&pod["volumes"], "name");
    assert!(volumes.iter().all(|name| names::is_dns_label(name)), "{volumes:?}");
    assert_eq!(volumes.iter().collect::<BTreeSet<_>>().len(), 8);
    let mounts = &pod["initContainers"][0]["volumeMounts"];
    assert_eq!(column(mounts, "name"), volumes);
    let root = "/run/system-upgrade";
    let paths =
        [&format!("{root}/secrets/a"), &format!("{root}/secrets/again"), "/b", &format!("{root}/c"), "/d", "/mnt"];
    assert_eq!(column(mounts, "mountPath")[2..], paths);
}

#[test]
fn a_windows_node_gets_host_process_containers() {
    let plan = json!({"spec": {"prepare": {"image": "p"}, "upgrade": {"image": "u"}}});
    let pod = pod_of(&Order { windows: true, ..order(plan, Step::Upgrade) });
    let expected = json!({"windowsOptions": {"hostProcess": true, "runAsUserName": "NT AUTHORITY\\SYSTEM"}});
    assert_eq!(pod["initContainers"][0]["securityContext"], expected);
    assert_eq!(pod["containers"][0]["securityContext"], expected);
}

#[test]
fn a_plans_security_context_replaces_the_default_unless_that_is_forbidden() {
    let order = order(json!({"spec": {"upgrade": {"image": "u", "securityContext": {"runAsUser": 7}}}}), Step::Upgrade);
    let context = |allowed: &str| {
        let lookup = |name: &str| (name == "ALLOW_USER_DEFINED_SECURITY_CONTEXT").then(|| allowed.to_owned());
        let job = build(&settings().with_variables(lookup).unwrap(), &order);
        json!(job)["spec"]["template"]["spec"]["containers"][0]["securityContext"].take()
    };
    assert_eq!(context(""), json!({"runAsUser": 7}));
    assert_eq!(context("False"), json!({"privileged": true, "capabilities": {"add": ["CAP_SYS_BOOT"]}}));
}

#[test]
fn the_deadline_is_the_plans_or_the_default_and_never_above_the_maximum() {
    for (asked, maximum, expected) in [
        (None, 0, Some(600)),
        (Some(-1), 0, Some(600)),
        (Some(0), 0, None),
        (Some(30), 100, Some(30)),
        (Some(0), 100, Some(100)),
        (None, 100, Some(100)),
        (Some(i64::MAX), 0, Some(2_147_483_647)),
    ] {
        let settings = Settings { active_deadline_seconds_max: maximum, ..settings() };
        let deadline = settings.deadline(&spec(json!({"jobActiveDeadlineSecs": asked})));
        assert_eq!(deadline, expected.map(SignedDuration::from_secs), "{asked:?} under {maximum}");
    }
}

#[test]
fn a_bad_variable_is_named_with_what_it_takes() {
    let lookup = |name: &str| (name == "SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT").then(|| "-1".to_owned());
    assert_eq!(
        settings().with_variables(lookup).unwrap_err().to_string(),
        r#"SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT is "-1"; set it to a whole number, 0 or more, or unset it"#
    );
}

#[test]
fn a_taint_is_an_obstacle_only_if_the_scheduler_would_mind_it() {
    let found = |key: &str, value: &str, effect: &str, tolerations: Value| {
        let taints = vec![Taint { key: key.into(), value: value.into(), effect: effect.into(), added: None }];
        let node = NodeFacts { taints, ..Default::default() };
        obstacle(&spec(json!({"tolerations": tolerations})), &node, |_| true).map(|found| found.to_string())
    };
    assert_eq!(
        found("CriticalAddonsOnly", "true", "NoExecute", json!([])).unwrap(),
        "the Plan does not tolerate the taint CriticalAddonsOnly=true:NoExecute; add it to spec.tolerations"
    );
    assert_eq!(found("a", "b", "PreferNoSchedule", json!([])), None);
    assert_eq!(found("node.kubernetes.io/unschedulable", "", "NoSchedule", json!([])), None);
    assert_eq!(found("node.kubernetes.io/not-ready", "", "NoExecute", json!([])), None);
    assert!(
        found("node.kubernetes.io/not-ready", "", "NoSchedule", json!([])).unwrap().ends_with("bring the node back")
    );
    assert_eq!(found("a", "b", "NoExecute", json!([{"operator": "Exists"}])), None);
    assert_eq!(found("a", "b", "NoExecute", json!([{"key": "a", "value": "b"}])), None);
    assert!(found("a", "b", "NoExecute", json!([{"key": "a"}])).is_some());
    assert!(found("a", "b", "NoExecute", json!([{"operator": "Exists", "effect": "NoSchedule"}])).is_some());
}

#[test]
fn a_missing_secret_is_an_obstacle_unless_it_is_optional() {
    let found =
        |value| obstacle(&spec(value), &NodeFacts::default(), |name| name == "there").map(|found| found.to_string());
    let from = |name, optional| json!({"prepare": {"envFrom": [{"secretRef": {"name": name, "optional": optional}}]}});
    assert_eq!(
        found(from("gone", false)).unwrap(),
        "Secret gone is missing; create it, or take it out of spec.prepare.envFrom"
    );
    assert_eq!(found(from("gone", true)), None);
    assert_eq!(found(from("there", false)), None);
    let key =
        json!({"upgrade": {"envs": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "gone", "key": "k"}}}]}});
    assert!(found(key).unwrap().ends_with("spec.upgrade.envs"));
    assert_eq!(found(json!({"secrets": [{"name": "gone", "ignoreUpdates": true}]})), None);
}

#[test]
fn a_version_that_was_never_filled_in_runs_nowhere() {
    let found = obstacle(&spec(json!({"version": "${OS_VERSION}"})), &NodeFacts::default(), |_| true);
    assert_eq!(found.unwrap().to_string(), r#"spec.version is the placeholder "${OS_VERSION}"; fill it in"#);
}

#[test]
fn names_differ_by_node_slot_step_and_attempt() {
    let first = stamp("os", "10.0.0.1", Step::Upgrade);
    assert!(name(&first).starts_with("apply-os-on-10-with-abab"));
    let stamps = [
        Stamp { node: "10.0.0.2".into(), ..first.clone() },
        Stamp { slot: "s2".into(), ..first.clone() },
        Stamp { step: Step::Prepare, ..first.clone() },
        Stamp { attempt: 2, ..first.clone() },
        first,
    ];
    assert_eq!(stamps.iter().map(name).collect::<BTreeSet<_>>().len(), 5);
}

const SUBDOMAIN: &str = "[a-z0-9]([a-z0-9-]{0,50}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,50}[a-z0-9])?){0,3}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_plan_node_and_version_give_a_legal_name_and_labels(plan in SUBDOMAIN, node in SUBDOMAIN, version in ".{1,90}") {
        let mut order = order(json!({"spec": {"upgrade": {"image": "u:v1"}}}), Step::Upgrade);
        order.stamp = stamp(&plan, &node, Step::Upgrade);
        order.stamp.target.version = version.into();
        let metadata = build(&settings(), &order).metadata;
        let name = metadata.name.unwrap();
        prop_assert!(names::is_dns_subdomain(&name) && names::is_label_value(&name), "{name}");
        for (key, value) in metadata.labels.unwrap() {
            prop_assert!(names::is_label_key(&key) && names::is_label_value(&value), "{key}={value}");
        }
    }
}

#[test]
fn a_job_that_argo_cd_would_take_for_its_own_is_kept_from_pruning() {
    let sync_options = |labels: Value| {
        let plan = json!({"metadata": {"labels": labels}, "spec": {"upgrade": {"image": "os"}}});
        let annotations = build(&settings(), &order(plan, Step::Upgrade)).metadata.annotations;
        annotations.unwrap().remove("argocd.argoproj.io/sync-options")
    };
    assert_eq!(sync_options(json!({"app.kubernetes.io/instance": "plans"})).as_deref(), Some("Prune=false"));
    assert_eq!(sync_options(json!({"team": "ops"})), None);
}
