//! Tracks a policy that has failed: its back-off, and the question that it must answer to be trusted again.

use std::sync::Arc;
use std::time::Duration;

use super::limits::{FIRST_BACK_OFF, LONGEST_BACK_OFF};
use super::sandbox::Instance;
use crate::facts::{NodeId, Text, Timestamp};
use crate::rollout::{Fault, Phase, PlanId, Question, SlotId, SlotStep, Standing, View};

/// After so long without a failure, the back-off starts afresh.
const FORGIVEN_AFTER: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Health {
    /// The last failure's time and back-off.
    last: Option<(Timestamp, Duration)>,
    /// The question that it failed on, kept until it answers it. If other answers were enough, the policy would release
    /// its Plans after each back-off and then fail again.
    unanswered: Option<(Text, Failed)>,
}

/// A stored question. It holds names, because ids are valid for one pass only.
pub(super) enum Failed {
    Plans(for<'a> fn(&'a [PlanId]) -> Question<'a>, Vec<Text>),
    Review(Vec<Text>),
    Nodes(for<'a> fn(PlanId, &'a [NodeId]) -> Question<'a>, Text, Vec<Text>),
    Slots(for<'a> fn(&'a [SlotId]) -> Question<'a>, Vec<(Text, Phase)>),
}

impl Health {
    pub fn fail(&mut self, cause: Text, question: Option<Failed>, now: Timestamp) -> Fault {
        let recent = self.last.filter(|(at, _)| now.duration_since(*at).unsigned_abs() < FORGIVEN_AFTER);
        self.last = Some((now, recent.map_or(FIRST_BACK_OFF, |(_, back_off)| (2 * back_off).min(LONGEST_BACK_OFF))));
        let question = question.or(self.unanswered.take().map(|(_, question)| question));
        self.unanswered = question.map(|question| (cause.clone(), question));
        Fault { cause, retry: self.retry() }
    }

    /// The policy's fault, until it has answered the question that it failed on.
    pub fn fault(&self) -> Option<Fault> {
        self.unanswered.as_ref().map(|(cause, _)| Fault { cause: cause.clone(), retry: self.retry() })
    }

    /// The policy's fault, while its back-off lasts. Setting the clock back ends the back-off.
    pub fn resting(&self, now: Timestamp) -> Option<Fault> {
        let (failed_at, _) = self.last?;
        self.fault().filter(|fault| failed_at <= now && Some(now) < fault.retry)
    }

    pub fn on_probation(&self) -> bool {
        self.unanswered.is_some()
    }

    /// Asks again what it failed on, and throws the answer away.
    pub fn prove(&mut self, instance: &mut Instance, view: &Arc<View>, position: usize) -> Result<(), String> {
        if let Some((_, question)) = &self.unanswered {
            question.ask_again(view, position, |question| match question.subjects() {
                0 => Ok(()),
                _ => instance.ask(view, question).map(drop),
            })?;
        }
        self.unanswered = None;
        Ok(())
    }

    fn retry(&self) -> Option<Timestamp> {
        self.last.and_then(|(at, back_off)| at.checked_add(back_off).ok())
    }
}

impl Failed {
    pub fn of(question: Question<'_>, view: &View) -> Self {
        let plan = |&plan: &PlanId| view.plan(plan).name.clone();
        let plans = |ids: &[PlanId]| ids.iter().map(plan).collect();
        let nodes = |ids: &[NodeId]| ids.iter().map(|&node| view.node(node).name.clone()).collect();
        let slots =
            |ids: &[SlotId]| ids.iter().map(|&id| (view.slot(id).id().clone(), view.slot(id).phase())).collect();
        match question {
            Question::Firings(ids) => Self::Plans(|ids| Question::Firings(ids), plans(ids)),
            Question::Fire(ids) => Self::Plans(|ids| Question::Fire(ids), plans(ids)),
            Question::Supersede(ids) => Self::Plans(|ids| Question::Supersede(ids), plans(ids)),
            Question::RankPlans(ids) => Self::Plans(|ids| Question::RankPlans(ids), plans(ids)),
            Question::AdmitPlans(ids) => Self::Plans(|ids| Question::AdmitPlans(ids), plans(ids)),
            Question::Review(ids) => Self::Review(plans(ids)),
            Question::RankNodes(of, ids) => Self::Nodes(|of, ids| Question::RankNodes(of, ids), plan(&of), nodes(ids)),
            Question::AdmitNodes(of, ids) => {
                Self::Nodes(|of, ids| Question::AdmitNodes(of, ids), plan(&of), nodes(ids))
            }
            Question::Need(of, ids) => Self::Nodes(|of, ids| Question::Need(of, ids), plan(&of), nodes(ids)),
            Question::Release(ids) => Self::Slots(|ids| Question::Release(ids), slots(ids)),
            Question::Recover(ids) => Self::Slots(|ids| Question::Recover(ids), slots(ids)),
            Question::Proceed(ids, SlotStep::Evict) => {
                Self::Slots(|ids| Question::Proceed(ids, SlotStep::Evict), slots(ids))
            }
            Question::Proceed(ids, SlotStep::Upgrade) => {
                Self::Slots(|ids| Question::Proceed(ids, SlotStep::Upgrade), slots(ids))
            }
        }
    }

    /// Repeats the question for those of its Plans, nodes or slots that it still applies to.
    fn ask_again(
        &self,
        view: &View,
        position: usize,
        ask: impl FnOnce(Question<'_>) -> Result<(), String>,
    ) -> Result<(), String> {
        let governed = |plan: PlanId| view.plan(plan).policies.contains(&position);
        let find_plan = |name: &Text| {
            let exists = |plan: PlanId| view.plan(plan).facts.is_some() && view.record(plan).is_some();
            view.find_plan(name).filter(|&plan| governed(plan) && exists(plan))
        };
        match self {
            Self::Plans(question, names) => ask(question(&Vec::from_iter(names.iter().filter_map(find_plan)))),
            Self::Review(names) => {
                let rolling = names.iter().filter_map(find_plan).filter(|&plan| view.rollout(plan).is_some());
                ask(Question::Review(&Vec::from_iter(rolling)))
            }
            Self::Nodes(question, plan, names) => {
                let Some(plan) = find_plan(plan) else { return Ok(()) };
                let waits = |&node: &NodeId| matches!(view.standing(plan, node), Standing::Pending | Standing::Failed);
                let nodes = names.iter().filter_map(|name| view.facts.nodes.id(name)).filter(waits);
                ask(question(plan, &Vec::from_iter(nodes)))
            }
            Self::Slots(question, slots) => {
                let same = |id: SlotId| slots.contains(&(view.slot(id).id().clone(), view.slot(id).phase()));
                ask(question(&Vec::from_iter(view.slots().filter(|&id| governed(view.plan_of(id)) && same(id)))))
            }
        }
    }
}
