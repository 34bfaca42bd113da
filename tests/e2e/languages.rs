//! docs/sdk.md: a policy in C.

use usher_tests::*;

#[test]
fn the_policy_in_c_passes_its_scenario_and_governs_a_real_rollout() {
    let cluster = Cluster::start();
    cluster.add_nodes([("a1", "a"), ("a2", "a"), ("b1", "b")].map(|(name, rack)| node(name).label("rack", rack)));
    cluster.usher();
    let example = repository().join("examples/c/.");
    Output::of(cluster.command("cp").arg("-R").arg(example).arg("."), "").succeeded();
    manual("sdk", "Other languages").follow(&cluster);
    assert!(cluster.cli(&["policy", "install", "policy.wasm", "--set", "a=b"]).failed().contains("has no settings"));

    cluster.script(Script::any().held());
    cluster.apply(plan("os").concurrency(3));
    cluster.wait_message("os", &["racks-in-c", "another node of its rack"]);
    assert_eq!(cluster.wait_upgrades("os", 2).sorted_nodes()[1], "b1");
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().most_at_once(), 2);
}
