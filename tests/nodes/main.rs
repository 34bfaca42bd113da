//! Tests on real kubelets and containerd. `make test-nodes` runs them, each inside `isolate.sh`.

mod logs;
mod machines;
mod rollout;
mod statuses;
