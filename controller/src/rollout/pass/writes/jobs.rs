//! Adopts, times, ends, expires and removes Jobs. No pod whose `upgrade` may be running is ever touched.

use jiff::SignedDuration;

use crate::facts::{JobFacts, JobPod, JobState, Progress, Signal, Started, Step};
use crate::rollout::pass::hosts::{self, HostTrouble};
use crate::rollout::pass::{OpenJobs, Output, after};
use crate::rollout::{Action, After, Cause, Ending, FailedJob, Phase, Slot, SlotId, State, View};

/// A shorter wait at the hold is not worth two writes to the Job.
const BRIEF_WAIT: SignedDuration = SignedDuration::from_secs(20);

/// `strays` are the Jobs that no slot wants.
pub(in crate::rollout::pass) fn to_jobs(
    view: &View,
    out: &mut Output<'_>,
    jobs: &OpenJobs<'_>,
    strays: Vec<&JobFacts>,
) {
    for id in view.slot_ids() {
        actions_for_slot(view, out, jobs, id).into_iter().for_each(|action| out.request_for(view, id, action));
    }
    for job in strays {
        for action in retire(view, job, view.facts.nodes.id(&job.node).is_none()) {
            if let (Some(refused), Some(plan)) = (out.request(action), view.find_plan(&job.plan)) {
                out.wait(plan, Some(&job.node), Cause::Refused, refused);
            }
        }
    }
}

fn actions_for_slot(view: &View, out: &mut Output<'_>, jobs: &OpenJobs<'_>, id: SlotId) -> Vec<Action> {
    let (slot, own) = (view.slot(id), view.job_of(id));
    let node_gone = slot.ending() == Some(Ending::NodeGone);
    let mut actions = match own.zip(slot.job()) {
        Some((job, _)) if job.deleting => Vec::new(),
        Some((job, known)) if job.stamp.is_none() || job.has_owner => {
            vec![Action::AdoptJob(job.into(), Box::new(slot.stamp(known.step)))]
        }
        // Its exit code was an answer, and would raise alerts about a failed Job.
        Some((job, _)) if slot.attempt().not_needed => {
            Vec::from_iter(view.is_closed(id).then(|| Action::DeleteJob(job.into())))
        }
        Some((job, _)) if is_through_with(view, id, job) => retire(view, job, node_gone),
        Some((job, _)) if slot.failure().is_some() && !job.is_finished() => end(view, job, true),
        Some((job, _)) => Vec::from_iter(adjust_deadline(view, out, id, job)),
        None => Vec::new(),
    };
    let is_to_come = |step: Step| match slot.state() {
        State::Admitted { .. } => !step.disrupts() || own.is_none(),
        State::Rebooting { .. } => step.disrupts() && own.is_none(),
        _ => false,
    };
    for job in jobs.of_slot(slot.id()) {
        let is_next =
            Step::after(slot.attempt().finished).any(|step| is_to_come(step) && job.stamp == Some(slot.stamp(step)));
        if !is_next && !is_kept(slot, job) && own.is_none_or(|own| own.uid != job.uid) {
            actions.extend(retire(view, job, node_gone));
        }
    }
    actions
}

/// Whether a Job that is not the slot's own at the moment is still needed.
fn is_kept(slot: &Slot, job: &JobFacts) -> bool {
    let Some(stamp) = &job.stamp else { return false };
    match (stamp.step, slot.after()) {
        (Step::After, Some(After { job: Some(uid), .. })) => job.uid == *uid,
        (Step::After, after) => {
            (after.is_some() || slot.phase() == Phase::Admitted)
                && stamp.attempt == slot.attempt().serial
                && !job.is_finished()
        }
        // Should the ledger be lost before the reboot has a Job, only this one tells that a reboot is due.
        (Step::Upgrade, _) => slot.phase() == Phase::Rebooting && job.is_finished(),
        _ => false,
    }
}

/// A finished Job is let go once the node's mark has its outcome too, so that losing the ledger loses nothing.
fn is_through_with(view: &View, id: SlotId, job: &JobFacts) -> bool {
    let is_recorded = || view.open_mark(id).is_some_and(|open| open.progress != Progress::Running);
    match view.slot(id).state() {
        State::Withdrawing { .. } => !job.is_finished(),
        State::Released { .. } => !job.is_finished() || view.is_closed(id),
        // A request that arrived late has made a copy of the Job that ran.
        State::Settling { .. } if job.state == JobState::Suspended => true,
        // The node has rebooted without it.
        State::Settling { .. } if !job.is_finished() => job.stamp.as_ref().is_some_and(|it| it.step == Step::Reboot),
        State::Settling { .. } | State::Failed { job: FailedJob::Expiring(_), .. } => {
            job.is_finished() && is_recorded()
        }
        _ => false,
    }
}

fn retire(view: &View, job: &JobFacts, node_gone: bool) -> Vec<Action> {
    if job.deleting || (job.is_finished() && job.has_ttl) {
        return Vec::new();
    }
    if job.is_finished() {
        // Deleting its held pod has failed it. It has no log, and would raise alerts.
        let pods = view.facts.jobs.pods_of(&job.uid);
        let has_run_nothing = |pod: &JobPod| pod.deleting && pod.is_idle();
        if !pods.is_empty() && pods.iter().all(has_run_nothing) && view.facts.jobs.started(job) == Started::No {
            return vec![Action::DeleteJob(job.into())];
        }
        return vec![Action::ExpireJob(job.into(), view.settings.ttl())];
    }
    match job.stamp.as_ref().map(|stamp| stamp.step) {
        // It has to stay until its pods have shown whether `after` is owed.
        Some(Step::Before) if job.state == JobState::Running => {
            let is_ended = job.deadline == Some(JobFacts::ENDED);
            return Vec::from_iter((!is_ended).then(|| Action::SetDeadline(job.into(), Some(JobFacts::ENDED))));
        }
        Some(step) if !step.disrupts() => return vec![Action::DeleteJob(job.into())],
        _ => {}
    }
    end(view, job, !node_gone && view.facts.jobs.started(job) == Started::Yes)
}

/// Takes the steps that end a Job, as far as they cut nothing short.
fn end(view: &View, job: &JobFacts, keeps_logs: bool) -> Vec<Action> {
    let pods = view.facts.jobs.pods_of(&job.uid);
    if !view.facts.jobs.is_between_pods(job) {
        let signalled = view.facts.jobs.held_pod(job).filter(|pod| pod.signal == Signal::Given);
        return Vec::from_iter(signalled.map(|pod| Action::TakeSignalBack(pod.into())));
    }
    // The pod goes first: only its own resource version can prove that it has been neither signalled nor started.
    let is_doomed = |pod: &&JobPod| pod.is_live() && !pod.deleting;
    let doomed: Vec<Action> = pods.iter().filter(is_doomed).map(|pod| Action::DeleteJobPod(pod.into())).collect();
    match job.state {
        _ if !doomed.is_empty() => doomed,
        JobState::Running if job.active > 0 || job.deadline == Some(JobFacts::ENDED) => Vec::new(),
        JobState::Running if keeps_logs => vec![Action::SetDeadline(job.into(), Some(JobFacts::ENDED))],
        _ => vec![Action::DeleteJob(job.into())],
    }
}

/// The deadline is lifted while usher keeps the pod waiting, and begins anew afterwards.
fn adjust_deadline(view: &View, out: &mut Output<'_>, id: SlotId, job: &JobFacts) -> Option<Action> {
    let (slot, spec) = (view.slot(id), &view.plan(view.plan_of(id)).spec);
    if job.hold.is_none() || job.state != JobState::Running || slot.attempt().job_digest != spec.job_digest {
        return None;
    }
    let is_let_go = matches!(slot.state(), State::Running { .. } | State::Rebooting { asked: Some(_), .. });
    // Pods that wait for each other keep their deadlines, which end that wait.
    let is_kept =
        |pod: &JobPod| !is_let_go || (pod.is_idle() && hosts::trouble(view, out, pod) == Some(HostTrouble::MayGoDown));
    if view.facts.jobs.held_pod(job).is_some_and(is_kept) {
        let matters = |deadline: &SignedDuration| out.wait_until(after(slot.since(), (*deadline / 20).min(BRIEF_WAIT)));
        return job.deadline.filter(matters).map(|_| Action::SetDeadline(job.into(), None));
    }
    let limit = view.settings.deadline(spec).filter(|_| job.deadline.is_none())?;
    let spent = SignedDuration::from_secs(view.now.duration_since(job.began?).as_secs().max(0) + 1);
    Some(Action::SetDeadline(job.into(), Some(spent + limit)))
}
