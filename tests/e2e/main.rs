//! End-to-end tests: the `usher` binary on a real control plane, one module per topic.

mod admission;
mod channels;
mod chart;
mod check;
mod commands;
mod compare;
mod demo;
mod drain;
mod failures;
mod field_cases;
mod finish_first;
mod install;
mod lanes;
mod one_at_a_time;
mod policies;
mod policy_commands;
mod rerun;
mod rollout;
mod scenarios;
mod settle;
mod stock;
mod takeover;
mod test_cluster;
mod thrift;
mod tutorial;
