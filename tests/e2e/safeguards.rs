//! docs/safeguards.md: with no policy installed, the accidents that usher exists to prevent do not happen.

use usher_tests::*;

const PAGE: &str = "safeguards";

fn everywhere(name: &str) -> PlanBuilder {
    plan(name).spec(json!({"tolerations": [{"operator": "Exists"}]}))
}

fn k3s(name: &str) -> PlanBuilder {
    everywhere(name).image("rancher/k3s-upgrade").version("v1.34.1+k3s1").cordon()
}

fn etcd_member(name: &str) -> NodeBuilder {
    node(name).control_plane().label("node-role.kubernetes.io/etcd", "true").label("role", "server")
}

#[test]
fn two_plans_never_work_on_one_node_at_once() {
    let cluster = Cluster::with_nodes(2);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os").concurrency(2));
    cluster.wait_upgrades("os", 2);
    cluster.apply(plan("firmware").concurrency(2).cordon());
    cluster.wait_message("firmware", &["standard", "os has the node", "waive=one-per-node"]);
    cluster.assert_stays_at("firmware", 0);
    cluster.release_all();
    cluster.wait_complete("firmware", "v1");
    assert_eq!(["n1", "n2"].map(|node| cluster.upgrades().on(node).most_at_once()), [1, 1]);
}

#[test]
fn a_prepare_that_waits_for_another_plan_does_not_lock_it_out() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.script(Script::plan("kubelet").container("prepare").held());
    cluster.apply(plan("kubelet").cordon().spec(json!({"prepare": {"image": "kubectl", "args": ["wait", "plan/os"]}})));
    eventually("prepare runs", || !cluster.runs().container("prepare").is_empty());
    cluster.apply(plan("os"));
    cluster.wait_complete("os", "v1");
    cluster.release_all();
    cluster.wait_complete("kubelet", "v1");
}

#[test]
fn etcd_members_go_one_at_a_time_over_all_plans_and_90_seconds_apart() {
    let cluster = Cluster::start();
    cluster.add_nodes(["s1", "s2", "s3"].map(etcd_member));
    cluster.renew_node_leases(secs(1));
    cluster.usher();
    cluster.script(Script::plan("os").held());
    cluster.apply(everywhere("os").select("kubernetes.io/hostname", "s1"));
    cluster.wait_upgrades("os", 1);
    cluster.apply(everywhere("firmware").select("kubernetes.io/hostname", "s2"));
    cluster.wait_message("firmware", &["at most 1 of 3", "s1 (in os)"]);
    let released = jiff::Timestamp::now();
    cluster.release_all();
    cluster.wait_complete("os", "v1");
    cluster.wait_message("firmware", &["s1 must stay healthy for 1m30s"]);
    assert!(cluster.wait_upgrades("firmware", 1)[0].started >= released + secs(90));
}

#[test]
fn a_version_that_kills_nodes_stops_at_the_first() {
    let cluster = Cluster::with_nodes(4);
    cluster.renew_node_leases(secs(1));
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(plan("os"));
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();
    cluster.set_condition(&first, "Ready", false);
    cluster.finish(&first);
    cluster.wait_message("os", &["its Ready condition is False", &format!("usher release os {first}")]);
    cluster.assert_stays_at("os", 1);
    assert_eq!(cluster.node_hash(&first, "os"), None);

    // It comes back, is done, and dies again while the second node upgrades.
    cluster.set_condition(&first, "Ready", true);
    let second = cluster.wait_upgrades("os", 2)[1].node.clone();
    cluster.set_condition(&first, "Ready", false);
    cluster.finish(&second);
    cluster.wait_message("os", &["2/4 done", &format!("{first} is not Ready after the upgrade"), "usher skip os"]);
    cluster.assert_stays_at("os", 2);
    cluster.annotate("Node", &first, "skip", "os");
    cluster.release_all();
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_node_that_falls_silent_after_its_job_is_not_done_though_it_still_reads_ready() {
    let cluster = Cluster::with_nodes(2);
    cluster.renew_node_leases(secs(3600));
    eventually("the Leases exist", || cluster.list("Lease", "kube-node-lease").len() == 2);
    cluster.usher();
    cluster.apply(plan("os"));
    let first = cluster.wait_upgrades("os", 1)[0].node.clone();
    cluster.wait_message("os", &["0/2 done", "has yet to renew its Lease"]);
    cluster.assert_stays_at("os", 1);
    cluster.annotate("Node", &first, "release", "os");
    cluster.wait_upgrades("os", 2);
    assert!(cluster.node_hash(&first, "os").is_some());
}

#[test]
fn no_second_node_is_drained_until_the_database_has_recovered() {
    let cluster = Cluster::start();
    cluster.add_nodes([node("n1").label("pool", "db"), node("n2").label("pool", "db"), node("spare")]);
    cluster.workload("db", &["n1", "n2"]);
    cluster.usher();
    cluster.set_health("db", Health::Recovering);
    cluster.apply(plan("os").select("pool", "db").drain(json!({})));
    cluster.wait_message("os", &["standard", "ReplicaSet default/db has 1 of 2 ready", "usher release os"]);
    never("a second node is disrupted", secs(5), || cluster.stops().len() > 1);
    cluster.set_health("db", Health::Healthy);
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_skipped_minor_version_or_a_stale_tag_waits_until_it_is_mended_or_waived() {
    let cluster = Cluster::with_nodes(1);
    cluster.usher();
    cluster.apply(k3s("k3s").image("rancher/k3s-upgrade:v1.33.0-k3s1"));
    cluster.wait_message("k3s", &["tagged v1.33.0-k3s1", "its version is v1.34.1-k3s1"]);
    cluster.apply(k3s("k3s").version("v1.35.0+k3s1"));
    cluster.wait_message("k3s", &["v1.33.5+k3s1 to v1.35.0+k3s1 skips a minor version", "waive=skew"]);
    cluster.assert_stays_at("k3s", 0);
    cluster.annotate("Plan", "k3s", "waive", "quorum, skew");
    cluster.wait_complete("k3s", "v1.35.0-k3s1");
}

#[test]
fn the_manuals_waivers_turn_safeguards_off_for_their_plans_alone() {
    let cluster = Cluster::start();
    cluster.add_nodes(["s1", "s2", "s3"].map(etcd_member));
    manual(PAGE, "For a Plan that another program owns").follow(&cluster);
    cluster.usher();
    cluster.script(Script::any().held());
    cluster.apply(everywhere("system-agent-upgrader").concurrency(10));
    cluster.wait_upgrades("system-agent-upgrader", 3);
    cluster.release_all();
    cluster.wait_complete("system-agent-upgrader", "v1");

    cluster.apply(everywhere("os").concurrency(3));
    cluster.wait_message("os", &["for quorum"]);
    manual(PAGE, "For one Plan").follow(&cluster);
    cluster.wait_complete("os", "v1");
}

#[test]
fn a_one_node_cluster_completes_with_a_drain_and_two_plans() {
    let cluster = Cluster::start();
    cluster.add_nodes([etcd_member("only")]);
    cluster.renew_node_leases(secs(1));
    cluster.app("Deployment", "web", json!({"tolerations": [{"key": "node-role.kubernetes.io/control-plane"}]}));
    cluster.usher();
    cluster.apply(k3s("k3s"));
    cluster.apply(everywhere("os").drain(json!({})));
    cluster.wait_complete("k3s", "v1.34.1-k3s1");
    cluster.wait_complete("os", "v1");
    assert_eq!((cluster.upgrades().most_at_once(), cluster.cordoned().len()), (1, 0));
}

fn pair_and_ranchers_agent() -> [Objects; 3] {
    let prepare = json!({"prepare": {"image": "rancher/k3s-upgrade", "args": ["prepare", "k3s-server"]}});
    [
        k3s("k3s-server").select("role", "server").into(),
        k3s("k3s-agent").select("role", "agent").concurrency(2).spec(prepare).into(),
        everywhere("system-agent-upgrader").image("rancher/system-agent").concurrency(10).into(),
    ]
}

#[test]
fn a_k3s_pair_completes_beside_ranchers_agent_plan() {
    let cluster = Cluster::start();
    cluster.add_nodes([etcd_member("s1"), node("a1").label("role", "agent"), node("a2").label("role", "agent")]);
    cluster.renew_node_leases(secs(1));
    cluster.usher();
    pair_and_ranchers_agent().into_iter().for_each(|plan| cluster.apply(plan));
    cluster.wait_complete("k3s-agent", "v1.34.1-k3s1");
    cluster.wait_complete("system-agent-upgrader", "v1");
    assert!(cluster.upgrades().plan("k3s-server").all_before(&cluster.upgrades().plan("k3s-agent")));
    assert_eq!(["s1", "a1", "a2"].map(|node| cluster.upgrades().on(node).most_at_once()), [1; 3]);
}

#[test]
fn three_servers_that_reboot_after_their_job_never_overlap_under_three_plans() {
    let scenario = "
nodes:
  - {name: server, count: 3, labels: {role: server, node-role.kubernetes.io/control-plane: 'true'}}
  - {name: agent, count: 3, labels: {role: agent}}
jobs: [{rebootDelay: 1m, reboots: 3m}]
expect: {outcome: complete}";
    let played = simulate(pair_and_ranchers_agent(), scenario);
    let servers = Vec::from_iter(played.starts().into_iter().filter(|(node, _)| node.starts_with("server")));
    let (job, reboot, probation) = (60, 4 * 60, 90);
    let is_spaced = |pair: &[(&str, u64)]| pair[0].0 == pair[1].0 || pair[1].1 - pair[0].1 >= job + reboot + probation;
    assert!(servers.windows(2).all(is_spaced), "{servers:?}");
}
