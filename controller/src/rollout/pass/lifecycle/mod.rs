//! Moves each slot on, as far as the facts and the policies allow.

mod after;
mod approach;
mod delay;
mod drain;
mod failed;
mod job;
mod other_pods;
mod reboot;
mod running;
mod settling;
mod start;
mod withdraw;

use jiff::SignedDuration;

pub(super) use self::settling::DELETED_PLAN_SETTLES;
use super::panel::Asking;
use super::{LedgerEditor, OpenJobs, Output, PolicyPanel};
use crate::rollout::{Action, Cause, Question, Reason, SlotId, SlotStep, State, Verdict, WhatIf};

/// Twice a pod's grace period. A pod that takes longer to stop is on a dead node, and never will.
const POD_STOPS: SignedDuration = SignedDuration::from_mins(1);

pub(super) struct Lifecycle<'p, 'a> {
    pub ledger: &'p mut LedgerEditor<'a>,
    pub panel: &'p mut PolicyPanel<'a>,
    pub out: &'p mut Output<'a>,
    pub jobs: &'p OpenJobs<'a>,
    /// The slots that ask to be admitted again.
    pub retries: Vec<SlotId>,
}

/// What the policies say to a slot's next step.
#[derive(Clone, Copy, PartialEq)]
enum Permission {
    Given,
    Awaited,
    /// The slot was given back, or a policy cannot answer.
    Denied,
}

impl<'a> Lifecycle<'_, 'a> {
    pub fn advance_slots(&mut self) {
        for id in self.ledger.slot_ids() {
            match self.ledger.slot(id).state() {
                State::Running { job } if job.step.disrupts() => self.upgrading(id),
                State::Admitted { .. } | State::Running { .. } | State::Draining { .. } => self.approach(id),
                State::Rebooting { .. } => self.rebooting(id),
                State::Failed { .. } if self.ledger.node_of(id).is_some() => self.failed(id),
                State::Withdrawing { .. } => self.withdrawing(id),
                State::Failed { .. } | State::Settling { .. } | State::Released { .. } => {}
            }
        }
    }

    pub fn asking(&mut self, what_if: WhatIf) -> Asking<'_, 'a, 'a, 'a> {
        self.panel.asking(self.ledger, self.out, what_if)
    }

    /// Gives the slot back if a policy says so, and it is not too late for that.
    fn ask_permission(&mut self, id: SlotId, step: SlotStep, what_if: WhatIf) -> Permission {
        let opinions = self.asking(what_if).about_slot(id, |slots| Question::Proceed(slots, step));
        self.out.note_opinions(self.ledger.plan_of(id), Some(self.ledger.slot(id).node()), &opinions);
        let given_back = opinions.enforced().find_map(|opinion| match &opinion.verdict {
            Verdict::GiveBack(reason) => Some(format!("{}: {}", opinion.source.policy()?, reason.text)),
            _ => None,
        });
        match given_back {
            Some(why) => {
                if !self.ledger.may_have_started(id) {
                    self.give_back(id, why.into());
                }
                Permission::Denied
            }
            None if opinions.any_unusable() => Permission::Denied,
            None if opinions.all_pass() => Permission::Given,
            None => Permission::Awaited,
        }
    }

    /// Gives whether the Plan has a problem, or lacks a policy that it requires.
    fn wait_for_plan(&mut self, id: SlotId) -> bool {
        let plan = self.ledger.plan_of(id);
        let missing = self.panel.missing_policy(plan);
        missing.iter().for_each(|opinion| self.out.note_opinion(plan, None, opinion));
        missing.is_some() || self.ledger.plan(plan).problem.is_some()
    }

    fn wait(&mut self, id: SlotId, cause: Cause, reason: Reason) {
        self.out.slot_waits(self.ledger, id, cause, reason);
    }

    fn request(&mut self, id: SlotId, action: Action) {
        self.out.request_for(self.ledger, id, action);
    }
}
