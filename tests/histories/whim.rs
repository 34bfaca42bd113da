//! A policy that answers at random, since the guarantees have to hold under any policy.

use std::sync::Arc;

use jiff::SignedDuration;
use usher::facts::Timestamp;
use usher::rollout::{Answer, Fault, Hook, Note, PolicyInfo, PolicyState, Question, Reason, Verdict};
use usher::simulate::SeededRandom;

pub struct Whim {
    dice: SeededRandom,
    /// How many in a hundred of its verdicts are not a pass.
    objects: u64,
    info: PolicyInfo,
    spares: Option<&'static str>,
}

impl Whim {
    pub fn new(mut dice: SeededRandom) -> Self {
        let info = PolicyInfo {
            name: "whim".into(),
            shadow: dice.percent(10),
            state: PolicyState::Ready,
            hooks: Hook::ALL
                .into_iter()
                .filter(|hook| !matches!(hook, Hook::Schedule | Hook::Need) && dice.percent(70))
                .collect(),
            replaces: Vec::new(),
            workloads: dice.percent(40),
            pods: false,
            budgets: false,
            reads: Vec::new(),
        };
        let spares = dice.pick([None, None, Some(crate::start::PLANS[1])]).unwrap();
        Self { objects: dice.pick([5, 15, 40]).unwrap(), dice, info, spares }
    }

    pub fn info(&self) -> PolicyInfo {
        self.info.clone()
    }

    pub fn selects(&self, plan: &str) -> bool {
        self.spares != Some(plan)
    }

    pub fn answer(&mut self, question: Question<'_>, now: Timestamp) -> Result<Answer, Fault> {
        let soon = now + SignedDuration::from_secs(self.dice.between(1, 30));
        if self.dice.percent(1) {
            return Err(Fault { cause: "it trapped".into(), retry: Some(soon) });
        }
        let (subjects, mut answer) = (0..question.subjects(), Answer::default());
        if question.hook() == Hook::Rank {
            answer.keys = subjects.map(|_| self.dice.between(0, 9)).collect();
        } else {
            answer.verdicts = subjects.map(|_| self.verdict(question.hook(), soon)).collect();
        }
        if let Question::Release([slot, ..]) = question
            && self.dice.percent(10)
        {
            answer.notes.push(Note::Slot(*slot, now.to_string().into()));
        }
        Ok(answer)
    }

    fn verdict(&mut self, hook: Hook, soon: Timestamp) -> Verdict {
        if !self.dice.percent(if hook == Hook::Recover { 2 * self.objects } else { self.objects }) {
            return Verdict::Pass;
        }
        let choices: &[fn(Arc<Reason>) -> Verdict] = match hook {
            Hook::Supersede => &[Verdict::Wait, Verdict::Refuse],
            Hook::Proceed => &[Verdict::Wait, Verdict::Wait, Verdict::GiveBack],
            Hook::Release => &[Verdict::Wait, Verdict::Wait, Verdict::Fail],
            Hook::Recover => &[Verdict::Wait, Verdict::Retry, Verdict::Retry, Verdict::Skip, Verdict::Stop],
            Hook::Review => &[Verdict::Wait, Verdict::Stop],
            Hook::Admit | Hook::Need | Hook::Rank | Hook::Schedule => &[Verdict::Wait],
        };
        let until = (hook != Hook::Recover || self.dice.percent(50)).then_some(soon);
        let reason = Reason { keep_cordon: self.dice.percent(50), ..Reason::new("on a whim").until(until) };
        self.dice.pick(choices).unwrap()(Arc::new(reason))
    }
}
