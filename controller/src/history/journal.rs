//! The part of the history that is written with the ledger: the newest entries, and what they were worked out from.
//!
//! It is a stored format. It has a key of its own in the ledger's ConfigMap, so no damage to it can stop a rollout.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::requests::Seen;
use super::{Credit, Object, Releases, Request};
use crate::facts::{Facts, Text, Timestamp, short_digest};
use crate::plan::names;
use crate::rollout::{Entry, Event, Outcome};

/// Enough for every slot to end and be granted again in one pass.
pub const MAX_BACKLOG_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    /// The id of the last entry that was dropped. An id is a digest of its entry and of the id before.
    after: Text,
    /// As they were written, so that each keeps its id in a later release.
    entries: Vec<Arc<RawValue>>,
    seen: Seen,
    /// By Plan.
    pub releases: BTreeMap<Text, Releases>,
}

/// The last entry that a page has taken from the journal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    id: Text,
    at: Timestamp,
}

/// The journal as it will be if a pass is committed.
pub struct Draft {
    pub journal: Journal,
    /// Their authors have yet to be looked up.
    pub requests: Vec<Request>,
    entries: Vec<Entry>,
}

/// What a page has yet to take.
pub(super) struct News {
    pub follows_a_gap: bool,
    pub lines: Vec<Arc<RawValue>>,
    pub cursor: Cursor,
}

impl Journal {
    /// One that cannot be read counts as lost, which shows as a gap.
    pub fn decode(json: Option<&str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// None if the pass has nothing to add. `policies` has the digest of each one's source, and `modules` that of its artifact.
    pub fn draft(
        &self,
        outcome: &mut Outcome,
        facts: &Facts,
        policies: &BTreeMap<Text, Text>,
        modules: &BTreeMap<Text, Text>,
        now: Timestamp,
    ) -> Option<Draft> {
        let (mut seen, requests) = self.seen.follow(facts, policies, now);
        let mut entries = seen.follow_modules(modules, now);
        entries.append(&mut outcome.entries);
        let mut releases = BTreeMap::new();
        for report in &outcome.reports {
            let mut known = self.releases.get(&report.name).cloned().unwrap_or_default();
            let annotation = facts.plans.get(&report.name).and_then(|plan| plan.annotations.get(names::PUBLISH));
            known.follow(report, &entries, annotation == Some("true"), now);
            releases.insert(report.name.clone(), known);
        }
        if entries.is_empty() && seen == self.seen && releases == self.releases {
            return None;
        }
        let journal = Self { after: self.after.clone(), entries: self.entries.clone(), seen, releases };
        Some(Draft { journal, requests, entries })
    }

    /// Drops the entries that a page has taken.
    pub fn drop_through(&mut self, cursor: &Cursor) {
        if let Some(count) = self.position_after(cursor) {
            self.entries.drain(..count);
            self.after = cursor.id.clone();
        }
    }

    /// Drops the oldest entries until it fits. None if it does not even then.
    pub fn encode(&mut self, room: usize) -> Option<String> {
        loop {
            let json = serde_json::to_string(self).ok()?;
            if json.len() <= room && self.backlog_bytes() <= MAX_BACKLOG_BYTES {
                return Some(json);
            }
            if self.entries.is_empty() {
                return None;
            }
            for line in self.entries.drain(..self.entries.len().div_ceil(8)) {
                self.after = next_id(&self.after, &line);
            }
        }
    }

    pub fn backlog_bytes(&self) -> usize {
        self.entries.iter().map(|line| line.get().len()).sum()
    }

    /// Whether its entries go on from the cursor. If not, some were lost, or this is an old copy.
    pub fn follows(&self, cursor: &Cursor) -> bool {
        self.position_after(cursor).is_some()
    }

    pub fn use_signature(&mut self, object: &Object, uid: &str, signature: Option<&str>) -> Credit {
        self.seen.use_signature(object, uid, signature)
    }

    pub(super) fn since(&self, cursor: &Cursor) -> Option<News> {
        let known = self.position_after(cursor);
        // Without the cursor's entry, only the time tells which ones a page has already.
        let first = known.or_else(|| self.entries.iter().position(|line| time_of(line) > cursor.at))?;
        let lines = self.entries[first..].to_vec();
        let id = self.entries.iter().fold(self.after.clone(), |id, line| next_id(&id, line));
        let cursor = Cursor { id, at: time_of(lines.last()?) };
        Some(News { follows_a_gap: known.is_none(), lines, cursor })
    }

    fn position_after(&self, cursor: &Cursor) -> Option<usize> {
        let later = self.entries.iter().scan(self.after.clone(), |id, line| {
            *id = next_id(id, line);
            Some(id.clone())
        });
        [self.after.clone()].into_iter().chain(later).position(|id| id == cursor.id)
    }
}

impl Draft {
    /// Gives the new entries too. A request comes before what it has caused.
    pub fn finish(self) -> (Journal, Vec<Entry>) {
        let Self { mut journal, requests, entries } = self;
        let entries = Vec::from_iter(requests.into_iter().map(|request| request.entry).chain(entries));
        journal.entries.extend(entries.iter().filter_map(|entry| to_raw_value(entry).ok()).map(Arc::from));
        (journal, entries)
    }
}

impl News {
    pub fn gap(&self) -> Option<Entry> {
        let why = "entries may be missing: the history could not be written, or it or the ledger was deleted";
        self.lines.first().filter(|_| self.follows_a_gap).map(|first| Entry::new(time_of(first), Event::Gap, why))
    }
}

fn next_id(id: &str, line: &RawValue) -> Text {
    short_digest([id, line.get()])
}

fn time_of(line: &RawValue) -> Timestamp {
    serde_json::from_str::<Entry>(line.get()).unwrap_or_default().at
}
