//! The large case: heartbeats from a fleet, and then one Plan rolling over a part of it.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Instant;

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use usher_tests::*;

use crate::table::{Figures, Unit};
use crate::{Contender, floor, usage};

pub const ROLLED: usize = 60;
const CONCURRENCY: usize = 5;
const HEARTBEATS: u32 = 300;

pub struct Fleet {
    cluster: Cluster,
    nodes: usize,
    runs: usize,
}

impl Fleet {
    pub fn start(nodes: usize) -> Self {
        assert!(nodes >= ROLLED, "the rollout needs {ROLLED} nodes");
        let cluster = Cluster::start_with(Options { audit: true, ..Options::default() });
        let wave = |number| if number < ROLLED { "first" } else { "later" };
        cluster.add_nodes((0..nodes).map(|number| node(&name(number)).label("wave", wave(number)).realistic()));
        Self { cluster, nodes, runs: 0 }
    }

    pub fn measure(&mut self, contender: Contender, waiting_plans: usize) -> Figures {
        self.runs += 1;
        let cluster = &self.cluster;
        let controller = contender.start(cluster);
        let pid = controller.pid();
        let in_three_days = (Timestamp::now() + 72.hours()).to_zoned(TimeZone::UTC).strftime("%A").to_string();
        let window = json!({"days": [in_three_days.to_lowercase()], "startTime": "01:00", "endTime": "02:00"});
        for number in 0..waiting_plans {
            cluster.apply(plan(&format!("waiting-{number}")).spec(json!({"window": window})));
        }
        // A Plan that selects no node shows that the controller has started and caught up.
        cluster.apply(plan("probe").select("wave", "none"));
        cluster.wait_complete("probe", "v1");
        cluster.delete("Plan", "probe");
        usage::wait_until_idle(pid);

        let before = usage::cpu_seconds(pid);
        self.beat();
        usage::wait_until_idle(pid);
        let heartbeats = usage::cpu_seconds(pid) - before;

        let rolling = format!("rolling-{}", self.runs);
        let (before, began, start) = (usage::cpu_seconds(pid), Timestamp::now(), Instant::now());
        cluster.apply(plan(&rolling).select("wave", "first").concurrency(CONCURRENCY));
        cluster.wait_upgrades(&rolling, ROLLED);
        cluster.wait_complete(&rolling, "v1");
        let took = start.elapsed().as_secs_f64();
        usage::wait_until_idle(pid);
        let rollout = usage::cpu_seconds(pid) - before;
        let peak = peak_mebibytes(pid).expect("the controller is running");
        controller.kill();

        let audit = cluster.audit_since(began);
        let mut hand_offs = audit.hand_offs(CONCURRENCY);
        hand_offs.sort();
        assert!(hand_offs.len() >= ROLLED - CONCURRENCY, "the audit log shows only {} hand-offs", hand_offs.len());
        eprintln!("  writes: {:?}\n  reads: {:?}", audit.writes(), audit.reads());
        self.clear(&rolling);
        let requests = audit.writes().values().chain(audit.reads().values()).sum();
        vec![
            ("Peak resident memory", Unit::Mebibytes, peak),
            ("CPU for the rollout", Unit::Seconds, rollout),
            ("CPU of a bare client for as many requests", Unit::Seconds, floor::cpu_seconds(cluster, requests)),
            ("CPU under heartbeats alone", Unit::Seconds, heartbeats),
            ("Hand-off, median", Unit::Seconds, hand_offs[hand_offs.len() / 2].as_secs_f64()),
            ("Hand-off, slowest", Unit::Seconds, hand_offs[hand_offs.len() - 1].as_secs_f64()),
            ("Time for the rollout", Unit::Seconds, took),
            ("API writes per node", Unit::Count, per_node(audit.writes())),
            ("API reads per node", Unit::Count, per_node(audit.reads())),
        ]
    }

    fn beat(&self) {
        let start = Instant::now();
        for beat in 0..HEARTBEATS {
            self.cluster.heartbeat(&name(beat as usize % self.nodes));
            sleep((secs(30) * (beat + 1) / HEARTBEATS).saturating_sub(start.elapsed()));
        }
    }

    /// Leaves the cluster as the next contender would have found it first.
    fn clear(&self, rolled: &str) {
        for kind in ["plans", "jobs", "events", "configmaps"] {
            let root = match kind {
                "plans" => "apis/upgrade.cattle.io/v1",
                "jobs" => "apis/batch/v1",
                _ => "api/v1",
            };
            let (all, options) =
                (format!("/{root}/namespaces/{NAMESPACE}/{kind}"), json!({"propagationPolicy": "Background"}));
            self.cluster.block_on(self.cluster.api.delete(&all, &options)).expect("the objects are deleted");
        }
        let metadata = json!({
            "labels": {format!("plan.upgrade.cattle.io/{rolled}"): null},
            "annotations": {format!("mark.usher.upgrade.cattle.io/{rolled}"): null},
        });
        (0..ROLLED).for_each(|number| self.cluster.patch("Node", &name(number), json!({"metadata": metadata})));
        eventually("the Jobs' pods are gone", || self.cluster.list("Pod", NAMESPACE).is_empty());
    }
}

pub fn name(number: usize) -> String {
    format!("node-{number:04}")
}

pub fn per_node(requests: BTreeMap<String, usize>) -> f64 {
    requests.values().sum::<usize>() as f64 / ROLLED as f64
}
