//! What lies between a pretend controller and the API server. A rehearsal has none of its faults; tests have all.

use crate::policy::Registry;
use crate::rollout::{self, Action, Input, NodeIndex, Outcome};
use crate::simulate::agenda::Millis;

pub trait Surroundings {
    fn delay(&mut self, _leg: Leg) -> Millis {
        0
    }

    /// What becomes of a request as it reaches the API server. It is about the ledger if it is no action.
    fn fate(&mut self, _action: Option<&Action>) -> Fate {
        Fate::Answered
    }

    /// `number` is how the cluster's record will name this pass.
    fn pass(&mut self, _number: u64, input: Input<'_>, policies: &mut Registry, node_index: &mut NodeIndex) -> Outcome {
        rollout::pass(input, policies, node_index)
    }

    /// A way in which the controllers break their contract, to show that a test would notice.
    fn breach(&self) -> Option<Breach> {
        None
    }
}

/// Every request is answered at once.
pub struct Calm;

impl Surroundings for Calm {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leg {
    /// Events of one kind stay in order, whatever their delays.
    Watch,
    Request,
    Reply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Answered,
    /// It fails, and had no effect.
    Lost,
    /// It took effect, and is reported as failed.
    Unanswered,
    /// The controller dies, for so long, and the request with it.
    CrashBefore(Millis),
    CrashAfter(Millis),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breach {
    ActsBeforeStoring,
    OverwritesTheLedger,
    SkipsTheRelist,
    DropsPreconditions,
}
