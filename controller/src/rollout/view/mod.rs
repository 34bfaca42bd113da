//! The cluster and the ledger as they stand at one moment of a pass. This is all that a policy can see.

mod nodes;
mod outside;
mod plans;
mod slots;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use nodes::{Cordoned, state};
pub use outside::Unknown;
pub use plans::{PlanView, Which};

use super::{Census, Ledger, PolicyInfo};
use crate::facts::{Facts, NodeId, Text, Timestamp};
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
    pub(super) census: Census,
    /// The slot whose retry is being admitted.
    pub(super) hidden: Option<SlotId>,
    /// Meanwhile, the failed slots that await their own retry behind it.
    pub(super) queued: Vec<SlotId>,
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

/// What policies have asked for that the host may lack.
#[derive(Debug, Default)]
pub(super) struct Asked {
    pub leases: BTreeSet<Text>,
    /// A read that the current call asked for in vain.
    pub blind: Option<Unknown>,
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
    pub(super) fn new(facts: Arc<Facts>, settings: Arc<job::Settings>, now: Timestamp, census: Census) -> Self {
        Self {
            facts,
            settings,
            now,
            revision: 0,
            policies: Vec::new(),
            plans: Vec::new(),
            ledger: Ledger::default(),
            census,
            hidden: None,
            queued: Vec::new(),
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
        Self::new(Arc::default(), Arc::new(job::Settings::new("", "")), now, Census::default())
    }

    pub(super) fn asked(&self) -> MutexGuard<'_, Asked> {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
