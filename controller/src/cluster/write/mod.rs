//! Everything that is written: the ledger, actions, statuses and Events.

pub mod actions;
pub mod events;
pub mod ledger;
pub mod module_copies;
pub mod plan_statuses;
pub mod policy_statuses;
pub mod requests;
