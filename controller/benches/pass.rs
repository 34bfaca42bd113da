//! Times the pass, and weighs its facts, on generated fleets of several sizes. Each size runs in a process of its own.

#[path = "../tests/pass/fleet.rs"]
mod fleet;

use std::process::Command;
use std::time::Instant;

use usher::facts::JobState;
use usher::policy::Compiler;

use crate::fleet::{Fleet, POLICIES, Rolling};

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
    let mut fleet = Fleet::new(0, &POLICIES, Compiler::Child(env!("CARGO_BIN_EXE_usher").into()));
    let empty = resident_mebibytes();
    fleet.add_nodes((0..nodes).map(|number| (number, format!("node-{number:04}"))));
    fleet.busy(rolling);
    let slots = fleet.ledger.as_ref().map_or(0, |ledger| ledger.slots.len());
    let (mut times, mut fuel) = (Vec::new(), 0);
    for event in 0..2 * HAND_OFFS {
        if event % 2 == 0 {
            assert_eq!(fleet.end_jobs(1, &JobState::Succeeded { at: fleet.now }), 1);
        } else {
            fleet.let_pass(61);
        }
        loop {
            fleet.registry.take_usage();
            let start = Instant::now();
            let outcome = fleet.pass();
            times.push(start.elapsed().as_secs_f64() * 1000.0);
            fuel = fleet.registry.take_usage().iter().map(|usage| usage.fuel).sum::<u64>().max(fuel);
            if !fleet.carry_out(outcome) {
                break;
            }
        }
    }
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
