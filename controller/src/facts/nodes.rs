//! All nodes, under small stable ids, with the time since which each has been seen unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use super::text::Pool;
use super::{NodeFacts, Text, Timestamp};

/// Stable while the node exists, and given to another afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, Default)]
pub struct Nodes {
    by_id: Vec<Option<Box<NodeFacts>>>,
    stamps: Vec<u64>,
    by_name: BTreeMap<Text, NodeId>,
    free: Vec<NodeId>,
    attention: BTreeSet<Text>,
    pending_taints: BTreeSet<Text>,
    pool: Pool,
    watched_since: Option<Timestamp>,
}

impl Nodes {
    /// Stores a node as seen at `now`. Returns whether it changed; a heartbeat is no change.
    pub fn put(&mut self, mut node: NodeFacts, now: Timestamp) -> bool {
        self.watched_since.get_or_insert(now);
        let id = self.id(&node.name).unwrap_or_else(|| self.allocate(&node.name));
        let entry = &mut self.by_id[id.index()];
        carry_times(entry.as_deref(), &mut node, now);
        if let Some(known) = entry {
            known.resource_version = node.resource_version.clone();
            if **known == node {
                return false;
            }
        }
        node.share(&mut self.pool);
        if node.needs_attention() {
            self.attention.insert(node.name.clone());
        } else {
            self.attention.remove(&node.name);
        }
        if node.has_pending_taint() {
            self.pending_taints.insert(node.name.clone());
        } else {
            self.pending_taints.remove(&node.name);
        }
        *entry = Some(Box::new(node));
        self.stamps[id.index()] = next_stamp();
        true
    }

    pub fn remove(&mut self, name: &str) -> bool {
        let Some(id) = self.by_name.remove(name) else { return false };
        self.attention.remove(name);
        self.pending_taints.remove(name);
        self.by_id[id.index()] = None;
        self.stamps[id.index()] = next_stamp();
        self.free.push(id);
        true
    }

    /// Restarts every "unchanged since" time. Call it after a gap in the watch or a jump of the clock.
    pub fn lose_sight(&mut self, now: Timestamp) {
        self.watched_since = Some(now);
        for node in self.by_id.iter_mut().flatten() {
            node.boot_id_since = now;
            node.conditions.iter_mut().for_each(|condition| condition.since = now);
        }
    }

    /// Since when they have been watched without a gap.
    pub fn watched_since(&self) -> Timestamp {
        self.watched_since.unwrap_or_default()
    }

    /// Dates conditions by their `lastTransitionTime`. For commands, which read once and have watched nothing.
    pub fn trust_transitions(&mut self) {
        for condition in self.by_id.iter_mut().flatten().flat_map(|node| &mut node.conditions) {
            condition.since = condition.transition.map_or(condition.since, |at| at.min(condition.since));
        }
    }

    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn get(&self, id: NodeId) -> Option<&NodeFacts> {
        self.by_id.get(id.index())?.as_deref()
    }

    pub fn named(&self, name: &str) -> Option<&NodeFacts> {
        self.get(self.id(name)?)
    }

    /// The ids, in the order of the nodes' names.
    pub fn ids(&self) -> impl Iterator<Item = NodeId> {
        self.by_name.values().copied()
    }

    /// The nodes, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = &NodeFacts> {
        self.ids().filter_map(|id| self.get(id))
    }

    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// A revision number for each node id. It changes whenever the node does, and is never reused.
    pub fn stamps(&self) -> &[u64] {
        &self.stamps
    }

    /// The nodes with an open mark, workloads that have yet to recover, a claim on their cordon, or an `added`, `retry`,
    /// `skip` or `release` annotation.
    pub fn needing_attention(&self) -> impl Iterator<Item = NodeId> {
        self.attention.iter().filter_map(|name| self.id(name))
    }

    /// Whether any node has the taint of `drain.avoidPending`.
    pub fn have_pending_taints(&self) -> bool {
        !self.pending_taints.is_empty()
    }

    fn allocate(&mut self, name: &Text) -> NodeId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.by_id.push(None);
            self.stamps.push(0);
            NodeId(self.by_id.len() as u32 - 1)
        });
        self.by_name.insert(name.clone(), id);
        id
    }
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = NodeFacts;

    fn index(&self, id: NodeId) -> &NodeFacts {
        self.get(id).expect("a node id is used only with the facts that gave it")
    }
}

fn next_stamp() -> u64 {
    static STAMPS: AtomicU64 = AtomicU64::new(1);
    STAMPS.fetch_add(1, Ordering::Relaxed)
}

fn carry_times(known: Option<&NodeFacts>, node: &mut NodeFacts, now: Timestamp) {
    let same_boot = known.filter(|known| known.uid == node.uid && known.boot_id == node.boot_id);
    node.boot_id_since = same_boot.map_or(now, |known| known.boot_id_since);
    for condition in &mut node.conditions {
        let before = same_boot.and_then(|known| known.condition(&condition.kind));
        let unchanged = before.filter(|was| was.status == condition.status && was.transition == condition.transition);
        condition.since = unchanged.map_or(now, |was| was.since);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::Condition;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn node(version: &str, boot_id: &str, transition: i64) -> NodeFacts {
        let transition = Some(at(transition));
        NodeFacts {
            name: "a".into(),
            resource_version: version.into(),
            boot_id: boot_id.into(),
            conditions: vec![Condition { kind: "Ready".into(), status: "True".into(), transition, since: at(0) }],
            ..NodeFacts::default()
        }
    }

    fn ready_since(nodes: &Nodes) -> Timestamp {
        nodes.named("a").unwrap().conditions[0].since
    }

    #[test]
    fn a_heartbeat_is_no_news_but_renews_the_precondition() {
        let mut nodes = Nodes::default();
        assert!(nodes.put(node("1", "x", 0), at(10)));
        assert!(!nodes.put(node("2", "x", 0), at(20)));
        assert_eq!(&*nodes.named("a").unwrap().resource_version, "2");
        assert_eq!(ready_since(&nodes), at(10));
    }

    #[test]
    fn an_unseen_lapse_a_reboot_and_a_gap_each_reset_the_time() {
        let mut nodes = Nodes::default();
        nodes.put(node("1", "x", 0), at(10));
        nodes.put(node("2", "x", 15), at(20));
        assert_eq!(ready_since(&nodes), at(20));
        nodes.put(node("3", "y", 15), at(30));
        assert_eq!(ready_since(&nodes), at(30));
        nodes.lose_sight(at(40));
        assert_eq!(ready_since(&nodes), at(40));
    }
}
