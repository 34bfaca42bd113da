//! Disruption budgets, and the evictions that they refuse.

use std::fmt;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::workloads::Pod;
use super::{Notice, World};
use crate::facts::{ProtectedPod, Text};
use crate::plan::Selector;

/// A real cluster's. A Scenario gives a workload a budget of its own instead.
#[derive(Clone, Debug)]
pub struct Budget {
    pub namespace: Text,
    pub name: Text,
    pub selector: Selector,
    pub limit: Limit,
    /// Its `unhealthyPodEvictionPolicy` is `AlwaysAllow`.
    pub lets_unready_pods_go: bool,
    /// The workloads of the pods that it selects. The world fills it in.
    pub workloads: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum Limit {
    MinAvailable(IntOrString),
    MaxUnavailable(IntOrString),
    /// Kubernetes cannot tell how many pods to expect, and so allows no disruption.
    Unknown,
}

/// What a budget's status would say.
#[derive(Clone, Debug)]
pub struct BudgetStatus {
    pub namespace: Text,
    pub name: Text,
    pub selector: Selector,
    pub expected: u32,
    pub healthy: u32,
    pub desired: u32,
    pub allowed: u32,
}

pub(super) enum Refusal {
    /// With the workloads whose pods it counts.
    Budget(BudgetStatus, Vec<usize>),
    /// The API server evicts no pod that several budgets select. These are their names, with the namespace.
    Overlap(Vec<String>),
}

impl World {
    pub fn delete_budgets(&mut self) {
        self.note_pods_on(None);
        self.workloads.all.iter_mut().for_each(|state| state.spec.max_unavailable = None);
        (0..self.workloads.all.len()).for_each(|at| self.follow_budgets(at));
    }

    pub fn budgets(&self) -> impl Iterator<Item = BudgetStatus> {
        let own = (0..self.workloads.all.len()).filter_map(|at| self.own_budget(at));
        own.chain((0..self.workloads.budgets.len()).map(|at| self.real_budget(at)))
    }

    pub fn protected_pods(&self) -> Vec<ProtectedPod> {
        self.workloads.protected.values().flatten().cloned().collect()
    }

    /// Why the API server would not evict the pod now.
    pub(super) fn refusal(&self, pod: &Pod) -> Option<Refusal> {
        let Some(traits) = &pod.traits else {
            let own = self.own_budget(pod.workload).filter(|own| own_refuses(own, pod))?;
            return Some(Refusal::Budget(own, vec![pod.workload]));
        };
        let budget = |at: usize| &self.workloads.budgets[at];
        match traits.budgets[..] {
            [] => None,
            _ if pod.is_pending() => None,
            [at] => {
                let status = Some(self.real_budget(at)).filter(|status| budget(at).refuses(status, pod))?;
                Some(Refusal::Budget(status, budget(at).workloads.clone()))
            }
            ref several => {
                let name = |&at: &usize| format!("{}/{}", budget(at).namespace, budget(at).name);
                Some(Refusal::Overlap(several.iter().map(name).collect()))
            }
        }
    }

    /// Tells the watchers if a change of this workload has changed which pods are protected.
    pub(super) fn follow_budgets(&mut self, at: usize) {
        let state = &self.workloads.all[at];
        let is_protected = self.workloads.protected.contains_key(&at);
        if state.spec.max_unavailable.is_none() && state.budgets.is_empty() && !is_protected {
            return;
        }
        let mut affected = vec![at];
        affected.extend(state.budgets.iter().flat_map(|&budget| &self.workloads.budgets[budget].workloads));
        affected.dedup();
        let mut has_changed = false;
        for at in affected {
            let protected = self.protected_of(at);
            has_changed |= protected != self.workloads.protected.remove(&at).unwrap_or_default();
            self.workloads.protected.extend((!protected.is_empty()).then_some((at, protected)));
        }
        if has_changed {
            self.notices.push(Notice::ProtectedPods(self.protected_pods()));
        }
    }

    fn protected_of(&self, at: usize) -> Vec<ProtectedPod> {
        let (state, own) = (&self.workloads.all[at], self.own_budget(at));
        let real = Vec::from_iter(state.budgets.iter().map(|&budget| (budget, self.real_budget(budget))));
        let is_protected = |pod: &&Pod| match &pod.traits {
            None => own.as_ref().is_some_and(|own| own_refuses(own, pod)),
            Some(_) if pod.is_pending() => false,
            Some(traits) => (real.iter().filter(|(budget, _)| traits.budgets.contains(budget)))
                .any(|(budget, status)| self.workloads.budgets[*budget].refuses(status, pod)),
        };
        let staying =
            state.pods.iter().map(|uid| &self.workloads.pods[uid]).filter(|pod| pod.facts.deleted_at.is_none());
        let placed = |pod: &Pod| Some(ProtectedPod { node: pod.node.clone()?, pod: pod.facts.clone() });
        staying.filter(is_protected).filter_map(placed).collect()
    }

    fn own_budget(&self, at: usize) -> Option<BudgetStatus> {
        let spec = &self.workloads.all[at].spec;
        let (most, (healthy, expected)) = (spec.max_unavailable?, self.readiness(&spec.id));
        let labels = Vec::from_iter(spec.labels.iter().map(|(key, value)| format!("{key}={value}")));
        let desired = expected.saturating_sub(most);
        Some(BudgetStatus {
            namespace: spec.id.namespace.clone(),
            name: spec.id.name.clone(),
            selector: Selector::parse(&labels.join(",")).unwrap_or_default(),
            expected,
            healthy,
            desired,
            allowed: healthy.saturating_sub(desired),
        })
    }

    /// As Kubernetes' disruption controller counts.
    fn real_budget(&self, at: usize) -> BudgetStatus {
        let Budget { namespace, name, selector, limit, workloads, .. } = &self.workloads.budgets[at];
        let (mut pods, mut healthy, mut replicas) = (0, 0, 0);
        for state in workloads.iter().map(|&workload| &self.workloads.all[workload]) {
            let all = state.pods.iter().map(|uid| &self.workloads.pods[uid]);
            let selected = all.filter(|pod| pod.traits.as_ref().is_some_and(|traits| traits.budgets.contains(&at)));
            let (count, ready) = selected.fold((0, 0), |(count, ready), pod| (count + 1, ready + u32::from(pod.ready)));
            pods += count;
            healthy += ready.saturating_sub(state.broken);
            replicas += if &*state.spec.id.kind == "Pod" { 0 } else { state.spec.replicas };
        }
        let (expected, desired) = match limit {
            Limit::MinAvailable(least @ IntOrString::Int(_)) => (pods, share(least, pods)),
            Limit::MinAvailable(least) => (replicas, share(least, replicas)),
            Limit::MaxUnavailable(most) => (replicas, replicas.saturating_sub(share(most, replicas))),
            Limit::Unknown => (0, 0),
        };
        let allowed = if expected == 0 { 0 } else { healthy.saturating_sub(desired) };
        let (namespace, name, selector) = (namespace.clone(), name.clone(), selector.clone());
        BudgetStatus { namespace, name, selector, expected, healthy, desired, allowed }
    }
}

impl Budget {
    fn refuses(&self, status: &BudgetStatus, pod: &Pod) -> bool {
        let is_met = status.desired > 0 && status.healthy >= status.desired;
        status.allowed == 0 && (pod.ready || !(self.lets_unready_pods_go || is_met))
    }
}

fn own_refuses(own: &BudgetStatus, pod: &Pod) -> bool {
    own.healthy.saturating_sub(pod.ready.into()) < own.desired
}

/// A number, or a percentage of `whole` that is rounded up.
fn share(amount: &IntOrString, whole: u32) -> u32 {
    match amount {
        IntOrString::Int(count) => (*count).try_into().unwrap_or_default(),
        IntOrString::String(percent) => {
            percent.trim_end_matches('%').parse::<u32>().unwrap_or_default().saturating_mul(whole).div_ceil(100)
        }
    }
}

/// In the words that the controller would report.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Budget(status, _) => write!(f, "budget {}/{} allows no disruption", status.namespace, status.name),
            Self::Overlap(_) => f.write_str("this pod has more than one PodDisruptionBudget"),
        }
    }
}
