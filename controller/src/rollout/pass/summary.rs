//! Sums up each Plan at the end of a pass.

use super::output::Findings;
use super::panel::Opinion;
use super::{Output, wanted};
use crate::facts::{FailureStage, Text};
use crate::rollout::{
    Action, Cause, Hook, Phase, PlanId, PlanReport, PolicyState, Problem, Reason, SlotId, SlotReport, Standing, View,
    Wait, WaitSource, Which, deadlock,
};

/// One for each Plan that exists.
pub(super) fn reports(view: &View, out: &mut Output<'_>) -> Vec<PlanReport> {
    view.plan_ids().for_each(|plan| note_standing_waits(view, out, plan));
    let awaits: Vec<Vec<PlanId>> = view.plan_ids().map(|plan| awaited_plans(view, out.findings(plan), plan)).collect();
    let sum_up = |plan| {
        let findings = std::mem::take(out.findings_mut(plan));
        let parties =
            if nodes_await_each_other(view, &findings, plan) { vec![plan] } else { deadlock::cycle(&awaits, plan) };
        report(view, findings, plan, &parties)
    };
    view.plan_ids().filter_map(sum_up).collect()
}

/// Whether a Job is being taken back, or would be if its `upgrade` were known not to have started.
pub(super) fn is_withdrawing(view: &View, out: &Output<'_>) -> bool {
    let withdraws = |id| match view.slot(id).phase() {
        Phase::Withdrawing => true,
        Phase::Upgrading => !view.slot(id).attempt().upgrade_started && wanted::is_unwanted(view, id),
        _ => false,
    };
    out.actions.iter().any(|action| matches!(action, Action::DeleteJob(_) | Action::DeleteJobPod(_)))
        || view.slot_ids().any(withdraws)
}

/// What holds a Plan whether or not any policy was asked about it.
fn note_standing_waits(view: &View, out: &mut Output<'_>, plan: PlanId) {
    if let Some(problem) = &view.plan(plan).problem {
        out.wait(plan, None, Cause::Plan, Reason::new(problem.to_string()));
    }
    for policy in view.plan(plan).policies.iter().map(|&at| &view.policies[at]) {
        if let PolicyState::Broken(fault) = &policy.state {
            out.wake_at(fault.retry);
            Opinion::of_unusable(policy).into_iter().for_each(|opinion| out.note_opinion(plan, None, &opinion));
        }
    }
}

/// The Plans that must move before this one can. None while any of its own slots is moving.
fn awaited_plans(view: &View, findings: &Findings, plan: PlanId) -> Vec<PlanId> {
    let for_good = |wait: &&Wait| wait.reason.until.is_none() && !wait.reason.plans.is_empty();
    let waits: Vec<&Wait> = findings.waits.enforced().filter(for_good).collect();
    let is_still = |slot: SlotId| {
        let slot = view.slot(slot);
        slot.phase() == Phase::Failed || waits.iter().any(|wait| wait.nodes.contains(slot.node()))
    };
    if waits.is_empty() || !view.plan(plan).slots.iter().all(|&slot| view.is_closed(slot) || is_still(slot)) {
        return Vec::new();
    }
    // A deferred edit keeps only a Plan that has nothing else to do.
    let busy = view.has_nodes_left(plan) || view.rollout(plan).is_some();
    let holding =
        waits.iter().filter(|wait| !busy || !matches!(wait.source, WaitSource::Policy { hook: Hook::Supersede, .. }));
    holding.flat_map(|wait| &wait.reason.plans).filter_map(|name| view.find_plan(name)).collect()
}

/// Whether every node is held for the sake of one that is only waiting to start, as when two policies each want
/// other nodes first.
fn nodes_await_each_other(view: &View, findings: &Findings, plan: PlanId) -> bool {
    let only_waits = |name: &Text| {
        view.facts.nodes.id(name).is_some_and(|id| {
            let (node, idle) = (&view.facts.nodes[id], view.all_slots_on(id).next().is_none());
            idle && node.is_ready() && !node.unschedulable && view.standing(plan, id) == Standing::Pending
        })
    };
    let for_its_turn = |wait: &Wait| {
        let Reason { until, plans, nodes, person, facts, .. } = &*wait.reason;
        let nothing_else = until.is_none() && person.is_none() && plans.is_empty() && facts.is_empty();
        let held = matches!(wait.source, WaitSource::Policy { hook: Hook::Admit, .. }) && !wait.nodes.is_empty();
        held && nothing_else && !nodes.is_empty() && nodes.iter().all(only_waits)
    };
    let mut waits = findings.waits.enforced().peekable();
    let idle = view.plan(plan).slots.iter().all(|&slot| view.is_closed(slot));
    idle && waits.peek().is_some() && waits.all(for_its_turn)
}

fn report(view: &View, findings: Findings, plan: PlanId, deadlock: &[PlanId]) -> Option<PlanReport> {
    let applying = applying(view, &findings, plan);
    let (known, active) = (view.plan(plan), view.active_target(plan));
    let facts = known.facts.as_ref()?;
    let deferred = view.has_candidate(plan);
    let at_a_standstill = findings.waits.enforced().any(|wait| wait.source == WaitSource::Core(Cause::Standstill));
    let schedule = view.firings(plan);
    let complete = view.is_complete(plan, Which::Latest) && !deferred && !at_a_standstill && !schedule.is_due(view.now);
    let only_failures_left =
        !findings.staying.is_empty() && view.slots_of(plan).all(|slot| findings.staying.contains(&slot));
    let invalid = matches!(
        known.problem,
        Some(Problem::Invalid(_) | Problem::NoVersion | Problem::Interrupted(_) | Problem::FieldsDropped { .. })
    );
    let mut slots: Vec<SlotReport> = view.slots_of(plan).map(|slot| slot_report(view, slot)).collect();
    slots.sort_by(|a, b| a.node.cmp(&b.node));
    Some(PlanReport {
        name: facts.name.clone(),
        uid: facts.uid.clone(),
        generation: facts.generation,
        problem: known.problem.clone(),
        from_channel: facts.spec.version.is_empty() && !facts.spec.channel.is_empty(),
        channel_error: findings.channel_error,
        latest: view.record(plan).map(|record| record.latest.clone()),
        current: active.map(|active| active.target.clone()),
        content: known.spec.content.clone(),
        edited_since_approval: view.approved_content(plan).is_some_and(|it| *it != known.spec.content),
        previous_version: findings.locked.as_ref().and_then(|_| view.previous_version(plan)),
        deferred,
        counts: view.counts(plan),
        complete,
        stopped: findings.stopped || only_failures_left || invalid || !deadlock.is_empty(),
        began: view.rollout(plan).map(|rollout| rollout.began),
        released: view.rollout(plan).map_or(0, |rollout| rollout.released),
        last_release: active.and_then(|active| active.last_release),
        ended: active.and_then(|active| active.ended),
        schedule,
        applying,
        locked: findings.locked,
        not_needed: view.not_needed(plan),
        unrolled: known
            .column
            .as_ref()
            .map_or(0, |column| column.unrolled.len() as u32)
            .min(view.counts(plan)[Standing::Done]),
        slots,
        waits: findings.waits.into_vec(),
        deadlock: deadlock.iter().map(|&party| view.plan(party).name.clone()).collect(),
        remarks: findings.remarks,
        parts: findings.parts,
    })
}

fn slot_report(view: &View, id: SlotId) -> SlotReport {
    let slot = view.slot(id);
    let failed_after = view.after_job(id).filter(|_| slot.failure().is_some_and(|it| it.stage == FailureStage::After));
    SlotReport {
        node: slot.node().clone(),
        phase: view.phase_of(id),
        step: view.step_of(id),
        since: slot.since(),
        admitted: slot.attempt().admitted,
        version: slot.target().version.clone(),
        attempt: slot.attempt().number,
        job: failed_after.or(view.job_of(id)).map(|job| job.name.clone()),
        failure: slot.failure().cloned(),
    }
}

/// Rancher and the k3s agent image read an empty list as "finished", so a Plan between nodes names its next.
fn applying(view: &View, findings: &Findings, plan: PlanId) -> Vec<Text> {
    let known = view.plan(plan);
    let holders = known.slots.iter().filter(|&&slot| !view.is_closed(slot));
    let mut hostnames: Vec<Text> =
        holders.filter_map(|&slot| Some(view.node_facts_of(slot)?.hostname().clone())).collect();
    let dormant = findings.waits.enforced().any(|wait| wait.reason.dormant);
    let goes_on = !dormant && (known.problem.is_none() || view.rollout(plan).is_some());
    if hostnames.is_empty() && goes_on && view.counts(plan)[Standing::Pending] > 0 {
        let standings = view.standings(plan);
        let next = view.facts.nodes.ids().find(|node| standings[node.index()] == Standing::Pending);
        hostnames.extend(next.map(|node| view.facts.nodes[node].hostname().clone()));
    }
    hostnames.sort();
    hostnames.dedup();
    hostnames
}
