//! Turns a failed or vanished Job into its slot's failure.

use jiff::SignedDuration;

use super::Observer;
use crate::facts::{Facts, Failure, FailureStage, JobFacts, JobState, Started, Step, clip_start};
use crate::rollout::{SlotEvent, SlotId, capacity};

/// How long after a container was killed a new boot ID still explains it.
const REBOOT_TAKES: SignedDuration = SignedDuration::from_mins(30);
const LAST_WORDS_BYTES: usize = 200;

impl Observer<'_, '_> {
    pub(super) fn job_has_failed(&mut self, id: SlotId, step: Step, job: Option<&JobFacts>) {
        let facts = self.ledger.facts;
        let mut failure =
            self.ledger.new_failure(step.rules().failure_stage, "its Job was deleted before it had ended");
        let has_run = self.ledger.slot(id).attempt().upgrade_started || job.is_none_or(|job| may_have_run(facts, job));
        failure.started = step.disrupts() && has_run;
        // Whoever deleted a Job did not ask for another, whatever became of the node.
        failure.rebooted = job.is_some() && self.ledger.boot_id_changed(id);
        if let Some(job) = job {
            describe(facts, &mut failure, job);
        }
        self.ledger.fail(id, failure, job.is_some_and(|job| !job.has_ttl && !job.deleting));
    }

    /// A pod's last state, and a node's new boot ID, can arrive after the Job's failure.
    pub(super) fn explain_failure(&mut self, id: SlotId, job: Option<&JobFacts>) {
        let (facts, slot) = (self.ledger.facts, self.ledger.slot(id));
        let Some(known) = slot.failure().filter(|failure| failure.stage != FailureStage::Release) else { return };
        let mut failure = known.clone();
        if let Some(job) = job {
            failure.started = slot.attempt().upgrade_started || (failure.started && may_have_run(facts, job));
            if failure.exit_code.is_none() && facts.jobs.pods_of(&job.uid).iter().any(|pod| pod.exit.is_some()) {
                describe(facts, &mut failure, job);
                failure.message = capacity::failure_message(&failure.message);
            }
        }
        let was_killed = failure.exit_code.is_some_and(|code| code > 128);
        if was_killed && self.ledger.now.duration_since(failure.at) < REBOOT_TAKES {
            failure.rebooted |= self.ledger.boot_id_changed(id);
        }
        if failure != *known {
            self.ledger.apply(id, SlotEvent::FailureExplained(failure));
        }
    }
}

/// A pod that has not been seen to end may have started since it was last heard of.
pub(super) fn may_have_run(facts: &Facts, job: &JobFacts) -> bool {
    let jobs = &facts.jobs;
    jobs.started(job) != Started::No || jobs.pods_of(&job.uid).iter().any(|pod| pod.is_live())
}

fn describe(facts: &Facts, failure: &mut Failure, job: &JobFacts) {
    let JobState::Failed { cause, .. } = &job.state else { return };
    let pods = facts.jobs.pods_of(&job.uid);
    let Some(exit) = pods.iter().rev().find_map(|pod| pod.exit.as_ref()) else {
        let trouble = pods.iter().rev().find_map(|pod| pod.trouble.as_ref());
        let trouble = trouble.map(|trouble| format!("; {trouble}")).unwrap_or_default();
        failure.message = format!("its Job failed: {cause}{trouble}").into();
        return;
    };
    let late = if cause.starts_with("DeadlineExceeded") { "the Job ran past its deadline, and " } else { "" };
    let words = clip_start(&exit.last_words, LAST_WORDS_BYTES);
    let colon = if words.is_empty() { "" } else { ": " };
    failure.message = format!("{late}{} exited with code {}{colon}{words}", exit.container, exit.code).into();
    failure.exit_code = Some(exit.code);
    if &*exit.container == "prepare" && !failure.started {
        failure.stage = FailureStage::Prepare;
    }
}
