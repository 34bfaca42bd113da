//! What a pass gathers for its driver: each Plan's waits, the actions, the facts to watch and when to wake.

use std::sync::Arc;

use jiff::SignedDuration;

use super::after;
use super::panel::{Opinion, Opinions};
use crate::facts::{Facts, Text, Timestamp};
use crate::rollout::wait::Waits;
use crate::rollout::{Action, Cause, Needs, Part, PlanId, Reason, Remark, SlotId, Verdict, View, WaitSource};

/// How long a request that was turned down is left alone.
const AFTER_REFUSAL: SignedDuration = SignedDuration::from_secs(5);

pub(super) struct Output<'a> {
    facts: &'a Facts,
    now: Timestamp,
    /// By Plan.
    findings: Vec<Findings>,
    pub actions: Vec<Action>,
    pub needs: Needs,
    pub wake: Option<Timestamp>,
}

/// What the pass has to say about one Plan.
#[derive(Default)]
pub(super) struct Findings {
    pub waits: Waits,
    /// A policy has said stop.
    pub stopped: bool,
    /// The failed slots that nothing is going to retry.
    pub staying: Vec<SlotId>,
    /// Why a policy would refuse a new version.
    pub locked: Option<Text>,
    pub channel_error: Option<Text>,
    pub remarks: Vec<Remark>,
    pub parts: Vec<Part>,
}

impl<'a> Output<'a> {
    pub fn new(facts: &'a Facts, now: Timestamp, plans: usize) -> Self {
        let findings = (0..plans).map(|_| Findings::default()).collect();
        Self { facts, now, findings, actions: Vec::new(), needs: Needs::default(), wake: None }
    }

    pub fn findings(&self, plan: PlanId) -> &Findings {
        &self.findings[plan.index()]
    }

    pub fn findings_mut(&mut self, plan: PlanId) -> &mut Findings {
        &mut self.findings[plan.index()]
    }

    /// Asks for a pass at a time, unless that has come.
    pub fn wake_at(&mut self, at: Option<Timestamp>) {
        self.wake = self.wake.into_iter().chain(at.filter(|at| *at > self.now)).min();
    }

    /// Gives whether the time has come, and otherwise asks for a pass then.
    pub fn wait_until(&mut self, at: Timestamp) -> bool {
        self.wake_at(Some(at));
        at <= self.now
    }

    pub fn wait(&mut self, plan: PlanId, node: Option<&Text>, cause: Cause, reason: Reason) {
        self.wake_at(reason.until);
        self.findings_mut(plan).waits.add(WaitSource::Core(cause), node, Arc::new(reason), false);
    }

    pub fn slot_waits(&mut self, view: &View, slot: SlotId, cause: Cause, reason: Reason) {
        self.wait(view.plan_of(slot), Some(view.slot(slot).node()), cause, reason);
    }

    pub fn note_opinions(&mut self, plan: PlanId, node: Option<&Text>, opinions: &Opinions) {
        opinions.0.iter().for_each(|opinion| self.note_opinion(plan, node, opinion));
    }

    pub fn note_opinion(&mut self, plan: PlanId, node: Option<&Text>, Opinion { source, verdict }: &Opinion) {
        let Some(reason) = verdict.reason() else { return };
        self.wake_at(reason.until);
        let stops = matches!(verdict, Verdict::Stop(_));
        let findings = self.findings_mut(plan);
        findings.stopped |= stops && !source.is_shadow();
        // A policy that cannot answer holds the whole Plan, whichever node it was last asked about.
        findings.waits.add(source.clone(), node.filter(|_| !source.is_unusable()), reason.clone(), stops);
    }

    /// Asks for an action, unless it has just been turned down. Gives the words of its last refusal.
    pub fn request(&mut self, action: Action) -> Option<Reason> {
        let refusals = &self.facts.refusals;
        let refusal = (!refusals.is_empty()).then(|| refusals.get(&action.subject())).flatten();
        let words = refusal.map(|refusal| Reason::new(format!("cannot {}: {}", action.describe(), refusal.cause)));
        // A refusal from the future means that the clock has jumped back.
        if refusal.is_none_or(|refusal| refusal.at > self.now || self.wait_until(after(refusal.at, AFTER_REFUSAL))) {
            self.actions.push(action);
        }
        words
    }

    /// As [`request`](Self::request), with a refusal as the slot's wait.
    pub fn request_for(&mut self, view: &View, slot: SlotId, action: Action) {
        if let Some(refused) = self.request(action) {
            self.slot_waits(view, slot, Cause::Refused, refused);
        }
    }
}
