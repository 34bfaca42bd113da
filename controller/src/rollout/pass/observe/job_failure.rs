//! Turns a failed or vanished Job into its slot's failure, and reports the pods that fail before that.

use jiff::SignedDuration;

use super::Observer;
use crate::facts::{Exit, Facts, Failure, FailureStage, JobFacts, JobPod, JobState, Step};
use crate::rollout::pass::after;
use crate::rollout::{ChangeKind, SlotEvent, SlotId, View, capacity};

/// How long after a failure a new boot ID still explains it, if the node was not seen to go down.
const REBOOT_TAKES: SignedDuration = SignedDuration::from_mins(30);
/// By then a node that went down with the failure is no longer Ready.
const DOWN_SHOWS: SignedDuration = SignedDuration::from_mins(3);
/// The API server rounds an object's time of creation down to this.
const A_SECOND: SignedDuration = SignedDuration::from_secs(1);

impl Observer<'_, '_> {
    pub(super) fn job_has_failed(&mut self, id: SlotId, step: Step, job: Option<&JobFacts>) {
        job.into_iter().for_each(|job| self.count_failed_pods(id, job));
        let view = &**self.ledger;
        let mut failure = self.ledger.new_failure(step.failure_stage(), "its Job was deleted before it had ended");
        let has_run = view.slot(id).attempt().upgrade_started || job.is_none_or(|job| may_have_run(view, id, job));
        failure.started = step.disrupts() && has_run;
        // Whoever deleted a Job did not ask for another, whatever became of the node.
        if let Some(job) = job {
            (failure.rebooted, failure.node_down) = (view.boot_id_changed(id), view.is_node_down(id));
            describe(&view.facts, &mut failure, job);
        }
        self.ledger.fail(id, failure, job.is_some_and(|job| !job.has_ttl && !job.deleting));
    }

    /// The slot was failed while its node was down, and the pod that was left alone has since done its work.
    pub(super) fn has_succeeded_after_all(&mut self, id: SlotId, job: &JobFacts) -> bool {
        let slot = self.ledger.slot(id);
        let is_all_done = matches!(job.state, JobState::Succeeded { .. })
            && slot.job().is_some_and(|job| job.step == Step::Upgrade)
            && !slot.attempt().reboots
            && slot.after().is_none_or(|after| !after.has_failed());
        let Some(failure) =
            slot.failure().filter(|it| is_all_done && it.node_down && it.stage == FailureStage::Upgrade)
        else {
            return false;
        };
        let only_unchecked = Failure { stage: FailureStage::Release, ..failure.clone() };
        self.ledger.apply(id, SlotEvent::UpgradeSeen);
        self.ledger.apply(id, SlotEvent::FailureExplained(only_unchecked));
        self.ledger.apply(id, SlotEvent::CheckedAgain);
        true
    }

    /// A pod's last state, and a node's new boot ID, can arrive after the Job's failure.
    pub(super) fn explain_failure(&mut self, id: SlotId, job: Option<&JobFacts>) {
        let (view, slot) = (&**self.ledger, self.ledger.slot(id));
        let Some(known) = slot.failure().filter(|it| !matches!(it.stage, FailureStage::After | FailureStage::Release))
        else {
            return;
        };
        let mut failure = known.clone();
        let age = view.now.duration_since(failure.at);
        if let Some(job) = job {
            failure.started = slot.attempt().upgrade_started || (failure.started && may_have_run(view, id, job));
            failure.node_down |= age < DOWN_SHOWS && view.is_node_down(id);
            if failure.exit_code.is_none() && view.facts.jobs.last_exit(job).is_some() {
                describe(&view.facts, &mut failure, job);
                failure.message = capacity::failure_message(&failure.message);
            }
        }
        // A script that has failed twice within one boot did not fail for a reboot, and a new Node is no sign of one.
        let is_plausible = slot.attempt().failed_pods < 2
            && view.node_facts_of(id).is_some_and(|node| after(node.created, A_SECOND) <= failure.at);
        let may_have_rebooted = failure.exit_code.is_some_and(|code| code > 128 || is_plausible);
        if failure.node_down || (may_have_rebooted && age < REBOOT_TAKES) {
            failure.rebooted |= view.boot_id_changed(id);
        }
        if failure != *known {
            self.ledger.apply(id, SlotEvent::FailureExplained(failure));
        }
    }

    /// Many scripts reboot the node under their first pod, and leave the rest to the second. That is no failure.
    pub(super) fn count_failed_pods(&mut self, id: SlotId, job: &JobFacts) {
        let jobs = &self.ledger.facts.jobs;
        let went_down = self.ledger.boot_id_changed(id) || self.ledger.is_node_down(id);
        let is_reboot = |exit: &Exit| exit.code > 128 && (went_down || &*exit.last_words == "Unknown");
        let exits = jobs.pods_of(&job.uid).iter().filter_map(|pod| pod.exit.as_ref());
        let count = exits.enumerate().filter(|(at, exit)| *at > 0 || !is_reboot(exit)).count() as u32;
        let known = self.ledger.slot(id).attempt().failed_pods;
        let Some(exit) = jobs.last_exit(job).filter(|_| count > known) else { return };
        for number in known..count {
            let kind = if number == 0 { ChangeKind::PodFailed } else { ChangeKind::PodFailedAgain };
            self.ledger.report(id, kind, Some(exit.to_string().into()));
        }
        self.ledger.apply(id, SlotEvent::PodsFailed(count));
    }
}

/// A pod that has not been seen to end may have started since it was last heard of, unless it is held with no signal.
pub(super) fn may_have_run(view: &View, id: SlotId, job: &JobFacts) -> bool {
    let is_loose = |pod: &JobPod| pod.is_live() && job.hold.is_none();
    let is_let_go = view.slot(id).attempt().signalled && view.facts.jobs.held_pod(job).is_some();
    is_let_go || view.may_have_run(id, job) || view.facts.jobs.pods_of(&job.uid).iter().any(is_loose)
}

pub(in crate::rollout::pass) fn describe(facts: &Facts, failure: &mut Failure, job: &JobFacts) {
    let JobState::Failed { cause, .. } = &job.state else { return };
    let Some(exit) = facts.jobs.last_exit(job) else {
        let trouble = facts.jobs.pods_of(&job.uid).iter().rev().find_map(|pod| pod.trouble.as_ref());
        let trouble = trouble.map(|trouble| format!("; {trouble}")).unwrap_or_default();
        failure.message = format!("its Job failed: {cause}{trouble}").into();
        return;
    };
    let is_late = cause.starts_with("DeadlineExceeded") && job.deadline != Some(JobFacts::ENDED);
    let late = if is_late { "the Job ran past its deadline, and " } else { "" };
    failure.message = format!("{late}{exit}").into();
    failure.exit_code = Some(exit.code);
    if &*exit.container == "prepare" && !failure.started {
        failure.stage = FailureStage::Prepare;
    }
}
