//! Every pod and every budget as policies are shown them. They are worked out only once a controller watches them.

use std::collections::BTreeSet;

use super::workloads::Pod;
use super::{Notice, World};
use crate::facts::{BudgetFacts, PodSummary, Text};

#[derive(Default)]
pub(super) struct PodWatches {
    pods: bool,
    budgets: bool,
    /// The nodes whose pods have changed since the watchers were last told. The empty name stands for no node.
    changed: BTreeSet<Text>,
}

impl World {
    /// Gives the list with which the watch begins.
    pub(in crate::simulate) fn watch_all_pods(&mut self) -> Notice {
        self.pod_watches.pods = true;
        self.pods_notice(self.nodes.keys().cloned().chain([Text::default()]))
    }

    pub(in crate::simulate) fn watch_all_budgets(&mut self) -> Notice {
        self.pod_watches.budgets = true;
        self.budgets_notice()
    }

    pub(super) fn note_pods_on(&mut self, node: Option<Text>) {
        if self.pod_watches.pods || self.pod_watches.budgets {
            self.pod_watches.changed.extend(node.into_iter().chain([Text::default()]));
        }
    }

    pub(super) fn note_pods_of(&mut self, workload: usize) {
        for uid in self.workloads.all[workload].pods.clone() {
            self.note_pods_on(self.workloads.pods[&uid].node.clone());
        }
    }

    pub(super) fn tell_pod_watches(&mut self) {
        let changed = std::mem::take(&mut self.pod_watches.changed);
        if self.pod_watches.budgets && !changed.is_empty() {
            self.notices.push(self.budgets_notice());
        }
        if self.pod_watches.pods && !changed.is_empty() {
            self.notices.push(self.pods_notice(changed.into_iter()));
        }
    }

    fn pods_notice(&self, nodes: impl Iterator<Item = Text>) -> Notice {
        let on = |node: Text| {
            let unplaced = self.workloads.unplaced.iter().filter(|_| node.is_empty());
            let pods = self.workload_pods_on(&node).chain(unplaced.map(|uid| &self.workloads.pods[uid]));
            let pods = pods.map(|pod| PodSummary::new(pod.facts.clone(), pod.ready && !self.is_broken(pod))).collect();
            (node, pods)
        };
        Notice::AllPods(nodes.map(on).collect())
    }

    /// A Scenario says only how many of a workload's pods are broken. They are taken to be its first ready ones.
    fn is_broken(&self, pod: &Pod) -> bool {
        let state = &self.workloads.all[pod.workload];
        let ready = state.pods.iter().filter(|uid| self.workloads.pods[*uid].ready);
        ready.take(state.broken as usize).any(|uid| *uid == pod.facts.uid)
    }

    fn budgets_notice(&self) -> Notice {
        let mut budgets = Vec::from_iter(self.budgets().map(|status| BudgetFacts {
            namespace: status.namespace,
            name: status.name,
            selector: Some(status.selector),
            disruptions_allowed: status.allowed,
            current_healthy: status.healthy,
            desired_healthy: status.desired,
        }));
        budgets.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        Notice::AllBudgets(budgets)
    }
}
