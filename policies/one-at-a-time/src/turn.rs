//! Who has the turn. It follows from the rollouts and their slots, so it needs no memory and outlives a restart.

use std::cell::OnceCell;
use std::cmp::Reverse;

use usher_sdk::prelude::*;

use crate::urgent::{self, is_urgent};

/// A Plan's claim to the turn: its rollout is under way, or it still holds slots.
pub struct Claim {
    pub plan: Plan,
    /// It has a slot that has not failed.
    pub running: bool,
    /// It has changed a node, or may have.
    upgraded: bool,
    /// When its rollout began, if its version is urgent.
    urgent_since: Option<Time>,
    slots: Vec<Slot>,
    /// What keeps it from ending, and what a person can do about that.
    explanation: OnceCell<(String, Option<String>)>,
}

pub fn claims() -> Vec<Claim> {
    fleet::selected_plans().into_iter().filter_map(Claim::of).collect()
}

impl Claim {
    fn of(plan: Plan) -> Option<Self> {
        let slots = plan.slots();
        if slots.is_empty() && (plan.is_deleted() || !plan.is_under_way()) {
            return None;
        }
        let running = slots.iter().any(|slot| slot.phase() != Phase::Failed);
        let upgraded = plan.upgrade_started() || slots.iter().any(|slot| slot.upgrade_started());
        let failed_harmlessly = !slots.is_empty() && !running && !upgraded;
        let urgent_since = plan.began().filter(|_| is_urgent(plan));
        (!failed_harmlessly).then(|| Self {
            plan,
            running,
            upgraded,
            urgent_since,
            slots,
            explanation: OnceCell::new(),
        })
    }

    /// The lowest wins. A Plan that yielded the turn does not get it back with its retry.
    pub fn strength(&self) -> impl Ord {
        (Reverse(self.urgent_since), !self.upgraded, !self.running, place(self.plan))
    }

    /// Of two urgent Plans the one that began later keeps the turn, so that it never passes back and forth.
    pub fn is_overtaken_by(&self, urgent: Plan) -> bool {
        !self.running && urgent != self.plan && urgent.began().is_none_or(|began| Some(began) > self.urgent_since)
    }

    /// Whether it has taken every chance to start a node, or a person is keeping it from that.
    pub fn is_insistent(&self) -> bool {
        !self.slots.is_empty() || self.plan.paused().is_some()
    }

    /// Between its nodes it lends the turn to a Plan that it waits for, and to one that came before it on the other
    /// nodes and has a newcomer to catch up on. An urgent Plan lends it instead for the retry of a node that it needs.
    pub fn gives_way_to(&self, other: Plan) -> bool {
        if self.running || other == self.plan {
            return false;
        }
        if self.urgent_since.is_some() {
            let is_in_its_way = |slot: Slot| occupies(slot) && self.plan.standing(slot.node()) == Standing::Pending;
            return waits_for(self.plan, other) || other.retrying().is_some_and(is_in_its_way);
        }
        let shares_a_pending_node = || {
            let pending = other.nodes(&[Standing::Pending]);
            pending.into_iter().any(|node| self.plan.standing(node) == Standing::Pending)
        };
        waits_for(self.plan, other)
            || (!self.is_insistent()
                && place(other) < place(self.plan)
                && has_done_any(other)
                && shares_a_pending_node())
    }

    /// What another Plan is told: who has the turn and, if it is stuck, how to free it or get past it.
    pub fn wait(&self, held: Plan) -> Wait {
        let (reason, remedy) = self.explanation.get_or_init(|| self.explain());
        let wait = Wait::new(match self.running {
            true => reason.clone(),
            false if self.is_overtaken_by(held) => {
                format!("{reason}; {}", urgent::how_to_go_first(held, held.target()))
            }
            false => format!("{reason}; {}", urgent::how_to_end(self.plan)),
        });
        remedy.iter().fold(wait.awaits_plan(self.plan.name()), Wait::awaits_person)
    }

    fn explain(&self) -> (String, Option<String>) {
        let plan = self.plan;
        let has_the_turn = |but: &str| format!("{plan} has the turn{but}");
        if plan.is_deleted() {
            return (format!("{plan} was deleted, and its last Jobs are still running"), None);
        }
        if let Some(failed) = self.slots.iter().find(|slot| slot.phase() == Phase::Failed) {
            return (has_the_turn(&format!(", and has failed on {}", failed.node())), Some(failed.remedy()));
        }
        // The held Plan is paused too, and `standard` names the way out.
        if plan.annotation("usher.upgrade.cattle.io/paused-all").is_some() {
            return (has_the_turn(""), None);
        }
        if plan.paused().is_some() {
            return (has_the_turn(", and is paused"), Some(format!("run `usher resume {plan}`, or delete {plan}")));
        }
        if let Some(problem) = plan.problem() {
            return (has_the_turn(&format!(", and cannot run: {problem}")), Some(format!("mend or delete {plan}")));
        }
        let down = if self.slots.is_empty() {
            fleet::count().standing(plan, &[Standing::Pending]).state(&[State::NotReady]).nodes().pop()
        } else {
            self.slots.iter().map(|slot| slot.node()).find(|node| !node.is_ready())
        };
        let but = down.map(|node| format!(", and {node} is not Ready; `usher skip {plan} {node}` goes on without it"));
        (has_the_turn(&but.unwrap_or_default()), None)
    }
}

/// A Plan's place in the order: those that have begun as they began, then the others as their targets appeared.
pub fn place(plan: Plan) -> (bool, Option<Time>, String) {
    let began = plan.first_began();
    (began.is_none() && !has_done_any(plan), began.or_else(|| plan.target().appeared()), plan.name())
}

/// A skipped node counts: a Plan whose nodes were all skipped has had its turn too.
pub fn has_done_any(plan: Plan) -> bool {
    plan.last_release().is_some() || plan.count(&[Standing::Done, Standing::Skipped]) > 0
}

/// Whether a slot keeps other Plans off its node.
pub fn occupies(slot: Slot) -> bool {
    slot.phase() != Phase::Failed || slot.upgrade_started()
}

/// Whether a Plan's `prepare` waits for another, perhaps through Plans between them.
pub fn waits_for(plan: Plan, other: Plan) -> bool {
    const LONGEST_CHAIN: usize = 8;
    let next = |plan: &Plan| fleet::plan(&plan.prerequisite()?).filter(|first| !first.target().is_complete());
    std::iter::successors(next(&plan), next).take(LONGEST_CHAIN).any(|first| first == other)
}
