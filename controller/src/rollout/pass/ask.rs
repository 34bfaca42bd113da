//! Asks the policies that select a Plan, and gathers their verdicts. A policy that cannot answer holds.

use std::sync::Arc;

use super::Pass;
use crate::facts::{NodeId, Text, clip};
use crate::plan::names;
use crate::rollout::{
    Answer, Cause, Fault, Heard, Hook, MAX_NOTE_BYTES, Note, Part, PlanId, PolicyInfo, PolicyState, Question, Reason,
    Remark, SlotId, Verdict, View, Word, room,
};

const MAX_REMARKS: usize = 8;
const MAX_PARTS: usize = 64;

/// The verdicts on one subject that were not a pass, in the order of asking.
#[derive(Default)]
pub(super) struct Opinions(pub Vec<Opinion>);

pub(super) struct Opinion {
    pub word: Word,
    pub verdict: Verdict,
}

impl Opinions {
    pub fn enforced(&self) -> impl Iterator<Item = &Opinion> {
        self.0.iter().filter(|opinion| !opinion.word.is_shadow())
    }

    pub fn all_pass(&self) -> bool {
        self.enforced().next().is_none()
    }

    pub fn any_unusable(&self) -> bool {
        self.enforced().any(|opinion| opinion.word.is_unusable())
    }
}

/// Whether a subject that one policy holds is still put to the others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asking {
    Everyone,
    UntilHeld,
}

impl Pass<'_> {
    pub(super) fn poll_plans(&mut self, plans: &[PlanId], ask: impl Fn(&[PlanId]) -> Question<'_>) -> Vec<Opinions> {
        self.poll(plans, |_, plan| (plan, None), ask, Asking::Everyone)
    }

    pub(super) fn poll_slots(&mut self, slots: &[SlotId], ask: impl Fn(&[SlotId]) -> Question<'_>) -> Vec<Opinions> {
        self.poll(slots, |view, slot| (view.plan_of(slot), view.node_of(slot)), ask, Asking::Everyone)
    }

    pub(super) fn poll_slot(&mut self, slot: SlotId, ask: impl Fn(&[SlotId]) -> Question<'_>) -> Opinions {
        self.poll_slots(&[slot], ask).pop().unwrap_or_default()
    }

    pub(super) fn poll_nodes(&mut self, plan: PlanId, nodes: &[NodeId], asking: Asking) -> Vec<Opinions> {
        self.poll(nodes, |_, node| (plan, Some(node)), |nodes| Question::AdmitNodes(plan, nodes), asking)
    }

    pub(super) fn note_waits(&mut self, plan: PlanId, node: Option<&Text>, opinions: &Opinions) {
        for opinion in &opinions.0 {
            self.note_wait(plan, node, opinion);
        }
    }

    pub(super) fn note_wait(&mut self, plan: PlanId, node: Option<&Text>, Opinion { word, verdict }: &Opinion) {
        let Some(reason) = verdict.reason() else { return };
        self.wake_at(reason.until);
        let stops = matches!(verdict, Verdict::Stop(_));
        let findings = &mut self.findings[plan.index()];
        findings.stopped |= stops && !word.is_shadow();
        // A policy that is out of order holds the whole Plan, whichever node it was last asked about.
        let node = node.filter(|_| !word.is_unusable());
        findings.waits.add(word.clone(), node, reason.clone(), stops);
    }

    pub(super) fn confirm_policies(&mut self) {
        for policy in 0..self.view.policies.len() {
            if self.view.policies[policy].state == PolicyState::Ready
                && let Err(fault) = self.policies.confirm(policy, &self.view)
            {
                self.view_mut().policies[policy].state = PolicyState::Broken(fault);
            }
        }
        self.view.asked().blind = None;
    }

    /// One that is only loading holds the Plan by itself.
    pub(super) fn check_required_policies(&mut self) {
        for plan in self.view.plan_ids() {
            let view = self.view.plan(plan);
            let required: Vec<&str> = match &view.facts {
                Some(facts) => facts.annotations.list(names::REQUIRES).collect(),
                None => self.view.record(plan).iter().flat_map(|record| &record.requires).map(|name| &**name).collect(),
            };
            let has_its_say = |(at, info): (usize, &PolicyInfo)| match info.state {
                PolicyState::Ready => true,
                PolicyState::Loading => !info.shadow && view.policies.contains(&at),
                PolicyState::Broken(_) => false,
            };
            let is_missing = |name: &&str| {
                !self.view.policies.iter().enumerate().any(|policy| *policy.1.name == **name && has_its_say(policy))
            };
            let missing = required.into_iter().filter(is_missing).collect::<Vec<_>>().join(", ");
            if !missing.is_empty() {
                let remedy = format!("install {missing}, or take it out of the Plan's {} annotation", names::REQUIRES);
                let reason = Reason::new(format!("the Plan requires policies that are not loaded: {missing}"));
                self.findings[plan.index()].lacks_policy = Some(Arc::new(reason.awaiting_person(remedy)));
            }
        }
    }

    /// What a policy that the Plan requires, and that is not there, is taken to say to everything.
    pub(super) fn missing_policy(&self, plan: PlanId) -> Option<Opinion> {
        let reason = self.findings[plan.index()].lacks_policy.clone()?;
        Some(Opinion { word: Word::Core(Cause::Requires), verdict: Verdict::Wait(reason) })
    }

    /// What a policy that cannot answer says to everything.
    pub(super) fn unusable(&self, policy: usize) -> Option<Opinion> {
        let info = &self.view.policies[policy];
        let reason = match &info.state {
            PolicyState::Ready => return None,
            PolicyState::Loading => Reason::new("it is being loaded").awaiting_fact(format!("policy {}", info.name)),
            PolicyState::Broken(fault) => Reason::new(&fault.cause)
                .awaiting_person(format!("mend or remove the policy's ConfigMap, {}", info.name)),
        };
        let word = Word::Unusable { name: info.name.clone(), shadow: info.shadow };
        Some(Opinion { word, verdict: Verdict::Wait(Arc::new(reason)) })
    }

    /// None if the policy has no such hook, or is out of order.
    pub(super) fn consult(&mut self, policy: usize, question: Question<'_>) -> Option<Answer> {
        let info = &self.view.policies[policy];
        if info.state != PolicyState::Ready || !info.hooks.contains(&question.hook()) {
            return None;
        }
        let answer = self.policies.ask(policy, &self.view, question).and_then(|answer| whole(answer, question));
        let blind = self.view.asked().blind.take();
        let mut answer = match answer {
            Ok(answer) => answer,
            Err(fault) => {
                self.view_mut().policies[policy].state = PolicyState::Broken(fault);
                return None;
            }
        };
        if let Some(unknown) = blind {
            let wait = Verdict::Wait(Arc::new(unknown.reason()));
            let goes_on =
                |verdict: &&mut Verdict| matches!(verdict, Verdict::Pass | Verdict::Retry(_) | Verdict::Skip(_));
            answer.verdicts.iter_mut().filter(goes_on).for_each(|verdict| *verdict = wait.clone());
        }
        self.take_asides(policy, &mut answer);
        Some(answer)
    }

    fn poll<T: Copy>(
        &mut self,
        subjects: &[T],
        about: impl Fn(&View, T) -> (PlanId, Option<NodeId>),
        ask: impl Fn(&[T]) -> Question<'_>,
        asking: Asking,
    ) -> Vec<Opinions> {
        let missing = |&subject: &T| Opinions(Vec::from_iter(self.missing_policy(about(&self.view, subject).0)));
        let mut all: Vec<Opinions> = subjects.iter().map(missing).collect();
        let hook = ask(&[]).hook();
        for policy in 0..self.view.policies.len() {
            let concerns = |&at: &usize| {
                self.view.plan(about(&self.view, subjects[at]).0).policies.contains(&policy)
                    && (asking == Asking::Everyone || all[at].all_pass())
            };
            let places: Vec<usize> = (0..subjects.len()).filter(concerns).collect();
            if places.is_empty() {
                continue;
            }
            let asked: Vec<T> = places.iter().map(|&at| subjects[at]).collect();
            let Some((word, verdicts)) = self.verdicts_of(policy, ask(&asked)) else { continue };
            for (at, verdict) in places.into_iter().zip(verdicts) {
                if self.focus.is_some() {
                    self.hear(policy, hook, about(&self.view, subjects[at]), &verdict);
                }
                if verdict != Verdict::Pass {
                    all[at].0.push(Opinion { word: word.clone(), verdict });
                }
            }
        }
        all
    }

    fn verdicts_of(&mut self, policy: usize, question: Question<'_>) -> Option<(Word, Vec<Verdict>)> {
        let info = &self.view.policies[policy];
        let word = Word::Policy { name: info.name.clone(), hook: question.hook(), shadow: info.shadow };
        if info.state == PolicyState::Ready && question.hook() == Hook::Admit {
            // Better to start no node than to find out in mid-upgrade that a fact cannot be had.
            if let Some(unknown) = info.reads.iter().find_map(|name| self.view.peek(policy, name).err()) {
                return Some((word, vec![Verdict::Wait(Arc::new(unknown.reason())); question.subjects()]));
            }
        }
        let answer = self.consult(policy, question);
        match self.unusable(policy) {
            Some(Opinion { word, verdict }) => Some((word, vec![verdict; question.subjects()])),
            None => Some((word, answer?.verdicts)),
        }
    }

    /// Keeps a policy's first verdict in each hook on the Plan and the node in focus.
    fn hear(&mut self, policy: usize, hook: Hook, (plan, node): (PlanId, Option<NodeId>), verdict: &Verdict) {
        let Some(focus) = self.focus.filter(|focus| focus.plan == &*self.view.plan(plan).name) else { return };
        let node = node.map(|node| self.view.node(node).name.clone());
        let in_focus = match (&node, focus.node) {
            (Some(node), Some(wanted)) => &**node == wanted,
            (Some(_), None) => hook != Hook::Admit,
            (None, _) => true,
        };
        let info = &self.view.policies[policy];
        let same = |heard: &&mut Heard| heard.policy == info.name && heard.hook == hook && heard.node == node;
        match self.outcome.heard.iter_mut().find(same) {
            // `proceed` is asked for each step in turn, and the one that holds is the one to tell.
            Some(heard) if hook == Hook::Proceed && heard.verdict == Verdict::Pass => heard.verdict = verdict.clone(),
            None if in_focus => {
                let (policy, shadow, verdict) = (info.name.clone(), info.shadow, verdict.clone());
                self.outcome.heard.push(Heard { policy, shadow, hook, node, verdict });
            }
            _ => {}
        }
    }

    fn take_asides(&mut self, policy: usize, answer: &mut Answer) {
        self.wake_at(answer.wake);
        let info = &self.view.policies[policy];
        if info.shadow {
            return;
        }
        let name = info.name.clone();
        for (plan, text) in std::mem::take(&mut answer.remarks) {
            self.remark(policy, plan, text);
        }
        for (plan, name, done, total) in std::mem::take(&mut answer.parts) {
            let selected = self.view.plan(plan).policies.contains(&policy);
            let parts = &mut self.findings[plan.index()].parts;
            parts.retain(|part| part.name != name);
            if selected && parts.len() < MAX_PARTS {
                parts.push(Part { name, done, total });
            }
        }
        for note in std::mem::take(&mut answer.notes) {
            self.keep_note(policy, &name, note);
        }
    }

    fn remark(&mut self, policy: usize, plan: PlanId, text: Text) {
        let remark = Remark { policy: self.view.policies[policy].name.clone(), text };
        let remarks = &mut self.findings[plan.index()].remarks;
        if self.view.plan(plan).policies.contains(&policy) && remarks.len() < MAX_REMARKS && !remarks.contains(&remark)
        {
            remarks.push(remark);
        }
    }

    fn keep_note(&mut self, policy: usize, name: &Text, note: Note) {
        let (plan, known, text) = match &note {
            Note::Slot(slot, text) => (self.view.plan_of(*slot), Some(&self.view.slot(*slot).notes), text),
            Note::Rollout(plan, text) => (*plan, self.view.rollout(*plan).map(|rollout| &rollout.notes), text),
        };
        let text = clip(text, MAX_NOTE_BYTES);
        let Some(known) = known.filter(|_| self.view.plan(plan).policies.contains(&policy)) else { return };
        let known = known.get(name).map_or("", |known| known);
        if known == text {
            return;
        }
        if text.len() > known.len() && !room::fits(&self.view.ledger, room::of_note(name, &text)) {
            return self.remark(policy, plan, "its note was not kept: the ledger is full".into());
        }
        self.notes_written = true;
        let notes = match note {
            Note::Slot(slot, _) => Some(&mut self.slot_mut(slot).notes),
            Note::Rollout(..) => self.course_mut(plan).and_then(|course| Some(&mut course.rollout.as_mut()?.notes)),
        };
        let Some(notes) = notes else { return };
        if text.is_empty() {
            notes.remove(name);
        } else {
            notes.insert(name.clone(), text.into());
        }
    }
}

fn whole(answer: Answer, question: Question<'_>) -> Result<Answer, Fault> {
    let (hook, asked) = (question.hook(), question.subjects());
    let given = if hook == Hook::Rank { answer.keys.len() } else { answer.verdicts.len() };
    if given == asked || (hook == Hook::Rank && given == 0) {
        return Ok(answer);
    }
    Err(Fault {
        cause: format!("its {} hook gave {given} answers to {asked} questions", hook.name()).into(),
        retry: None,
    })
}
