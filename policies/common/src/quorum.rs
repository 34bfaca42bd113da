//! The sets of nodes of which a majority has to stay up.

use usher_sdk::prelude::*;

/// A role that votes, with the labels that mark its members.
#[derive(Clone, Copy, PartialEq)]
pub struct Role {
    name: &'static str,
    labels: &'static [&'static str],
}

pub const CONTROL_PLANE: Role = Role {
    name: "control-plane",
    labels: &["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"],
};
pub const ETCD: Role = Role { name: "etcd", labels: &["node-role.kubernetes.io/etcd"] };
pub const ROLES: [Role; 2] = [CONTROL_PLANE, ETCD];

pub struct Quorum {
    role: Role,
    pub members: Vec<Node>,
}

impl Role {
    pub fn includes(self, node: Node) -> bool {
        self.labels.iter().any(|label| node.label(label).is_some())
    }

    /// This goes through the whole fleet.
    pub fn quorum(self) -> Quorum {
        let mut labels: Vec<_> = self.labels.iter().map(|label| fleet::groups(label)).collect();
        labels.retain(|label| !label.values().is_empty());
        let mut members = if labels.is_empty() { Vec::new() } else { fleet::count().nodes() };
        members.retain(|node| labels.iter().any(|label| label.index_of(*node).is_some()));
        Quorum { role: self, members }
    }
}

impl Quorum {
    /// How many members may be down. One or two members can spare none, and would otherwise never be upgraded.
    pub fn limit(&self) -> usize {
        self.spare().max(1)
    }

    /// The limit in words.
    pub fn rule(&self) -> String {
        format!("at most {} of {} may be down", self.limit(), self.counted())
    }

    /// For a quorum that is lost while any member is down.
    pub fn warning(&self) -> Option<String> {
        (self.spare() == 0)
            .then(|| format!("with {} no quorum outlasts an upgrade; one goes at a time", self.counted()))
    }

    fn spare(&self) -> usize {
        self.members.len().saturating_sub(1) / 2
    }

    fn counted(&self) -> String {
        words::count(self.members.len() as u32, &format!("{} node", self.role.name))
    }
}
