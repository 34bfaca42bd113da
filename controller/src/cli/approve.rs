//! `usher approve`.

use anyhow::{Context, bail};
use serde::Serialize;

use super::live_plan::{self, LivePlan};
use super::{Access, Answer, Output, block_on, confirm};
use crate::cluster::{ApiError, Home};
use crate::facts::{Text, clip};
use crate::plan::approval::{self, Approval};
use crate::plan::{munge_version, names};
use crate::report::text;

/// The controller writes the Plan's status meanwhile, so our write may conflict and need another try.
const ATTEMPTS: usize = 5;

/// Approve a Plan's present target, or groups or nodes of it, for the `approval` policy.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    /// Groups or nodes [default: the whole target]
    #[arg(value_name = "GROUP-OR-NODE")]
    parts: Vec<String>,
    /// Approve only if this is the version that waits
    #[arg(long, value_name = "VERSION")]
    if_version: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Approved<'a> {
    plan: &'a str,
    version: Text,
    hash: Text,
    /// The approved groups or nodes. Empty if the whole target is approved.
    parts: Vec<Text>,
    approved: bool,
    /// The controller has seen the approval, and the target is still the same.
    confirmed: bool,
    #[serde(skip)]
    doubt: Option<String>,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    if let Some(part) = args.parts.iter().find(|part| !approval::is_part(part) || **part != clip(part, 253)) {
        bail!("{:?} is not the name of a group or a node: give each as an argument of its own", clip(part, 80));
    }
    let answer = block_on(async {
        let home = access.home().await?;
        for _ in 1..ATTEMPTS {
            match approve(&home, &args).await {
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {}
                result => return result,
            }
        }
        approve(&home, &args).await
    })?;
    let Approved { plan, version, parts, approved, .. } = &answer;
    args.output.print(&answer, || match text::names(parts, parts.len()) {
        _ if !approved => format!("Nothing is approved: the version of {plan} is {version}."),
        _ if !answer.confirmed => {
            format!(
                "The approval of {version} of {plan} is only recorded: {}.",
                answer.doubt.as_deref().unwrap_or_default()
            )
        }
        parts if parts.is_empty() => format!("{version} of {plan} is approved."),
        parts => format!("{version} of {plan} is approved for {parts}."),
    })?;
    Ok(Answer::good_if(answer.confirmed))
}

async fn approve<'a>(home: &Home, args: &'a Args) -> anyhow::Result<Approved<'a>> {
    let mut plan = LivePlan::once_judged(home, &args.plan).await?;
    let progress =
        plan.progress().context("usher has not judged the Plan as last edited: is the controller running?")?;
    let target =
        progress.target.with_context(|| format!("the Plan has no target yet: see `usher why {}`", args.plan))?;
    let parts = known_parts(home, &args.parts).await?;
    let approved = args.if_version.as_ref().is_none_or(|version| munge_version(version) == *target.version);
    let mut doubt = None;
    if approved {
        let (approval, annotations) =
            (Approval { hash: &target.hash, content: &progress.content }, &plan.facts.annotations);
        let same_job = annotations.get(names::APPROVED_JOB).and_then(|written| approval.is_same_job(written));
        let same_job = same_job.unwrap_or(!progress.edited_since_approval);
        let entries = approval.entries(&parts, annotations.list(names::APPROVE), same_job, &plan.status.latest_hash);
        plan.reannotate(home, &[(names::APPROVE, &entries), (names::APPROVED_JOB, &approval.job())]).await?;
        doubt = confirm::judged(home, &mut plan).await.or_else(|| {
            let now = plan.progress()?;
            let is_same = now.target.is_some_and(|now| now.hash == target.hash) && now.content == progress.content;
            (!is_same).then(|| "the Plan has changed meanwhile; look at it, and approve again".to_owned())
        });
    }
    let confirmed = approved && doubt.is_none();
    Ok(Approved { plan: &args.plan, version: target.version, hash: target.hash, parts, approved, confirmed, doubt })
}

/// Checks that each part is a node's name or a label's value. The policy would silently ignore anything else.
async fn known_parts(home: &Home, parts: &[String]) -> anyhow::Result<Vec<Text>> {
    let listed = if parts.is_empty() { Ok(Vec::new()) } else { live_plan::nodes(home, &[], None).await };
    let nodes = match listed {
        Err(error) if matches!(error.downcast_ref(), Some(ApiError::MissingRight(_))) => {
            return Ok(parts.iter().map(|part| part.as_str().into()).collect());
        }
        listed => listed?,
    };
    let known = |part: &String| {
        let node = nodes.iter().find(|node| *node.name == **part);
        let node = node.or_else(|| nodes.iter().find(|node| **node.hostname() == **part));
        let is_group = || nodes.iter().any(|node| node.labels.iter().any(|(_, value)| value == part));
        let name = node.map(|node| node.name.clone()).or_else(|| is_group().then(|| part.as_str().into()));
        name.with_context(|| format!("no node has the name {part:?}, or a label with that value: see `usher why`"))
    };
    parts.iter().map(known).collect()
}
