//! docs/sdk.md and docs/policies.md, followed step by step.

use std::fs;
use std::path::Path;

use usher_tests::*;

#[test]
fn the_tutorials_policy_passes_its_tests_and_governs_a_real_rollout() {
    let cluster = Cluster::start();
    let outside = tempfile::tempdir().unwrap();
    let folder = outside.path().join("racks");
    let block = |heading, language| manual("sdk", heading).blocks(language).concat();
    let run = |heading, folder: &Path| {
        let mut shell = cluster.command("sh");
        shell.args(["-ec", &block(heading, "sh")]).current_dir(folder).env("CARGO_NET_OFFLINE", "true");
        // The dependencies stay built from run to run.
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("new-policy");
        Output::of(shell.env("CARGO_TARGET_DIR", target).env("CARGO_PROFILE_DEV_DEBUG", "false"), "").succeeded()
    };

    run("Make a crate", outside.path());
    fs::write(folder.join("src/lib.rs"), block("Write the rule", "rust") + &block("Test the rule", "rust")).unwrap();
    fs::write(folder.join("policy.yaml"), block("Write the rule", "yaml")).unwrap();
    assert!(run("Test the rule", &folder).contains("1 passed"));
    fs::write(folder.join("scenarios/racks.yaml"), block("Rehearse a rollout", "yaml")).unwrap();
    assert!(run("Rehearse a rollout", &folder).contains("1 scenario passed"));

    cluster.add_nodes([("a1", "a"), ("b1", "b"), ("b2", "b")].map(|(name, rack)| node(name).label("rack", rack)));
    cluster.pod("nightly", "a1", json!({"metadata": {"labels": {"app": "backup"}}}));
    cluster.usher();
    run("Install it", &folder);
    cluster.apply(plan("os").concurrency(3).drain(json!({"force": true})));
    cluster.wait_message("os", &["2/3 done", "racks", "a backup is running"]);
    assert_eq!((cluster.cordoned(), cluster.pods_on("a1")), (vec!["a1".into()], vec!["nightly".into()]));
    assert_eq!(cluster.upgrades().most_at_once(), 1);

    cluster.kubectl(&["-n", "default", "delete", "pod", "nightly"]).succeeded();
    cluster.wait_complete("os", "v1");
}

#[test]
fn the_overviews_policy_holds_its_plans_and_the_one_in_shadow_does_not() {
    let cluster = Cluster::with_nodes(1);
    manual("policies", "A policy is a ConfigMap").follow(&cluster);
    manual("policies", "Shadow mode").follow(&cluster);
    cluster.usher();
    cluster.apply(plan("other"));
    cluster.wait_complete("other", "v1");
    cluster.apply(plan("k3s-server"));
    cluster.wait_message("k3s-server", &["calm", "5m"]);
    assert_eq!(cluster.upgrades().plan("k3s-server").len(), 1);
}
