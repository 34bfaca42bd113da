//! Everything that is read: watches and polls, and the cache that they fill.

pub mod all_pods;
mod budgets;
pub mod cache;
pub mod channels;
pub mod feeds;
pub mod list_watch;
pub mod liveness;
pub mod on_demand;
pub mod plans;
pub mod reads;
pub mod reruns;
pub mod volumes;
pub mod workloads;
