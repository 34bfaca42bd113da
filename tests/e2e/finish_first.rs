//! docs/ordering.md: no new version in mid-upgrade.

use usher_tests::*;

use crate::one_at_a_time::{k3s_cluster, k3s_pair};

const PAGE: &str = "ordering";

fn os(version: &str) -> String {
    manual(PAGE, "The example's Plan").replace("v1.0.1", version).blocks("yaml").concat()
}

fn refuse_edits(cluster: &Cluster) {
    manual(PAGE, "Refuse the edit").follow(cluster);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.apply_file("deploy/admission.yaml");
}

#[test]
fn an_edit_in_mid_rollout_waits_until_every_node_has_the_old_version_from_the_old_image() {
    let cluster = Cluster::with_nodes(3);
    let controller = cluster.usher();
    manual(PAGE, "The example's Plan").follow(&cluster);
    cluster.script(Script::any().held());
    manual(PAGE, "finish-first").follow(&cluster);
    cluster.finish(&cluster.wait_upgrades("os", 1)[0].node);
    cluster.wait_message("os", &["1/3 done"]);

    cluster.kubectl_apply(&os("v1.0.2").replace("example/os", "example/other")).succeeded();
    cluster.wait_message("os", &["finish-first", "v1.0.1", "v1.0.2"]);
    assert_eq!(cluster.status("os").version(), "v1.0.2");
    // The old spec is now in the ledger alone.
    controller.kill();
    cluster.usher();
    cluster.release_all();
    cluster.wait_complete("os", "v1.0.2");

    let upgrades = cluster.upgrades();
    let images: Vec<_> = upgrades.iter().map(|run| &run.image).collect();
    assert_eq!(images, [["example/os:v1.0.1"; 3], ["example/other:v1.0.2"; 3]].concat());
    for version in ["v1.0.1", "v1.0.2"] {
        assert_eq!(upgrades.version(version).sorted_nodes(), ["n1", "n2", "n3"]);
    }
}

#[test]
fn kubectl_apply_of_a_new_version_fails_with_one_sentence_until_the_rollout_has_ended() {
    let cluster = Cluster::with_nodes(3);
    refuse_edits(&cluster);
    cluster.script(Script::any().held());
    manual(PAGE, "The example's Plan").follow(&cluster);
    cluster.finish(&cluster.wait_upgrades("os", 1)[0].node);
    cluster.wait_message("os", &["1/3 done"]);
    cluster.wait_locked("os");

    let refusal = cluster.kubectl_apply(&os("v1.0.2")).failed();
    let (_, sentence) = refusal.split_once("denied request: ").expect("the admission policy refuses");
    assert_eq!(sentence.trim_end(), manual(PAGE, "Refuse the edit").quote());

    cluster.kubectl_apply(&os("v1.0.1").replace("concurrency: 1", "concurrency: 2")).succeeded();
    assert_eq!(cluster.wait_upgrades("os", 3).running().len(), 2);
    cluster.release_all();
    cluster.wait_complete("os", "v1.0.1");
    cluster.kubectl_apply(&os("v1.0.2")).succeeded();
    cluster.wait_complete("os", "v1.0.2");
    assert_eq!(cluster.upgrades().versions(), [["v1.0.1"; 3], ["v1.0.2"; 3]].concat());
}

#[test]
fn a_server_plan_stays_locked_until_its_agents_have_the_version_too() {
    let cluster = k3s_cluster();
    refuse_edits(&cluster);
    cluster.script(Script::plan("k3s-agent").held());
    k3s_pair().into_iter().for_each(|plan| cluster.apply(plan));
    cluster.wait_upgrades("k3s-agent", 2);
    assert!(cluster.status("k3s-server").is("Complete"));

    let next = k3s_pair().map(|plan| plan.replace("v1.34.1", "v1.34.2"));
    cluster.wait_locked("k3s-server");
    for plan in &next {
        let refusal = cluster.try_apply(&**plan).expect_err("the pair is locked");
        assert!(refusal.contains("v1.34.1"), "{refusal}");
    }

    cluster.release_all();
    eventually("the pair is unlocked", || {
        ["k3s-agent", "k3s-server"].iter().all(|plan| !cluster.status(plan).is("VersionLocked"))
    });
    // As from one file: the first edit must not lock the second out.
    cluster.apply(&*next[1]);
    cluster.wait_upgrades("k3s-server", 3);
    cluster.apply(&*next[0]);
    cluster.wait_complete("k3s-agent", "v1.34.2-k3s1");
    let round = [["k3s-server"; 2], ["k3s-agent"; 2]].concat();
    assert_eq!(cluster.upgrades().plans(), round.repeat(2));
}

#[test]
fn a_version_that_never_starts_or_that_fails_can_be_replaced_and_any_can_be_overridden() {
    let cluster = Cluster::with_nodes(2);
    refuse_edits(&cluster);
    cluster.script(Script::any().version("misspelt").image_is_missing());
    cluster.script(Script::any().version("broken").held().fails(1, "no such package"));
    cluster.script(Script::any().version("v1.0.1").held());

    cluster.apply(os("misspelt"));
    cluster.wait_message("os", &["example/os:misspelt"]);
    cluster.apply(os("broken"));
    let failing = cluster.wait_upgrades("os", 1)[0].node.clone();
    cluster.wait_locked("os");
    cluster.finish(&failing);
    cluster.wait_message("os", &["no such package"]);
    cluster.apply(os("v1.0.1"));
    cluster.wait_upgrades("os", 2);
    cluster.wait_locked("os");

    manual(PAGE, "Replace a broken version").follow(&cluster);
    eventually("the override is seen", || cluster.status("os").version() == "v1.0.2");
    cluster.release_all();
    cluster.wait_complete("os", "v1.0.2");
    assert_eq!(cluster.upgrades().versions(), ["broken", "v1.0.1", "v1.0.2", "v1.0.2"]);
    assert!(cluster.upgrades().iter().all(|run| !run.killed));
}
