//! A slot's drain, and its timeout.

use super::{Lifecycle, Permission};
use crate::drain;
use crate::facts::{FailureStage, Subject, Timestamp};
use crate::plan::DrainSpec;
use crate::rollout::pass::after;
use crate::rollout::{Action, Cause, Eviction, Reason, SlotEvent, SlotId, SlotStep, State, Unknown, WhatIf};

impl Lifecycle<'_, '_> {
    /// Gives whether the node is empty of all that has to leave.
    pub(super) fn drain(&mut self, id: SlotId, spec: &DrainSpec) -> bool {
        let (facts, node) = (self.ledger.facts, self.ledger.slot(id).node().clone());
        self.out.needs.pods.insert(node.clone());
        if !self.node_shows_claim(id) {
            return false;
        }
        if self.ask_permission(id, SlotStep::Evict, WhatIf::Nothing) != Permission::Given {
            self.stop_drain_clock(id);
            return false;
        }
        let pods = match Unknown::unless_known(facts.pods.get(&node), || "its pods".to_owned()) {
            Ok(pods) => pods,
            // This follows every relist, and must not touch the ledger: each write would make a second controller relist.
            Err(unknown @ Unknown::Pending(_)) => {
                self.wait(id, Cause::Drain, unknown.reason());
                return false;
            }
            Err(unknown) => {
                self.wait_or_time_out(id, spec, unknown.reason());
                return false;
            }
        };
        let found = drain::assess(spec, pods, self.ledger.slot(id).since(), self.ledger.now);
        self.out.wake_at(found.recheck);
        let mut holding = found.blocked.first().map(|blocked| Reason::new(blocked.to_string()));
        if !self.has_timed_out(id, spec) {
            for pod in &found.evict {
                let refused = self.out.request(Action::Evict(Eviction {
                    namespace: pod.namespace.clone(),
                    name: pod.name.clone(),
                    uid: pod.uid.clone(),
                    grace_seconds: spec.grace_period.and_then(|seconds| seconds.try_into().ok()),
                    delete: spec.disable_eviction,
                }));
                holding = holding.or(refused);
            }
        }
        let awaited = found.evict.iter().chain(&found.leaving).next().map(|pod| {
            let refusal = facts.refusals.get(&Subject::Pod(pod.uid.clone()));
            let why = refusal.map(|refusal| format!(": {}", refusal.cause)).unwrap_or_default();
            Reason::new(format!("pod {}/{} has yet to leave{why}", pod.namespace, pod.name))
        });
        let Some(reason) = holding.or(awaited) else { return true };
        self.wait_or_time_out(id, spec, reason);
        false
    }

    /// Time that a policy, or a fault in the Plan, keeps a drain waiting does not count toward its timeout.
    pub(super) fn stop_drain_clock(&mut self, id: SlotId) {
        if self.drain_began(id).is_some() {
            self.ledger.apply(id, SlotEvent::EvictionsHeld);
        }
    }

    fn wait_or_time_out(&mut self, id: SlotId, spec: &DrainSpec, reason: Reason) {
        if self.drain_began(id).is_none() {
            self.ledger.apply(id, SlotEvent::EvictionsBegan);
        }
        if !self.has_timed_out(id, spec) {
            return self.wait(id, Cause::Drain, reason);
        }
        let failure = self.ledger.new_failure(FailureStage::Drain, &format!("the drain timed out: {}", reason.text));
        self.ledger.apply(id, SlotEvent::JobGone);
        self.ledger.fail(id, failure, false);
        self.failed(id);
    }

    fn has_timed_out(&mut self, id: SlotId, spec: &DrainSpec) -> bool {
        let plan = self.ledger.plan(self.ledger.plan_of(id));
        let limit = spec.timeout().or_else(|| self.ledger.settings.deadline(&plan.spec));
        limit.zip(self.drain_began(id)).is_some_and(|(limit, began)| self.out.wait_until(after(began, limit)))
    }

    fn drain_began(&self, id: SlotId) -> Option<Timestamp> {
        match self.ledger.slot(id).state() {
            State::Draining { began, .. } => *began,
            _ => None,
        }
    }
}
