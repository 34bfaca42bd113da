//! What a policy can see: handles whose getters ask the controller.

mod columns;
mod count;
pub mod fleet;
mod grant;
mod health;
mod node;
mod plan;
mod pod;
mod read;
mod schedule;
mod slot;
mod start;
mod target;

pub use columns::Groups;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use count::EXISTS;
pub use count::{Count, Standing, State, Tally};
pub use grant::Grant;
pub use health::{Condition, Lease, Status, Workload};
pub use node::{Cordon, Mark, Node, Taint};
pub use plan::Plan;
pub use pod::{DisruptionBudget, Pod};
pub use read::{Item, Read, Sample};
pub use slot::{Failure, Phase, Slot, Stage};
pub use start::Start;
pub use target::Target;

use crate::host::types::Availability;
use crate::{Time, Verdict, Wait};

fn time(millis: Option<i64>) -> Option<Time> {
    millis.map(Time::from_unix_millis)
}

/// A fact that is pending or unavailable is a reason to wait. The host's sentence names it.
fn known(availability: Availability) -> Verdict {
    match availability {
        Availability::Known => Ok(()),
        Availability::Pending(cause) | Availability::Unavailable(cause) => Err(Wait::new(&cause).awaits_fact(cause)),
    }
}
