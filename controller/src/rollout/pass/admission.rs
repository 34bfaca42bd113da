//! Grants slots, one at a time, each with the consent of every policy that selects the Plan.

use super::lifecycle::Lifecycle;
use super::panel::Until;
use super::{LedgerEditor, Output, need, recovery, wanted};
use crate::facts::{Failure, FailureStage, NodeId, Subject, short_digest};
use crate::plan::names;
use crate::rollout::{
    Attempt, Cause, ChangeKind, Focus, MAX_SLOTS, Phase, PlanId, Question, Reason, Slot, SlotEvent, SlotId, SlotKey,
    Standing, Unknown, View, WhatIf, capacity,
};

pub(super) struct Admission<'p, 'a> {
    /// A slot takes its first steps at once, so that the next question sees them.
    pub lifecycle: Lifecycle<'p, 'a>,
}

impl<'a> Admission<'_, 'a> {
    pub fn grant_slots(&mut self) {
        let retries = std::mem::take(&mut self.lifecycle.retries);
        let (mut plans, mut fresh) = (Vec::new(), Vec::new());
        for plan in self.ledger().plan_ids().filter(|&plan| can_start(self.ledger(), plan)) {
            if retries.iter().any(|&slot| self.ledger().plan_of(slot) == plan) {
                plans.push(plan);
            } else if self.wants_slots(plan) {
                fresh.push(plan);
            }
        }
        // Most Plans that wait are held again in every pass. One call finds them.
        let answers = self.lifecycle.asking(WhatIf::Nothing).about_plans(&fresh, |plans| Question::AdmitPlans(plans));
        for (plan, opinions) in fresh.into_iter().zip(answers) {
            self.out().note_opinions(plan, None, &opinions);
            plans.extend(opinions.all_pass().then_some(plan));
        }
        plans.sort_unstable();
        if self.wait_for_budgets(&plans) {
            plans.clear();
        }

        for plan in self.lifecycle.asking(WhatIf::Nothing).rank_plans(plans) {
            for &slot in &retries {
                if self.ledger().plan_of(slot) == plan {
                    self.admit_again(slot, &retries);
                }
            }
            self.admit_nodes(plan);
        }
        for slot in retries {
            if self.ledger().slot(slot).phase() == Phase::Withdrawing {
                self.lifecycle.finish_giving_back(slot);
            }
        }
    }

    /// Asks every policy about the Plan and the node in focus, though another holds them. Gives that node's standing.
    pub fn hear_everyone(&mut self, focus: Focus<'_>) -> Option<Standing> {
        let (view, facts) = (self.ledger(), self.ledger().facts);
        let plan = view.find_plan(focus.plan)?;
        let node = focus.node.and_then(|name| facts.nodes.id(name));
        let standing = node.map(|node| view.standing(plan, node));
        let is_pending =
            standing.map_or_else(|| view.counts(plan)[Standing::Pending] > 0, |it| it == Standing::Pending);
        if view.plan(plan).problem.is_some() || !is_pending {
            return standing;
        }
        self.lifecycle.asking(WhatIf::Nothing).about_admitting_plan(plan);
        if let Some(node) = node {
            if need::can_be_judged(self.ledger(), plan, node) {
                self.lifecycle.asking(WhatIf::Nothing).about_need(plan, &[node]);
            }
            self.lifecycle.asking(WhatIf::Nothing).about_admitting_nodes(plan, &[node], Until::AllHaveAnswered);
            if let Some(reason) = obstacle(self.ledger(), plan, node, &WhatIf::Nothing) {
                self.out().wait(plan, Some(&facts.nodes[node].name), Cause::Node, reason);
            }
        }
        let is_in_line = |&other: &PlanId| can_start(self.ledger(), other) && self.wants_slots(other);
        let (plans, nodes) = (Vec::from_iter(self.ledger().plan_ids().filter(is_in_line)), self.pending(plan));
        self.lifecycle.asking(WhatIf::Nothing).hear_order(&plans, plan, &nodes);
        standing
    }

    fn pending(&self, plan: PlanId) -> Vec<NodeId> {
        let standings = self.ledger().standings(plan);
        self.ledger().facts.nodes.ids().filter(|node| standings[node.index()] == Standing::Pending).collect()
    }

    fn ledger(&self) -> &LedgerEditor<'a> {
        self.lifecycle.ledger
    }

    fn out(&mut self) -> &mut Output<'a> {
        self.lifecycle.out
    }

    /// Policies cannot order nodes by budgets that have yet to be read. All Plans wait, so that none loses its turn.
    fn wait_for_budgets(&mut self, plans: &[PlanId]) -> bool {
        let view = self.ledger();
        let is_asked = plans.iter().any(|&plan| view.wants_budgets(plan));
        let goes_on = view.plan_ids().any(|plan| view.rollout(plan).is_some() && view.wants_budgets(plan));
        // A slot that asks again has to be answered in this pass.
        let asks_again = view.slot_ids().any(|slot| view.slot(slot).phase() == Phase::Withdrawing);
        let waits = is_asked && view.facts.budgets_are_unread && !asks_again;
        self.out().needs.budgets = is_asked || goes_on;
        for &plan in plans.iter().filter(|_| waits) {
            self.out().wait(
                plan,
                None,
                Cause::Drain,
                Unknown::Pending("waiting to read disruption budgets".into()).reason(),
            );
        }
        waits
    }

    fn wants_slots(&self, plan: PlanId) -> bool {
        self.ledger().counts(plan)[Standing::Pending] > 0 && !self.lifecycle.out.findings(plan).stopped
    }

    fn admit_plan(&mut self, plan: PlanId, what_if: &WhatIf) -> bool {
        let opinions = self.lifecycle.asking(what_if.clone()).about_admitting_plan(plan);
        self.out().note_opinions(plan, None, &opinions);
        opinions.all_pass() && !wait_for_last_slots(self.lifecycle.ledger, self.lifecycle.out, plan, what_if)
    }

    fn admit_nodes(&mut self, plan: PlanId) {
        if !self.wants_slots(plan) || !self.admit_plan(plan, &WhatIf::Nothing) {
            return;
        }
        let pending = self.pending(plan);
        let pending = need::leave_out_unneeded(&mut self.lifecycle, plan, pending);
        let ranked = self.lifecycle.asking(WhatIf::Nothing).rank_nodes(plan, pending);
        let mut rest = &ranked[..];
        while let Some(at) = self.first_admitted(plan, rest, &WhatIf::Nothing) {
            if !self.grant(plan, rest[at]) {
                return;
            }
            rest = &rest[at + 1..];
            if rest.is_empty() || !self.admit_plan(plan, &WhatIf::Nothing) {
                return;
            }
        }
    }

    /// Asks about one node, then about ever more at once: the first usually passes, and sometimes none does.
    fn first_admitted(&mut self, plan: PlanId, nodes: &[NodeId], what_if: &WhatIf) -> Option<usize> {
        let facts = self.ledger().facts;
        let (mut from, mut size) = (0, 1);
        while from < nodes.len() {
            let end = nodes.len().min(from + size);
            let obstacles: Vec<_> =
                nodes[from..end].iter().map(|&node| obstacle(self.ledger(), plan, node, what_if)).collect();
            let free = nodes[from..end].iter().zip(&obstacles).filter(|(_, obstacle)| obstacle.is_none());
            let asked: Vec<NodeId> = free.map(|(node, _)| *node).collect();
            let mut answers =
                self.lifecycle.asking(what_if.clone()).about_admitting_nodes(plan, &asked, Until::OneHolds).into_iter();
            for (at, obstacle) in (from..end).zip(obstacles) {
                let name = &facts.nodes[nodes[at]].name;
                if let Some(reason) = obstacle {
                    self.out().wait(plan, Some(name), Cause::Node, reason);
                    continue;
                }
                let opinions = answers.next()?;
                self.out().note_opinions(plan, Some(name), &opinions);
                if opinions.all_pass() {
                    return Some(at);
                }
            }
            (from, size) = (end, size * 4);
        }
        None
    }

    /// Gives whether the ledger had room.
    fn grant(&mut self, plan: PlanId, id: NodeId) -> bool {
        let (slot, ledger) = (new_slot(self.ledger(), plan, id), self.ledger().stored());
        let open_slots = ledger.slots.iter().filter(|slot| slot.phase() != Phase::Released).count();
        if open_slots >= MAX_SLOTS || !capacity::fits(ledger, capacity::of_slot(&slot)) {
            self.wait_for_room(plan, open_slots);
            return false;
        }
        let slot = self.lifecycle.ledger.grant(plan, slot);
        self.lifecycle.approach(slot);
        true
    }

    /// A retry, or a slot that has withdrawn for an edit, is asked about as though it had no slot.
    fn admit_again(&mut self, id: SlotId, retries: &[SlotId]) {
        let view = self.ledger();
        let (plan, Some(node), slot) = (view.plan_of(id), view.node_of(id), view.slot(id)) else { return };
        if slot.phase() == Phase::Withdrawing && self.lifecycle.out.findings(plan).stopped {
            return;
        }
        let is_queued = |&other: &SlotId| {
            let shares_a_limit = view.plan_of(other) == plan || view.node_of(other) == Some(node);
            // A failure of the new version is news to a slot that has yet to try it.
            let is_news =
                view.plan_of(other) == plan && wanted::is_outdated(view, id) && !wanted::is_outdated(view, other);
            slot.last_failure().is_some() && shares_a_limit && !is_news && view.slot(other).phase() == Phase::Failed
        };
        let what_if = WhatIf::Readmitting { slot: id, queued: retries.iter().copied().filter(is_queued).collect() };
        if !self.admit_plan(plan, &what_if) || self.first_admitted(plan, &[node], &what_if).is_none() {
            return;
        }

        let (view, slot) = (self.ledger(), self.ledger().slot(id));
        let attempt = next_attempt(view, id, node);
        let growth = capacity::of_attempt(&attempt)
            .saturating_sub(capacity::of_attempt(slot.attempt()) + capacity::of_notes(slot.notes()));
        if growth > 0 && !capacity::fits(view.stored(), growth) {
            return self.wait_for_room(plan, view.stored().slots.len());
        }
        let claim = if view.plan(plan).spec.cordons() { slot.claim() } else { slot.claim().without_cordon() };
        let claim = if view.open_mark(id).is_some() { claim.no_longer_adopted() } else { claim };
        let ledger = &mut *self.lifecycle.ledger;
        ledger.begin_rollout(plan);
        ledger.apply(id, SlotEvent::Readmitted { attempt: Box::new(attempt), claim });
        ledger.count_start(id);
        ledger.report(id, ChangeKind::Retried, None);
        self.lifecycle.approach(id);
    }

    fn wait_for_room(&mut self, plan: PlanId, slots: usize) {
        let reason = Reason::new(format!("the ledger is full at {slots} slots, and takes more as they end"));
        self.out().wait(plan, None, Cause::Ledger, reason);
    }
}

fn can_start(view: &View, plan: PlanId) -> bool {
    view.plan(plan).facts.is_some() && view.plan(plan).problem.is_none()
}

/// A Plan starts nothing while a slot that has ended still has effects, or its end cannot be recorded. Gives whether it
/// has to wait.
fn wait_for_last_slots(view: &View, out: &mut Output<'_>, plan: PlanId, what_if: &WhatIf) -> bool {
    let slots = &view.plan(plan).slots;
    let rests_until = slots.iter().filter_map(|&slot| view.slot(slot).rests_until()).max();
    if rests_until.is_some_and(|until| until > view.now) {
        out.wait(
            plan,
            None,
            Cause::Job,
            Reason::new("a slot has just been given back, or has lost its node").until(rests_until),
        );
        return true;
    }
    // A slot that has lost its node counts toward no limit, and says itself what it waits for.
    if slots.iter().any(|&slot| view.node_of(slot).is_none() && view.slot(slot).after().is_some()) {
        return true;
    }
    if let Some((_, node)) = view.outliving_slots().find(|(slot, _)| view.plan_of(*slot) == plan) {
        let node = &view.node(node).name;
        out.wait(plan, None, Cause::Job, Reason::new(format!("the Job of an earlier {node} has yet to end")));
        return true;
    }
    let is_unrecorded = |&id: &SlotId| {
        let is_refused = || view.facts.refusals.contains_key(&Subject::Node(view.slot(id).node().clone()));
        view.slot(id).phase() == Phase::Released && !view.is_closed(id) && is_refused()
    };
    // A failed node is drained already, and its cordon may be what keeps those workloads from recovering.
    let is_retry = matches!(what_if, WhatIf::Readmitting { slot, .. } if view.slot(*slot).last_failure().is_some());
    slots.iter().any(is_unrecorded) || (!is_retry && recovery::wait_for_workloads(view, out, plan))
}

/// Why no policy need be asked about the node.
fn obstacle(view: &View, plan: PlanId, id: NodeId, what_if: &WhatIf) -> Option<Reason> {
    let (node, name) = (view.node(id), &*view.plan(plan).name);
    if node.annotations.lists(names::SKIP, name) {
        return Some(Reason::new("it is about to be skipped"));
    }
    let is_readmitted = |holder| matches!(what_if, WhatIf::Readmitting { slot, .. } if *slot == holder);
    if view.holder(plan, &node.name).is_some_and(|holder| !is_readmitted(holder)) {
        return Some(Reason::new("its last Job has yet to be cleared away"));
    }
    view.obstacle(plan, id)
}

pub(super) fn new_slot(view: &View, plan: PlanId, id: NodeId) -> Slot {
    let (name, node) = (view.plan(plan).name.clone(), view.node(id));
    let unique = format!("{} {}", view.ledger.granted, view.now);
    let key = SlotKey {
        id: short_digest([&*name, &*node.uid, &unique]),
        plan: name,
        node: node.name.clone(),
        node_uid: node.uid.clone(),
    };
    Slot::admitted(key, first_attempt(view, plan, id))
}

fn first_attempt(view: &View, plan: PlanId, node: NodeId) -> Attempt {
    let spec = &view.plan(plan).spec;
    Attempt {
        serial: 1,
        number: 1,
        target: view.active_target(plan).map(|active| active.target.running(&spec.content)).unwrap_or_default(),
        job_digest: spec.job_digest.clone(),
        reboots: spec.upgrade.is_some() && spec.reboot.is_some(),
        admitted: view.now,
        boot_id: view.node(node).boot_id.clone(),
        ..Attempt::default()
    }
}

fn next_attempt(view: &View, id: SlotId, node: NodeId) -> Attempt {
    let (plan, slot) = (view.plan_of(id), view.slot(id));
    // Should this attempt be given up, a later retry has to run `upgrade` again, and not only its checks.
    let as_of_upgrade = |failure: &Failure| match failure.stage {
        FailureStage::Reboot | FailureStage::After | FailureStage::Release => {
            Failure { stage: FailureStage::Upgrade, ..failure.clone() }
        }
        _ => failure.clone(),
    };
    Attempt {
        serial: slot.attempt().serial.saturating_add(1),
        number: if wanted::is_outdated(view, id) { 1 } else { slot.attempt().number.saturating_add(1) },
        repairs: view.standing_by_label(plan, node) == Standing::Done,
        earlier_failure: slot.last_failure().map(as_of_upgrade),
        // A Job's failure can be heard of before its pod's.
        lacks_shell: !wanted::is_outdated(view, id)
            && view.job_of(id).is_some_and(|job| view.facts.jobs.lacks_shell(job)),
        ..first_attempt(view, plan, node)
    }
}
