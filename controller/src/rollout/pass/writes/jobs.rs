//! Adopts, expires and removes Jobs. None whose `upgrade` may have started is ever removed.

use crate::facts::{JobFacts, JobState, Progress, Started, Step};
use crate::rollout::pass::{OpenJobs, Output};
use crate::rollout::{Action, Cause, Ending, FailedJob, SlotId, State, View};

/// `strays` are the Jobs that no slot wants.
pub(in crate::rollout::pass) fn to_jobs(
    view: &View,
    out: &mut Output<'_>,
    jobs: &OpenJobs<'_>,
    strays: Vec<&JobFacts>,
) {
    for id in view.slot_ids() {
        actions_for_slot(view, jobs, id).into_iter().for_each(|action| out.request_for(view, id, action));
    }
    for job in strays {
        for action in retire(view, job, view.facts.nodes.id(&job.node).is_none()) {
            if let (Some(refused), Some(plan)) = (out.request(action), view.find_plan(&job.plan)) {
                out.wait(plan, Some(&job.node), Cause::Refused, refused);
            }
        }
    }
}

fn actions_for_slot(view: &View, jobs: &OpenJobs<'_>, id: SlotId) -> Vec<Action> {
    let (slot, own) = (view.slot(id), view.job_of(id));
    let node_gone = slot.ending() == Some(Ending::NodeGone);
    let mut actions = match own.zip(slot.job()) {
        Some((job, _)) if job.deleting => Vec::new(),
        Some((job, known)) if job.stamp.is_none() || job.has_owner => {
            vec![Action::AdoptJob(job.into(), Box::new(slot.stamp(known.step)))]
        }
        Some((job, _)) if is_through_with(view, id, job) => retire(view, job, node_gone),
        _ => Vec::new(),
    };
    let is_to_come = |step: Step| match slot.state() {
        State::Admitted { .. } => !step.disrupts() || own.is_none(),
        State::Draining { .. } => step.disrupts() && own.is_none(),
        _ => false,
    };
    for job in jobs.of_slot(slot.id()) {
        let is_next =
            Step::after(slot.attempt().finished).any(|step| is_to_come(step) && job.stamp == Some(slot.stamp(step)));
        if !is_next && own.is_none_or(|own| own.uid != job.uid) {
            actions.extend(retire(view, job, node_gone));
        }
    }
    actions
}

/// A finished Job is let go once the node's mark has its outcome too, so that losing the ledger loses nothing.
fn is_through_with(view: &View, id: SlotId, job: &JobFacts) -> bool {
    let is_recorded = || view.open_mark(id).is_some_and(|open| open.progress != Progress::Running);
    match view.slot(id).state() {
        State::Withdrawing { .. } => !job.is_finished(),
        State::Released { .. } => !job.is_finished() || view.is_closed(id),
        // A request that arrived late has made a copy of the Job that ran.
        State::Settling { .. } if job.state == JobState::Suspended => true,
        State::Settling { .. } | State::Failed { job: FailedJob::Expiring(_), .. } => {
            job.is_finished() && is_recorded()
        }
        State::Admitted { .. } | State::Draining { .. } | State::Running { .. } | State::Failed { .. } => false,
    }
}

fn retire(view: &View, job: &JobFacts, node_gone: bool) -> Vec<Action> {
    if job.deleting || (job.is_finished() && job.has_ttl) {
        return Vec::new();
    }
    if job.is_finished() {
        return vec![Action::ExpireJob(job.into(), view.settings.ttl())];
    }
    if job.stamp.as_ref().is_some_and(|stamp| !stamp.step.disrupts()) {
        return vec![Action::DeleteJob(job.into())];
    }
    let pods = view.facts.jobs.pods_of(&job.uid);
    let live = || pods.iter().filter(|pod| pod.is_live());
    // Left alone, the Job of a deleted node would run again on the next node of that name.
    let started = if node_gone {
        live().any(|pod| pod.upgrade_started) || job.active as usize > live().count()
    } else {
        view.facts.jobs.started(job) != Started::No
    };
    if started {
        return Vec::new();
    }
    // The pod goes first: only its own resource version can prove that `upgrade` has still not started.
    let doomed: Vec<Action> = live().filter(|pod| !pod.deleting).map(|pod| Action::DeleteJobPod(pod.into())).collect();
    if doomed.is_empty() && (job.active == 0 || job.state == JobState::Suspended) {
        return vec![Action::DeleteJob(job.into())];
    }
    doomed
}
