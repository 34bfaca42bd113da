//! Write a policy for usher, the Kubernetes node-upgrade controller.
//!
//! A policy is a struct that holds its settings, and an implementation of [`Policy`] inside [`policy!`]. It answers
//! only the questions that it cares about. This one lets a single node of each rack be upgraded at a time:
//!
//! ```
//! use usher_sdk::prelude::*;
//!
//! /// Upgrades one node of a rack at a time.
//! #[derive(Deserialize, JsonSchema)]
//! #[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
//! struct OnePerRack {
//!     /// The node label that names the rack.
//!     rack_label: String,
//! }
//!
//! policy!(
//!     impl Policy for OnePerRack {
//!         fn admit_node(&self, _plan: Plan, node: Node) -> Verdict {
//!             let busy = fleet::count().state(&[State::HoldsSlot]).by(&self.rack_label);
//!             if busy.of(node) > 0 {
//!                 return Err(Wait::new("another node of its rack is being upgraded"));
//!             }
//!             Ok(())
//!         }
//!     }
//! );
//!
//! // Test it with plain `cargo test`.
//! use usher_sdk::testing::{World, json};
//!
//! let mut world = World::<OnePerRack>::new(json!({"rackLabel": "rack"}));
//! world.node("a1").label("rack", "a");
//! world.node("a2").label("rack", "a");
//! world.node("b1").label("rack", "b");
//! world.start("os", "a1");
//! assert_eq!(world.admitted("os"), ["b1"]);
//! assert_eq!(world.admit_node("os", "a2"), "hold: another node of its rack is being upgraded");
//! ```
//!
//! Build it as a `cdylib` with `cargo build --release --target wasm32-unknown-unknown`, or `usher policy build`.
//!
//! # What a policy sees
//!
//! [`Plan`], [`Node`] and [`Slot`] are handles: each getter fetches one fact from the controller. [`fleet`] finds and
//! counts them, and [`Read`] gives what the manifest grants besides. A policy has no network, files, clock or
//! randomness: take the time from [`Time::now`].
//!
//! # What a policy remembers
//!
//! Nothing. Each pass of the controller gets a fresh instance. Within a pass a [`Memo`] saves work; between passes
//! there are the notes of [`Slot::set_note`] and [`Plan::set_note`].
//!
//! # When a policy breaks
//!
//! A panic holds the Plans that the policy selects, and its message appears in their status.

mod config;
mod facts;
mod host;
mod key;
mod memo;
mod policy;
mod settings;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod time;
mod upgrade_image;
mod verdict;
mod wait;
pub mod words;

pub use config::{ConfigError, ParseError};
pub use facts::{
    Condition, Cordon, Count, DisruptionBudget, Failure, Grant, Groups, Item, Lease, Mark, Node, Phase, Plan, Pod,
    Read, Sample, Slot, Stage, Standing, Start, State, Status, Taint, Tally, Target, Workload, fleet,
};
pub use key::Key;
pub use memo::Memo;
pub use policy::{Policy, log, policy_name};
pub use settings::{Amount, Glob, Selector, Version};
pub use time::{Date, Duration, Firings, Opening, Time, TimeOfDay, Weekday, Window, Zone};
pub use verdict::{Need, Proceed, Recover, Release, Review, Step, Supersede, Verdict};
pub use wait::Wait;
pub use {schemars, serde, serde_json};

/// What most policies need: `use usher_sdk::prelude::*;`.
pub mod prelude {
    pub use schemars::{self, JsonSchema};
    pub use serde::{Deserialize, Serialize};

    pub use crate::{
        Amount, ConfigError, Cordon, Duration, Firings, Glob, Grant, Key, Memo, Need, Node, Phase, Plan, Policy,
        Proceed, Read, Recover, Release, Review, Selector, Slot, Stage, Standing, State, Status, Step, Supersede, Time,
        Verdict, Version, Wait, fleet, policy, words,
    };
}

/// What [`policy!`] expands to. None of it is part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::host::bindings;
    pub use crate::host::export::{Module, Source};

    /// The interface's imports as they are, for the test that compares the kit's answers with the controller's.
    pub mod imports {
        #[cfg(target_arch = "wasm32")]
        pub use crate::host::bindings::usher::policy::*;
        #[cfg(not(target_arch = "wasm32"))]
        pub use crate::{host::bindings::usher::policy::types, testing::host::*};
    }
}
