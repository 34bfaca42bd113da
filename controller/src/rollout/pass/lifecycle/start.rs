//! The moments between the decision to start `upgrade` and the report that it has.

use super::{Lifecycle, Permission};
use crate::drain;
use crate::facts::{Availability, JobFacts, Signal};
use crate::rollout::pass::{drain_record, wanted};
use crate::rollout::{Action, Cause, Reason, SlotId, SlotStep, WhatIf};

impl Lifecycle<'_, '_> {
    /// The pod has its signal for as long as all that allowed it still holds. A crash may have come in between, or
    /// a kubelet that is slow or cut off.
    pub(super) fn starting(&mut self, id: SlotId, job: &JobFacts) {
        let Some(may_start) = self.may_still_start(id, job) else { return };
        match self.ledger.facts.jobs.held_pod(job) {
            Some(pod) if may_start && pod.signal != Signal::Given => {
                self.signal(id, pod);
            }
            Some(pod) if !may_start && pod.signal == Signal::Given => {
                self.request(id, Action::TakeSignalBack(pod.into()))
            }
            _ => {}
        }
    }

    /// None while the node's pods are being listed.
    fn may_still_start(&mut self, id: SlotId, job: &JobFacts) -> Option<bool> {
        if self.wait_for_plan(id) {
            return Some(false);
        }
        if wanted::is_unwanted(self.ledger, id) {
            if self.ledger.may_have_started(id) && self.ledger.facts.jobs.is_between_pods(job) {
                self.stop_job(id, job, "the Plan no longer asks for it");
            }
            return Some(false);
        }
        if !self.is_still_drained(id)? {
            let why = "it was uncordoned, or has got a pod, since its drain";
            if !self.ledger.may_have_started(id) {
                self.give_back(id, why.into());
            } else if self.ledger.facts.jobs.is_between_pods(job) {
                self.stop_job(id, job, why);
            } else {
                self.wait(id, Cause::Drain, Reason::new(why));
            }
            return Some(false);
        }
        Some(self.ask_permission(id, SlotStep::Upgrade, WhatIf::NotYetStarted(id)) == Permission::Given)
    }

    pub(super) fn is_still_drained(&mut self, id: SlotId) -> Option<bool> {
        let (spec, node) = (&self.ledger.plan(self.ledger.plan_of(id)).spec, self.ledger.slot_node(id)?);
        let Some(drain) = spec.drain.as_ref().filter(|_| node.unschedulable) else {
            return Some(node.unschedulable || !spec.cordons());
        };
        self.out.needs.pods.insert(node.name.clone());
        let none = Default::default();
        let originals = drain_record::stored(self.ledger, id).map_or(&none, |record| &record.pods);
        match self.ledger.facts.pods.get(&node.name)? {
            Availability::Known(pods) => Some(drain::assess(drain, pods, originals, self.ledger.now).is_drained()),
            _ => None,
        }
    }
}
