//! Tests on real kubelets and containerd. `make test-nodes` runs them, each inside `isolate.sh`.

mod csi;
mod held_pod;
mod logs;
mod machines;
mod node_program;
mod reboots;
mod rollout;
mod statuses;
mod trust;
mod upgrade;
mod volumes;
