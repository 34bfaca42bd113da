//! One pass, as a sequence of steps over three shared parts.
//!
//! The [`LedgerEditor`] makes every change to the ledger, the [`PolicyPanel`] asks the policies, and the [`Output`]
//! gathers waits and actions. Each step borrows only the parts that it needs: one that observes cannot ask a policy,
//! and one that writes to the cluster cannot change the ledger.

mod admission;
mod asked;
mod baselines;
mod drain_record;
mod editor;
mod entries;
mod hosts;
mod lifecycle;
mod need;
mod observe;
mod open_jobs;
mod output;
mod panel;
mod recovery;
mod review;
mod steering;
mod summary;
mod targets;
mod wanted;
mod writes;

use std::sync::Arc;

use jiff::SignedDuration;

use self::admission::Admission;
use self::editor::LedgerEditor;
use self::lifecycle::Lifecycle;
use self::observe::Observer;
use self::open_jobs::OpenJobs;
use self::output::Output;
use self::panel::PolicyPanel;
use super::{Cause, Input, Ledger, NodeIndex, Outcome, Policies, Reason, Slot, Standing, View};
use crate::facts::Timestamp;

pub(super) fn run<'a>(input: Input<'a>, policies: &'a mut dyn Policies, index: &mut NodeIndex) -> Outcome {
    let empty = Ledger::default();
    let stored = input.ledger.unwrap_or(&empty);
    let jobs = OpenJobs::of(input.facts);
    let mut view = View::new(input.facts.clone(), input.settings.clone(), input.now, std::mem::take(index));
    view.policies = policies.begin_pass(input.now);
    view.plans = targets::plan_views(&view, stored, &jobs, policies);
    let mut out = Output::new(input.facts, input.now, view.plans.len());
    let mut ledger = LedgerEditor::open(input.facts, Arc::new(view), stored);
    let mut panel = PolicyPanel::new(policies, input.focus);

    targets::follow_plans(&mut ledger, &mut out);
    let mut outcome = Outcome::default();
    if let Some(why) = input.standstill {
        ledger.plan_ids().for_each(|plan| out.wait(plan, None, Cause::Standstill, Reason::new(why)));
    } else {
        Observer { ledger: &mut ledger, out: &mut out, jobs: &jobs }.catch_up();
        let caught_up = ledger.stored().slots.clone();
        outcome.standing = decide(input, &mut ledger, &mut panel, &mut out, &jobs);
        // A record of starts that has just begun can wait for the next write, unless a policy's answer rests on it.
        let starts_changed =
            ledger.stored().starts != stored.starts && (stored.starts.is_some() || ledger.asked().starts);
        if starts_changed || needs_storing(ledger.stored(), stored, &caught_up) {
            // A policy that notes the time in every pass must not have the passes follow each other without end.
            let before = || Ledger { slots: caught_up, ..stored.clone() }.without_notes();
            outcome.again = !panel.wrote_notes() || ledger.stored().clone().without_notes() != before();
            outcome.ledger = Some(ledger.stored().clone());
            outcome.entries = ledger.take_entries();
        }
    }
    outcome.withdraws = summary::is_withdrawing(&ledger, &out);
    outcome.reports = summary::reports(&ledger, &mut out);
    (outcome.heard, outcome.order) = panel.finish();
    asked::add_needs(&ledger, &mut out.needs);
    (outcome.actions, outcome.needs, outcome.wake) = (out.actions, out.needs, out.wake);
    (outcome.changes, outcome.illegal, *index) = ledger.finish();
    outcome
}

/// Gives the standing of the node in focus, before any slot was granted.
fn decide<'a>(
    input: Input<'a>,
    ledger: &mut LedgerEditor<'a>,
    panel: &mut PolicyPanel<'a>,
    out: &mut Output<'a>,
    jobs: &OpenJobs<'a>,
) -> Option<Standing> {
    let is_rebuilding = input.ledger.is_none();
    let mut observer = Observer { ledger, out, jobs };
    let stray_jobs = observer.adopt(is_rebuilding);
    observer.observe_slots();
    panel.check_policies(ledger);
    targets::supersede(ledger, panel, out);

    let mut lifecycle = Lifecycle { ledger, panel, out, jobs, retries: Vec::new() };
    lifecycle.hear_from_afters();
    lifecycle.release_settled();
    lifecycle.advance_slots();
    lifecycle.run_afters();
    if review::end_finished_rollouts(lifecycle.ledger, lifecycle.panel, lifecycle.out) {
        // A target that waited for that end must be in line before the next slots are granted.
        targets::supersede(lifecycle.ledger, lifecycle.panel, lifecycle.out);
    }
    targets::follow_schedules(lifecycle.ledger, lifecycle.panel, lifecycle.out);
    let mut admission = Admission { lifecycle };
    let standing = input.focus.and_then(|focus| admission.hear_everyone(focus));
    // A request to create the ledger has no precondition, and may arrive after another was made and deleted.
    if !is_rebuilding || input.focus.is_some() {
        admission.grant_slots();
    }
    targets::note_approvals(ledger);

    writes::to_nodes(ledger, out);
    writes::to_jobs(ledger, out, jobs, stray_jobs);
    ledger.forget_deleted_plans();
    standing
}

/// What catching up has changed can be worked out again. It waits for the next write while more are to come.
fn needs_storing(ledger: &Ledger, stored: &Ledger, caught_up: &[Slot]) -> bool {
    let has_come_to_rest = ledger.slots.is_empty() && !stored.slots.is_empty();
    ledger.plans != stored.plans || ledger.slots != caught_up || has_come_to_rest
}

fn after(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}
