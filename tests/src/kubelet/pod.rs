//! What all simulated pods share: their machine, their deletion, and the reporting of their status.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Kubelets, Machine, job_pod, workload_pod};
use crate::api::{now, path, persist, text};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Life {
    Wanted(Start),
    Ending,
}

pub(super) const START: &str = "usher.upgrade.cattle.io/start";

/// What that annotation says.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    Awaited,
    Given,
    TakenBack,
}

pub(super) struct BoundPod {
    pub kubelets: Arc<Kubelets>,
    /// The pod as it was first seen.
    pub object: Value,
    pub node: String,
    life: watch::Receiver<Life>,
    machine: watch::Receiver<Machine>,
    admitted_at: String,
}

impl BoundPod {
    pub fn new(kubelets: Arc<Kubelets>, object: Value, life: watch::Receiver<Life>) -> Self {
        let node = text(&object["spec"]["nodeName"]).to_owned();
        let machine = kubelets.machine(&node).subscribe();
        Self { kubelets, object, node, life, machine, admitted_at: now() }
    }

    pub async fn play(self) {
        self.machine_up().await;
        if self.object["spec"]["restartPolicy"] == "Always" {
            workload_pod::play(&self).await;
        } else {
            job_pod::play(&self).await;
        }
        self.deleted().await;
        self.machine_up().await;
        let uid = self.metadata("uid");
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
        let path = self.beside("Pod", self.metadata("name"));
        persist(|| self.kubelets.api.delete(&path, &options)).await;
    }

    pub fn metadata(&self, field: &str) -> &str {
        text(&self.object["metadata"][field])
    }

    pub fn label(&self, key: &str) -> &str {
        text(&self.object["metadata"]["labels"][key])
    }

    /// The path of an object in the pod's namespace.
    pub fn beside(&self, kind: &str, name: &str) -> String {
        path(kind, &format!("{}/{name}", self.metadata("namespace")))
    }

    /// The object at `path`, or `Null`.
    pub async fn get(&self, path: &str) -> Value {
        persist(|| self.kubelets.api.get(path)).await.unwrap_or_default()
    }

    /// Ends when the pod is being deleted, or is gone.
    pub async fn deleted(&self) {
        let _ = self.life.clone().wait_for(|life| *life == Life::Ending).await;
    }

    /// Ends when the annotation says one of these. It never does once the pod is being deleted.
    pub async fn start_is(&self, wanted: &[Start]) -> Start {
        let is_wanted = |life: &Life| matches!(life, Life::Wanted(start) if wanted.contains(start));
        let life = self.life.clone().wait_for(is_wanted).await.map(|life| *life);
        match life {
            Ok(Life::Wanted(start)) => start,
            _ => std::future::pending().await,
        }
    }

    /// Ends when the machine is up, and gives its state.
    pub async fn machine_up(&self) -> Machine {
        let mut machine = self.machine.clone();
        *machine.wait_for(|machine| machine.up).await.expect("the kubelets keep every machine")
    }

    /// Ends when the machine is no longer as it was: it went down, and may be up again.
    pub async fn machine_lost(&self, before: Machine) {
        let _ = self.machine.clone().wait_for(|machine| *machine != before).await;
    }

    /// Reports `status`, adding the conditions. A kubelet that is down reports when it is back.
    pub async fn report(&self, mut status: Value, initialized: bool, ready: bool) {
        self.machine_up().await;
        let condition = |name: &str, holds: bool| {
            let status = if holds { "True" } else { "False" };
            json!({"type": name, "status": status, "lastTransitionTime": now()})
        };
        status["conditions"] = json!([
            condition("Initialized", initialized),
            condition("Ready", ready),
            condition("ContainersReady", ready),
        ]);
        status["startTime"] = json!(self.admitted_at);
        let patch = json!({"metadata": {"uid": self.metadata("uid")}, "status": status});
        let path = self.beside("Pod", self.metadata("name"));
        persist(|| self.kubelets.api.patch_status(&path, &patch)).await;
    }
}

/// A container's status. Only one that the runtime has created has an ID.
pub(super) fn container_status(spec: &Value, id: Option<&str>, state: Value, ready: bool) -> Value {
    let mut status = json!({
        "name": spec["name"], "image": spec["image"], "imageID": "", "restartCount": 0,
        "ready": ready, "started": state.get("running").is_some(), "state": state,
    });
    if let Some(id) = id {
        status["containerID"] = id.into();
        status["imageID"] = format!("{}@sha256:{:064x}", text(&spec["image"]), 1).into();
    }
    status
}

pub(super) fn new_container_id() -> String {
    format!("containerd://{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())
}
