//! The steps of a slot that run as Jobs.

use serde::{Deserialize, Serialize};

use super::FailureStage;
use crate::plan::PlanSpec;

/// In the order in which they run. The names are stored, in stamps and in the ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Prepare,
    Probe,
    Before,
    #[default]
    Upgrade,
    Reboot,
    /// It runs however the attempt ends, and so is never the next step.
    After,
}

impl Step {
    const IN_TURN: [Self; 5] = [Self::Prepare, Self::Probe, Self::Before, Self::Upgrade, Self::Reboot];

    /// Its field in the Plan, and its container.
    pub fn name(self) -> &'static str {
        match self {
            Self::Prepare => "prepare",
            Self::Probe => "probe",
            Self::Before => "before",
            Self::Upgrade => "upgrade",
            Self::Reboot => "reboot",
            Self::After => "after",
        }
    }

    /// Whether a Plan runs it as a Job of its own.
    pub fn has_job(self, spec: &PlanSpec) -> bool {
        match self {
            Self::Prepare => spec.prepare.is_some() && !spec.prepares_in_its_pod(),
            Self::Probe => spec.probe.is_some(),
            Self::Before => spec.before.is_some(),
            Self::Upgrade => spec.upgrade.is_some(),
            Self::Reboot => spec.reboot.is_some(),
            Self::After => spec.after.is_some(),
        }
    }

    /// It changes the node. So it follows the cordon and the drain, its pod needs a signal, and it is never killed
    /// once it has started.
    pub fn disrupts(self) -> bool {
        matches!(self, Self::Upgrade | Self::Reboot)
    }

    pub fn failure_stage(self) -> FailureStage {
        match self {
            Self::Prepare => FailureStage::Prepare,
            Self::Probe => FailureStage::Probe,
            Self::Before => FailureStage::Before,
            Self::Upgrade => FailureStage::Upgrade,
            Self::Reboot => FailureStage::Reboot,
            Self::After => FailureStage::After,
        }
    }

    /// The steps that come after one that has finished, or all of them.
    pub fn after(finished: Option<Self>) -> impl Iterator<Item = Self> {
        Self::IN_TURN.into_iter().filter(move |step| Some(*step) > finished)
    }
}
