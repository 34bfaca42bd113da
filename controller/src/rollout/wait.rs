//! A wait: who waits, for what, on whose word.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Hook, Reason};
use crate::facts::Text;

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub source: WaitSource,
    /// The first few of the nodes that wait. None if the Plan as a whole does.
    pub nodes: Vec<Text>,
    /// How many nodes wait.
    pub count: u32,
    pub reason: Arc<Reason>,
    /// It grants no further slot until a person acts or the policy relents.
    pub stops: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WaitSource {
    Policy {
        name: Text,
        hook: Hook,
        shadow: bool,
    },
    /// A policy that is still loading, or has failed, and so holds everything.
    Unusable {
        name: Text,
        shadow: bool,
    },
    Core(Cause),
}

/// What the core itself can be kept waiting by. None of these is a choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// Nothing may be done to any Plan.
    Standstill,
    /// The Plan is invalid, or lacks its version or a Secret.
    Plan,
    Requires,
    Ledger,
    /// The Job cannot run on the node.
    Node,
    Drain,
    Job,
    /// The API server turned down a request.
    Refused,
    Failure,
}

impl WaitSource {
    pub fn is_shadow(&self) -> bool {
        matches!(self, Self::Policy { shadow: true, .. } | Self::Unusable { shadow: true, .. })
    }

    /// Whether it stands for a policy that cannot answer, or is not there.
    pub fn is_unusable(&self) -> bool {
        matches!(self, Self::Unusable { .. } | Self::Core(Cause::Requires))
    }

    pub fn policy(&self) -> Option<&Text> {
        match self {
            Self::Policy { name, .. } | Self::Unusable { name, .. } => Some(name),
            Self::Core(_) => None,
        }
    }
}

/// One Plan's waits. Those that differ only in their node become one.
#[derive(Default)]
pub(super) struct Waits {
    all: Vec<Wait>,
    by_text: HashMap<(WaitSource, Text, bool), usize>,
    about_pending: HashMap<WaitSource, usize>,
}

impl Waits {
    const NODES_NAMED: usize = 5;
    /// A fleet can give as many different reasons as it has nodes.
    const REASONS_ABOUT_PENDING_NODES: usize = 8;

    pub fn add(&mut self, source: WaitSource, node: Option<&Text>, reason: Arc<Reason>, stops: bool) {
        let key = (source, reason.text.clone(), node.is_some());
        let Some(&at) = self.by_text.get(&key) else {
            if node.is_some()
                && matches!(
                    key.0,
                    WaitSource::Policy { hook: Hook::Admit | Hook::Need, .. } | WaitSource::Core(Cause::Node)
                )
            {
                let kept = self.about_pending.entry(key.0.clone()).or_default();
                if *kept == Self::REASONS_ABOUT_PENDING_NODES {
                    return;
                }
                *kept += 1;
            }
            let nodes = Vec::from_iter(node.cloned());
            self.all.push(Wait { source: key.0.clone(), count: nodes.len() as u32, nodes, reason, stops });
            self.by_text.insert(key, self.all.len() - 1);
            return;
        };
        let wait = &mut self.all[at];
        wait.stops |= stops;
        if let Some(node) = node.filter(|node| !wait.nodes.contains(node)) {
            wait.count += 1;
            if wait.nodes.len() < Self::NODES_NAMED {
                wait.nodes.push(node.clone());
            }
        }
    }

    pub fn enforced(&self) -> impl Iterator<Item = &Wait> {
        self.all.iter().filter(|wait| !wait.source.is_shadow())
    }

    pub fn into_vec(self) -> Vec<Wait> {
        self.all
    }
}
