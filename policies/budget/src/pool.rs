//! The sets of nodes that each have a limit: the groups of the budget, and the quorums.

use usher_policy_common::down::limit_reached;
use usher_policy_common::quorum::{Quorum, ROLES};
use usher_sdk::Groups;
use usher_sdk::prelude::*;

use crate::Budget;

pub struct Pool {
    /// How many of its nodes may be down.
    pub limit: usize,
    pub is_quorum: bool,
    /// For the status of a Plan that starts one of its nodes.
    pub warning: Option<String>,
    /// The limit in words.
    rule: String,
}

pub struct Pools {
    /// Those of `maxUnavailable` come first, the nodes without the label before the others.
    pub all: Vec<Pool>,
    /// A remark for each setting that matches no node.
    pub strays: Vec<String>,
    has_budget: bool,
    scope: Option<Selector>,
    groups: Option<Groups>,
    /// The position of each quorum's pool, and its members, sorted.
    quorums: Vec<(usize, Vec<Node>)>,
}

impl Pools {
    pub fn new(budget: &Budget) -> Self {
        let mut pools = Self {
            all: Vec::new(),
            strays: Vec::new(),
            has_budget: budget.max_unavailable.is_some(),
            scope: budget.nodes.clone(),
            groups: budget.per.as_deref().map(fleet::groups),
            quorums: Vec::new(),
        };
        let idle = budget.nodes.as_ref().filter(|nodes| nodes.nodes().is_empty());
        pools.strays.extend(idle.map(|nodes| format!("no node matches {nodes}, so maxUnavailable holds none")));
        let unused = budget.per.as_ref().filter(|_| pools.groups.iter().all(|groups| groups.values().is_empty()));
        pools.strays.extend(unused.map(|label| format!("no node has the label {label}")));
        if let Some(amount) = budget.max_unavailable {
            pools.add_groups(amount, budget.per.as_deref());
        }
        if budget.keep_quorum {
            ROLES.into_iter().for_each(|role| pools.add_quorum(role.quorum()));
        }
        pools
    }

    /// The positions of the pools that a node is in.
    pub fn of(&self, node: Node) -> impl Iterator<Item = usize> {
        let counts = self.has_budget && self.scope.as_ref().is_none_or(|scope| scope.matches(node));
        let quorums = self.quorums.iter().filter(move |(_, members)| members.binary_search(&node).is_ok());
        counts.then(|| self.group_of(node)).into_iter().chain(quorums.map(|(index, _)| *index))
    }

    fn group_of(&self, node: Node) -> usize {
        self.groups.as_ref().and_then(|groups| groups.index_of(node)).map_or(0, |index| index + 1)
    }

    fn add_groups(&mut self, amount: Amount, label: Option<&str>) {
        let values = self.groups.as_ref().map_or(&[][..], Groups::values);
        let mut sizes = vec![0; values.len() + 1];
        if amount.is_percentage() {
            let nodes = self.scope.as_ref().map_or_else(|| fleet::count().nodes(), Selector::nodes);
            nodes.into_iter().for_each(|node| sizes[self.group_of(node)] += 1);
        }
        let groups = [None].into_iter().chain(values.iter().map(Some));
        self.all.extend(groups.zip(sizes).map(|(value, size)| {
            let limit = amount.of_rounded_down(size).max((!amount.is_zero()).into());
            let place = match (label, value) {
                (Some(label), Some(value)) => format!(" with {label}={value}"),
                (Some(label), None) => format!(" without {label}"),
                (None, _) => String::new(),
            };
            let rule = format!("at most {}{place} may be down", words::count(limit, "node"));
            Pool { limit: limit as usize, is_quorum: false, warning: None, rule }
        }));
    }

    fn add_quorum(&mut self, quorum: Quorum) {
        let pool = Pool { limit: quorum.limit(), is_quorum: true, warning: quorum.warning(), rule: quorum.rule() };
        self.quorums.push((self.all.len(), quorum.members));
        self.all.push(pool);
    }
}

impl Pool {
    pub fn wait(&self, down: &[Node]) -> Wait {
        if self.limit == 0 {
            return Wait::new("maxUnavailable is 0, so no node starts").awaits_person("raise maxUnavailable");
        }
        limit_reached(&self.rule, down)
    }
}
