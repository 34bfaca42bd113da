//! Turns the firings that policies give a Plan into runs of its target.
//!
//! A firing counts only if it was awaited, so a new Plan, target or schedule never fires for a time that has passed.

use super::show_record;
use crate::facts::{Firings, Timestamp};
use crate::rollout::pass::{LedgerEditor, Output, PolicyPanel};
use crate::rollout::{FiringTimes, PlanId, Question, WhatIf};

/// It comes after the review, whose `stop` keeps a firing from starting the rollout afresh.
pub(in crate::rollout::pass) fn follow_schedules(
    ledger: &mut LedgerEditor<'_>,
    panel: &mut PolicyPanel<'_>,
    out: &mut Output<'_>,
) {
    let can_run = |&plan: &PlanId| {
        ledger.plan(plan).facts.is_some() && ledger.plan(plan).problem.is_none() && ledger.record(plan).is_some()
    };
    let plans: Vec<PlanId> = ledger.plan_ids().filter(can_run).collect();
    let answers = panel.asking(ledger, out, WhatIf::Nothing).firings(&plans);
    for (plan, times) in plans.into_iter().zip(answers) {
        end_finished_run(ledger, plan);
        let Some(times) = times else { continue };
        if let Some(firing) = due(ledger.firings(plan), times) {
            let opinions = panel.asking(ledger, out, WhatIf::Nothing).about_plans(&[plan], |it| Question::Fire(it));
            out.note_opinions(plan, None, &opinions[0]);
            if !opinions[0].all_pass() || out.findings(plan).stopped {
                continue;
            }
            fire(ledger, plan, firing);
        }
        if ledger.firings(plan).next_firing != times.next {
            ledger.active_target_mut(plan).into_iter().for_each(|active| active.schedule.next_firing = times.next);
            panel.count_as_note();
        }
        out.wake_at(times.next);
    }
}

/// Of several that were missed, only the last.
fn due(known: Firings, times: FiringTimes) -> Option<Timestamp> {
    let awaited = known.next_firing?;
    times.last.filter(|last| *last >= awaited && Some(*last) > known.last_firing)
}

fn fire(ledger: &mut LedgerEditor<'_>, plan: PlanId, firing: Timestamp) {
    let Some(facts) = ledger.plan(plan).facts.clone() else { return };
    ledger.fire(plan, firing);
    show_record(ledger, plan, &facts, None);
    end_finished_run(ledger, plan);
}

fn end_finished_run(ledger: &mut LedgerEditor<'_>, plan: PlanId) {
    if ledger.firings(plan).running && ledger.rollout(plan).is_none() && !ledger.has_nodes_left(plan) {
        ledger.active_target_mut(plan).into_iter().for_each(|active| active.schedule.running = false);
    }
}
