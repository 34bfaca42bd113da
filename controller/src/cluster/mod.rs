//! The live driver of the pass: it watches a real cluster, keeps the ledger in it and acts on it.
//!
//! All but the compiling of policies runs on one thread. Watches reduce each event into the `world` as it arrives, and
//! wake the `driver` only if that is news. It runs the pass, has the `store` write the ledger, and only then hands the
//! actions to the `writer`. Status and Events follow at their own pace.

mod api;
mod backoff;
mod channels;
mod clock;
mod controller;
mod crd;
mod demand;
mod driver;
mod election;
mod events;
mod feeds;
mod home;
mod http;
mod kind;
mod plans;
mod policies;
mod pulse;
mod reads;
mod requests;
mod reruns;
mod rival;
mod roster;
mod snapshot;
mod statuses;
mod store;
mod task;
mod watch;
mod workloads;
mod world;
mod writer;

pub use api::{Api, ApiError, Patch};
pub use controller::Controller;
pub use election::LeaseTimes;
pub use home::Home;
pub use http::serve_http;
pub use kind::{Collection, Kind};
pub use plans::read_plan;
pub use reads::{MAX_READ_BYTES, MAX_READ_OBJECTS, offered_value};
pub use reruns::rerun_label;
pub use roster::{Roster, RosterEntry, RosterState};
pub use snapshot::{Snapshot, snapshot};
pub use store::LEDGER_KEY;
