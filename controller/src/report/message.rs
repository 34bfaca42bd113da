//! The one line that `kubectl get plans` prints: progress first, then what holds the rest.

use std::collections::HashSet;

use super::text;
use crate::facts::{Text, clip};
use crate::plan::names;
use crate::rollout::{Cause, Hook, Phase, PlanReport, Standing, Wait, WaitSource};

pub(super) const MESSAGE_BYTES: usize = 1500;
const BLOCKERS_SHOWN: usize = 3;
const PARTS_SHOWN: usize = 6;

/// How useful a wait is to the reader, most useful first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    Everything,
    Fault,
    Failure,
    Person,
    Slot,
    Other,
    /// It only waits for nodes that are being upgraded.
    Turn,
    Shadow,
}

/// `all` are the reports of the same pass, which explain a deadlock.
pub fn message(report: &PlanReport, all: &[PlanReport]) -> String {
    let waits = by_interest(report);
    if let Some(wait) = waits.iter().find(|wait| wait.source == WaitSource::Core(Cause::Standstill)) {
        return text::reason(&wait.reason);
    }
    let mut clauses = vec![progress(report)];
    clauses.extend(report.problem.iter().map(ToString::to_string));
    clauses.extend(deadlock(report, all));
    clauses.extend(failures(report));
    let blockers = blockers(report, &waits);
    clauses.extend(blockers.iter().map(|wait| text::wait(wait, &report.slots)));
    // Mention the nodes being upgraded before the waits for them.
    let at = clauses.len() - blockers.iter().filter(|wait| interest(wait, report) == Interest::Turn).count();
    clauses.splice(at..at, under_way(report, &blockers));
    clauses.extend(deferral(report, &waits));
    let defers_firing =
        |wait: &&&Wait| matches!(wait.source, WaitSource::Policy { hook: Hook::Schedule, shadow: false, .. });
    clauses.extend(waits.iter().find(defers_firing).map(|wait| text::wait(wait, &report.slots)));
    clauses.extend(text::next_firing(&report.schedule, &clauses).filter(|_| report.problem.is_none()));
    clauses.extend(report.channel_error.iter().map(|error| format!("{}: {error}", text::CHANNEL_FAILS)));
    clauses.extend(advice(report));
    clauses.extend(report.remarks.iter().take(2).map(|remark| format!("{}: {}", remark.policy, remark.text)));
    let shadows = waits.iter().filter(|wait| wait.source.is_shadow());
    clauses.extend(shadows.take(2).map(|wait| text::wait(wait, &report.slots)));
    clip(&clauses.join("; "), MESSAGE_BYTES)
}

/// The Plan's waits, the main blocker first.
pub fn by_interest(report: &PlanReport) -> Vec<&Wait> {
    let mut waits: Vec<&Wait> = report.waits.iter().collect();
    waits.sort_by_cached_key(|wait| interest(wait, report));
    waits
}

fn interest(wait: &Wait, report: &PlanReport) -> Interest {
    let reason = &wait.reason;
    let under_way = |node: &Text| report.slots.iter().any(|slot| slot.node == *node);
    let awaits_more = reason.until.is_some() || !reason.plans.is_empty() || !reason.facts.is_empty();
    match wait.source {
        _ if wait.source.is_shadow() => Interest::Shadow,
        WaitSource::Core(Cause::Standstill | Cause::Plan) => Interest::Everything,
        WaitSource::Unusable { .. } | WaitSource::Core(Cause::Refused | Cause::Requires | Cause::Ledger) => {
            Interest::Fault
        }
        WaitSource::Core(Cause::Failure) | WaitSource::Policy { hook: Hook::Recover, .. } => Interest::Failure,
        _ if wait.stops || reason.person.is_some() => Interest::Person,
        WaitSource::Core(Cause::Drain | Cause::Job)
        | WaitSource::Policy { hook: Hook::Proceed | Hook::Release, .. } => Interest::Slot,
        _ if !awaits_more && !reason.nodes.is_empty() && reason.nodes.iter().all(under_way) => Interest::Turn,
        _ => Interest::Other,
    }
}

fn progress(report: &PlanReport) -> String {
    let counts = &report.counts;
    let mut text = format!("{}/{} done", counts[Standing::Done], counts.total());
    if report.not_needed > 0 {
        text = format!("{text}, {} of them not needed", report.not_needed);
    }
    for (standing, word) in [(Standing::Failed, "failed"), (Standing::Skipped, "skipped")] {
        if counts[standing] > 0 {
            text = format!("{text}, {} {word}", counts[standing]);
        }
    }
    if report.parts.len() > 1 && !report.complete {
        let parts = report.parts.iter().take(PARTS_SHOWN);
        let parts: Vec<String> = parts.map(|part| format!("{} {}/{}", part.name, part.done, part.total)).collect();
        let more = if report.parts.len() > PARTS_SHOWN { ", …" } else { "" };
        text = format!("{text} ({}{more})", parts.join(", "));
    }
    text
}

/// Names each party, the Plan that it awaits, and the policies that say so.
fn deadlock(report: &PlanReport, all: &[PlanReport]) -> Option<String> {
    let parties = &report.deadlock;
    if parties.len() == 1 && !report.waits.iter().any(|wait| wait.reason.plans.contains(&report.name)) {
        return Some("deadlock: its nodes await each other".to_owned());
    }
    let links = parties.iter().zip(parties.iter().cycle().skip(1)).map(|(plan, awaited)| {
        let waits = all.iter().filter(|other| other.name == *plan).flat_map(|other| &other.waits);
        let waits = waits.filter(|wait| !wait.source.is_shadow() && wait.reason.plans.contains(awaited));
        let mut policies: Vec<&Text> = waits.filter_map(|wait| wait.source.policy()).collect();
        policies.sort();
        policies.dedup();
        match text::few_names(&policies, policies.len()) {
            policies if policies.is_empty() => format!("{plan} awaits {awaited}"),
            policies => format!("{plan} awaits {awaited} by {policies}"),
        }
    });
    (!parties.is_empty()).then(|| format!("deadlock: {}", links.collect::<Vec<_>>().join(", ")))
}

fn failures(report: &PlanReport) -> Option<String> {
    let failed = report.slots.iter().filter(|slot| slot.phase == Phase::Failed);
    let (slot, failure) = failed.filter_map(|slot| Some((slot, slot.failure.as_ref()?))).min_by_key(|(_, it)| it.at)?;
    Some(format!("{} failed: {}", slot.node, text::failure(failure)))
}

/// The most useful wait from each of the first few sources, except those that other clauses cover.
fn blockers<'a>(report: &PlanReport, waits: &[&'a Wait]) -> Vec<&'a Wait> {
    let told_elsewhere = |wait: &Wait| match wait.source {
        WaitSource::Policy { hook: Hook::Schedule | Hook::Supersede, .. } | WaitSource::Core(Cause::Plan) => true,
        _ => wait.source.is_shadow(),
    };
    let mut heard = HashSet::new();
    let candidates = waits.iter().copied().filter(|wait| !told_elsewhere(wait));
    let mut shown: Vec<&Wait> = candidates.filter(|wait| heard.insert(&wait.source)).take(BLOCKERS_SHOWN).collect();
    let telling = shown.iter().filter(|wait| interest(wait, report) != Interest::Turn).count();
    shown.truncate(telling.max(1));
    shown
}

/// The nodes that no blocker names, by phase.
fn under_way(report: &PlanReport, blockers: &[&Wait]) -> Vec<String> {
    let named = |node: &Text| blockers.iter().any(|wait| wait.nodes.contains(node));
    let phases =
        [Phase::Rebooting, Phase::Upgrading, Phase::Draining, Phase::Preparing, Phase::Settling, Phase::Admitted];
    let of_phase = |phase: Phase| report.slots.iter().filter(move |slot| slot.phase == phase && !named(&slot.node));
    let mut groups: Vec<(&str, Vec<&Text>)> = Vec::new();
    for slot in phases.into_iter().flat_map(of_phase) {
        let activity = text::activity(slot.phase, slot.step);
        match groups.iter_mut().find(|(known, _)| *known == activity) {
            Some((_, nodes)) => nodes.push(&slot.node),
            None => groups.push((activity, vec![&slot.node])),
        }
    }
    groups.into_iter().map(|(activity, nodes)| text::nodes_that_are(&nodes, nodes.len(), activity)).collect()
}

fn deferral(report: &PlanReport, waits: &[&Wait]) -> Option<String> {
    let is_deferral =
        |wait: &&&Wait| matches!(wait.source, WaitSource::Policy { hook: Hook::Supersede, shadow: false, .. });
    let why = text::wait(waits.iter().find(is_deferral)?, &report.slots);
    Some(match (&report.latest, &report.current) {
        (Some(latest), Some(current)) if latest.version != current.version => format!("{} is {why}", latest.version),
        _ => format!("an edit is {why}"),
    })
}

fn advice(report: &PlanReport) -> Option<String> {
    let is_scheduled = report.schedule.next_firing.is_some();
    if report.unrolled > 0 && !is_scheduled {
        let nodes = text::counted(report.unrolled, "done node");
        Some(format!("an edit will not roll to {nodes}: to make it, annotate the Plan with {}=spec", names::ROLL_ON))
    } else if report.complete && report.counts.total() == 0 {
        Some("no node is left to it: check spec.nodeSelector and the nodes' labels".to_owned())
    } else if report.complete && !is_scheduled {
        Some(format!("to run it again: usher rerun {}, or a new value in the annotation {}", report.name, names::RUN))
    } else {
        None
    }
}
