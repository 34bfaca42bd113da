//! `usher simulate`.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};

use super::{Access, Answer, Output, block_on};
use crate::facts::Timestamp;
use crate::input::{self, Problem};
use crate::policy::{Loader, STACK_BYTES};
use crate::simulate::world::{Behaviour, Rule};
use crate::simulate::{MAX_NODES, Rehearsal, Setup, Span};

const LINES_SHOWN: usize = 200;

/// Rehearse Plans and policies on virtual time.
///
/// It runs the controller's own rollout code and the same WASM on a pretend cluster, and changes nothing.
#[derive(clap::Args)]
pub struct Args {
    /// Files or folders with Plans, policies, nodes and a Scenario; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "live")]
    files: Vec<PathBuf>,
    /// Invent so many nodes that the Plans select, beside any that the files list
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_NODES as i64))]
    nodes: Option<u32>,
    /// Start from the cluster as it is now, with the files laid over it
    #[arg(long)]
    live: bool,
    /// When it starts, such as 2030-01-07T09:00:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = time)]
    start: Option<Timestamp>,
    /// How long each upgrade takes, where no Scenario says [default: 1m]
    #[arg(long, value_name = "DURATION")]
    job_duration: Option<Span>,
    /// Draw the timeline into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print all of a long timeline
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let documents = input::read(&args.files)?;
    let loader = crate::cli::loader()?;
    let mut setup = Setup::default();
    if args.live {
        setup = block_on(async { Setup::live(&access.home().await?, &documents, &loader).await })?;
    } else {
        setup.read(&documents)?;
    }
    drop(documents);
    setup.now = Timestamp::from_second(Timestamp::now().as_second())?;
    setup.start = args.start;
    setup.invented_nodes = args.nodes.map(|count| count as usize);
    let does = Behaviour { takes: args.job_duration.map(|span| span.0), ..Behaviour::default() };
    setup.rules.push(Rule { does, ..Rule::default() });
    setup.warnings.iter().for_each(|warning| anstream::eprintln!("{}", warning.render()));

    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || play(setup, &loader))?;
    let rehearsal = thread.join().map_err(|_| anyhow!("the simulation broke down"))??;
    if let Some(path) = &args.svg {
        std::fs::write(path, rehearsal.svg()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if args.output.is_json() {
        args.output.print(&rehearsal.json(), String::new)?;
    } else {
        super::print(rehearsal.timeline(if args.full { usize::MAX } else { LINES_SHOWN }))?;
    }
    Ok(Answer::good_if(rehearsal.is_good()))
}

/// The bar shows only on a terminal.
fn play(setup: Setup, loader: &Loader) -> Result<Rehearsal, Problem> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} nodes").unwrap_or(ProgressStyle::default_bar());
    let bar = ProgressBar::new(1).with_style(style);
    let rehearsal = setup.play(loader, |done, total| {
        if (bar.position(), bar.length()) != (done, Some(total)) {
            bar.set_length(total);
            bar.set_position(done);
        }
    });
    bar.finish_and_clear();
    rehearsal
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().map_err(|_| "write a time with its zone, such as 2030-01-07T09:00:00Z or 2030-01-07T09:00+01:00")
}
