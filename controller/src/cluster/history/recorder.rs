//! Puts each pass's entries into the journal, which is written with the ledger.

use std::rc::Rc;

use tokio::sync::watch;

use super::archive::{Archive, Inbox, Newest};
use super::authors;
use crate::cluster::Home;
use crate::cluster::task::Task;
use crate::cluster::watch::cache::Cache;
use crate::facts::Timestamp;
use crate::history::{Draft, Journal};
use crate::report::Metrics;
use crate::rollout::{Entry, Event, LEDGER_FORMAT, Ledger, Outcome, PlanReport};

/// What the ledger and the journal may take together. A ConfigMap holds 1,048,576.
const CONFIG_MAP_BYTES: usize = 1_045_000;

pub(crate) struct Recorder {
    home: Home,
    inbox: Rc<Inbox>,
    newest: Newest,
    /// Of the last pass, which may never be committed.
    draft: Option<Draft>,
    _archive: Option<Task>,
}

/// The journal for one write of the ledger.
pub(crate) struct Pending {
    journal: Journal,
    entries: Vec<Entry>,
    /// None if the ledger leaves it no room.
    pub json: Option<String>,
}

impl Recorder {
    /// One that may not act writes no page.
    pub fn new(home: &Home, host: &str, metrics: &Metrics, may_act: bool) -> Self {
        let (inbox, (sender, newest)) = (Rc::<Inbox>::default(), watch::channel(Default::default()));
        let reason = format!("usher {} acts from {host}", env!("CARGO_PKG_VERSION"));
        let started = Entry::new(Timestamp::now(), Event::Started, reason);
        let archive =
            Archive { home: home.clone(), inbox: inbox.clone(), newest: sender, metrics: metrics.clone(), started };
        Self { home: home.clone(), inbox, newest, draft: None, _archive: may_act.then(|| Task::spawn(archive.run())) }
    }

    pub fn newest(&self) -> Newest {
        self.newest.clone()
    }

    /// Takes the journal that was read or written with the ledger.
    pub fn set_journal(&self, journal: Journal) {
        self.inbox.journal.replace(journal);
        self.inbox.wake();
    }

    /// If only the journal has news, the outcome gets the unchanged ledger to store it with.
    pub fn draft(&mut self, outcome: &mut Outcome, stored: Option<&Ledger>, cache: &Cache, now: Timestamp) {
        self.draft = self.inbox.journal.borrow().draft(outcome, &cache.facts, &cache.sources, &cache.modules, now);
        if self.draft.is_some() && outcome.ledger.is_none() {
            outcome.ledger = Some(Ledger { format: LEDGER_FORMAT, ..stored.cloned().unwrap_or_default() });
            // The pass that creates the ledger has granted nothing.
            outcome.again |= stored.is_none();
        }
    }

    pub async fn prepare(&mut self, ledger_bytes: usize) -> Pending {
        let (mut journal, entries) = match self.draft.take() {
            Some(mut draft) => {
                authors::look_up(&self.home, &mut draft).await;
                draft.finish()
            }
            None => (self.inbox.journal.borrow().clone(), Vec::new()),
        };
        if let Some(page) = &self.newest.borrow().page {
            journal.drop_through(&page.head.cursor);
        }
        Pending { json: journal.encode(CONFIG_MAP_BYTES.saturating_sub(ledger_bytes)), journal, entries }
    }

    /// The write has succeeded. Gives its new entries.
    pub fn commit(&self, pending: Pending) -> Vec<Entry> {
        self.set_journal(pending.journal);
        pending.entries
    }

    pub fn see_reports(&self, reports: &[PlanReport]) {
        if self.inbox.statuses.borrow_mut().see(reports, Timestamp::now()) {
            self.inbox.wake();
        }
    }

    pub fn see_standstill(&self, why: Option<&str>) {
        self.inbox.statuses.borrow_mut().see_standstill(why, Timestamp::now());
        self.inbox.wake();
    }
}
