//! docs/history.md: production follows what has soaked on staging.

use usher::rollout::Event;
use usher_tests::*;

use crate::history::history;
use crate::monitoring::get;

const SOAK: u64 = 6;

fn serve(cluster: &Cluster, address: &str) -> (Controller, String) {
    let launch = cluster.controller().arg(&format!("--http-address={address}")).arg("--log-format=json");
    let controller = launch.env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    let address = |line: &str| Some(serde_json::from_str::<Value>(line).ok()?["address"].as_str()?.to_owned());
    let address = until("it listens", || controller.log().lines().find_map(address));
    (controller, address)
}

fn follow(production: &Cluster, address: &str) {
    let example = manual("history", "On production").replace("https://staging.example", &format!("http://{address}"));
    let spec = Objects::from(example.replace("72h", &format!("{SOAK}s")).blocks("yaml")[0]).0.remove(0)["spec"].take();
    production.apply(plan("os").spec(spec).spec(json!({"version": null})));
}

#[test]
fn a_version_reaches_production_only_after_its_soak_on_staging_and_one_that_failed_there_never_does() {
    let (staging, production) = (Cluster::with_nodes(2), Cluster::with_nodes(1));
    let (controller, address) = serve(&staging, &format!("127.0.0.1:{}", free_port()));
    let answers = |path: &str, parts: &[&str]| {
        eventually(&format!("{path} answers {parts:?}"), || {
            parts.iter().all(|part| get(&address, path).contains(part))
        });
    };
    production.controller().env("SYSTEM_UPGRADE_PLAN_POLLING_INTERVAL", "1s").start();
    follow(&production, &address);
    staging.script(Script::any().version("v1").held());
    staging.apply(plan("os"));
    staging.wait_upgrades("os", 1);
    answers("/channels/os", &["404", "usher.upgrade.cattle.io/publish=true"]);
    manual("history", "On staging").follow(&staging);
    answers("/channels/os", &["503", "v1 is not complete"]);
    production.wait_message("os", &["no version has soaked: v1 is not complete"]);
    assert!(production.status("os").condition("Stalled").is_null());
    assert!(!staging.cli(&["check", "--live"]).stdout.contains("has no effect"));
    staging.release_all();
    answers("/channels/os?soak=72h", &["503", "v1 is soaking until"]);
    ["sok=1s", "soak=3d", "soak=-1s", "soak="]
        .iter()
        .for_each(|query| answers(&format!("/channels/os?{query}"), &["400"]));
    production.wait_complete("os", "v1");

    // It fails on one node, which is then skipped, so that the Plan completes.
    staging.script(Script::any().node("n2").version("v2").fails(1, "bad"));
    staging.set_version("os", "v2");
    staging.wait_message("os", &["n2 failed"]);
    staging.cli(&["skip", "os", "n2"]).succeeded();
    staging.wait_complete("os", "v2");
    controller.kill();
    serve(&staging, &address);
    never("v2 is served", secs(SOAK + 2), || !get(&address, "/channels/os").contains("location: /versions/v1"));
    staging.set_version("os", "v3");
    production.wait_complete("os", "v3");
    for run in production.upgrades().iter() {
        let soak_began = staging.upgrades().version(run.version()).iter().filter_map(|run| run.ended).max().unwrap();
        assert!(run.started >= soak_began + secs(SOAK), "{run:?}");
    }

    // A late failure withdraws v3, and takes production nowhere. Going back does.
    staging.script(Script::any().node("late").version("v3").fails(1, "bad"));
    staging.add_nodes([node("late")]);
    answers("/channels/os", &["302", "location: /versions/v1"]);
    production.wait_message("os", &["v1, which is older than yours"]);
    assert_eq!(production.status("os").version(), "v3");
    staging.set_version("os", "v1");
    production.wait_complete("os", "v1");
    assert_eq!(production.upgrades().versions(), ["v1", "v3", "v1"]);
    assert_eq!(history(&production, &["os"])[0].event, Event::Created);
    assert_eq!(history(&production, &["os"]).iter().filter(|entry| entry.event == Event::Target).count(), 3);
}

#[test]
#[ignore = "needs SUC_BIN, the path of a system-upgrade-controller"]
fn the_real_controller_follows_a_published_plan() {
    let (staging, production) = (Cluster::with_nodes(1), Cluster::with_nodes(1));
    let (_, address) = serve(&staging, "127.0.0.1:0");
    staging.apply(plan("os").version("v1.31.2+k3s1").annotate("publish", "true"));
    production.controller().suc().env("SYSTEM_UPGRADE_PLAN_POLLING_INTERVAL", "1m").start();
    follow(&production, &address);
    assert_eq!(production.wait_upgrades("os", 1).versions(), ["v1.31.2-k3s1"]);
    assert!(production.upgrades()[0].started >= staging.upgrades()[0].ended.unwrap() + secs(SOAK));
}
