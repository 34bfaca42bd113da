//! Finds Plans that await each other.

use std::collections::VecDeque;
use std::collections::hash_map::{Entry, HashMap};

use super::PlanId;

/// The shortest chain of awaited Plans that leads from `start` back to it. `awaits` is by Plan id.
pub(super) fn cycle(awaits: &[Vec<PlanId>], start: PlanId) -> Vec<PlanId> {
    let mut came_from = HashMap::new();
    let mut queue = VecDeque::from([start]);
    while let Some(plan) = queue.pop_front() {
        for &awaited in &awaits[plan.index()] {
            if awaited == start {
                let mut chain: Vec<_> = std::iter::successors(Some(plan), |at| came_from.get(at).copied()).collect();
                chain.reverse();
                return chain;
            }
            if let Entry::Vacant(entry) = came_from.entry(awaited) {
                entry.insert(plan);
                queue.push_back(awaited);
            }
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_plans_on_a_cycle_are_parties_to_it() {
        let awaits = [vec![PlanId(1)], vec![PlanId(2)], vec![PlanId(3), PlanId(1)], vec![]];
        assert_eq!(cycle(&awaits, PlanId(2)), [PlanId(2), PlanId(1)]);
        assert_eq!(cycle(&awaits, PlanId(0)), []);
        assert_eq!(cycle(&awaits, PlanId(3)), []);
    }
}
