//! docs/ordering.md: never two Plans at once.

use usher_tests::*;

const PAGE: &str = "ordering";

const K3S_AGENT: &str = "\
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: k3s-agent, namespace: system-upgrade}
spec:
  version: v1.34.1+k3s1
  concurrency: 2
  nodeSelector:
    matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]
  serviceAccountName: system-upgrade
  prepare: {image: rancher/k3s-upgrade, args: [prepare, k3s-server]}
  drain: {force: true}
  upgrade: {image: rancher/k3s-upgrade}
";

const K3S_SERVER: &str = "\
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {name: k3s-server, namespace: system-upgrade}
spec:
  version: v1.34.1+k3s1
  concurrency: 1
  nodeSelector:
    matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
  serviceAccountName: system-upgrade
  cordon: true
  upgrade: {image: rancher/k3s-upgrade}
";

/// The usual k3s agent Plan and server Plan.
pub fn k3s_pair() -> [String; 2] {
    [K3S_AGENT.into(), K3S_SERVER.into()]
}

/// `quorum` is waived, or each server would take 90 s.
pub fn k3s_cluster() -> Cluster {
    let cluster = Cluster::start();
    cluster.apply(policy("hurry", "{stock: standard, config: {waive: [quorum]}}"));
    cluster.add_nodes([
        node("server-1").control_plane(),
        node("server-2").control_plane(),
        node("agent-1"),
        node("agent-2"),
    ]);
    cluster
}

#[test]
fn three_plans_applied_together_run_strictly_in_turn_and_a_late_node_gets_the_same_order() {
    let names = ["firmware", "kernel", "packages"];
    let cluster = Cluster::with_nodes(3);
    manual(PAGE, "one-at-a-time").follow(&cluster);
    cluster.usher();
    cluster.script(Script::any().held());
    for name in names {
        cluster.apply(plan(name).concurrency(2));
    }

    cluster.wait_upgrades("firmware", 2);
    for waiting in ["kernel", "packages"] {
        cluster.wait_message(waiting, &[&manual(PAGE, "one-at-a-time").quote()]);
    }
    cluster.release_all();
    cluster.wait_complete("packages", "v1");
    let [firmware, kernel, packages] = names.map(|name| cluster.upgrades().plan(name));
    assert!(firmware.all_before(&kernel) && kernel.all_before(&packages));
    assert_eq!(cluster.upgrades().len(), 9);

    cluster.add_nodes([node("late")]);
    cluster.wait_upgrades("packages", 4);
    let late = cluster.upgrades().on("late");
    assert_eq!(late.plans(), names);
    assert_eq!(late.most_at_once(), 1);
}

#[test]
fn the_k3s_pair_goes_servers_first_though_the_agents_are_created_and_edited_first() {
    let cluster = k3s_cluster();
    manual(PAGE, "one-at-a-time").follow(&cluster);
    cluster.usher();

    for version in ["v1.34.1+k3s1", "v1.34.2+k3s1"] {
        let [agent, server] = k3s_pair().map(|plan| plan.replace("v1.34.1+k3s1", version));
        let version = version.replace('+', "-");
        cluster.apply(agent);
        cluster.wait_message("k3s-agent", &["0/2 done", "k3s-server"]);
        never("an agent starts ahead of the servers", secs(2), || !cluster.runs().version(&version).is_empty());

        cluster.apply(server);
        cluster.wait_complete("k3s-agent", &version);
        let runs = cluster.runs().version(&version);
        assert!(runs.plan("k3s-server").all_before(&runs.plan("k3s-agent")));
        assert_eq!(runs.container("upgrade").sorted_nodes(), ["agent-1", "agent-2", "server-1", "server-2"]);
    }
}

#[test]
fn a_sequence_names_a_missing_plan_and_runs_in_its_order_whatever_came_first() {
    let cluster = k3s_cluster();
    manual(PAGE, "sequence").follow(&cluster);
    cluster.usher();
    k3s_pair().into_iter().for_each(|plan| cluster.apply(plan));
    cluster.wait_message("k3s-server", &["os-first", "os", "not exist"]);
    cluster.assert_stays_at("k3s-server", 0);

    cluster.apply(plan("os").concurrency(4));
    cluster.wait_complete("k3s-agent", "v1.34.1-k3s1");
    let [os, servers, agents] = ["os", "k3s-server", "k3s-agent"].map(|name| cluster.upgrades().plan(name));
    assert!(os.all_before(&servers) && servers.all_before(&agents));
    assert_eq!([os.len(), servers.len(), agents.len()], [4, 2, 2]);
}

#[test]
fn with_node_scope_plans_overlap_but_never_on_one_node() {
    let cluster = Cluster::with_nodes(2);
    cluster.apply(policy("take-turns", "{stock: one-at-a-time, config: {scope: node}}"));
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("firmware"));
    cluster.apply(plan("os").concurrency(2));

    let first = cluster.wait_upgrades("firmware", 1);
    cluster.finish(&first[0].node);
    cluster.wait_upgrades("firmware", 2);
    cluster.wait_upgrades("os", 1);
    cluster.release_all();
    cluster.wait_complete("firmware", "v1");
    cluster.wait_complete("os", "v1");

    assert_eq!(cluster.upgrades().most_at_once(), 2);
    for node in ["n1", "n2"] {
        let runs = cluster.upgrades().on(node);
        assert_eq!((runs.len(), runs.most_at_once()), (2, 1));
    }
}

#[test]
fn a_failed_rollout_keeps_the_turn_and_the_waiting_plan_says_how_to_free_it() {
    let cluster = Cluster::with_nodes(1);
    manual(PAGE, "one-at-a-time").follow(&cluster);
    cluster.controller().env("SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT", "0").start();
    cluster.script(Script::plan("firmware").fails(1, "flash write error"));
    cluster.apply(plan("firmware"));
    cluster.apply(plan("os"));

    cluster.wait_message("firmware", &["n1", "flash write error"]);
    cluster.wait_message("os", &["take-turns", "firmware", "skip"]);
    cluster.assert_stays_at("os", 0);

    cluster.annotate("Node", "n1", "skip", "firmware");
    cluster.wait_complete("os", "v1");
    assert_eq!(cluster.upgrades().plans(), ["firmware", "os"]);
}

#[test]
fn policies_that_block_each_other_are_reported_as_a_deadlock_that_names_the_parties() {
    let cluster = k3s_cluster();
    cluster.apply(policy("ours", "{stock: sequence, config: {order: [firmware, kernel]}}"));
    cluster.apply(policy("theirs", "{stock: sequence, config: {order: [kernel, firmware]}}"));
    cluster.apply(policy("backwards", "{stock: sequence, config: {order: [k3s-agent, k3s-server]}}"));
    cluster.usher();
    k3s_pair().into_iter().for_each(|plan| cluster.apply(plan));
    for name in ["firmware", "kernel"] {
        cluster.apply(plan(name).concurrency(4));
    }

    cluster.wait_message("firmware", &[&manual(PAGE, "Deadlocks").quote()]);
    cluster.wait_message("kernel", &["deadlock", "firmware", "ours", "theirs"]);
    for name in ["k3s-agent", "k3s-server"] {
        cluster.wait_message(name, &["deadlock", "k3s-agent", "k3s-server", "backwards", "standard"]);
    }
    assert_eq!(cluster.runs().len(), 0);

    cluster.delete("ConfigMap", "theirs");
    cluster.wait_complete("kernel", "v1");
    assert!(cluster.upgrades().plan("firmware").all_before(&cluster.upgrades().plan("kernel")));
}

#[test]
fn a_plan_does_not_lose_its_turn_while_the_controller_loads_its_policies() {
    let cluster = Cluster::with_nodes(1);
    cluster.apply_file("deploy/crd.yaml");
    cluster.apply(policy("a-turns", "stock: one-at-a-time"));
    cluster.apply(policy("b-finish", "{stock: finish-first, plans: [first]}"));
    cluster.apply(policy("c-calm", "{stock: settle, plans: [first], config: {for: 1s}}"));
    eventually("Plans can be applied", || cluster.try_apply(plan("first")).is_ok());
    cluster.apply(plan("second"));
    cluster.usher();
    cluster.wait_complete("second", "v1");
    assert_eq!(cluster.upgrades().plans(), ["first", "second"]);
}
