//! One test's own cluster: starting it, disturbing its API server, and explaining a failure.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::api::{self, items, text};
use crate::control_plane::{ControlPlane, User};
use crate::kubelet::Kubelets;
use crate::process::{last_lines, read_log};
use crate::{Api, Controller, NAMESPACE, Options, Runs, eventually, node, repository, secs};

/// A private control plane with the RBAC of `deploy/`. Dropping it ends every process started on it.
pub struct Cluster {
    pub api: Api,
    pub(crate) kubelets: Arc<Kubelets>,
    pub(crate) controllers: Mutex<Vec<Controller>>,
    runtime: Runtime,
    pub(crate) plane: ControlPlane,
}

impl Cluster {
    /// A cluster with no nodes and no controller.
    pub fn start() -> Self {
        Self::start_with(Options::default())
    }

    /// A cluster with the nodes `n1` to `n<count>`, and no controller.
    pub fn with_nodes(count: usize) -> Self {
        let cluster = Self::start();
        cluster.add_nodes((1..=count).map(|number| node(&format!("n{number}"))));
        cluster
    }

    pub fn start_with(options: Options) -> Self {
        let runtime = Runtime::new().expect("a runtime");
        let (plane, api) = ControlPlane::start(options, &runtime);
        let kubelets = Kubelets::new(api.clone(), plane.kubeconfig(User::Admin), plane.workspace.group());
        runtime.spawn(kubelets.clone().run_pods());
        let cluster = Self { api, kubelets, controllers: Mutex::default(), runtime, plane };
        cluster.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}));
        cluster.apply_file("deploy/rbac.yaml");
        eventually("the controller manager is at work", || {
            ["default/default", "default"].iter().all(|name| cluster.exists("ServiceAccount", name))
        });
        cluster
    }

    /// Applies a manifest of the repository, such as `deploy/admission.yaml`.
    pub fn apply_file(&self, path: &str) {
        let yaml = fs::read_to_string(repository().join(path));
        self.apply(yaml.unwrap_or_else(|error| panic!("cannot read {path}: {error}")));
    }

    /// Runs asynchronous work, such as requests on [`Cluster::api`].
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// Runs asynchronous work, such as a mock server, until the cluster is dropped.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(work);
    }

    /// A path in the cluster's scratch folder.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.plane.workspace.path(name)
    }

    /// The admin's kubeconfig. Its namespace is the controller's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.plane.kubeconfig(User::Admin)
    }

    pub fn api_server_port(&self) -> u16 {
        self.plane.port
    }

    pub fn api_server_pid(&self) -> u32 {
        self.plane.api_server_pid().expect("the API server is running")
    }

    /// Kills the API server. Containers go on, and the kubelets report when it is back.
    pub fn stop_api_server(&self) {
        self.plane.kill_api_server();
    }

    /// Starts the API server again on the same port and data, and waits until it is ready.
    pub fn restart_api_server(&self) {
        self.plane.kill_api_server();
        self.plane.spawn_api_server();
        self.plane.wait_ready(&self.api, &self.runtime);
    }

    /// The audit events so far. Needs [`Options::audit`]. Any user but `admin` is a controller.
    pub fn audit_log(&self) -> Vec<Value> {
        let log = read_log(&self.scratch("audit.log"));
        assert!(!log.is_empty(), "there is no audit log: start the cluster with `audit: true`");
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Every container of a Plan's Job that the kubelets have started, in order.
    pub fn runs(&self) -> Runs {
        self.kubelets.runs()
    }

    /// Every `upgrade` container that the kubelets have started, in order.
    pub fn upgrades(&self) -> Runs {
        self.runs().container("upgrade")
    }

    fn explain(&self) {
        for kind in ["Plan", "Job", "Pod"] {
            let path = api::collection(api::api_version(kind), kind, NAMESPACE);
            let list = self.block_on(async { tokio::time::timeout(secs(5), self.api.get(&path)).await });
            let Ok(Ok(list)) = list else { continue };
            for object in items(&list["items"]).iter().take(20) {
                let status = &object["status"];
                let status = if kind == "Pod" { &status["phase"] } else { status };
                eprintln!("{kind} {}: {status}", text(&object["metadata"]["name"]));
            }
        }
        eprintln!("--- what the kubelets ran\n{}", self.runs());
        let controllers = self.controllers.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        for controller in controllers.iter().rev().take(3).rev() {
            let state = if controller.is_running() { "running" } else { "ended" };
            eprintln!("--- controller {} ({state})", controller.pid());
            eprintln!("{}", last_lines(&controller.log_file, 60));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.explain();
        }
        for controller in self.controllers.get_mut().into_iter().flatten() {
            controller.kill();
        }
    }
}
