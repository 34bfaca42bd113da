//! The versions that a Plan has had here, and which of them another cluster may follow. It is a stored format.

use std::collections::BTreeSet;
use std::ops::Not;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::facts::{Text, Timestamp, short_digest};
use crate::report::text;
use crate::rollout::{Entry, Event, PlanReport, Standing};

pub const MAX_RELEASES: usize = 32;
/// So that a Plan that is published later has something to serve.
const KEPT_UNPUBLISHED: usize = 2;
/// Of the current version. One that has failed on more nodes than this at once is never served.
pub const MAX_FAILED_NODES: usize = 500;
/// Of each earlier version, whose nodes run it again if it comes back.
const EARLIER_FAILED_NODES: usize = 4;
/// Among the failed nodes, it stands for those that there was no room for.
const OTHERS: &str = "*";

/// In the order in which each last became the target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Releases(Vec<Release>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Release {
    version: Text,
    /// When its soak began. A failure ends that.
    #[serde(skip_serializing_if = "Option::is_none")]
    completed: Option<Timestamp>,
    /// Digests of the nodes on which it has failed, and not succeeded since.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    failed: BTreeSet<Text>,
    /// The Plan has gone back from it. It keeps its soak until a node has, since an edit may be a slip.
    #[serde(skip_serializing_if = "Not::not")]
    abandoned: bool,
    /// It had skipped nodes when it was first seen, and they may have failed.
    #[serde(skip_serializing_if = "Not::not")]
    had_skips: bool,
}

impl Releases {
    pub(super) fn follow(&mut self, report: &PlanReport, entries: &[Entry], is_published: bool, now: Timestamp) {
        let Some(target) = &report.current else { return };
        let (skipped, is_first_sight) = (report.counts[Standing::Skipped], self.0.is_empty());
        if self.0.last().is_none_or(|last| last.version != target.version) {
            self.move_to(&target.version, skipped > 0);
        }
        entries.iter().filter(|entry| entry.plan.as_ref() == Some(&report.name)).for_each(|entry| self.hear(entry));
        let is_complete = report.complete && report.counts[Standing::Done] > 0;
        let is_sound = |last: &&mut Release| last.failed.is_empty() && !(last.had_skips && skipped > 0);
        if let Some(last) = self.0.last_mut().filter(is_sound).filter(|_| is_complete) {
            last.completed.get_or_insert(report.ended.filter(|_| is_first_sight).unwrap_or(now));
        }
        while self.0.len() > if is_published { MAX_RELEASES } else { KEPT_UNPUBLISHED } {
            let older = &self.0[..self.0.len() - 1];
            let says_nothing =
                |release: &Release| release.completed.is_none() && release.failed.is_empty() && !release.abandoned;
            self.0.remove(older.iter().position(says_nothing).unwrap_or_default());
        }
    }

    /// The newest version that has soaked, or why there is none. `theirs` is the version that the asker has.
    pub fn soaked(&self, soak: SignedDuration, now: Timestamp, theirs: Option<&str>) -> Result<&Text, String> {
        let has_soaked = |release: &Release| release.completed.is_some_and(|at| now.duration_since(at) >= soak);
        let Some(at) = self.0.iter().rposition(|release| has_soaked(release) && !release.abandoned) else {
            let why = self.0.last().map_or("it has had no version yet".to_owned(), |last| last.standing(soak));
            return Err(format!("no version has soaked: {why}"));
        };
        let version = &self.0[at].version;
        // Only a real step back here may downgrade a whole cluster, and only to where this one has gone.
        let must_stay = |theirs: &&str| {
            let known = self.0.iter().enumerate().find(|(_, release)| *release.version == **theirs);
            let is_ahead = known.is_some_and(|(index, release)| index > at || release.abandoned);
            let is_left = known.is_some_and(|(_, release)| release.abandoned && release.completed.is_none());
            is_higher(theirs, version).unwrap_or(is_ahead) && !(is_left && at == self.0.len() - 1)
        };
        match theirs.filter(must_stay) {
            Some(_) => Err(format!("the newest version that has soaked is {version}, which is older than yours")),
            None => Ok(version),
        }
    }

    fn move_to(&mut self, version: &Text, had_skips: bool) {
        let known = self.0.iter().position(|release| release.version == *version);
        for (at, other) in self.0.iter_mut().enumerate() {
            other.abandoned |= is_higher(&other.version, version).unwrap_or(known.is_some_and(|known| at > known));
            other.failed = other.failed.iter().take(EARLIER_FAILED_NODES).cloned().collect();
        }
        let release = known.map(|at| self.0.remove(at));
        let release = release.unwrap_or_else(|| Release { version: version.clone(), had_skips, ..Release::default() });
        self.0.push(Release { abandoned: false, ..release });
    }

    fn hear(&mut self, entry: &Entry) {
        let at = self.0.iter().position(|release| Some(&release.version) == entry.version.as_ref());
        let (Some(at), Some(node)) = (at, entry.node.as_deref().map(|node| short_digest([node]))) else { return };
        let release = &mut self.0[at];
        match entry.event {
            Event::Failed => {
                let has_room = release.failed.len() < MAX_FAILED_NODES || release.failed.contains(&node);
                release.failed.insert(if has_room { node } else { OTHERS.into() });
                release.completed = None;
            }
            Event::Done | Event::NotNeeded => {
                release.failed.remove(&node);
                self.0[..at].iter_mut().filter(|other| other.abandoned).for_each(|other| other.completed = None);
            }
            _ => {}
        }
    }
}

impl Release {
    /// It names no node, since anyone may ask.
    fn standing(&self, soak: SignedDuration) -> String {
        match self.completed.and_then(|at| at.checked_add(soak).ok()) {
            Some(end) => format!("{} is soaking until {}", self.version, text::whole_second(end)),
            None if self.failed.is_empty() => format!("{} is not complete", self.version),
            None if self.failed.contains(OTHERS) => format!("{} has failed on too many nodes", self.version),
            None => format!("{} has failed on a node, and not succeeded there since", self.version),
        }
    }
}

/// None unless both begin with numbers that differ, as `v1.30.2` and `1.31` do, or differ in a last number.
fn is_higher(one: &str, other: &str) -> Option<bool> {
    let numbers = |version: &str| -> Option<(Vec<u64>, String, u64)> {
        let version = version.strip_prefix('v').unwrap_or(version);
        let (release, suffix) = version.split_once('-').unwrap_or((version, ""));
        let stem = suffix.trim_end_matches(|c: char| c.is_ascii_digit());
        let release = release.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        Some((release, stem.to_owned(), suffix[stem.len()..].parse().unwrap_or_default()))
    };
    let (one, other) = (numbers(one)?, numbers(other)?);
    (one != other && (one.0 != other.0 || one.1 == other.1)).then(|| one > other)
}
