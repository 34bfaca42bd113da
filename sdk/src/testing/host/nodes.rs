//! The world's nodes.

use super::{plans, see};
use crate::Cordon;
use crate::host::types::{self, Availability};
use crate::testing::cluster::Cluster;
use crate::testing::selector::Selector;

pub fn all() -> Vec<u32> {
    see(Cluster::nodes_by_name)
}

pub fn find(name: &str) -> Option<u32> {
    see(|cluster| cluster.find_node(name))
}

pub fn name(node: u32) -> String {
    see(|cluster| cluster.node(node).name.clone())
}

pub fn uid(node: u32) -> String {
    format!("uid-{}", name(node))
}

pub fn label(node: u32, key: &str) -> Option<String> {
    see(|cluster| cluster.node(node).labels.get(key).cloned())
}

pub fn labels(node: u32) -> Vec<(String, String)> {
    see(|cluster| cluster.node(node).labels.clone().into_iter().collect())
}

pub fn annotation(node: u32, key: &str) -> Option<String> {
    see(|cluster| cluster.node(node).annotations.get(key).cloned())
}

pub fn taints(node: u32) -> Vec<(String, String, String)> {
    see(|cluster| cluster.node(node).all_taints())
}

pub fn cordoned(node: u32) -> types::Cordon {
    match see(|cluster| cluster.node(node).cordon) {
        Cordon::Open => types::Cordon::Open,
        Cordon::ByUsher => types::Cordon::ByUsher,
        Cordon::ByOther => types::Cordon::ByOther,
    }
}

pub fn kubelet_version(node: u32) -> String {
    see(|cluster| cluster.node(node).kubelet_version.clone())
}

pub fn boot_id(node: u32) -> String {
    see(|cluster| format!("boot-{}", cluster.node(node).boots))
}

pub fn boot_id_since(node: u32) -> i64 {
    see(|cluster| cluster.node(node).booted)
}

pub fn condition(node: u32, kind: &str) -> Option<(String, i64)> {
    see(|cluster| cluster.node(node).conditions.get(kind).map(|(status, since)| (status.to_string(), *since)))
}

pub fn slots(node: u32) -> Vec<u32> {
    see(|cluster| cluster.slot_ids(|slot| slot.node == node))
}

pub fn marked_at(node: u32, plan: u32) -> Option<i64> {
    see(|cluster| cluster.node(node).marks.get(&plan).map(|mark| mark.at.unix_millis()))
}

pub fn marked_version(node: u32, plan: u32) -> Option<String> {
    see(|cluster| cluster.node(node).marks.get(&plan).map(|mark| mark.version.clone()))
}

pub fn marked_attempts(node: u32, plan: u32) -> u32 {
    see(|cluster| cluster.node(node).marks.get(&plan).map_or(0, |mark| mark.attempts))
}

pub fn lease(node: u32) -> Availability {
    see(|cluster| cluster.node(node).lease_state.clone())
}

pub fn has_lease(node: u32) -> bool {
    see(|cluster| cluster.node(node).lease.is_some())
}

pub fn lease_renewed(node: u32) -> Option<i64> {
    see(|cluster| cluster.node(node).lease.flatten())
}

pub fn label_values(key: &str) -> Vec<String> {
    see(|cluster| cluster.groups(|node| node.labels.get(key)).0)
}

pub fn label_column(key: &str) -> Vec<u32> {
    see(|cluster| cluster.groups(|node| node.labels.get(key)).1)
}

pub fn kubelet_versions() -> Vec<String> {
    see(|cluster| cluster.groups(|node| Some(&node.kubelet_version)).0)
}

pub fn kubelet_version_column() -> Vec<u32> {
    see(|cluster| cluster.groups(|node| Some(&node.kubelet_version)).1)
}

pub fn state_column() -> Vec<u8> {
    see(|cluster| (0..cluster.nodes.len() as u32).map(|node| cluster.state(node)).collect())
}

pub fn count(plan: Option<u32>, standings: u8, states: u8, label: Option<&str>) -> Vec<u32> {
    let (values, groups) = see(|cluster| cluster.groups(|node| node.labels.get(label?)));
    let mut counts = vec![0; values.len() + 1];
    for ((node, group), state) in (0..).zip(groups).zip(state_column()) {
        let stands = plan.is_none_or(|plan| standings & 1 << plans::standing_of(plan, node) as u8 != 0);
        counts[group as usize] += u32::from(stands && (states == 0 || state & states != 0));
    }
    counts
}

pub fn matching(selector: &str) -> Result<Vec<u32>, String> {
    let selector = Selector::parse(selector)?;
    Ok(all().into_iter().filter(|node| see(|cluster| selector.matches(&cluster.node(*node).labels))).collect())
}

pub fn created(node: u32) -> i64 {
    see(|cluster| cluster.node(node).created)
}

pub fn condition_changed(node: u32, kind: &str) -> Option<i64> {
    see(|cluster| cluster.node(node).transitions.get(kind).copied())
}

pub fn marked_excused(node: u32, plan: u32) -> bool {
    see(|cluster| cluster.node(node).marks.get(&plan).is_some_and(|mark| mark.excused))
}

pub fn marked_not_needed(node: u32, plan: u32) -> bool {
    see(|cluster| cluster.node(node).marks.get(&plan).is_some_and(|mark| mark.not_needed))
}

pub fn upgraded_at(node: u32) -> Option<i64> {
    see(|cluster| {
        let ended = cluster.slots.iter().filter(|slot| slot.node == node).filter_map(|slot| slot.upgrade_ended());
        ended.max().max(cluster.node(node).upgraded_at)
    })
}

pub fn job_pods() -> Vec<(u32, String)> {
    see(|cluster| {
        let running = cluster.slots.iter().filter(|slot| slot.running_step.is_some());
        running.map(|slot| (slot.node, cluster.plan(slot.plan).name.clone())).collect()
    })
}
