//! A node of a test's world.

use std::collections::BTreeMap;

use crate::host::types::Availability;
use crate::{Cordon, Mark, Status};

/// A node to set up or change: see [`World::node`](super::World::node).
///
/// It begins Ready, under no pressure, not cordoned and without a Lease. A change happens at the world's present time.
#[derive(Debug)]
pub struct TestNode {
    pub(super) now: i64,
    pub(super) name: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) taints: Vec<(String, String, String)>,
    pub(super) cordon: Cordon,
    pub(super) blocked_by_budget: bool,
    pub(super) kubelet_version: String,
    pub(super) os_image: String,
    pub(super) kernel_version: String,
    pub(super) allocatable: BTreeMap<String, u64>,
    pub(super) boots: u32,
    pub(super) booted: i64,
    pub(super) created: i64,
    pub(super) upgraded_at: Option<i64>,
    /// When each condition was last set, whatever the controller saw.
    pub(super) transitions: BTreeMap<String, i64>,
    pub(super) conditions: BTreeMap<String, (Status, i64)>,
    pub(super) lease_state: Availability,
    /// Whether it has a Lease, and when that was last seen renewed.
    pub(super) lease: Option<Option<i64>>,
    /// By Plan id.
    pub(super) marks: BTreeMap<u32, Mark>,
    /// What each mark was for: a version, what the Job ran, and a firing.
    pub(super) marked_targets: BTreeMap<u32, (String, String, Option<i64>)>,
}

impl TestNode {
    pub(super) fn new(name: &str, now: i64) -> Self {
        let pressures =
            ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| (kind.into(), (Status::False, now)));
        let conditions: BTreeMap<String, _> =
            pressures.into_iter().chain([("Ready".into(), (Status::True, now))]).collect();
        Self {
            now,
            name: name.into(),
            labels: [("kubernetes.io/hostname".into(), name.into())].into(),
            annotations: BTreeMap::new(),
            taints: Vec::new(),
            cordon: Cordon::Open,
            blocked_by_budget: false,
            kubelet_version: "v1.33.0".into(),
            os_image: String::new(),
            kernel_version: String::new(),
            allocatable: BTreeMap::new(),
            boots: 1,
            booted: now,
            created: now,
            upgraded_at: None,
            transitions: conditions.keys().map(|kind| (kind.clone(), now)).collect(),
            conditions,
            lease_state: Availability::Known,
            lease: None,
            marks: BTreeMap::new(),
            marked_targets: BTreeMap::new(),
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self.conditions.get("Ready"), Some((Status::True, _)))
    }

    /// Its own, and those that Kubernetes gives a node that is cordoned or not Ready.
    pub(super) fn all_taints(&self) -> Vec<(String, String, String)> {
        let ailing = match self.conditions.get("Ready") {
            Some((Status::False, _)) => Some("not-ready"),
            Some((Status::Unknown, _)) => Some("unreachable"),
            _ => None,
        };
        let cordon = (self.cordon != Cordon::Open).then_some(("unschedulable", "NoSchedule"));
        let added = ailing.into_iter().flat_map(|key| [(key, "NoSchedule"), (key, "NoExecute")]).chain(cordon);
        let added = added.map(|(key, effect)| (format!("node.kubernetes.io/{key}"), String::new(), effect.into()));
        self.taints.iter().cloned().chain(added).collect()
    }

    /// Sets a label.
    pub fn label(&mut self, key: &str, value: &str) -> &mut Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Sets an annotation.
    pub fn annotation(&mut self, key: &str, value: &str) -> &mut Self {
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// Adds a taint.
    pub fn taint(&mut self, key: &str, value: &str, effect: &str) -> &mut Self {
        self.taints.push((key.into(), value.into(), effect.into()));
        self
    }

    /// Cordons it, or lifts the cordon.
    pub fn cordon(&mut self, cordon: Cordon) -> &mut Self {
        self.cordon = cordon;
        self
    }

    /// Sets whether it has a pod whose disruption budget allows no disruption.
    pub fn blocked_by_budget(&mut self, is_blocked: bool) -> &mut Self {
        self.blocked_by_budget = is_blocked;
        self
    }

    /// Sets its kubelet's version.
    pub fn kubelet_version(&mut self, version: &str) -> &mut Self {
        self.kubelet_version = version.into();
        self
    }

    /// Sets the operating system that it reports.
    pub fn os_image(&mut self, image: &str) -> &mut Self {
        self.os_image = image.into();
        self
    }

    /// Sets the kernel that it runs.
    pub fn kernel_version(&mut self, version: &str) -> &mut Self {
        self.kernel_version = version.into();
        self
    }

    /// Sets how much of a resource it can give, in the units of [`Node::allocatable`](crate::Node::allocatable).
    pub fn allocatable(&mut self, resource: &str, amount: u64) -> &mut Self {
        self.allocatable.insert(resource.into(), amount);
        self
    }

    /// Sets a condition, seen so since now.
    pub fn condition(&mut self, kind: &str, status: Status) -> &mut Self {
        self.conditions.insert(kind.into(), (status, self.now));
        self.transitions.insert(kind.into(), self.now);
        self
    }

    /// Sets its `Ready` condition, seen so since now.
    pub fn ready(&mut self, ready: bool) -> &mut Self {
        self.condition("Ready", if ready { Status::True } else { Status::False })
    }

    /// Gives it a new boot ID, which restarts the clock of each condition.
    pub fn reboot(&mut self) -> &mut Self {
        (self.boots, self.booted) = (self.boots + 1, self.now);
        self.conditions.values_mut().for_each(|(_, since)| *since = self.now);
        self
    }

    /// Gives it a Lease that has not been seen renewed.
    pub fn with_lease(&mut self) -> &mut Self {
        (self.lease_state, self.lease) = (Availability::Known, Some(None));
        self
    }

    /// Renews its Lease now.
    pub fn renew_lease(&mut self) -> &mut Self {
        (self.lease_state, self.lease) = (Availability::Known, Some(Some(self.now)));
        self
    }

    /// Makes its Lease unreadable, for a cause.
    pub fn lease_unavailable(&mut self, cause: &str) -> &mut Self {
        self.lease_state = Availability::Unavailable(cause.into());
        self
    }
}
