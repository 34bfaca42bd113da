//! A few facts of every pod in the cluster, and of every disruption budget, for the policies that are granted them.

use std::collections::BTreeMap;

use super::text::Pool;
use super::{Pairs, PodFacts, Resources, Text};
use crate::plan::Selector;

/// The pods that have not finished.
#[derive(Clone, Debug, Default)]
pub struct AllPods {
    /// By the node's name, which is empty for those that have yet to be scheduled. Each list is by namespace and name.
    by_node: BTreeMap<Text, Vec<PodSummary>>,
    pool: Pool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSummary {
    pub namespace: Text,
    pub name: Text,
    pub labels: Pairs,
    pub ready: bool,
    /// A drain leaves it where it is.
    pub stays: bool,
    pub requests: Resources,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BudgetFacts {
    pub namespace: Text,
    pub name: Text,
    /// None selects no pod.
    pub selector: Option<Selector>,
    pub disruptions_allowed: u32,
    pub current_healthy: u32,
    pub desired_healthy: u32,
}

impl AllPods {
    pub fn on(&self, node: &str) -> &[PodSummary] {
        self.by_node.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn count(&self) -> usize {
        self.by_node.values().map(Vec::len).sum()
    }

    /// Gives whether that changed anything, as the next two do.
    pub fn put(&mut self, node: &Text, mut pod: PodSummary) -> bool {
        if !node.is_empty() {
            self.remove("", &pod);
        }
        self.pool.share(&mut pod.namespace);
        pod.labels.share(&mut self.pool);
        let pods = self.by_node.entry(node.clone()).or_default();
        match place(pods, &pod) {
            Ok(at) if pods[at] == pod => return false,
            Ok(at) => pods[at] = pod,
            Err(at) => {
                // A list that doubled would leave up to half of each node's room unused.
                pods.reserve_exact(1);
                pods.insert(at, pod);
            }
        }
        true
    }

    pub fn remove(&mut self, node: &str, pod: &PodSummary) -> bool {
        let Some(pods) = self.by_node.get_mut(node) else { return false };
        let Ok(at) = place(pods, pod) else { return false };
        pods.remove(at);
        if pods.is_empty() {
            self.by_node.remove(node);
        }
        true
    }

    pub fn replace(&mut self, node: &Text, mut pods: Vec<PodSummary>) -> bool {
        pods.sort_by(|a, b| key(a).cmp(&key(b)));
        self.on(node) != pods && {
            self.by_node.insert(node.clone(), pods);
            true
        }
    }
}

fn key(pod: &PodSummary) -> (&str, &str) {
    (&pod.namespace, &pod.name)
}

fn place(pods: &[PodSummary], pod: &PodSummary) -> Result<usize, usize> {
    pods.binary_search_by(|known| key(known).cmp(&key(pod)))
}

impl PodSummary {
    pub fn new(pod: PodFacts, ready: bool) -> Self {
        let stays = pod.mirror || pod.owner.is_some_and(|owner| &*owner.kind == "DaemonSet");
        let mut requests = pod.requests;
        requests.pods = 1;
        Self { namespace: pod.namespace, name: pod.name, labels: pod.labels, ready, stays, requests }
    }
}

impl BudgetFacts {
    pub fn selects(&self, pod: &PodSummary) -> bool {
        self.namespace == pod.namespace
            && self.selector.as_ref().is_some_and(|it| it.matches(|key| pod.labels.get(key)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_is_scheduled_moves_to_its_node_and_the_same_pod_again_is_no_news() {
        let pod = |name: &str| PodSummary { name: name.into(), ..PodSummary::default() };
        let (mut all, node) = (AllPods::default(), Text::from("a"));
        assert!(all.put(&"".into(), pod("web")) && all.put(&node, pod("web")) && all.put(&node, pod("db")));
        assert!(!all.put(&node, pod("web")));
        assert_eq!((all.on(""), all.on("a")), (&[][..], &[pod("db"), pod("web")][..]));
        assert!(all.remove("a", &pod("db")) && !all.remove("a", &pod("db")));
        assert_eq!(all.count(), 1);
    }
}
