//! The live driver of the pass: it watches a real cluster, keeps the ledger in it and acts on it.

mod api;
mod home;
mod kind;

pub use api::{Api, ApiError, Patch};
pub use home::Home;
pub use kind::{Collection, Kind};
