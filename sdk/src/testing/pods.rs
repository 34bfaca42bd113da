//! The pods and the disruption budgets of a test's world.

use std::collections::BTreeMap;

use super::World;
use super::selector::Selector;
use crate::host::types::Availability;

/// A pod to set up or change: see [`World::pod`]. It begins ready, and requests only 1 of `pods`.
#[derive(Debug, Default)]
pub struct TestPod {
    pub(super) name: (String, String),
    pub(super) node: Option<u32>,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) ready: bool,
    pub(super) stays: bool,
    pub(super) requests: BTreeMap<String, u64>,
}

/// A disruption budget to set up or change: see [`World::budget`].
#[derive(Debug)]
pub struct TestBudget {
    pub(super) name: (String, String),
    selector: Selector,
    pub(super) current_healthy: u32,
    pub(super) desired_healthy: u32,
}

/// The pods or the budgets, by namespace and name.
#[derive(Debug)]
pub(super) struct Watched<T> {
    /// The policy asked for them.
    pub is_granted: bool,
    trouble: Option<String>,
    items: Vec<T>,
}

impl<P> World<P> {
    /// The pod with a name such as `shop/web-1`, or `web-1` in `default`, made if it is new. It is on this node, or has
    /// yet to be scheduled.
    pub fn pod(&mut self, name: &str, node: Option<&str>) -> &mut TestPod {
        let node = node.map(|node| self.node(node).name.clone()).and_then(|node| self.cluster.find_node(&node));
        let new = TestPod {
            name: split(name),
            ready: node.is_some(),
            requests: [("pods".into(), 1)].into(),
            ..TestPod::default()
        };
        let pod = self.cluster.pods.entry(new, |pod| &pod.name);
        pod.node = node;
        pod
    }

    /// Has a pod finish, or be deleted.
    pub fn remove_pod(&mut self, name: &str) -> &mut Self {
        self.cluster.pods.items.retain(|pod| pod.name != split(name));
        self
    }

    /// The disruption budget with a name such as `shop/web`, made if it is new, for the pods that a selector matches.
    #[track_caller]
    pub fn budget(&mut self, name: &str, selector: &str) -> &mut TestBudget {
        let parse = || Selector::parse(selector).unwrap_or_else(|error| panic!("{error}"));
        let new = TestBudget { name: split(name), selector: parse(), current_healthy: 0, desired_healthy: 0 };
        let budget = self.cluster.budgets.entry(new, |budget| &budget.name);
        budget.selector = parse();
        budget
    }

    /// Makes the pods and the budgets unreadable, for a cause.
    pub fn pods_unavailable(&mut self, cause: &str) -> &mut Self {
        self.cluster.pods.trouble = Some(format!("cannot read pods: {cause}"));
        self.cluster.budgets.trouble = Some(format!("cannot read disruption budgets: {cause}"));
        self
    }
}

fn split(name: &str) -> (String, String) {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    (namespace.into(), name.into())
}

impl TestPod {
    /// Sets a label.
    pub fn label(&mut self, key: &str, value: &str) -> &mut Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Sets what it requests of a resource, in the units of [`Node::allocatable`](crate::Node::allocatable).
    pub fn request(&mut self, resource: &str, amount: u64) -> &mut Self {
        self.requests.insert(resource.into(), amount);
        self
    }

    /// Sets whether it is ready.
    pub fn ready(&mut self, ready: bool) -> &mut Self {
        self.ready = ready;
        self
    }

    /// Makes it one that a drain leaves where it is, as a DaemonSet's.
    pub fn stays(&mut self) -> &mut Self {
        self.stays = true;
        self
    }
}

impl TestBudget {
    /// Sets how many of its pods are healthy, and how many have to be. It allows the difference to be disrupted.
    pub fn healthy(&mut self, current: u32, desired: u32) -> &mut Self {
        (self.current_healthy, self.desired_healthy) = (current, desired);
        self
    }

    pub(super) fn selects(&self, pod: &TestPod) -> bool {
        self.name.0 == pod.name.0 && self.selector.matches(&pod.labels)
    }
}

impl<T> Watched<T> {
    pub fn state(&self, grant: &str) -> Availability {
        assert!(
            self.is_granted,
            "the policy asked for {grant:?}, which is not granted; give Grant::{grant}() in its `reads`"
        );
        self.trouble.clone().map_or(Availability::Known, Availability::Unavailable)
    }

    pub fn all(&self, grant: &str) -> &[T] {
        if matches!(self.state(grant), Availability::Known) { &self.items } else { &[] }
    }

    fn entry(&mut self, new: T, name: fn(&T) -> &(String, String)) -> &mut T {
        let found = self.items.binary_search_by(|known| name(known).cmp(name(&new)));
        let at = found.unwrap_or_else(|at| {
            self.items.insert(at, new);
            at
        });
        &mut self.items[at]
    }
}

impl<T> Default for Watched<T> {
    fn default() -> Self {
        Self { is_granted: false, trouble: None, items: Vec::new() }
    }
}
