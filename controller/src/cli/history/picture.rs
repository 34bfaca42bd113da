//! A real rollout, in the picture that `usher simulate` draws of a pretend one.

use std::collections::{BTreeMap, BTreeSet};

use crate::facts::{Text, Timestamp};
use crate::history::History;
use crate::report::text::{counted, few_names, shape};
use crate::rollout::{Entry, Event, Phase};
use crate::simulate::{Chart, Millis, Span, Stretch, Waited};

/// None if no slot is on record from that time on.
pub(super) fn draw(history: &History, since: Option<Timestamp>, now: Timestamp) -> Option<String> {
    let starts = last_rollouts(history);
    let from = |plan: &Text| since.or(starts.get(plan).copied()).unwrap_or(Timestamp::MIN);
    let mut visits = history.visits();
    visits.retain_mut(|visit| {
        visit.stays.retain(|stay| stay.end.unwrap_or(now) >= from(&visit.plan));
        !visit.stays.is_empty()
    });
    let plans = BTreeSet::from_iter(visits.iter().map(|visit| &visit.plan));
    let is_drawn =
        |entry: &&Entry| entry.plan.as_ref().is_some_and(|plan| plans.contains(plan) && entry.at >= from(plan));
    let entries = Vec::from_iter(history.entries.iter().filter(is_drawn));
    let start = visits.iter().map(|visit| visit.stays[0].start.max(from(&visit.plan))).min()?;
    let start = entries.first().map_or(start, |first| first.at.min(start));

    let is_over = |plan: &&Text| {
        let of_rollout =
            |entry: &&&Entry| matches!(entry.event, Event::Began | Event::Ended | Event::CutShort | Event::Deleted);
        let last = entries.iter().rev().filter(of_rollout).find(|entry| entry.plan.as_ref() == Some(plan));
        last.is_none_or(|last| last.event != Event::Began)
    };
    let ends = visits.iter().flat_map(|visit| &visit.stays).map(|stay| stay.end.unwrap_or(now));
    let ends = ends.chain(entries.iter().filter(|entry| entry.event == Event::Ended).map(|entry| entry.at));
    let end = if plans.iter().all(is_over) { ends.max()? } else { now };
    let millis = |at: Timestamp| at.min(end).as_millisecond().saturating_sub(start.as_millisecond()).max(0);

    let mut stretches = Vec::new();
    for (visit, stay) in visits.iter().flat_map(|visit| visit.stays.iter().map(move |stay| (visit, stay))) {
        let (plan, node, phase) = (visit.plan.clone(), visit.node.clone(), stay.phase);
        stretches.push(Stretch { plan, node, phase, start: millis(stay.start), end: millis(stay.end.unwrap_or(end)) });
    }
    let mut told = BTreeSet::new();
    let trouble = |it: &&Entry| {
        let verb = [(Event::Failed, "failed on"), (Event::Skipped, "skipped")]
            .into_iter()
            .find(|(event, _)| *event == it.event)?
            .1;
        Some(format!("{} {verb} {}: {}", it.plan.as_ref()?, it.node.as_ref()?, it.reason))
            .filter(|line| told.insert(line.clone()))
    };
    let failures = entries.iter().filter_map(trouble);
    let gaps = history.entries.iter().filter(|entry| entry.event == Event::Gap && (start..=end).contains(&entry.at));
    let causes =
        Vec::from_iter(gaps.take(1).map(|gap| format!("The history has a gap before {:.0}.", gap.at)).chain(failures));
    let nodes = BTreeSet::from_iter(visits.iter().map(|visit| &*visit.node));
    let targets =
        Vec::from_iter(BTreeSet::from_iter(visits.iter().map(|visit| format!("{} {}", visit.plan, visit.version))));
    let took = Span((millis(end) + 999) / 1000 * 1000);
    let is_busy = |stretch: &&Stretch| matches!(stretch.phase, Phase::Preparing | Phase::Upgrading | Phase::Rebooting);
    let chart = Chart {
        title: if end == now { format!("Under way for {took}") } else { format!("Took {took}") },
        subtitle: format!(
            "{} on {}, from {start:.0}",
            few_names(&targets, targets.len()),
            counted(nodes.len() as u64, "node")
        ),
        causes: &causes,
        plans: Vec::new(),
        busy: stretches.iter().filter(is_busy).map(|stretch| (stretch.start, stretch.end)).collect(),
        stretches: &stretches,
        waits: &waits(&entries, &nodes, |at| millis(at.unwrap_or(end))),
        took: millis(end),
    };
    Some(chart.svg())
}

/// When each Plan's last rollout began, or began to wait for its first slot.
fn last_rollouts(history: &History) -> BTreeMap<&Text, Timestamp> {
    let (mut wanted, mut starts) = (BTreeMap::new(), BTreeMap::new());
    for (entry, plan) in history.entries.iter().filter_map(|entry| Some((entry, entry.plan.as_ref()?))) {
        match entry.event {
            Event::Target | Event::Fired => _ = wanted.insert(plan, entry.at),
            Event::Began => _ = starts.insert(plan, wanted.remove(plan).unwrap_or(entry.at)),
            _ => {}
        }
    }
    starts
}

/// One for each Plan and kind of reason, the longest first. `millis` takes none for the end of the picture.
fn waits(entries: &[&Entry], nodes: &BTreeSet<&str>, millis: impl Fn(Option<Timestamp>) -> Millis) -> Vec<Waited> {
    let (mut all, mut next) = (BTreeMap::new(), BTreeMap::new());
    for entry in entries.iter().rev().filter(|entry| entry.event == Event::Status) {
        let Some(plan) = &entry.plan else { continue };
        let period = (millis(Some(entry.at)), millis(next.insert(plan, entry.at)));
        for held in entry.waits.iter().rev() {
            let (reasons, periods): &mut (Vec<String>, BTreeSet<_>) =
                all.entry((plan, shape(&held.message, |word| nodes.contains(word)))).or_default();
            *reasons = vec![held.message.to_string()];
            periods.insert(period);
        }
    }
    // The message names the policy already.
    let waited = |((plan, _), (reasons, periods)): ((&Text, _), (_, BTreeSet<_>))| Waited {
        plan: plan.clone(),
        policy: None,
        shadow: false,
        reasons,
        periods: periods.into_iter().collect(),
    };
    let mut waits = Vec::from_iter(all.into_iter().map(waited));
    waits.sort_by_key(|wait| -wait.total());
    waits
}
