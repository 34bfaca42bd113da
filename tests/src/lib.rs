//! The test cluster: a real control plane, pretend kubelets, and the `usher` binary as a black box.
//!
//! A test reads top to bottom and blocks; the kubelets work in the background.
//!
//! ```ignore
//! let cluster = Cluster::with_nodes(3);                    // n1, n2, n3
//! cluster.usher();
//! cluster.script(Script::plan("os").node("n2").fails(1, "disk full"));
//! cluster.apply(plan("os").version("v2").concurrency(3));
//! cluster.wait_message("os", &["n2", "disk full"]);
//! assert_eq!(cluster.upgrades().sorted_nodes(), ["n1", "n2", "n3"]);
//! ```
//!
//! Judge by [`Cluster::upgrades`], which is what the kubelets ran, rather than by the controller's
//! word. Methods panic when they fail, and a panic prints the Plans, the runs and the controller's log.

mod api;
mod audit;
mod cluster;
mod control_plane;
mod controller;
mod kubelet;
mod manifests;
mod manual;
mod nodes;
mod objects;
mod plans;
mod process;
mod programs;
mod prometheus;
mod proxy;
mod receiver;
mod registry;
mod rehearsal;
mod tour;
mod volumes;
mod waiting;
mod words;
mod workloads;

pub use api::Api;
pub use audit::Audit;
pub use cluster::Cluster;
pub use control_plane::Options;
pub use controller::{Controller, Launch, of_threads, peak_mebibytes};
pub use kubelet::{Health, Run, Runs, Script, Stop};
pub use manifests::{Objects, PlanBuilder, module_policy, plan, policy};
pub use manual::{Section, manual};
pub use nodes::{NodeBuilder, address_of, node, zoned_nodes};
pub use plans::PlanStatus;
pub use process::free_port;
pub use programs::{Output, repository, usher_binary};
pub use prometheus::Prometheus;
pub use proxy::{Handling, Proxy};
pub use receiver::{Received, Receiver};
pub use registry::Registry;
pub use rehearsal::{Rehearsal, rehearse, simulate};
pub use serde_json::{Value, json};
pub use tour::tour;
pub use volumes::{CSI_DRIVER, VOLUME_CONTROLLERS, claim_volume};
pub use waiting::{eventually, millis, never, secs, until};
pub use words::has_words;
pub use workloads::realistic_pod;

/// Where the controller runs, and where objects go that name no namespace.
pub const NAMESPACE: &str = "system-upgrade";
/// The controller's `--name`.
pub const CONTROLLER_NAME: &str = "system-upgrade-controller";
