//! Giving a test's world the replies of reads with a `url`.

use serde_json::Value;

use super::World;

impl<P> World<P> {
    /// Gives a read with a `url` its reply about a Plan, or about a Plan and a node, as of now. For any other Plan or node
    /// it has what [`read`](Self::read) gave it, and is otherwise pending.
    pub fn reply(&mut self, name: &str, plan: &str, node: Option<&str>, reply: Value) -> &mut Self {
        if !self.cluster.reads.contains_key(name) {
            self.cluster.await_read(name);
        }
        if node.is_some() {
            self.cluster.per_node_reads.insert(name.into());
        }
        let about = Vec::from_iter([name, plan].into_iter().chain(node)).join("/");
        self.read(&about, if let Value::Array(items) = reply { items } else { vec![reply] })
    }
}
