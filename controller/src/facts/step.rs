//! The steps of a slot that run as Jobs.

use serde::{Deserialize, Serialize};

use super::FailureStage;
use crate::plan::PlanSpec;

/// In the order in which they run. The names are stored, in stamps and in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Prepare,
    Upgrade,
}

/// All that the pass knows of a step.
pub struct StepRules {
    /// Whether a Plan runs it as a Job of its own.
    pub has_job: fn(&PlanSpec) -> bool,
    /// It changes the node. So it follows the cordon and the drain, needs the policies' permission, and is never
    /// killed once it has started.
    pub disrupts: bool,
    pub failure_stage: FailureStage,
}

impl Step {
    const ALL: [Self; 2] = [Self::Prepare, Self::Upgrade];

    pub fn rules(self) -> StepRules {
        match self {
            // Without a cordon in between, `prepare` is an init container of the next Job.
            Self::Prepare => StepRules {
                has_job: |spec| spec.prepare.is_some() && spec.cordons(),
                disrupts: false,
                failure_stage: FailureStage::Prepare,
            },
            Self::Upgrade => StepRules { has_job: |_| true, disrupts: true, failure_stage: FailureStage::Upgrade },
        }
    }

    pub fn disrupts(self) -> bool {
        self.rules().disrupts
    }

    /// The steps that come after one that has finished, or all of them.
    pub fn after(finished: Option<Self>) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |step| Some(*step) > finished)
    }

    /// The step that a Plan runs next.
    pub fn next(spec: &PlanSpec, finished: Option<Self>) -> Option<Self> {
        Self::after(finished).find(|step| (step.rules().has_job)(spec))
    }
}
