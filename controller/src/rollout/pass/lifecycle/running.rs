//! A slot whose `upgrade` has been let start.

use super::Lifecycle;
use crate::facts::{Failure, FailureStage, JobFacts, JobState, Signal};
use crate::plan::names;
use crate::rollout::pass::wanted;
use crate::rollout::{Action, Cause, Phase, Reason, SlotId};

impl Lifecycle<'_, '_> {
    pub(super) fn upgrading(&mut self, id: SlotId) {
        let Some(job) = self.ledger.slot_job(id).filter(|job| !job.deleting) else {
            return self.wait(id, Cause::Job, Reason::new("its Job is being deleted"));
        };
        let may_have_started = self.ledger.may_have_started(id);
        if !may_have_started && self.withdraw_if_unwanted(id) {
            return;
        }
        let reason_to_stop = wanted::reason_to_stop(self.ledger, id).filter(|_| may_have_started);
        if let Some(why) = reason_to_stop {
            // A pod that works from another node sees its node go down as a matter of course.
            let pods = self.ledger.facts.jobs.pods_of(&job.uid);
            let goes_on = pods.iter().any(|pod| pod.may_be_upgrading() && pod.host != pod.node);
            let is_lost = self.ledger.is_node_down(id) && (!goes_on || self.ledger.is_requested(id, names::SKIP));
            if self.ledger.facts.jobs.is_between_pods(job) || is_lost {
                return self.stop_job(id, job, why);
            }
            self.wait(id, Cause::Job, Reason::new(format!("{why}, so its Job ends with the pod that is running")));
        }
        if job.state == JobState::Suspended && !may_have_started {
            return self.give_back(id, format!("Job {} was suspended before it had started", job.name).into());
        }
        if job.state == JobState::Suspended {
            let reason = Reason::new(format!("someone has suspended Job {}", job.name));
            return self.wait(id, Cause::Job, reason.awaiting_person("resume the Job, or delete it"));
        }
        if job.hold.is_some() && !self.ledger.slot(id).attempt().upgrade_started {
            self.starting(id, job);
        } else if self.ledger.is_paused(self.ledger.plan_of(id)) && self.ledger.slot(id).attempt().failed_pods > 0 {
            self.wait(id, Cause::Job, Reason::new("its Job gets no further pod while the Plan is paused"));
        } else if reason_to_stop.is_none() {
            // The node is half upgraded, so Kubernetes' next pod needs no new permission.
            let next = self.ledger.facts.jobs.held_pod(job).filter(|pod| pod.signal != Signal::Given);
            if next.is_some_and(|pod| !self.signal(id, pod)) {
                return;
            }
        }
        if self.ledger.slot(id).phase() == Phase::Upgrading {
            self.explain_delay(id, job);
        }
    }

    /// A failed slot signals no pod, and its Job is ended as soon as that cuts nothing short.
    pub(super) fn stop_job(&mut self, id: SlotId, job: &JobFacts, why: &str) {
        let (exit, node_down) = (self.ledger.facts.jobs.last_exit(job), self.ledger.is_node_down(id));
        // A signal may be on its way, or not yet seen. Only the pod's deletion proves that it will not start.
        let waiting = self.ledger.facts.jobs.pods_of(&job.uid).iter().find(|pod| pod.is_live() && !pod.deleting);
        if let Some(pod) = waiting.filter(|_| !node_down) {
            self.request(id, Action::DeleteJobPod(pod.into()));
            return self.wait(id, Cause::Job, Reason::new(format!("its Job is being ended, since {why}")));
        }
        let last = match exit {
            _ if node_down => "the node is not Ready".to_owned(),
            Some(exit) => exit.to_string(),
            None => "its last pod is gone".to_owned(),
        };
        let failure = Failure {
            started: true,
            exit_code: exit.map(|exit| exit.code),
            rebooted: self.ledger.boot_id_changed(id),
            node_down,
            ..self.ledger.new_failure(FailureStage::Upgrade, &format!("{last}; its Job was ended, since {why}"))
        };
        self.ledger.fail(id, failure, true);
        self.failed(id);
    }
}
