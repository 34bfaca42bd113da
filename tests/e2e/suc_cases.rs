//! The situations of system-upgrade-controller's own end-to-end suite. docs/migration.md lists where usher answers otherwise.

use axum::extract::Path;
use http::{StatusCode, header};
use usher_tests::*;

/// Waits until a condition has this status and reason, and gives its message.
#[track_caller]
fn wait_condition(cluster: &Cluster, plan: &str, [kind, status, reason]: [&str; 3]) -> String {
    until(&format!("{kind} of {plan} is {status}, for {reason}"), || {
        let condition = cluster.status(plan).condition(kind).clone();
        let holds = condition["status"] == status && condition["reason"] == reason;
        holds.then(|| condition["message"].as_str().unwrap_or_default().to_owned())
    })
}

#[test]
fn versions_and_channels_resolve_or_fail_as_there() {
    let cluster = Cluster::start();
    let answer = async |Path((code, to)): Path<(u16, String)>| {
        (StatusCode::from_u16(code).unwrap(), [(header::LOCATION, format!("/local/{to}"))])
    };
    let listener = cluster.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let router = axum::Router::new().route("/{code}/{to}/channel", axum::routing::get(answer));
    cluster.spawn(async { axum::serve(listener, router).await.unwrap() });
    cluster.usher();

    let channel = |path: &str| json!({"version": null, "channel": format!("http://{address}/{path}/channel")});
    let cases = [
        (json!({"version": "test"}), "Version", "test"),
        (json!({"version": "v1.2.3+test"}), "Version", "v1.2.3-test"),
        (channel("302/test1"), "Channel", "test1"),
        // This differs: SUC takes any word for a version.
        (channel("302/test"), "Error", ""),
        (channel("302/v1.2.3+test"), "Channel", "v1.2.3-test"),
        (channel("404/test"), "Error", ""),
        (channel("503/test"), "Error", ""),
        (json!({"version": null}), "Error", ""),
    ];
    for (at, (spec, reason, version)) in cases.into_iter().enumerate() {
        let name = format!("case-{at}");
        cluster.apply(plan(&name).spec(spec));
        wait_condition(&cluster, &name, ["LatestResolved", if version.is_empty() { "False" } else { "True" }, reason]);
        assert_eq!(
            (cluster.status(&name).version(), cluster.status(&name).hash().is_empty()),
            (version, version.is_empty())
        );
    }

    assert!(cluster.try_apply(plan("no-upgrade").spec(json!({"upgrade": null}))).unwrap_err().contains("spec.upgrade"));

    // This differs: SUC resolves its version.
    cluster.apply(plan("no-image").image(""));
    assert!(wait_condition(&cluster, "no-image", ["Validated", "False", "Error"]).contains("spec.upgrade.image"));
}

#[test]
fn a_plan_that_fails_or_is_invalid_runs_once_it_is_mended() {
    let cluster = Cluster::with_nodes(1);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    let mend = |name: &str, spec: Value| {
        cluster.patch("Plan", name, json!({"spec": spec}));
        cluster.wait_complete(name, "v1");
    };
    cluster.script(Script::plan("script").fails(1, "").times(1));
    cluster.apply(plan("script"));
    wait_condition(&cluster, "script", ["Complete", "False", "JobFailed"]);
    mend("script", json!({"upgrade": {"args": ["mended"]}}));

    cluster.apply(plan("drain").drain(json!({"deleteLocalData": true, "deleteEmptydirData": true})));
    assert!(wait_condition(&cluster, "drain", ["Validated", "False", "Error"]).contains("deleteLocalData"));
    mend("drain", json!({"drain": {"deleteLocalData": null}}));

    cluster.apply(plan("delay").spec(json!({"postCompleteDelay": "-30s"})));
    assert!(wait_condition(&cluster, "delay", ["Validated", "False", "Error"]).contains("negative"));
    mend("delay", json!({"postCompleteDelay": "1s"}));

    let window = |days: &[&str]| {
        plan("window").spec(json!({"window": {"days": days, "startTime": "00:00:00", "endTime": "23:59:59"}}))
    };
    assert!(cluster.try_apply(window(&["never"])).unwrap_err().contains("spec.window.days"));
    cluster.apply(window(&["su", "mo", "tu", "we", "th", "fr", "sa"]));
    cluster.wait_complete("window", "v1");

    let secret = |value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "test"}, "stringData": {"config": value}});
    let labels = json!({"test.example/version": "$(LATEST_VERSION)", "test.example/hash": "$(LATEST_HASH)"});
    cluster.apply(secret("one"));
    cluster.apply(plan("labels").spec(
        json!({"secrets": [{"name": "test", "path": "/test", "ignoreUpdates": true}], "postCompleteLabels": labels}),
    ));
    cluster.wait_complete("labels", "v1");
    cluster.apply(secret("two"));

    cluster.script(Script::plan("deadline").held());
    cluster.apply(plan("deadline").spec(json!({"jobActiveDeadlineSecs": 5})));
    assert!(wait_condition(&cluster, "deadline", ["Complete", "False", "JobFailed"]).contains("deadline"));
    let labelled = ["version", "hash"].map(|key| cluster.node_label("n1", &format!("test.example/{key}")).unwrap());
    assert_eq!(
        (labelled, cluster.upgrades().plan("labels").len()),
        (["v1", cluster.status("labels").hash()].map(String::from), 1)
    );
}
