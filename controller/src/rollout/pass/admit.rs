//! Grants slots, one at a time, each with the consent of every policy that selects the Plan.

use super::Pass;
use super::ask::Asking;
use crate::facts::{FailureStage, NodeId, Subject, Text, short_digest};
use crate::plan::names;
use crate::rollout::{Cause, ChangeKind, MAX_SLOTS, Phase, PlanId, Question, Reason, Slot, SlotId, Standing, room};

impl Pass<'_> {
    pub(super) fn admit(&mut self) {
        self.admit_in_focus();
        let retries = std::mem::take(&mut self.retries);
        let (mut plans, mut fresh) = (Vec::new(), Vec::new());
        for plan in self.view.plan_ids() {
            if retries.iter().any(|&slot| self.view.plan_of(slot) == plan) {
                plans.extend(self.can_start(plan).then_some(plan));
            } else if self.wants_slots(plan) && self.can_start(plan) {
                fresh.push(plan);
            }
        }
        // Most Plans that wait are held again in every pass. One call finds them.
        let answers = self.poll_plans(&fresh, |plans| Question::AdmitPlans(plans));
        for (plan, opinions) in fresh.into_iter().zip(answers) {
            self.note_waits(plan, None, &opinions);
            plans.extend(opinions.all_pass().then_some(plan));
        }
        plans.sort_unstable();

        for plan in self.rank_plans(plans) {
            for &slot in &retries {
                if self.view.plan_of(slot) == plan {
                    self.admit_again(slot, &retries);
                }
            }
            self.admit_nodes(plan);
        }
        for slot in retries {
            if self.view.slot(slot).phase == Phase::Withdrawing {
                self.hand_back(slot);
            }
        }
    }

    /// Has every policy heard, though an earlier one, or the core, holds the Plan.
    fn admit_in_focus(&mut self) {
        let Some((focus, plan)) = self.focus.and_then(|focus| Some((focus, self.view.find_plan(focus.plan)?))) else {
            return;
        };
        let node = focus.node.and_then(|name| self.facts.nodes.id(name));
        self.outcome.standing = node.map(|node| self.view.standing(plan, node));
        let is_pending = match self.outcome.standing {
            Some(standing) => standing == Standing::Pending,
            None => self.view.counts(plan)[Standing::Pending] > 0,
        };
        if self.view.plan(plan).problem.is_some() || !is_pending {
            return;
        }
        self.poll_plans(&[plan], |plans| Question::AdmitPlans(plans));
        let Some(node) = node else { return };
        self.poll_nodes(plan, &[node], Asking::Everyone);
        if let Some(reason) = self.in_the_way(plan, node) {
            self.wait(plan, Some(&self.facts.nodes[node].name), Cause::Node, reason);
        }
    }

    fn wants_slots(&self, plan: PlanId) -> bool {
        self.view.counts(plan)[Standing::Pending] > 0 && !self.findings[plan.index()].stopped
    }

    fn can_start(&self, plan: PlanId) -> bool {
        let view = self.view.plan(plan);
        view.facts.is_some() && view.problem.is_none()
    }

    fn plan_is_admitted(&mut self, plan: PlanId) -> bool {
        let opinions = self.poll_plans(&[plan], |plans| Question::AdmitPlans(plans)).pop().unwrap_or_default();
        self.note_waits(plan, None, &opinions);
        opinions.all_pass() && self.is_steady(plan)
    }

    /// A Plan pauses after a slot was given back, and while it cannot record the nodes that it has done.
    fn is_steady(&mut self, plan: PlanId) -> bool {
        let slots = &self.view.plan(plan).slots;
        let unrecorded = slots.iter().any(|&id| {
            let slot = self.view.slot(id);
            let refused = || self.facts.refusals.contains_key(&Subject::Node(slot.node.clone()));
            slot.phase == Phase::Released && !self.view.is_closed(id) && refused()
        });
        let rests_until = slots.iter().filter_map(|&slot| self.view.slot(slot).rests_until).max();
        if rests_until.is_some_and(|until| until > self.now) {
            self.wait(
                plan,
                None,
                Cause::Job,
                Reason::new("a slot has just been given back, or has lost its node").until(rests_until),
            );
            return false;
        }
        let outliving = self.view.outliving_slots().find(|(slot, _)| self.view.plan_of(*slot) == plan);
        if let Some((_, node)) = outliving {
            let node = &self.facts.nodes[node].name;
            self.wait(plan, None, Cause::Job, Reason::new(format!("the Job of an earlier {node} has yet to end")));
            return false;
        }
        // A failed node is drained already, and its cordon may be what keeps those workloads from recovering.
        let is_retry = self.view.hidden.is_some_and(|slot| self.view.slot(slot).failure.is_some());
        !unrecorded && (is_retry || !self.awaits_workloads(plan))
    }

    fn admit_nodes(&mut self, plan: PlanId) {
        if !self.wants_slots(plan) || !self.plan_is_admitted(plan) {
            return;
        }
        let standings = self.view.standings(plan);
        let pending = self.facts.nodes.ids().filter(|node| standings[node.index()] == Standing::Pending).collect();
        let ranked = self.rank_nodes(plan, pending);
        let mut rest = &ranked[..];
        while let Some(at) = self.first_admitted(plan, rest) {
            if !self.grant(plan, rest[at]) {
                return;
            }
            rest = &rest[at + 1..];
            if rest.is_empty() || !self.plan_is_admitted(plan) {
                return;
            }
        }
    }

    /// Asks about one node, then about ever more at once: the first usually passes, and sometimes none does.
    fn first_admitted(&mut self, plan: PlanId, nodes: &[NodeId]) -> Option<usize> {
        let (mut from, mut size) = (0, 1);
        while from < nodes.len() {
            let end = nodes.len().min(from + size);
            let obstacles: Vec<_> = nodes[from..end].iter().map(|&node| self.in_the_way(plan, node)).collect();
            let free = nodes[from..end].iter().zip(&obstacles).filter(|(_, obstacle)| obstacle.is_none());
            let asked: Vec<NodeId> = free.map(|(node, _)| *node).collect();
            let mut answers = self.poll_nodes(plan, &asked, Asking::UntilHeld).into_iter();
            for (at, obstacle) in (from..end).zip(obstacles) {
                let name = &self.facts.nodes[nodes[at]].name;
                if let Some(reason) = obstacle {
                    self.wait(plan, Some(name), Cause::Node, reason);
                    continue;
                }
                let opinions = answers.next()?;
                self.note_waits(plan, Some(name), &opinions);
                if opinions.all_pass() {
                    return Some(at);
                }
            }
            (from, size) = (end, size * 4);
        }
        None
    }

    fn in_the_way(&self, plan: PlanId, node: NodeId) -> Option<Reason> {
        let (facts, name) = (&self.facts.nodes[node], &*self.view.plan(plan).name);
        if facts.annotations.list(names::SKIP).any(|named| named == name) {
            return Some(Reason::new("it is about to be skipped"));
        }
        if self.view.holder(plan, &facts.name).is_some_and(|slot| Some(slot) != self.view.hidden) {
            return Some(Reason::new("its last Job has yet to be cleared away"));
        }
        self.obstacle(plan, node)
    }

    fn grant(&mut self, plan: PlanId, node: NodeId) -> bool {
        let (name, node) = (self.view.plan(plan).name.clone(), &self.facts.nodes[node]);
        let unique = format!("{} {}", self.view.ledger.granted, self.now);
        let slot = Slot {
            id: short_digest([&*name, &*node.uid, &unique]),
            plan: name,
            node: node.name.clone(),
            node_uid: node.uid.clone(),
            ..Slot::default()
        };
        let slot = self.next_attempt(plan, slot, &node.boot_id);
        let holding = self.view.ledger.slots.iter().filter(|slot| slot.phase != Phase::Released).count();
        if holding >= MAX_SLOTS || !room::fits(&self.view.ledger, room::of_slot(&slot)) {
            self.wait_for_room(plan, holding);
            return false;
        }
        self.begin(plan);
        let view = self.view_mut();
        view.ledger.granted += 1;
        let id = view.add_slot(plan, slot);
        self.tell(id, ChangeKind::Admitted, None);
        self.approach(id);
        true
    }

    /// A retry, or a slot that has withdrawn for an edit, is asked about as though it had no slot.
    fn admit_again(&mut self, id: SlotId, retries: &[SlotId]) {
        let (plan, Some(node)) = (self.view.plan_of(id), self.view.node_of(id)) else { return };
        let known = self.view.slot(id).clone();
        if known.phase == Phase::Withdrawing && self.findings[plan.index()].stopped {
            return;
        }
        let outdated = self.is_outdated(id);
        // Failed nodes can be more than a limit that has been lowered since, and must not each wait for the others.
        let is_queued = |&other: &SlotId| {
            let is_rival = self.view.plan_of(other) == plan || self.view.node_of(other) == Some(node);
            known.failure.is_some() && is_rival && self.view.slot(other).phase == Phase::Failed
        };
        self.view_mut().queued = retries.iter().copied().filter(is_queued).collect();
        self.view_mut().hidden = Some(id);
        let admitted = self.plan_is_admitted(plan) && self.first_admitted(plan, &[node]).is_some();
        self.view_mut().hidden = None;
        self.view_mut().queued.clear();
        if !admitted {
            return;
        }

        let mut failure = known.failure.clone();
        // Should this attempt be given up, settling again must not pass for having run it.
        for failure in failure.iter_mut().filter(|failure| failure.stage == FailureStage::Release) {
            failure.stage = FailureStage::Upgrade;
        }
        let kept = Slot {
            id: known.id.clone(),
            plan: known.plan.clone(),
            node: known.node.clone(),
            node_uid: known.node_uid.clone(),
            attempt: known.attempt,
            tries: if outdated { 0 } else { known.tries },
            cordon: known.cordon && self.view.plan(plan).spec.cordons(),
            inherited: known.inherited && self.view.open_mark(id).is_none(),
            marked: known.marked,
            repairs: self.view.standing_by_label(plan, node) == Standing::Done,
            failure,
            ..Slot::default()
        };
        let slot = self.next_attempt(plan, kept, &self.facts.nodes[node].boot_id);
        let growth = room::of_slot(&slot).saturating_sub(room::of_slot(&known));
        if growth > 0 && !room::fits(&self.view.ledger, growth) {
            return self.wait_for_room(plan, self.view.ledger.slots.len());
        }
        self.begin(plan);
        *self.slot_mut(id) = slot;
        self.tell(id, ChangeKind::Retried, None);
        self.approach(id);
    }

    fn next_attempt(&self, plan: PlanId, slot: Slot, boot_id: &Text) -> Slot {
        let spec = &self.view.plan(plan).spec;
        Slot {
            target: self.view.course(plan).map(|course| course.target.running(&spec.content)).unwrap_or_default(),
            recipe: spec.recipe.clone(),
            since: self.now,
            admitted: self.now,
            attempt: slot.attempt.saturating_add(1),
            tries: slot.tries.saturating_add(1),
            boot_id: boot_id.clone(),
            ..slot
        }
    }

    fn wait_for_room(&mut self, plan: PlanId, slots: usize) {
        let reason = Reason::new(format!("the ledger is full at {slots} slots, and takes more as they end"));
        self.wait(plan, None, Cause::Ledger, reason);
    }
}
