//! What the world's nodes run, and what they can give.

use super::see;

pub fn os_image(node: u32) -> String {
    see(|cluster| cluster.node(node).os_image.clone())
}

pub fn kernel_version(node: u32) -> String {
    see(|cluster| cluster.node(node).kernel_version.clone())
}

pub fn allocatable_column(resource: &str) -> Vec<u64> {
    see(|cluster| cluster.nodes.iter().map(|node| node.allocatable.get(resource).copied().unwrap_or(0)).collect())
}
