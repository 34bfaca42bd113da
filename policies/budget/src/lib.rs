//! The `budget` policy: a limit on how many nodes are down at once, whatever took them down, and on how fast they start.

use std::cell::OnceCell;

use usher_policy_common::down::only_reserves;
use usher_sdk::prelude::*;

use crate::pool::{Pool, Pools};
use crate::rate::Rate;

mod pool;
mod rate;
#[cfg(test)]
mod tests;

const DOWN: &[State] = &[State::NotReady, State::CordonedByUsher, State::CordonedByOther, State::HoldsSlot];

/// Limits how many nodes are down at once, and how many start in an hour or a day, across Plans.
///
/// A node is down while it is not Ready, is cordoned, or holds a slot of any Plan.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
struct Budget {
    /// How many nodes may be down: a number, or a percentage, which is rounded down but not below one node.
    max_unavailable: Option<Amount>,
    /// A node label. Each of its values has a budget of its own, and so do the nodes that lack it.
    per: Option<String>,
    /// A label selector. `maxUnavailable` counts and holds only these nodes.
    nodes: Option<Selector>,
    /// Keeps a majority of the control-plane nodes up, and of the etcd nodes. Fewer than three go one at a time.
    #[serde(default)]
    keep_quorum: bool,
    /// How many nodes may start in a stretch of time, over all Plans and versions.
    rate: Option<Rate>,

    /// Labels do not change within a pass, so this outlasts a memo.
    #[serde(skip)]
    pools: OnceCell<Pools>,
    #[serde(skip)]
    usage: Memo<(), Vec<Usage>>,
}

/// The nodes of a pool that are down, and the wait of those who find it full.
#[derive(Default)]
struct Usage {
    down: Vec<Node>,
    wait: OnceCell<Wait>,
}

policy!(
    impl Policy for Budget {
        fn check(&self) -> Result<(), ConfigError> {
            self.rate.as_ref().map_or(Ok(()), Rate::check)?;
            let has_other_limit = self.keep_quorum || self.rate.is_some();
            if self.max_unavailable.is_none() && (!has_other_limit || self.per.is_some() || self.nodes.is_some()) {
                return Err(ConfigError::new("maxUnavailable", "is missing; give a number or a percentage of nodes"));
            }
            if self.per.as_ref().is_some_and(|label| label.trim().is_empty()) {
                return Err(ConfigError::new("per", "is empty; name a node label, or leave it out"));
            }
            Ok(())
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            self.pools().strays.iter().for_each(|remark| plan.remark(remark));
            self.rate.as_ref().map_or(Ok(()), Rate::admit)?;
            // The rest saves asking about each node while the one budget of the whole fleet is spent.
            if self.max_unavailable.is_none() || self.per.is_some() || self.nodes.is_some() || plan.retrying().is_some() {
                return Ok(());
            }
            let (pool, usage) = (&self.pools().all[0], &self.usage()[0]);
            let one_of_them_can_start =
                || usage.down.len() == pool.limit && usage.down.iter().any(|node| plan.standing(*node) == Standing::Pending);
            if usage.down.len() < pool.limit || one_of_them_can_start() { Ok(()) } else { Err(usage.wait(pool)) }
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            let (pools, usage) = (self.pools(), self.usage());
            for index in pools.of(node) {
                let (pool, usage) = (&pools.all[index], &usage[index]);
                // Failed nodes that await their retries must not hold each other for good.
                let fits_as_retry = || {
                    let is_retry = plan.retrying().is_some() && node.is(State::CordonedByUsher);
                    is_retry && usage.down.iter().filter(|it| **it != node && !awaits_retry(**it)).count() < pool.limit
                };
                if usage.is_full_without(node, pool) && !fits_as_retry() {
                    return Err(usage.wait(pool));
                }
                if let Some(warning) = &pool.warning {
                    plan.remark(warning);
                }
            }
            Ok(())
        }

        /// Other nodes may have gone down since this one was admitted.
        fn proceed(&self, slot: Slot, _: Step) -> Verdict<Proceed> {
            let (pools, node) = (self.pools(), slot.node());
            // A cordoned node has already spent its share of the budget. Its vote is lost only with `upgrade`.
            let cordoned = slot.phase() == Phase::Draining || node.is(State::CordonedByUsher);
            for index in pools.of(node).filter(|index| !cordoned || pools.all[*index].is_quorum) {
                let (pool, usage) = (&pools.all[index], &self.usage()[index]);
                if usage.is_full_without(node, pool) {
                    let others = usage.down.iter().filter(|other| **other != node && !is_only_reserved(**other));
                    let others: Vec<_> = others.copied().filter(|other| !(cordoned && awaits_retry(*other))).collect();
                    if others.len() >= pool.limit {
                        return Err(Proceed::GiveBack(pool.wait(&others)));
                    }
                }
            }
            Ok(())
        }
    }
);

impl Budget {
    fn pools(&self) -> &Pools {
        self.pools.get_or_init(|| Pools::new(self))
    }

    fn usage(&self) -> std::rc::Rc<Vec<Usage>> {
        self.usage.get((), || {
            let pools = self.pools();
            let mut usage: Vec<_> = pools.all.iter().map(|_| Usage::default()).collect();
            for node in fleet::count().state(DOWN).nodes() {
                pools.of(node).for_each(|index| usage[index].down.push(node));
            }
            usage
        })
    }
}

impl Usage {
    /// A node that is down already takes nothing more from the pool.
    fn is_full_without(&self, node: Node, pool: &Pool) -> bool {
        self.down.len() > pool.limit || (self.down.len() == pool.limit && !DOWN.iter().any(|state| node.is(*state)))
    }

    fn wait(&self, pool: &Pool) -> Wait {
        self.wait.get_or_init(|| pool.wait(&self.down)).clone()
    }
}

/// Whether the node counts as down only for slots that have done nothing to it.
fn is_only_reserved(node: Node) -> bool {
    let serves = node.is_ready() && !node.is(State::CordonedByUsher) && !node.is(State::CordonedByOther);
    serves && node.slots().into_iter().all(only_reserves)
}

/// Whether the node is up, and down only for the cordon of a failed slot.
fn awaits_retry(node: Node) -> bool {
    node.is_ready() && node.is(State::CordonedByUsher) && node.slots().iter().all(|slot| slot.phase() == Phase::Failed)
}
