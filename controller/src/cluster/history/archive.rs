//! The task that copies the journal's entries to the newest page, and adds those about waits.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::pages::{self, Stored};
use crate::cluster::write::ledger::read_journal;
use crate::cluster::{ApiError, Home, backoff};
use crate::facts::Timestamp;
use crate::history::{Journal, Page, Statuses};
use crate::report::Metrics;
use crate::rollout::{Entry, Event};

const BETWEEN_WRITES: Duration = Duration::from_secs(5);
/// Each write of the ledger carries the backlog, so a large one does not wait.
const LARGE_BACKLOG: usize = 16 << 10;

pub(crate) type Newest = watch::Receiver<Archived>;

#[derive(Clone, Default)]
pub(crate) struct Archived {
    /// The newest page that is stored. None until the history has been read, and an empty page if there is none.
    pub page: Option<Rc<Page>>,
    /// Why the last write failed.
    pub outage: Option<String>,
}

/// What the loop leaves for the task.
#[derive(Default)]
pub(super) struct Inbox {
    /// As it was last read or written.
    pub journal: RefCell<Journal>,
    pub statuses: RefCell<Statuses>,
    changed: Notify,
    is_large: Notify,
}

impl Inbox {
    pub fn wake(&self) {
        self.changed.notify_one();
        if self.journal.borrow().backlog_bytes() > LARGE_BACKLOG {
            self.is_large.notify_waiters();
        }
    }
}

pub(super) struct Archive {
    pub home: Home,
    pub inbox: Rc<Inbox>,
    pub newest: watch::Sender<Archived>,
    pub metrics: Metrics,
    pub started: Entry,
}

impl Archive {
    pub async fn run(self) {
        let mut backoff = backoff();
        loop {
            let Err(error) = self.follow(|| backoff.reset()).await;
            self.metrics.count_history_write(if error.is_conflict() { "conflict" } else { "error" });
            let why = Some(error.to_string());
            if !error.is_conflict() && self.newest.borrow().outage != why {
                tracing::warn!(%error, "cannot write the history; rollouts go on");
                self.newest.send_modify(|archived| archived.outage = why);
            }
            sleep(backoff.next_pause()).await;
        }
    }

    /// Runs until a request fails. It is then unknown what is stored, so the next call reads that again.
    async fn follow(&self, mut on_write: impl FnMut()) -> Result<std::convert::Infallible, ApiError> {
        let mut stored = pages::read_newest(&self.home).await?;
        self.newest.send_modify(|archived| archived.page = Some(newest_of(stored.as_ref())));
        let mut has_started = false;
        loop {
            let mut page = Page::after(stored.as_ref().map(|(page, _)| page), Timestamp::now());
            let (next, due) = (page.head.next, self.fill(&mut page).await?);
            // Where nothing has ever happened, a start is not worth a page.
            if !has_started && page.head.started < Some(self.started.at) && (stored.is_some() || page.head.next > next)
            {
                page.add(&self.started);
                (page.head.started, has_started) = (Some(self.started.at), true);
            }
            if page.head.next == next {
                self.newest.send_if_modified(|archived| archived.outage.take().is_some());
                let pause = due
                    .map_or(Duration::MAX, |due| Timestamp::now().duration_until(due).try_into().unwrap_or_default());
                let _ = timeout(pause, self.inbox.changed.notified()).await;
                // Waits change with most passes.
                sleep(Duration::from_millis(200)).await;
                continue;
            }
            page.pack();
            let version = pages::write(&self.home, &page, stored.as_ref()).await?;
            self.metrics.count_history_write("done");
            on_write();
            stored = Some((page, version));
            self.newest.send_replace(Archived { page: Some(newest_of(stored.as_ref())), outage: None });
            let _ = timeout(BETWEEN_WRITES, self.inbox.is_large.notified()).await;
        }
    }

    /// Gives when a wait will have lasted long enough for an entry.
    async fn fill(&self, page: &mut Page) -> Result<Option<Timestamp>, ApiError> {
        let mut journal = self.inbox.journal.borrow().clone();
        // This controller may be the one that is behind, and must not call that a gap.
        if !journal.follows(&page.head.cursor) && journal.backlog_bytes() > 0 {
            journal = read_journal(&self.home).await?;
        }
        let news = page.take_from(&journal);
        if news.first().is_some_and(|entry| entry.event == Event::Gap) {
            tracing::warn!("the history has a gap");
        }
        Ok(self.inbox.statuses.borrow_mut().add_to(page, &news, Timestamp::now()))
    }
}

fn newest_of(stored: Option<&Stored>) -> Rc<Page> {
    Rc::new(stored.map(|(page, _)| page.clone()).unwrap_or_default())
}
