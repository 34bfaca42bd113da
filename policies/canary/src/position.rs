//! How far a rollout has come. It is kept in the rollout's note, because counts alone cannot tell: a percentage
//! stands for another number whenever a node joins or leaves.

use usher_sdk::Plan;

const STOPPED: &str = " stopped";

pub struct Position {
    /// The step that is open, from 0.
    pub step: usize,
    /// The rollout was stopped, and has not soaked since.
    pub was_stopped: bool,
}

impl Position {
    pub fn of(plan: Plan) -> Option<Self> {
        let note = plan.note()?;
        Some(Self { step: note.trim_end_matches(STOPPED).parse().ok()?, was_stopped: note.ends_with(STOPPED) })
    }

    pub fn save(&self, plan: Plan) {
        if plan.is_under_way() {
            plan.set_note(format!("{}{}", self.step, if self.was_stopped { STOPPED } else { "" }));
        }
    }
}
