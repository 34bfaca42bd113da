//! Seeded histories of a pretend cluster under every fault, judged at each step by an independent checker.
//!
//! `cargo test` runs a quick batch. This program runs any number, or replays one.

mod checker;
mod faults;
mod harm;
mod history;
mod mischief;
mod mix;
mod planted;
mod start;
#[cfg(test)]
mod tests;
mod whim;
mod witness;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use clap::Parser;
use usher::policy::STACK_BYTES;

use history::{History, Kind, Stock, Totals};

#[derive(Parser)]
struct Args {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    #[arg(long, default_value_t = 1_000)]
    count: u64,
    /// Replay this seed, and print all that happens
    #[arg(long)]
    seed: Option<u64>,
    /// Play random fleets under random mixes of the stock policies
    #[arg(long)]
    policies: bool,
    /// Look for harm to nodes and workloads, under the defaults and under mixes of the stock policies
    #[arg(long, conflicts_with = "policies")]
    harm: bool,
    /// Play that storm on a Plan with a probe, `before`, a reboot and `after`
    #[arg(long, conflicts_with_all = ["policies", "harm"])]
    steps: bool,
    /// How many histories to play at once [default: one for each core]
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let (stock, began) = (Stock::load(), Instant::now());
    let kind = match (args.harm, args.policies) {
        _ if args.steps => Kind::Steps,
        (true, _) => Kind::Harm,
        (_, true) => Kind::Mix,
        _ => Kind::Core,
    };
    let seeds = args.seed.map_or(args.from..args.from.saturating_add(args.count), |seed| seed..seed + 1);
    let (seeds, results) = (Mutex::new(seeds), Mutex::new((Totals::default(), 0)));
    let next_seed = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let mut own = Totals::default();
            let verdict = History { seed, kind, bug: None, traces: args.seed.is_some() }.play(&stock, &mut own);
            let (totals, failures) = &mut *results.lock().unwrap();
            totals.merge(own);
            if let Err(violation) = verdict {
                *failures += 1;
                println!("seed {seed}: {violation}");
            }
            if totals.0["histories"] % 1_000 == 0 {
                eprintln!("{} played, {failures} failed, in {:.0?}", totals.0["histories"], began.elapsed());
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..args.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get) {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).expect("a thread");
        }
    });
    let (totals, failures) = results.into_inner().unwrap();
    println!("{totals}\n{failures} failed, in {:.1?}", began.elapsed());
    if failures > 0 && args.seed.is_none() {
        println!("replay one with --seed N, as in: make histories ARGS='--seed N{}'", kind.flag());
    }
    ExitCode::from(u8::from(failures > 0))
}
