//! What a Plan's record takes over from the nodes' marks, so that no hold is lost with a Plan or with the ledger.

use std::collections::BTreeMap;

use super::approvals::approved_hashes;
use crate::facts::{Firings, NodeFacts, Outcome, PlanFacts, Progress, Record, Target, Timestamp};
use crate::plan::names;
use crate::rollout::{ActiveTarget, PlanId, PlanRecord, Rollout, View};

/// When a node was last done for a target, which the Plan may have had before.
pub(super) fn last_done(view: &View, plan: PlanId, target: &Target) -> Option<Timestamp> {
    done_marks(view, plan).filter(|last| last.target.serves(target)).map(|last| last.at).max()
}

/// Completes the record of a Plan that the ledger does not know.
pub(super) fn from_marks(view: &View, plan: PlanId, facts: &PlanFacts, record: &mut PlanRecord) {
    for hash in approved_hashes(facts) {
        let first = done_marks(view, plan).filter(|last| *last.target.hash == *hash).min_by_key(|last| last.at);
        record.approved.extend(first.and_then(|first| Some((hash.into(), first.target.content.clone()?))));
    }

    let marked = last_records(view, plan).filter(|last| last.target.serves(&record.latest)).map(|last| last.firing);
    let marked = Firings { last_firing: marked.max().flatten(), ..Firings::default() };
    // The status also knows a firing that has reached no node yet, and the one that is awaited. It may lag behind.
    let reported = facts.reported_firings.as_ref().filter(|(hash, _)| *hash == record.latest.hash);
    let reported = reported.map(|(_, firings)| *firings).filter(|firings| firings.last_firing >= marked.last_firing);
    let active = &mut record.current;
    active.schedule = reported.unwrap_or(marked);

    let firing = active.schedule.last_firing;
    let Some((target, rollout)) = unfinished_rollout(view, plan, facts, &record.latest, firing) else { return };
    active.schedule.running |= reported.is_none() && firing.is_some();
    if !target.serves(&record.latest.running(&facts.spec.content)) {
        let last_release = last_done(view, plan, &target);
        *active = ActiveTarget { target, interrupted: true, last_release, ..active.clone() };
    }
    // It has no `first_began`, so that a window has its say again.
    active.rollout = Some(rollout);
}

/// The target that was run last, if it has yet to reach a node that was there at the time.
fn unfinished_rollout(
    view: &View,
    plan: PlanId,
    facts: &PlanFacts,
    latest: &Target,
    firing: Option<Timestamp>,
) -> Option<(Target, Rollout)> {
    let done_marks = || done_marks(view, plan).filter(|last| last.is_since(firing));
    let key = &view.plan(plan).mark;
    let open: Vec<_> = view.facts.nodes.iter().filter_map(|node| node.mark(key)?.slot.as_deref()).collect();
    let mut targets = done_marks().map(|last| &last.target).chain(open.iter().map(|open| &open.target));
    let latest_has_begun = targets.any(|target| target.serves(latest));
    let upgraded = open.iter().filter_map(|open| match open.progress {
        Progress::Succeeded(at) => Some((&open.target, at)),
        // Beside nodes of the latest target, a Job of another is only left over.
        Progress::Running if !latest_has_begun => Some((&open.target, view.now)),
        _ => None,
    });
    let runs: Vec<_> = done_marks().map(|last| (&last.target, last.at)).chain(upgraded).collect();
    let (target, last) = *runs.iter().max_by_key(|(_, at)| *at)?;
    let wanted = Target { content: target.content.clone().filter(|_| facts.rolls_on_spec()), ..target.clone() };
    let label = names::done_label(&facts.name);
    let lacks_it = |node: &NodeFacts| {
        let last = node.mark(key).and_then(|mark| mark.last.as_ref());
        match node.labels.get(&label) {
            Some(names::DISABLED) => false,
            Some(hash) if *hash == *wanted.hash && wanted.run.is_none() && last.is_none() => firing.is_some(),
            _ => last.is_none_or(|last| !last.target.serves(&wanted) || !last.is_since(firing)),
        }
    };
    let is_selected =
        |node: &NodeFacts| facts.selector.as_ref().is_some_and(|selector| selector.matches(|key| node.labels.get(key)));
    view.facts
        .nodes
        .iter()
        .find(|node| node.created <= last && !node.is_being_removed() && is_selected(node) && lacks_it(node))?;

    let began = runs.iter().filter(|(ran, _)| ran.serves(&wanted)).map(|(_, at)| *at).min()?;
    let released = done_marks().filter(|last| last.target.serves(&wanted)).count() as u32;
    Some((target.clone(), Rollout { began, upgrade_started: true, released, notes: BTreeMap::new() }))
}

fn done_marks(view: &View, plan: PlanId) -> impl Iterator<Item = &Record> {
    last_records(view, plan).filter(|last| last.outcome == Outcome::Done)
}

fn last_records(view: &View, plan: PlanId) -> impl Iterator<Item = &Record> {
    let key = &view.plan(plan).mark;
    view.facts.nodes.iter().filter_map(move |node| node.mark(key)?.last.as_ref())
}
