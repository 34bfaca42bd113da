//! The pure pass: (facts, ledger, policies, now) → (new ledger, actions, waits, next wake-up).
//!
//! It has no I/O, no clock and no rule about how many nodes go, in which order or when. The guarantees rest on a
//! driver that keeps to this:
//!
//! 1. **Facts are no older than the ledger.** After a start, or on meeting a ledger that it did not write, the driver
//!    lists everything afresh before the next pass. Facts never go back in time.
//! 2. **The ledger comes first.** If [`Outcome::ledger`] is set, the driver writes it by compare-and-swap. If it is
//!    not, and there are actions, the driver reads that the stored ledger is still the one that it passed in. Only then
//!    does it act. On a conflict or an unknown result it drops the whole outcome and reads the ledger again.
//! 3. **Actions carry their preconditions.** They may run in any order, late, twice or never: each pass asks again for
//!    whatever the facts do not show as done. A conflict needs only a new pass; any other error goes into
//!    [`Facts::refusals`].
//! 4. **A pass follows** each change of facts or policies, an outcome with [`Outcome::again`], and [`Outcome::wake`].

mod action;
mod capacity;
mod deadlock;
mod entry;
mod ledger;
mod node_index;
mod pass;
mod policies;
mod report;
mod slot;
mod starts;
mod verdict;
mod view;
mod wait;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use action::{Action, Eviction, NodePatch, ObjectRef};
pub use capacity::{MAX_LEDGER_BYTES, MAX_NOTE_BYTES, MAX_PLANS_BYTES, MAX_SLOTS};
pub use entry::{Author, Entry, Event, Held};
pub use ledger::{ActiveTarget, LEDGER_FORMAT, Ledger, OwnFields, PlanRecord, Rollout, Unreadable};
pub use node_index::{Counts, Groups, NodeIndex, Standing};
pub use policies::{Answer, Fault, FiringTimes, Hook, Note, Policies, PolicyInfo, PolicyState, Question, SlotStep};
pub use report::{Change, ChangeKind, Heard, Order, Part, PlanReport, Problem, Ranking, Remark, SlotReport};
pub use slot::{
    After, AfterStage, AfterWithdrawal, Attempt, Ending, FailedJob, IllegalEvent, JobRef, NodeClaim, Phase, Slot,
    SlotEvent, SlotKey, State, Transition,
};
pub use starts::{MAX_STARTS, MAX_STARTS_BYTES, Starts};
pub use verdict::{Reason, Verdict};
pub use view::{Cordoned, Placeholders, PlanId, PlanView, SlotId, Unknown, View, WhatIf, Which, state};
pub use wait::{Cause, Wait, WaitSource};

use crate::facts::{Facts, Request, Text, Timestamp, WorkloadRef};
use crate::job;

#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The pass holds no copy of it once it returns.
    pub facts: &'a Arc<Facts>,
    /// None if there is no ledger: it is then rebuilt from Jobs and marks.
    pub ledger: Option<&'a Ledger>,
    pub settings: &'a Arc<job::Settings>,
    pub now: Timestamp,
    /// Why nothing at all may be written or done, such as an unreadable ledger. Every Plan's report says so.
    pub standstill: Option<&'a str>,
    pub focus: Option<Focus<'a>>,
}

/// Asks for every policy's verdict on one Plan, and on one of its nodes, in [`Outcome::heard`].
#[derive(Clone, Copy)]
pub struct Focus<'a> {
    pub plan: &'a str,
    pub node: Option<&'a str>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// To be stored before any action.
    pub ledger: Option<Ledger>,
    pub actions: Vec<Action>,
    /// One for each Plan that exists, by name.
    pub reports: Vec<PlanReport>,
    /// What storing the ledger makes true.
    pub changes: Vec<Change>,
    /// The same for the history, with every transition. Empty unless there is a ledger to store.
    pub entries: Vec<Entry>,
    pub needs: Needs,
    /// Whether another pass should follow as soon as the ledger is stored.
    pub again: bool,
    /// A Job is being taken back, or would be if it were known not to have started.
    pub withdraws: bool,
    /// Always later than the pass's `now`.
    pub wake: Option<Timestamp>,
    /// Changes to slots that were refused. Each is a fault in usher.
    pub illegal: Vec<IllegalEvent>,
    pub heard: Vec<Heard>,
    pub order: Order,
    /// Of the node in focus, before this pass granted any slot.
    pub standing: Option<Standing>,
}

/// The facts to watch until the next pass, and no longer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    /// Nodes whose pods are needed.
    pub pods: BTreeSet<Text>,
    pub workloads: BTreeSet<WorkloadRef>,
    /// Nodes whose Lease is needed.
    pub leases: BTreeSet<Text>,
    /// PersistentVolumeClaims, as `namespace/name`.
    pub claims: BTreeSet<Text>,
    /// Nodes whose VolumeAttachments are needed.
    pub attachments: BTreeSet<Text>,
    /// The pods that disruption budgets protect.
    pub budgets: bool,
    pub all_pods: bool,
    pub all_budgets: bool,
    /// The replies from URLs, the most urgent first.
    pub requests: Vec<Request>,
    /// Those whose time a policy has asked for. It may be waiting for a newer one, even if that says the same.
    pub timed_requests: BTreeSet<Request>,
}

/// Decides everything that can be decided now. `node_index` only saves work: an empty one gives the same outcome.
pub fn pass(input: Input<'_>, policies: &mut dyn Policies, node_index: &mut NodeIndex) -> Outcome {
    pass::run(input, policies, node_index)
}
