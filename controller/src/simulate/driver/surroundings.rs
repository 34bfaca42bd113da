//! The network between a simulated controller and the API server.

use crate::policy::Registry;
use crate::rollout::{self, Input, NodeIndex, Outcome};
use crate::simulate::agenda::Millis;

pub trait Surroundings {
    fn delay(&mut self, _leg: Leg) -> Millis {
        0
    }

    /// What goes wrong with the next write or confirmation that reaches the API server.
    fn request_fault(&mut self) -> Option<RequestFault> {
        None
    }

    /// Where requests take no time, a limit on them would only add passes.
    fn max_in_flight(&self) -> usize {
        usize::MAX
    }

    /// How many of the driver's periodic rechecks to play in a row while nothing else happens. The rest are skipped,
    /// because a simulation may wait for months.
    fn max_idle_rechecks(&self) -> u32 {
        0
    }

    /// `number` is how the cluster's record will name this pass.
    fn pass(&mut self, _number: u64, input: Input<'_>, policies: &mut Registry, node_index: &mut NodeIndex) -> Outcome {
        rollout::pass(input, policies, node_index)
    }

    /// Shows that a checker would notice that bug.
    fn planted_bug(&self) -> Option<PlantedBug> {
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
pub enum RequestFault {
    /// It fails, and had no effect.
    Lost,
    /// It took effect, and is reported as failed.
    Unanswered,
    /// The controller crashes before the request takes effect, and is down for so long.
    CrashBefore(Millis),
    /// The same, after the request has taken effect.
    CrashAfter(Millis),
}

/// The simulator plants these by carrying out the driver's effects wrongly. The driver knows nothing of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlantedBug {
    ActsBeforeStoring,
    OverwritesTheLedger,
    SkipsTheRelist,
    DropsPreconditions,
}
