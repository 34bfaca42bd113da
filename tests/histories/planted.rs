//! Bugs that the checker has to catch. Without them, a checker that saw nothing would pass too.

use usher::facts::{Facts, JobFacts, JobState, Step};
use usher::plan::names;
use usher::rollout::{Action, NodePatch, ObjectRef, Outcome};
use usher::simulate::PlantedBug;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(test), expect(dead_code, reason = "only tests plant them"))]
pub enum Bug {
    Driver(PlantedBug),
    IgnoresAHold,
    LabelsEarly,
    KillsAnOutdatedUpgrade,
    LiftsAnyCordon,
    CordonsBeforeThePod,
    StartsBeforeTheDrain,
    NeverRunsAfter,
    RunsAfterEarly,
    RebootsAgain,
    NeverUncordons,
    WaitsInSilence,
    NeverWakes,
    /// A stock policy, by name, that is promised and not installed.
    LeavesOut(&'static str),
    /// A part of `standard` that is waived, of which the checker is not told.
    Waives(&'static str),
    /// A part of `standard` that is taken over by a policy that does something else.
    Replaces(&'static str),
    /// A stock policy that the cluster shows, and that is kept from every Plan.
    Sidelines(&'static str),
}

impl Bug {
    pub fn spoil(self, facts: &Facts, outcome: &mut Outcome) {
        for action in &mut outcome.actions {
            let Action::PatchNode(patch) = action else { continue };
            match self {
                Self::LiftsAnyCordon if !patch.labels.is_empty() => patch.unschedulable = Some(false),
                Self::NeverUncordons => patch.unschedulable = patch.unschedulable.filter(|&cordons| cordons),
                Self::LabelsEarly => {
                    let jobs = facts.jobs.iter().filter(|job| job.node == patch.name);
                    patch.labels.extend(jobs.map(|job| (names::done_label(&job.plan), Some(job.hash.to_string()))));
                }
                _ => {}
            }
        }
        match self {
            Self::KillsAnOutdatedUpgrade => {
                let running = facts.jobs.iter().filter(|job| job.state == JobState::Running && !job.deleting);
                let outdated =
                    running.filter(|job| facts.plans.get(&job.plan).is_none_or(|it| *it.spec.version != *job.version));
                outcome.actions.extend(outdated.map(|job| Action::DeleteJob(job.into())));
            }
            Self::CordonsBeforeThePod => {
                let jobs = facts.jobs.iter().filter(|job| job.state == JobState::Suspended);
                let nodes = jobs.filter_map(|job| facts.nodes.named(&job.node));
                outcome.actions.extend(nodes.map(|node| {
                    let (name, resource_version) = (node.name.clone(), node.resource_version.clone());
                    Action::PatchNode(NodePatch {
                        name,
                        resource_version,
                        unschedulable: Some(true),
                        ..Default::default()
                    })
                }));
            }
            Self::StartsBeforeTheDrain => {
                let waiting = facts.jobs.live_pods().filter(|pod| pod.is_held && pod.is_idle());
                outcome.actions.extend(waiting.map(|pod| Action::SignalPod { pod: pod.into(), boot_id: None }));
            }
            Self::NeverRunsAfter | Self::RunsAfterEarly => {
                let is_after = |job: &&JobFacts| job.stamp.as_ref().is_some_and(|stamp| stamp.step == Step::After);
                for job in facts.jobs.iter().filter(is_after).filter(|job| job.state == JobState::Suspended) {
                    outcome.actions.retain(|action| !matches!(action, Action::ResumeJob(it) if it.uid == job.uid));
                    let is_upgrading = facts.jobs.live_pods().any(|pod| pod.node == job.node && pod.upgrade_started);
                    outcome
                        .actions
                        .extend((self == Self::RunsAfterEarly && is_upgrading).then(|| Action::ResumeJob(job.into())));
                }
            }
            Self::RebootsAgain => {
                for action in Vec::from_iter(outcome.actions.iter().cloned()) {
                    let Action::CreateJob(mut order) = action else { continue };
                    order.stamp.attempt += 100;
                    outcome.actions.extend((order.stamp.step == Step::Reboot).then_some(Action::CreateJob(order)));
                }
                let is_copy = |job: &&JobFacts| job.stamp.as_ref().is_some_and(|stamp| stamp.attempt > 100);
                for job in facts.jobs.iter().filter(is_copy) {
                    let is_its = |it: &ObjectRef| {
                        it.uid == job.uid || facts.jobs.pods_of(&job.uid).iter().any(|pod| pod.uid == it.uid)
                    };
                    outcome.actions.retain(|action| match action {
                        Action::DeleteJob(it) | Action::DeleteJobPod(it) | Action::TakeSignalBack(it) => !is_its(it),
                        _ => true,
                    });
                    outcome.actions.extend((job.state == JobState::Suspended).then(|| Action::ResumeJob(job.into())));
                    let is_the_first = |other: &&JobFacts| {
                        other.node == job.node && other.stamp.as_ref().is_some_and(|stamp| stamp.step == Step::Reboot)
                    };
                    let mut pods = facts.jobs.iter().filter(is_the_first).flat_map(|it| facts.jobs.pods_of(&it.uid));
                    let is_due = pods.any(|pod| pod.upgrade_started);
                    let pod = facts.jobs.held_pod(job).filter(|pod| is_due && pod.is_idle());
                    outcome.actions.extend(pod.map(|pod| Action::SignalPod { pod: pod.into(), boot_id: None }));
                }
            }
            Self::WaitsInSilence => outcome.reports.iter_mut().for_each(|report| report.waits.clear()),
            Self::NeverWakes => outcome.wake = None,
            _ => {}
        }
    }
}
