//! Puts Plans, or nodes, in the order of the policies' keys. Ties keep the order of names.

use super::Asking;
use crate::facts::{NodeId, Text};
use crate::rollout::{Hook, PlanId, Question, Ranking, View};

/// One policy's key for each subject.
struct Column {
    policy: Text,
    shadow: bool,
    keys: Vec<i64>,
}

impl Asking<'_, '_, '_, '_> {
    pub fn rank_plans(mut self, plans: Vec<PlanId>) -> Vec<PlanId> {
        let columns = self.columns(&plans, |plan| plan, |plans| Question::RankPlans(plans));
        order(plans.len(), &enforced(&columns)).into_iter().map(|at| plans[at]).collect()
    }

    pub fn rank_nodes(mut self, plan: PlanId, nodes: Vec<NodeId>) -> Vec<NodeId> {
        let columns = self.columns(&nodes, |_| plan, |nodes| Question::RankNodes(plan, nodes));
        order(nodes.len(), &enforced(&columns)).into_iter().map(|at| nodes[at]).collect()
    }

    /// Finds both orders, with their causes, for whoever has asked about the Plan.
    pub fn hear_order(mut self, plans: &[PlanId], plan: PlanId, nodes: &[NodeId]) {
        let of_plans = self.columns(plans, |plan| plan, |plans| Question::RankPlans(plans));
        let of_nodes = self.columns(nodes, |_| plan, |nodes| Question::RankNodes(plan, nodes));
        let view: &View = self.ledger;
        self.panel.order.plans = ranking(plans.iter().map(|&plan| &view.plan(plan).name).collect(), &of_plans);
        self.panel.order.nodes = ranking(nodes.iter().map(|&node| &view.node(node).name).collect(), &of_nodes);
    }

    /// Of each policy that has an opinion, those in shadow mode too, in the order of asking.
    fn columns<T: Copy>(
        &mut self,
        all: &[T],
        plan_of: impl Fn(T) -> PlanId,
        question: impl Fn(&[T]) -> Question<'_>,
    ) -> Vec<Column> {
        let mut columns = Vec::new();
        for policy in 0..self.ledger.policies.len() {
            if all.len() < 2 || !self.ledger.policies[policy].hooks.contains(&Hook::Rank) {
                continue;
            }
            let selected = |&at: &usize| self.selects(policy, plan_of(all[at]));
            let places: Vec<usize> = (0..all.len()).filter(selected).collect();
            let asked: Vec<T> = places.iter().map(|&at| all[at]).collect();
            let answer = if asked.is_empty() { None } else { self.call(policy, question(&asked)) };
            let Some(answer) = answer.filter(|answer| !answer.keys.is_empty()) else { continue };
            let (info, mut keys) = (&self.ledger.policies[policy], vec![0; all.len()]);
            places.into_iter().zip(answer.keys).for_each(|(at, key)| keys[at] = key);
            columns.push(Column { policy: info.name.clone(), shadow: info.shadow, keys });
        }
        columns
    }
}

fn enforced(columns: &[Column]) -> Vec<&Column> {
    columns.iter().filter(|column| !column.shadow).collect()
}

/// The positions of the subjects, from first to last.
fn order(subjects: usize, columns: &[&Column]) -> Vec<usize> {
    let Some((first, others)) = columns.split_first() else { return (0..subjects).collect() };
    let mut order: Vec<(i64, usize)> = first.keys.iter().copied().zip(0..).collect();
    order.sort_unstable_by(|&(key_a, a), &(key_b, b)| {
        let by_others = || others.iter().map(|other| other.keys[a]).cmp(others.iter().map(|other| other.keys[b]));
        key_a.cmp(&key_b).then_with(by_others).then(a.cmp(&b))
    });
    order.into_iter().map(|(_, at)| at).collect()
}

fn ranking(names: Vec<&Text>, columns: &[Column]) -> Ranking {
    let named = |order: &[usize]| Vec::from_iter(order.iter().map(|&at| names[at].clone()));
    let if_enforced = |shadow: &Column| {
        let with_it = Vec::from_iter(columns.iter().filter(|column| !column.shadow || column.policy == shadow.policy));
        (shadow.policy.clone(), named(&order(names.len(), &with_it)))
    };
    let enforced = enforced(columns);
    let order = order(names.len(), &enforced);
    let decider = |pair: &[usize]| enforced.iter().find(|column| column.keys[pair[0]] != column.keys[pair[1]]);
    Ranking {
        names: named(&order),
        decided_by: order.windows(2).map(|pair| Some(decider(pair)?.policy.clone())).collect(),
        in_shadow: columns.iter().filter(|column| column.shadow).map(if_enforced).collect(),
    }
}
