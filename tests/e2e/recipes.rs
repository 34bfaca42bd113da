//! docs/recipes.md: each recipe does what its text says.

use usher_tests::*;

use crate::gate::install_kind;

const PAGE: &str = "recipes";
const KUBE: &str = "k3s or RKE2: servers, then agents";
const WEEKLY: &str = "Weekly OS patching with reboots";
const FLEET: &str = "A fleet of 1,000 nodes";

#[test]
fn servers_go_one_at_a_time_and_agents_follow_before_a_newer_version_begins() {
    for (image, build) in [("k3s-upgrade", "k3s1"), ("rke2-upgrade", "rke2r1")] {
        let scenario = format!(
            "
nodes:
  - {{name: server, count: 3, kubeletVersion: v1.33.4+{build}, labels: {{node-role.kubernetes.io/control-plane: 'true'}}}}
  - {{name: agent, count: 4, kubeletVersion: v1.33.4+{build}}}
events:
  - {{at: 4m, plan: kube-server, spec: {{version: v1.35.0+{build}}}}}
  - {{at: 4m, plan: kube-agent, spec: {{version: v1.35.0+{build}}}}}
expect: {{runs: 14, maxAtOnce: 2}}"
        );
        let recipe = manual(PAGE, KUBE).replace("k3s-upgrade", image).replace("+k3s1", &format!("+{build}"));
        let played = rehearse(&recipe, [], &scenario);
        let roles: String = played.starts().iter().map(|(node, _)| &node[..1]).collect();
        assert_eq!(roles, "sssaaaasssaaaa");
        assert_eq!(Vec::from_iter(played.waves().iter().map(|wave| wave.1)), [1, 1, 1, 2, 2].repeat(2));
    }
}

#[test]
fn the_next_node_of_a_home_lab_waits_until_longhorn_has_rebuilt() {
    let cluster = Cluster::with_nodes(2);
    install_kind(&cluster, "longhorn.io/v1beta2", "Volume", "longhorn-system");
    let volume = |name, state, robustness| {
        cluster.apply(json!({
            "apiVersion": "longhorn.io/v1beta2", "kind": "Volume",
            "metadata": {"name": name, "namespace": "longhorn-system"},
            "status": {"state": state, "robustness": robustness},
        }));
    };
    volume("old", "detached", "unknown");
    volume("db", "attached", "healthy");
    manual(PAGE, "A home lab with Longhorn").replace("delay: 1m", "delay: 1s").follow(&cluster);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").concurrency(2).drain(json!({})));
    cluster.wait_upgrades("os", 1);

    volume("db", "attached", "degraded");
    cluster.wait_message("os", &["Volume longhorn-system/db has status.robustness degraded"]);
    cluster.release_all();
    eventually("the node is uncordoned for the rebuild", || cluster.cordoned().is_empty());
    cluster.assert_stays_at("os", 1);
    volume("db", "detached", "faulted");
    cluster.wait_message("os", &["faulted: Volume longhorn-system/db"]);
    volume("db", "attached", "healthy");
    cluster.wait_complete("os", "v1");
}

#[test]
fn every_node_is_patched_and_rebooted_on_each_saturday() {
    let scenario = "
start: 2030-01-07T00:00:00Z
nodes: [{name: box, count: 2, labels: {kubernetes.io/os: linux}}]
jobs: [{takes: 5m, rebootDelay: 1m, reboots: 2m}]
until: 14d
expect: {runs: 4, maxAtOnce: 1}";
    let minutes = rehearse(&manual(PAGE, WEEKLY), [], scenario).waves();
    let (day, per_node) = (24 * 60, 5 + 1 + 2 + 3);
    assert_eq!(minutes, [5 * day, 5 * day + per_node, 12 * day, 12 * day + per_node].map(|minute| (minute, 1)));
}

#[test]
fn every_recipe_is_accepted() {
    let cluster = Cluster::start();
    cluster.usher();
    for recipe in [KUBE, WEEKLY, FLEET] {
        manual(PAGE, recipe).follow(&cluster);
    }
    cluster.wait_message("os", &["next firing at"]);
}

#[test]
fn a_fleet_ramps_up_zone_by_zone_within_its_budget_and_sits_out_the_freeze() {
    let zone =
        |name, count| format!("  - {{name: {name}, count: {count}, labels: {{topology.kubernetes.io/zone: {name}}}}}");
    let nodes = [zone("a", 334), zone("b", 333), zone("c", 333)].join("\n");
    let scenario = format!("start: 2030-12-19T22:00:00Z\nnodes:\n{nodes}\nexpect: {{runs: 1000, maxAtOnce: 50}}");
    let played = rehearse(&manual(PAGE, FLEET), [], &scenario);
    let thaw = 2 * 60 + 17 * 24 * 60;
    assert_eq!(played.waves()[..5], [(0, 1), (61, 9), (thaw, 50), (thaw + 1, 40), (thaw + 62, 50)]);
    assert!(played.starts().is_sorted_by_key(|(node, _)| &node[..1]));
}
