//! Turns what the policies have asked for in a pass into the facts to watch until the next.

use std::collections::HashSet;

use crate::facts::Request;
use crate::rollout::{Needs, Phase, PolicyInfo, View};

pub(super) fn add_needs(view: &View, needs: &mut Needs) {
    let asked = std::mem::take(&mut *view.asked());
    // Between two nodes a policy may not be asked at all, and each new list of all pods would be costly.
    let rolls_with = |is_granted: fn(&PolicyInfo) -> bool| {
        let rolling = view.plan_ids().filter(|&plan| view.rollout(plan).is_some());
        rolling.flat_map(|plan| &view.plan(plan).policies).any(|&policy| is_granted(&view.policies[policy]))
    };
    needs.leases = asked.leases;
    needs.budgets |= asked.blocked_by_budgets;
    needs.all_pods = asked.all_pods || rolls_with(|policy| policy.pods);
    needs.all_budgets = asked.all_budgets || rolls_with(|policy| policy.budgets);

    needs.timed_requests = asked.timed_requests;
    let mut requests = Vec::from_iter(asked.requests);
    requests.sort_unstable_by_key(|(_, place)| *place);
    needs.requests = kept_for_slots(view);
    let kept: HashSet<Request> = needs.requests.iter().cloned().collect();
    needs.requests.extend(requests.into_iter().map(|(request, _)| request).filter(|request| !kept.contains(request)));
}

/// `proceed` is not asked in every pass. A reply that was dropped in between would have the slot given back.
fn kept_for_slots(view: &View) -> Vec<Request> {
    let slots = view.ledger.slots.iter();
    let slots =
        Vec::from_iter(slots.filter(|it| matches!(it.phase(), Phase::Admitted | Phase::Preparing | Phase::Draining)));
    let is_for_a_slot = |request: &&Request| {
        slots.iter().any(|slot| {
            let values = [
                (&request.node, slot.node()),
                (&request.plan, slot.plan()),
                (&request.version, &slot.target().version),
            ];
            values.into_iter().all(|(named, own)| named.as_ref().is_none_or(|named| named == own))
        })
    };
    view.facts.replies.keys().filter(is_for_a_slot).cloned().collect()
}
