//! Asks the policies that select a Plan, and gathers their verdicts. A policy that cannot answer holds.

mod asides;
mod asking;
mod firings;
mod opinions;
mod rank;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use self::asking::{Asking, Until};
pub(super) use self::opinions::{Opinion, Opinions};
use super::{LedgerEditor, Output};
use crate::facts::NodeId;
use crate::plan::names;
use crate::rollout::{
    Cause, Focus, Heard, Hook, Order, PlanId, Policies, PolicyInfo, PolicyState, Reason, Verdict, View, WaitSource,
    WhatIf,
};

pub(super) struct PolicyPanel<'a> {
    policies: &'a mut dyn Policies,
    focus: Option<Focus<'a>>,
    heard: Vec<Heard>,
    order: Order,
    /// Why a Plan is held at every step, for want of a policy that it requires.
    lacking: HashMap<PlanId, Arc<Reason>>,
    wrote_notes: bool,
}

impl<'a> PolicyPanel<'a> {
    pub fn new(policies: &'a mut dyn Policies, focus: Option<Focus<'a>>) -> Self {
        Self {
            policies,
            focus,
            heard: Vec::new(),
            order: Order::default(),
            lacking: HashMap::new(),
            wrote_notes: false,
        }
    }

    /// Gives every verdict on the Plan and the node in focus, and their place in the order.
    pub fn finish(self) -> (Vec<Heard>, Order) {
        self.policies.end_pass();
        (self.heard, self.order)
    }

    pub fn wrote_notes(&self) -> bool {
        self.wrote_notes
    }

    /// For a change to the ledger that a policy could make anew in every pass, as it could a note.
    pub fn count_as_note(&mut self) {
        self.wrote_notes = true;
    }

    /// Policies see the `what_if` for as long as the result lives, and nothing else ever does.
    pub fn asking<'q, 'l, 'o>(
        &'q mut self,
        ledger: &'q mut LedgerEditor<'l>,
        out: &'q mut Output<'o>,
        what_if: WhatIf,
    ) -> Asking<'q, 'a, 'l, 'o> {
        Asking::new(self, ledger, out, what_if)
    }

    /// Comes before any question. It finds the policies that are still broken, and those that a Plan requires in vain.
    pub fn check_policies(&mut self, ledger: &mut LedgerEditor<'_>) {
        for policy in 0..ledger.policies.len() {
            if ledger.policies[policy].state == PolicyState::Ready
                && let Err(fault) = self.policies.confirm(policy, ledger.shared_view())
            {
                ledger.view_mut().policies[policy].state = PolicyState::Broken(fault);
            }
        }
        ledger.asked().unknown_read = None;
        self.lacking = ledger.plan_ids().filter_map(|plan| Some((plan, Arc::new(lacking(ledger, plan)?)))).collect();
    }

    /// What a policy that the Plan requires, and that is not there, is taken to say to everything.
    pub fn missing_policy(&self, plan: PlanId) -> Option<Opinion> {
        let reason = self.lacking.get(&plan)?.clone();
        Some(Opinion { source: WaitSource::Core(Cause::Requires), verdict: Verdict::Wait(reason) })
    }

    /// Keeps a policy's first verdict in each hook on the Plan and the node in focus.
    fn hear(
        &mut self,
        view: &View,
        policy: usize,
        hook: Hook,
        (plan, node): (PlanId, Option<NodeId>),
        verdict: &Verdict,
    ) {
        let Some(focus) = self.focus.filter(|focus| focus.plan == &*view.plan(plan).name) else { return };
        let node = node.map(|node| view.node(node).name.clone());
        let in_focus = match (&node, focus.node) {
            (Some(node), Some(wanted)) => &**node == wanted,
            (Some(_), None) => !matches!(hook, Hook::Admit | Hook::Need),
            (None, _) => true,
        };
        let info = &view.policies[policy];
        let same = |heard: &&mut Heard| heard.policy == info.name && heard.hook == hook && heard.node == node;
        match self.heard.iter_mut().find(same) {
            // `proceed` is asked for each step in turn, and the one that holds is the one to tell.
            Some(heard) if hook == Hook::Proceed && heard.verdict == Verdict::Pass => heard.verdict = verdict.clone(),
            None if in_focus => {
                let (policy, shadow, verdict) = (info.name.clone(), info.shadow, verdict.clone());
                self.heard.push(Heard { policy, shadow, hook, node, verdict });
            }
            _ => {}
        }
    }
}

/// Names the policies that the Plan requires and that can neither answer nor hold it by themselves.
fn lacking(view: &View, id: PlanId) -> Option<Reason> {
    let plan = view.plan(id);
    let required: Vec<&str> = match &plan.facts {
        Some(facts) => facts.annotations.list(names::REQUIRES).collect(),
        None => view.record(id)?.requires.iter().map(|name| &**name).collect(),
    };
    let has_its_say = |at: usize, info: &PolicyInfo| match info.state {
        PolicyState::Ready => true,
        PolicyState::Loading => !info.shadow && plan.policies.contains(&at),
        PolicyState::Broken(_) => false,
    };
    let is_missing =
        |name: &&str| !view.policies.iter().enumerate().any(|(at, info)| *info.name == **name && has_its_say(at, info));
    let missing = required.into_iter().filter(is_missing).collect::<Vec<_>>().join(", ");
    (!missing.is_empty()).then(|| {
        let remedy = format!("install {missing}, or take it out of the Plan's {} annotation", names::REQUIRES);
        Reason::new(format!("the Plan requires policies that are not loaded: {missing}")).awaiting_person(remedy)
    })
}
