//! The case with everything on: nodes that have Leases and workloads, and a Plan that drains. usher runs it alone.

use std::time::Instant;

use jiff::Timestamp;
use usher_tests::*;

use crate::fleet::{ROLLED, name, per_node};
use crate::table::{Figures, Unit};
use crate::usage;

pub const PODS_PER_NODE: usize = 10;

pub struct Drained {
    cluster: Cluster,
    waves: usize,
    runs: usize,
}

impl Drained {
    pub fn start(nodes: usize) -> Self {
        assert!(nodes >= ROLLED, "the rollout needs {ROLLED} nodes");
        let cluster = Cluster::start_with(Options { audit: true, ..Options::default() });
        let in_wave = |number: usize| node(&name(number)).label("wave", &(number / ROLLED).to_string()).realistic();
        cluster.add_nodes((0..nodes).map(in_wave));
        let pod = |number: usize| realistic_pod(number, &name(number % nodes));
        cluster.add_pods((0..nodes * PODS_PER_NODE).map(pod));
        for first in (0..nodes * PODS_PER_NODE).step_by(10) {
            cluster.apply(owner_of_ten(pod(first)));
        }
        let is_ready = |set: &Value| set["status"]["readyReplicas"] == 10;
        eventually("the workloads are ready", || cluster.list("ReplicaSet", "default").iter().all(is_ready));
        cluster.renew_node_leases(secs(10));
        Self { cluster, waves: nodes / ROLLED, runs: 0 }
    }

    pub fn measure(&mut self) -> Figures {
        let (cluster, rolling) = (&self.cluster, format!("rolling-{}", self.runs));
        // The last round has emptied its nodes.
        let wave = (self.runs % self.waves).to_string();
        self.runs += 1;
        let controller = cluster.usher();
        let pid = controller.pid();
        usage::wait_until_idle(pid);

        let (before, began, start) = (usage::cpu_seconds(pid), Timestamp::now(), Instant::now());
        let stopped = cluster.stops().len();
        cluster.apply(plan(&rolling).select("wave", &wave).concurrency(10).drain(json!({})));
        (1..=ROLLED).for_each(|count| drop(cluster.wait_upgrades(&rolling, count)));
        cluster.wait_complete(&rolling, "v1");
        let (took, cpu) = (start.elapsed().as_secs_f64(), usage::cpu_seconds(pid) - before);
        let peak = peak_mebibytes(pid).expect("the controller is running");
        controller.kill();
        cluster.delete("Plan", &rolling);

        let audit = cluster.audit_since(began);
        eprintln!("  writes: {:?}\n  reads: {:?}", audit.writes(), audit.reads());
        vec![
            ("Peak resident memory", Unit::Mebibytes, peak),
            ("CPU for the rollout", Unit::Seconds, cpu),
            ("Time for the rollout", Unit::Seconds, took),
            ("Pods evicted per node", Unit::Count, (cluster.stops().len() - stopped) as f64 / ROLLED as f64),
            ("API writes per node", Unit::Count, per_node(audit.writes())),
            ("API reads per node", Unit::Count, per_node(audit.reads())),
        ]
    }
}

/// A ReplicaSet that adopts this pod and the nine after it.
fn owner_of_ten(mut pod: Value) -> Value {
    let labels = pod["metadata"]["labels"].take();
    json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {"name": labels["app.kubernetes.io/name"], "namespace": "default"},
        "spec": {
            "replicas": 10, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": pod["spec"]["containers"]}},
        },
    })
}
