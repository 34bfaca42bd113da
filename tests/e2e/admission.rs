//! deploy/admission.yaml by itself, with the lock set by the test.

use usher_tests::*;

const SENTENCE: &str = "v1.0.1+k3s1 is on 1 of 3 nodes; wait, or use the override annotation";

/// A cluster whose Plan `os` has this spec, is rolling out v1.0.1+k3s1, and is locked.
fn locked(spec: Value) -> Cluster {
    let cluster = Cluster::start();
    cluster.apply_file("deploy/crd.yaml");
    cluster.apply_file("deploy/admission.yaml");
    eventually("Plans are served", || cluster.try_apply(plan("os").spec(spec.clone())).is_ok());
    set_lock(&cluster, json!({"status": "True", "message": SENTENCE}));
    cluster.wait_locked("os");
    cluster
}

fn set_lock(cluster: &Cluster, mut lock: Value) {
    lock["type"] = "VersionLocked".into();
    let conditions = json!([{"type": "Validated", "status": "True", "message": "not this one"}, lock]);
    cluster.patch(
        "Plan",
        &format!("{NAMESPACE}/os/status"),
        json!({
            "status": {"latestVersion": "v1.0.1-k3s1", "conditions": conditions},
        }),
    );
}

/// The refusal of an edit, if there is one. The Plan stays as it was.
fn refusal(cluster: &Cluster, spec: Value, overriding: Option<&str>) -> Option<String> {
    let annotations = json!({"usher.upgrade.cattle.io/override": overriding});
    let edit = json!({"metadata": {"annotations": annotations}, "spec": spec});
    let path = format!("/apis/upgrade.cattle.io/v1/namespaces/{NAMESPACE}/plans/os?dryRun=All");
    cluster.block_on(cluster.api.patch(&path, &edit)).err().map(|error| format!("{error:#}"))
}

#[track_caller]
fn assert_verdicts(cluster: &Cluster, cases: &[(Value, Option<&str>, bool)]) {
    for (spec, overriding, passes) in cases {
        let refusal = refusal(cluster, spec.clone(), *overriding);
        assert_eq!(refusal.is_none(), *passes, "{spec} with the override {overriding:?}: {refusal:?}");
        assert!(refusal.as_ref().is_none_or(|refusal| refusal.contains(SENTENCE)), "{refusal:?}");
    }
}

#[test]
fn a_locked_plan_takes_every_edit_but_a_new_version_that_the_override_does_not_name() {
    let cluster = locked(json!({"version": "v1.0.1+k3s1"}));
    let to_channel = json!({"version": null, "channel": "http://127.0.0.1:1/stable"});
    assert_verdicts(
        &cluster,
        &[
            (json!({"concurrency": 3, "upgrade": {"image": "example/other"}}), None, true),
            (json!({"version": "v1.0.1-k3s1"}), None, true),
            (json!({"version": "v1.0.2+k3s1"}), None, false),
            (json!({"version": null}), None, false),
            (json!({"version": "v1.0.2+k3s1"}), Some("v1.0.1+k3s1"), false),
            (json!({"version": "v1.0.2+k3s1"}), Some(""), false),
            (json!({"version": "v1.0.2+k3s1"}), Some("v1.0.2+k3s1"), true),
            (json!({"version": "v1.0.2+k3s1"}), Some("v1.0.2-k3s1"), true),
            (json!({"version": "v1.0.2-k3s1"}), Some("v1.0.2+k3s1"), true),
            (to_channel.clone(), None, false),
            (to_channel.clone(), Some("v1.0.1+k3s1"), false),
            (to_channel, Some("v1.0.2+k3s1"), true),
        ],
    );

    // A manifest that was exported before the lock cannot lift it.
    let mut stale = plan("os").version("v1.0.2").0;
    stale["status"] = json!({"conditions": [{"type": "VersionLocked", "status": "False"}]});
    let printed = cluster.kubectl_apply(&stale.to_string()).failed();
    assert!(printed.trim_end().ends_with(SENTENCE), "{printed}");

    set_lock(&cluster, json!({"status": "True"}));
    let fallback = refusal(&cluster, json!({"version": "v2"}), None).expect("a lock holds without a message");
    assert!(fallback.contains("usher.upgrade.cattle.io/override"), "{fallback}");

    set_lock(&cluster, json!({"status": "False"}));
    assert_verdicts(&cluster, &[(json!({"version": "v2"}), None, true)]);
    set_lock(&cluster, json!({"status": "True", "message": SENTENCE}));
    cluster.delete("Plan", "os");
    cluster.apply(plan("os"));
    cluster.set_version("os", "v2");
}

#[test]
fn a_locked_plan_keeps_its_channel_but_may_be_pinned_to_the_version_that_it_gave() {
    let cluster = locked(json!({"version": null, "channel": "http://127.0.0.1:1/stable"}));
    assert_verdicts(
        &cluster,
        &[
            (json!({"cordon": true}), None, true),
            (json!({"channel": "http://127.0.0.1:1/latest"}), None, false),
            (json!({"channel": "http://127.0.0.1:1/latest"}), Some("v1.0.2"), true),
            (json!({"version": "v1.0.2"}), None, false),
            (json!({"version": "v1.0.1+k3s1", "channel": null}), None, true),
        ],
    );
}
