//! Stands between a pass and its policies, and writes down what each really answered.

use std::sync::Arc;

use usher::facts::{Pairs, Text, Timestamp};
use usher::policy::Registry;
use usher::rollout::{
    Answer, Fault, Hook, Policies, PolicyInfo, PolicyState, Question, SlotId, SlotStep, Verdict, View,
};

use crate::whim::Whim;

/// What a policy can agree to. Slots go by their ids.
#[derive(Clone, Debug, PartialEq)]
pub enum Matter {
    Plan(Text),
    Node { plan: Text, node: Text },
    Evict(Text),
    Upgrade(Text),
    Release(Text),
}

#[derive(Default)]
pub struct Testimony {
    pub pass: u64,
    /// The attempts, by slot id and number, that an enforcing policy asked to have tried again.
    pub retries: Vec<(Text, u32)>,
    /// By Plan and node.
    pub skips: Vec<(Text, Text)>,
    /// The Plans that the controller knew to exist.
    pub plans: Vec<Text>,
    policies: Vec<PolicyInfo>,
    /// By Plan, the policies that select it.
    selections: Vec<(Text, usize)>,
    consents: Vec<(usize, Matter)>,
}

pub struct Witness<'a> {
    registry: &'a mut Registry,
    /// It is asked first.
    whim: Option<&'a mut Whim>,
    /// A planted bug.
    ignores_holds: bool,
    now: Timestamp,
    testimony: Testimony,
}

impl Testimony {
    /// An enforcing policy of the Plan that has not agreed to the matter so many times.
    pub fn objector(&self, plan: &str, matter: &Matter, times: usize) -> Option<&Text> {
        let hook = match matter {
            Matter::Plan(_) | Matter::Node { .. } => Hook::Admit,
            Matter::Evict(_) | Matter::Upgrade(_) => Hook::Proceed,
            Matter::Release(_) => Hook::Release,
        };
        let mut selecting = self.selections.iter().filter(|(name, _)| **name == *plan).map(|(_, policy)| *policy);
        let objector = selecting.find(|&policy| {
            let info = &self.policies[policy];
            let has_a_say = !info.shadow && (info.hooks.contains(&hook) || info.state != PolicyState::Ready);
            has_a_say && self.consents.iter().filter(|(by, to)| *by == policy && to == matter).count() < times
        });
        objector.map(|policy| &self.policies[policy].name)
    }
}

impl<'a> Witness<'a> {
    pub fn new(pass: u64, registry: &'a mut Registry, whim: Option<&'a mut Whim>, ignores_holds: bool) -> Self {
        Self {
            registry,
            whim,
            ignores_holds,
            now: Timestamp::MIN,
            testimony: Testimony { pass, ..Testimony::default() },
        }
    }

    pub fn testify(self) -> Testimony {
        self.testimony
    }

    /// None is the whim.
    fn in_registry(&self, policy: usize) -> Option<usize> {
        policy.checked_sub(self.whim.is_some().into())
    }

    fn write_down(&mut self, policy: usize, view: &View, question: Question<'_>, verdicts: &[Verdict]) {
        if self.testimony.plans.is_empty() {
            for plan in view.facts.plans.values() {
                let all = 0..self.testimony.policies.len();
                let selecting = Vec::from_iter(all.filter(|&at| self.selects(at, &plan.name, Some(&plan.labels))));
                self.testimony.selections.extend(selecting.into_iter().map(|at| (plan.name.clone(), at)));
                self.testimony.plans.push(plan.name.clone());
            }
        }
        let id = |slot: SlotId| view.slot(slot).id().clone();
        let enforces = !self.testimony.policies[policy].shadow;
        for (at, verdict) in verdicts.iter().enumerate() {
            let matter = match (question, verdict) {
                (Question::AdmitPlans(plans), Verdict::Pass) => Matter::Plan(view.plan(plans[at]).name.clone()),
                (Question::AdmitNodes(plan, nodes), Verdict::Pass) => {
                    Matter::Node { plan: view.plan(plan).name.clone(), node: view.node(nodes[at]).name.clone() }
                }
                (Question::Proceed(slots, SlotStep::Evict), Verdict::Pass) => Matter::Evict(id(slots[at])),
                (Question::Proceed(slots, SlotStep::Upgrade), Verdict::Pass) => Matter::Upgrade(id(slots[at])),
                (Question::Release(slots), Verdict::Pass) => Matter::Release(id(slots[at])),
                (Question::Recover(slots), Verdict::Retry(reason)) if enforces => {
                    let is_due = reason.until.is_none_or(|until| until <= self.now);
                    self.testimony
                        .retries
                        .extend(is_due.then(|| (id(slots[at]), view.slot(slots[at]).attempt().serial)));
                    continue;
                }
                (Question::Recover(slots), Verdict::Skip(_)) if enforces => {
                    let slot = view.slot(slots[at]);
                    self.testimony.skips.push((slot.plan().clone(), slot.node().clone()));
                    continue;
                }
                _ => continue,
            };
            self.testimony.consents.push((policy, matter));
        }
    }
}

impl Policies for Witness<'_> {
    fn begin_pass(&mut self, now: Timestamp) -> Vec<PolicyInfo> {
        self.now = now;
        self.testimony.policies =
            self.whim.iter().map(|whim| whim.info()).chain(self.registry.begin_pass(now)).collect();
        self.testimony.policies.clone()
    }

    fn selects(&self, policy: usize, plan: &str, labels: Option<&Pairs>) -> bool {
        match self.in_registry(policy) {
            Some(policy) => self.registry.selects(policy, plan, labels),
            None => self.whim.as_ref().is_some_and(|whim| whim.selects(plan)),
        }
    }

    fn confirm(&mut self, policy: usize, view: &Arc<View>) -> Result<(), Fault> {
        self.in_registry(policy).map_or(Ok(()), |policy| self.registry.confirm(policy, view))
    }

    fn ask(&mut self, policy: usize, view: &Arc<View>, question: Question<'_>) -> Result<Answer, Fault> {
        let mut answer = match (self.in_registry(policy), &mut self.whim) {
            (None, Some(whim)) => whim.answer(question, self.now)?,
            (policy, _) => self.registry.ask(policy.unwrap_or_default(), view, question)?,
        };
        self.write_down(policy, view, question, &answer.verdicts);
        if self.ignores_holds && matches!(question, Question::AdmitNodes(..)) {
            answer.verdicts.fill(Verdict::Pass);
        }
        Ok(answer)
    }

    fn end_pass(&mut self) {
        self.registry.end_pass();
    }
}
