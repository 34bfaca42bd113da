//! The history as a whole, and the questions that are asked of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Journal, Page};
use crate::facts::{Step, Text, Timestamp};
use crate::rollout::{Entry, Event, Phase};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// Older entries have made room for newer ones.
    pub truncated: bool,
    /// The oldest first.
    pub entries: Vec<Entry>,
}

/// One slot, from its admission to its end.
#[derive(Clone, Debug, PartialEq)]
pub struct Visit {
    pub plan: Text,
    pub node: Text,
    /// Of its last attempt.
    pub version: Text,
    pub stays: Vec<Stay>,
    /// `Done`, `NotNeeded`, `Skipped` or `Returned`. None if it is under way, or its end is not on record.
    pub outcome: Option<Event>,
}

/// A slot's time in one phase.
#[derive(Clone, Debug, PartialEq)]
pub struct Stay {
    pub phase: Phase,
    pub step: Option<Step>,
    pub start: Timestamp,
    /// None if it has not ended.
    pub end: Option<Timestamp>,
}

/// How things stood for one Plan at some time.
#[derive(Debug, Default)]
pub struct Moment<'a> {
    /// The last entry about the Plan's waits. None if the Plan did not exist, or had none yet.
    pub status: Option<&'a Entry>,
    pub standstill: Option<&'a Entry>,
    /// The pause of the Plan, and that of all Plans.
    pub pauses: Vec<&'a Entry>,
    /// The last transition of each node's slot.
    pub nodes: BTreeMap<&'a Text, &'a Entry>,
    /// A gap that lies between the status and this time, or a gap or a controller's start that comes next.
    pub doubt: Option<&'a Entry>,
}

impl History {
    /// The journal must have been read before the pages, or it might have dropped entries that they lack.
    pub fn new(mut pages: Vec<Page>, journal: &Journal) -> Self {
        pages.sort_by_key(|page| page.number);
        let mut entries = Vec::new();
        for (at, page) in pages.iter().enumerate() {
            let of_page = Vec::from_iter(page.entries_from(0).into_iter().map(|(_, entry)| entry));
            if at > 0 && pages[at - 1].number + 1 != page.number {
                let time = of_page.first().map_or(page.opened(), |entry| entry.at);
                entries.push(Entry::new(time, Event::Gap, "a page of the history was deleted"));
            }
            entries.extend(of_page);
        }
        entries.extend(Page::after(pages.last(), Timestamp::default()).take_from(journal));
        // A wait is recorded once it has lasted, with the time at which it began.
        let mut latest = Timestamp::MIN;
        let place = |entry: Entry| match entry.event {
            Event::Status | Event::NeedsPerson | Event::Started => (entry.at, entry),
            // The others keep their order though the clock was set back.
            _ => {
                latest = latest.max(entry.at);
                (latest, entry)
            }
        };
        let mut placed = Vec::from_iter(entries.into_iter().map(place));
        placed.sort_by_key(|(at, _)| *at);
        let truncated = pages.first().is_some_and(|page| page.number > 0);
        Self { truncated, entries: placed.into_iter().map(|(_, entry)| entry).collect() }
    }

    /// In the order of their admission.
    pub fn visits(&self) -> Vec<Visit> {
        let (mut visits, mut open) = (Vec::<Visit>::new(), BTreeMap::<_, usize>::new());
        for entry in &self.entries {
            if entry.event == Event::Gap {
                for at in std::mem::take(&mut open).into_values() {
                    visits[at].end_stay(entry.at);
                }
            }
            let (Some(phase), Some(plan), Some(node)) = (entry.event.phase(), &entry.plan, &entry.node) else {
                continue;
            };
            let at = *open.entry((plan, node)).or_insert_with(|| {
                let (plan, node) = (plan.clone(), node.clone());
                visits.push(Visit { plan, node, version: Text::default(), stays: Vec::new(), outcome: None });
                visits.len() - 1
            });
            let visit = &mut visits[at];
            visit.version = entry.version.clone().unwrap_or_default();
            visit.end_stay(entry.at);
            if phase == Phase::Released {
                visit.outcome = Some(entry.event);
                open.remove(&(plan, node));
            } else {
                visit.stays.push(Stay { phase, step: entry.step, start: entry.at, end: None });
            }
        }
        visits
    }

    pub fn at(&self, plan: &str, time: Timestamp) -> Moment<'_> {
        let (mut moment, mut pauses) = (Moment::default(), BTreeMap::new());
        for entry in self.entries.iter().filter(|entry| entry.at <= time) {
            match (entry.event, entry.plan.as_deref(), &entry.node) {
                (_, Some(other), _) if other != plan => {}
                (Event::Gap, ..) => {
                    moment.nodes.retain(|_, last| last.event.phase() == Some(Phase::Released));
                    moment.doubt = Some(entry);
                }
                (Event::Status, None, _) => moment.standstill = Some(entry).filter(|it| !it.waits.is_empty()),
                (Event::Status, ..) => (moment.status, moment.doubt) = (Some(entry), None),
                (Event::Paused, whose, _) => _ = pauses.insert(whose, entry),
                (Event::Resumed, whose, _) => _ = pauses.remove(&whose),
                (Event::Deleted, whose, _) => (moment.status, _) = (None, pauses.remove(&whose)),
                (event, _, Some(node)) if event.phase().is_some() => _ = moment.nodes.insert(node, entry),
                _ => {}
            }
        }
        let next = self.entries.iter().find(|entry| entry.at > time);
        moment.doubt = moment.doubt.or(next.filter(|entry| matches!(entry.event, Event::Gap | Event::Started)));
        Moment { pauses: pauses.into_values().collect(), ..moment }
    }
}

impl Visit {
    fn end_stay(&mut self, at: Timestamp) {
        if let Some(last) = self.stays.last_mut() {
            last.end.get_or_insert(at.max(last.start));
        }
    }
}
