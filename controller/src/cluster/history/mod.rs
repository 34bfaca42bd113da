//! Keeps the history in the cluster. No trouble here holds a rollout.

mod archive;
mod authors;
mod pages;
mod recorder;

pub(crate) use archive::{Archived, Newest};
pub use pages::read_history;
pub(crate) use pages::read_page;
pub(crate) use recorder::Recorder;
