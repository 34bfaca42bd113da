//! A slot's reboot. It is asked for once, and only a new boot ID shows that it has happened.

use jiff::SignedDuration;

use super::{Lifecycle, Permission};
use crate::facts::{Failure, FailureStage, JobState, Step, Timestamp};
use crate::plan::names;
use crate::rollout::pass::{after, wanted};
use crate::rollout::{Action, Cause, Reason, SlotEvent, SlotId, SlotStep, State, WhatIf};

/// A node that is still Ready by then is not going down, so that a skip cuts nothing short.
const SHUTDOWN_SHOWS: SignedDuration = SignedDuration::from_mins(3);

impl Lifecycle<'_, '_> {
    pub(super) fn rebooting(&mut self, id: SlotId) {
        match *self.ledger.slot(id).state() {
            State::Rebooting { asked: Some(asked), .. } => self.await_boot(id, asked),
            _ => self.ask_for_reboot(id),
        }
    }

    /// `upgrade` has run, so it is too late to give the node back: a policy that objects keeps it waiting.
    fn ask_for_reboot(&mut self, id: SlotId) {
        let plan = self.ledger.plan_of(id);
        let has_problem = self.ledger.plan(plan).problem.is_some();
        let is_dropped = !has_problem && self.ledger.plan(plan).spec.reboot.is_none();
        let why = wanted::reason_to_stop(self.ledger, id)
            .or(self.ledger.is_plan_deleted(id).then_some("the Plan was deleted"))
            .or(is_dropped.then_some("the Plan was edited"));
        if let Some(why) = why {
            return self.fail_reboot(id, &format!("it was upgraded and not rebooted, since {why}"), None);
        }
        let is_held = self.wait_for_plan(id);
        let Some(job) = self.ensure_job(id, Step::Reboot) else { return };
        if job.state == JobState::Suspended {
            return self.request(id, Action::ResumeJob(job.into()));
        }
        let Some(pod) = self.ledger.facts.jobs.held_pod(job) else { return self.explain_delay(id, job) };
        // Its script may have rebooted the node already. The mark keeps the boot ID, should the ledger be lost.
        let boot_id = self.ledger.slot_node(id).map(|node| node.boot_id.clone()).unwrap_or_default();
        if self.ledger.slot(id).attempt().boot_id != boot_id {
            self.ledger.apply(id, SlotEvent::BootIdRead(boot_id.clone()));
        }
        let is_marked = self.ledger.open_mark(id).is_some_and(|open| open.boot_id == boot_id);
        if is_held || !is_marked || self.wait_for_guests(id, pod) {
            return;
        }
        let Some(is_drained) = self.is_still_drained(id) else { return };
        if !is_drained {
            let why = "it was upgraded and not rebooted, since it was uncordoned or has got a pod after its drain";
            return self.fail_reboot(id, why, None);
        }
        if self.ask_permission(id, SlotStep::Upgrade, WhatIf::NotYetStarted(id)) == Permission::Given {
            self.signal(id, pod);
        }
    }

    fn await_boot(&mut self, id: SlotId, asked: Timestamp) {
        let (slot, spec) = (self.ledger.slot(id), &self.ledger.plan(self.ledger.plan_of(id)).spec);
        let exit = self.ledger.slot_job(id).and_then(|job| self.ledger.facts.jobs.last_exit(job));
        let (has_booted, timeout) =
            (self.ledger.boot_id_changed(id), spec.reboot.clone().unwrap_or_default().timeout());
        let skip = format!("usher skip {} {}", slot.plan(), slot.node());
        let is_skipped = self.ledger.is_requested(id, names::SKIP)
            && (self.ledger.is_node_down(id) || self.out.wait_until(after(asked, SHUTDOWN_SHOWS)));
        // A pod that the reboot itself has killed has a higher code.
        if let Some(exit) = exit.filter(|exit| exit.code <= 128 && !has_booted) {
            self.fail_reboot(id, &exit.to_string(), Some(exit.code));
        } else if is_skipped {
            self.fail_reboot(id, "it has not come back from its reboot", None);
        } else if self.out.wait_until(after(asked, timeout)) {
            let lacks = if has_booted { "Ready" } else { "back with a new boot ID" };
            self.fail_reboot(id, &format!("it was not {lacks} within {timeout:#} of its reboot"), None);
        } else {
            let lacks = if has_booted { "to be Ready" } else { "to come back with a new boot ID" };
            let reason = Reason::new(format!("it has yet {lacks} (`{skip}` goes on without it)"));
            self.wait(id, Cause::Job, reason.until(Some(after(asked, timeout))));
        }
    }

    fn fail_reboot(&mut self, id: SlotId, message: &str, exit_code: Option<i32>) {
        let failure = Failure { started: true, exit_code, ..self.ledger.new_failure(FailureStage::Reboot, message) };
        self.ledger.fail(id, failure, true);
        self.failed(id);
    }
}
