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
        if may_go_down {
            self.wait(
                id,
                Cause::Job,
                Reason::new(format!("its pod is on {}, which is down or being upgraded", pod.host)),
            );
        }
        may_go_down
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
