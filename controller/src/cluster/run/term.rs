//! One term of leadership: the loop that polls the driver and carries out its effects.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::clock::ClockedDriver;
use super::policies::Policies;
use crate::cluster::api::crd;
use crate::cluster::history::Recorder;
use crate::cluster::leader::suc_detector::{self, Presence};
use crate::cluster::task::Task;
use crate::cluster::watch::cache::Shared;
use crate::cluster::watch::channels::Channels;
use crate::cluster::watch::list_watch::ListMode;
use crate::cluster::watch::on_demand::OnDemand;
use crate::cluster::watch::reads::Reads;
use crate::cluster::watch::{feeds, plans};
use crate::cluster::write::actions::ActionSender;
use crate::cluster::write::events::Events;
use crate::cluster::write::ledger::LedgerStore;
use crate::cluster::write::plan_statuses::{DesiredStatus, Statuses};
use crate::cluster::write::policy_statuses::{self, PolicyStatuses};
use crate::cluster::{ApiError, Controller, backoff, notify};
use crate::driver::{DriverEvent, Effect, LedgerReply, RelistCause};
use crate::facts::Timestamp;
use crate::job::Settings;
use crate::rollout::{self, Input, NodeIndex, Outcome};

const BETWEEN_REGISTRATIONS: Duration = Duration::from_secs(30);
const WHILE_CRD_IS_MISSING: Duration = Duration::from_secs(5);

pub(crate) struct Term<'a> {
    controller: &'a Controller,
    /// If set, nothing may be done for this reason, and the term only writes it into the Plans' status.
    blocked: Option<String>,
    shared: Shared,
    driver: ClockedDriver,
    feeds: Vec<Task>,
    on_demand: OnDemand,
    reads: Reads,
    channels: Channels,
    policies: Policies,
    store: LedgerStore,
    recorder: Recorder,
    actions: ActionSender,
    settings: Arc<Settings>,
    statuses: Statuses,
    /// From the last pass. They are written only once it is committed.
    uncommitted_statuses: Vec<DesiredStatus>,
    events: Events,
    policy_statuses: watch::Sender<Option<PolicyStatuses>>,
    node_index: NodeIndex,
    standstill: Option<String>,
    crd_registered: Option<Instant>,
    _background: Vec<Task>,
}

impl<'a> Term<'a> {
    pub fn new(controller: &'a Controller, settings: Arc<Settings>, blocked: Option<String>) -> Self {
        let Controller { home, metrics, .. } = controller;
        let (shared, events) = (Shared::default(), Events::new(home, &controller.host));
        let (policy_statuses, updates) = watch::channel(None);
        let recorder = Recorder::new(home, &controller.host, metrics, blocked.is_none());
        let mut background = Vec::new();
        if blocked.is_none() {
            background.push(Task::spawn(suc_detector::run(home.clone(), shared.clone())));
            background.push(Task::spawn(notify::run(home.clone(), recorder.newest(), metrics.clone())));
            background.push(Task::spawn(policy_statuses::publish(home.clone(), updates)));
        }
        Self {
            controller,
            blocked,
            driver: ClockedDriver::new(&shared),
            feeds: Vec::new(),
            on_demand: OnDemand::new(&home.api, &shared, ListMode::ThenWatch),
            reads: Reads::new(home, &shared, ListMode::ThenWatch),
            channels: Channels::new(&home.api, &shared, controller.schedule),
            policies: Policies::new(controller, &shared),
            store: LedgerStore::new(home, metrics),
            recorder,
            actions: ActionSender::new(home, &settings, &shared, metrics),
            settings,
            statuses: Statuses::new(home, &shared, &events),
            uncommitted_statuses: Vec::new(),
            events,
            policy_statuses,
            node_index: NodeIndex::default(),
            standstill: None,
            crd_registered: None,
            _background: background,
            shared,
        }
    }

    /// Runs until it is dropped.
    pub async fn run(&mut self) {
        if self.blocked.is_none() {
            self.policies.sync();
            self.register_crd().await;
        }
        loop {
            let next = self.step().await;
            let _ = timeout_at(next, self.shared.woken()).await;
            // Let the watches take in all that has arrived, so that one pass answers it all.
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
        self.repair_crd().await;
        self.on_demand.stop_idle();
        // Nothing is awaited from here to the pass, so the pass meets every policy that the watch has shown.
        if self.blocked.is_none() && self.policies.sync() {
            self.shared.request_pass();
        }
        let can_pass = self.can_pass();
        self.driver.send(DriverEvent::Poll { can_pass });
        while let Some(effect) = self.driver.next_effect() {
            if let Some(answer) = self.carry_out(effect).await {
                self.driver.send(answer);
            }
        }
        if !self.driver.get().ledger_is_failing() {
            self.store.end_outage();
        }
        self.report_standstill();
        let writes = [self.statuses.flush(false), self.events.flush(false)];
        writes.into_iter().flatten().fold(self.driver.next_poll(), Instant::min)
    }

    fn can_pass(&self) -> bool {
        let cache = self.shared.read();
        cache.sees_all()
            && cache.suc.presence == Presence::Absent
            && !cache.reruns.are_arriving()
            && self.policies.has_started
    }

    /// Gives the answer, if the driver waits for one.
    async fn carry_out(&mut self, effect: Effect) -> Option<DriverEvent> {
        match effect {
            Effect::ReadLedger => {
                let (journal, ledger) = self.driver.during(self.store.read()).await.unzip();
                journal.into_iter().for_each(|journal| self.recorder.set_journal(journal));
                return Some(DriverEvent::LedgerRead(ledger));
            }
            Effect::RunPass => return Some(DriverEvent::PassEnded(Box::new(self.pass()))),
            Effect::CheckWatches => {
                let reopened = self.driver.during(self.shared.liveness_checks().check()).await;
                return Some(DriverEvent::WatchesChecked { reopened });
            }
            Effect::WriteLedger { expected, json } => {
                return Some(DriverEvent::LedgerReplied(self.write_ledger(&expected, json).await));
            }
            Effect::ReadLedgerVersion => {
                return Some(DriverEvent::LedgerReplied(self.driver.during(self.store.read_version()).await));
            }
            Effect::Relist(cause) => self.relist(cause),
            Effect::Publish { reports, changes, is_current } => {
                // The pass that creates the ledger knows no waits, and so has no statuses.
                if is_current && self.uncommitted_statuses.is_empty() == reports.is_empty() {
                    self.recorder.see_reports(&reports);
                }
                self.controller.metrics.set_plans(reports, &changes);
                self.events.of_changes(changes, &self.shared.read().facts);
                if is_current {
                    self.statuses.set_desired(std::mem::take(&mut self.uncommitted_statuses));
                }
            }
            Effect::Watch(needs) => {
                self.on_demand.meet(&needs);
                self.reads.request(&needs);
            }
            Effect::Send(action) => self.actions.send(action),
        }
        None
    }

    async fn write_ledger(&mut self, expected: &str, json: String) -> LedgerReply {
        let mut pending = self.driver.during(self.recorder.prepare(json.len())).await;
        let reply = self.driver.during(self.store.write(expected, json, pending.json.take())).await;
        if matches!(reply, LedgerReply::Version(_)) {
            self.events.of_entries(&self.recorder.commit(pending));
        }
        reply
    }

    fn relist(&mut self, cause: RelistCause) {
        match cause {
            RelistCause::Start => {}
            RelistCause::ForeignLedger => {
                tracing::debug!("met a ledger that this controller did not write; reading everything afresh");
            }
            RelistCause::ClockLapse => {
                tracing::warn!("the controller was frozen or the clock was set; reading everything afresh");
            }
        }
        self.feeds = feeds::start(&self.controller.home, &self.shared, ListMode::ThenWatch);
        self.on_demand.stop_all();
        self.reads.grant([]);
        self.statuses.forget();
    }

    /// The pass borrows the cache, so no other task may run meanwhile.
    fn pass(&mut self) -> Outcome {
        let (settings, metrics) = (&self.settings, &self.controller.metrics);
        let (began, now) = (Instant::now(), Timestamp::now());
        let (Some(registry), Some(Ok(ledger))) = (&mut self.policies.registry, self.driver.get().ledger()) else {
            unreachable!("the driver asks for a pass only with a readable ledger, and after `can_pass`");
        };
        self.channels.follow_plans();
        self.reads.grant(registry.reads());
        self.shared.write(|cache| cache.facts_mut().forget_old(now));
        let cache = self.shared.read();
        let input = Input { facts: &cache.facts, ledger, settings, now, standstill: None, focus: None };
        let mut outcome = rollout::pass(input, registry, &mut self.node_index);
        self.recorder.draft(&mut outcome, ledger, &cache, now);
        for event in &outcome.illegal {
            tracing::error!(?event, "a slot refused an illegal change; this is a bug in usher");
        }

        let listed = registry.list();
        let latest = Some(PolicyStatuses::new(listed.clone(), settings));
        self.policy_statuses.send_if_modified(|known| std::mem::replace(known, latest) != *known);
        let status = |report| DesiredStatus::new(report, &outcome.reports, &cache, &listed, now);
        // The pass that creates the ledger admits nothing, and so does not know what the Plans wait for.
        let creates_ledger = ledger.is_none() && outcome.ledger.is_some();
        self.uncommitted_statuses = outcome.reports.iter().filter(|_| !creates_ledger).filter_map(status).collect();
        metrics.count_pass(began.elapsed(), listed, registry.take_usage());
        tracing::debug!(took = ?began.elapsed(), actions = outcome.actions.len(), writes = outcome.ledger.is_some(), "pass");
        outcome
    }

    /// Registers the CRD again if it has been deleted, or replaced by one without usher's fields.
    async fn repair_crd(&mut self) {
        let is_missing = self.blocked.is_none() && self.shared.read().lacks_crd();
        let pause = if is_missing { WHILE_CRD_IS_MISSING } else { BETWEEN_REGISTRATIONS };
        let is_in_charge = self.can_pass() && matches!(self.driver.get().ledger(), Some(Ok(_)));
        let is_wrong = is_missing || (is_in_charge && self.statuses.is_pruned());
        if !is_wrong || self.crd_registered.is_some_and(|at| at.elapsed() < pause) {
            return;
        }
        self.crd_registered = Some(Instant::now());
        self.register_crd().await;
        // Even if usher may not register it, the slots of the Plans that were deleted with it must end.
        if is_missing {
            let is_absent = self.driver.during(crd::is_absent(&self.controller.home.api)).await;
            self.shared.update(|cache| {
                cache.crd_is_gone = false;
                is_absent && cache.lacks_crd() && plans::see_crd_gone(cache)
            });
        }
    }

    /// If usher may not register the CRD, it uses the one that is installed.
    async fn register_crd(&mut self) {
        let mut backoff = backoff();
        loop {
            match self.driver.during(crd::register(&self.controller.home.api)).await {
                Ok(()) => return self.statuses.unprune(),
                Err(error @ (ApiError::Unknown(_) | ApiError::Refused { code: 401 | 429, .. })) => {
                    tracing::warn!(%error, "cannot register the CRD yet");
                    self.driver.during(sleep(backoff.next_pause())).await;
                }
                Err(error) => return tracing::warn!(%error, "cannot register the CRD, and will use the one installed"),
            }
        }
    }

    fn report_standstill(&mut self) {
        let why = self.why_nothing_is_done();
        if why != self.standstill {
            match &why {
                Some(why) => tracing::warn!(why, "at a standstill"),
                None => tracing::info!("the standstill is over"),
            }
            self.standstill.clone_from(&why);
            self.recorder.see_standstill(why.as_deref());
        }
        let sees = self.shared.read().sees_all() && self.driver.get().ledger().is_some();
        self.controller.metrics.set_health(sees, why.is_some());
        self.statuses.set_standstill(why);
    }

    fn why_nothing_is_done(&self) -> Option<String> {
        let cache = self.shared.read();
        if let (None, Presence::Present(sign)) = (&self.blocked, cache.suc.presence) {
            return Some(suc_detector::message(sign));
        }
        let of_feeds = cache.outages().filter(|outage| outage.is_lasting()).map(|outage| outage.error.to_string());
        let of_standard = self.policies.problem.iter().map(|why| format!("policy standard: {why}"));
        let of_ledger = self.store.problem(self.driver.get().ledger().and_then(Result::err));
        let causes: BTreeSet<String> =
            self.blocked.iter().cloned().chain(of_standard).chain(of_ledger).chain(of_feeds).collect();
        (!causes.is_empty()).then(|| Vec::from_iter(causes).join("; "))
    }
}
