//! Times the pass, and weighs its facts, on simulated fleets of several sizes. Each size runs in a process of its own.

#[path = "../tests/pass/harness.rs"]
mod harness;

use std::process::Command;

use usher::policy::Compiler;

use crate::harness::{Harness, POLICIES, Rolling};

const SIZES: [usize; 4] = [500, 1000, 2500, 5000];
const CASES: [(Rolling, &str); 2] = [(Rolling::SideBySide, "side by side"), (Rolling::InTurn, "in turn")];
const HAND_OFFS: usize = 40;

fn main() {
    if let [case, nodes] = Vec::from_iter(std::env::args().filter_map(|argument| argument.parse::<usize>().ok()))[..] {
        return measure(CASES[case], nodes);
    }
    println!("### The pass: 50 Plans, five of them rolling, and five stock policies\n");
    println!("| The five roll | Nodes | Slots | Median pass | Slowest pass | Most fuel | Memory added |");
    println!("|---|---|---|---|---|---|---|");
    for (case, nodes) in (0..CASES.len()).flat_map(|case| SIZES.map(|nodes| (case, nodes))) {
        let run = Command::new(std::env::current_exe().unwrap()).args([case, nodes].map(|it| it.to_string())).status();
        assert!(run.unwrap().success());
    }
}

/// Jobs end one at a time, and every pass that follows is timed, until the next node's Job runs.
fn measure((rolling, words): (Rolling, &str), nodes: usize) {
    let mut fleet = Harness::new(nodes, &POLICIES, Compiler::Child(env!("CARGO_BIN_EXE_usher").into()));
    // The simulated cluster has its nodes, and the controller has yet to list them.
    let empty = resident_mebibytes();
    fleet.start_fifty_plans(rolling);
    assert_eq!(fleet.reports.len(), 50);
    let slots = fleet.slots().len();
    fleet.probe().passes = Vec::new();
    for _ in 0..HAND_OFFS {
        assert_eq!(fleet.end_containers(1, None), 1);
        fleet.run_for(90);
    }
    let passes = &fleet.probe().passes;
    let mut times = Vec::from_iter(passes.iter().map(|pass| pass.took.as_secs_f64() * 1000.0));
    let fuel = passes.iter().map(|pass| pass.fuel).max().unwrap_or_default();
    times.sort_by(f64::total_cmp);
    let (median, slowest, memory) = (times[times.len() / 2], times[times.len() - 1], resident_mebibytes() - empty);
    let fuel = fuel as f64 / 1e6;
    println!("| {words} | {nodes} | {slots} | {median:.1} ms | {slowest:.1} ms | {fuel:.1} M | {memory:.1} MiB |");
}

fn resident_mebibytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).expect("the kernel reports it");
    line.trim().trim_end_matches(" kB").parse::<f64>().expect("a number") / 1024.0
}
