//! One notifier's task. It stores its position after a message is taken, so a crash may repeat one but loses none.

use std::rc::Rc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::SignedDuration;
use tokio::time::sleep;

use super::states::{NotifierState, States, read_notifier_states};
use crate::cluster::history::{Archived, Newest, read_page};
use crate::cluster::{ApiError, Home, backoff, read_offered};
use crate::facts::{Text, Timestamp};
use crate::fetch::webhook;
use crate::history::Page;
use crate::notify::{Notice, Notifier};
use crate::report::Metrics;
use crate::rollout::{Entry, Event};

/// A new notifier tells of what has just happened too, since it often comes in one sync with its Plan.
const LOOKS_BACK: SignedDuration = SignedDuration::from_mins(1);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub(super) struct Delivery {
    pub name: Text,
    pub home: Home,
    pub newest: Newest,
    pub metrics: Metrics,
    pub states: Rc<States>,
}

/// An error has how long the service asks to be left alone.
pub async fn send_notice(home: &Home, notifier: &Notifier, notice: &Notice) -> Result<(), (String, Option<Duration>)> {
    // Read for each message, so that none goes to an address that is no longer offered.
    let address = read_offered(home, &notifier.address).await.map_err(|why| (why, None))?;
    let post = notifier.post(notice, &home.namespace, Timestamp::now());
    let sent = webhook::post(&String::from_utf8_lossy(&address), post).await;
    sent.map_err(|failure| (failure.to_string(), failure.retry_after))
}

impl Delivery {
    pub async fn run(mut self, notifier: Result<Notifier, String>) {
        let mut state = self.first_state().await;
        // A broken one keeps its position, and catches up once it is mended.
        state.error = notifier.as_ref().err().cloned();
        self.report(&state).await;
        let Ok(notifier) = notifier else { return };
        let mut backoff = backoff();
        loop {
            let Archived { page, outage } = self.newest.borrow_and_update().clone();
            let newest = page.unwrap_or_default();
            let Ok((mut entries, next)) = self.read_on(&newest, state.position).await else {
                sleep(backoff.next_pause()).await;
                continue;
            };
            entries.retain(|(_, entry)| entry.at >= state.since);
            while let Some(notice) =
                notifier.first_notice(&entries[entries.partition_point(|it| it.0 < state.position)..])
            {
                self.deliver(&notifier, &notice, &mut state).await;
            }
            // Entries that it has passed over must stay behind it, should its level be raised.
            let error = outage.map(|why| format!("its messages come from the history, which cannot be written: {why}"));
            if next > state.position || error != state.error {
                (state.position, state.error) = (state.position.max(next), error);
                self.report(&state).await;
            }
            if state.position >= newest.head.next && self.newest.changed().await.is_err() {
                return;
            }
        }
    }

    async fn first_state(&mut self) -> NotifierState {
        let (mut backoff, began) = (backoff(), Timestamp::now());
        let known = loop {
            match read_notifier_states(&self.home).await {
                Ok(mut all) => break all.remove(&self.name),
                Err(error) => tracing::warn!(notifier = &*self.name, %error, "cannot tell how far a notifier has got"),
            }
            sleep(backoff.next_pause()).await;
        };
        let newest =
            self.newest.wait_for(|it| it.page.is_some()).await.ok().and_then(|it| it.page.clone()).unwrap_or_default();
        let fresh =
            || NotifierState { position: newest.head.first, since: began - LOOKS_BACK, ..NotifierState::default() };
        NotifierState { removed: None, ..known.unwrap_or_else(fresh) }
    }

    /// The entries from a position to the end of their page, and the position after those.
    async fn read_on(&self, newest: &Page, position: u64) -> Result<(Vec<(u64, Entry)>, u64), ApiError> {
        let (mut page, mut gap) = (std::borrow::Cow::Borrowed(newest), None);
        while position < page.head.first && page.number > 0 {
            match read_page(&self.home, page.number - 1).await? {
                Some(older) if position < older.head.next => page = std::borrow::Cow::Owned(older),
                Some(_) => break,
                None => {
                    let entry = Entry::new(page.opened(), Event::Gap, "entries were dropped before they could be sent");
                    gap = Some((page.head.first - 1, entry));
                    break;
                }
            }
        }
        Ok((gap.into_iter().chain(page.entries_from(position)).collect(), page.head.next))
    }

    /// Tries until the service takes it.
    async fn deliver(&self, notifier: &Notifier, notice: &Notice, state: &mut NotifierState) {
        let retries = ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(LONGEST_RETRY);
        for retry in retries.without_max_times().build() {
            sleep(state.pace.wait(Timestamp::now())).await;
            let (sent, now) = (send_notice(&self.home, notifier, notice).await, Timestamp::now());
            self.metrics.count_notification(&self.name, if sent.is_ok() { "sent" } else { "error" });
            let Err((why, asked)) = sent else {
                state.pace.count(notifier.format, Duration::ZERO, now);
                (state.position, state.last_sent, state.error) = (notice.next, Some(now), None);
                return self.report(state).await;
            };
            state.pace.count(notifier.format, retry.max(asked.unwrap_or_default()), now);
            if state.error.replace(why.clone()) != Some(why) || asked.is_some() {
                self.report(state).await;
            }
        }
    }

    async fn report(&self, state: &NotifierState) {
        if let Some(error) = &state.error {
            tracing::warn!(notifier = &*self.name, error, "a notifier cannot send");
        }
        self.metrics.set_notifier(&self.name, state.error.is_some());
        self.states.save(&self.name, state).await;
    }
}
