//! The past starts of a test's world.

use super::World;

/// As many as the ledger keeps.
const MOST: usize = 500;

#[derive(Debug, Default)]
pub(super) struct Starts {
    pub missing_until: Option<i64>,
    /// When, the Plan and the node. The oldest is first.
    pub kept: Vec<(i64, String, String)>,
}

impl Starts {
    pub fn add(&mut self, now: i64, plan: &str, node: &str) {
        self.kept.push((now, plan.into(), node.into()));
        if self.kept.len() > MOST {
            self.missing_until = self.missing_until.max(Some(self.kept.remove(0).0));
        }
    }

    pub fn forget_last(&mut self, plan: &str, node: &str) {
        if let Some(at) = self.kept.iter().rposition(|start| start.1 == plan && start.2 == node) {
            self.kept.remove(at);
        }
    }
}

impl<P> World<P> {
    /// Forgets the [starts](crate::fleet::starts) so far, as when the ledger is lost.
    pub fn lose_starts(&mut self) -> &mut Self {
        self.cluster.starts = Starts { missing_until: Some(self.cluster.now), kept: Vec::new() };
        self
    }
}
