//! Walks a pod that runs to completion through its containers, reporting as a kubelet does.

use serde_json::{Value, json};

use super::container::{Container, Exit};
use super::pod::{BoundPod, Start, container_status, new_container_id};
use crate::api::{items, now, text};
use crate::millis;

/// The statuses of the init containers, followed by those of the others.
struct Statuses<'a> {
    pod: &'a BoundPod,
    specs: Vec<&'a Value>,
    inits: usize,
    all: Vec<Value>,
}

pub(super) async fn play(pod: &BoundPod) {
    let mut statuses = Statuses::new(pod);
    let mut phase = "Succeeded";
    for index in 0..statuses.specs.len() {
        if !run(&mut statuses, index).await {
            phase = "Failed";
            break;
        }
    }
    statuses.report(phase).await;
}

/// Whether the container succeeded.
async fn run(statuses: &mut Statuses<'_>, index: usize) -> bool {
    let (pod, spec) = (statuses.pod, statuses.specs[index]);
    let container = Container::new(pod, spec);
    let create = async {
        if !container.secrets_exist().await {
            statuses.report("Pending").await;
            container.wait_for_secrets().await;
        }
        if container.image_is_missing() {
            let message = format!("Back-off pulling image {:?}", text(&spec["image"]));
            statuses.report_wait(index, "ImagePullBackOff", &message).await;
            container.wait_for_image().await;
        }
        while let Some(message) = container.config_error().await {
            statuses.report_wait(index, "CreateContainerConfigError", &message).await;
            tokio::time::sleep(millis(500)).await;
        }
        if let Some(variable) = container.mount_variable() {
            statuses.report_wait(index, "CreateContainerConfigError", &format!("missing value for {variable}")).await;
            pod.start_is(&[Start::Given]).await;
        }
        container.describe().await
    };
    let run = tokio::select! {
        biased;
        () = pod.deleted() => None,
        run = create => Some(run),
    };
    let Some(run) = run else {
        statuses.abandon_from(index);
        return false;
    };

    let (id, started) = (new_container_id(), now());
    statuses.set(index, Some(&id), json!({"running": {"startedAt": started}}));
    let phase = if index < statuses.inits { "Pending" } else { "Running" };
    let exit = if container.cannot_start() {
        Exit::NotFound
    } else {
        tokio::join!(container.run(run), statuses.report(phase)).0
    };

    let mut ended = json!({
        "exitCode": exit.code(), "containerID": id, "startedAt": started, "finishedAt": now(),
        "reason": match exit {
            Exit::Code(0, _) => "Completed",
            Exit::Code(..) | Exit::Killed => "Error",
            Exit::Rebooted => "Unknown",
            Exit::NotFound => "StartError",
        },
    });
    if matches!(exit, Exit::NotFound) {
        ended["message"] = format!("exec: {}: no such file or directory", spec["command"][0]).into();
    }
    // A kubelet reads the log only if the termination file is empty, and the container's spec says so.
    if let Exit::Code(1.., words) = &exit {
        let quotes_log = words.is_empty() && spec["terminationMessagePolicy"] == "FallbackToLogsOnError";
        let message = if quotes_log { container.log() } else { words };
        if !message.is_empty() {
            ended["message"] = format!("{message}\n").into();
        }
    }
    statuses.set(index, Some(&id), json!({"terminated": ended}));
    if matches!(exit, Exit::Killed) {
        statuses.abandon_from(index + 1);
    }
    exit.code() == 0
}

impl<'a> Statuses<'a> {
    fn new(pod: &'a BoundPod) -> Self {
        let inits = items(&pod.object["spec"]["initContainers"]);
        let specs: Vec<_> = inits.iter().chain(items(&pod.object["spec"]["containers"])).collect();
        let reason = if inits.is_empty() { "ContainerCreating" } else { "PodInitializing" };
        let waiting = |spec| container_status(spec, None, json!({"waiting": {"reason": reason}}), false);
        let all = specs.iter().copied().map(waiting).collect();
        Self { pod, specs, inits: inits.len(), all }
    }

    fn set(&mut self, index: usize, id: Option<&str>, state: Value) {
        let ready =
            if index < self.inits { state["terminated"]["exitCode"] == 0 } else { state.get("running").is_some() };
        self.all[index] = container_status(self.specs[index], id, state, ready);
    }

    /// Of a deleted pod, a kubelet reports as terminated the containers whose turn had come, though
    /// they never started. Those behind an unfinished init container stay waiting.
    fn abandon_from(&mut self, index: usize) {
        let its_turn = self.all[..index].iter().all(|it| it["state"]["terminated"]["exitCode"] == 0);
        if its_turn && index < self.all.len() {
            let unknown = json!({"terminated": {
                "exitCode": 137, "reason": "ContainerStatusUnknown", "startedAt": null, "finishedAt": null,
                "message": "The container could not be located when the pod was terminated",
            }});
            self.set(index, None, unknown);
        }
    }

    async fn report_wait(&mut self, index: usize, reason: &str, message: &str) {
        let waiting = json!({"waiting": {"reason": reason, "message": message}});
        if self.all[index]["state"] != waiting {
            self.set(index, None, waiting);
            self.report("Pending").await;
        }
    }

    async fn report(&self, phase: &str) {
        let (inits, others) = self.all.split_at(self.inits);
        let ready = |statuses: &[Value]| statuses.iter().all(|status| status["ready"] == true);
        let status = json!({"phase": phase, "initContainerStatuses": inits, "containerStatuses": others});
        self.pod.report(status, ready(inits), ready(others)).await;
    }
}
