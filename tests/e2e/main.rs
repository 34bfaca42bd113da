//! End-to-end tests: the `usher` binary on a real control plane, one module per topic.

mod test_cluster;
