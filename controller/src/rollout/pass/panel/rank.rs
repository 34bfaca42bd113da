//! Puts Plans, or nodes, in the order of the policies' keys. Ties keep the order of names.

use super::Asking;
use crate::facts::NodeId;
use crate::rollout::{PlanId, Question};

impl Asking<'_, '_, '_, '_> {
    pub fn rank_plans(mut self, plans: Vec<PlanId>) -> Vec<PlanId> {
        self.rank(plans, |plan| plan, |plans| Question::RankPlans(plans))
    }

    pub fn rank_nodes(mut self, plan: PlanId, nodes: Vec<NodeId>) -> Vec<NodeId> {
        self.rank(nodes, |_| plan, |nodes| Question::RankNodes(plan, nodes))
    }

    fn rank<T: Copy>(
        &mut self,
        all: Vec<T>,
        plan_of: impl Fn(T) -> PlanId,
        question: impl Fn(&[T]) -> Question<'_>,
    ) -> Vec<T> {
        if all.len() < 2 {
            return all;
        }
        let mut columns: Vec<Vec<i64>> = Vec::new();
        for policy in 0..self.ledger.policies.len() {
            let info = &self.ledger.policies[policy];
            if info.shadow || !info.hooks.contains(&question(&[]).hook()) {
                continue;
            }
            let selected = |&at: &usize| self.selects(policy, plan_of(all[at]));
            let places: Vec<usize> = (0..all.len()).filter(selected).collect();
            let asked: Vec<T> = places.iter().map(|&at| all[at]).collect();
            let answer = if asked.is_empty() { None } else { self.call(policy, question(&asked)) };
            let Some(answer) = answer.filter(|answer| !answer.keys.is_empty()) else { continue };
            let mut column = vec![0; all.len()];
            places.into_iter().zip(answer.keys).for_each(|(at, key)| column[at] = key);
            columns.push(column);
        }
        let Some((first, others)) = columns.split_first() else { return all };
        let mut order: Vec<(i64, usize)> = first.iter().copied().zip(0..).collect();
        order.sort_unstable_by(|&(key_a, a), &(key_b, b)| {
            let by_others = || others.iter().map(|column| column[a]).cmp(others.iter().map(|column| column[b]));
            key_a.cmp(&key_b).then_with(by_others).then(a.cmp(&b))
        });
        order.into_iter().map(|(_, at)| all[at]).collect()
    }
}
