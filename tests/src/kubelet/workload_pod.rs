//! Plays a pod that runs until it is deleted.

use serde_json::{Value, json};

use super::Stop;
use super::pod::{BoundPod, container_status, new_container_id};
use crate::api::{items, now};

/// Which of an application's pods are ready.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    /// All of them.
    #[default]
    Healthy,
    /// Those that are ready stay so. One that starts or restarts does not get there.
    Recovering,
    /// None of them.
    Broken,
}

pub(super) async fn play(pod: &BoundPod) {
    let (id, started) = (new_container_id(), now());
    let report = async |phase: &str, state: Value, ready: bool| {
        let containers = items(&pod.object["spec"]["containers"]).iter();
        let statuses: Vec<_> = containers.map(|spec| container_status(spec, Some(&id), state.clone(), ready)).collect();
        pod.report(json!({"phase": phase, "containerStatuses": statuses}), true, ready).await;
    };
    let running = json!({"running": {"startedAt": started}});
    let mut health = pod.kubelets.health.subscribe();
    let mut reported = None;
    loop {
        let machine = pod.machine_up().await;
        let now = health.borrow_and_update().get(pod.label("app")).copied().unwrap_or_default();
        let ready = now == Health::Healthy || (now == Health::Recovering && reported == Some(true));
        if reported.replace(ready) != Some(ready) {
            report("Running", running.clone(), ready).await;
        }
        tokio::select! {
            _ = health.changed() => {}
            () = pod.deleted() => break,
            () = pod.machine_lost(machine) => {
                report("Running", running.clone(), false).await;
                reported = Some(false);
            }
        }
    }
    pod.machine_up().await;
    let (name, node) = (pod.metadata("name").to_owned(), pod.node.clone());
    pod.kubelets.stops.lock().unwrap().push(Stop { pod: name, node, at: jiff::Timestamp::now() });
    let ended = json!({"exitCode": 0, "reason": "Completed", "startedAt": started, "finishedAt": now()});
    report("Succeeded", json!({"terminated": ended}), false).await;
}
