//! A node.

use std::fmt;

use super::{columns, known, time};
use crate::host::{machines, nodes, types};
use crate::{Condition, Lease, Plan, Slot, State, Status, Time, Wait};

/// A node. It displays as its name.
///
/// When a rule asks many nodes for the same label or state, the SDK fetches it for the whole fleet at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(pub(crate) u32);

/// Whether a node is cordoned, and by whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cordon {
    /// Pods can be scheduled on it.
    Open,
    /// usher cordoned it, and will lift that.
    ByUsher,
    /// Someone else cordoned it.
    ByOther,
}

/// A taint of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// Its value, which may be empty.
    pub value: String,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    pub effect: String,
}

/// What usher recorded on a node about its last outcome with a Plan.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mark {
    /// When it was done or skipped.
    pub at: Time,
    /// The version that this was for.
    pub version: String,
    /// How many attempts it had.
    pub attempts: u32,
    /// The Plan was told to go on without the node: it was skipped or released.
    pub excused: bool,
    /// It is done only in that its probe or a policy found nothing to do.
    pub not_needed: bool,
}

impl Node {
    /// Its name.
    pub fn name(self) -> String {
        nodes::name(self.0)
    }

    /// Its UID.
    pub fn uid(self) -> String {
        nodes::uid(self.0)
    }

    /// When it was registered.
    pub fn created(self) -> Time {
        Time::from_unix_millis(nodes::created(self.0))
    }

    /// When an `upgrade` of any Plan last ended on it, well or badly.
    pub fn upgraded_at(self) -> Option<Time> {
        time(nodes::upgraded_at(self.0))
    }

    /// One of its labels.
    pub fn label(self, key: &str) -> Option<String> {
        match columns::label_if_worthwhile(key) {
            Some(groups) => groups.value_of(self).map(Into::into),
            None => nodes::label(self.0, key),
        }
    }

    /// Whether it has a label with this value.
    pub fn has_label(self, key: &str, value: &str) -> bool {
        match columns::label_if_worthwhile(key) {
            Some(groups) => groups.value_of(self) == Some(value),
            None => nodes::label(self.0, key).is_some_and(|found| found == value),
        }
    }

    /// All its labels, as keys and values.
    pub fn labels(self) -> Vec<(String, String)> {
        nodes::labels(self.0)
    }

    /// One of its annotations.
    pub fn annotation(self, key: &str) -> Option<String> {
        nodes::annotation(self.0, key)
    }

    /// Its taints.
    pub fn taints(self) -> Vec<Taint> {
        nodes::taints(self.0).into_iter().map(|(key, value, effect)| Taint { key, value, effect }).collect()
    }

    /// Whether it is cordoned, and by whom.
    pub fn cordon(self) -> Cordon {
        match nodes::cordoned(self.0) {
            types::Cordon::Open => Cordon::Open,
            types::Cordon::ByUsher => Cordon::ByUsher,
            types::Cordon::ByOther => Cordon::ByOther,
        }
    }

    /// The version that its kubelet reports, such as `v1.33.4+k3s1`.
    pub fn kubelet_version(self) -> String {
        nodes::kubelet_version(self.0)
    }

    /// The operating system that it reports, such as `Ubuntu 24.04.2 LTS`.
    pub fn os_image(self) -> String {
        machines::os_image(self.0)
    }

    /// The kernel that it runs, such as `6.8.0-60-generic`.
    pub fn kernel_version(self) -> String {
        machines::kernel_version(self.0)
    }

    /// An ID that changes when it reboots.
    pub fn boot_id(self) -> String {
        nodes::boot_id(self.0)
    }

    /// Since when the controller has seen this boot ID.
    pub fn boot_id_since(self) -> Time {
        Time::from_unix_millis(nodes::boot_id_since(self.0))
    }

    /// One of its conditions, such as `Ready` or `DiskPressure`.
    pub fn condition(self, kind: &str) -> Option<Condition> {
        let (status, since) = nodes::condition(self.0, kind)?;
        let status = match status.as_str() {
            "True" => Status::True,
            "False" => Status::False,
            _ => Status::Unknown,
        };
        Some(Condition { status, since: Time::from_unix_millis(since) })
    }

    /// A condition's `lastTransitionTime`. Unlike [`Condition::since`] it outlasts a restart of the controller, and is
    /// not on the controller's clock.
    pub fn condition_changed(self, kind: &str) -> Option<Time> {
        time(nodes::condition_changed(self.0, kind))
    }

    /// Whether its `Ready` condition is `True`. That stays so for up to 50 seconds on a dead node: see
    /// [`lease`](Self::lease).
    pub fn is_ready(self) -> bool {
        !self.is(State::NotReady)
    }

    /// Whether it is in a state.
    pub fn is(self, state: State) -> bool {
        match (columns::byte_if_worthwhile(None, self), state) {
            (Some(bits), _) => bits & state.bit() != 0,
            (None, State::NotReady) => self.condition("Ready").is_none_or(|ready| ready.status != Status::True),
            (None, State::CordonedByUsher) => self.cordon() == Cordon::ByUsher,
            (None, State::CordonedByOther) => self.cordon() == Cordon::ByOther,
            (None, State::HoldsSlot) => !nodes::slots(self.0).is_empty(),
        }
    }

    /// The slots that it holds, of any Plan.
    pub fn slots(self) -> Vec<Slot> {
        if columns::byte_if_worthwhile(None, self).is_some_and(|bits| bits & State::HoldsSlot.bit() == 0) {
            return Vec::new();
        }
        nodes::slots(self.0).into_iter().map(Slot).collect()
    }

    /// Its last outcome with a Plan. A slot that ends as done or skipped shows here from the moment that it is gone.
    pub fn mark(self, plan: Plan) -> Option<Mark> {
        Some(Mark {
            at: time(nodes::marked_at(self.0, plan.0))?,
            version: nodes::marked_version(self.0, plan.0).unwrap_or_default(),
            attempts: nodes::marked_attempts(self.0, plan.0),
            excused: nodes::marked_excused(self.0, plan.0),
            not_needed: nodes::marked_not_needed(self.0, plan.0),
        })
    }

    /// Its Lease, if it has one, which its kubelet renews every 10 seconds or so.
    ///
    /// The controller watches the Lease from the first pass that asks until the first that does not, and each renewal
    /// causes a pass: ask only about a few nodes, and only when it matters. The first answer is a wait.
    pub fn lease(self) -> Result<Option<Lease>, Wait> {
        known(nodes::lease(self.0))?;
        Ok(nodes::has_lease(self.0).then(|| Lease { renewed: time(nodes::lease_renewed(self.0)) }))
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}
