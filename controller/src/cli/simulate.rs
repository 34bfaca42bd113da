//! `usher simulate`.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Access, Answer, Output, block_on};
use crate::facts::{Timestamp, clip};
use crate::input::{self, Problem};
use crate::policy::{Loader, STACK_BYTES};
use crate::simulate::world::{Behaviour, Rule};
use crate::simulate::{MAX_NODES, Rehearsal, Setup, Span};

const LINES_SHOWN: usize = 200;
const MAX_SEEDS: u64 = 100_000;

/// Rehearse Plans and policies on virtual time.
///
/// It runs the controller's own rollout code and the same WASM on a pretend cluster, and changes nothing.
#[derive(clap::Args)]
pub struct Args {
    /// Files or folders with Plans, policies, nodes and a Scenario; - is standard input
    #[arg(value_name = "FILE", required_unless_present_any = ["live", "capture"])]
    files: Vec<PathBuf>,
    /// Invent so many nodes that the Plans select, beside any that the files list
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_NODES as i64))]
    nodes: Option<u32>,
    /// Forecast from the cluster as it is now, with the files laid over it
    #[arg(long)]
    live: bool,
    /// As --live, from this file of `usher capture`
    #[arg(long, value_name = "FILE", conflicts_with = "live")]
    capture: Option<PathBuf>,
    /// Play it under dying nodes, a bad version and crashes, with so many seeds, and report the worst harm
    #[arg(long, value_name = "SEEDS", num_args = 0..=1, require_equals = true, default_missing_value = "30")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_SEEDS))]
    faults: Option<u64>,
    /// Replay this one seed of --faults, and show its timeline
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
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
    if args.faults.is_some() && args.seed.is_none() && args.svg.is_some() {
        bail!("--svg draws one timeline, and --faults plays many: choose one with --seed");
    }
    let documents = input::read(&args.files)?;
    let loader = crate::cli::loader()?;
    let mut setup = Setup::default();
    if args.live || args.capture.is_some() {
        let home = access.home_or(args.capture.as_deref());
        setup = block_on(async { Setup::live(&home.await?, &documents, &loader).await })?;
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

    let (rehearsal, harm) = match (args.seed, args.faults) {
        (Some(seed), _) => with_stack(|| setup.replay(&loader, seed)).map(|(run, played)| (played, Some(run.harm)))?,
        (None, Some(seeds)) => {
            let report = with_stack(|| {
                let bar = bar(seeds, "seeds");
                setup.play_faults(&loader, seeds, |done| bar.set_position(done))
            })?;
            args.output.print(&report.json(), || report.text())?;
            return Ok(Answer::good_if(report.calm.is_good() && report.unmet().is_empty()));
        }
        (None, None) => (play(setup, &loader)?, None),
    };
    if let Some(path) = &args.svg {
        std::fs::write(path, rehearsal.svg()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if args.output.is_json() {
        args.output.print(&rehearsal.json(), String::new)?;
    } else {
        super::print(rehearsal.timeline(if args.full { usize::MAX } else { LINES_SHOWN }))?;
        harm.map_or(Ok(()), |harm| super::print(clip(&format!("Harm: {harm}."), 4_000)))?;
    }
    Ok(Answer::good_if(rehearsal.is_good()))
}

pub(super) fn play(setup: Setup, loader: &Loader) -> anyhow::Result<Rehearsal> {
    let bar = bar(1, "nodes");
    let rehearsal = with_stack(|| {
        setup.play(loader, |done, total| {
            if (bar.position(), bar.length()) != (done, Some(total)) {
                bar.set_length(total);
                bar.set_position(done);
            }
        })
    })?;
    drop(bar);
    if rehearsal.most_harmed.is_some() {
        anstream::eprintln!("warning: the Scenario's maxHarmed was not checked; `usher simulate --faults` checks it");
    }
    Ok(rehearsal)
}

/// Policies need a known stack size.
fn with_stack<T: Send>(work: impl FnOnce() -> Result<T, Problem> + Send) -> anyhow::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        Ok(thread.join().map_err(|_| anyhow!("the simulation broke down"))??)
    })
}

/// It shows only on a terminal, and goes when it is dropped.
fn bar(length: u64, unit: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {{pos}}/{{len}} {unit}"));
    let bar = ProgressBar::new(length).with_finish(ProgressFinish::AndClear);
    bar.with_style(style.unwrap_or(ProgressStyle::default_bar()))
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().map_err(|_| "write a time with its zone, such as 2030-01-07T09:00:00Z or 2030-01-07T09:00+01:00")
}
