//! End-to-end tests: the `usher` binary on a real control plane, one module per topic.

mod demo;
mod drain;
mod finish_first;
mod lanes;
mod one_at_a_time;
mod policies;
mod rerun;
mod rollout;
mod settle;
mod test_cluster;
