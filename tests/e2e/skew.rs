//! docs/risk.md: only versions that Kubernetes supports reach a node.

use usher_tests::*;

fn versions() -> Section {
    manual("risk", "skew")
}

#[test]
fn a_skipped_minor_version_and_a_downgrade_are_held_and_the_next_minor_version_goes_servers_first() {
    let cluster = Cluster::start();
    let kubelet = json!({"status": {"nodeInfo": {"kubeletVersion": "v1.33.4+k3s1"}}});
    cluster.add_nodes([node("agent"), node("server").control_plane()].map(|node| node.with(kubelet.clone())));
    versions().follow(&cluster);
    cluster.usher();
    let all = plan("k3s-all")
        .image("rancher/k3s-upgrade")
        .concurrency(2)
        .spec(json!({"tolerations": [{"operator": "Exists"}]}));
    for (version, why) in [("v1.35.0+k3s1", "skips a minor version"), ("v1.32.9+k3s1", "is a downgrade")] {
        cluster.apply(all.clone().version(version));
        cluster.wait_message("k3s-all", &["versions", &format!("v1.33.4+k3s1 to {version} {why}")]);
        cluster.assert_stays_at("k3s-all", 0);
    }
    cluster.apply(all.version("v1.34.1+k3s1"));
    cluster.wait_complete("k3s-all", "v1.34.1-k3s1");
    assert!(cluster.upgrades().on("server").all_before(&cluster.upgrades().on("agent")));
}

#[test]
fn agents_that_are_ordered_before_their_servers_are_reported_as_a_deadlock() {
    let scenario = "
nodes:
  - {name: s1, kubeletVersion: v1.33.4+k3s1, labels: {role: server, node-role.kubernetes.io/control-plane: 'true'}}
  - {name: a1, kubeletVersion: v1.33.4+k3s1, labels: {role: agent}}
expect: {outcome: stuck, runs: 0, waits: [is ahead of the control plane]}";
    let for_role = |role| plan(&format!("k3s-{role}")).select("role", role).version("v1.34.1+k3s1").into();
    let order = policy("order", "{stock: sequence, config: {order: [k3s-agent, k3s-server]}}");
    let played = rehearse(&versions(), [for_role("server"), for_role("agent"), order.into()], scenario);
    assert!(played.0["plans"][0]["message"].as_str().unwrap().contains("deadlock"), "{}", played.0["plans"]);
}
