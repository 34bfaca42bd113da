//! Nodes: their health, reboots and Leases, and the taints that follow from those.

use std::sync::Arc;

use super::{Actor, Death, Happening, Notice, RunResult, World};
use crate::facts::{Condition, NodeFacts, Taint, Text, Timestamp};
use crate::simulate::agenda::{MINUTE, Millis, SECOND};

/// How long a silent node still passes for Ready.
const GRACE: Millis = 50 * SECOND;
/// How long pods tolerate a node that is not Ready.
const TOLERATION: Millis = 5 * MINUTE;
const LEASE_RENEWAL: Millis = 10 * SECOND;

const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

pub struct Node {
    /// As the API server has it: marks are among the annotations.
    pub object: Arc<NodeFacts>,
    pub is_up: bool,
    /// It last went down for a reboot, and not for good.
    is_rebooting: bool,
    /// Changes whenever its health does, so that timers set before the change are ignored.
    health_epoch: u64,
    flapping: Option<Flapping>,
}

#[derive(Clone, Copy, Debug)]
pub struct Flapping {
    pub down: Millis,
    pub up: Millis,
    /// How many times it flaps. None is forever.
    pub times: Option<u32>,
}

pub(super) enum NodeEvent {
    Reboot(Millis),
    Boot,
    Die {
        uid: Text,
        run: usize,
        death: Death,
    },
    /// The node controller notices the missed heartbeats. This and the next carry the node's `health_epoch`.
    Missed(u64),
    Abandoned(u64),
    Flap {
        to_ready: bool,
        endless: bool,
    },
    Renew,
}

impl NodeEvent {
    pub(super) fn ends_something(&self) -> bool {
        matches!(self, Self::Reboot(_) | Self::Boot | Self::Die { .. } | Self::Flap { endless: false, .. })
    }
}

impl Node {
    /// As a watcher reads it.
    pub(in crate::simulate) fn facts(&self) -> NodeFacts {
        let mut facts = (*self.object).clone();
        facts.set_annotations(self.object.annotations.iter());
        facts
    }
}

impl World {
    /// Registers a node, in place of any of its name. A UID, a boot ID and conditions are made up where it has none.
    pub fn add_node(&mut self, mut object: NodeFacts) {
        let name = object.name.clone();
        self.delete_node(&name);
        for (key, mark) in std::mem::take(&mut object.marks) {
            object.annotations = object.annotations.with(&key, serde_json::to_string(&mark).ok().as_deref());
        }
        for id in [&mut object.uid, &mut object.boot_id].into_iter().filter(|id| id.is_empty()) {
            *id = self.uid_for(&name);
        }
        if object.created == Timestamp::default() {
            object.created = self.stamp();
        }
        let healthy =
            [("Ready", "True"), ("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False")];
        for (kind, status) in healthy {
            if object.condition(kind).is_none() {
                object.conditions.push(Condition { kind: kind.into(), status: status.into(), ..Condition::default() });
            }
        }
        object.conditions.iter_mut().for_each(|condition| _ = condition.transition.get_or_insert(object.created));
        object.resource_version = self.next_version();
        set_taints(&mut object);
        let is_up = object.condition("Ready").is_none_or(|ready| &*ready.status != "Unknown");
        self.nodes.insert(
            name.clone(),
            Node { object: Arc::new(object), is_up, is_rebooting: false, health_epoch: 0, flapping: None },
        );
        self.happenings.push(Happening::NodeAdded(name.clone()));
        self.node_changed(&name);
    }

    /// Edits a node. An edit that changes nothing acts as a heartbeat, and still gives a new resource version.
    pub fn edit_node(&mut self, by: Actor, name: &str, edit: impl FnOnce(&mut NodeFacts)) {
        let resource_version = self.next_version();
        let Some(node) = self.nodes.get_mut(name) else { return };
        let mut edited = NodeFacts { resource_version, ..(*node.object).clone() };
        edit(&mut edited);
        set_taints(&mut edited);
        let before = std::mem::replace(&mut node.object, Arc::new(edited));
        self.happenings.push(Happening::Node { by, before, after: node.object.clone() });
        self.node_changed(name);
    }

    pub fn delete_node(&mut self, name: &str) {
        let Some((name, _)) = self.nodes.remove_entry(name) else { return };
        self.stop_containers(&name, RunResult::Killed);
        self.abandon_pods(&name, true);
        self.abandon_workload_pods(&name);
        self.happenings.push(Happening::NodeDeleted(name.clone()));
        self.notices.push(Notice::Node(name, None));
    }

    pub fn set_condition(&mut self, name: &str, kind: &str, status: &str) {
        let (health_epoch, transition) = (self.next_serial(), Some(self.stamp()));
        let differs = |node: &&mut Node| node.object.condition(kind).is_none_or(|known| &*known.status != status);
        let Some(node) = self.nodes.get_mut(name).filter(differs) else { return };
        if kind == "Ready" {
            node.health_epoch = health_epoch;
        }
        self.edit_node(Actor::Kubernetes, name, |node| {
            node.conditions.retain(|condition| &*condition.kind != kind);
            node.conditions.push(Condition {
                kind: kind.into(),
                status: status.into(),
                transition,
                ..Condition::default()
            });
        });
        if kind == "Ready" {
            self.restart_workload_pods(name);
            if status != "True" {
                self.after(TOLERATION, super::WorldEvent::Node(name.into(), NodeEvent::Abandoned(health_epoch)));
            }
        }
    }

    /// Has the kubelet report readiness. Does nothing if the node is down.
    pub fn set_ready(&mut self, name: &str, ready: bool) {
        if self.nodes.get(name).is_some_and(|node| node.is_up) {
            self.set_condition(name, "Ready", if ready { "True" } else { "False" });
        }
    }

    pub fn reboot(&mut self, name: &str, downtime: Millis) {
        if self.shut_down(name) {
            self.nodes.entry(name.into()).and_modify(|node| node.is_rebooting = true);
            self.after(downtime, super::WorldEvent::Node(name.into(), NodeEvent::Boot));
        }
    }

    /// Takes the node down. Returns whether it was up.
    pub(in crate::simulate) fn shut_down(&mut self, name: &str) -> bool {
        let Some(node) = self.nodes.get_mut(name).filter(|node| node.is_up) else { return false };
        (node.is_up, node.is_rebooting) = (false, false);
        let health_epoch = node.health_epoch;
        self.happenings.push(Happening::Rebooting(name.into()));
        self.stop_containers(name, RunResult::Rebooted);
        self.after(GRACE, super::WorldEvent::Node(name.into(), NodeEvent::Missed(health_epoch)));
        true
    }

    pub(in crate::simulate) fn will_boot(&self, name: &str) -> bool {
        self.nodes.get(name).is_none_or(|node| node.is_rebooting)
    }

    /// Brings a node that is down back, with a new boot ID.
    pub fn boot(&mut self, name: &str) {
        let (boot_id, health_epoch) = (self.next_uid(), self.serial);
        let Some(node) = self.nodes.get_mut(name).filter(|node| !node.is_up) else { return };
        (node.is_up, node.health_epoch) = (true, health_epoch);
        self.edit_node(Actor::Kubernetes, name, |node| node.boot_id = boot_id);
        self.set_ready(name, true);
        self.restart_workload_pods(name);
    }

    /// Starts flapping, or with None stops it when the node is next Ready.
    pub fn flap(&mut self, name: &str, flapping: Option<Flapping>) {
        let Some(node) = self.nodes.get_mut(name) else { return };
        if std::mem::replace(&mut node.flapping, flapping).is_none() {
            self.on_node(&name.into(), NodeEvent::Flap { to_ready: false, endless: false });
        }
    }

    /// Leases are renewed only while someone watches: a fleet's heartbeats would be most of the work.
    pub(in crate::simulate) fn renew_lease(&mut self, name: &Text) {
        if !self.outside.without_lease.contains(name) && self.renewing.insert(name.clone()) {
            let next = LEASE_RENEWAL - self.now % LEASE_RENEWAL;
            self.after(next, super::WorldEvent::Node(name.clone(), NodeEvent::Renew));
        }
    }

    pub(super) fn on_node(&mut self, name: &Text, event: NodeEvent) {
        if matches!(event, NodeEvent::Renew) {
            self.renewing.remove(name);
        }
        let Some(node) = self.nodes.get_mut(name) else { return };
        match event {
            NodeEvent::Reboot(downtime) => self.reboot(name, downtime),
            NodeEvent::Boot => self.boot(name),
            NodeEvent::Die { uid, run, death } if uid == node.object.uid && node.is_up => {
                self.happenings.push(Happening::Killed(run));
                match death {
                    Death::Silent => drop(self.shut_down(name)),
                    Death::NotReady => self.set_ready(name, false),
                }
            }
            NodeEvent::Missed(health_epoch) if health_epoch == node.health_epoch && !node.is_up => {
                self.set_condition(name, "Ready", "Unknown")
            }
            NodeEvent::Abandoned(health_epoch) if health_epoch == node.health_epoch => {
                self.abandon_pods(name, false);
                self.abandon_workload_pods(name);
            }
            NodeEvent::Die { .. } | NodeEvent::Missed(_) | NodeEvent::Abandoned(_) => {}
            NodeEvent::Renew => self.notices.push(Notice::Lease { node: name.clone(), renewed: node.is_up }),
            NodeEvent::Flap { to_ready, .. } => {
                node.flapping = node.flapping.filter(|flapping| flapping.times != Some(0));
                let next = node.flapping.as_mut().map(|flapping| {
                    flapping.times = flapping.times.map(|times| times - u32::from(!to_ready));
                    (if to_ready { flapping.up } else { flapping.down }, flapping.times.is_none())
                });
                self.set_ready(name, to_ready || next.is_none());
                if let Some((delay, endless)) = next {
                    self.after(
                        delay,
                        super::WorldEvent::Node(name.clone(), NodeEvent::Flap { to_ready: !to_ready, endless }),
                    );
                }
            }
        }
    }

    fn node_changed(&mut self, name: &str) {
        let facts = Arc::new(self.nodes[name].facts());
        if !facts.unschedulable {
            self.workloads.drain_ends.remove(name);
        }
        self.notices.push(Notice::Node(facts.name.clone(), Some(facts)));
        self.nudge_pods(name);
        self.place_workload_pods();
    }
}

/// Sets the taints that the node controller derives from the node's state.
fn set_taints(node: &mut NodeFacts) {
    let ailing = match node.condition("Ready").map(|ready| &*ready.status) {
        Some("False") => Some(NOT_READY),
        Some("Unknown") => Some(UNREACHABLE),
        _ => None,
    };
    let cordon = node.unschedulable.then_some((UNSCHEDULABLE, "NoSchedule"));
    let wanted = ailing.into_iter().flat_map(|key| [(key, "NoSchedule"), (key, "NoExecute")]).chain(cordon);
    node.taints.retain(|taint| ![UNSCHEDULABLE, NOT_READY, UNREACHABLE].contains(&&*taint.key));
    node.taints.extend(wanted.map(|(key, effect)| Taint {
        key: key.into(),
        effect: effect.into(),
        ..Taint::default()
    }));
}
