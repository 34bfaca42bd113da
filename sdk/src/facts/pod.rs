//! Pods, the resources that they request, and their disruption budgets.

use std::fmt;

use super::known;
use crate::host::{self, budgets, machines, pods};
use crate::{Memo, Node, Wait};

/// A pod that has not finished, and is not of a Plan's Job: see [`Node::pods`]. It displays as `namespace/name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pod(u64);

/// A PodDisruptionBudget: see [`fleet::budgets`](crate::fleet::budgets). It displays as `namespace/name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DisruptionBudget(u32);

thread_local! {
    static ALLOCATABLE: Memo<String, Vec<u64>> = const { Memo::new() };
    static REQUESTED: Memo<String, Vec<u64>> = const { Memo::new() };
}

/// Resources, such as `cpu`, `memory`, `pods` or `nvidia.com/gpu`. `cpu` is in thousandths of a core, and the others in
/// whole units, such as bytes.
impl Node {
    /// How much of a resource it can give to pods in all.
    pub fn allocatable(self, resource: &str) -> u64 {
        let load = || Ok(machines::allocatable_column(resource));
        ALLOCATABLE.with(|memo| self.amount(memo, resource, load)).unwrap_or_default()
    }

    /// How much of a resource its pods request. It needs [`Grant::pods`](crate::Grant::pods).
    pub fn requested(self, resource: &str) -> Result<u64, Wait> {
        let load = || known(pods::state()).map(|()| pods::requested_column(resource));
        REQUESTED.with(|memo| self.amount(memo, resource, load))
    }

    /// Its pods that have not finished. It needs [`Grant::pods`](crate::Grant::pods), and the first answer is a wait.
    pub fn pods(self) -> Result<Vec<Pod>, Wait> {
        pods_on(Some(self))
    }

    fn amount(
        self,
        columns: &Memo<String, Vec<u64>>,
        resource: &str,
        load: impl FnOnce() -> Result<Vec<u64>, Wait>,
    ) -> Result<u64, Wait> {
        let column = match columns.find(host::pass(), |known| known == resource) {
            Some(column) => column,
            None => columns.keep(resource.into(), load()?),
        };
        Ok(column[self.index()])
    }
}

pub(super) fn pods_on(node: Option<Node>) -> Result<Vec<Pod>, Wait> {
    known(pods::state())?;
    Ok(pods::on(node.map(|node| node.0)).into_iter().map(Pod).collect())
}

pub(super) fn all_budgets() -> Result<Vec<DisruptionBudget>, Wait> {
    known(budgets::state())?;
    Ok(budgets::all().into_iter().map(DisruptionBudget).collect())
}

impl Pod {
    /// Its namespace.
    pub fn namespace(self) -> String {
        pods::namespace(self.0)
    }

    /// Its name.
    pub fn name(self) -> String {
        pods::name(self.0)
    }

    /// One of its labels.
    pub fn label(self, key: &str) -> Option<String> {
        pods::label(self.0, key)
    }

    /// Whether it is ready, and not being deleted.
    pub fn is_ready(self) -> bool {
        pods::ready(self.0)
    }

    /// Whether a drain leaves it where it is: it belongs to a DaemonSet, or is static.
    pub fn stays(self) -> bool {
        pods::stays(self.0)
    }

    /// What it requests of a resource as the scheduler counts it, in the units of [`Node::allocatable`].
    pub fn request(self, resource: &str) -> u64 {
        pods::request(self.0, resource)
    }

    /// The disruption budgets that select it. It needs [`Grant::budgets`](crate::Grant::budgets).
    pub fn budgets(self) -> Result<Vec<DisruptionBudget>, Wait> {
        known(budgets::state())?;
        Ok(budgets::of_pod(self.0).into_iter().map(DisruptionBudget).collect())
    }
}

impl DisruptionBudget {
    /// Its namespace.
    pub fn namespace(self) -> String {
        budgets::namespace(self.0)
    }

    /// Its name.
    pub fn name(self) -> String {
        budgets::name(self.0)
    }

    /// How many of its pods may be evicted now.
    pub fn disruptions_allowed(self) -> u32 {
        budgets::disruptions_allowed(self.0)
    }

    /// How many of its pods are healthy.
    pub fn current_healthy(self) -> u32 {
        budgets::current_healthy(self.0)
    }

    /// How many have to stay healthy.
    pub fn desired_healthy(self) -> u32 {
        budgets::desired_healthy(self.0)
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace(), self.name())
    }
}

impl fmt::Display for DisruptionBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace(), self.name())
    }
}
