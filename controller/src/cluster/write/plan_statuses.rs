//! Writes each Plan's status when it has changed: at once if a program may be waiting for it, else once a second.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::events::Events;
use crate::cluster::task::Task;
use crate::cluster::watch::cache::{Cache, Feed, Shared, StoredPlan};
use crate::cluster::{Home, Kind, Patch};
use crate::facts::{PlanFacts, Text, Timestamp};
use crate::plan::PlanStatus;
use crate::policy::Listed;
use crate::report;
use crate::rollout::{PlanReport, PolicyState, Problem};

/// Most states of a rollout last only milliseconds, and are not worth a write.
const DEBOUNCE: Duration = Duration::from_millis(250);
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
const AFTER_ERROR: Duration = Duration::from_secs(2);
/// How long a status stands while its Plan waits only for a policy to compile or for a channel's first answer.
const PROVISIONAL: Duration = Duration::from_secs(10);
const MAX_IN_FLIGHT: usize = 12;

/// The status that a pass wants one Plan to have.
pub(crate) struct DesiredStatus {
    plan: Arc<PlanFacts>,
    status: PlanStatus,
    /// The Plan waits for a policy to load or a channel to answer. Written at once, that would turn a complete Plan
    /// incomplete at every start of the controller.
    provisional: bool,
}

impl DesiredStatus {
    /// `cache` is as the pass saw it.
    pub fn new(
        report: &PlanReport,
        all: &[PlanReport],
        cache: &Cache,
        policies: &[Listed],
        now: Timestamp,
    ) -> Option<Self> {
        let (plan, stored) = (cache.facts.plans.get(&report.name)?.clone(), cache.plans.get(&report.name)?);
        let mut loading = policies.iter().filter(|policy| policy.state == PolicyState::Loading);
        let provisional = report.problem == Some(Problem::Resolving)
            || loading.any(|policy| policy.selection.selects(&plan.name, Some(&plan.labels)));
        Some(Self { status: report::status(report, all, &cache.facts, &stored.status, now), plan, provisional })
    }
}

pub(crate) struct Statuses {
    context: Rc<Context>,
    entries: BTreeMap<Text, Entry>,
    standstill: Option<String>,
}

struct Context {
    home: Home,
    shared: Shared,
    events: Events,
    pruned: Cell<Pruned>,
    last_error: RefCell<String>,
}

/// The fields of the status that the installed CRD lacks, so that the server drops them.
#[derive(Clone, Copy, Default, PartialEq)]
struct Pruned {
    usher: bool,
    observed_generation: bool,
}

#[derive(Default)]
struct Entry {
    desired: Option<DesiredStatus>,
    provisional_since: Option<Instant>,
    /// The resource version at which nothing is left to write.
    settled_at: Option<Text>,
    differs_since: Option<Instant>,
    last_write: Option<Instant>,
    write: Option<(Task, Rc<Cell<bool>>)>,
}

impl Statuses {
    pub fn new(home: &Home, shared: &Shared, events: &Events) -> Self {
        let (home, shared, events) = (home.clone(), shared.clone(), events.clone());
        let context =
            Rc::new(Context { home, shared, events, pruned: Cell::default(), last_error: RefCell::default() });
        Self { context, entries: BTreeMap::new(), standstill: None }
    }

    pub fn set_desired(&mut self, statuses: Vec<DesiredStatus>) {
        for desired in statuses {
            let entry = self.entries.entry(desired.plan.name.clone()).or_default();
            let since = entry.provisional_since.unwrap_or_else(Instant::now);
            entry.provisional_since = desired.provisional.then_some(since);
            let same =
                |known: &DesiredStatus| Arc::ptr_eq(&known.plan, &desired.plan) && known.status == desired.status;
            if !entry.desired.as_ref().is_some_and(same) {
                (entry.desired, entry.settled_at) = (Some(desired), None);
            }
        }
    }

    /// Drops the desired statuses, which may be out of date after a relist.
    pub fn forget(&mut self) {
        self.entries.values_mut().for_each(|entry| (entry.desired, entry.settled_at) = (None, None));
    }

    pub fn set_standstill(&mut self, why: Option<String>) {
        if why != self.standstill {
            self.entries.values_mut().for_each(|entry| entry.settled_at = None);
            self.standstill = why;
        }
    }

    /// Removes the standstill from each status at shutdown, since its cause may not apply to the next controller.
    pub fn withdraw_standstill(&mut self) {
        if self.standstill.take().is_none() {
            return;
        }
        let cache = self.context.shared.read();
        let statuses = cache.facts.plans.values().zip(cache.plans.values()).map(|(plan, stored)| {
            let status = report::with_standstill(&stored.status, plan, None, Timestamp::now());
            DesiredStatus { plan: plan.clone(), status, provisional: false }
        });
        let statuses = statuses.collect();
        drop(cache);
        self.forget();
        self.set_desired(statuses);
    }

    pub fn is_pruned(&self) -> bool {
        self.context.pruned.get() != Pruned::default()
    }

    /// The CRD has been registered again, so the server keeps the whole status.
    pub fn unprune(&mut self) {
        self.context.pruned.set(Pruned::default());
        self.entries.values_mut().for_each(|entry| entry.settled_at = None);
    }

    /// Starts the writes that are due, or all of them at shutdown (`is_final`), and gives when the next one is.
    pub fn flush(&mut self, is_final: bool) -> Option<Instant> {
        let context = self.context.clone();
        context.shared.write(|cache| {
            self.entries.retain(|name, _| cache.plans.contains_key(name));
            self.entries.values_mut().for_each(Entry::collect_write);
            if !cache.sees(Feed::Plans) {
                return None;
            }
            // A standstill fails a GitOps sync, which the restart of an API server must not do.
            if let Some(until) = cache.recovering_until().filter(|_| self.standstill.is_some()) {
                return Some(until);
            }
            let in_flight = self.entries.values().filter(|entry| entry.write.is_some()).count();
            let Cache { plans, facts, .. } = cache;
            let (mut next, mut ready) = (None, Vec::new());
            for ((name, stored), plan) in plans.iter_mut().zip(facts.plans.values()) {
                let entry = self.entries.entry(name.clone()).or_default();
                match entry.wanted(stored, plan, self.standstill.as_deref(), context.pruned.get()) {
                    Some((_, due)) if due > Instant::now() && (!is_final || entry.provisional_since.is_some()) => {
                        next = next.into_iter().chain([due]).min();
                    }
                    Some((wanted, _)) => ready.push((entry.differs_since, name, stored, wanted)),
                    None => {}
                }
            }
            // The longest overdue first, or busy Plans would keep the others' status from ever being written.
            ready.sort_by_key(|(differs_since, ..)| *differs_since);
            ready.truncate(if is_final { usize::MAX } else { MAX_IN_FLIGHT.saturating_sub(in_flight) });
            for (_, name, stored, wanted) in ready {
                self.entries.entry(name.clone()).or_default().start_write(&context, name, stored, wanted);
            }
            next
        })
    }

    pub async fn finish_writes(&mut self) {
        for (task, _) in self.entries.values_mut().filter_map(|entry| entry.write.as_mut()) {
            task.finished().await;
        }
    }
}

impl Entry {
    fn collect_write(&mut self) {
        if self.write.take_if(|(task, _)| task.is_finished()).is_some_and(|(_, failed)| failed.get()) {
            self.settled_at = None;
        }
    }

    /// The status to write, if any, and when.
    fn wanted(
        &mut self,
        stored: &StoredPlan,
        plan: &Arc<PlanFacts>,
        standstill: Option<&str>,
        pruned: Pruned,
    ) -> Option<(PlanStatus, Instant)> {
        if self.write.is_some() || self.settled_at.as_ref() == Some(&stored.resource_version) {
            return None;
        }
        let desired = self.desired.as_ref().filter(|it| standstill.is_none() && Arc::ptr_eq(&it.plan, plan));
        let mut wanted = match desired {
            Some(desired) => report::following(desired.status.clone(), &stored.status, Timestamp::now()),
            None if standstill.is_some() => report::with_standstill(&stored.status, plan, standstill, Timestamp::now()),
            None => return None,
        };
        wanted.usher.take_if(|_| pruned.usher);
        wanted.observed_generation.take_if(|_| pruned.observed_generation);
        if wanted == stored.status {
            (self.settled_at, self.differs_since) = (Some(stored.resource_version.clone()), None);
            return None;
        }
        let now = Instant::now();
        let settled = *self.differs_since.get_or_insert(now) + DEBOUNCE;
        // Against what was last sent too, so that two writers who disagree take turns slowly.
        let is_urgent = |before: &PlanStatus| report::is_urgent(before, &wanted);
        let due = match self.provisional_since.filter(|_| standstill.is_none()) {
            Some(since) => (since + PROVISIONAL).max(settled),
            None if is_urgent(&stored.status) && stored.sent.as_ref().is_none_or(is_urgent) => now,
            None => self.last_write.map_or(settled, |at| settled.max(at + BETWEEN_WRITES)),
        };
        Some((wanted, due))
    }

    /// Nothing more is written until the watch shows a newer Plan, which a conflict brings too.
    fn start_write(&mut self, context: &Rc<Context>, name: &Text, stored: &mut StoredPlan, wanted: PlanStatus) {
        (self.settled_at, self.differs_since) = (Some(stored.resource_version.clone()), None);
        self.last_write = Some(Instant::now());
        (stored.sent, stored.sent_over) = (Some(wanted.clone()), stored.resource_version.clone());
        let patch = Patch::Json(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": stored.resource_version},
            {"op": "add", "path": "/status", "value": wanted},
        ]));
        let events = report::events_of_status(&stored.status, &wanted);
        let (context, name, uid, failed) =
            (context.clone(), name.clone(), stored.uid.clone(), Rc::new(Cell::new(false)));
        let outcome = failed.clone();
        let task = Task::spawn(async move {
            let Context { home, shared, .. } = &*context;
            match home.api.patch::<Value>(&home.own(Kind::PLANS), &format!("{name}/status"), &patch).await {
                Ok(plan) => {
                    let (lacks, mut pruned) = (|field: &str| plan["status"][field].is_null(), context.pruned.get());
                    pruned.usher |= wanted.usher.is_some() && lacks("usher");
                    pruned.observed_generation |= wanted.observed_generation.is_some() && lacks("observedGeneration");
                    context.pruned.set(pruned);
                    context.events.of_status(&name, &uid, events);
                }
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => {
                    if context.last_error.replace(error.to_string()) != error.to_string() {
                        tracing::warn!(plan = &*name, %error, "cannot write a Plan's status");
                    }
                    sleep(AFTER_ERROR).await;
                    outcome.set(true);
                }
            }
            shared.wake_loop();
        });
        self.write = Some((task, failed));
    }
}
