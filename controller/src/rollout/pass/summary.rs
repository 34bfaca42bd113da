//! Sums up each Plan at the end of a pass.

use super::Pass;
use crate::facts::Text;
use crate::rollout::{
    Action, Cause, Hook, Phase, PlanId, PlanReport, PolicyState, Problem, Reason, SlotId, SlotReport, Standing, Wait,
    Which, Word, deadlock,
};

impl Pass<'_> {
    pub(super) fn summarise(&mut self) {
        let deletes = |action: &Action| matches!(action, Action::DeleteJob(_) | Action::DeleteJobPod(_));
        self.outcome.withdraws =
            self.outcome.actions.iter().any(deletes) || self.view.slot_ids().any(|slot| self.is_being_taken_back(slot));
        self.view.plan_ids().for_each(|plan| self.note_standing_waits(plan));
        let awaits: Vec<Vec<PlanId>> = self.view.plan_ids().map(|plan| self.awaited_plans(plan)).collect();
        for plan in self.view.plan_ids() {
            let parties = if self.nodes_await_each_other(plan) { vec![plan] } else { deadlock::cycle(&awaits, plan) };
            let report = self.report(plan, &parties);
            self.outcome.reports.extend(report);
        }
    }

    /// What holds a Plan whether or not it came to asking.
    fn note_standing_waits(&mut self, plan: PlanId) {
        if let Some(problem) = &self.view.plan(plan).problem {
            self.wait(plan, None, Cause::Plan, Reason::new(problem.to_string()));
        }
        for policy in self.view.plan(plan).policies.clone() {
            if let PolicyState::Broken(fault) = &self.view.policies[policy].state {
                self.wake_at(fault.retry);
                self.unusable(policy).into_iter().for_each(|opinion| self.note_wait(plan, None, &opinion));
            }
        }
    }

    /// The Plans that must move before this one can. None while any of its own slots is moving.
    fn awaited_plans(&self, plan: PlanId) -> Vec<PlanId> {
        let for_good = |wait: &&Wait| wait.reason.until.is_none() && !wait.reason.plans.is_empty();
        let waits: Vec<&Wait> = self.findings[plan.index()].waits.enforced().filter(for_good).collect();
        let is_still = |slot: SlotId| {
            let slot = self.view.slot(slot);
            slot.phase == Phase::Failed || waits.iter().any(|wait| wait.nodes.contains(&slot.node))
        };
        if waits.is_empty()
            || !self.view.plan(plan).slots.iter().all(|&slot| self.view.is_closed(slot) || is_still(slot))
        {
            return Vec::new();
        }
        // A deferred edit keeps only a Plan that has nothing else to do.
        let busy = self.view.has_nodes_left(plan) || self.view.rollout(plan).is_some();
        let holding =
            waits.iter().filter(|wait| !busy || !matches!(wait.word, Word::Policy { hook: Hook::Supersede, .. }));
        holding.flat_map(|wait| &wait.reason.plans).filter_map(|name| self.view.find_plan(name)).collect()
    }

    /// Whether every node is held for the sake of one that is only waiting to start, as when two policies each want
    /// other nodes first.
    fn nodes_await_each_other(&self, plan: PlanId) -> bool {
        let only_waits = |name: &Text| {
            self.facts.nodes.id(name).is_some_and(|id| {
                let (node, idle) = (&self.facts.nodes[id], self.view.all_slots_on(id).next().is_none());
                idle && node.is_ready() && !node.unschedulable && self.view.standing(plan, id) == Standing::Pending
            })
        };
        let for_its_turn = |wait: &Wait| {
            let Reason { until, plans, nodes, person, facts, .. } = &*wait.reason;
            let nothing_else = until.is_none() && person.is_none() && plans.is_empty() && facts.is_empty();
            let held = matches!(wait.word, Word::Policy { hook: Hook::Admit, .. }) && !wait.nodes.is_empty();
            held && nothing_else && !nodes.is_empty() && nodes.iter().all(only_waits)
        };
        let mut waits = self.findings[plan.index()].waits.enforced().peekable();
        let idle = self.view.plan(plan).slots.iter().all(|&slot| self.view.is_closed(slot));
        idle && waits.peek().is_some() && waits.all(for_its_turn)
    }

    fn report(&mut self, plan: PlanId, deadlock: &[PlanId]) -> Option<PlanReport> {
        let applying = self.applying(plan);
        let findings = std::mem::take(&mut self.findings[plan.index()]);
        let (view, course) = (self.view.plan(plan), self.view.course(plan));
        let facts = view.facts.as_ref()?;
        let deferred = self.view.has_candidate(plan);
        let at_a_standstill = findings.waits.enforced().any(|wait| wait.word == Word::Core(Cause::Standstill));
        let complete = self.view.is_complete(plan, Which::Latest) && !deferred && !at_a_standstill;
        let only_failures_left =
            !findings.staying.is_empty() && self.view.slots_of(plan).all(|slot| findings.staying.contains(&slot));
        let invalid = matches!(view.problem, Some(Problem::Invalid(_) | Problem::NoVersion | Problem::Interrupted(_)));
        let mut slots: Vec<SlotReport> = self.view.slots_of(plan).map(|slot| self.slot_report(slot)).collect();
        slots.sort_by(|a, b| a.node.cmp(&b.node));
        Some(PlanReport {
            name: facts.name.clone(),
            uid: facts.uid.clone(),
            generation: facts.generation,
            problem: view.problem.clone(),
            from_channel: facts.spec.version.is_empty() && !facts.spec.channel.is_empty(),
            channel_error: findings.channel_error,
            latest: self.view.record(plan).map(|record| record.latest.clone()),
            current: course.map(|course| course.target.clone()),
            content: view.spec.content.clone(),
            edited_since_approval: self.view.approved_content(plan).is_some_and(|it| *it != view.spec.content),
            previous_version: findings.locked.as_ref().and_then(|_| self.view.previous_version(plan)),
            deferred,
            counts: self.view.counts(plan),
            complete,
            stopped: findings.stopped || only_failures_left || invalid || !deadlock.is_empty(),
            began: self.view.rollout(plan).map(|rollout| rollout.began),
            released: self.view.rollout(plan).map_or(0, |rollout| rollout.released),
            last_release: course.and_then(|course| course.last_release),
            ended: course.and_then(|course| course.ended),
            applying,
            locked: findings.locked,
            unrolled: view.column.as_ref().map_or(0, |column| column.unrolled.len() as u32),
            slots,
            waits: findings.waits.into_vec(),
            deadlock: deadlock.iter().map(|&party| self.view.plan(party).name.clone()).collect(),
            remarks: findings.remarks,
            parts: findings.parts,
        })
    }

    fn slot_report(&self, id: SlotId) -> SlotReport {
        let slot = self.view.slot(id);
        SlotReport {
            node: slot.node.clone(),
            phase: self.view.phase_of(id),
            since: slot.since,
            admitted: slot.admitted,
            version: slot.target.version.clone(),
            attempt: slot.tries,
            job: self.job_of(id).map(|job| job.name.clone()),
            failure: slot.failed().cloned(),
        }
    }

    /// Rancher and the k3s agent image read an empty list as "finished", so a Plan between nodes names its next.
    fn applying(&self, plan: PlanId) -> Vec<Text> {
        let view = self.view.plan(plan);
        let holders = view.slots.iter().filter(|&&slot| !self.view.is_closed(slot));
        let mut hostnames: Vec<Text> =
            holders.filter_map(|&slot| Some(self.node_of(slot)?.hostname().clone())).collect();
        let dormant = self.findings[plan.index()].waits.enforced().any(|wait| wait.reason.dormant);
        let goes_on = !dormant && (view.problem.is_none() || self.view.rollout(plan).is_some());
        if hostnames.is_empty() && goes_on && self.view.counts(plan)[Standing::Pending] > 0 {
            let standings = self.view.standings(plan);
            let next = self.facts.nodes.ids().find(|node| standings[node.index()] == Standing::Pending);
            hostnames.extend(next.map(|node| self.facts.nodes[node].hostname().clone()));
        }
        hostnames.sort();
        hostnames.dedup();
        hostnames
    }
}
