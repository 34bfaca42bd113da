//! `make demo`: the five rules at work on a real control plane, seen through `kubectl get plans`.

use std::collections::BTreeSet;
use std::io::{IsTerminal, stdout};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use jiff::Timestamp;
use usher_tests::{Cluster, Run, Runs, millis, tour};

const CHART_WIDTH: f64 = 90.0;

fn main() {
    println!("Starting etcd, an API server, a controller manager, a scheduler and usher. Ctrl-C ends them all.");
    let cluster = Cluster::start();
    // However this process ends, the cluster's janitor cleans up. The handler is for shells that ignore SIGINT.
    cluster.spawn(async {
        if tokio::signal::ctrl_c().await.is_ok() {
            std::process::exit(130);
        }
    });
    cluster.usher();

    let (narrator, story) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| show(&cluster, story));
        let say = move |line: &str| narrator.send(line.to_owned()).expect("the screen listens");
        say(&format!("To look around from another terminal: export KUBECONFIG={}", cluster.kubeconfig().display()));
        tour(&cluster, say);
    });
    chart(&cluster.upgrades());
}

/// Prints the story and the Plans as they change: in place on a terminal, else one after another.
fn show(cluster: &Cluster, story: Receiver<String>) {
    let (mut told, mut shown) = (String::new(), String::new());
    loop {
        let news = story.recv_timeout(millis(700));
        let plans = cluster.kubectl(&["get", "plans"]).stdout;
        let line = news.as_ref().map(|line| format!("{line}\n")).unwrap_or_default();
        told += &line;
        if stdout().is_terminal() {
            print!("\x1b[H\x1b[J{told}\n$ kubectl get plans\n{plans}");
        } else if plans == shown {
            print!("{line}");
        } else {
            println!("{line}\n{plans}");
        }
        shown = plans;
        if news == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}

/// One row per node, with each Plan's initial where its `upgrade` ran.
fn chart(runs: &Runs) {
    let end = |run: &Run| run.ended.unwrap_or_else(Timestamp::now);
    let (Some(first), Some(last)) = (runs.first(), runs.iter().map(end).max()) else { return };
    let seconds = |time: Timestamp| time.duration_since(first.started).as_secs_f64();
    let column = |time| (seconds(time) / seconds(last) * CHART_WIDTH) as usize;
    println!("\nWhat the kubelets ran in {:.0} s (o: os, s: ssh-keys)", seconds(last));
    for node in BTreeSet::from_iter(runs.nodes()) {
        let mut row = vec!['.'; column(last) + 1];
        for run in runs.on(&node).iter() {
            row[column(run.started)..=column(end(run))].fill(run.plan.chars().next().unwrap_or('?'));
        }
        println!("{node:8} {}", String::from_iter(row));
    }
}
