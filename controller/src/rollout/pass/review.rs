//! Ends the rollouts that have no node left and pass every policy's review.

use super::open_jobs::is_retired;
use super::{LedgerEditor, Output, PolicyPanel};
use crate::rollout::{PlanId, Question, SlotId, Verdict, WhatIf};

/// Gives whether any ended.
pub(super) fn end_finished_rollouts(
    ledger: &mut LedgerEditor<'_>,
    panel: &mut PolicyPanel<'_>,
    out: &mut Output<'_>,
) -> bool {
    let is_under_way = |&plan: &PlanId| ledger.plan(plan).facts.is_some() && ledger.rollout(plan).is_some();
    let plans: Vec<PlanId> = ledger.plan_ids().filter(is_under_way).collect();
    let answers = panel.asking(ledger, out, WhatIf::Nothing).about_plans(&plans, |plans| Question::Review(plans));
    let mut any_ended = false;
    for (plan, mut opinions) in plans.into_iter().zip(answers) {
        // Until its last Job has a TTL that node can take no other, and the next target would lose its turn.
        let awaits_ttl = |&slot: &SlotId| {
            ledger.slot_job(slot).is_some_and(|job| job.is_finished() && !is_retired(job) && !job.deleting)
        };
        let has_nodes_left = ledger.has_nodes_left(plan) || ledger.plan(plan).slots.iter().any(awaits_ttl);
        // That it is not complete yet is no news while it has nodes left.
        opinions.0.retain(|opinion| !has_nodes_left || matches!(opinion.verdict, Verdict::Stop(_)));
        out.note_opinions(plan, None, &opinions);
        if !has_nodes_left && opinions.all_pass() && ledger.plan(plan).problem.is_none() {
            ledger.end_rollout(plan);
            any_ended = true;
        }
    }
    any_ended
}
