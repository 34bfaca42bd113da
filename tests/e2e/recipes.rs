//! docs/recipes.md and docs/kured.md: each recipe does what its text says.

use std::process::Command;

use usher_tests::*;

use crate::check::{check, report};
use crate::gate::install_kind;

const PAGE: &str = "recipes";
const KUBE: &str = "k3s or RKE2: servers, then agents";
const WEEKLY: &str = "Weekly OS patching with reboots";
const FLEET: &str = "A fleet of 1,000 nodes";
const CEPH: &str = "Rook-Ceph";
const TALOS: &str = "Talos";
/// Without this line a Plan runs at once.
const NIGHTLY: &str = "  schedule: {cron: \"0 2 * * *\", timeZone: Europe/Berlin}\n";

fn kured() -> Section {
    manual("kured", "The Plan")
}

/// The nodes of each line of the timeline that begins with these words.
fn nodes_with<'a>(played: &'a Rehearsal, words: &str) -> Vec<&'a str> {
    let events = played.0["events"].as_array().unwrap().iter();
    let events = events.filter(|event| event["text"].as_str().unwrap().starts_with(words));
    events.flat_map(|event| event["nodes"].as_array().unwrap()).map(|node| node.as_str().unwrap()).collect()
}

/// Its arguments, with their variables filled in as a kubelet does.
fn arguments(run: &Run) -> String {
    run.env.iter().fold(run.args.join(" "), |text, (name, value)| text.replace(&format!("$({name})"), value))
}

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
fn in_place_of_kured_the_node_that_asks_is_rebooted_at_two_each_night() {
    let scenario = "
start: 2030-01-07T00:00:00Z
nodes: [{name: box, count: 3, taints: ['node-role.kubernetes.io/control-plane:NoSchedule']}]
jobs: [{needed: false}, {node: box-2, needed: true}]
until: 2d
expect: {order: [box-2, box-2]}";
    let played = rehearse(&kured(), [], scenario);
    assert_eq!(played.waves(), [(60, 1), (25 * 60, 1)]);
    assert_eq!(nodes_with(&played, "cordoned"), ["box-2"; 2]);
    assert_eq!(nodes_with(&played, "not needed").len(), 4);
}

#[test]
fn in_place_of_kured_only_the_node_with_the_file_is_drained_and_rebooted() {
    let cluster = Cluster::with_nodes(3);
    let boot_ids = || ["n1", "n2", "n3"].map(|node| cluster.get("Node", node)["status"]["nodeInfo"]["bootID"].clone());
    let first = boot_ids();
    cluster.put_file("n2", "/run/reboot-required");
    cluster.usher();
    kured().replace(NIGHTLY, "").follow(&cluster);
    cluster.wait_complete("reboot", "reboot");
    let reboots = cluster.runs().container("reboot");
    assert_eq!(reboots.nodes(), ["n2"]);
    assert!(reboots[0].cordoned);
    assert_eq!(Vec::from_iter(first.iter().zip(boot_ids()).map(|(old, new)| *old != new)), [false, true, false]);
    assert_eq!(cluster.get("Plan", "reboot")["status"]["usher"]["counts"]["notNeeded"], 2);
}

#[test]
fn the_probe_for_red_hat_tells_a_broken_command_from_a_no() {
    let section = manual("kured", "A command in place of the file");
    let probe = Objects::from(section.blocks("yaml")[0]).0.remove(0)["probe"].take();
    let mut plan = Objects::from(kured().blocks("yaml")[0]).0.remove(0);
    plan["spec"]["probe"] = probe.clone();
    check(&["--strict"], &plan.to_string()).succeeded();
    let answer = |code: i32| {
        let script = probe["args"][0].as_str().unwrap().replace("needs-restarting -r", &format!("(exit {code})"));
        let code = Command::new("sh").args(["-c", &script]).status().unwrap().code().unwrap();
        (code == 0, probe["notNeededOn"].as_array().unwrap().contains(&json!(code)))
    };
    assert_eq!([1, 0, 127].map(answer), [(true, false), (false, true), (false, false)]);
}

#[test]
fn every_node_is_patched_on_each_saturday_and_only_one_that_asks_is_rebooted() {
    let recipe = manual(PAGE, WEEKLY);
    assert!(recipe.blocks("yaml").concat().lines().count() <= 30);
    let scenario = "
start: 2030-01-07T00:00:00Z
nodes: [{name: box, count: 3, labels: {kubernetes.io/os: linux}}]
jobs: [{container: prepare, takes: 5m}, {needed: false}, {node: box-2, needed: true}]
until: 14d
expect: {order: [box-2, box-2]}";
    let played = rehearse(&recipe, [], scenario);
    let mut patched = nodes_with(&played, "prepare weekly starts");
    patched.sort();
    assert_eq!(patched, ["box-1", "box-1", "box-2", "box-2", "box-3", "box-3"]);
    assert_eq!(nodes_with(&played, "cordoned"), ["box-2"; 2]);
    assert_eq!(Vec::from_iter(played.starts().iter().map(|(_, second)| second / 3600)), [5 * 24, 12 * 24]);
}

#[test]
fn noout_is_set_around_each_reboot_and_the_next_node_waits_until_ceph_is_healthy() {
    let cluster = Cluster::with_nodes(2);
    install_kind(&cluster, "ceph.rook.io/v1", "CephCluster", "rook-ceph");
    let ceph_is = |health| {
        cluster.apply(json!({
            "apiVersion": "ceph.rook.io/v1", "kind": "CephCluster",
            "metadata": {"name": "rook-ceph", "namespace": "rook-ceph"},
            "status": {"ceph": {"health": health}},
        }));
    };
    ceph_is("HEALTH_OK");
    for node in ["n1", "n2"] {
        cluster.put_file(node, "/run/reboot-required");
    }
    cluster.script(Script::any().container("before").held());
    cluster.usher();
    manual(PAGE, CEPH).replace(NIGHTLY, "").replace("delay: 2m", "delay: 1s").follow(&cluster);
    let runs = |step| cluster.runs().container(step);
    eventually("noout is being set", || runs("before").len() == 1);

    // The flag itself makes Ceph warn, which must hold neither the reboot nor `after`.
    ceph_is("HEALTH_WARN");
    cluster.release_all();
    eventually("noout is unset", || runs("after").iter().any(|run| !run.is_running()));
    cluster.wait_message("storage", &["ceph-health", "HEALTH_WARN"]);
    assert_eq!((runs("before").len(), runs("reboot").len()), (1, 1));
    ceph_is("HEALTH_OK");
    cluster.wait_complete("storage", "reboot");

    let steps = cluster.runs().filter(|run| ["before", "reboot", "after"].contains(&run.container.as_str()));
    assert_eq!(Vec::from_iter(steps.iter().map(|run| run.container.as_str())), ["before", "reboot", "after"].repeat(2));
    for (step, verb) in [("before", "set"), ("after", "unset")] {
        let command = format!("-n rook-ceph exec deploy/rook-ceph-tools -- ceph --connect-timeout=30 osd {verb} noout");
        for run in runs(step).iter() {
            assert_eq!((&arguments(run), &run.env["SYSTEM_UPGRADE_NODE_NAME"]), (&command, &run.node));
            assert_ne!(run.host, run.node);
        }
    }
    for right in ["get deployments/rook-ceph-tools", "list pods", "create pods --subresource=exec"] {
        let account = "system:serviceaccount:system-upgrade:ceph-noout";
        cluster.shell(&format!("kubectl -n rook-ceph auth can-i {right} --as={account}")).succeeded();
    }
}

#[test]
fn talosctl_upgrades_each_node_from_another_by_its_address() {
    let cluster = Cluster::start();
    let addresses = [("n1", "192.0.2.1"), ("n2", "192.0.2.2")];
    cluster.add_nodes(addresses.map(|(name, address)| {
        let node = node(name).taint("node-role.kubernetes.io/control-plane", "", "NoSchedule");
        node.with(json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}}))
    }));
    install_kind(&cluster, "talos.dev/v1alpha1", "ServiceAccount", "talos");
    cluster.apply(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "talos"}, "stringData": {"config": "context: default"},
    }));
    cluster.script(Script::any().image_lacks_shell());
    cluster.usher();
    manual(PAGE, TALOS).follow(&cluster);
    cluster.wait_complete("talos", "v1.13.0");
    for (node, address) in addresses {
        let runs = cluster.upgrades().on(node);
        let [run] = &runs[..] else { panic!("{runs:?}") };
        let arguments = arguments(run);
        assert!(arguments.starts_with(&format!("upgrade --nodes={address} --image=factory.talos.dev/")), "{arguments}");
        assert!(arguments.ends_with(":v1.13.0 --drain=false --wait=true"), "{arguments}");
        assert_eq!(run.image, "ghcr.io/siderolabs/talosctl:v1.13.0");
        assert_eq!(run.secrets["talos/config"], "context: default");
        assert_ne!(run.host, node);
    }
}

#[test]
fn every_recipe_is_accepted() {
    let cluster = Cluster::start();
    cluster.usher();
    for recipe in [KUBE, WEEKLY, FLEET] {
        manual(PAGE, recipe).follow(&cluster);
    }
    kured().follow(&cluster);
    for plan in ["os", "reboot"] {
        cluster.wait_message(plan, &["next firing at"]);
    }
}

#[test]
fn no_recipe_with_steps_draws_a_warning() {
    for recipe in [kured(), manual(PAGE, WEEKLY), manual(PAGE, CEPH), manual(PAGE, TALOS)] {
        assert_eq!(report(&check(&["-o", "json"], recipe.blocks("yaml")[0]))["problems"], json!([]));
    }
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
