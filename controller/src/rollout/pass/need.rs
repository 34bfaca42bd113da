//! Makes done, with no Job, the pending nodes that a policy says do not need the Plan.

use super::admission::new_slot;
use super::lifecycle::Lifecycle;
use crate::facts::{NodeId, Outcome};
use crate::plan::names;
use crate::rollout::{Cause, Hook, MAX_SLOTS, PlanId, Reason, Verdict, View, WhatIf, capacity};

/// Each has a slot in the ledger until its node is labelled. So many leave room for the slots of other Plans.
const AT_ONCE: usize = MAX_SLOTS / 5;

/// Gives the nodes that are left to be admitted.
pub(super) fn leave_out_unneeded(
    lifecycle: &mut Lifecycle<'_, '_>,
    plan: PlanId,
    mut nodes: Vec<NodeId>,
) -> Vec<NodeId> {
    let view = &**lifecycle.ledger;
    if !view.plan(plan).policies.iter().any(|&policy| view.policies[policy].hooks.contains(&Hook::Need)) {
        return nodes;
    }
    let asked = Vec::from_iter(nodes.iter().copied().filter(|&node| can_be_judged(view, plan, node)));
    let mut room = AT_ONCE.saturating_sub(view.ledger.slots.iter().filter(|slot| slot.attempt().not_needed).count());
    let answers = lifecycle.asking(WhatIf::Nothing).about_need(plan, &asked);
    let mut held = std::collections::HashSet::new();
    for (node, mut opinions) in asked.into_iter().zip(answers) {
        let name = &lifecycle.ledger.facts.nodes[node].name;
        let not_needed =
            opinions.0.extract_if(.., |it| !it.source.is_shadow() && matches!(it.verdict, Verdict::Skip(_)));
        let not_needed = Vec::from_iter(not_needed).into_iter().next();
        lifecycle.out.note_opinions(plan, Some(name), &opinions);
        if not_needed.is_some() || !opinions.all_pass() {
            held.insert(node);
        }
        let Some(opinion) = not_needed.filter(|_| opinions.all_pass() && room > 0) else { continue };
        let slot = new_slot(lifecycle.ledger, plan, node);
        if capacity::fits(lifecycle.ledger.stored(), capacity::of_slot(&slot)) {
            let (policy, reason) = (opinion.source.policy().map_or("", |name| name), opinion.verdict.reason());
            let why = format!("{policy}: {}", reason.map_or("", |reason| &reason.text));
            lifecycle.ledger.leave_out(plan, slot, &why);
            room -= 1;
        } else {
            lifecycle.out.wait(
                plan,
                None,
                Cause::Ledger,
                Reason::new("the ledger is full, and takes more as slots end"),
            );
            room = 0;
        }
    }
    nodes.retain(|node| !held.contains(node));
    nodes
}

/// What a silent node last reported may be out of date, and what a half-upgraded one reports proves nothing. A person's
/// rerun is not for a policy to call off. The others have something to be cleared up first.
pub(super) fn can_be_judged(view: &View, plan: PlanId, id: NodeId) -> bool {
    let (node, known) = (view.node(id), view.plan(plan));
    !node.is_silent()
        && !node.annotations.lists(names::SKIP, &known.name)
        && !node.has_unreadable_mark(&known.mark)
        && view.holder(plan, &node.name).is_none()
        && !may_be_half_upgraded(view, plan, id)
        && !view.is_asked_to_rerun(plan, id)
}

/// A later skip with no attempt replaces the record, but leaves the node without its done label.
fn may_be_half_upgraded(view: &View, plan: PlanId, id: NodeId) -> bool {
    let Some(mark) = view.node(id).mark(&view.plan(plan).mark) else { return false };
    let skip = mark.last.as_ref().filter(|last| last.outcome == Outcome::Skipped);
    skip.is_some_and(|skip| skip.attempts > 0 || (skip.label.is_none() && mark.upgraded.is_some()))
}
