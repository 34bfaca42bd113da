//! Which Plans are locked as one.

use usher_sdk::prelude::*;

/// Every Plan, with a number that it shares with those linked to it.
pub struct Links(Vec<(Plan, usize)>);

impl Links {
    pub fn new(together: &[Glob]) -> Self {
        let plans: Vec<_> = fleet::plans().into_iter().filter(|plan| !plan.is_deleted()).collect();
        let mut links = Self(plans.iter().copied().zip(0..).collect());
        let mut first_listed = None;
        for plan in plans {
            if let Some(servers) = plan.prerequisite().and_then(|name| fleet::plan(&name)) {
                links.join(plan, servers);
            }
            if together.iter().any(|pattern| pattern.matches(&plan.name())) {
                links.join(plan, *first_listed.get_or_insert(plan));
            }
        }
        links
    }

    /// A Plan and all that are linked to it, directly or not.
    pub fn of(&self, plan: Plan) -> Vec<Plan> {
        let number = self.number(plan);
        self.0.iter().filter(|(_, other)| Some(*other) == number).map(|(plan, _)| *plan).collect()
    }

    fn join(&mut self, one: Plan, other: Plan) {
        if let (Some(from), Some(to)) = (self.number(one), self.number(other)) {
            self.0.iter_mut().filter(|(_, number)| *number == from).for_each(|(_, number)| *number = to);
        }
    }

    fn number(&self, plan: Plan) -> Option<usize> {
        self.0.iter().find(|(other, _)| *other == plan).map(|(_, number)| *number)
    }
}

/// Whether two Plans have to reach the same version: one's `prepare` names the other, or both name a third.
pub fn is_paired(one: Plan, other: Plan) -> bool {
    let servers = |plan: Plan| plan.prerequisite().unwrap_or_else(|| plan.name());
    servers(one) == servers(other) || servers(one) == other.name() || servers(other) == one.name()
}
