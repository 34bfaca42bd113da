//! All five rules together, as `make demo` shows them.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use usher_tests::*;

use crate::lanes::assert_zone_by_zone;

#[test]
fn all_five_rules_hold_together_on_a_dozen_nodes() {
    let cluster = Cluster::start();
    cluster.usher();
    let recovered = Mutex::new(Timestamp::MAX);
    tour(&cluster, |line| {
        if line.contains("slow to recover") {
            *recovered.lock().unwrap() = Timestamp::now() + secs(6);
        }
    });

    let (os, keys) = (cluster.upgrades().plan("os"), cluster.upgrades().plan("ssh-keys"));
    let (keys, rerun) = keys.split_at(12);
    let [keys, rerun] = [keys, rerun].map(|runs| Runs(runs.to_vec()));
    assert!(os.all_before(&keys) && keys.all_before(&rerun));
    for rollout in [&os, &keys, &rerun] {
        assert_zone_by_zone(rollout, 2);
        assert!(rollout.most_at_once() <= 4);
    }
    assert!(os.iter().all(|run| run.image == "example/os:v1.0.1" && run.cordoned));
    assert!(os.on("db-b-1")[0].started >= *recovered.lock().unwrap() + secs(3));
    assert_eq!(keys[0].hash(), rerun[0].hash());
    assert_eq!(cluster.cordoned(), [""; 0]);
}

#[test]
fn the_demo_shows_progress_and_leaves_nothing_behind_when_it_is_interrupted() {
    let mut demo = Command::new(env!("CARGO_BIN_EXE_usher-demo")).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let kubeconfig = lines.find_map(|line| Some(PathBuf::from(line.split_once("KUBECONFIG=")?.1))).unwrap();
    let config: Value = serde_json::from_slice(&std::fs::read(&kubeconfig).unwrap()).unwrap();
    let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("https://");
    assert!(lines.any(|line| line.contains("0/12 done")));
    assert!(TcpStream::connect(server).is_ok());

    kill_process(Pid::from_child(&demo), Signal::INT).unwrap();
    assert_eq!(demo.wait().unwrap().code(), Some(130));
    eventually("the cluster is gone", || !kubeconfig.parent().unwrap().exists() && TcpStream::connect(server).is_err());
}
