//! Puts one question to each policy in turn.

use std::sync::Arc;

use super::{LedgerEditor, Opinion, Opinions, Output, PolicyPanel};
use crate::facts::NodeId;
use crate::rollout::{Answer, Fault, Hook, PlanId, PolicyState, Question, SlotId, Verdict, View, WaitSource, WhatIf};

pub(in crate::rollout::pass) struct Asking<'q, 'p, 'l, 'o> {
    pub(super) panel: &'q mut PolicyPanel<'p>,
    pub(super) ledger: &'q mut LedgerEditor<'l>,
    pub(super) out: &'q mut Output<'o>,
}

/// Whether a subject that one policy holds is still put to the others.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::rollout::pass) enum Until {
    AllHaveAnswered,
    OneHolds,
}

impl Drop for Asking<'_, '_, '_, '_> {
    fn drop(&mut self) {
        self.show(WhatIf::Nothing);
    }
}

impl<'q, 'p, 'l, 'o> Asking<'q, 'p, 'l, 'o> {
    pub(super) fn new(
        panel: &'q mut PolicyPanel<'p>,
        ledger: &'q mut LedgerEditor<'l>,
        out: &'q mut Output<'o>,
        what_if: WhatIf,
    ) -> Self {
        let mut asking = Self { panel, ledger, out };
        asking.show(what_if);
        asking
    }

    /// A change to the view makes policies drop what they have worked out, so none is made in vain.
    fn show(&mut self, what_if: WhatIf) {
        if self.ledger.what_if != what_if {
            self.ledger.view_mut().what_if = what_if;
        }
    }

    pub fn about_plans(mut self, plans: &[PlanId], question: impl Fn(&[PlanId]) -> Question<'_>) -> Vec<Opinions> {
        self.poll(plans, |_, plan| (plan, None), question, Until::AllHaveAnswered)
    }

    pub fn about_slots(mut self, slots: &[SlotId], question: impl Fn(&[SlotId]) -> Question<'_>) -> Vec<Opinions> {
        self.poll(slots, |view, slot| (view.plan_of(slot), view.node_of(slot)), question, Until::AllHaveAnswered)
    }

    pub fn about_slot(self, slot: SlotId, question: impl Fn(&[SlotId]) -> Question<'_>) -> Opinions {
        self.about_slots(&[slot], question).pop().unwrap_or_default()
    }

    pub fn about_admitting_plan(self, plan: PlanId) -> Opinions {
        self.about_plans(&[plan], |plans| Question::AdmitPlans(plans)).pop().unwrap_or_default()
    }

    pub fn about_admitting_nodes(mut self, plan: PlanId, nodes: &[NodeId], until: Until) -> Vec<Opinions> {
        self.poll(nodes, |_, node| (plan, Some(node)), |nodes| Question::AdmitNodes(plan, nodes), until)
    }

    pub fn about_need(mut self, plan: PlanId, nodes: &[NodeId]) -> Vec<Opinions> {
        self.poll(nodes, |_, node| (plan, Some(node)), |nodes| Question::Need(plan, nodes), Until::AllHaveAnswered)
    }

    fn poll<T: Copy>(
        &mut self,
        subjects: &[T],
        about: impl Fn(&View, T) -> (PlanId, Option<NodeId>),
        question: impl Fn(&[T]) -> Question<'_>,
        until: Until,
    ) -> Vec<Opinions> {
        let missing = |&subject: &T| Opinions(Vec::from_iter(self.panel.missing_policy(about(self.ledger, subject).0)));
        let mut all: Vec<Opinions> = subjects.iter().map(missing).collect();
        let hook = question(&[]).hook();
        for policy in 0..self.ledger.policies.len() {
            let concerns = |&at: &usize| {
                self.ledger.plan(about(self.ledger, subjects[at]).0).policies.contains(&policy)
                    && (until == Until::AllHaveAnswered || all[at].all_pass())
            };
            let places: Vec<usize> = (0..subjects.len()).filter(concerns).collect();
            if places.is_empty() {
                continue;
            }
            let asked: Vec<T> = places.iter().map(|&at| subjects[at]).collect();
            let Some((source, verdicts)) = self.verdicts_of(policy, question(&asked)) else { continue };
            for (at, verdict) in places.into_iter().zip(verdicts) {
                if self.panel.focus.is_some() {
                    self.panel.hear(self.ledger, policy, hook, about(self.ledger, subjects[at]), &verdict);
                }
                if verdict != Verdict::Pass {
                    all[at].0.push(Opinion { source: source.clone(), verdict });
                }
            }
        }
        all
    }

    fn verdicts_of(&mut self, policy: usize, question: Question<'_>) -> Option<(WaitSource, Vec<Verdict>)> {
        let info = &self.ledger.policies[policy];
        let source = WaitSource::Policy { name: info.name.clone(), hook: question.hook(), shadow: info.shadow };
        if info.state == PolicyState::Ready && question.hook() == Hook::Admit {
            // Better to start no node than to find out in mid-upgrade that a fact cannot be had.
            if let Some(unknown) = info.reads.iter().find_map(|name| self.ledger.peek(policy, name).err()) {
                return Some((source, vec![Verdict::Wait(Arc::new(unknown.reason())); question.subjects()]));
            }
        }
        let answer = self.call(policy, question);
        match Opinion::of_unusable(&self.ledger.policies[policy]) {
            Some(Opinion { source, verdict }) => Some((source, vec![verdict; question.subjects()])),
            None => Some((source, answer?.verdicts)),
        }
    }

    /// None if the policy has no such hook, or cannot answer.
    pub(super) fn call(&mut self, policy: usize, question: Question<'_>) -> Option<Answer> {
        let info = &self.ledger.policies[policy];
        if info.state != PolicyState::Ready || !info.hooks.contains(&question.hook()) {
            return None;
        }
        self.ledger.asked().unknown_replies.clear();
        let answer = self.panel.policies.ask(policy, self.ledger.shared_view(), question);
        let unknown_read = self.ledger.asked().unknown_read.take();
        let mut answer = match answer.and_then(|answer| check_complete(answer, question)) {
            Ok(answer) => answer,
            Err(fault) => {
                self.ledger.view_mut().policies[policy].state = PolicyState::Broken(fault);
                return None;
            }
        };
        // A verdict that lets something go on must not rest on a read that was not there.
        let unknown_read = unknown_read.map(|unknown| Arc::new(unknown.reason()));
        for (at, verdict) in answer.verdicts.iter_mut().enumerate() {
            if matches!(verdict, Verdict::Pass | Verdict::Retry(_) | Verdict::Skip(_)) {
                let subject = question.subject(self.ledger, at);
                let unknown_reply = || Some(Arc::new(self.ledger.asked().unknown_reply(subject)?.reason()));
                if let Some(reason) = unknown_read.clone().or_else(unknown_reply) {
                    *verdict = Verdict::Wait(reason);
                }
            }
        }
        self.take_asides(policy, &mut answer);
        Some(answer)
    }
}

fn check_complete(answer: Answer, question: Question<'_>) -> Result<Answer, Fault> {
    let (hook, asked) = (question.hook(), question.subjects());
    let given = match question {
        Question::RankPlans(_) | Question::RankNodes(..) => answer.keys.len(),
        Question::Firings(_) => answer.firings.len(),
        _ => answer.verdicts.len(),
    };
    if given == asked || (hook == Hook::Rank && given == 0) {
        return Ok(answer);
    }
    Err(Fault {
        cause: format!("its {} hook gave {given} answers to {asked} questions", hook.name()).into(),
        retry: None,
    })
}
