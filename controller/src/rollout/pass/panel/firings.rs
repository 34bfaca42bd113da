//! Gathers the times at which the policies have Plans run. Every policy's firings count.

use super::Asking;
use crate::rollout::{FiringTimes, PlanId, PolicyState, Question};

impl Asking<'_, '_, '_, '_> {
    /// None for a Plan whose schedule is not known, since one of its policies cannot answer.
    pub fn firings(mut self, plans: &[PlanId]) -> Vec<Option<FiringTimes>> {
        let has_its_policies = |&plan: &PlanId| self.panel.missing_policy(plan).is_none().then(FiringTimes::default);
        let (mut all, now) = (Vec::from_iter(plans.iter().map(has_its_policies)), self.ledger.now);
        for policy in 0..self.ledger.policies.len() {
            let places: Vec<usize> = (0..plans.len()).filter(|&at| self.selects(policy, plans[at])).collect();
            if places.is_empty() {
                continue;
            }
            let asked: Vec<PlanId> = places.iter().map(|&at| plans[at]).collect();
            let answer = self.call(policy, Question::Firings(&asked)).unwrap_or_default();
            if self.ledger.policies[policy].shadow {
                for (plan, next) in
                    asked.into_iter().zip(answer.firings).filter_map(|(plan, it)| Some((plan, it.next?)))
                {
                    self.keep_remark(policy, plan, format!("in shadow mode; it would run the Plan at {next}").into());
                }
                continue;
            }
            if self.ledger.policies[policy].state != PolicyState::Ready {
                places.iter().for_each(|&at| all[at] = None);
            }
            for (at, given) in places.into_iter().zip(answer.firings) {
                let Some(times) = &mut all[at] else { continue };
                times.last = times.last.max(given.last.filter(|last| *last <= now));
                times.next = times.next.into_iter().chain(given.next.filter(|next| *next > now)).min();
            }
        }
        all
    }
}
