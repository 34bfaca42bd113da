//! All that the watches have seen. They write it, and the loop reads it; both run on one thread.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::liveness::LivenessChecks;
use super::reruns::Reruns;
use crate::cluster::ApiError;
use crate::cluster::leader::suc_detector::SucDetector;
use crate::driver::DriverEvent;
use crate::facts::{Facts, Text};
use crate::plan::PlanStatus;
use crate::policy::Source;

/// An error that may pass by itself is shown in the Plans' status only after this long.
const REPORT_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Cache {
    pub facts: Arc<Facts>,
    /// What the loop has yet to tell the driver.
    pub inbox: Vec<DriverEvent>,
    pub feeds: BTreeMap<Feed, FeedState>,
    pub plans: BTreeMap<Text, StoredPlan>,
    /// The digest of each policy's source.
    pub sources: BTreeMap<Text, Text>,
    /// For each policy that has a module from a registry, the digest of that artifact.
    pub modules: BTreeMap<Text, Text>,
    /// The policies that were put, or removed, since this was last taken.
    pub changed_sources: BTreeMap<Text, Option<Source>>,
    pub suc: SucDetector,
    pub reruns: Reruns,
    /// The Plan CRD is known not to exist, and so there are known to be no Plans.
    pub crd_is_gone: bool,
    /// When the watch of Plans last came back from an outage of the API server.
    server_returned: Option<Instant>,
}

/// The collections that every pass needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feed {
    Plans,
    Nodes,
    Jobs,
    JobPods,
    Secrets,
    Policies,
    Pause,
    Ledger,
}

pub(crate) enum FeedState {
    Listing,
    Current,
    Lost(Outage),
}

/// A run of failed requests, with the last error.
pub(crate) struct Outage {
    pub error: ApiError,
    since: Instant,
}

/// What a status write needs to know of a Plan, beyond its facts.
#[derive(Default)]
pub(crate) struct StoredPlan {
    pub uid: Text,
    pub resource_version: Text,
    pub status: PlanStatus,
    /// The last status that this controller sent.
    pub sent: Option<PlanStatus>,
    /// The resource version that it was to replace.
    pub sent_over: Text,
}

/// Each task's handle on the cache and on the loop.
#[derive(Clone, Default)]
pub(crate) struct Shared(Rc<(RefCell<Cache>, Notify, LivenessChecks)>);

impl Cache {
    /// No copy of the facts outlives a pass, so this copies nothing.
    pub fn facts_mut(&mut self) -> &mut Facts {
        Arc::make_mut(&mut self.facts)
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
        matches!(self.feeds.get(&Feed::Plans), Some(FeedState::Lost(outage)) if outage.error.is_not_found())
    }

    pub fn set_feed(&mut self, feed: Feed, state: FeedState) {
        let is_back = feed == Feed::Plans && matches!(state, FeedState::Current);
        if let Some(FeedState::Lost(outage)) = self.feeds.insert(feed, state)
            && is_back
            // A brief 404 is only the CRD being registered.
            && (outage.is_lasting() || !outage.error.is_not_found())
            // A watch that keeps failing must not hide a standstill for good.
            && self.server_returned.is_none_or(|at| at.elapsed() > 2 * REPORT_AFTER)
        {
            self.server_returned = Some(Instant::now());
        }
    }

    /// After an outage of the API server the watches come back one by one. Until this time, the others may yet follow.
    pub fn recovering_until(&self) -> Option<Instant> {
        self.server_returned.map(|at| at + REPORT_AFTER).filter(|until| *until > Instant::now())
    }

    pub fn outages(&self) -> impl Iterator<Item = &Outage> {
        self.feeds.values().filter_map(|state| match state {
            FeedState::Lost(outage) => Some(outage),
            FeedState::Listing | FeedState::Current => None,
        })
    }
}

impl Outage {
    pub fn new(error: ApiError, earlier: Option<&Self>) -> Self {
        Self { error, since: earlier.map_or_else(Instant::now, |earlier| earlier.since) }
    }

    pub fn is_lasting(&self) -> bool {
        matches!(self.error, ApiError::MissingRight(_)) || self.since.elapsed() > REPORT_AFTER
    }
}

impl Shared {
    /// Not to be held across an `await`.
    pub fn read(&self) -> Ref<'_, Cache> {
        self.0.0.borrow()
    }

    /// Makes a change that wakes no one.
    pub fn write<T>(&self, change: impl FnOnce(&mut Cache) -> T) -> T {
        change(&mut self.0.0.borrow_mut())
    }

    /// Asks for a pass if `change` gives true, and wakes the loop if it has put anything in the inbox.
    pub fn update(&self, change: impl FnOnce(&mut Cache) -> bool) {
        if self.write(change) {
            self.request_pass();
        } else if !self.read().inbox.is_empty() {
            self.wake_loop();
        }
    }

    pub fn liveness_checks(&self) -> &LivenessChecks {
        &self.0.2
    }

    pub fn request_pass(&self) {
        self.write(|cache| {
            // A list reports each of its objects, and once is enough.
            if !matches!(cache.inbox.last(), Some(DriverEvent::FactsChanged)) {
                cache.inbox.push(DriverEvent::FactsChanged);
            }
        });
        self.wake_loop();
    }

    /// This alone causes no pass.
    pub fn wake_loop(&self) {
        self.0.1.notify_one();
    }

    pub async fn woken(&self) {
        self.0.1.notified().await;
    }
}
