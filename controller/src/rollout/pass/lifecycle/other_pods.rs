//! The pods of other Jobs that a slot has to wait for.

use jiff::SignedDuration;

use super::Lifecycle;
use crate::facts::{JobFacts, JobPod};
use crate::rollout::pass::after;
use crate::rollout::{Cause, Phase, Reason, SlotId, View};

/// By then a reboot that an `upgrade` has set off shows in its node's Ready condition.
const REBOOT_SHOWS: SignedDuration = SignedDuration::from_mins(2);

impl Lifecycle<'_, '_> {
    /// Upgrading a node could kill a pod that works on another node from there. Gives whether the slot has to wait,
    /// for such a pod on its node or because its own `pod` is on a node that is being upgraded.
    pub(super) fn wait_for_guests(&mut self, id: SlotId, pod: &JobPod) -> bool {
        let view = &**self.ledger;
        let is_at_work =
            |guest: &&JobPod| guest.trouble.is_none() && (!guest.is_idle() || is_being_upgraded(view, &guest.node));
        let Some(guest) = self.jobs.guests_on(view.slot(id).node()).find(is_at_work) else {
            return self.wait_for_host(id, pod);
        };
        self.wait(id, Cause::Job, Reason::new(format!("pod {} runs there for node {}", guest.name, guest.node)));
        true
    }

    /// Gives whether the slot has to wait, because its `pod` is on another node that may go down.
    pub(super) fn wait_for_host(&mut self, id: SlotId, pod: &JobPod) -> bool {
        let view = &**self.ledger;
        let Some(host) = view.facts.nodes.id(&pod.host).filter(|_| pod.host != pod.node) else { return false };
        let settling =
            view.all_slots_on(host).map(|slot| view.slot(slot)).filter(|slot| slot.phase() == Phase::Settling);
        let calm = settling.map(|slot| after(slot.since(), REBOOT_SHOWS)).max();
        let may_go_down = is_being_upgraded(view, &pod.host)
            || !view.node(host).is_ready()
            || calm.is_some_and(|calm| !self.out.wait_until(calm));
        if self.is_in_a_circle(pod) {
            let way_out = format!("run `usher skip {} {}`, or wait for a Job's deadline", pod.plan, pod.node);
            let reason = Reason::new(format!("its pod is on {}, whose upgrade in turn waits for this one", pod.host));
            self.wait(id, Cause::Job, reason.awaiting_person(way_out));
        } else if may_go_down {
            let reason = Reason::new(format!("its pod is on {}, which is down or being upgraded", pod.host));
            self.wait(id, Cause::Job, reason);
        }
        may_go_down
    }

    /// Whether failed pods were replaced on each other's nodes. None is let go, since the ledger does not record a
    /// replacement's signal, and another's may be on its way.
    fn is_in_a_circle(&self, pod: &JobPod) -> bool {
        let ledger = &*self.ledger;
        let waiting_for = |node: &str| {
            let mut slots = ledger.all_slots_on(ledger.facts.nodes.id(node)?);
            let slot = slots.find(|&slot| ledger.slot(slot).phase() == Phase::Upgrading)?;
            ledger.facts.jobs.held_pod(ledger.slot_job(slot)?).filter(|held| held.is_idle() && held.host != held.node)
        };
        let awaited = std::iter::successors(waiting_for(&pod.host), |held| waiting_for(&held.host));
        awaited.take(ledger.stored().slots.len()).any(|held| held.uid == pod.uid)
    }

    /// An earlier attempt's pod may outlive its Job's failure. Gives whether the slot has to wait.
    pub(super) fn wait_for_earlier_pods(&mut self, id: SlotId, job: &JobFacts) -> bool {
        let slot = self.ledger.slot(id);
        let Some(pod) = self.jobs.live_pod(slot.plan(), slot.node(), Some(&job.uid)) else {
            return self.wait_for_failed_pod(id);
        };
        self.wait(id, Cause::Job, Reason::new(format!("pod {} of an earlier Job has yet to end", pod.name)));
        true
    }
}

fn is_being_upgraded(view: &View, node: &str) -> bool {
    let mut slots = view.facts.nodes.id(node).into_iter().flat_map(|node| view.all_slots_on(node));
    slots.any(|slot| matches!(view.slot(slot).phase(), Phase::Upgrading | Phase::Rebooting))
}
