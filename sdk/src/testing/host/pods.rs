//! The world's pods.

use super::see;
use crate::host::types::Availability;
use crate::testing::TestPod;
use crate::testing::cluster::ids;

pub fn state() -> Availability {
    super::reads::noting(see(|cluster| cluster.pods.state("pods")))
}

pub fn on(node: Option<u32>) -> Vec<u64> {
    see(|cluster| ids(cluster.pods.all("pods"), |pod| pod.node == node).into_iter().map(u64::from).collect())
}

pub fn requested_column(resource: &str) -> Vec<u64> {
    let nodes = 0..see(|cluster| cluster.nodes.len() as u32);
    nodes.map(|node| on(Some(node)).into_iter().map(|id| request(id, resource)).sum()).collect()
}

pub fn namespace(id: u64) -> String {
    pod(id, |pod| pod.name.0.clone())
}

pub fn name(id: u64) -> String {
    pod(id, |pod| pod.name.1.clone())
}

pub fn label(id: u64, key: &str) -> Option<String> {
    pod(id, |pod| pod.labels.get(key).cloned())
}

pub fn ready(id: u64) -> bool {
    pod(id, |pod| pod.ready)
}

pub fn stays(id: u64) -> bool {
    pod(id, |pod| pod.stays)
}

pub fn request(id: u64, resource: &str) -> u64 {
    pod(id, |pod| pod.requests.get(resource).copied().unwrap_or(0))
}

pub(super) fn pod<T>(id: u64, read: impl FnOnce(&TestPod) -> T) -> T {
    see(|cluster| read(&cluster.pods.all("pods")[id as usize]))
}
