//! The health of the nodes that a Plan has done.

use std::cell::OnceCell;
use std::collections::BinaryHeap;

use usher_sdk::prelude::*;

use crate::Canary;
use crate::condition::Sign;

#[derive(Default)]
pub struct Health {
    /// The unhealthy nodes of the whole fleet. Conditions do not change within a pass.
    unhealthy: OnceCell<Vec<Node>>,
    alarms: Memo<Plan, Verdict>,
}

impl Health {
    /// Objects while too many upgraded nodes are unhealthy, and no other Plan's work on them explains it.
    pub fn alarm(&self, canary: &Canary, plan: Plan) -> Verdict {
        Verdict::clone(&self.alarms.get(plan, || {
            let Some(ill) = self.too_many(canary, plan, |node| !node.is(State::HoldsSlot)) else { return Ok(()) };
            let (node, label) = (ill[0], format!("plan.upgrade.cattle.io/{plan}=disabled"));
            let remedy = format!("mend {node}, or go on without it: `kubectl label node {node} {label} --overwrite`");
            Err(wait(canary, ill, "after the upgrade").awaits_person(remedy))
        }))
    }

    /// As [`alarm`](Self::alarm), but a node that another Plan has taken down must come back too: it may never.
    pub fn verdict(&self, canary: &Canary, plan: Plan) -> Verdict {
        self.alarm(canary, plan)?;
        self.too_many(canary, plan, |_| true).map_or(Ok(()), |ill| Err(wait(canary, ill, "during another Plan")))
    }

    /// Since when enough of the upgraded nodes have been seen healthy; none if there are none to see.
    pub fn since(&self, canary: &Canary, plan: Plan) -> Option<Time> {
        let since = |node: Node| canary.conditions.iter().filter_map(|sign| sign.since(node)).max();
        let mut latest: BinaryHeap<_> =
            plan.nodes(&[Standing::Done]).into_iter().filter(|node| has_run(plan, *node)).filter_map(since).collect();
        std::iter::from_fn(|| latest.pop()).nth(tolerated(canary, plan))
    }

    fn too_many(&self, canary: &Canary, plan: Plan, counts: impl Fn(Node) -> bool) -> Option<Vec<Node>> {
        let unhealthy = self.unhealthy.get_or_init(|| {
            let suspects = if canary.conditions == Sign::only_ready() { &[State::NotReady][..] } else { &[] };
            let mut nodes = fleet::count().state(suspects).nodes();
            nodes.retain(|node| symptom(canary, *node).is_some());
            nodes
        });
        let upgraded = unhealthy
            .iter()
            .copied()
            .filter(|node| plan.standing(*node) == Standing::Done && has_run(plan, *node) && counts(*node));
        Some(upgraded.collect::<Vec<_>>()).filter(|ill| !ill.is_empty() && ill.len() > tolerated(canary, plan))
    }
}

/// A node that did not need the work is no canary.
fn has_run(plan: Plan, node: Node) -> bool {
    plan.done_before_edit() == 0 || node.mark(plan).is_none_or(|mark| !mark.not_needed)
}

fn tolerated(canary: &Canary, plan: Plan) -> usize {
    canary.max_unhealthy.of_rounded_down(plan.count(&[Standing::Done])) as usize
}

/// The first condition that is not as it should be.
fn symptom(canary: &Canary, node: Node) -> Option<&Sign> {
    canary.conditions.iter().find(|sign| !sign.shows_on(node))
}

fn wait(canary: &Canary, ill: Vec<Node>, when: &str) -> Wait {
    let reason = match (&ill[..], symptom(canary, ill[0])) {
        ([node], Some(sign)) => format!("{node} {} {when}", sign.complaint()),
        _ => format!("{} are unhealthy {when}", words::list(&ill)),
    };
    Wait::new(reason).awaits_nodes(ill)
}
