//! Makes every change to the ledger within a pass, and keeps the rollouts in step with their slots.

use std::ops::Deref;
use std::sync::Arc;

use super::entries;
use crate::facts::{Facts, Failure, FailureStage, JobFacts, NodeFacts, Text, Timestamp};
use crate::rollout::{
    ActiveTarget, Change, ChangeKind, Ending, Entry, Event, IllegalEvent, Ledger, NodeIndex, Phase, PlanId, PlanRecord,
    Rollout, Slot, SlotEvent, SlotId, Standing, Starts, Transition, View, capacity,
};

/// It reads as the [`View`] that it edits.
pub(super) struct LedgerEditor<'a> {
    /// The view's facts, which can stay borrowed while the view changes.
    pub facts: &'a Facts,
    view: Arc<View>,
    changes: Vec<Change>,
    entries: Vec<Entry>,
    illegal: Vec<IllegalEvent>,
}

impl Deref for LedgerEditor<'_> {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl<'a> LedgerEditor<'a> {
    /// `view` has its Plans, and gets the stored records and slots.
    pub fn open(facts: &'a Facts, view: Arc<View>, stored: &Ledger) -> Self {
        let mut editor = Self { facts, view, changes: Vec::new(), entries: Vec::new(), illegal: Vec::new() };
        let view = editor.view_mut();
        view.node_index.refresh(&facts.nodes, |plan| facts.plans.contains_key(plan));
        view.ledger = Ledger { granted: stored.granted, plans: stored.plans.clone(), ..Ledger::default() };
        view.ledger.starts = Some(open_starts(facts, stored, view.now));
        for record in view.ledger.plans.values_mut() {
            record.current.pinned = facts.live_digests.restore_spec(record.current.pinned.clone());
        }
        for mut slot in stored.slots.iter().cloned() {
            // A half-upgraded node stays failed though its Node is deleted and created again.
            let replacement = facts.nodes.named(slot.node()).filter(|node| node.uid != *slot.node_uid());
            if let Some(node) = replacement.filter(|_| slot.failure().is_some_and(Failure::has_touched_node)) {
                let replaced = slot.apply(SlotEvent::NodeReplaced(node.uid.clone()), editor.now);
                editor.illegal.extend(replaced.err());
            }
            let plan = editor.find_plan(slot.plan()).expect("every slot's Plan is in the view");
            editor.view_mut().add_slot(plan, slot);
        }
        editor
    }

    pub fn finish(mut self) -> (Vec<Change>, Vec<IllegalEvent>, NodeIndex) {
        let index = std::mem::take(&mut self.view_mut().node_index);
        (self.changes, self.illegal, index)
    }

    pub fn take_entries(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.entries)
    }

    /// The ledger as it would be stored now.
    pub fn stored(&self) -> &Ledger {
        &self.view.ledger
    }

    pub fn shared_view(&self) -> &Arc<View> {
        &self.view
    }

    pub fn view_mut(&mut self) -> &mut View {
        let view = Arc::get_mut(&mut self.view).expect("policies keep no copy of the view");
        view.revision += 1;
        view
    }

    pub fn slot_node(&self, slot: SlotId) -> Option<&'a NodeFacts> {
        self.facts.nodes.get(self.node_of(slot)?)
    }

    pub fn slot_job(&self, slot: SlotId) -> Option<&'a JobFacts> {
        self.facts.jobs.get(&self.slot(slot).job()?.uid)
    }

    pub fn apply(&mut self, slot: SlotId, event: SlotEvent) {
        self.apply_because(slot, event, None);
    }

    /// Every change to a slot in the ledger comes through here. `why` is for the history, if the event does not say.
    pub fn apply_because(&mut self, slot: SlotId, event: SlotEvent, why: Option<Text>) {
        let (now, why) = (self.now, why.or_else(|| entries::cause(self, slot, &event)));
        self.forget_harmless_start(slot, &event);
        match self.view_mut().ledger.slots[slot.index()].apply(event, now) {
            Ok(transition) if transition.from == transition.to => {}
            Ok(transition) => {
                self.entries.push(entries::of_phase(&self.view, slot, why.unwrap_or_default()));
                self.follow(slot, transition);
            }
            Err(illegal) => self.illegal.push(illegal),
        }
        debug_assert_eq!(self.illegal, []);
    }

    /// Keeps the rollout's own record of its slots.
    fn follow(&mut self, id: SlotId, Transition { from, to }: Transition) {
        let (slot, plan, now) = (self.slot(id), self.plan_of(id), self.now);
        if !self.is_current(id) || slot.attempt().not_needed {
            return;
        }
        let is_done = slot.ending() == Some(Ending::Done);
        let has_run = is_done || (matches!(to, Phase::Rebooting | Phase::Settling) && from != Phase::Failed);
        let Some(target) = self.active_target_mut(plan).filter(|_| has_run) else { return };
        target.last_release = if is_done { Some(now) } else { target.last_release };
        if let Some(rollout) = &mut target.rollout {
            rollout.upgrade_started = true;
            rollout.released =
                rollout.released.saturating_add(is_done.into()).saturating_sub((from == Phase::Released).into());
        }
    }

    pub fn grant(&mut self, plan: PlanId, slot: Slot) -> SlotId {
        self.begin_rollout(plan);
        self.view_mut().ledger.granted += 1;
        let id = self.add(plan, slot, ChangeKind::Admitted);
        self.count_start(id);
        id
    }

    /// Grants a slot and ends it at once, since a policy says that its node does not need the Plan.
    pub fn leave_out(&mut self, plan: PlanId, slot: Slot, why: &str) {
        self.begin_rollout(plan);
        self.view_mut().ledger.granted += 1;
        let detail = format!("{} ({why})", slot.target().version);
        let id = self.view_mut().add_slot(plan, slot);
        self.report(id, ChangeKind::NotNeeded, Some(detail.into()));
        self.apply_because(id, SlotEvent::NotNeeded, Some(why.into()));
    }

    pub fn count_start(&mut self, id: SlotId) {
        let (now, plan, node) = (self.now, self.slot(id).plan().clone(), self.slot(id).node().clone());
        self.starts_mut().add(now, &plan, &node);
    }

    /// A slot that ends with nothing done to its node takes nothing from a rate.
    fn forget_harmless_start(&mut self, id: SlotId, event: &SlotEvent) {
        let slot = self.slot(id);
        // Without a cordon, the mark is all that a slot puts on its node before `upgrade`.
        let has_run = slot.attempt().signalled || slot.attempt().upgrade_started || slot.is_half_upgraded();
        let has_only_marked = !has_run && !self.plan(self.plan_of(id)).spec.cordons();
        let is_harmless = match event {
            SlotEvent::NotNeeded => slot.job().is_some(),
            SlotEvent::Ended { ending: Ending::Returned, .. } => {
                (!slot.claim().is_marked() || has_only_marked) && !slot.has_run_before()
            }
            _ => false,
        };
        if is_harmless {
            let (admitted, plan, node) = (slot.attempt().admitted, slot.plan().clone(), slot.node().clone());
            self.starts_mut().forget(admitted, &plan, &node);
        }
    }

    fn starts_mut(&mut self) -> &mut Starts {
        Arc::make_mut(self.view_mut().ledger.starts.get_or_insert_default())
    }

    pub fn add(&mut self, plan: PlanId, slot: Slot, how: ChangeKind) -> SlotId {
        let id = self.view_mut().add_slot(plan, slot);
        self.report(id, how, None);
        let why = match (how, self.slot(id).failure()) {
            (ChangeKind::Admitted, _) => "every policy admits it".into(),
            (_, Some(failure)) => format!("found failed: {}", failure.message).into(),
            (_, None) => "found under way".into(),
        };
        self.entries.push(entries::of_phase(&self.view, id, why));
        id
    }

    /// A failure of this moment that nothing more is known of.
    pub fn new_failure(&self, stage: FailureStage, message: &str) -> Failure {
        let started = stage == FailureStage::Release;
        Failure { stage, at: self.now, message: message.into(), started, ..Failure::default() }
    }

    pub fn fail(&mut self, id: SlotId, failure: Failure, keeps_job: bool) {
        let failure = Failure {
            message: capacity::failure_message(&failure.message),
            started_earlier: self.slot(id).is_half_upgraded(),
            deselected: self.slot_standing_by_label(id) == Some(Standing::Unselected),
            ..failure
        };
        self.report(id, ChangeKind::Failed, Some(failure.message.clone()));
        let (plan, has_run) = (self.plan_of(id), failure.started && self.is_current(id));
        if let Some(rollout) = self.rollout_mut(plan).filter(|_| has_run) {
            rollout.upgrade_started = true;
        }
        self.apply(id, SlotEvent::Failed { failure, keeps_job });
    }

    /// `why` is given for an end that has not been reported yet.
    pub fn end(&mut self, id: SlotId, ending: Ending, why: Option<Text>) {
        if why.is_some() || ending == Ending::Done {
            self.report(id, ending.into(), why.clone());
        }
        let plan = self.plan_of(id);
        let skipped = self.active_target(plan).filter(|_| ending == Ending::Skipped);
        let skipped = skipped.map(|active| active.target.running(&self.plan(plan).spec.content));
        self.apply_because(id, SlotEvent::Ended { ending, skipped }, why);
    }

    /// Adds a change for the Plan's Events. Without a reason it names the version.
    pub fn report(&mut self, id: SlotId, kind: ChangeKind, reason: Option<Text>) {
        let slot = self.slot(id);
        let detail = reason.unwrap_or_else(|| slot.target().version.clone());
        let change = Change { plan: slot.plan().clone(), node: Some(slot.node().clone()), kind, detail };
        // These two leave the slot in its phase, so no transition tells of them.
        let event = match (kind, slot.phase()) {
            (ChangeKind::PodFailed, _) => Some(Event::PodFailed),
            (ChangeKind::Failed, Phase::Failed) => Some(Event::Failed),
            _ => None,
        };
        self.entries.extend(event.map(|event| entries::of_slot(&self.view, id, event, change.detail.clone())));
        self.changes.push(change);
    }

    pub fn begin_rollout(&mut self, plan: PlanId) {
        let now = self.now;
        let has_begun = |target: &ActiveTarget| target.rollout.is_some() && target.first_began.is_some();
        if !self.active_target(plan).is_none_or(has_begun)
            && self.active_target_mut(plan).is_some_and(|it| it.begin(now))
        {
            self.report_rollout(plan, ChangeKind::Began);
            self.add_entry(plan, Event::Began, self.describe_counts(plan));
        }
    }

    pub fn end_rollout(&mut self, plan: PlanId) {
        let now = self.now;
        if let Some(target) = self.active_target_mut(plan) {
            (target.rollout, target.ended) = (None, Some(now));
        }
        self.report_rollout(plan, ChangeKind::Ended);
        self.add_entry(plan, Event::Ended, self.describe_counts(plan));
    }

    /// Begins a run for a firing. What is left of the last rollout becomes part of it.
    pub fn fire(&mut self, plan: PlanId, firing: Timestamp) {
        let now = self.now;
        if let Some(target) = self.active_target_mut(plan) {
            (target.schedule.last_firing, target.schedule.running, target.appeared) = (Some(firing), true, now);
            (target.rollout, target.first_began, target.last_release, target.ended) = (None, None, None, None);
        }
        self.add_entry(plan, Event::Fired, format!("the firing of {firing}"));
        let (plan, detail) = (self.plan(plan).name.clone(), firing.to_string().into());
        self.changes.push(Change { plan, node: None, kind: ChangeKind::Fired, detail });
    }

    pub fn note_left_to_mark(&mut self, id: SlotId) {
        let why = "its Plan is deleted, and the node's mark keeps how it stands".into();
        self.entries.push(entries::of_slot(&self.view, id, Event::Returned, why));
    }

    pub fn put_record(&mut self, plan: PlanId, record: PlanRecord) {
        let (name, target) = (self.plan(plan).name.clone(), record.current.target.clone());
        if self.rollout(plan).is_some() && record.current.rollout.is_none() {
            self.add_entry(plan, Event::CutShort, format!("its target is now {}", target.version));
        }
        let before = self.view_mut().ledger.plans.insert(name, record).map(|record| record.current.target);
        let why = match before {
            None => "its first",
            Some(before) if before.version != target.version => &format!("it was {}", before.version),
            Some(before) if before.hash != target.hash => "its hash has changed",
            Some(before) if target.run.is_some() && before.run != target.run => "it is to run again",
            Some(before) if before.content.is_some() && !before.serves(&target) => "what its Job runs has changed",
            Some(_) => return,
        };
        self.add_entry(plan, Event::Target, why.to_owned());
    }

    pub fn rollout_mut(&mut self, plan: PlanId) -> Option<&mut Rollout> {
        self.active_target_mut(plan)?.rollout.as_mut()
    }

    pub fn forget_deleted_plans(&mut self) {
        let facts = self.facts;
        let Ledger { plans, slots, .. } = &mut self.view_mut().ledger;
        let is_over = |name: &Text| !facts.plans.contains_key(name) && slots.iter().all(|slot| slot.plan() != name);
        let forgotten = Vec::from_iter(plans.extract_if(.., |name, _| is_over(name)));
        for (name, record) in forgotten.into_iter().filter(|(_, record)| record.current.rollout.is_some()) {
            let entry = Entry::new(self.now, Event::CutShort, "the Plan is deleted").of_plan(&name);
            self.entries.push(Entry { version: Some(record.current.target.version), ..entry });
        }
    }

    pub fn active_target_mut(&mut self, plan: PlanId) -> Option<&mut ActiveTarget> {
        let name = self.plan(plan).name.clone();
        self.view_mut().ledger.plans.get_mut(&name).map(|record| &mut record.current)
    }

    fn add_entry(&mut self, plan: PlanId, event: Event, reason: String) {
        let version = self.active_target(plan).map(|active| active.target.version.clone());
        self.entries.push(Entry { version, ..Entry::new(self.now, event, reason).of_plan(&self.plan(plan).name) });
    }

    fn describe_counts(&self, plan: PlanId) -> String {
        let counts = self.counts(plan);
        let done = format!("{}/{} nodes are done", counts[Standing::Done], counts.total());
        match counts[Standing::Skipped] {
            0 => done,
            skipped => format!("{done}, and {skipped} skipped"),
        }
    }

    fn report_rollout(&mut self, plan: PlanId, kind: ChangeKind) {
        let detail = self.active_target(plan).map(|active| active.target.version.clone()).unwrap_or_default();
        self.changes.push(Change { plan: self.plan(plan).name.clone(), node: None, kind, detail });
    }
}

/// Without a record, any mark or Job of usher's shows that slots were granted which nobody can count any more.
fn open_starts(facts: &Facts, stored: &Ledger, now: Timestamp) -> Arc<Starts> {
    let Some(starts) = &stored.starts else {
        let has_past = stored.granted > 0
            || facts.nodes.iter().any(|node| !node.marks.is_empty())
            || facts.jobs.iter().any(|job| job.stamp.is_some());
        return Arc::new(Starts::begin(now, has_past));
    };
    starts.set_back(now).map_or_else(|| starts.clone(), Arc::new)
}

impl From<Ending> for ChangeKind {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Done => Self::Done,
            Ending::Skipped => Self::Skipped,
            Ending::Returned | Ending::NodeGone => Self::Returned,
        }
    }
}
