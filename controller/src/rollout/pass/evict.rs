//! A slot's drain, and its clock.

use super::approach::Leave;
use super::{Pass, after};
use crate::drain;
use crate::facts::{FailureStage, Subject};
use crate::plan::DrainSpec;
use crate::rollout::{Action, Cause, Eviction, Reason, SlotId, SlotStep, Unknown};

impl Pass<'_> {
    /// Gives whether the node is empty of all that has to leave.
    pub(super) fn drain(&mut self, id: SlotId, spec: &DrainSpec) -> bool {
        let (facts, node) = (self.facts, self.view.slot(id).node.clone());
        self.outcome.needs.pods.insert(node.clone());
        if !self.is_ready_on_node(id) {
            return false;
        }
        if self.leave(id, SlotStep::Evict) != Leave::Given {
            self.stop_drain_clock(id);
            return false;
        }
        let pods = match Unknown::unless_known(facts.pods.get(&node), || "its pods".to_owned()) {
            Ok(pods) => pods,
            // As after every new list. Two controllers would take turns starting and stopping the clock without end.
            Err(unknown @ Unknown::Pending(_)) => {
                self.slot_waits(id, Cause::Drain, unknown.reason());
                return false;
            }
            Err(unknown) => {
                self.keep_draining(id, spec, unknown.reason());
                return false;
            }
        };
        let found = drain::assess(spec, pods, self.view.slot(id).since, self.now);
        self.wake_at(found.recheck);
        let mut holding = found.blocked.first().map(|blocked| Reason::new(blocked.to_string()));
        if !self.drain_has_expired(id, spec) {
            for pod in &found.evict {
                let refused = self.attempt(Action::Evict(Eviction {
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
        self.keep_draining(id, spec, reason);
        false
    }

    fn keep_draining(&mut self, id: SlotId, spec: &DrainSpec, reason: Reason) {
        if self.view.slot(id).drain_began.is_none() {
            self.slot_mut(id).drain_began = Some(self.now);
        }
        if !self.drain_has_expired(id, spec) {
            return self.slot_waits(id, Cause::Drain, reason);
        }
        self.slot_mut(id).job = None;
        self.fail(id, self.failure(FailureStage::Drain, &format!("the drain timed out: {}", reason.text)));
        self.failed(id);
    }

    fn drain_has_expired(&mut self, id: SlotId, spec: &DrainSpec) -> bool {
        let plan = self.view.plan(self.view.plan_of(id));
        let limit = spec.timeout().or_else(|| self.view.settings.deadline(&plan.spec));
        limit.zip(self.view.slot(id).drain_began).is_some_and(|(limit, began)| self.is_due(after(began, limit)))
    }

    /// Time that a policy, or a fault in the Plan, keeps a drain waiting does not count toward its timeout.
    pub(super) fn stop_drain_clock(&mut self, id: SlotId) {
        if self.view.slot(id).drain_began.is_some() {
            self.slot_mut(id).drain_began = None;
        }
    }
}
