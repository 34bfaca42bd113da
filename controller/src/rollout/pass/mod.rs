//! One pass, step by step. Each step is a file.

mod admit;
mod adopt;
mod approach;
mod ask;
mod baselines;
mod evict;
mod failed;
mod given_back;
mod inherit;
mod job_writes;
mod node_writes;
mod observe;
mod old_marks;
mod open_jobs;
mod rank;
mod release;
mod summary;
mod targets;
mod withdraw;

use std::sync::Arc;

use jiff::SignedDuration;

use self::open_jobs::OpenJobs;
use super::wait::Waits;
use super::{
    Action, Cause, Census, Change, ChangeKind, Course, Focus, Input, Ledger, Outcome, Part, Phase, PlanId, Policies,
    Reason, Remark, Slot, SlotId, View, Word,
};
use crate::facts::{Facts, JobFacts, NodeFacts, Text, Timestamp};

/// How long a request that was turned down is left alone.
const AFTER_REFUSAL: SignedDuration = SignedDuration::from_secs(5);

/// How long a node's failure outlasts the node, or its selection, since either may be back in a moment.
const CHURN_TAKES: SignedDuration = SignedDuration::from_secs(10);

struct Pass<'a> {
    facts: &'a Facts,
    now: Timestamp,
    focus: Option<Focus<'a>>,
    policies: &'a mut dyn Policies,
    view: Arc<View>,
    open_jobs: OpenJobs<'a>,
    /// Jobs that no slot wants.
    strays: Vec<&'a JobFacts>,
    /// Slots that ask to be admitted again.
    retries: Vec<SlotId>,
    /// By Plan.
    findings: Vec<Findings>,
    notes_written: bool,
    outcome: Outcome,
}

/// What the pass has to say about one Plan.
#[derive(Default)]
struct Findings {
    waits: Waits,
    /// A policy has said stop.
    stopped: bool,
    /// Why it is held at every step for want of a policy that it requires.
    lacks_policy: Option<Arc<Reason>>,
    /// The failed slots that nothing is going to retry.
    staying: Vec<SlotId>,
    locked: Option<Text>,
    channel_error: Option<Text>,
    remarks: Vec<Remark>,
    parts: Vec<Part>,
}

pub(super) fn run<'a>(input: Input<'a>, policies: &'a mut dyn Policies, census: &mut Census) -> Outcome {
    let empty = Ledger::default();
    let stored = input.ledger.unwrap_or(&empty);
    let mut view = View::new(input.facts.clone(), input.settings.clone(), input.now, std::mem::take(census));
    view.policies = policies.begin_pass(input.now);
    let mut pass = Pass {
        facts: input.facts,
        now: input.now,
        focus: input.focus,
        policies,
        view: Arc::new(view),
        open_jobs: OpenJobs::of(&input.facts.jobs),
        strays: Vec::new(),
        retries: Vec::new(),
        findings: Vec::new(),
        notes_written: false,
        outcome: Outcome::default(),
    };

    pass.open(stored);
    if let Some(why) = input.standstill {
        for plan in pass.view.plan_ids() {
            pass.wait(plan, None, Cause::Standstill, Reason::new(why));
        }
    } else {
        pass.catch_up();
        let caught_up = pass.view.ledger.slots.clone();
        pass.decide(input.ledger.is_none());
        pass.offer_ledger(stored, &caught_up);
    }
    pass.summarise();

    pass.policies.end_pass();
    pass.outcome.needs.leases = std::mem::take(&mut pass.view.asked().leases);
    *census = std::mem::take(&mut pass.view_mut().census);
    pass.outcome
}

impl<'a> Pass<'a> {
    fn decide(&mut self, rebuilding: bool) {
        self.adopt(rebuilding);
        self.view.slot_ids().for_each(|slot| self.observe(slot));
        self.begin_rollouts();
        self.confirm_policies();
        self.check_required_policies();
        self.supersede();
        self.release();
        self.view.slot_ids().for_each(|slot| self.advance(slot));
        if self.review() {
            // A target that waited for that end must be in line before the next slots are given out.
            self.supersede();
        }
        // Creating a ledger succeeds however late, should another have been made and deleted meanwhile.
        if !rebuilding || self.focus.is_some() {
            self.admit();
        }
        self.note_approvals();
        self.write_nodes();
        self.write_jobs();
        self.forget_deleted_plans();
    }

    fn advance(&mut self, slot: SlotId) {
        match self.view.slot(slot).phase {
            Phase::Admitted | Phase::Preparing | Phase::Draining => self.approach(slot),
            Phase::Upgrading => self.upgrading(slot),
            Phase::Failed if self.view.node_of(slot).is_none() => {}
            Phase::Failed => self.failed(slot),
            Phase::Withdrawing => self.withdrawing(slot),
            Phase::Settling | Phase::Released => {}
        }
    }

    /// What `catch_up` changed can be worked out again, so it rides with the next write while more are to come.
    fn offer_ledger(&mut self, stored: &Ledger, caught_up: &[Slot]) {
        let ledger = &self.view.ledger;
        let come_to_rest = ledger.slots.is_empty() && !stored.slots.is_empty();
        if ledger.plans == stored.plans && ledger.slots == caught_up && !come_to_rest {
            return;
        }
        // A policy that notes the time in every pass must not have the passes follow each other without end.
        let before = || Ledger { slots: caught_up.to_vec(), ..stored.clone() }.without_notes();
        self.outcome.again = !self.notes_written || ledger.clone().without_notes() != before();
        self.outcome.ledger = Some(ledger.clone());
    }

    fn view_mut(&mut self) -> &mut View {
        let view = Arc::get_mut(&mut self.view).expect("policies keep no copy of the view");
        view.revision += 1;
        view
    }

    fn slot_mut(&mut self, slot: SlotId) -> &mut Slot {
        &mut self.view_mut().ledger.slots[slot.index()]
    }

    fn course_mut(&mut self, plan: PlanId) -> Option<&mut Course> {
        let name = self.view.plan(plan).name.clone();
        self.view_mut().ledger.plans.get_mut(&name).map(|record| &mut record.current)
    }

    fn enter(&mut self, slot: SlotId, phase: Phase) {
        let now = self.now;
        self.slot_mut(slot).enter(phase, now);
    }

    fn node_of(&self, slot: SlotId) -> Option<&'a NodeFacts> {
        self.facts.nodes.get(self.view.node_of(slot)?)
    }

    fn job_of(&self, slot: SlotId) -> Option<&'a JobFacts> {
        self.facts.jobs.get(&self.view.slot(slot).job.as_ref()?.uid)
    }

    /// Gives whether the time has come, and otherwise asks for a pass then.
    fn is_due(&mut self, at: Timestamp) -> bool {
        if at > self.now {
            self.outcome.wake = Some(self.outcome.wake.map_or(at, |wake| wake.min(at)));
        }
        at <= self.now
    }

    fn wake_at(&mut self, at: Option<Timestamp>) {
        if let Some(at) = at {
            self.is_due(at);
        }
    }

    fn wait(&mut self, plan: PlanId, node: Option<&Text>, cause: Cause, reason: Reason) {
        self.wake_at(reason.until);
        self.findings[plan.index()].waits.add(Word::Core(cause), node, Arc::new(reason), false);
    }

    fn slot_waits(&mut self, slot: SlotId, cause: Cause, reason: Reason) {
        let node = self.view.slot(slot).node.clone();
        self.wait(self.view.plan_of(slot), Some(&node), cause, reason);
    }

    /// Asks for an action, unless it was just turned down. Gives the words of that refusal.
    fn attempt(&mut self, action: Action) -> Option<Reason> {
        let facts = self.facts;
        let refusal = (!facts.refusals.is_empty()).then(|| facts.refusals.get(&action.subject())).flatten();
        let words = refusal.map(|refusal| Reason::new(format!("cannot {}: {}", action.describe(), refusal.cause)));
        // A refusal from the future means that the clock has jumped back.
        if refusal.is_none_or(|refusal| refusal.at > self.now || self.is_due(after(refusal.at, AFTER_REFUSAL))) {
            self.outcome.actions.push(action);
        }
        words
    }

    fn act(&mut self, slot: SlotId, action: Action) {
        if let Some(refused) = self.attempt(action) {
            self.slot_waits(slot, Cause::Refused, refused);
        }
    }

    fn tell(&mut self, slot: SlotId, kind: ChangeKind, reason: Option<Text>) {
        let Slot { plan, node, target, .. } = self.view.slot(slot);
        let detail = reason.unwrap_or_else(|| target.version.clone());
        self.outcome.changes.push(Change { plan: plan.clone(), node: Some(node.clone()), kind, detail });
    }
}

fn after(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}
