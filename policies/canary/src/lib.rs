//! The `canary` policy: a rollout widens step by step, and stops if the nodes that it has done fall ill.

use usher_policy_common::down::only_reserves;
use usher_policy_common::versions::servers_behind;
use usher_sdk::prelude::*;

use crate::condition::Sign;
use crate::health::Health;
use crate::position::Position;

mod condition;
mod health;
mod position;
#[cfg(test)]
mod tests;

/// Rolls a target out in widening steps with a soak between them, and stops while an upgraded node is unhealthy.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
struct Canary {
    /// How many nodes are done by the end of each step, counted from the start: `[1, 10%, 100%]`. Percentages are
    /// rounded up. Any nodes that are left form a last step.
    steps: Vec<Amount>,
    /// How long the upgraded nodes must be healthy, without a break, before the next step.
    #[serde(default)]
    soak: Duration,
    /// A label selector. No other node starts until these have.
    first: Option<Selector>,
    /// The node conditions that count as health: `Ready` must be True, and any other must not be; `Name=True` asks
    /// for another to be True. The default is `Ready` alone.
    #[serde(default = "Sign::only_ready")]
    conditions: Vec<Sign>,
    /// How many upgraded nodes may be unhealthy: a number, or a percentage of the upgraded nodes, rounded down.
    #[serde(default)]
    max_unhealthy: Amount,

    #[serde(skip)]
    health: Health,
    #[serde(skip)]
    chosen_first: Memo<Plan, Verdict>,
    #[serde(skip)]
    servers: Memo<Plan, Vec<Node>>,
}

policy!(
    impl Policy for Canary {
        fn check(&self) -> Result<(), ConfigError> {
            if self.steps.is_empty() {
                return Err(ConfigError::new("steps", "is empty; write steps such as [1, 10%, 100%]"));
            }
            for (index, step) in self.steps.iter().enumerate() {
                let size = |step: &Amount| step.of_rounded_up(10_000);
                let before = self.steps[..index].iter().rfind(|other| other.is_percentage() == step.is_percentage());
                if size(step) <= before.map_or(0, size) {
                    let problem = format!("is {step}; steps are counted from the start, so each must be larger");
                    return Err(ConfigError::new(format!("steps[{index}]"), problem));
                }
            }
            if self.conditions.is_empty() {
                return Err(ConfigError::new("conditions", "is empty; list Ready at least, or leave it out"));
            }
            Ok(())
        }

        fn rank_nodes(&self, _: Plan, nodes: &[Node]) -> Vec<Key> {
            let Some(first) = &self.first else { return Vec::new() };
            nodes.iter().map(|node| (!first.matches(*node)).into()).collect()
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            if let Some(first) = self.first.as_ref().filter(|first| first.nodes().is_empty()) {
                plan.remark(format!("no node matches {first}, so any may go first"));
            }
            self.health.verdict(self, plan)?;
            // Its step counted this node when it first started.
            if plan.retrying().is_some_and(tries_the_target) {
                return Ok(());
            }
            let mut position = Position::of(plan).unwrap_or_else(|| self.infer_position(plan));
            let verdict = self.advance(plan, &mut position);
            position.save(plan);
            verdict
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            match &self.first {
                Some(first) if !first.matches(node) && !self.servers.get(plan, || servers_behind(plan)).contains(&node) => {
                    Verdict::clone(&self.chosen_first.get(plan, || chosen_have_started(plan, first)))
                }
                _ => Ok(()),
            }
        }

        fn proceed(&self, slot: Slot, _: Step) -> Verdict<Proceed> {
            self.health.alarm(self, slot.plan()).and_then(|()| self.fits_its_step(slot)).map_err(Proceed::GiveBack)
        }

        fn review(&self, plan: Plan) -> Verdict<Review> {
            let mut position = Position::of(plan).unwrap_or_else(|| self.infer_position(plan));
            let alarm = self.health.alarm(self, plan);
            position.was_stopped |= alarm.is_err();
            position.save(plan);
            alarm.map_err(Review::Stop)
        }
    }
);

impl Canary {
    /// How many nodes may have started by the end of a step.
    fn limit(&self, plan: Plan, step: usize) -> u32 {
        let total = done(plan) + plan.count(Standing::UNFINISHED);
        self.steps.get(step).map_or(u32::MAX, |amount| amount.of_rounded_up(total))
    }

    /// Whether the step takes another node, beside those that are done and the trials that count.
    fn has_room(&self, plan: Plan, step: usize, counts: impl Fn(Slot) -> bool) -> bool {
        let room = self.limit(plan, step).saturating_sub(done(plan)) as usize;
        // Hundreds of slots may ask in one pass. Only a step that is nearly full needs a look at each.
        plan.slots().len() < room || trials(plan).filter(|slot| counts(*slot)).count() < room
    }

    /// The first step that has room for so many nodes.
    fn step_for(&self, plan: Plan, nodes: u32) -> usize {
        (0..self.steps.len()).find(|step| nodes <= self.limit(plan, *step)).unwrap_or(self.steps.len())
    }

    /// Without a note, as for a node that joins late, the rollout is in the step of the last node that was done. The
    /// note may have been lost with the word that the rollout was stopped, so the done nodes must have soaked.
    fn infer_position(&self, plan: Plan) -> Position {
        Position { step: self.step_for(plan, done(plan)), was_stopped: done(plan) > 0 }
    }

    /// The slot may have been granted while this policy was away.
    fn fits_its_step(&self, slot: Slot) -> Verdict {
        let plan = slot.plan();
        if slot.attempt() > 1 || slot.upgrade_started() {
            return Ok(());
        }
        let position = Position::of(plan).unwrap_or_else(|| self.infer_position(plan));
        if !self.has_room(plan, position.step, |other| !only_reserves(other) && other.phase() != Phase::Draining) {
            return Err(Wait::new(format!("step {} has no room for it", position.step + 1)));
        }
        if position.was_stopped {
            self.soaked(plan, last_upgrade(plan), || "the upgraded nodes are soaking".into())
        } else {
            Ok(())
        }
    }

    /// Passes if the step has room for another node, having moved on to the next step if it is time to.
    fn advance(&self, plan: Plan, position: &mut Position) -> Verdict {
        if self.has_room(plan, position.step, |_| true) {
            if position.was_stopped {
                self.soaked(plan, last_upgrade(plan), || {
                    "the upgraded nodes have recovered, and are soaking again".into()
                })?;
                position.was_stopped = false;
            }
            return Ok(());
        }
        let started = started(plan);
        let step = format!("step {} ({})", position.step + 1, words::count(started, "node"));
        let busy: Vec<_> = trials(plan).map(Slot::node).collect();
        if !busy.is_empty() {
            return Err(Wait::new(format!("{step} has to finish first")).awaits_nodes(busy));
        }
        self.soaked(plan, plan.last_release(), || format!("{step} is soaking"))?;
        *position = Position { step: self.step_for(plan, started + 1), was_stopped: false };
        Ok(())
    }

    fn soaked(&self, plan: Plan, not_before: Option<Time>, reason: impl FnOnce() -> String) -> Verdict {
        if self.soak.is_zero() {
            return Ok(());
        }
        match self.health.since(self, plan).max(not_before).map(|since| since + self.soak) {
            Some(end) if !end.has_come() => Err(Wait::new(reason()).until(end)),
            _ => Ok(()),
        }
    }
}

/// What ran for an earlier target, or before an edit, proves nothing of what runs now. Nor does a skipped node.
fn started(plan: Plan) -> u32 {
    done(plan) + trials(plan).count() as u32
}

fn done(plan: Plan) -> u32 {
    plan.count(&[Standing::Done]).saturating_sub(plan.done_before_edit())
}

/// When the rollout under way last did a node. One that did not reboot has been Ready since long before that.
fn last_upgrade(plan: Plan) -> Option<Time> {
    plan.last_release().filter(|released| done(plan) > 0 && plan.began().is_some_and(|began| began <= *released))
}

fn trials(plan: Plan) -> impl Iterator<Item = Slot> {
    plan.slots().into_iter().filter(|slot| tries_the_target(*slot))
}

fn tries_the_target(slot: Slot) -> bool {
    slot.is_current() && slot.content() == slot.plan().content()
}

fn chosen_have_started(plan: Plan, first: &Selector) -> Verdict {
    let mut chosen = first.nodes();
    chosen.retain(|node| plan.standing(*node) == Standing::Pending);
    if chosen.is_empty() || plan.retrying().is_some() {
        return Ok(());
    }
    Err(Wait::new(format!("{} must go first", words::list(&chosen))).awaits_nodes(chosen))
}
