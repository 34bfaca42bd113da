//! The loop: it keeps the contract of [`crate::rollout`] for one term of leadership.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::backoff::Backoff;
use super::channels::Channels;
use super::clock::{Clock, TICK};
use super::demand::Demand;
use super::events::Events;
use super::policies::Policies;
use super::reads::Reads;
use super::rival::{self, Presence};
use super::statuses::{Judgement, Statuses};
use super::store::Store;
use super::task::Task;
use super::watch::Stay;
use super::world::Shared;
use super::writer::Writer;
use super::{ApiError, Controller, Roster, crd, feeds, plans, roster};
use crate::facts::Timestamp;
use crate::rollout::{self, ChangeKind, Input, NodeIndex, Outcome};

/// A policy that waits without naming a time is asked again this often, though nothing has changed.
const SAFETY_TICK: Duration = Duration::from_secs(30);
/// After a longer pass the thread is left to watches and requests for half as long, however much news there is.
const LONG_PASS: Duration = Duration::from_millis(20);
/// How long a routine step of a Job waits for a pass that other news brings about.
const ROUTINE_WAITS: Duration = Duration::from_millis(500);
const BETWEEN_REGISTRATIONS: Duration = Duration::from_secs(30);
const WHILE_CRD_IS_MISSING: Duration = Duration::from_secs(5);

pub(super) struct Driver<'a> {
    controller: &'a Controller,
    /// Why this term is only for telling the Plans that nothing may be done.
    barred: Option<String>,
    shared: Shared,
    clock: Clock,
    feeds: Vec<Task>,
    demand: Demand,
    reads: Reads,
    channels: Channels,
    policies: Policies,
    store: Store,
    writer: Writer,
    statuses: Statuses,
    events: Events,
    roster: watch::Sender<Option<Roster>>,
    node_index: NodeIndex,
    wake: Option<Timestamp>,
    rests_until: Option<Instant>,
    /// A Job is being taken back, in a race with its start: no step of any Job can wait.
    withdraws: bool,
    standstill: Option<String>,
    registered: Option<Instant>,
    _chores: Vec<Task>,
}

impl<'a> Driver<'a> {
    pub fn new(controller: &'a Controller, barred: Option<String>) -> Self {
        let Controller { home, settings, metrics, .. } = controller;
        let (shared, events) = (Shared::default(), Events::new(home, &controller.host));
        let (roster, rosters) = watch::channel(None);
        let mut chores = Vec::new();
        if barred.is_none() {
            chores.push(Task::spawn(rival::look_out(home.clone(), shared.clone())));
            chores.push(Task::spawn(roster::publish(home.clone(), rosters)));
        }
        Self {
            controller,
            barred,
            clock: Clock::new(),
            feeds: Vec::new(),
            demand: Demand::new(&home.api, &shared, Stay::Watching),
            reads: Reads::new(home, &shared, Stay::Watching),
            channels: Channels::new(&home.api, &shared, controller.schedule),
            policies: Policies::new(&controller.loader, &shared),
            store: Store::new(home),
            writer: Writer::new(home, settings, &shared, metrics),
            statuses: Statuses::new(home, &shared, &events),
            events,
            roster,
            node_index: NodeIndex::default(),
            wake: None,
            rests_until: None,
            withdraws: false,
            standstill: None,
            registered: None,
            _chores: chores,
            shared,
        }
    }

    /// Runs until it is dropped.
    pub async fn run(&mut self) {
        if self.barred.is_none() {
            self.policies.tend();
            self.register_crd().await;
        }
        loop {
            let next = self.step().await;
            let _ = timeout_at(next, self.shared.nudged()).await;
            // The watches take in all that has arrived, so that one pass answers it all.
            tokio::task::yield_now().await;
        }
    }

    /// Leaves each status as the next controller should find it.
    pub async fn finish(&mut self) {
        self.statuses.finish_writes().await;
        self.statuses.withdraw_standstill();
        // The watch has yet to show those writes.
        sleep(Duration::from_millis(50)).await;
        self.statuses.flush(true);
        self.statuses.finish_writes().await;
        self.events.flush(true);
        self.events.drain().await;
    }

    /// Does all that is due, and gives when to look again.
    async fn step(&mut self) -> Instant {
        self.rests_until.take_if(|until| *until <= Instant::now());
        self.mind_crd().await;
        self.demand.stop_idle();
        self.mind_ledger().await;
        if self.clock.take_lapse() {
            tracing::warn!("the controller was frozen or the clock was set; reading everything afresh");
            self.list_afresh();
        }
        // Nothing is awaited from here to the pass, so it meets every policy that the watch has shown.
        if self.barred.is_none() && self.policies.tend() {
            self.shared.announce();
        }
        if self.may_decide() && self.pass_is_due() {
            self.pass().await;
        }
        self.tell_standstill();
        let now = Instant::now();
        let from_now = |at| Duration::try_from(Timestamp::now().duration_until(at)).unwrap_or_default();
        let wake = self.wake.map(|at| now + from_now(at).min(TICK));
        let passes = [wake, self.routine_due(), self.writer.due()].map(|at| at.filter(|_| self.may_decide()));
        let chores = [self.statuses.flush(false), self.events.flush(false), self.store.rests_until(), self.rests_until];
        passes.into_iter().chain(chores).flatten().fold(now + TICK, Instant::min)
    }

    /// Registers the CRD again if it has been deleted, or replaced by one without usher's fields.
    async fn mind_crd(&mut self) {
        let is_missing = self.barred.is_none() && self.shared.read().lacks_crd();
        let pause = if is_missing { WHILE_CRD_IS_MISSING } else { BETWEEN_REGISTRATIONS };
        let is_wrong = is_missing || (self.may_decide() && self.statuses.is_pruned());
        if !is_wrong || self.registered.is_some_and(|at| at.elapsed() < pause) {
            return;
        }
        self.registered = Some(Instant::now());
        self.register_crd().await;
        // Without the right to register it, the slots of the Plans that went with it must still end.
        if is_missing {
            let is_absent = self.clock.during(crd::is_absent(&self.controller.home.api)).await;
            self.shared.update(|world| {
                world.crd_is_gone = false;
                is_absent && world.lacks_crd() && plans::see_crd_gone(world)
            });
        }
    }

    /// Without the right to, usher makes do with the CRD that is there.
    async fn register_crd(&mut self) {
        let mut backoff = Backoff::default();
        loop {
            match self.clock.during(crd::register(&self.controller.home.api)).await {
                Ok(()) => return self.statuses.unprune(),
                Err(error @ (ApiError::Unknown(_) | ApiError::Refused { code: 401 | 429, .. })) => {
                    tracing::warn!(%error, "cannot register the CRD yet");
                    self.clock.during(sleep(backoff.next())).await;
                }
                Err(error) => return tracing::warn!(%error, "cannot register the CRD, and will use the one installed"),
            }
        }
    }

    /// The facts are listed after the ledger is read, so that they are no older than it.
    async fn mind_ledger(&mut self) {
        if let Some(version) = self.shared.write(|world| world.ledger_seen.take()) {
            self.store.notice(&version);
        }
        if self.store.ledger().is_some() || self.store.rests_until().is_some() {
            return;
        }
        match self.clock.during(self.store.read()).await {
            Ok(true) => {
                tracing::debug!("met a ledger that this controller did not write; reading everything afresh");
                self.list_afresh();
            }
            Ok(false) => self.shared.announce(),
            Err(error) => self.store.failed(error),
        }
        // Even without a ledger the Plans are watched, so that they can be told why.
        if self.feeds.is_empty() {
            self.list_afresh();
        }
    }

    fn list_afresh(&mut self) {
        self.feeds = feeds::start(&self.controller.home, &self.shared, Stay::Watching);
        self.demand.stop_all();
        self.reads.grant([]);
        self.statuses.forget();
    }

    fn may_decide(&self) -> bool {
        let world = self.shared.read();
        world.sees_all()
            && world.rival.presence == Presence::Absent
            && !world.reruns.are_arriving()
            && self.policies.has_started
            && matches!(self.store.ledger(), Some(Ok(_)))
            && self.store.rests_until().or(self.rests_until).is_none()
    }

    fn pass_is_due(&self) -> bool {
        self.shared.read().news
            || self.wake.is_some_and(|at| at <= Timestamp::now())
            || [self.routine_due(), self.writer.due()].into_iter().flatten().any(|at| at <= Instant::now())
    }

    fn routine_due(&self) -> Option<Instant> {
        Some(self.shared.read().routine_since? + if self.withdraws { Duration::ZERO } else { ROUTINE_WAITS })
    }

    async fn pass(&mut self) {
        let Some((outcome, judgements)) = self.decide() else { return };
        let Outcome { ledger, actions, reports, changes, needs, again, .. } = outcome;
        use ChangeKind::{Admitted, Done, Ended, Retried};
        let rests_on_health = changes.iter().any(|change| matches!(change.kind, Admitted | Retried | Done | Ended));
        if rests_on_health && self.clock.during(self.shared.pulses().check()).await {
            return self.shared.announce();
        }
        let actions = self.writer.select(actions);
        if !self.clock.during(self.store.commit(ledger, !actions.is_empty(), &self.controller.metrics)).await {
            return self.shared.announce();
        }
        self.controller.metrics.set_plans(reports, &changes);
        self.events.of_changes(changes, &self.shared.read().facts);
        if !self.clock.has_lapsed() {
            self.writer.send(actions);
            self.demand.meet(&needs);
            self.statuses.judge(judgements);
        }
        self.shared.update(|_| again);
    }

    /// The facts are lent to the pass, and nothing else runs until they are back.
    fn decide(&mut self) -> Option<(Outcome, Vec<Judgement>)> {
        let (Controller { settings, metrics, .. }, began, now) = (self.controller, Instant::now(), Timestamp::now());
        let (registry, ledger) = (self.policies.registry.as_mut()?, self.store.ledger()?.ok()?);
        self.channels.follow_plans();
        self.reads.grant(registry.reads());
        self.shared.write(|world| {
            (world.news, world.routine_since) = (false, None);
            world.facts_mut().forget_old(now);
        });
        let world = self.shared.read();
        let input = Input { facts: &world.facts, ledger, settings, now, standstill: None, focus: None };
        let outcome = rollout::pass(input, registry, &mut self.node_index);
        self.clock.after_pass();
        self.withdraws = outcome.withdraws;

        let listed = registry.list();
        let roster = Some(Roster::new(listed.clone()));
        self.roster.send_if_modified(|known| std::mem::replace(known, roster) != *known);
        let mut waits = outcome.reports.iter().flat_map(|report| &report.waits);
        let untimed = waits.any(|wait| wait.source.policy().is_some() && wait.reason.until.is_none());
        self.wake = outcome.wake.into_iter().chain(now.checked_add(SAFETY_TICK).ok().filter(|_| untimed)).min();
        let judge = |report| Judgement::new(report, &outcome.reports, &world, &listed, now);
        // The pass that creates the ledger admits nothing, and so does not know what the Plans wait for.
        let creates_ledger = ledger.is_none() && outcome.ledger.is_some();
        let judgements = outcome.reports.iter().filter(|_| !creates_ledger).filter_map(judge).collect();
        metrics.count_pass(began.elapsed(), listed, registry.take_usage());
        tracing::debug!(took = ?began.elapsed(), actions = outcome.actions.len(), writes = outcome.ledger.is_some(), "pass");
        self.rests_until = Some(began.elapsed()).filter(|took| *took > LONG_PASS).map(|took| Instant::now() + took / 2);
        Some((outcome, judgements))
    }

    fn tell_standstill(&mut self) {
        let why = self.why_nothing_is_done();
        if why != self.standstill {
            match &why {
                Some(why) => tracing::warn!(why, "at a standstill"),
                None => tracing::info!("the standstill is over"),
            }
            self.standstill.clone_from(&why);
        }
        let sees = self.shared.read().sees_all() && self.store.ledger().is_some();
        self.controller.metrics.set_health(sees, why.is_some());
        self.statuses.set_standstill(why);
    }

    fn why_nothing_is_done(&self) -> Option<String> {
        let world = self.shared.read();
        if let (None, Presence::Present(sign)) = (&self.barred, world.rival.presence) {
            return Some(rival::words(sign));
        }
        let of_feeds = world.troubles().filter(|trouble| trouble.is_lasting()).map(|trouble| trouble.error.to_string());
        let of_standard = self.policies.complaint.iter().map(|why| format!("policy standard: {why}"));
        let causes: BTreeSet<String> =
            self.barred.iter().cloned().chain(of_standard).chain(self.store.complaint()).chain(of_feeds).collect();
        (!causes.is_empty()).then(|| Vec::from_iter(causes).join("; "))
    }
}
