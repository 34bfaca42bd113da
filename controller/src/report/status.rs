//! A Plan's status, with the conditions and reasons that readers of system-upgrade-controller's expect.

use super::message::{MESSAGE_BYTES, message};
use super::{Progress, State, text};
use crate::facts::{Facts, PlanFacts, Timestamp, clip};
use crate::plan::{Condition, PlanStatus};
use crate::rollout::{Phase, PlanReport, Problem};

pub const COMPLETE: &str = "Complete";
pub const VALIDATED: &str = "Validated";
pub const LATEST_RESOLVED: &str = "LatestResolved";
pub const VERSION_LOCKED: &str = "VersionLocked";
pub const STANDSTILL: &str = "Standstill";
/// kstatus, and so Flux and Helm, report a failure while this is True.
pub const STALLED: &str = "Stalled";

/// The status that should follow `before`. It equals `before` if there is no news, whatever the time.
///
/// `all` and `facts` are those of the pass that made the report.
pub fn status(
    report: &PlanReport,
    all: &[PlanReport],
    facts: &Facts,
    before: &PlanStatus,
    now: Timestamp,
) -> PlanStatus {
    let locked = report.locked.as_ref().map(|sentence| condition(VERSION_LOCKED, "True", "RolloutUnderWay", sentence));
    let (validated, resolved) = (validated(report), resolved(report, before));
    let mut complete = complete(report, all);
    // `standard` is asked only about a Plan that could start a node, and after the other policies.
    if let Some(reason) = facts.paused_all.as_ref().filter(|_| !complete.message.contains(text::ALL_PAUSED)) {
        let pause = text::paused_all(reason);
        complete.message = format!("{}; {pause}", clip(&complete.message, MESSAGE_BYTES - pause.len() - 2));
    }
    // kubectl prints the first message that it finds.
    if !validated.message.is_empty() || !resolved.message.is_empty() {
        complete.message.clear();
    }
    let progress = Progress::new(report, facts);
    let mut conditions = vec![complete, validated, resolved];
    conditions.extend(stalled(&conditions, Some(&progress)).into_iter().chain(locked));
    let latest = report.latest.as_ref();
    let undated = PlanStatus {
        observed_generation: Some(match report.problem {
            // Until the channel answers, nobody knows whether this generation can run.
            Some(Problem::Resolving) => last_judged(before),
            _ => report.generation,
        }),
        conditions,
        latest_version: latest.map_or_else(|| before.latest_version.clone(), |target| target.version.to_string()),
        latest_hash: latest.map_or_else(|| before.latest_hash.clone(), |target| target.hash.to_string()),
        applying: report.applying.iter().map(ToString::to_string).collect(),
        usher: serde_json::to_value(progress).ok(),
    };
    following(undated, before, now)
}

/// Sets the timestamps of the conditions in `status`, keeping those from `before` where nothing changed.
pub fn following(mut status: PlanStatus, before: &PlanStatus, now: Timestamp) -> PlanStatus {
    status.conditions = status.conditions.into_iter().map(|condition| dated(condition, before, now)).collect();
    status
}

/// Adds or removes the condition that says why usher is doing nothing. It goes first among the conditions.
///
/// The rest of the status is kept, since usher is not managing the Plan. But an edited Plan is no longer `Complete`, and
/// every generation is `Stalled`.
pub fn with_standstill(before: &PlanStatus, plan: &PlanFacts, why: Option<&str>, now: Timestamp) -> PlanStatus {
    let progress = Progress::read(before);
    let edited = progress.as_ref().is_some_and(|progress| !progress.judges(plan));
    let others = before.conditions.iter().filter_map(|was| match &*was.type_ {
        STANDSTILL | STALLED | VERSION_LOCKED => None,
        COMPLETE if edited => Some(condition(COMPLETE, "False", "Waiting", "")),
        _ => Some(was.clone()),
    });
    let own = why.map(|why| condition(STANDSTILL, "True", "Standstill", why));
    let mut conditions = Vec::from_iter(own.into_iter().chain(others));
    let locked = before.condition(VERSION_LOCKED).cloned();
    conditions.extend(stalled(&conditions, progress.as_ref()).into_iter().chain(locked));
    let observed_generation = Some(if why.is_some() { plan.generation } else { last_judged(before) });
    following(PlanStatus { observed_generation, conditions, ..before.clone() }, before, now)
}

/// The newest generation that a pass has spoken of. A standstill speaks of generations that no pass has seen.
fn last_judged(status: &PlanStatus) -> i64 {
    let by_a_pass = || Progress::read(status).map(|progress| progress.observed_generation);
    let judged = if status.condition(STANDSTILL).is_some() { by_a_pass() } else { status.observed_generation };
    judged.unwrap_or(PlanStatus::UNOBSERVED)
}

/// It repeats the message that kubectl prints, since GitOps tools show only its own.
fn stalled(conditions: &[Condition], progress: Option<&Progress>) -> Option<Condition> {
    let has = |kind: &str, status: &str| conditions.iter().any(|it| it.type_ == kind && it.status == status);
    let reason = match progress.map(|progress| progress.state) {
        _ if has(STANDSTILL, "True") => "Standstill",
        Some(State::Invalid) => "Invalid",
        Some(State::Stopped) => "Stopped",
        Some(State::Waiting) if has(LATEST_RESOLVED, "False") => "NoVersion",
        Some(State::Waiting | State::Rolling) if progress.is_some_and(Progress::has_broken_policy) => "PolicyBroken",
        _ => return None,
    };
    Some(condition(STALLED, "True", reason, first_message(conditions)))
}

/// What `kubectl get plans` prints.
pub fn printed_message(status: &PlanStatus) -> &str {
    first_message(&status.conditions)
}

fn first_message(conditions: &[Condition]) -> &str {
    conditions.iter().map(|condition| &*condition.message).find(|message| !message.is_empty()).unwrap_or_default()
}

/// Whether this change must be written at once, because other programs may act on it.
pub fn is_urgent(before: &PlanStatus, after: &PlanStatus) -> bool {
    let gist = |status: &PlanStatus| {
        let conditions = status.conditions.iter().map(|it| (it.type_.clone(), it.status.clone()));
        let progress = Progress::read(status).unwrap_or_default();
        (
            conditions.collect::<Vec<_>>(),
            (status.observed_generation, status.latest_hash.clone(), status.applying.is_empty()),
            (progress.observed_generation, progress.observed_annotations, progress.content, progress.paused_all),
            (progress.counts.failed, progress.state == State::Stopped),
        )
    };
    gist(before) != gist(after)
}

fn complete(report: &PlanReport, all: &[PlanReport]) -> Condition {
    let (status, reason) = match State::of(report) {
        _ if report.problem.is_some() => ("False", "NotReady"),
        State::Complete => ("True", "Complete"),
        _ if report.slots.iter().any(|slot| slot.phase == Phase::Failed) => ("False", "JobFailed"),
        State::Rolling => ("False", "SyncJob"),
        State::Stopped => ("False", "Stopped"),
        State::Waiting | State::Invalid => ("False", "Waiting"),
    };
    condition(COMPLETE, status, reason, &message(report, all))
}

fn validated(report: &PlanReport) -> Condition {
    match &report.problem {
        Some(problem @ (Problem::Invalid(_) | Problem::MissingSecret(_) | Problem::FieldsDropped { .. })) => {
            condition(VALIDATED, "False", "Error", &problem.to_string())
        }
        _ => condition(VALIDATED, "True", "PlanIsValid", ""),
    }
}

fn resolved(report: &PlanReport, before: &PlanStatus) -> Condition {
    match (&report.problem, before.condition(LATEST_RESOLVED)) {
        (Some(problem @ (Problem::NoVersion | Problem::ChannelFailed(_))), _) => {
            condition(LATEST_RESOLVED, "False", "Error", &problem.to_string())
        }
        (Some(_), Some(was)) if was.status == "True" => condition(LATEST_RESOLVED, "True", &was.reason, ""),
        (Some(_), _) => condition(LATEST_RESOLVED, "Unknown", "", ""),
        (None, _) => condition(LATEST_RESOLVED, "True", if report.from_channel { "Channel" } else { "Version" }, ""),
    }
}

fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Condition {
    Condition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: clip(message, MESSAGE_BYTES),
        ..Condition::default()
    }
}

fn dated(mut condition: Condition, before: &PlanStatus, now: Timestamp) -> Condition {
    let now = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let same_status = before.condition(&condition.type_).filter(|was| was.status == condition.status);
    let same = same_status.filter(|was| was.reason == condition.reason && was.message == condition.message);
    condition.last_transition_time = same_status.map_or_else(|| now.clone(), |was| was.last_transition_time.clone());
    condition.last_update_time = same.map_or(now, |was| was.last_update_time.clone());
    condition
}
