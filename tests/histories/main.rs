//! Seeded histories of a pretend cluster under every fault, judged at each step by an independent checker.
//!
//! `cargo test` runs a quick batch. This program runs any number, or replays one.

mod checker;
mod faults;
mod history;
mod mischief;
mod mix;
mod planted;
mod start;
#[cfg(test)]
mod tests;
mod whim;
mod witness;

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

use history::{History, Stock};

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
}

fn main() -> ExitCode {
    let args = Args::parse();
    let (stock, began) = (Stock::load(), Instant::now());
    let seeds = args.seed.map_or(args.from..args.from.saturating_add(args.count), |seed| seed..seed + 1);
    let (mut totals, mut failures) = (history::Totals::default(), 0);
    for seed in seeds {
        let history = History { seed, mixes_policies: args.policies, bug: None, traces: args.seed.is_some() };
        if let Err(violation) = history.play(&stock, &mut totals) {
            failures += 1;
            println!("seed {seed}: {violation}");
        }
        if totals.0["histories"] % 1_000 == 0 {
            eprintln!("{} played, {failures} failed, in {:.0?}", totals.0["histories"], began.elapsed());
        }
    }
    println!("{totals}\n{failures} failed, in {:.1?}", began.elapsed());
    if failures > 0 && args.seed.is_none() {
        println!("replay one with --seed N, as in: make histories ARGS='--seed N'");
    }
    ExitCode::from(u8::from(failures > 0))
}
