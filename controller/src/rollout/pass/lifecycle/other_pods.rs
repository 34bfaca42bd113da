//! The pods of other Jobs that a slot has to wait for.

use jiff::SignedDuration;

use super::Lifecycle;
use crate::facts::{JobFacts, JobPod};
use crate::rollout::pass::after;
use crate::rollout::{Cause, Phase, Reason, SlotId};

/// By then a reboot that an `upgrade` has set off shows in its node's Ready condition.
const REBOOT_SHOWS: SignedDuration = SignedDuration::from_mins(2);

impl Lifecycle<'_, '_> {
    /// Upgrading a node could kill a pod that works on another node from there. Gives whether the slot has to wait,
    /// for such a pod on its node or because its own `pod` is on a node that is being upgraded.
    pub(super) fn wait_for_guests(&mut self, id: SlotId, pod: &JobPod) -> bool {
        let (view, node) = (&**self.ledger, self.ledger.slot(id).node());
        let is_upgraded = |node: &str| {
            let mut slots = view.facts.nodes.id(node).into_iter().flat_map(|node| view.all_slots_on(node));
            slots.any(|slot| matches!(view.slot(slot).phase(), Phase::Upgrading | Phase::Rebooting))
        };
        let host = view.facts.nodes.id(&pod.host).filter(|_| pod.host != *node);
        let settling = host.into_iter().flat_map(|host| view.all_slots_on(host)).map(|slot| view.slot(slot));
        let calm =
            settling.filter(|slot| slot.phase() == Phase::Settling).map(|slot| after(slot.since(), REBOOT_SHOWS)).max();
        let may_go_down = host.is_some_and(|host| is_upgraded(&pod.host) || !view.node(host).is_ready())
            || calm.is_some_and(|calm| !self.out.wait_until(calm));
        let is_at_work = |guest: &&JobPod| guest.trouble.is_none() && (!guest.is_idle() || is_upgraded(&guest.node));
        let why = match self.jobs.guests_on(node).find(is_at_work) {
            Some(guest) => format!("pod {} runs there for node {}", guest.name, guest.node),
            None if may_go_down => format!("its pod is on {}, which is down or being upgraded", pod.host),
            None => return false,
        };
        self.wait(id, Cause::Job, Reason::new(why));
        true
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
