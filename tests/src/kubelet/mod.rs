//! The pretend kubelets: one watch on the bound pods, and a task that plays each of them.

mod container;
mod job_pod;
mod pod;
mod record;
mod script;
mod workload_pod;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event};
use serde_json::json;
use tokio::sync::watch;

use crate::api::{path, persist};
use crate::{Api, millis};
use pod::{BoundPod, Life, Start};
pub use record::{Run, Runs, Stop};
pub use script::Script;
use script::Scripts;
pub use workload_pod::Health;

pub(crate) struct Kubelets {
    api: Api,
    kubeconfig: PathBuf,
    process_group: i32,
    machines: Mutex<HashMap<String, watch::Sender<Machine>>>,
    scripts: watch::Sender<Scripts>,
    health: watch::Sender<HashMap<String, Health>>,
    runs: Mutex<Vec<Run>>,
    stops: Mutex<Vec<Stop>>,
    /// By node and path. A boot clears them, as it does /run.
    files: Mutex<HashSet<(String, String)>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Machine {
    up: bool,
    boots: u32,
}

impl Kubelets {
    pub fn new(api: Api, kubeconfig: PathBuf, process_group: i32) -> Arc<Self> {
        Arc::new(Self {
            api,
            kubeconfig,
            process_group,
            machines: Mutex::default(),
            scripts: watch::Sender::default(),
            health: watch::Sender::default(),
            runs: Mutex::default(),
            stops: Mutex::default(),
            files: Mutex::default(),
        })
    }

    pub async fn run_pods(self: Arc<Self>) {
        let resource = ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&());
        let pods = kube::Api::<DynamicObject>::all_with(self.api.client.clone(), &resource);
        let config = watcher::Config::default().fields("spec.nodeName!=");
        let mut events = watcher::watcher(pods, config).boxed();
        let (mut lives, mut unlisted) = (HashMap::new(), Vec::new());
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unlisted = lives.keys().cloned().collect(),
                Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                    let uid = pod.metadata.uid.clone();
                    unlisted.retain(|other| *other != uid);
                    let start = pod.metadata.annotations.as_ref().and_then(|all| all.get(pod::START));
                    let life = match start.map(String::as_str) {
                        _ if pod.metadata.deletion_timestamp.is_some() => Life::Ending,
                        None => Life::Wanted(Start::Awaited),
                        Some("") => Life::Wanted(Start::TakenBack),
                        Some(_) => Life::Wanted(Start::Given),
                    };
                    lives.entry(uid).or_insert_with(|| self.admit(&pod, life)).send_replace(life);
                }
                // Dropping a pod's sender tells its task that the pod is gone.
                Ok(Event::Delete(pod)) => drop(lives.remove(&pod.metadata.uid)),
                Ok(Event::InitDone) => lives.retain(|uid, _| !unlisted.contains(uid)),
                Err(_) => tokio::time::sleep(millis(300)).await,
            }
        }
    }

    fn admit(self: &Arc<Self>, pod: &DynamicObject, life: Life) -> watch::Sender<Life> {
        let (sender, life) = watch::channel(life);
        tokio::spawn(BoundPod::new(self.clone(), json!(pod), life).play());
        sender
    }

    fn machine(&self, node: &str) -> watch::Sender<Machine> {
        let mut machines = self.machines.lock().unwrap();
        let new = || watch::Sender::new(Machine { up: true, boots: 0 });
        machines.entry(node.to_owned()).or_insert_with(new).clone()
    }

    pub fn power_on(&self, node: &str) {
        self.machine(node).send_modify(|machine| machine.up = true);
    }

    pub fn power_off(&self, node: &str) {
        self.machine(node).send_modify(|machine| machine.up = false);
    }

    pub fn put_file(&self, node: &str, path: &str) {
        self.files.lock().unwrap().insert((node.to_owned(), path.to_owned()));
    }

    /// Turns it off now, and on again later.
    fn reboot(self: &Arc<Self>, node: &str, downtime: Duration) {
        let (kubelets, node) = (self.clone(), node.to_owned());
        kubelets.power_off(&node);
        tokio::spawn(async move {
            tokio::time::sleep(downtime).await;
            kubelets.boot(&node).await;
        });
    }

    pub async fn boot(&self, node: &str) {
        self.files.lock().unwrap().retain(|(of, _)| of != node);
        self.report_node_info(node, "bootID", &new_boot_id()).await;
        self.machine(node).send_modify(|it| *it = Machine { up: true, boots: it.boots + 1 });
    }

    async fn report_node_info(&self, node: &str, field: &str, value: &str) {
        let (path, patch) = (path("Node", node), json!({"status": {"nodeInfo": {field: value}}}));
        persist(|| self.api.patch_status(&path, &patch)).await;
    }

    pub async fn renew_leases(self: Arc<Self>, period: Duration) {
        loop {
            let machines = self.machines.lock().unwrap().clone();
            for (node, _) in machines.iter().filter(|(_, machine)| machine.borrow().up) {
                let lease = json!({
                    "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                    "metadata": {"name": node, "namespace": "kube-node-lease"},
                    "spec": {"holderIdentity": node, "leaseDurationSeconds": 40,
                        "renewTime": format!("{:.6}", jiff::Timestamp::now())},
                });
                persist(|| self.api.apply(&lease)).await;
            }
            tokio::time::sleep(period).await;
        }
    }

    pub fn set_health(&self, app: &str, health: Health) {
        self.health.send_modify(|apps| {
            apps.insert(app.to_owned(), health);
        });
    }

    pub fn runs(&self) -> Runs {
        Runs(self.runs.lock().unwrap().clone())
    }

    pub fn stops(&self) -> Vec<Stop> {
        self.stops.lock().unwrap().clone()
    }
}

pub(crate) fn new_boot_id() -> String {
    let hex = format!("{:032x}", rand::random::<u128>());
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
