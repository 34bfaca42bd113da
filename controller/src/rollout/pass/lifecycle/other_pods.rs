//! The pods of other Jobs that a slot has to wait for.

use super::Lifecycle;
use crate::facts::{JobFacts, JobPod};
use crate::rollout::pass::hosts::{self, HostTrouble, is_being_upgraded};
use crate::rollout::{Cause, Reason, SlotId};

impl Lifecycle<'_, '_> {
    /// Upgrading a node could kill a pod that works on another node from there. Gives whether the slot has to wait,
    /// for such a pod on its node or because its own `pod` is on a node that is being upgraded.
    pub(super) fn wait_for_guests(&mut self, id: SlotId, pod: &JobPod) -> bool {
        let view = &**self.ledger;
        let node = view.slot(id).node();
        // A replacement needs no new permission, so its signal may be on its way, unless it waits for this node.
        let may_be_let_go = |guest: &JobPod| is_being_upgraded(view, &guest.node) && !is_being_upgraded(view, node);
        let is_at_work = |guest: &&JobPod| guest.trouble.is_none() && (!guest.is_idle() || may_be_let_go(guest));
        let Some(guest) = self.jobs.guests_on(node).find(is_at_work) else {
            return self.wait_for_host(id, pod);
        };
        self.wait(id, Cause::Job, Reason::new(format!("pod {} runs there for node {}", guest.name, guest.node)));
        true
    }

    /// Gives whether the slot has to wait, because its `pod` is on another node that may go down.
    pub(super) fn wait_for_host(&mut self, id: SlotId, pod: &JobPod) -> bool {
        let reason = match hosts::trouble(self.ledger, self.out, pod) {
            None => return false,
            Some(HostTrouble::MayGoDown) => {
                Reason::new(format!("its pod is on {}, which is down or being upgraded", pod.host))
            }
            Some(HostTrouble::Circle) => {
                Reason::new(format!("its pod is on {}, whose upgrade in turn waits for this one", pod.host))
                    .awaiting_person(format!(
                        "run `usher skip {} {}`, or wait for a Job's deadline",
                        pod.plan, pod.node
                    ))
            }
        };
        self.wait(id, Cause::Job, reason);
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
