//! Turns the waits of passes into entries.
//!
//! A wait is no change to the ledger, so these entries do not go through the journal. They are the difference between what
//! holds each Plan now and what the newest page says, which a new controller works out again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::Page;
use crate::facts::{Target, Text, Timestamp, short_digest};
use crate::report::{State, by_interest, text};
use crate::rollout::{Cause, Entry, Event, Held, PlanReport, Wait, WaitSource};

const WAITS_KEPT: usize = 6;
/// A shorter wait may get no entry.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(2);
/// After so many changes in a row of a Plan's waits alone, the pause doubles with each, so that a flapping wait fills no page.
const FREE_CHANGES: u32 = 20;
const MOST_DOUBLINGS: u32 = 8;
/// Of each Plan, while no page can be written.
const KEPT_FOR_A_PAGE: usize = 16;

/// What the history last said of a Plan. It is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Told {
    digest: Text,
    at: Timestamp,
    /// Digests of the waits for a person.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    people: BTreeSet<Text>,
}

#[derive(Default)]
pub struct Statuses {
    /// By Plan, and under the empty name for a standstill.
    all: BTreeMap<Text, Follower>,
    has_seen_plans: bool,
}

/// The statuses of one Plan.
#[derive(Default)]
struct Follower {
    /// What the current one was made from.
    source: Option<(Text, State, Option<Target>, Vec<Wait>)>,
    current: Status,
    /// Since when the current one has differed from the last that has lasted.
    differs_since: Option<Timestamp>,
    /// The last few that deserve an entry.
    lasted: VecDeque<Status>,
    /// When the last one began that was dropped from those.
    dropped: Option<Timestamp>,
    changes_in_a_row: u32,
    is_deleted: bool,
}

#[derive(Clone, Default)]
struct Status {
    entry: Entry,
    digest: Text,
    /// What each wait for a person says, by its digest.
    people: BTreeMap<Text, Text>,
    /// A policy cannot answer, and so hides its waits.
    is_partial: bool,
}

impl Statuses {
    /// Gives whether anything has changed.
    pub fn see(&mut self, reports: &[PlanReport], now: Timestamp) -> bool {
        // A pass has run, which ends any standstill that an earlier controller has recorded.
        if !self.all.contains_key("") {
            self.see_standstill(None, now);
        }
        self.has_seen_plans = true;
        let is_gone = |name: &Text| !name.is_empty() && reports.iter().all(|report| report.name != *name);
        for (_, plan) in self.all.iter_mut().filter(|(name, _)| is_gone(name)) {
            plan.ripen(now);
            (plan.source, plan.differs_since, plan.is_deleted) = (None, None, true);
        }
        let mut has_changed = false;
        for report in reports {
            let (plan, state) = (self.all.entry(report.name.clone()).or_default(), State::of(report));
            let PlanReport { uid, current, waits, .. } = report;
            if plan.source.as_ref().is_none_or(|it| (&it.0, it.1, &it.2, &it.3) != (uid, state, current, waits)) {
                (plan.source, plan.is_deleted) = (Some((uid.clone(), state, current.clone(), waits.clone())), false);
                plan.set(Status::of(report, state, now));
                has_changed = true;
            }
        }
        has_changed
    }

    pub fn see_standstill(&mut self, why: Option<&str>, now: Timestamp) {
        let message = why.map(|why| Text::from(format!("usher is at a standstill: {why}")));
        let waits = Vec::from_iter(message.clone().map(|message| Held { message, ..Held::default() }));
        self.all.entry(Text::default()).or_default().set(Status {
            entry: Entry { waits, ..Entry::new(now, Event::Status, "") },
            digest: why.map(|why| short_digest([why])).unwrap_or_default(),
            // One outage changes its words, and is still one.
            people: message.map(|message| ("standstill".into(), message)).into_iter().collect(),
            is_partial: false,
        });
    }

    /// Adds the entries that the page lacks, and gives when the next one is due. `news` were just taken from the journal.
    pub fn add_to(&mut self, page: &mut Page, news: &[Entry], now: Timestamp) -> Option<Timestamp> {
        let first = page.head.next;
        for (name, plan) in &mut self.all {
            if news.iter().any(|entry| entry.plan.as_ref() == Some(name)) {
                plan.changes_in_a_row = 0;
            }
            plan.ripen(now);
            plan.add_to(page, name);
        }
        // With nothing added, the page is one that is stored.
        if self.has_seen_plans && page.head.next == first {
            self.all.retain(|_, plan| !plan.is_deleted);
            page.head.told.retain(|name, _| self.all.contains_key(name));
        }
        self.all.values().filter_map(|plan| plan.differs_since?.checked_add(plan.pause()).ok()).min()
    }
}

impl Follower {
    fn set(&mut self, status: Status) {
        let now = status.entry.at;
        self.ripen(now);
        let last = self.lasted.back();
        if last.is_some_and(|last| last.digest == status.digest) {
            self.differs_since = None;
        } else {
            self.differs_since.get_or_insert(now);
        }
        if self.current.digest != status.digest || self.current.entry.event != Event::Status {
            self.current = status;
        }
    }

    fn pause(&self) -> SignedDuration {
        FIRST_PAUSE * (1 << self.changes_in_a_row.saturating_sub(FREE_CHANGES).min(MOST_DOUBLINGS))
    }

    /// Keeps the current status once the last one that was kept has been out of date for a pause.
    fn ripen(&mut self, now: Timestamp) {
        let pause = self.pause();
        let is_ripe = |since: &mut Timestamp| !(SignedDuration::ZERO..pause).contains(&now.duration_since(*since));
        let Some(since) = self.differs_since.take_if(is_ripe) else { return };
        let was_calm = self.lasted.back().is_none_or(|last| since.duration_since(last.entry.at) > pause * 30);
        self.changes_in_a_row = if was_calm { 0 } else { self.changes_in_a_row.saturating_add(1) };
        self.lasted.push_back(self.current.clone());
        if self.lasted.len() > KEPT_FOR_A_PAGE {
            self.dropped = self.lasted.pop_front().map(|status| status.entry.at);
        }
    }

    fn add_to(&self, page: &mut Page, name: &Text) {
        let mut told = page.head.told.get(name).cloned().unwrap_or_default();
        let known = self.lasted.iter().rposition(|status| (status.entry.at, &status.digest) == (told.at, &told.digest));
        // Otherwise another controller has written since, or the clock was set back, and only the last one is news.
        let newer = || self.lasted.iter().position(|status| status.entry.at > told.at);
        let from = known.map(|at| at + 1).or_else(newer).unwrap_or(self.lasted.len().saturating_sub(1));
        for (at, status) in self.lasted.iter().enumerate().skip(from) {
            let Entry { at: time, plan, version, .. } = status.entry.clone();
            if at == 0 && known.is_none() && self.dropped > Some(told.at) {
                page.add(&Entry::new(time, Event::Gap, "waits are missing: the history could not be written"));
            }
            if told.digest == status.digest {
                continue;
            }
            page.add(&status.entry);
            let new = status.people.iter().filter(|(key, _)| !told.people.contains(*key));
            let reason = Vec::from_iter(new.take(3).map(|(_, message)| &**message)).join("; ");
            if !reason.is_empty() {
                page.add(&Entry { plan, version, ..Entry::new(time, Event::NeedsPerson, reason) });
            }
            let hidden = told.people.into_iter().filter(|_| status.is_partial).take(WAITS_KEPT);
            told = Told {
                digest: status.digest.clone(),
                at: time,
                people: status.people.keys().cloned().chain(hidden).collect(),
            };
            page.head.told.insert(name.clone(), told.clone());
        }
    }
}

impl Status {
    fn of(report: &PlanReport, state: State, now: Timestamp) -> Self {
        let waits =
            Vec::from_iter(by_interest(report).into_iter().filter(|it| !it.source.is_shadow()).take(WAITS_KEPT));
        let held = |wait: &&Wait| Held {
            policy: wait.source.policy().cloned(),
            nodes: wait.nodes.clone(),
            message: text::wait(wait, &report.slots).into(),
        };
        let (held, target) = (Vec::from_iter(waits.iter().map(held)), report.current.as_ref());
        // The same words are news about another target, or a Plan that was created again.
        let subject = &*format!("{} {}", report.uid, target.map_or("", |target| &target.hash));
        let awaited = waits
            .iter()
            .zip(&held)
            .filter_map(|(wait, held)| Some((person(wait, state, subject)?, held.message.clone())));
        let deadlock = (!report.deadlock.is_empty()).then(|| {
            let message = format!("a deadlock holds {}", text::names(&report.deadlock, report.deadlock.len()));
            (short_digest([subject, &message]), message.into())
        });
        Self {
            people: awaited.chain(deadlock).collect(),
            is_partial: waits.iter().any(|wait| wait.source.is_unusable()),
            digest: short_digest([state.name(), subject].into_iter().chain(held.iter().map(|held| &*held.message))),
            entry: Entry {
                state: Some(state.name().into()),
                version: target.map(|target| target.version.clone()),
                waits: held,
                ..Entry::new(now, Event::Status, "").of_plan(&report.name)
            },
        }
    }
}

/// A digest that stays the same while a person is awaited for the same thing. None if nobody is.
fn person(wait: &Wait, state: State, subject: &str) -> Option<Text> {
    let awaited = match &wait.source {
        WaitSource::Core(Cause::Plan) => matches!(state, State::Invalid | State::Stopped).then_some(&*wait.reason.text),
        _ => wait.reason.person.as_deref().or(wait.stops.then_some("stopped")),
    };
    Some(short_digest([subject, wait.source.policy().map_or("", |name| name), awaited?]))
}
