//! The driver's copy of the ledger, and whether it can still be trusted to be the stored one.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Backoff, LedgerReply};
use crate::facts::Text;
use crate::rollout::{Ledger, Unreadable};

/// The watch may be this many writes behind before one of them is taken for someone else's, which costs one read.
const OWN_VERSIONS_KEPT: usize = 64;

/// The ledger as it was read.
#[derive(Debug)]
pub struct LedgerCopy {
    /// The resource version, which is empty if there is no ledger.
    pub version: Text,
    pub content: Result<Option<Ledger>, Unreadable>,
}

pub(super) struct KnownLedger {
    /// None before the first read.
    copy: Option<LedgerCopy>,
    /// The stored ledger may differ from the copy.
    in_doubt: bool,
    /// The versions that this driver has overwritten, the newest first.
    own_versions: VecDeque<Text>,
    /// The last version that the watch showed. It is compared later, since it may come before the reply to its write.
    seen: Option<Text>,
    /// Set by a failure.
    retry_at: Option<Duration>,
    backoff: Backoff,
}

impl KnownLedger {
    pub fn new(seed: u64) -> Self {
        let backoff = Backoff::new(seed);
        Self { copy: None, in_doubt: true, own_versions: VecDeque::new(), seen: None, retry_at: None, backoff }
    }

    pub fn content(&self) -> Option<Result<Option<&Ledger>, &Unreadable>> {
        let copy = self.copy.as_ref().filter(|_| !self.in_doubt)?;
        Some(copy.content.as_ref().map(Option::as_ref))
    }

    pub fn version(&self) -> Text {
        self.copy.as_ref().map(|copy| copy.version.clone()).unwrap_or_default()
    }

    pub fn see(&mut self, version: Text) {
        self.seen = Some(version);
    }

    /// Only while no request for the ledger is in flight.
    pub fn compare_with_watch(&mut self) {
        self.in_doubt = self.needs_read();
        self.seen = None;
    }

    pub fn needs_read(&self) -> bool {
        self.in_doubt || self.seen.as_ref().is_some_and(|seen| !self.is_at(seen) && !self.own_versions.contains(seen))
    }

    pub fn is_failing(&self) -> bool {
        self.retry_at.is_some()
    }

    /// No request for the ledger is made before this.
    pub fn retry_at(&self) -> Duration {
        self.retry_at.unwrap_or_default()
    }

    /// Gives whether it is a different ledger from the known one. `read` is none if the request failed.
    pub fn take_read(&mut self, read: Option<LedgerCopy>, now: Duration) -> bool {
        let Some(read) = read else {
            self.fail(now);
            return false;
        };
        let is_different = !self.is_at(&read.version);
        (self.copy, self.in_doubt) = (Some(read), false);
        self.retry_at.take_if(|_| is_different);
        is_different
    }

    /// Gives whether the pass is committed. `written` is none if only the version was read.
    pub fn take_reply(&mut self, written: Option<Ledger>, reply: LedgerReply, now: Duration) -> bool {
        match (reply, written) {
            (LedgerReply::Version(version), Some(ledger)) => {
                let before = self.copy.replace(LedgerCopy { version, content: Ok(Some(ledger)) });
                if let Some(before) = before.filter(|before| !before.version.is_empty()) {
                    self.own_versions.push_front(before.version);
                    self.own_versions.truncate(OWN_VERSIONS_KEPT);
                }
            }
            (LedgerReply::Version(version), None) => self.in_doubt = !self.is_at(&version),
            (LedgerReply::Conflict, _) => self.in_doubt = true,
            (LedgerReply::Failed, written) => {
                self.in_doubt = written.is_some();
                self.fail(now);
                return false;
            }
        }
        !self.in_doubt
    }

    pub fn clear_failure(&mut self) {
        self.retry_at = None;
        self.backoff.reset();
    }

    fn fail(&mut self, now: Duration) {
        self.retry_at = Some(now + self.backoff.next_pause());
    }

    fn is_at(&self, version: &Text) -> bool {
        self.copy.as_ref().is_some_and(|copy| copy.version == *version)
    }
}
