//! The cluster and the ledger as they stand at one moment of a pass. This is all that a policy can see.

mod nodes;
mod outcomes;
mod outside;
mod plans;
mod replies;
mod schedule;
mod slots;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use nodes::{Cordoned, state};
pub use outside::Unknown;
pub use plans::{PlanView, Which};
pub use replies::Placeholders;

use super::{Ledger, NodeIndex, PolicyInfo};
use crate::facts::{Facts, NodeId, Request, Text, Timestamp};
use crate::job;

/// A position in [`View::plans`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PlanId(pub u32);

/// A position in the ledger's slots. None is removed during a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId(pub u32);

/// Methods that take an id panic on one that is not good: check a guest's with `has_plan`, `has_node` and `has_slot`.
#[derive(Debug)]
pub struct View {
    pub facts: Arc<Facts>,
    pub settings: Arc<job::Settings>,
    pub now: Timestamp,
    /// Grows with each change within the pass.
    pub revision: u64,
    pub policies: Vec<PolicyInfo>,
    /// By name: those that exist, and the deleted ones that a slot, a Job or a mark still names.
    pub plans: Vec<PlanView>,
    pub ledger: Ledger,
    pub(super) node_index: NodeIndex,
    /// Set only while a policy is being asked.
    pub(super) what_if: WhatIf,
    /// The enforcing policies that have held a slot's release in this pass.
    pub(super) release_holds: HashMap<SlotId, Vec<Text>>,
    /// By slot. A slot whose node is gone has none.
    links: Vec<(PlanId, Option<NodeId>)>,
    by_node: HashMap<NodeId, Vec<SlotId>>,
    /// The slots whose node is gone.
    nodeless: Vec<SlotId>,
    node_states: OnceLock<Vec<u8>>,
    asked: Mutex<Asked>,
}

/// How the view that goes with a question differs from the ledger.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum WhatIf {
    #[default]
    Nothing,
    /// The slot asks to be admitted again, so it is left out and its node looks pending. So are the failed slots that
    /// are `queued` for their own retry left out: there may be more of them than a limit allows, and each would wait for
    /// the others.
    Readmitting { slot: SlotId, queued: Vec<SlotId> },
    /// The slot's `upgrade` or reboot is to start and has not been seen to, so the slot is shown as it was before that.
    NotYetStarted(SlotId),
}

/// What policies have asked for that the host may lack.
#[derive(Debug, Default)]
pub(super) struct Asked {
    pub leases: BTreeSet<Text>,
    pub blocked_by_budgets: bool,
    /// A read that the current call asked for in vain.
    pub unknown_read: Option<Unknown>,
    /// The same for replies from URLs, by the Plan and the node that each is about.
    pub unknown_replies: HashMap<(Option<PlanId>, Option<NodeId>), Unknown>,
    /// Each with its place in the order of asking.
    pub requests: HashMap<Request, usize>,
    pub timed_requests: BTreeSet<Request>,
    pub all_pods: bool,
    pub all_budgets: bool,
    pub starts: bool,
}

impl PlanId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl SlotId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl View {
    /// With no Plans and no slots yet.
    pub(super) fn new(facts: Arc<Facts>, settings: Arc<job::Settings>, now: Timestamp, node_index: NodeIndex) -> Self {
        Self {
            facts,
            settings,
            now,
            revision: 0,
            policies: Vec::new(),
            plans: Vec::new(),
            ledger: Ledger::default(),
            node_index,
            what_if: WhatIf::Nothing,
            release_holds: HashMap::new(),
            links: Vec::new(),
            by_node: HashMap::new(),
            nodeless: Vec::new(),
            node_states: OnceLock::new(),
            asked: Mutex::default(),
        }
    }

    /// Of a cluster with nothing in it, for calls that are outside any pass.
    pub fn empty(now: Timestamp) -> Self {
        Self::new(Arc::default(), Arc::new(job::Settings::new("", "")), now, NodeIndex::default())
    }

    pub(super) fn asked(&self) -> MutexGuard<'_, Asked> {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
