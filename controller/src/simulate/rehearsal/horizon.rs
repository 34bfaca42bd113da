//! Ends the schedules of a simulation, which would otherwise fire for ever.

use std::sync::Arc;

use crate::facts::{Pairs, Timestamp};
use crate::policy::Registry;
use crate::rollout::{
    self, Answer, Fault, FiringTimes, Input, NodeIndex, Outcome, PlanId, Policies, PolicyInfo, Question, View,
};
use crate::simulate::agenda::Millis;
use crate::simulate::driver::{Leg, RequestFault, Surroundings, Unreliable};

/// Surroundings in which a schedule fires until `end`, and once for each target in any case.
pub struct Horizon {
    pub start: Timestamp,
    pub end: Timestamp,
    /// None is faultless.
    pub network: Option<Unreliable>,
}

impl Horizon {
    fn has_ended_for(&self, view: &View, plan: PlanId) -> bool {
        let firings = view.firings(plan);
        let awaits_a_firing = !firings.running && view.has_nodes_left(plan) && view.slots_of(plan).next().is_none();
        view.now > self.end && (firings.running || (firings.last_firing >= Some(self.start) && !awaits_a_firing))
    }
}

impl Surroundings for Horizon {
    fn delay(&mut self, leg: Leg) -> Millis {
        self.network.as_mut().map_or(0, |network| network.delay(leg))
    }

    fn request_fault(&mut self) -> Option<RequestFault> {
        self.network.as_mut()?.request_fault()
    }

    fn pass(&mut self, _: u64, input: Input<'_>, policies: &mut Registry, node_index: &mut NodeIndex) -> Outcome {
        rollout::pass(input, &mut UpToHorizon { policies, horizon: self }, node_index)
    }
}

struct UpToHorizon<'a> {
    policies: &'a mut Registry,
    horizon: &'a Horizon,
}

impl Policies for UpToHorizon<'_> {
    fn begin_pass(&mut self, now: Timestamp) -> Vec<PolicyInfo> {
        self.policies.begin_pass(now)
    }

    fn selects(&self, policy: usize, plan: &str, labels: Option<&Pairs>) -> bool {
        self.policies.selects(policy, plan, labels)
    }

    fn confirm(&mut self, policy: usize, view: &Arc<View>) -> Result<(), Fault> {
        self.policies.confirm(policy, view)
    }

    fn ask(&mut self, policy: usize, view: &Arc<View>, question: Question<'_>) -> Result<Answer, Fault> {
        let mut answer = self.policies.ask(policy, view, question)?;
        if let Question::Firings(plans) = question {
            let ended =
                plans.iter().zip(&mut answer.firings).filter(|(plan, _)| self.horizon.has_ended_for(view, **plan));
            ended.for_each(|(_, times)| *times = FiringTimes::default());
        }
        Ok(answer)
    }

    fn end_pass(&mut self) {
        self.policies.end_pass();
    }
}
