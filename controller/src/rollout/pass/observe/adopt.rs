//! Makes slots of work that the ledger does not know: after its loss, for a Plan that is created again, or on taking
//! over from system-upgrade-controller.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::Observer;
use crate::facts::{
    Failure, FailureStage, JobFacts, JobState, NodeId, OpenSlot, Progress, Stamp, Started, Step, Target, Text,
    Timestamp, short_digest,
};
use crate::plan::names;
use crate::rollout::{
    After, AfterStage, AfterWithdrawal, Attempt, ChangeKind, Ending, FailedJob, JobRef, NodeClaim, PlanId, Slot,
    SlotEvent, SlotKey, Standing, State, View, capacity,
};

/// A slot as far as it has been pieced together.
struct Found {
    key: SlotKey,
    attempt: Attempt,
    state: State,
    since: Timestamp,
    claim: NodeClaim,
}

impl<'a> Observer<'_, 'a> {
    /// Gives the Jobs that no slot wants.
    pub fn adopt(&mut self, is_rebuilding: bool) -> Vec<&'a JobFacts> {
        let slots = &self.ledger.stored().slots;
        let known: HashSet<&Text> =
            slots.iter().flat_map(|slot| slot.job().map(|job| &job.uid).into_iter().chain([slot.id()])).collect();
        let is_known = |job: &JobFacts| {
            known.contains(&job.uid) || job.stamp.as_ref().is_some_and(|stamp| known.contains(&stamp.slot))
        };
        let mut jobs: Vec<&JobFacts> = self.jobs.all.iter().copied().filter(|job| !is_known(job)).collect();
        // Of several on one node, the one that has got furthest gets the slot.
        jobs.sort_by_key(|job| {
            let progress = job.stamp.as_ref().map(|stamp| (stamp.attempt, stamp.step));
            Reverse((job.state == JobState::Running, progress, job.created))
        });
        let (afters, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| step_of(job) == Step::After);
        let mut strays = Vec::new();
        jobs.into_iter().for_each(|job| self.adopt_job(job, is_rebuilding, &mut strays));

        let nodes = &self.ledger.facts.nodes;
        for node in nodes.needing_attention() {
            for open in nodes[node].marks.iter().filter_map(|(_, mark)| mark.slot.as_deref()) {
                self.adopt_mark(node, open);
            }
        }
        strays.extend(afters.into_iter().filter(|job| !(is_rebuilding && self.adopt_after(job))));
        strays
    }

    /// Nobody knows any more whether its `before` has started, so it is owed. Gives whether it is.
    fn adopt_after(&mut self, job: &JobFacts) -> bool {
        let (view, facts) = (&**self.ledger, self.ledger.facts);
        let (Some(plan), Some(stamp)) = (view.find_plan(&job.plan), job.stamp.clone()) else { return false };
        let node = facts.nodes.id(&job.node).filter(|node| facts.nodes[*node].created <= job.created);
        let mark = node.and_then(|node| facts.nodes[node].mark(&view.plan(plan).mark));
        let is_paid = matches!(job.state, JobState::Succeeded { .. }) || job.has_ttl || job.deleting;
        if is_paid || mark.is_some_and(|mark| mark.closed.as_ref() == Some(&stamp.slot)) {
            return false;
        }
        let id = stamp.slot.clone();
        match (view.holder(plan, &job.node), node) {
            (Some(_), _) => {}
            (None, Some(node)) => {
                let state = State::Withdrawing { job: None, then: AfterWithdrawal::Readmit };
                self.add(plan, node, Found { claim: NodeClaim::Marked, ..Found::new(view, stamp, node, state) }, None);
            }
            (None, None) => {
                let key = SlotKey { id: stamp.slot, plan: stamp.plan, node: stamp.node, node_uid: Text::default() };
                let attempt = Attempt { serial: stamp.attempt, target: stamp.target, ..Attempt::default() };
                let state = State::Released { job: None, ending: Ending::NodeGone };
                self.ledger.add(
                    plan,
                    Slot::adopted(key, attempt, state, view.now, NodeClaim::None),
                    ChangeKind::Adopted,
                );
            }
        }
        // The Jobs are sorted, so this is its latest.
        let holder = self.ledger.holder(plan, &job.node);
        let Some(slot) = holder.filter(|&slot| self.ledger.slot(slot).after().is_none()) else {
            return holder.is_some_and(|slot| *self.ledger.slot(slot).id() == id);
        };
        let has_failed = self.ledger.slot(slot).failure().is_some_and(|failure| failure.stage == FailureStage::After);
        let stage = if has_failed && job.is_finished() { AfterStage::Failed } else { AfterStage::Owed };
        self.ledger.apply(slot, SlotEvent::AfterChanged(Some(After::new(Some(job.uid.clone()), stage))));
        true
    }

    fn adopt_job(&mut self, job: &'a JobFacts, is_rebuilding: bool, strays: &mut Vec<&'a JobFacts>) {
        let (view, facts) = (&**self.ledger, self.ledger.facts);
        let (Some(plan), node) = (view.find_plan(&job.plan), facts.nodes.id(&job.node)) else { return };
        let mark = node.and_then(|node| facts.nodes[node].mark(&view.plan(plan).mark));
        let id = job.stamp.as_ref().map(|stamp| &stamp.slot);
        let holder = view.holder(plan, &job.node);
        if holder.is_some_and(|slot| Some(view.slot(slot).id()) == id) {
            return;
        }
        let is_closed = id.is_some() && mark.is_some_and(|mark| mark.closed.as_ref() == id);
        let open = mark.and_then(|mark| mark.slot.as_deref()).filter(|open| Some(&open.id) == id);
        let is_held = job.state == JobState::Suspended || (job.hold.is_some() && !job.is_finished());
        let is_idle = is_held && facts.jobs.started(job) == Started::No;
        // A controller that has been frozen may yet start an idle Job, so after a loss it counts until it is gone.
        let may_be_resumed = id.is_some() && (is_rebuilding || open.is_some());
        let ran_on_an_earlier_node = job.is_finished() && node.is_some_and(|it| job.created < facts.nodes[it].created);
        let is_over = is_closed || ran_on_an_earlier_node || open.is_some_and(|open| is_overtaken(job, open));
        let Some(node) = node.filter(|_| holder.is_none() && !is_over && (!is_idle || may_be_resumed)) else {
            strays.extend((id.is_some() || is_idle || node.is_none()).then_some(job));
            return;
        };
        if id.is_none() && job.is_finished() && !was_left_unrecorded(view, plan, node, job) {
            return;
        }

        let stamp = job.stamp.clone().unwrap_or_else(|| stamp_for(view, plan, job));
        let own = JobRef { uid: job.uid.clone(), step: stamp.step };
        let (state, since) = match &job.state {
            _ if own.step == Step::Reboot && stamp.reboots => {
                (State::Rebooting { job: Some(own), asked: None }, view.now)
            }
            _ if is_idle => (State::Withdrawing { job: Some(own), then: AfterWithdrawal::Readmit }, view.now),
            _ if !own.step.disrupts() => (State::Running { job: own }, view.now),
            JobState::Succeeded { at } if own.step == Step::Upgrade && !stamp.reboots => {
                (State::Settling { job: Some(own) }, view.now.min(*at))
            }
            _ => (State::Running { job: own }, view.now.min(job.created)),
        };
        let mut found = Found { since, ..Found::new(view, stamp, node, state) };
        found.attempt.admitted = view.now.min(job.created);
        found.attempt.upgrade_started = matches!(found.state, State::Rebooting { .. } | State::Settling { .. });
        found.attempt.finished = matches!(found.state, State::Rebooting { .. }).then_some(Step::Upgrade);
        found.attempt.signalled = !is_idle && job.hold.is_some();
        if job.cordons {
            found.claim = NodeClaim::AdoptedCordon;
        } else if is_rebuilding {
            found.claim = NodeClaim::Marked;
        }
        self.add(plan, node, found, open);
    }

    fn adopt_mark(&mut self, node: NodeId, open: &OpenSlot) {
        let view = &**self.ledger;
        let Some(plan) = view.find_plan(&open.plan) else { return };
        let name = &view.node(node).name;
        let is_under_its_key =
            view.node(node).mark(&view.plan(plan).mark).and_then(|mark| mark.slot.as_deref()) == Some(open);
        let is_ours =
            *open.namespace == view.settings.namespace && is_under_its_key && !view.facts.awaits_its_plan(open);
        let is_a_copy = || view.ledger.slots.iter().any(|slot| *slot.id() == open.id);
        if !is_ours || view.holder(plan, name).is_some() || is_a_copy() {
            return;
        }
        let stamp = Stamp {
            plan: open.plan.clone(),
            node: name.clone(),
            slot: open.id.clone(),
            attempt: open.attempt,
            step: Step::Upgrade,
            target: open.target.clone(),
            job_digest: open.job_digest.clone(),
            reboots: false,
        };
        let unknown = "its Job and its slot in the ledger are both gone, so what ran is unknown";
        let failure = Failure { started: true, ..self.ledger.new_failure(FailureStage::Upgrade, unknown) };
        let found =
            Found::new(view, stamp, node, State::Failed { failure, job: FailedJob::None, retry_requested: false });
        self.add(plan, node, found, Some(open));
    }

    fn add(&mut self, plan: PlanId, node: NodeId, mut found: Found, open: Option<&OpenSlot>) {
        let view = &**self.ledger;
        if let Some(open) = open {
            found.follow_mark(open);
        }
        let Found { key, mut attempt, state, since, claim } = found;
        let is_claimed = view.node(node).unschedulable && view.lists_claim(view.node(node), &key.id);
        let claim = if is_claimed { claim.with_cordon() } else { claim };
        let failure =
            if let State::Failed { failure, .. } = &state { Some(failure) } else { attempt.earlier_failure.as_ref() };
        attempt.repairs = view.standing_by_label(plan, node) == Standing::Done
            && view.active_target(plan).is_some_and(|active| attempt.target.serves(&active.target))
            && failure.is_some_and(Failure::has_touched_node);
        self.ledger.add(plan, Slot::adopted(key, attempt, state, since, claim), ChangeKind::Adopted);
    }
}

impl Found {
    fn new(view: &View, stamp: Stamp, node: NodeId, state: State) -> Self {
        let node = view.node(node);
        let key = SlotKey { id: stamp.slot, plan: stamp.plan, node: stamp.node, node_uid: node.uid.clone() };
        let attempt = Attempt {
            serial: stamp.attempt,
            number: stamp.attempt,
            target: stamp.target,
            job_digest: stamp.job_digest,
            reboots: stamp.reboots,
            admitted: view.now,
            boot_id: node.boot_id.clone(),
            ..Attempt::default()
        };
        Self { key, attempt, state, since: view.now, claim: NodeClaim::None }
    }

    /// A mark may know more than the Job: a failed drain or release, or what an expired Job did.
    fn follow_mark(&mut self, open: &OpenSlot) {
        self.claim = self.claim.marked();
        let is_same_attempt = open.attempt == self.attempt.serial && open.target == self.attempt.target;
        if is_same_attempt {
            self.attempt.boot_id = open.boot_id.clone();
        }
        match &open.progress {
            Progress::Succeeded(at) if is_same_attempt => {
                (self.state, self.since) = (State::Settling { job: self.state.job().cloned() }, *at);
                self.attempt.upgrade_started = true;
            }
            Progress::Succeeded(_) => {}
            Progress::Running => self.attempt.earlier_failure = open.earlier.clone(),
            Progress::Failed(failure) => {
                let failure = Failure { message: capacity::failure_message(&failure.message), ..failure.clone() };
                if !is_same_attempt {
                    self.attempt.earlier_failure = Some(failure);
                    return;
                }
                let job = self.state.job().cloned().filter(|_| !matches!(self.state, State::Withdrawing { .. }));
                (self.since, self.attempt.upgrade_started) = (failure.at, failure.follows_success());
                self.state = State::Failed { failure, job: FailedJob::new(job, false), retry_requested: false };
            }
        }
    }
}

/// Whether system-upgrade-controller stopped before it had dealt with this finished Job of its own.
fn was_left_unrecorded(view: &View, plan: PlanId, node: NodeId, job: &JobFacts) -> bool {
    let (node, plan) = (view.node(node), view.plan(plan));
    let is_newer_than_mark =
        node.mark(&plan.mark).and_then(|mark| mark.last.as_ref()).is_none_or(|last| last.at < job.created);
    plan.facts.as_ref().is_some_and(|facts| facts.inherited_applying.contains(node.hostname()))
        && node.labels.text(&names::done_label(&plan.name)) != Some(&job.hash)
        && is_newer_than_mark
}

/// For a Job of system-upgrade-controller.
fn stamp_for(view: &View, plan: PlanId, job: &JobFacts) -> Stamp {
    let spec = &view.plan(plan).spec;
    let current = view.active_target(plan).map(|active| &active.target).filter(|target| target.hash == job.hash);
    let own = Target { version: job.version.clone(), hash: job.hash.clone(), run: None, content: None };
    Stamp {
        plan: job.plan.clone(),
        node: job.node.clone(),
        slot: short_digest([&*job.uid]),
        attempt: 1,
        step: Step::Upgrade,
        target: current.unwrap_or(&own).running(&spec.content),
        job_digest: spec.job_digest.clone(),
        reboots: false,
    }
}

/// The outcome of other work must never pass for this Job's, which may be of another target.
fn is_overtaken(job: &JobFacts, open: &OpenSlot) -> bool {
    let is_other_work =
        |stamp: &Stamp| open.attempt > stamp.attempt || (open.attempt == stamp.attempt && open.target != stamp.target);
    job.state != JobState::Running
        && open.progress != Progress::Running
        && job.stamp.as_ref().is_some_and(is_other_work)
}

fn step_of(job: &JobFacts) -> Step {
    job.stamp.as_ref().map_or(Step::Upgrade, |stamp| stamp.step)
}
