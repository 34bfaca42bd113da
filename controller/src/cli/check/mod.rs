//! `usher check`: finds what is wrong with Plans and policies before the controller acts on them.

mod advice;
mod crd;
mod forecast;
mod limits;
mod live;
mod notifiers;
mod plans;
mod policies;
mod report;
mod safeguards;
mod secrets;

use std::path::PathBuf;

use anyhow::bail;
use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::{Node, Secret};

use super::{Access, Answer, Output, block_on};
use crate::facts::{NodeFacts, wire};
use crate::input::{self, Document, Problem};
use crate::plan::Plan;
use report::Report;

/// Find faults in Plans and policies, in files or in the cluster
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if there is an error, and with 2 if a file or the cluster cannot be read.")]
pub struct Args {
    /// Manifests, folders of them, or - for standard input. Nodes and Secrets among them are taken into account
    #[arg(value_name = "FILE", required_unless_present = "live")]
    files: Vec<PathBuf>,
    /// Check the cluster, with any files laid over it, and say what usher would upgrade again or hold
    #[arg(long)]
    live: bool,
    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
}

/// What is checked, and what it is checked against.
#[derive(Default)]
struct Subject {
    plans: Vec<Document>,
    policies: Vec<Document>,
    notifiers: Vec<Document>,
    secrets: Vec<Secret>,
    nodes: Vec<NodeFacts>,
    /// The controller's namespace, if a cluster was read. Without a cluster, an absent Secret is not reported.
    namespace: Option<String>,
    /// The names of the controller's own ConfigMaps, once a cluster has been read.
    reserved: Vec<String>,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let (mut subject, mut report) = (Subject::default(), Report::default());
    let (mut unreadable, mut laid_over) = (0, Vec::new());
    for file in input::expand(&args.files)? {
        match input::read_file(&file) {
            Ok(documents) => {
                laid_over.extend(documents.iter().filter(|it| args.live && forecast::counts(it)).cloned());
                documents.into_iter().for_each(|document| subject.add(document, &mut report.problems));
            }
            Err(problem) => {
                unreadable += 1;
                report.problems.push(problem);
            }
        }
    }
    if args.live {
        block_on(live::read(access, &mut subject, &mut report.problems))?;
    } else if subject.plans.is_empty()
        && subject.policies.is_empty()
        && subject.notifiers.is_empty()
        && report.problems.is_empty()
    {
        bail!("the files hold no Plan and no policy; a Plan has apiVersion {} and kind Plan", Plan::API_VERSION);
    }
    plans::check(&subject, &mut report);
    limits::of_ledger(&subject, &mut report);
    let loaded = policies::check(&subject, &mut report)?;
    block_on(secrets::check(args.live.then_some(access), &subject, &loaded, &mut report))?;
    if args.live {
        match block_on(async { safeguards::holds(&access.home().await?, &subject, &report, &loaded).await }) {
            Ok(holds) => report.holds = Some(holds),
            Err(error) => report.go_without("the safeguards' holds", &error),
        }
        if let Err(error) = forecast::warn(access, &subject, laid_over, &mut report) {
            report.go_without(forecast::SUBJECT, &error);
        }
    }
    report.notifiers = subject.notifiers.iter().map(|map| map.name().to_owned()).collect();
    report.finish(args.strict);
    args.output.print(&report, || report.text(args.live && args.files.is_empty()))?;
    if unreadable > 0 {
        bail!("{} could not be read", report::count(unreadable, "file"));
    }
    Ok(Answer::good_if(report.ok))
}

impl Subject {
    /// Takes in one document. Kinds that usher does not read are ignored.
    fn add(&mut self, document: Document, problems: &mut Vec<Problem>) {
        let outcome = if document.is::<Plan>() {
            self.plans.push(document);
            Ok(())
        } else if notifiers::is_one(&document) {
            self.notifiers.push(document);
            Ok(())
        } else if document.is_meant_as_policy() {
            self.policies.push(document);
            Ok(())
        } else if document.is::<Secret>() {
            // A Secret encrypted with SOPS does not parse. That is no error: the Plan's hash is then unknown.
            document.parse().map(|secret| self.secrets.push(secret)).map_err(Problem::into_warning)
        } else if document.is::<Node>() {
            document.parse::<wire::Node>().map(|node| self.nodes.push(node.into()))
        } else {
            document.misnamed().map_or(Ok(()), Err)
        };
        problems.extend(outcome.err());
    }
}
