//! `usher wait`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::live_plan::LivePlan;
use super::{Access, Answer, Output, block_on};
use crate::cluster::{self, ApiError, Home, Liveness};
use crate::facts::{Pairs, Timestamp, clip};
use crate::job;
use crate::plan::{self, names};
use crate::report::{NodeCounts, Progress, STANDSTILL, State, printed_message, text};
use crate::rollout::{self, Fault, Hook, Input, NodeIndex, Policies, PolicyInfo, Question, View};

const POLL: Duration = Duration::from_millis(500);
const BETWEEN_CHECKS: Duration = Duration::from_secs(10);

/// Wait until a Plan, as last edited, is complete or has stopped. Exits with 1 unless it is complete.
#[derive(clap::Args)]
pub struct Args {
    plan: String,
    /// Give up after this long, such as 90s or 2h [default: never]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum End {
    Complete,
    Stopped,
    TimedOut,
}

#[derive(Serialize)]
struct Ended<'a> {
    plan: &'a str,
    outcome: End,
    version: &'a str,
    message: String,
}

pub fn run(args: Args, access: &Access) -> anyhow::Result<Answer> {
    let start = Instant::now();
    let (outcome, plan, liveness) = block_on(async {
        let home = access.home().await?;
        let mut plan = LivePlan::get(&home, &args.plan).await?;
        let (mut liveness, mut checked) = (Liveness::Unknown, start);
        loop {
            if let Some(end) = end_of(&home, &plan).await {
                return Ok((end, plan, liveness));
            }
            if args.timeout.is_some_and(|limit| start.elapsed() >= limit) {
                return Ok((End::TimedOut, plan, liveness.again(&home).await));
            }
            // It waits on, since the upgrade itself may have taken the controller's node down.
            if checked.elapsed() >= BETWEEN_CHECKS {
                let was_dead = liveness.problem().is_some();
                (liveness, checked) = (liveness.again(&home).await, Instant::now());
                liveness
                    .problem()
                    .filter(|_| !was_dead)
                    .inspect(|why| anstream::eprintln!("Still waiting, but {why}."));
            }
            tokio::time::sleep(POLL).await;
            match LivePlan::get(&home, &args.plan).await {
                // The upgrade may restart the API server, which answers Forbidden until it has loaded RBAC.
                Err(error)
                    if matches!(error.downcast_ref().map(ApiError::code), Some(None | Some(401 | 403 | 429))) => {}
                read => plan = read?,
            }
        }
    })?;
    let dead = liveness.problem().filter(|_| outcome == End::TimedOut);
    let message = clip(dead.unwrap_or(printed_message(&plan.status)), 1500);
    let skipped = plan.progress().map_or(0, |progress| progress.counts.skipped);
    let ended = Ended { plan: &args.plan, outcome, version: &plan.status.latest_version, message };
    let Ended { plan: name, version, message, .. } = &ended;
    args.output.print(&ended, || match outcome {
        End::Complete if skipped > 0 => {
            format!("{name} is complete at {}, without {}.", clip(version, 200), text::counted(skipped, "skipped node"))
        }
        End::Complete => format!("{name} is complete at {}.", clip(version, 200)),
        End::Stopped => format!("{name} has stopped: {message}"),
        End::TimedOut if plan.progress().is_none() && dead.is_none() => {
            format!("usher has not judged {name} as last edited: is it running?")
        }
        End::TimedOut => format!("{name} is not complete yet: {message}"),
    })?;
    Ok(Answer::good_if(outcome == End::Complete))
}

fn timeout(text: &str) -> Result<Duration, String> {
    let duration = plan::parse_duration(text).map_err(|error| error.to_string())?;
    duration.try_into().map_err(|_| "it is negative".to_owned())
}

async fn end_of(home: &Home, plan: &LivePlan) -> Option<End> {
    if plan.status.condition(STANDSTILL).is_some() {
        return Some(End::Stopped);
    }
    let progress = plan.progress()?;
    let end = match progress.state {
        State::Complete => End::Complete,
        State::Stopped | State::Invalid => End::Stopped,
        State::Rolling | State::Waiting => return None,
    };
    match is_up_to_date(home, plan, &progress).await {
        Ok(up_to_date) => up_to_date.then_some(end),
        // A user who may read only Plans cannot check the nodes, so the status is trusted.
        Err(error) => matches!(error.downcast_ref(), Some(ApiError::MissingRight(_))).then_some(end),
    }
}

/// Checks the status against the nodes and Secrets. A rerun, a retry, a new node or a changed Secret does not edit the
/// Plan, so `observedGeneration` cannot show that the status is stale.
async fn is_up_to_date(home: &Home, plan: &LivePlan, progress: &Progress) -> anyhow::Result<bool> {
    let snapshot = cluster::snapshot(home).await?;
    let (facts, ledger, name) = (&snapshot.facts, snapshot.ledger?, &plan.facts.name);
    let settings = &Arc::new(job::Settings::new(&home.name, &home.namespace));
    let input =
        Input { facts, ledger: ledger.as_ref(), settings, now: Timestamp::now(), standstill: Some(""), focus: None };
    let reports = rollout::pass(input, &mut NoPolicies, &mut NodeIndex::default()).reports;
    let Some(report) = reports.iter().find(|report| report.name == *name) else { return Ok(false) };
    if progress.state == State::Invalid {
        return Ok(State::of(report) == State::Invalid);
    }

    let asks = |annotations: &Pairs| [names::RETRY, names::SKIP].iter().any(|key| annotations.lists(key, name));
    let mut slots = ledger.iter().flat_map(|ledger| &ledger.slots).filter(|slot| slot.plan() == name);
    let admits_none =
        progress.waits.iter().any(|wait| wait.stops && !wait.shadow && &*wait.kind == Hook::Review.name());
    let retry_is_coming = !admits_none && slots.any(|slot| slot.is_retry_requested(&facts.jobs));
    Ok(report.latest.as_ref().is_some_and(|latest| *latest.hash == plan.status.latest_hash)
        && NodeCounts::of(report) == progress.counts
        && !retry_is_coming
        && !facts.nodes.iter().any(|node| asks(&node.annotations)))
}

/// An empty set of policies. The pass here only counts nodes.
pub(super) struct NoPolicies;

impl Policies for NoPolicies {
    fn begin_pass(&mut self, _: Timestamp) -> Vec<PolicyInfo> {
        Vec::new()
    }

    fn selects(&self, _: usize, _: &str, _: Option<&Pairs>) -> bool {
        false
    }

    fn ask(&mut self, _: usize, _: &Arc<View>, _: Question<'_>) -> Result<rollout::Answer, Fault> {
        Err(Fault { cause: "there is no such policy".into(), retry: None })
    }

    fn end_pass(&mut self) {}
}
