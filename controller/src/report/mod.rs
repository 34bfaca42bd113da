//! What a pass found, as people and other programs see it: a Plan's status, its Events and the metrics.

mod events;
mod message;
mod metrics;
mod progress;
mod status;
pub mod table;
#[cfg(test)]
mod tests;
pub mod text;

pub use events::{EventKind, KubeEvent, event_of_node, events_of_changes, events_of_status};
pub use message::{by_interest, message};
pub use metrics::Metrics;
pub use progress::{
    NodeCounts, PartProgress, Progress, RemarkProgress, SlotProgress, State, WaitProgress, annotations_digest,
};
pub use status::{
    COMPLETE, LATEST_RESOLVED, STALLED, STANDSTILL, VALIDATED, VERSION_LOCKED, following, is_urgent, printed_message,
    status, with_standstill,
};
