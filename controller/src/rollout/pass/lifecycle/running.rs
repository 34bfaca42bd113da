//! A slot whose Job has been resumed.

use jiff::SignedDuration;

use super::{Lifecycle, Permission};
use crate::facts::{JobFacts, JobState};
use crate::rollout::pass::{after, wanted};
use crate::rollout::{Action, Cause, Reason, SlotId, SlotStep, WhatIf};

/// After this long, the status points out a Job that has no pod.
const POD_TAKES: SignedDuration = SignedDuration::from_secs(20);

impl Lifecycle<'_, '_> {
    pub(super) fn upgrading(&mut self, id: SlotId) {
        let Some(job) = self.ledger.slot_job(id).filter(|job| !job.deleting) else {
            return self.wait(id, Cause::Job, Reason::new("its Job is being deleted"));
        };
        let may_have_started = self.ledger.may_have_started(id);
        if !may_have_started && self.withdraw_if_unwanted(id) {
            return;
        }
        if job.state != JobState::Suspended {
            return self.explain_delay(id, job);
        }
        if may_have_started {
            let reason = Reason::new(format!("someone has suspended Job {}", job.name));
            return self.wait(id, Cause::Job, reason.awaiting_person("resume the Job, or delete it"));
        }
        // The request to resume it may have been lost in a crash long ago, so the policies have to agree again.
        if self.ledger.plan(self.ledger.plan_of(id)).problem.is_none()
            && self.ask_permission(id, SlotStep::Upgrade, WhatIf::NotYetResumed(id)) == Permission::Given
        {
            self.request(id, Action::ResumeJob(job.into()));
        }
    }

    /// Says what keeps a resumed Job from running.
    pub(super) fn explain_delay(&mut self, id: SlotId, job: &JobFacts) {
        let pods = self.ledger.facts.jobs.pods_of(&job.uid);
        if let Some(trouble) = pods.iter().filter(|pod| pod.is_live()).find_map(|pod| pod.trouble.as_ref()) {
            let mut reason = Reason::new(trouble);
            if self.ledger.may_have_started(id) && wanted::is_unwanted(self.ledger, id) {
                reason = reason.awaiting_person(how_to_delete(job));
            }
            self.wait(id, Cause::Job, reason);
        } else if pods.is_empty()
            && job.pods_counted == 0
            && self.out.wait_until(after(self.ledger.slot(id).since(), POD_TAKES))
        {
            let namespace = &self.ledger.settings.namespace;
            let text = format!("its Job has made no pod: see `kubectl -n {namespace} describe job {}`", job.name);
            self.wait(id, Cause::Job, Reason::new(text));
        }
    }
}

/// For a Job that nothing wants any more, and whose pod cannot run.
pub(super) fn how_to_delete(job: &JobFacts) -> String {
    format!("delete Job {}: one of its pods may have started upgrade, so usher leaves that to you", job.name)
}
