//! Makes slots of work that the ledger does not know: after its loss, or on taking over from
//! system-upgrade-controller.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::Pass;
use crate::facts::{
    Failure, FailureStage, JobFacts, JobState, NodeId, OpenSlot, Progress, Stamp, Started, Step, Target, Text,
    short_digest,
};
use crate::plan::names;
use crate::rollout::{ChangeKind, JobRef, Phase, PlanId, Slot, Standing, room};

impl<'a> Pass<'a> {
    pub(super) fn adopt(&mut self, rebuilding: bool) {
        let slots = &self.view.ledger.slots;
        let known: HashSet<&Text> =
            slots.iter().flat_map(|slot| slot.job.iter().map(|job| &job.uid).chain([&slot.id])).collect();
        let is_known = |job: &JobFacts| {
            known.contains(&job.uid) || job.stamp.as_ref().is_some_and(|stamp| known.contains(&stamp.slot))
        };
        let mut jobs: Vec<&JobFacts> = self.open_jobs.all.iter().copied().filter(|job| !is_known(job)).collect();
        // Of several on one node, the one that has got furthest gets the slot.
        jobs.sort_by_key(|job| {
            let progress = job.stamp.as_ref().map(|stamp| (stamp.attempt, stamp.step));
            Reverse((job.state == JobState::Running, progress, job.created))
        });
        for job in jobs {
            self.adopt_job(job, rebuilding);
        }

        let facts = self.facts;
        for node in facts.nodes.needing_attention() {
            for open in facts.nodes[node].marks.iter().filter_map(|(_, mark)| mark.slot.as_deref()) {
                self.adopt_mark(node, open);
            }
        }
    }

    fn adopt_job(&mut self, job: &'a JobFacts, rebuilding: bool) {
        let (Some(plan), node) = (self.view.find_plan(&job.plan), self.facts.nodes.id(&job.node)) else { return };
        let mark = node.and_then(|node| self.facts.nodes[node].mark(&self.view.plan(plan).mark));
        let id = job.stamp.as_ref().map(|stamp| &stamp.slot);
        let holder = self.view.holder(plan, &job.node);
        if holder.is_some_and(|slot| Some(&self.view.slot(slot).id) == id) {
            return;
        }
        let closed = id.is_some() && mark.is_some_and(|mark| mark.closed.as_ref() == id);
        let open = mark.and_then(|mark| mark.slot.as_deref()).filter(|open| Some(&open.id) == id);
        let idle = job.state == JobState::Suspended && self.facts.jobs.started(job) == Started::No;
        // A controller that has been frozen may yet resume an idle Job, so after a loss it counts until it is gone.
        let may_be_resumed = id.is_some() && (rebuilding || open.is_some());
        let ran_on_an_earlier_node =
            job.is_finished() && node.is_some_and(|it| job.created < self.facts.nodes[it].created);
        let is_over = closed || ran_on_an_earlier_node || open.is_some_and(|open| is_overtaken(job, open));
        let Some(node) = node.filter(|_| holder.is_none() && !is_over && (!idle || may_be_resumed)) else {
            if id.is_some() || idle || node.is_none() {
                self.strays.push(job);
            }
            return;
        };
        if id.is_none() && job.is_finished() && !self.was_left_unrecorded(plan, node, job) {
            return;
        }

        let stamp = job.stamp.clone().unwrap_or_else(|| self.stamp_for(plan, job));
        let step = stamp.step;
        let (phase, since) = match (&job.state, step) {
            _ if idle => (Phase::Withdrawing, self.now),
            (JobState::Succeeded { at }, Step::Upgrade) => (Phase::Settling, self.now.min(*at)),
            (_, Step::Prepare) => (Phase::Preparing, self.now),
            (_, Step::Upgrade) => (Phase::Upgrading, self.now.min(job.created)),
        };
        let slot = Slot {
            phase,
            since,
            admitted: self.now.min(job.created),
            job: Some(JobRef { uid: job.uid.clone(), step }),
            started: phase == Phase::Settling,
            inherited: job.cordons,
            marked: job.cordons || rebuilding,
            ..self.slot_of(stamp, node)
        };
        self.add_adopted(plan, slot, open);
    }

    fn adopt_mark(&mut self, node: NodeId, open: &OpenSlot) {
        let Some(plan) = self.view.find_plan(&open.plan) else { return };
        let name = &self.facts.nodes[node].name;
        let is_its_mark = self.facts.nodes[node].mark(&self.view.plan(plan).mark).and_then(|mark| mark.slot.as_deref());
        let copied = || self.view.ledger.slots.iter().any(|slot| slot.id == open.id);
        if *open.namespace != self.view.settings.namespace || is_its_mark != Some(open) {
            return;
        }
        if self.view.holder(plan, name).is_some() || copied() || self.awaits_its_plan(open) {
            return;
        }
        let stamp = Stamp {
            plan: open.plan.clone(),
            node: name.clone(),
            slot: open.id.clone(),
            attempt: open.attempt,
            step: Step::Upgrade,
            target: open.target.clone(),
            recipe: open.recipe.clone(),
        };
        let failure = Failure {
            started: true,
            ..self.failure(
                FailureStage::Upgrade,
                "its Job and its slot in the ledger are both gone, so what ran is unknown",
            )
        };
        let slot = Slot { phase: Phase::Failed, failure: Some(failure), ..self.slot_of(stamp, node) };
        self.add_adopted(plan, slot, Some(open));
    }

    /// Whether it is what a deleted Plan's slot has left on its node. Any cordon that it still claims is lifted.
    pub(super) fn awaits_its_plan(&self, open: &OpenSlot) -> bool {
        open.progress != Progress::Running && !self.facts.plans.contains_key(&open.plan)
    }

    /// Whether system-upgrade-controller stopped before it had dealt with this finished Job of its own.
    fn was_left_unrecorded(&self, plan: PlanId, node: NodeId, job: &JobFacts) -> bool {
        let (node, view) = (&self.facts.nodes[node], self.view.plan(plan));
        let since_marked =
            node.mark(&view.mark).and_then(|mark| mark.last.as_ref()).is_none_or(|last| last.at < job.created);
        view.facts.as_ref().is_some_and(|facts| facts.inherited_applying.contains(node.hostname()))
            && node.labels.text(&names::done_label(&view.name)) != Some(&job.hash)
            && since_marked
    }

    fn stamp_for(&self, plan: PlanId, job: &JobFacts) -> Stamp {
        let spec = &self.view.plan(plan).spec;
        let current = self.view.course(plan).map(|course| &course.target).filter(|target| target.hash == job.hash);
        let own = Target { version: job.version.clone(), hash: job.hash.clone(), run: None, content: None };
        Stamp {
            plan: job.plan.clone(),
            node: job.node.clone(),
            slot: short_digest([&*job.uid]),
            attempt: 1,
            step: Step::Upgrade,
            target: current.unwrap_or(&own).running(&spec.content),
            recipe: spec.recipe.clone(),
        }
    }

    fn slot_of(&self, stamp: Stamp, node: NodeId) -> Slot {
        let node = &self.facts.nodes[node];
        Slot {
            id: stamp.slot,
            plan: stamp.plan,
            node: stamp.node,
            node_uid: node.uid.clone(),
            target: stamp.target,
            recipe: stamp.recipe,
            since: self.now,
            admitted: self.now,
            attempt: stamp.attempt,
            tries: stamp.attempt,
            boot_id: node.boot_id.clone(),
            ..Slot::default()
        }
    }

    fn add_adopted(&mut self, plan: PlanId, mut slot: Slot, open: Option<&OpenSlot>) {
        if let Some(open) = open {
            follow_mark(&mut slot, open);
        }
        let id = self.view_mut().add_slot(plan, slot);
        let claimed = self.node_of(id).is_some_and(|node| self.view.claims(id, node));
        let is_labelled =
            self.view.node_of(id).is_some_and(|it| self.view.standing_by_label(plan, it) == Standing::Done);
        let may_repair = is_labelled && self.view.is_current(id);
        let slot = self.slot_mut(id);
        slot.cordon = claimed || slot.inherited;
        slot.repairs = may_repair && slot.failure.as_ref().is_some_and(Failure::has_touched_node);
        self.tell(id, ChangeKind::Adopted, None);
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

/// A mark may know more than the Job: a failed drain or release, or what an expired Job did.
fn follow_mark(slot: &mut Slot, open: &OpenSlot) {
    slot.marked = true;
    let same_attempt = open.attempt == slot.attempt && open.target == slot.target;
    if same_attempt {
        slot.boot_id = open.boot_id.clone();
    }
    match &open.progress {
        Progress::Succeeded(at) if same_attempt => {
            (slot.phase, slot.since, slot.started, slot.failure) = (Phase::Settling, *at, true, None);
        }
        Progress::Failed(failure) => {
            slot.failure = Some(Failure { message: room::failure_message(&failure.message), ..failure.clone() });
            if same_attempt {
                slot.started = failure.stage == FailureStage::Release;
                slot.job = slot.job.take().filter(|_| slot.phase != Phase::Withdrawing);
                (slot.phase, slot.since) = (Phase::Failed, failure.at);
            }
        }
        Progress::Running => slot.failure = slot.failure.take().or_else(|| open.earlier.clone()),
        Progress::Succeeded(_) => {}
    }
}
