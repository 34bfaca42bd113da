//! docs/rerun.md: running the same version again.

use usher_tests::*;

const PAGE: &str = "rerun";

/// Waits until the Plan has run `count` times in all and is complete, and sees that it stays so.
fn settles_at(cluster: &Cluster, plan: &str, count: usize) {
    cluster.wait_upgrades(plan, count);
    cluster.wait_complete(plan, "24.04");
    cluster.assert_stays_at(plan, count);
}

#[test]
fn a_new_token_or_a_removed_label_gives_exactly_one_more_run_while_the_last_job_still_exists() {
    let cluster = Cluster::with_nodes(2);
    let controller = cluster.usher();
    manual(PAGE, "The Plan").follow(&cluster);
    cluster.wait_complete("packages", "24.04");
    cluster.wait_message("packages", &["2/2 done", "rerun"]);
    let hash = cluster.status("packages").hash().to_owned();
    assert_eq!(cluster.jobs("packages").len(), 2);

    cluster.script(Script::any().held());
    manual(PAGE, "On every node").follow(&cluster);
    cluster.wait_upgrades("packages", 4);
    cluster.wait_message("packages", &["0/2 done"]);
    assert!(!cluster.status("packages").is("Complete"));
    cluster.release_all();
    settles_at(&cluster, "packages", 4);

    // The same token, a restart and no token at all run nothing.
    manual(PAGE, "On every node").follow(&cluster);
    controller.kill();
    cluster.usher();
    cluster.annotate("Plan", "packages", "run", None);
    manual(PAGE, "On one node").follow(&cluster);
    settles_at(&cluster, "packages", 5);

    assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n1", "n2", "n2", "n2"]);
    assert!(cluster.upgrades().iter().all(|run| run.hash() == hash));
    assert_eq!(cluster.status("packages").hash(), hash);
    assert_eq!(cluster.node_hash("n2", "packages"), Some(hash));
}

#[test]
fn a_plan_that_is_created_again_runs_again_only_if_its_token_has_its_uid() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    let sections = [manual(PAGE, "The Plan"), manual(PAGE, "Each time the Plan is created")];
    for round in 1..=2 {
        sections.iter().for_each(|section| section.follow(&cluster));
        cluster.wait_complete("packages", "24.04");
        settles_at(&cluster, "trim-disks", 2 * round);
        cluster.delete("Plan", "packages");
        cluster.delete("Plan", "trim-disks");
    }
    assert_eq!(cluster.upgrades().plan("packages").sorted_nodes(), ["n1", "n2"]);
    assert_eq!(cluster.upgrades().plan("trim-disks").sorted_nodes(), ["n1", "n1", "n2", "n2"]);
}

#[test]
fn a_rerun_obeys_every_policy() {
    let cluster = Cluster::with_nodes(3);
    manual("ordering", "one-at-a-time").follow(&cluster);
    cluster.usher();
    manual(PAGE, "The Plan").follow(&cluster);
    cluster.wait_complete("packages", "24.04");
    cluster.script(Script::plan("os").held());
    cluster.apply(plan("os").concurrency(3));
    cluster.wait_upgrades("os", 3);

    manual(PAGE, "On every node").follow(&cluster);
    cluster.wait_message("packages", &["take-turns", "os"]);
    cluster.assert_stays_at("packages", 3);
    cluster.release_all();
    settles_at(&cluster, "packages", 6);

    let again = Runs(cluster.upgrades().plan("packages")[3..].to_vec());
    assert!(cluster.upgrades().plan("os").all_before(&again));
    assert!(again.most_at_once() <= 2);
}
