//! The world's replies from URLs. Each is a read of its own, named `read/plan` or `read/plan/node`.

use super::see;

pub fn about(read: &str, plan: u32, node: Option<u32>) -> String {
    see(|cluster| {
        let of_plan = format!("{read}/{}", cluster.plan(plan).name);
        let of_node = node.map(|node| format!("{of_plan}/{}", cluster.node(node).name));
        of_node.into_iter().chain([of_plan]).find(|name| cluster.reads.contains_key(name)).unwrap_or(read.into())
    })
}

pub fn names_node(read: &str) -> bool {
    see(|cluster| cluster.per_node_reads.contains(read))
}
