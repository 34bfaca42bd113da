//! Turns the waits of passes into entries.
//!
//! A wait is no change to the ledger, so these entries do not go through the journal. They are the difference between what
//! holds each Plan now and what the newest page says, which a new controller works out again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::Page;
use crate::facts::{Target, Text, Timestamp, short_digest};
use crate::report::{State, by_interest, text};
use crate::rollout::{Cause, Entry, Event, Held, PlanReport, Wait, WaitSource};

const WAITS_KEPT: usize = 6;
/// A shorter wait may get no entry. This doubles while only a Plan's waits change, so that a flapping one fills no page.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(2);
const MOST_DOUBLINGS: u32 = 8;
/// It is a gap if a wait this long gets no entry.
const LONG_WAIT: SignedDuration = SignedDuration::from_mins(1);

/// What the history last said of a Plan. It is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Told {
    digest: Text,
    /// Digests of the waits for a person.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    people: BTreeSet<Text>,
}

#[derive(Default)]
pub struct Statuses {
    /// By Plan, and under the empty name for a standstill.
    all: BTreeMap<Text, Status>,
    has_seen_plans: bool,
    /// When the last wait began that has been replaced after a long time.
    last_long_wait: Option<Timestamp>,
}

#[derive(Default)]
struct Status {
    /// What the rest was made from.
    source: (State, Option<Target>, Vec<Wait>),
    entry: Entry,
    digest: Text,
    /// What each wait for a person says, by its digest.
    people: BTreeMap<Text, Text>,
    /// A policy cannot answer, and so hides its waits.
    is_partial: bool,
    /// Since when it has differed from the newest page.
    differs_since: Option<Timestamp>,
    doublings: u32,
    last_told: Timestamp,
}

impl Statuses {
    /// Gives whether anything has changed.
    pub fn see(&mut self, reports: &[PlanReport], now: Timestamp) -> bool {
        // A pass has run, which ends any standstill that an earlier controller has recorded.
        self.all
            .entry(Text::default())
            .or_insert_with(|| Status { entry: Entry::new(now, Event::Status, ""), ..Status::default() });
        self.has_seen_plans = true;
        self.all.retain(|name, _| name.is_empty() || reports.iter().any(|report| report.name == *name));
        let mut has_changed = false;
        for report in reports {
            let (status, state) = (self.all.entry(report.name.clone()).or_default(), State::of(report));
            if status.digest.is_empty()
                || (&status.source.0, &status.source.1, &status.source.2) != (&state, &report.current, &report.waits)
            {
                status.source = (state, report.current.clone(), report.waits.clone());
                let began = status.entry.at;
                status.describe(report, state, now);
                if status.entry.at.duration_since(began) > LONG_WAIT {
                    self.last_long_wait = self.last_long_wait.max(Some(began));
                }
                has_changed = true;
            }
        }
        has_changed
    }

    /// Whether a long wait has both begun and ended since then.
    pub fn has_lost_a_wait_since(&self, time: Timestamp) -> bool {
        self.last_long_wait >= Some(time)
    }

    pub fn see_standstill(&mut self, why: Option<&str>, now: Timestamp) {
        let status = self.all.entry(Text::default()).or_default();
        let message = why.map(|why| Text::from(format!("usher is at a standstill: {why}")));
        let waits = Vec::from_iter(message.clone().map(|message| Held { message, ..Held::default() }));
        // One outage changes its words, and is still one.
        status.people = message.map(|message| ("standstill".into(), message)).into_iter().collect();
        status.digest = why.map(|why| short_digest([why])).unwrap_or_default();
        status.entry = Entry { waits, ..Entry::new(now, Event::Status, "") };
    }

    /// Adds the entries that are due to the page, and gives when the next one is. `news` are those just taken from the journal.
    pub fn add_to(&mut self, page: &mut Page, news: &[Entry], now: Timestamp) -> Option<Timestamp> {
        if self.has_seen_plans {
            page.head.told.retain(|name, _| name.is_empty() || self.all.contains_key(name));
        }
        let mut next = None;
        for (name, status) in &mut self.all {
            for entry in news.iter().filter(|entry| entry.plan.as_ref() == Some(name)) {
                status.doublings = 0;
                if entry.event == Event::Created {
                    page.head.told.remove(name);
                    status.entry.at = status.entry.at.max(entry.at);
                }
            }
            let told = page.head.told.get(name).cloned().unwrap_or_default();
            let new_people = Vec::from_iter(status.people.iter().filter(|(key, _)| !told.people.contains(*key)));
            if told.digest == status.digest && new_people.is_empty() {
                status.differs_since = None;
                continue;
            }
            let (pause, since) = (FIRST_PAUSE * (1 << status.doublings), *status.differs_since.get_or_insert(now));
            if (SignedDuration::ZERO..pause).contains(&now.duration_since(since)) {
                next = next.into_iter().chain(since.checked_add(pause).ok()).min();
                continue;
            }
            page.add(&status.entry);
            if !new_people.is_empty() {
                let reason = Vec::from_iter(new_people.iter().take(3).map(|(_, message)| &***message)).join("; ");
                let Entry { at, plan, version, .. } = status.entry.clone();
                page.add(&Entry { plan, version, ..Entry::new(at, Event::NeedsPerson, reason) });
            }
            let hidden = told.people.into_iter().filter(|_| status.is_partial).take(WAITS_KEPT);
            let people = status.people.keys().cloned().chain(hidden).collect();
            page.head.told.insert(name.clone(), Told { digest: status.digest.clone(), people });
            let is_flapping = now.duration_since(status.last_told) < pause * 4;
            status.doublings = if is_flapping { MOST_DOUBLINGS.min(status.doublings + 1) } else { 0 };
            (status.last_told, status.differs_since) = (now, None);
        }
        next
    }
}

impl Status {
    fn describe(&mut self, report: &PlanReport, state: State, now: Timestamp) {
        let waits =
            Vec::from_iter(by_interest(report).into_iter().filter(|it| !it.source.is_shadow()).take(WAITS_KEPT));
        let held = |wait: &&Wait| Held {
            policy: wait.source.policy().cloned(),
            nodes: wait.nodes.clone(),
            message: text::wait(wait, &report.slots).into(),
        };
        let (held, target) = (Vec::from_iter(waits.iter().map(held)), report.current.as_ref());
        let hash = target.map_or("", |target| &target.hash);
        self.is_partial = waits.iter().any(|wait| wait.source.is_unusable());
        self.people = waits
            .iter()
            .zip(&held)
            .filter_map(|(wait, held)| Some((person(wait, state, hash)?, held.message.clone())))
            .collect();
        if !report.deadlock.is_empty() {
            let message = format!("a deadlock holds {}", text::names(&report.deadlock, report.deadlock.len()));
            self.people.insert(short_digest([hash, &message]), message.into());
        }
        let digest = short_digest([state.name(), hash].into_iter().chain(held.iter().map(|held| &*held.message)));
        if digest != self.digest {
            let (state, version) = (Some(state.name().into()), target.map(|target| target.version.clone()));
            self.entry =
                Entry { state, version, waits: held, ..Entry::new(now, Event::Status, "").of_plan(&report.name) };
            self.digest = digest;
        }
    }
}

/// A digest that stays the same while a person is awaited for the same thing. None if nobody is.
fn person(wait: &Wait, state: State, hash: &str) -> Option<Text> {
    let awaited = match &wait.source {
        // The failure has an entry of its own.
        WaitSource::Core(Cause::Failure) => None,
        WaitSource::Core(Cause::Plan) => matches!(state, State::Invalid | State::Stopped).then_some(&*wait.reason.text),
        _ => wait.reason.person.as_deref().or(wait.stops.then_some("stopped")),
    };
    Some(short_digest([hash, wait.source.policy().map_or("", |name| name), awaited?]))
}
