//! Runs usher and system-upgrade-controller in turn on one real control plane, and prints how they compare.

mod drained;
mod fleet;
mod floor;
mod simulation;
mod small;
mod table;
mod usage;

use std::path::PathBuf;

use clap::Parser;
use usher_tests::{Cluster, Controller, usher_binary};

/// Give the path of a system-upgrade-controller in SUC_BIN. Without it only usher is measured.
#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 1000)]
    nodes: usize,
    /// How often each controller runs each case
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Measure only the cases whose title has this text
    #[arg(long, default_value = "")]
    only: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Usher,
    Suc,
}

impl Contender {
    fn present() -> Vec<Self> {
        [Some(Self::Usher), std::env::var_os("SUC_BIN").map(|_| Self::Suc)].into_iter().flatten().collect()
    }

    fn name(self) -> &'static str {
        if self == Self::Usher { "usher" } else { "SUC" }
    }

    fn binary(self) -> PathBuf {
        std::env::var_os("SUC_BIN").filter(|_| self == Self::Suc).map_or_else(usher_binary, PathBuf::from)
    }

    fn start(self, cluster: &Cluster) -> Controller {
        match self {
            Self::Usher => cluster.usher(),
            Self::Suc => cluster.controller().suc().start(),
        }
    }
}

fn main() {
    let args = Args::parse();
    if !Contender::present().contains(&Contender::Suc) {
        println!("Skipped: the comparison with system-upgrade-controller, since SUC_BIN is not set.\n");
    }
    let (both, alone) = (Contender::present(), [Contender::Usher]);
    let compare = |title: &str, contenders: &[Contender], measure: &mut dyn FnMut(Contender) -> table::Figures| {
        if !title.contains(&args.only) {
            return;
        }
        let mut table = table::Table::default();
        for round in 1..=args.rounds {
            for &contender in contenders {
                eprintln!("{title}: {}, round {round} of {}", contender.name(), args.rounds);
                usage::drop_from_page_cache(&contender.binary());
                table.add(contender, measure(contender));
            }
        }
        println!("### {title}\n\n{table}");
    };

    let mut fleet = None;
    for (waiting, words) in [(4, "four waiting Plans"), (0, "no other Plan")] {
        compare(&format!("{} nodes, {words}", args.nodes), &both, &mut |contender| {
            fleet.get_or_insert_with(|| fleet::Fleet::start(args.nodes)).measure(contender, waiting)
        });
    }
    drop(fleet);
    compare("3 nodes, three stock policies", &both, &mut small::measure);
    for nodes in [args.nodes / 5, args.nodes].map(|nodes| nodes.max(fleet::ROLLED)) {
        let mut drained = None;
        compare(&format!("{nodes} nodes and {} pods, drained", nodes * drained::PODS_PER_NODE), &alone, &mut |_| {
            drained.get_or_insert_with(|| drained::Drained::start(nodes)).measure()
        });
    }
    for nodes in [args.nodes, args.nodes * 5] {
        compare(&format!("{nodes} nodes, simulated"), &alone, &mut |_| simulation::measure(nodes));
    }
}
