//! usher, installed from dist/, drains, changes and reboots every node, its own too.

use std::fs;

use usher_tests::*;

use crate::machines::{BUSYBOX, Machines, holds};

const SETTLE_SECONDS: i64 = 10;

/// Writes a line to the node's journal on each run: the step, the time and the node's own boot ID.
const SCRIPT: &str = r#"
note() { echo "$1 $(date +%s) $(cat /host/proc/sys/kernel/random/boot_id)" >>/host/etc/journal; }
if [ ! -e /host/etc/release ]; then
  echo "$SYSTEM_UPGRADE_PLAN_LATEST_VERSION" >/host/etc/release
  note changed
  touch /host/reboot
  sleep 600
fi
note confirmed
"#;

struct Entry {
    step: String,
    at: i64,
    boot_id: String,
}

fn journal(machines: &Machines<'_>, node: &str) -> Vec<Entry> {
    let text = fs::read_to_string(machines.path(node, "etc/journal")).unwrap_or_default();
    let entry = |line: &str| {
        let [step, at, boot_id] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line:?}") };
        Entry { step: step.into(), at: at.parse().unwrap(), boot_id: boot_id.into() }
    };
    text.lines().map(entry).collect()
}

pub fn install(cluster: &Cluster) {
    install_chart(cluster, concat!("dist/usher-", env!("CARGO_PKG_VERSION"), ".tgz"), env!("CARGO_PKG_VERSION"));
}

/// Installs or upgrades, and waits until the only controller is ready and runs the image with this tag.
pub fn install_chart(cluster: &Cluster, chart: &str, tag: &str) {
    cluster.apply_file("deploy/namespace.yaml");
    // There is no registry to pull from. The test cluster has made the roles already.
    let values = format!("--set env.SYSTEM_UPGRADE_JOB_IMAGE_PULL_POLICY=Never --set-string image.tag={tag}");
    let chart = repository().join(chart).display().to_string();
    cluster
        .shell(&format!(
            "helm upgrade --install usher {chart} -n {NAMESPACE} {values} --take-ownership --force-conflicts"
        ))
        .succeeded();
    eventually("usher's pod is ready", || {
        let mut pods = cluster.list("Pod", NAMESPACE);
        pods.retain(|pod| pod["metadata"]["labels"]["app.kubernetes.io/component"] == "controller");
        let runs_it = |pod: &Value| pod["spec"]["containers"][0]["image"] == format!("localhost/usher:{tag}");
        matches!(&pods[..], [pod] if holds(pod, "Ready") && runs_it(pod))
    });
}

/// One pod for each node. A pod is ready a few seconds after it starts.
pub fn run_web(cluster: &Cluster, replicas: usize) {
    let labels = json!({"app": "web"});
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}});
    cluster.apply(json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "default"},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels},
            "spec": {
                "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
                "terminationGracePeriodSeconds": 1,
                "containers": [{
                    "name": "web", "image": BUSYBOX, "command": ["httpd", "-f", "-p", "8080"],
                    "readinessProbe": {"tcpSocket": {"port": 8080}, "initialDelaySeconds": 3, "periodSeconds": 1},
                }],
            },
        }},
    }));
    eventually("web is ready", || ready_web_nodes(cluster).len() == replicas);
}

fn ready_web_nodes(cluster: &Cluster) -> Vec<Value> {
    let pods = cluster.list("Pod", "default").into_iter();
    pods.filter(|pod| holds(pod, "Ready")).map(|pod| pod["spec"]["nodeName"].clone()).collect()
}

#[test]
#[ignore = "needs root: make test-nodes"]
fn each_real_node_is_drained_changed_rebooted_and_settled_before_the_next() {
    let cluster = Cluster::start_with(Options { controllers: vec!["nodelifecycle"], ..Options::default() });
    let machines = Machines::boot(&cluster, 3);
    install(&cluster);
    run_web(&cluster, 3);
    cluster.disruption_budget("web", 3);
    cluster.apply(policy("calm", &format!("{{stock: settle, config: {{for: {SETTLE_SECONDS}s}}}}")));
    let upgrade = json!({"image": BUSYBOX, "command": ["sh", "-ec", SCRIPT]});
    cluster.apply(plan("os").annotate("requires", "calm").drain(json!({})).spec(json!({"upgrade": upgrade})));

    cluster.wait_message("os", &["default/keep-web"]);
    assert!(machines.names.iter().all(|node| journal(&machines, node).is_empty()));
    cluster.disruption_budget("web", 2);

    // When each node was first seen with its new web pod ready.
    let mut recovered = [None; 3];
    let mut message = String::new();
    for done in 1..=3 {
        eventually(&format!("{done} nodes are labelled"), || {
            let last = std::mem::replace(&mut message, cluster.message("os"));
            if message != last {
                eprintln!("{:.0} {message}", jiff::Timestamp::now());
            }
            assert!(cluster.cordoned().len() <= 1);
            for (node, recovered) in machines.names.iter().zip(&mut recovered) {
                let (steps, serves) =
                    (journal(&machines, node).len(), ready_web_nodes(&cluster).contains(&json!(node)));
                assert!(!serves || steps != 1 || journal(&machines, node).len() != 1, "{node} was not drained");
                if serves && steps == 2 && recovered.is_none() {
                    *recovered = Some(ready_since(&cluster, node));
                }
            }
            machines.names.iter().filter(|node| cluster.node_hash(node, "os").is_some()).count() >= done
        });
    }
    cluster.wait_complete("os", "v1");

    let mut turns = Vec::new();
    for (node, recovered) in machines.names.iter().zip(recovered) {
        assert_eq!(fs::read_to_string(machines.path(node, "etc/release")).unwrap(), "v1\n");
        let journal = journal(&machines, node);
        assert_eq!(journal.iter().map(|entry| &entry.step).collect::<Vec<_>>(), ["changed", "confirmed"]);
        assert_ne!(journal[0].boot_id, journal[1].boot_id);
        assert_eq!(cluster.get("Node", node)["status"]["nodeInfo"]["bootID"], journal[1].boot_id);
        turns.push((journal[0].at, recovered.expect("web came back before the node was labelled")));
    }
    turns.sort_unstable();
    assert!(turns.windows(2).all(|pair| pair[1].0 >= pair[0].1 + SETTLE_SECONDS), "changed and recovered: {turns:?}");
    assert!(cluster.cordoned().is_empty());

    let mut pods = cluster.list("Pod", NAMESPACE);
    pods.retain(|pod| pod["metadata"]["labels"]["app.kubernetes.io/name"] == "usher");
    let restarts: Vec<_> = pods.iter().map(|pod| &pod["status"]["containerStatuses"][0]["restartCount"]).collect();
    assert_eq!(restarts, [1], "usher is never evicted, and restarts once, with its node");
}

/// Since when the web pod on `node` has been ready, in Unix seconds.
fn ready_since(cluster: &Cluster, node: &str) -> i64 {
    let pods = cluster.list("Pod", "default");
    let pod = pods.iter().find(|pod| pod["spec"]["nodeName"] == node).expect("a web pod");
    let ready = pod["status"]["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "Ready").unwrap();
    ready["lastTransitionTime"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
}
