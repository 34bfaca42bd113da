//! A PodDisruptionBudget.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::Meta;
use crate::facts::BudgetFacts;
use crate::plan::Selector;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Option<LabelSelector>,
    unhealthy_pod_eviction_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    disruptions_allowed: i32,
    current_healthy: i32,
    desired_healthy: i32,
    expected_pods: i32,
}

impl Budget {
    /// The selector of its pods, if it has any and allows no disruption.
    pub fn blocks(&self) -> Option<Selector> {
        let Status { disruptions_allowed, current_healthy, desired_healthy, expected_pods, .. } = self.status;
        // A budget for pods with no replica count expects none.
        let has_pods = expected_pods > 0 || current_healthy > 0 || desired_healthy > 0;
        Selector::new(self.spec.selector.as_ref().filter(|_| disruptions_allowed <= 0 && has_pods)?).ok()
    }

    pub fn lets_unready_pods_go(&self) -> bool {
        self.spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
            || (self.status.desired_healthy > 0 && self.status.current_healthy >= self.status.desired_healthy)
    }
}

impl From<Budget> for BudgetFacts {
    fn from(Budget { metadata, spec, status }: Budget) -> Self {
        let count = |count: i32| count.max(0).unsigned_abs();
        // The API server evicts nothing under a budget whose status is out of date.
        let is_current = status.observed_generation >= metadata.generation;
        Self {
            namespace: metadata.namespace,
            name: metadata.name,
            selector: spec.selector.and_then(|selector| Selector::new(&selector).ok()),
            disruptions_allowed: if is_current { count(status.disruptions_allowed) } else { 0 },
            current_healthy: count(status.current_healthy),
            desired_healthy: count(status.desired_healthy),
        }
    }
}
