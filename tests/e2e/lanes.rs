//! docs/ordering.md: zone by zone and side by side, for configuration as for versions.

use usher_tests::*;

const PAGE: &str = "ordering";
const PLAN: &str = "Roll configuration like an upgrade";

/// Fails unless these runs are one for each node, and each pool's went zone by zone.
pub fn assert_zone_by_zone(runs: &Runs, per_zone: usize) {
    let mut nodes = runs.sorted_nodes();
    nodes.dedup();
    assert_eq!((runs.len(), nodes.len()), (6 * per_zone, 6 * per_zone));
    for pool in ["db", "app"] {
        let [a, b, c] = ["a", "b", "c"].map(|zone| runs.filter(|run| run.node.starts_with(&format!("{pool}-{zone}"))));
        assert!(a.all_before(&b) && b.all_before(&c), "{pool} went out of order");
    }
}

fn zoned_cluster(per_zone: usize) -> Cluster {
    let cluster = Cluster::start();
    cluster.add_nodes(zoned_nodes(per_zone));
    cluster.usher();
    cluster
}

#[test]
fn pools_go_side_by_side_and_zone_by_zone_and_a_hold_stops_a_zone_and_those_after_it() {
    let cluster = zoned_cluster(2);
    cluster.script(Script::any().held());
    manual(PAGE, "lanes").replace("hold: []", "hold: [db/b]").follow(&cluster);
    manual("rerun", PLAN).follow(&cluster);
    assert_eq!(cluster.wait_upgrades("ssh-keys", 4).sorted_nodes(), ["app-a-1", "app-a-2", "db-a-1", "db-a-2"]);

    cluster.release_all();
    cluster.wait_message("ssh-keys", &["8/12 done", "zones", "db/b"]);
    cluster.assert_stays_at("ssh-keys", 8);
    assert_eq!(cluster.upgrades().filter(|run| run.node.starts_with("db")).sorted_nodes(), ["db-a-1", "db-a-2"]);

    manual(PAGE, "lanes").follow(&cluster);
    cluster.wait_complete("ssh-keys", "1.37");
    assert_zone_by_zone(&cluster.upgrades(), 2);
}

#[test]
fn a_changed_secret_rolls_through_the_lanes_with_the_same_progress() {
    let cluster = zoned_cluster(1);
    manual(PAGE, "lanes").follow(&cluster);
    manual("rerun", PLAN).follow(&cluster);
    cluster.wait_complete("ssh-keys", "1.37");

    cluster.script(Script::any().held());
    manual("rerun", PLAN).replace("first-key", "second-key").follow(&cluster);
    assert_eq!(cluster.wait_upgrades("ssh-keys", 8).running().sorted_nodes(), ["app-a-1", "db-a-1"]);
    cluster.finish("db-a-1");
    cluster.wait_message("ssh-keys", &["1/6 done", "db 1/3", "app 0/3"]);
    cluster.release_all();
    cluster.wait_complete("ssh-keys", "1.37");

    for key in ["first-key", "second-key"] {
        assert_zone_by_zone(
            &cluster.upgrades().filter(|run| run.secrets["ssh-keys/authorized_keys"].ends_with(key)),
            1,
        );
    }
}

#[test]
fn an_edit_to_the_job_rolls_with_roll_on_spec_and_without_it_the_status_says_how() {
    let cluster = zoned_cluster(1);
    manual(PAGE, "lanes").follow(&cluster);
    manual("rerun", PLAN).follow(&cluster);
    cluster.wait_complete("ssh-keys", "1.37");
    let hash = cluster.status("ssh-keys").hash().to_owned();
    let edit = |upgrade| cluster.patch("Plan", "ssh-keys", json!({"spec": {"upgrade": upgrade}}));

    edit(json!({"args": ["rolled"]}));
    cluster.wait_message("ssh-keys", &["not roll", "roll-on"]);
    cluster.assert_stays_at("ssh-keys", 6);

    manual("rerun", "Roll edits to the Job").follow(&cluster);
    cluster.wait_upgrades("ssh-keys", 12);
    cluster.wait_complete("ssh-keys", "1.37");
    edit(json!({"envs": [{"name": "MODE", "value": "strict"}]}));
    cluster.wait_upgrades("ssh-keys", 18);
    cluster.wait_complete("ssh-keys", "1.37");

    let rolled = cluster.upgrades().filter(|run| run.args == ["rolled"]);
    assert_zone_by_zone(&rolled.filter(|run| !run.env.contains_key("MODE")), 1);
    assert_zone_by_zone(&rolled.filter(|run| run.env.contains_key("MODE")), 1);
    assert!(cluster.upgrades().iter().all(|run| run.hash() == hash));
}
