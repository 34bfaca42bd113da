//! A slot's drain: load balancers, then pods, then their volumes. Its timeout is for the pods alone.

use jiff::SignedDuration;

use super::{Lifecycle, Permission};
use crate::drain::{self, Assessment, Attachments, Clock};
use crate::facts::{Availability, DrainRecord, FailureStage, PodFacts, Subject, Text, Timestamp, Volume};
use crate::plan::DrainSpec;
use crate::rollout::pass::steering::Steering;
use crate::rollout::pass::{after, drain_record};
use crate::rollout::{Action, Cause, Eviction, Reason, SlotEvent, SlotId, SlotStep, State, Unknown, WhatIf};

/// After this long the upgrade goes on, whatever is still attached.
const DETACH_TAKES: SignedDuration = SignedDuration::from_mins(5);
const VOLUMES_NAMED: usize = 3;

impl Lifecycle<'_, '_> {
    /// Gives whether the node is empty of all that has to leave.
    pub(super) fn drain(&mut self, id: SlotId, spec: &DrainSpec) -> bool {
        let (facts, node) = (self.ledger.facts, self.ledger.slot(id).node().clone());
        let record = drain_record::wanted(self.ledger, self.out, id, spec);
        if !self.node_shows_claim(id) {
            return false;
        }
        if self.ask_permission(id, SlotStep::Evict, WhatIf::Nothing) != Permission::Given {
            self.stop_drain_clock(id);
            return false;
        }
        let record = match record {
            Ok(record) if drain_record::stored(self.ledger, id) == Some(&record) => record,
            // The node has yet to show it.
            Ok(_) => return false,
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
        let Some(Availability::Known(pods)) = facts.pods.get(&node) else { return false };
        if spec.load_balancer_delay().is_some_and(|delay| !self.has_left_load_balancers(id, delay)) {
            self.stop_drain_clock(id);
            return false;
        }
        let found = drain::assess(spec, pods, &record.pods, self.ledger.now);
        if found.is_drained() {
            return self.volumes_have_detached(id, &record, pods);
        }
        if spec.avoid_pending && !found.evict.is_empty() && Steering::is_awaited(self.ledger, self.ledger.plan_of(id)) {
            self.wait(id, Cause::Drain, Reason::new("the nodes that have yet to be upgraded are being tainted"));
        } else {
            self.evict(id, spec, &found);
        }
        false
    }

    fn has_left_load_balancers(&mut self, id: SlotId, delay: SignedDuration) -> bool {
        if !self.ledger.slot_node(id).is_some_and(|node| node.is_out_of_load_balancers()) {
            return false;
        }
        let since = self.note_time(id, self.ledger.slot(id).attempt().excluded, SlotEvent::LeftLoadBalancers);
        let until = after(since, delay);
        if until > self.ledger.now {
            self.wait(id, Cause::Drain, Reason::new("load balancers are taking it out").until(Some(until)));
        }
        until <= self.ledger.now
    }

    fn evict(&mut self, id: SlotId, spec: &DrainSpec, found: &Assessment<'_>) {
        let (facts, now) = (self.ledger.facts, self.ledger.now);
        let refusal = |pod: &PodFacts| facts.refusals.get(&Subject::Pod(pod.uid.clone()));
        let clock = Clock { began: self.drain_began(id).unwrap_or(now), limit: self.drain_limit(id, spec), now };
        let turn = drain::turn(found, |pod| refusal(pod).is_some(), clock);
        self.out.wake_at(found.recheck);
        self.out.wake_at(turn.recheck);
        let mut holding = found.blocked.first().map(|blocked| Reason::new(blocked.to_string()));
        if !self.has_timed_out(id, spec) {
            for pod in &turn.evict {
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
        let awaited = turn.evict.iter().chain(&found.leaving).next().map(|pod| {
            let why = refusal(pod).map(|refusal| format!(": {}", refusal.cause)).unwrap_or_default();
            Reason::new(format!("pod {}/{} has yet to leave{why}", pod.namespace, pod.name))
        });
        if let Some(reason) = holding.or(awaited) {
            self.wait_or_time_out(id, spec, reason);
        }
    }

    /// `pods` are those that stay.
    fn volumes_have_detached(&mut self, id: SlotId, record: &DrainRecord, pods: &[PodFacts]) -> bool {
        let (facts, emptied) = (self.ledger.facts, self.ledger.slot(id).attempt().emptied);
        let Some(node) = self.ledger.slot_node(id) else { return false };
        if record.volumes.is_empty() || emptied.is_some_and(|since| after(since, DETACH_TAKES) <= self.ledger.now) {
            return true;
        }
        self.out.needs.claims.extend(pods.iter().flat_map(|pod| &pod.claims).cloned());
        let by_name = Unknown::unless_known(facts.attachments.get(&node.name), || "VolumeAttachments".to_owned());
        let attachments = Attachments { by_name: by_name.as_ref().ok().copied(), in_status: &node.volumes };
        let attached = drain::attached(record, pods, &facts.claims, &attachments);
        if attached.is_empty() {
            return true;
        }
        if let Err(unknown @ Unknown::Pending(_)) = by_name {
            self.wait(id, Cause::Drain, unknown.reason());
            return false;
        }
        self.stop_drain_clock(id);
        let until = after(self.note_time(id, emptied, SlotEvent::NodeEmptied), DETACH_TAKES);
        let unread = |(claim, _): &(&Text, _)| {
            Unknown::unless_known(facts.claims.get(*claim), || format!("claim {claim}")).err()
        };
        let doubt = by_name.err().or_else(|| attached.iter().filter(|(_, volume)| volume.is_none()).find_map(unread));
        let doubt = doubt.map(|doubt| format!(": {}", doubt.text())).unwrap_or_default();
        self.wait(id, Cause::Drain, Reason::new(yet_to_detach(&attached) + &doubt).until(Some(until)));
        false
    }

    /// Gives the time that the event keeps in the slot. A later one than now means that the clock has jumped back.
    fn note_time(&mut self, id: SlotId, known: Option<Timestamp>, event: SlotEvent) -> Timestamp {
        known.filter(|known| *known <= self.ledger.now).unwrap_or_else(|| {
            self.ledger.apply(id, event);
            self.ledger.now
        })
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
        let limit = self.drain_limit(id, spec);
        limit.zip(self.drain_began(id)).is_some_and(|(limit, began)| self.out.wait_until(after(began, limit)))
    }

    fn drain_limit(&self, id: SlotId, spec: &DrainSpec) -> Option<SignedDuration> {
        spec.timeout().or_else(|| self.ledger.settings.deadline(&self.ledger.plan(self.ledger.plan_of(id)).spec))
    }

    fn drain_began(&self, id: SlotId) -> Option<Timestamp> {
        match self.ledger.slot(id).state() {
            State::Draining { began, .. } => *began,
            _ => None,
        }
    }
}

fn yet_to_detach(attached: &[(&Text, Option<&Volume>)]) -> String {
    let name = |(claim, volume): &(&Text, Option<&Volume>)| match volume {
        Some(volume) => format!("{} ({claim})", volume.name),
        None => claim.to_string(),
    };
    let names = Vec::from_iter(attached.iter().take(VOLUMES_NAMED).map(name)).join(", ");
    match attached.len() {
        1 => format!("volume {names} has yet to detach"),
        ..=VOLUMES_NAMED => format!("volumes {names} have yet to detach"),
        count => format!("volumes {names} and {} more have yet to detach", count - VOLUMES_NAMED),
    }
}
