//! Signs of health: conditions, Leases and workloads.

use std::fmt;

use super::time;
use crate::Time;
use crate::host::slots;

/// A condition of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// Whether it holds.
    pub status: Status,
    /// Since when the controller has seen it so, on its own clock. A lapse between passes, a new boot ID, a gap in the
    /// watch or a restart of the controller resets this.
    pub since: Time,
}

/// The status of a [`Condition`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It holds.
    True,
    /// It does not hold.
    False,
    /// Nobody knows, as when the kubelet has stopped reporting.
    Unknown,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A node's Lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// When the controller last saw it renewed; none if it has not seen that yet.
    pub renewed: Option<Time>,
}

/// A workload that had pods on a node before its slot disrupted it. It displays as its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub(super) slot: u32,
    pub(super) position: u32,
    pub(super) name: String,
}

impl Workload {
    /// Such as `StatefulSet default/db`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many of its pods were ready, on any node, before the disruption.
    pub fn ready_before(&self) -> u32 {
        slots::workload_ready_before(self.slot, self.position)
    }

    /// How many are ready now.
    pub fn ready(&self) -> u32 {
        slots::workload_ready(self.slot, self.position)
    }

    /// How many pods it wants now; 0 once it is deleted.
    pub fn desired(&self) -> u32 {
        slots::workload_desired(self.slot, self.position)
    }

    /// Since when the controller has seen at least so many ready, without a lapse; none if fewer are ready now.
    pub fn ready_since(&self, at_least: u32) -> Option<Time> {
        time(slots::workload_ready_since(self.slot, self.position, at_least))
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
