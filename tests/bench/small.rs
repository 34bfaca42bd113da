//! The small case: an edge cluster, where memory counts.

use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use usher_tests::*;

use crate::table::{Figures, Unit};
use crate::{Contender, usage};

const POLICIES: [(&str, &str); 3] = [
    ("turns", "stock: one-at-a-time"),
    ("finish", "stock: finish-first"),
    ("calm", "{stock: settle, config: {for: 1s}}"),
];

/// The other stock policies.
const UNUSED: [(&str, &str); 10] = [
    ("approval", "{}"),
    ("budget", "{maxUnavailable: 1}"),
    ("calendar", "{freezes: [{from: 2030-12-24, to: 2030-12-26}]}"),
    ("canary", "{steps: [1, 100%]}"),
    ("cel", "{admit: node.ready}"),
    ("failures", "{retries: 1}"),
    ("gate", "{checks: [{name: pods, objects: {apiVersion: v1, kind: Pod}, expect: none}]}"),
    ("lanes", "{groupLabel: zone}"),
    ("sequence", "{order: [first, second]}"),
    ("skew", "{}"),
];

pub fn measure(contender: Contender) -> Figures {
    let cluster = Cluster::start();
    cluster.add_nodes(["n1", "n2", "n3"].map(|name| node(name).realistic()));
    for (name, manifest) in POLICIES {
        cluster.apply(policy(name, manifest));
    }
    let launch = cluster.controller();
    let controller = if contender == Contender::Suc { launch.suc() } else { launch }.spawn();
    let (pid, done) = (controller.pid(), AtomicBool::new(false));
    let child = std::thread::scope(|scope| {
        let child = scope.spawn(|| usage::peak_of_children(&controller, &done));
        eventually("Plans can be applied", || cluster.try_apply(plan("os").cordon()).is_ok());
        cluster.wait_complete("os", "v1");
        done.store(true, Ordering::Relaxed);
        child.join().expect("the watcher does not panic")
    });
    assert_eq!(cluster.upgrades().len(), 3);
    let peak = peak_mebibytes(pid).expect("the controller is running");
    let mut figures = vec![("Peak resident memory, with any child's", Unit::Mebibytes, peak + child.unwrap_or(0.0))];
    if contender == Contender::Usher {
        let times = UNUSED.map(|(stock, config)| time_first_use(&cluster, &controller, stock, config));
        eprintln!("  first uses: {times:?}");
        figures.push(("First use of a stock policy, slowest", Unit::Seconds, times.into_iter().fold(0.0, f64::max)));
    }
    figures
}

/// From just before its ConfigMap is written, until the controller has put it in force.
fn time_first_use(cluster: &Cluster, controller: &Controller, stock: &str, config: &str) -> f64 {
    let (written, name) = (Timestamp::now(), format!("policy=\"{stock}\""));
    cluster.apply(policy(stock, &format!("{{plans: [none], stock: {stock}, config: {config}}}")));
    let loaded: Timestamp = until(&format!("{stock} has loaded"), || {
        let log = controller.log();
        let line = log.lines().find(|line| line.contains("a policy has loaded") && line.contains(&name))?;
        line.split(' ').next()?.parse().ok()
    });
    loaded.duration_since(written).as_secs_f64()
}
