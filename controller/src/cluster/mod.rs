//! The live controller: the I/O around [`crate::driver`], on a real cluster.
//!
//! Everything but the compiling of policies runs on one thread. The tasks in `watch` reduce each event into a cache as it
//! arrives. The loop in `run` tells the driver what has changed, and carries out its effects through `write`.

mod api;
mod capture;
mod history;
mod leader;
mod notify;
mod run;
mod snapshot;
mod task;
mod watch;
mod write;

pub use api::client::{Api, ApiError, Patch};
pub use api::home::Home;
pub use api::kind::{Collection, Kind};
pub use api::secrets::offered_value;
pub(crate) use api::secrets::read_offered;
pub use capture::{Capture, is_stand_in};
pub use history::read_history;
pub use leader::election::LeaseTimes;
pub use leader::liveness::Liveness;
pub use notify::{NotifierState, read_notifier_states, send_notice};
pub use run::controller::Controller;
pub use run::http::serve_http;
pub use run::own_image::OwnImageSource;
pub use snapshot::{Snapshot, snapshot};
pub use watch::feeds::pause_reason;
pub use watch::plans::read_plan;
pub use watch::reads::{MAX_READ_BYTES, MAX_READ_OBJECTS};
pub use watch::reruns::rerun_label;
pub use watch::workloads::WORKLOAD_KINDS;
pub use write::ledger::LEDGER_KEY;
pub use write::module_copies::with_module_copy;
pub use write::policy_statuses::{LoadState, PolicyStatus, PolicyStatuses};

use crate::driver::Backoff;

fn backoff() -> Backoff {
    Backoff::new(rand::random())
}
