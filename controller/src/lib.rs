//! usher upgrades the nodes of a Kubernetes cluster, and leaves every decision to sandboxed policies.
//!
//! This library is the inside of the `usher` binary and has no stable API. Each module imports only those before it.

pub mod plan;

pub mod facts;

pub mod job;

pub mod drain;

pub mod rollout;

pub mod driver;

pub mod policy;

pub mod report;

pub mod history;

pub mod input;

pub mod fetch;

pub mod notify;

pub mod cluster;

pub mod simulate;

pub mod cli;
