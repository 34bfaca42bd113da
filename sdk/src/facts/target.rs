//! What a Plan wants on its nodes.

use super::time;
use crate::Time;
use crate::host::{plans, types::WhichTarget};

/// What a Plan wants on its nodes: a version, a hash and a run token. See [`Plan::target`](crate::Plan::target) and
/// [`Plan::latest`](crate::Plan::latest).
///
/// The getters give none while the Plan has no such target, as before its channel has answered.
#[derive(Clone, Copy, Debug)]
pub struct Target(pub(crate) u32, pub(crate) WhichTarget);

impl Target {
    /// Its version, with `+` turned into `-`.
    pub fn version(self) -> Option<String> {
        plans::version(self.0, self.1)
    }

    /// The hash that a node is labelled with when it is done.
    pub fn hash(self) -> Option<String> {
        plans::hash(self.0, self.1)
    }

    /// The token of the `run` annotation.
    pub fn run_token(self) -> Option<String> {
        plans::run_token(self.0, self.1)
    }

    /// When the controller first saw it.
    pub fn appeared(self) -> Option<Time> {
        time(plans::appeared(self.0, self.1))
    }

    /// Whether every selected node has it, and its rollout has ended.
    pub fn is_complete(self) -> bool {
        plans::complete(self.0, self.1)
    }
}
