//! Asking for facts beyond Plans, nodes and slots.

use serde_json::{Map, Value};

/// A fact that a policy needs the controller to fetch: one entry of a manifest's `reads`.
///
/// ```
/// # use usher_sdk::Grant;
/// let reads = vec![
///     Grant::workloads(),
///     Grant::objects("batch", "v1", "Pod").namespace("jobs").selector("team=render"),
///     Grant::prometheus("errors", "http://prometheus.monitoring:9090", "sum(rate(errors_total[5m]))"),
/// ];
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Grant(pub(crate) Value);

impl Grant {
    /// The workloads of the nodes that hold slots, for [`Slot::workloads`](crate::Slot::workloads).
    pub fn workloads() -> Self {
        Self("workloads".into())
    }

    /// A few facts of every pod, for [`Node::pods`](crate::Node::pods) and [`Node::requested`](crate::Node::requested).
    pub fn pods() -> Self {
        Self("pods".into())
    }

    /// The PodDisruptionBudgets, for [`fleet::budgets`](crate::fleet::budgets) and [`Pod::budgets`](crate::Pod::budgets).
    pub fn budgets() -> Self {
        Self("budgets".into())
    }

    /// The JSON at an address, as the [`Read`](crate::Read) of that name. If the address has `$(PLAN)`, `$(VERSION)` or
    /// `$(NODE)` in it, ask with [`Read::about`](crate::Read::about).
    pub fn url(name: &str, address: &str) -> Self {
        Self::named(name).with("url", address)
    }

    /// Kubernetes objects of one kind, as the [`Read`](crate::Read) of that name. Secrets cannot be granted.
    pub fn objects(name: &str, api_version: &str, kind: &str) -> Self {
        Self::named(name).with("apiVersion", api_version).with("kind", kind)
    }

    /// The samples of a Prometheus query, as the [`Read`](crate::Read) of that name.
    pub fn prometheus(name: &str, address: &str, query: &str) -> Self {
        Self::named(name).with("prometheus", address).with("query", query)
    }

    /// Only the objects in one namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        self.with("namespace", namespace)
    }

    /// Only the objects that a label selector matches.
    pub fn selector(self, selector: &str) -> Self {
        self.with("selector", selector)
    }

    /// Only the objects that a field selector matches, such as `status.phase=Running`.
    pub fn field_selector(self, selector: &str) -> Self {
        self.with("fieldSelector", selector)
    }

    /// Keeps only these fields of each item, such as `spec.nodeName`. Asking for another one breaks the policy.
    pub fn fields(self, paths: &[&str]) -> Self {
        self.with("fields", paths.to_vec())
    }

    /// Sets any other key that the manifest allows on a named read. [`Grant::workloads`] has none.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        if let Value::Object(keys) = &mut self.0 {
            keys.insert(key.into(), value.into());
        }
        self
    }

    fn named(name: &str) -> Self {
        Self(Value::Object(Map::new())).with("name", name)
    }
}
