//! The Kubernetes Events that usher posts. They use system-upgrade-controller's reason where it has one.

use super::status::{COMPLETE, LATEST_RESOLVED, STANDSTILL, VALIDATED};
use super::text;
use crate::facts::{Text, clip};
use crate::plan::PlanStatus;
use crate::rollout::{Change, ChangeKind, Entry, Event};

/// The limit on a message in the `events.k8s.io` API.
const MESSAGE_BYTES: usize = 1024;
const NODES_NAMED: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct KubeEvent {
    pub kind: EventKind,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum EventKind {
    Normal,
    Warning,
}

impl KubeEvent {
    fn new(kind: EventKind, reason: &'static str, message: &str) -> Self {
        Self { kind, reason, message: clip(message, MESSAGE_BYTES) }
    }
}

/// The Events for some changes of one Plan. Those that differ only in their node become one.
pub fn events_of_changes(changes: &[Change]) -> Vec<KubeEvent> {
    let mut groups: Vec<(&Change, Vec<&Text>)> = Vec::new();
    for change in changes {
        match groups.iter_mut().find(|(first, _)| first.kind == change.kind && first.detail == change.detail) {
            Some((_, nodes)) => nodes.extend(&change.node),
            None => groups.push((change, Vec::from_iter(&change.node))),
        }
    }
    groups.into_iter().filter_map(|(change, nodes)| event_of_change(change, &nodes)).collect()
}

fn event_of_change(Change { kind, detail, .. }: &Change, nodes: &[&Text]) -> Option<KubeEvent> {
    use EventKind::{Normal, Warning};
    let nodes = text::names(&nodes[..nodes.len().min(NODES_NAMED)], nodes.len());
    let (kind, reason, message) = match kind {
        // These get no Event of their own: those for the first slot and for the status cover them.
        ChangeKind::Began | ChangeKind::Ended => return None,
        ChangeKind::Fired => (Normal, "Fired", format!("Running for the firing of {detail}")),
        // A Job may have a hundred.
        ChangeKind::PodFailedAgain => return None,
        ChangeKind::PodFailed => (Warning, "PodFailed", format!("A pod has failed on {nodes}: {detail}")),
        ChangeKind::Admitted => (Normal, "SyncJob", format!("Starting {detail} on {nodes}")),
        ChangeKind::Retried => (Normal, "Retried", format!("Trying {detail} again on {nodes}")),
        ChangeKind::Adopted => (Normal, "Adopted", format!("Took over {detail} on {nodes}")),
        ChangeKind::Done => (Normal, "JobComplete", format!("Finished {detail} on {nodes}")),
        ChangeKind::NotNeeded => (Normal, "NotNeeded", format!("Nothing to do for {detail} on {nodes}")),
        ChangeKind::Failed => (Warning, "JobFailed", format!("Failed on {nodes}: {detail}")),
        ChangeKind::Skipped => (Warning, "Skipped", format!("Skipped {nodes}: {detail}")),
        ChangeKind::Returned => (Normal, "Returned", format!("Gave up the slot on {nodes}: {detail}")),
    };
    Some(KubeEvent::new(kind, reason, &message))
}

/// The Event for the node that an entry is about. A probe that finds nothing, perhaps each hour on every node, gets none.
pub fn event_of_node(entry: &Entry) -> Option<KubeEvent> {
    use EventKind::{Normal, Warning};
    let (plan, version, why) = (entry.plan.as_ref()?, entry.version.as_ref()?, &entry.reason);
    let (kind, reason, message) = match entry.event {
        Event::Draining => (Normal, "UpgradeCordoned", format!("Plan {plan} has cordoned the node for {version}")),
        Event::Upgrading => (Normal, "UpgradeStarted", format!("Plan {plan} is starting {version}")),
        Event::Done => (Normal, "UpgradeDone", format!("Plan {plan} has finished {version}")),
        Event::Failed => (Warning, "UpgradeFailed", format!("Plan {plan} has failed with {version}: {why}")),
        Event::Skipped => (Warning, "UpgradeSkipped", format!("Plan {plan} has skipped {version}: {why}")),
        Event::Returned => {
            (Normal, "UpgradeReturned", format!("Plan {plan} has let the node go without {version}: {why}"))
        }
        _ => return None,
    };
    Some(KubeEvent::new(kind, reason, &message))
}

/// The Events for a status that has just replaced another.
pub fn events_of_status(before: &PlanStatus, after: &PlanStatus) -> Vec<KubeEvent> {
    use EventKind::{Normal, Warning};
    let new_target = before.latest_hash != after.latest_hash;
    let target = format!("{}, hash {}", after.latest_version, after.latest_hash);
    let mut events = Vec::new();
    for now in &after.conditions {
        let was = before.condition(&now.type_);
        let turned = was.is_none_or(|was| was.status != now.status || was.reason != now.reason);
        let reworded = turned || was.is_some_and(|was| was.message != now.message);
        // Post a wait only before the rollout begins. Waiting between two nodes is normal.
        let was_rolling = was.is_some_and(|was| was.reason == "SyncJob");
        let (kind, reason, message) = match (&*now.type_, &*now.status, &*now.reason) {
            (STANDSTILL, ..) if turned => (Warning, "Standstill", now.message.clone()),
            (VALIDATED, "True", _) if was.is_none_or(|was| was.status != "True") => {
                (Normal, "Validated", "The Plan is valid".to_owned())
            }
            (VALIDATED, "False", _) if reworded => (Warning, "ValidateFailed", now.message.clone()),
            (LATEST_RESOLVED, "True", _) if turned || new_target => {
                (Normal, "Resolved", format!("The target is {target}"))
            }
            (LATEST_RESOLVED, "False", _) if turned => (Warning, "ResolveFailed", now.message.clone()),
            (COMPLETE, "True", _) if turned || new_target => (Normal, "Complete", format!("Complete at {target}")),
            (COMPLETE, _, "Waiting") if turned && !was_rolling => (Normal, "Waiting", now.message.clone()),
            (COMPLETE, _, "Stopped") if turned => (Warning, "Stopped", now.message.clone()),
            _ => continue,
        };
        events.push(KubeEvent::new(kind, reason, &message));
    }
    // Post `Complete` last. It is the first condition in the status, but results from the others.
    events.sort_by_key(|event| matches!(event.reason, "Complete" | "Waiting" | "Stopped"));
    events
}
