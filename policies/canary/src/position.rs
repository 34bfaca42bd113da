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
    /// None if there is no note, or it is from before an edit to what the Job runs.
    pub fn of(plan: Plan) -> Option<Self> {
        let note = plan.note()?;
        let (step, content) = note.trim_end_matches(STOPPED).split_once(" of ")?;
        (content == plan.content()).then_some(Self { step: step.parse().ok()?, was_stopped: note.ends_with(STOPPED) })
    }

    pub fn save(&self, plan: Plan) {
        if plan.is_under_way() {
            plan.set_note(format!(
                "{} of {}{}",
                self.step,
                plan.content(),
                if self.was_stopped { STOPPED } else { "" }
            ));
        }
    }
}
