//! All that the watches have seen. They write it, and the loop reads it; both run on one thread.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::ApiError;
use super::pulse::Pulses;
use super::reruns::Reruns;
use super::rival::Rival;
use crate::facts::{Facts, Text};
use crate::plan::PlanStatus;
use crate::policy::Source;

/// Trouble that may pass by itself is told in the Plans' status only after this long.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct World {
    pub facts: Arc<Facts>,
    /// Something has changed that a decision can rest on.
    pub news: bool,
    /// Since when there are changes that can wait for a pass.
    pub routine_since: Option<Instant>,
    pub feeds: BTreeMap<Feed, FeedState>,
    pub plans: BTreeMap<Text, StoredPlan>,
    /// The digest of each policy's source.
    pub sources: BTreeMap<Text, Text>,
    /// The policies that were put, or removed, since this was last taken.
    pub changed_sources: BTreeMap<Text, Option<Source>>,
    /// Nodes whose write met a conflict, so that even their next heartbeat is news.
    pub contested: HashSet<Text>,
    /// The ledger's resource version in the last event, which is empty for a deletion.
    pub ledger_seen: Option<Text>,
    pub rival: Rival,
    pub reruns: Reruns,
    /// The Plan CRD is known not to exist, and so there are known to be no Plans.
    pub crd_is_gone: bool,
}

/// The collections that no pass may do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Feed {
    Plans,
    Nodes,
    Jobs,
    JobPods,
    Secrets,
    Policies,
    Ledger,
}

pub(super) enum FeedState {
    Listing,
    Current,
    Lost(Trouble),
}

pub(super) struct Trouble {
    pub error: ApiError,
    since: Instant,
}

/// What a status write needs to know of a Plan, beyond its facts.
#[derive(Default)]
pub(super) struct StoredPlan {
    pub uid: Text,
    pub resource_version: Text,
    pub status: PlanStatus,
    /// The last status that this controller sent.
    pub sent: Option<PlanStatus>,
}

#[derive(Clone, Default)]
pub(super) struct Shared(Rc<(RefCell<World>, Notify, Pulses)>);

impl World {
    /// No copy of the facts outlives a pass, so this copies nothing.
    pub fn facts_mut(&mut self) -> &mut Facts {
        Arc::make_mut(&mut self.facts)
    }

    /// Gives whether a change is news that cannot wait.
    pub fn weigh(&mut self, changed: bool, routine: bool) -> bool {
        if changed && routine {
            self.routine_since.get_or_insert_with(Instant::now);
        }
        changed && !routine
    }

    pub fn sees(&self, feed: Feed) -> bool {
        matches!(self.feeds.get(&feed), Some(FeedState::Current))
    }

    pub fn sees_all(&self) -> bool {
        let is_known = |&feed: &Feed| self.sees(feed) || (feed == Feed::Plans && self.crd_is_gone && self.lacks_crd());
        !self.feeds.is_empty() && self.feeds.keys().all(is_known)
    }

    /// Whether the API server does not serve Plans. One that is starting may say so of a CRD that exists.
    pub fn lacks_crd(&self) -> bool {
        matches!(self.feeds.get(&Feed::Plans), Some(FeedState::Lost(trouble)) if trouble.error.is_not_found())
    }

    pub fn troubles(&self) -> impl Iterator<Item = &Trouble> {
        self.feeds.values().filter_map(|state| match state {
            FeedState::Lost(trouble) => Some(trouble),
            FeedState::Listing | FeedState::Current => None,
        })
    }
}

impl Trouble {
    pub fn new(error: ApiError, earlier: Option<&Self>) -> Self {
        Self { error, since: earlier.map_or_else(Instant::now, |earlier| earlier.since) }
    }

    pub fn is_lasting(&self) -> bool {
        matches!(self.error, ApiError::MissingRight(_)) || self.since.elapsed() > PATIENCE
    }
}

impl Shared {
    /// Not to be held across an `await`.
    pub fn read(&self) -> Ref<'_, World> {
        self.0.0.borrow()
    }

    /// Makes a change that wakes no one.
    pub fn write<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        change(&mut self.0.0.borrow_mut())
    }

    /// Makes a change, and asks for a pass if that says it is news.
    pub fn update(&self, change: impl FnOnce(&mut World) -> bool) {
        let routine_since = self.read().routine_since;
        if self.write(change) {
            self.announce();
        } else if self.read().routine_since != routine_since {
            self.nudge();
        }
    }

    pub fn pulses(&self) -> &Pulses {
        &self.0.2
    }

    /// Asks for a pass.
    pub fn announce(&self) {
        self.write(|world| world.news = true);
        self.nudge();
    }

    /// Wakes the loop for its chores.
    pub fn nudge(&self) {
        self.0.1.notify_one();
    }

    pub async fn nudged(&self) {
        self.0.1.notified().await;
    }
}
