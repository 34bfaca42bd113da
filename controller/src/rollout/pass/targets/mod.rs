//! Each Plan's latest target, and when it becomes the active one.

mod approvals;
mod inherit;
mod latest;
mod own_fields;
mod schedule;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(super) use self::approvals::note_approvals;
use self::latest::{is_same_work, new_active_target};
pub(super) use self::schedule::follow_schedules;
use super::{LedgerEditor, OpenJobs, Output, PolicyPanel};
use crate::facts::{PlanFacts, Spec, Text};
use crate::plan::{PlanSpec, names};
use crate::rollout::node_index::Wanted;
use crate::rollout::{
    ActiveTarget, Ledger, PlanId, PlanRecord, PlanView, Policies, Problem, Question, Verdict, View, WhatIf, capacity,
};

/// The Plans that exist, and the deleted ones that a slot, a Job or a mark still needs, by name.
pub(super) fn plan_views(view: &View, stored: &Ledger, jobs: &OpenJobs<'_>, policies: &dyn Policies) -> Vec<PlanView> {
    let facts = &view.facts;
    let marks = facts.nodes.needing_attention().flat_map(|node| &facts.nodes[node].marks);
    let open_marks = marks.filter_map(|(_, mark)| mark.slot.as_ref()).filter(|open| !facts.awaits_its_plan(open));
    let jobs = jobs.all.iter().filter(|job| job.stamp.is_some() || !job.is_finished());
    let names: BTreeSet<&Text> = (facts.plans.keys())
        .chain(stored.slots.iter().map(|slot| slot.plan()))
        .chain(jobs.map(|job| &job.plan))
        .chain(open_marks.filter(|open| *open.namespace == view.settings.namespace).map(|open| &open.plan))
        .collect();
    names.into_iter().map(|name| plan_view(view, name, stored.plans.get(name), policies)).collect()
}

fn plan_view(view: &View, name: &Text, record: Option<&PlanRecord>, policies: &dyn Policies) -> PlanView {
    let facts = view.facts.plans.get(name);
    let spec_of_deleted = || {
        let pinned = record.map(|record| PlanSpec::clone(&record.current.pinned)).unwrap_or_default();
        let spec = Spec::new(PlanSpec { exclusive: record.is_none_or(|record| record.exclusive), ..pinned });
        view.facts.live_digests.restore_spec(Arc::new(spec))
    };
    let selects = |&policy: &usize| policies.selects(policy, name, facts.map(|facts| &facts.labels));
    PlanView {
        name: name.clone(),
        spec: facts.map_or_else(spec_of_deleted, |facts| facts.spec.clone()),
        facts: facts.cloned(),
        problem: None,
        policies: (0..view.policies.len()).filter(selects).collect(),
        mark: names::mark_annotation(name).into(),
        slots: Vec::new(),
        column: None,
    }
}

/// Brings each Plan's record up to date with the Plan.
pub(super) fn follow_plans(ledger: &mut LedgerEditor<'_>, out: &mut Output<'_>) {
    for plan in ledger.plan_ids() {
        let Some(facts) = ledger.plan(plan).facts.clone() else { continue };
        let own_fields = own_fields::follow(ledger.record(plan), &facts);
        let dropped = own_fields::problem(own_fields.as_ref(), &facts);
        let known = ledger.record(plan).filter(|known| known.uid == facts.uid);
        let updated = match dropped.clone().filter(|_| known.is_some()) {
            // What is left of the spec is no edit, and no new target.
            Some(problem) => Err(problem),
            None => latest::updated_record(ledger, out, plan, &facts),
        };
        let (record, problem) = match updated {
            Ok((record, problem)) => (Some(record), dropped.or(problem)),
            Err(problem) => (known.filter(|known| known.own_fields != own_fields).cloned(), Some(problem)),
        };
        let stored = record.map(|record| store_record(ledger, plan, PlanRecord { own_fields, ..record }));
        let problem = stored.and_then(Result::err).or(problem);
        show_record(ledger, plan, &facts, problem);
    }
}

/// Lets each new target or edit take effect that no policy defers.
pub(super) fn supersede(ledger: &mut LedgerEditor<'_>, panel: &mut PolicyPanel<'_>, out: &mut Output<'_>) {
    let has_target = |&plan: &PlanId| ledger.plan(plan).facts.is_some() && ledger.record(plan).is_some();
    let plans: Vec<PlanId> = ledger.plan_ids().filter(has_target).collect();
    let answers = panel.asking(ledger, out, WhatIf::Nothing).about_plans(&plans, |plans| Question::Supersede(plans));
    for (plan, opinions) in plans.into_iter().zip(answers) {
        out.findings_mut(plan).locked = opinions.enforced().find_map(|opinion| match &opinion.verdict {
            Verdict::Refuse(reason) => Some(reason.text.clone()),
            _ => None,
        });
        if !ledger.has_candidate(plan) {
            continue;
        }
        out.note_opinions(plan, None, &opinions);
        if opinions.all_pass() {
            activate_latest(ledger, plan);
        }
    }
}

fn activate_latest(ledger: &mut LedgerEditor<'_>, plan: PlanId) {
    let (Some(facts), Some(mut record)) = (ledger.plan(plan).facts.clone(), ledger.record(plan).cloned()) else {
        return;
    };
    record.current = if !record.current.interrupted && is_same_work(&record.current, &record.latest) {
        let (target, pinned, hash_input) = (record.latest.clone(), facts.pinned.clone(), facts.hash_input.clone());
        ActiveTarget { target, pinned, hash_input, ..record.current }
    } else {
        new_active_target(ledger, plan, &facts, &record.latest, record.latest_appeared)
    };
    let problem = store_record(ledger, plan, record).err();
    show_record(ledger, plan, &facts, problem);
}

fn store_record(ledger: &mut LedgerEditor<'_>, plan: PlanId, record: PlanRecord) -> Result<(), Problem> {
    let name = ledger.plan(plan).name.clone();
    let before = ledger.record(plan).map_or(0, |known| capacity::of_record(&name, known));
    let growth = capacity::of_record(&name, &record).saturating_sub(before);
    if growth > 0 && !capacity::fits_record(ledger.stored(), growth) {
        return Err(Problem::NoRoom);
    }
    ledger.put_record(plan, record);
    Ok(())
}

/// Brings the view of a Plan in line with its record.
fn show_record(ledger: &mut LedgerEditor<'_>, plan: PlanId, facts: &PlanFacts, problem: Option<Problem>) {
    let nodes = &ledger.facts.nodes;
    let view = ledger.view_mut();
    view.plans[plan.index()].problem = problem;
    let Some(active) = view.active_target(plan) else { return };
    let spec = view.facts.live_digests.restore_spec(facts.spec_with(&active.pinned));
    let wanted = Wanted {
        plan_uid: facts.uid.clone(),
        selector: facts.selector.clone(),
        target: active.target.clone(),
        assumed_content: active.assumed_content.clone(),
        content: spec.content.clone(),
        firing: active.schedule.last_firing,
    };
    view.plans[plan.index()].column = Some(view.node_index.column(nodes, &facts.name, wanted));
    view.plans[plan.index()].spec = spec;
}
