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

const CHANGES: [(&str, &str); 3] = [
    ("From a new setting to a running container", "stock: budget, config: {maxUnavailable: 1}"),
    ("The same for a new module, `skew`", "stock: skew"),
    ("The same for the largest, `cel`", "stock: cel, config: {admit: node.ready}"),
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
    let mut figures = vec![("Peak resident memory", Unit::Mebibytes, peak)];
    figures.extend(child.map(|peak| ("Peak resident memory of the compiling child", Unit::Mebibytes, peak)));
    if contender == Contender::Usher {
        for (number, (measure, manifest)) in CHANGES.into_iter().enumerate() {
            figures.push((measure, Unit::Seconds, time_change(&cluster, &format!("held-{number}"), manifest)));
        }
    }
    figures
}

/// From the write that makes a policy let go of a Plan, to the start of its first container.
fn time_change(cluster: &Cluster, name: &str, manifest: &str) -> f64 {
    cluster.apply(policy(name, &format!("{{plans: [{name}], stock: budget, config: {{maxUnavailable: 0}}}}")));
    cluster.apply(plan(name).annotate("requires", name));
    cluster.wait_message(name, &["maxUnavailable is 0"]);
    let changed = Timestamp::now();
    cluster.apply(policy(name, &format!("{{plans: [{name}], {manifest}}}")));
    cluster.wait_complete(name, "v1");
    let started = cluster.upgrades().iter().filter(|run| run.plan == name).map(|run| run.started).min();
    started.expect("it has run").duration_since(changed).as_secs_f64()
}
