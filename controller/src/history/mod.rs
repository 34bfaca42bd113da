//! What has happened, and who asked for it. Nothing here has I/O or a clock.
//!
//! An entry is first stored in the [`Journal`], in the same write as the change to the ledger that it tells of. From there
//! it is copied to a [`Page`], which names the last entry that it took. So a crash loses none and doubles none.

mod journal;
mod page;
mod past;
mod releases;
mod requests;
mod signature;
mod statuses;
#[cfg(test)]
mod tests;

pub use journal::{Cursor, Draft, Journal, MAX_BACKLOG_BYTES};
pub use page::{Head, PAGE_BYTES, PAGES, Page};
pub use past::{History, Moment, Stay, Visit};
pub use releases::{MAX_FAILED_NODES, MAX_RELEASES, Releases};
pub use requests::{Credit, DATA_FIELD, Object, Request, SPEC_FIELD};
pub use signature::Signature;
pub use statuses::Statuses;
