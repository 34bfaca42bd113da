//! examples/racks: a site's own policy.

use usher_tests::*;

use crate::policies::built_module;

#[test]
fn one_node_of_a_rack_goes_at_a_time_and_a_batch_pod_finishes_on_its_cordoned_node() {
    let (folder, module) = (repository().join("examples/racks"), built_module("racks"));
    let cluster = Cluster::start();
    std::fs::write(cluster.scratch("policy.wasm"), module).unwrap();
    std::fs::copy(folder.join("policy.yaml"), cluster.scratch("policy.yaml")).unwrap();
    cluster.cli(&["policy", "test", "--module", "policy.wasm", folder.to_str().unwrap()]).succeeded();

    cluster.add_nodes([("a1", "a"), ("b1", "b"), ("b2", "b")].map(|(name, rack)| node(name).label("rack", rack)));
    cluster.pod("render", "a1", json!({"metadata": {"labels": {"workload": "batch"}}}));
    cluster.pod("web", "a1", json!({}));
    cluster.usher();
    cluster.cli(&["policy", "install", "policy.wasm"]).succeeded();
    cluster.script(Script::any().takes(secs(1)));
    cluster.apply(plan("os").concurrency(3).drain(json!({"force": true})));

    cluster.wait_message("os", &["2/3 done", "batch pod render has yet to finish"]);
    assert_eq!(
        (cluster.upgrades().sorted_nodes(), cluster.upgrades().most_at_once()),
        (vec!["b1".into(), "b2".into()], 1)
    );
    eventually("only a1 is cordoned", || cluster.cordoned() == ["a1"]);
    assert!(cluster.stops().is_empty(), "no pod is evicted");

    let finished = json!({"status": {"phase": "Succeeded"}});
    cluster.block_on(cluster.api.patch_status("/api/v1/namespaces/default/pods/render", &finished)).unwrap();
    cluster.wait_complete("os", "v1");
    assert!(!cluster.pods_on("a1").contains(&"web".to_owned()));
}
