//! `usher policy test`.

use std::path::{Path, PathBuf};

use anyhow::bail;
use serde::Serialize;

use super::build;
use super::local::{Local, loader};
use crate::cli::{Answer, Output, print};
use crate::facts::{Text, clip};
use crate::input::{self, Problem};
use crate::policy::{Loader, Manifest, Source};
use crate::report::text::counted;
use crate::rollout::WaitSource;
use crate::simulate::{Ending, Rehearsal, Setup};

const TIMELINE_LINES: usize = 60;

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
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    let files = scenarios(&args)?;
    let built = args.module.map_or_else(|| build::compile(&args.folder), |module| Ok(Some(module)))?;
    let Some(path) = built else { return Ok(Answer::BadNews) };
    let (local, loader) = (Local::of_file_or_reference(&path, &args.folder)?, loader()?);
    let Some((_compiled, description)) = build::tried(&local, &loader, &path) else { return Ok(Answer::BadNews) };

    let mut scenarios = Vec::new();
    for file in files {
        let (rehearsal, faults) = play(&file, &local, &description.name, &loader)?;
        let (file, passed) = (clip(&file.to_string_lossy(), 4096), faults.is_empty());
        if !args.output.is_json() && passed {
            print(format!("ok      {file}"))?;
        } else if !args.output.is_json() {
            let timeline = rehearsal.timeline(TIMELINE_LINES).to_string();
            let details = faults.iter().map(String::as_str).chain([""]).chain(timeline.lines());
            print(format!("FAILED  {file}\n{}", details.map(|line| format!("    {line}\n")).collect::<String>()))?;
        }
        scenarios.push(Played { file, passed, outcome: rehearsal.ending, faults });
    }
    let (all, failed) = (scenarios.len() as u64, scenarios.iter().filter(|played| !played.passed).count());
    let report = Report { passed: failed == 0, scenarios };
    args.output.print(&report, || match failed {
        0 => format!("{} passed", counted(all, "scenario")),
        _ => format!("{failed} of {} failed", counted(all, "scenario")),
    })?;
    Ok(Answer::good_if(report.passed))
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

fn play(file: &Path, local: &Local, name: &str, loader: &Loader) -> Result<(Rehearsal, Vec<String>), Problem> {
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

    let rehearsal = setup.play(loader, |_, _| {})?;
    let waits = rehearsal.reports.iter().flat_map(|report| &report.waits);
    let mut failed =
        waits.filter(|wait| matches!(&wait.source, WaitSource::Unusable { name, .. } if under_test.contains(name)));
    faults.extend(
        failed.next().filter(|_| faults.is_empty()).map(|wait| format!("the policy failed: {}", wait.reason.text)),
    );
    faults.extend(rehearsal.unmet.clone().unwrap_or_else(|| rehearsal.causes.clone()));
    if faults.is_empty() && !rehearsal.is_good() {
        faults.push(format!("the outcome is {}", rehearsal.ending));
    }
    Ok((rehearsal, faults))
}
