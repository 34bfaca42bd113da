//! `usher policy test`.

use std::path::{Path, PathBuf};

use anyhow::bail;
use serde::Serialize;

use super::build;
use super::local::{Local, loader};
use crate::cli::{Answer, Output, print};
use crate::facts::{Text, clip};
use crate::input::{self, Problem};
use crate::policy::{Loader, LogLine, Manifest, Source, Transcript};
use crate::report::table::{self, Align};
use crate::report::text::counted;
use crate::rollout::Hook;
use crate::simulate::{Ending, Rehearsal, Setup, Span};

const TIMELINE_LINES: usize = 60;
const LOG_LINES: usize = 40;

/// Build a policy's crate, and play its scenarios with it in the real sandbox.
///
/// Each file of scenarios/ is played by itself, as by `usher simulate`, with the policy installed under the manifest in
/// policy.yaml. To give it another manifest, put a policy's ConfigMap in the file that has no module and no stock.
#[derive(clap::Args)]
pub struct Args {
    /// The crate's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Play these files, or the files of these folders [default: DIR/scenarios]
    #[arg(long, value_name = "FILE")]
    scenario: Vec<PathBuf>,
    /// Test this module, a file or an oci:// reference, and build nothing
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    passed: bool,
    scenarios: Vec<Played>,
}

#[derive(Serialize)]
struct Played {
    file: String,
    passed: bool,
    outcome: Ending,
    /// Why it did not pass.
    faults: Vec<String>,
    log: Vec<Logged>,
    /// How many earlier lines are missing from the log.
    #[serde(rename = "logDropped")]
    log_dropped: usize,
}

#[derive(Serialize)]
struct Logged {
    /// Seconds since the start.
    at: i64,
    policy: Text,
    hook: Option<Hook>,
    text: String,
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    let files = scenarios(&args)?;
    let built = args.module.map_or_else(|| build::compile(&args.folder), |module| Ok(Some(module)))?;
    let Some(path) = built else { return Ok(Answer::BadNews) };
    let (local, loader) = (Local::of_file_or_reference(&path, &args.folder)?, loader()?);
    let Some((_compiled, description)) = build::tried(&local, &loader, &path) else { return Ok(Answer::BadNews) };

    let mut scenarios = Vec::new();
    for file in files {
        let (rehearsal, played) = play(&file, &local, &description.name, &loader)?;
        if !args.output.is_json() {
            print(played.text(&rehearsal))?;
        }
        scenarios.push(played);
    }
    let (all, failed) = (scenarios.len() as u64, scenarios.iter().filter(|played| !played.passed).count());
    let report = Report { passed: failed == 0, scenarios };
    args.output.print(&report, || match failed {
        0 => format!("{} passed", counted(all, "scenario")),
        _ => format!("{failed} of {} failed", counted(all, "scenario")),
    })?;
    Ok(Answer::good_if(report.passed))
}

impl Played {
    fn text(&self, rehearsal: &Rehearsal) -> String {
        let mut details = self.faults.clone();
        if !self.passed {
            details.push(String::new());
            details.extend(rehearsal.timeline(TIMELINE_LINES).lines().map(str::to_owned));
        }
        let (earlier, last) = self.log.split_at(self.log.len().saturating_sub(LOG_LINES));
        let row = |Logged { at, policy, hook, text }: &Logged| {
            [Span(at * 1000).to_string(), policy.to_string(), hook.map_or("-", Hook::name).to_owned(), text.clone()]
        };
        if !last.is_empty() {
            details.push(match earlier.len() + self.log_dropped {
                0 => "Log:".to_owned(),
                omitted => format!("Log, after {} (-o json has more):", counted(omitted as u64, "earlier line")),
            });
            details.extend(table::lines(&Vec::from_iter(last.iter().map(row)), Align::Right));
        }
        let details: String = details.iter().map(|line| format!("    {line}\n")).collect();
        format!("{}{}\n{details}", if self.passed { "ok      " } else { "FAILED  " }, self.file)
    }
}

fn scenarios(args: &Args) -> anyhow::Result<Vec<PathBuf>> {
    let usual = [args.folder.join("scenarios")];
    if args.scenario.is_empty() && !usual[0].is_dir() {
        bail!("there is no folder {}: run this in a policy's crate, or give --scenario", usual[0].display());
    }
    let files = input::expand(if args.scenario.is_empty() { &usual } else { &args.scenario })?;
    if files.is_empty() {
        bail!("there is no scenario to play: write one in {}", usual[0].display());
    }
    Ok(files)
}

fn play(file: &Path, local: &Local, name: &str, loader: &Loader) -> Result<(Rehearsal, Played), Problem> {
    let mut setup = Setup::default();
    setup.read(&input::read_file(file)?)?;
    setup.warnings.iter().for_each(|warning| anstream::eprintln!("{}", warning.render()));

    let module = local.source(name, &local.manifest);
    let names_none = |manifest: Manifest| manifest.stock.is_none() && manifest.module.is_none();
    let lacks_code = |source: &&mut Source| source.module() == Ok(None) && names_none(Manifest::of(source).0);
    let mut under_test: Vec<Text> = Vec::new();
    for source in setup.policies.values_mut().filter(lacks_code) {
        source.binary_data.extend(module.binary_data.clone());
        under_test.push(source.name.clone());
    }
    if under_test.is_empty() {
        under_test.push(name.into());
        setup.policies.insert(name.into(), module);
    }
    // A scenario that expects to be stuck must not pass because the policy is broken.
    let loaded = Vec::from_iter(under_test.iter().map(|name| loader.load(&setup.policies[name])));
    let broken =
        loaded.iter().filter_map(|policy| Some(format!("{} does not load: {}", policy.name(), policy.fault()?)));
    let mut faults = Vec::from_iter(broken);

    let (rehearsal, transcript) = Transcript::record(None, || setup.play(loader, |_, _| {}));
    let rehearsal = rehearsal?;
    let since_start = |line: &LogLine| line.at.duration_since(rehearsal.start).as_secs();
    // It counts though the policy has recovered: on a cluster its Plans would have been held meanwhile.
    let failures = transcript.faults.iter().filter(|fault| under_test.contains(&fault.policy));
    faults.extend(failures.map(|it| format!("the policy failed after {}: {}", Span(since_start(it) * 1000), it.text)));
    faults.extend(rehearsal.unmet.clone().unwrap_or_else(|| rehearsal.causes.clone()));
    if faults.is_empty() && !rehearsal.is_good() {
        faults.push(format!("the outcome is {}", rehearsal.ending));
    }
    let logged =
        |line: LogLine| Logged { at: since_start(&line), policy: line.policy, hook: line.hook, text: line.text };
    let played = Played {
        file: clip(&file.to_string_lossy(), 4096),
        passed: faults.is_empty(),
        outcome: rehearsal.ending,
        faults,
        log: transcript.lines.into_iter().map(logged).collect(),
        log_dropped: transcript.dropped,
    };
    Ok((rehearsal, played))
}
