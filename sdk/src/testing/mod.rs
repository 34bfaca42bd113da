//! Test a policy with plain `cargo test`: build a small [`World`], and ask.
//!
//! The policy runs natively, behind the same entry points that the controller calls. The world does nothing by itself:
//! a test moves nodes and time on. For whole rollouts, with other policies and in the real sandbox, write a scenario
//! for `usher policy test`.
//!
//! ```
//! use usher_sdk::prelude::*;
//! use usher_sdk::testing::{World, json};
//!
//! #[derive(Deserialize, JsonSchema)]
//! #[serde(crate = "usher_sdk::serde")]
//! struct Rest {
//!     after: Duration,
//! }
//!
//! policy!(
//!     impl Policy for Rest {
//!         fn release(&self, slot: Slot) -> Verdict<Release> {
//!             let end = slot.since() + self.after;
//!             if end.has_come() { Ok(()) } else { Err(Wait::new("resting").until(end).into()) }
//!         }
//!     }
//! );
//!
//! let mut world = World::<Rest>::new(json!({"after": "5m"}));
//! world.start("os", "a").phase(Phase::Settling);
//! assert_eq!(world.release("os", "a"), "wait: resting");
//! assert_eq!(world.release("os", "a").until, Some(world.after("5m")));
//! world.advance("5m");
//! assert_eq!(world.release("os", "a"), "pass");
//!
//! let error = World::<Rest>::check(json!({"afterr": "5m"})).unwrap_err();
//! assert_eq!(error, "`afterr` is not a setting; did you mean `after`?");
//! ```

mod answer;
mod ask;
mod cluster;
mod cron;
#[allow(missing_docs)]
pub(crate) mod host;
mod kept_fields;
mod label_syntax;
mod line;
mod node;
mod objects;
mod plan;
mod pods;
mod replies;
mod requirement;
mod selector;
mod slot;
mod spec;
mod starts;
mod world;
mod zones;

pub use answer::Answer;
pub use node::TestNode;
pub use plan::TestPlan;
pub use pods::{TestBudget, TestPod};
pub use serde_json::json;
pub use slot::TestSlot;
pub use world::World;
