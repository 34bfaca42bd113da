//! Who has the turn. It follows from the rollouts and their slots, so it needs no memory and outlives a restart.

use std::cell::OnceCell;

use usher_sdk::prelude::*;

/// A Plan's claim to the turn: its rollout is under way, or it still holds slots.
pub struct Claim {
    pub plan: Plan,
    /// It has a slot that has not failed.
    pub running: bool,
    /// It has changed a node, or may have.
    upgraded: bool,
    slots: Vec<Slot>,
    wait: OnceCell<Wait>,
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
        (!failed_harmlessly).then(|| Self { plan, running, upgraded, slots, wait: OnceCell::new() })
    }

    /// The lowest wins. A Plan that yielded the turn does not get it back with its retry.
    pub fn strength(&self) -> impl Ord {
        (!self.upgraded, !self.running, place(self.plan))
    }

    /// Whether it has taken every chance to start a node, or a person is keeping it from that.
    pub fn is_insistent(&self) -> bool {
        !self.slots.is_empty() || self.plan.paused().is_some()
    }

    /// Between its nodes it lends the turn to a Plan that it waits for, and to one that came before it on the other
    /// nodes and has a newcomer to catch up on.
    pub fn gives_way_to(&self, other: Plan) -> bool {
        if self.running || other == self.plan {
            return false;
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

    /// What the other Plans are told: who has the turn and, if it is stuck, how to free it.
    pub fn wait(&self) -> Wait {
        self.wait.get_or_init(|| self.explain().awaits_plan(self.plan.name())).clone()
    }

    fn explain(&self) -> Wait {
        let plan = self.plan;
        let has_the_turn = |but: &str| Wait::new(format!("{plan} has the turn{but}"));
        if plan.is_deleted() {
            return Wait::new(format!("{plan} was deleted, and its last Jobs are still running"));
        }
        if let Some(failed) = self.slots.iter().find(|slot| slot.phase() == Phase::Failed) {
            return has_the_turn(&format!(", and has failed on {}", failed.node())).awaits_person(failed.remedy());
        }
        if plan.paused().is_some() {
            return has_the_turn(", and is paused")
                .awaits_person(format!("run `usher resume {plan}`, or delete {plan}"));
        }
        if let Some(problem) = plan.problem() {
            return has_the_turn(&format!(", and cannot run: {problem}"))
                .awaits_person(format!("mend or delete {plan}"));
        }
        let down = if self.slots.is_empty() {
            fleet::count().standing(plan, &[Standing::Pending]).state(&[State::NotReady]).nodes().pop()
        } else {
            self.slots.iter().map(|slot| slot.node()).find(|node| !node.is_ready())
        };
        match down {
            Some(node) => {
                has_the_turn(&format!(", and {node} is not Ready; `usher skip {plan} {node}` goes on without it"))
            }
            None => has_the_turn(""),
        }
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
