//! The `standard` policy: it gives a Plan's own fields their meaning, keeps the cluster safe, and is always on.

use usher_sdk::prelude::*;

use crate::health::Health;
use crate::one_per_node::OnePerNode;
use crate::quorum::Quorums;
use crate::schedule::Schedule;
use crate::waiver::Safeguard;

mod fields;
mod health;
mod one_per_node;
mod order;
mod quorum;
mod schedule;
mod skew;
#[cfg(test)]
mod tests;
mod waiver;
mod workloads;

/// Gives a Plan's own fields their meaning, honours its `paused` annotation, and keeps the cluster safe.
///
/// Its parts, which another policy can take over with `replaces`, are concurrency, window, schedule, exclusive, delay,
/// order, prerequisite and failure, and the safeguards one-per-node, quorum, health, workloads and skew.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde")]
struct Standard {
    /// The safeguards to turn off for the policy's Plans. A policy with `stock: standard` does nothing else.
    #[serde(default)]
    waive: Vec<Safeguard>,

    #[serde(skip)]
    replaced: Memo<Plan, Vec<String>>,
    #[serde(skip)]
    exclusive: Memo<Plan, bool>,
    #[serde(skip)]
    delay: Memo<Plan, Result<Duration, Wait>>,
    #[serde(skip)]
    pause: Memo<Plan, Verdict>,
    #[serde(skip)]
    schedule: Schedule,
    #[serde(skip)]
    one_per_node: OnePerNode,
    #[serde(skip)]
    quorums: Quorums,
    #[serde(skip)]
    health: Health,
    #[serde(skip)]
    skew: skew::Skew,
}

/// The note on a slot whose node has recovered, and that waits out its `postCompleteDelay`.
const RECOVERED: &str = "recovered";

policy!(
    impl Policy for Standard {
        fn reads(&self) -> Vec<Grant> {
            self.waive.is_empty().then(Grant::workloads).into_iter().collect()
        }

        fn schedule(&self, plan: Plan) -> Firings {
            plan.schedule().and_then(Result::ok).filter(|_| self.governs(plan, "schedule")).unwrap_or_default()
        }

        /// This goes for the firings of every policy.
        fn schedule_firing(&self, plan: Plan) -> Verdict {
            self.part(plan, "health", || self.health.none_is_down(plan))?;
            schedule::last_run_is_over(plan)
        }

        fn rank_nodes(&self, plan: Plan, nodes: &[Node]) -> Vec<Key> {
            if self.governs(plan, "order") { order::keys(plan, nodes) } else { Vec::new() }
        }

        fn admit_plan(&self, plan: Plan) -> Verdict {
            waiver::remark_on_unknown(plan);
            // First, since it has to take note of a dead node while the Plan is paused too.
            let alive = self.part(plan, "health", || self.health.admit(plan, self.governs(plan, "concurrency")));
            let awake = self
                .part(plan, "concurrency", || fields::some_concurrency(plan))
                .and_then(|()| self.part(plan, "schedule", || self.schedule.admit_plan(plan)))
                .and_then(|()| self.part(plan, "window", || fields::open_window(plan)));
            fields::not_paused(plan).map_err(|wait| if awake.is_ok() { wait } else { wait.dormant() })?;
            awake.map_err(Wait::dormant)?;
            self.part(plan, "skew", || self.skew.admit_plan(plan))?;
            self.part(plan, "prerequisite", || fields::prerequisite_met(plan))?;
            alive?;
            self.part(plan, "concurrency", || fields::free_slot(plan))?;
            self.part(plan, "workloads", || workloads::others_have_recovered(plan))
        }

        fn admit_node(&self, plan: Plan, node: Node) -> Verdict {
            self.part(plan, "schedule", || self.schedule.admit_node(plan, node))?;
            self.part(plan, "health", || health::is_up(plan, node, plan.retrying().is_some_and(Slot::upgrade_started)))?;
            self.part(plan, "skew", || self.skew.admit_node(plan, node))?;
            self.part(plan, "exclusive", || self.no_exclusive_neighbour(plan, node))?;
            self.part(plan, "one-per-node", || self.one_per_node.admit(plan, node))?;
            self.part(plan, "quorum", || self.quorums.admit(plan, node))
        }

        /// Much can happen between a slot's admission and its `upgrade`.
        fn proceed(&self, slot: Slot, _: Step) -> Verdict<Proceed> {
            if slot.upgrade_started() {
                return Ok(());
            }
            let plan = slot.plan();
            Verdict::clone(&self.pause.get(plan, || fields::not_paused(plan)))
                .and_then(|()| self.part(plan, "health", || self.health.proceed(slot, self.governs(plan, "concurrency"))))
                .and_then(|()| self.part(plan, "health", || health::is_up(plan, slot.node(), slot.attempt() > 1)))
                .and_then(|()| self.part(plan, "one-per-node", || self.one_per_node.proceed(slot)))
                .and_then(|()| self.part(plan, "skew", || self.skew.admit_node(plan, slot.node())))
                .map_err(Proceed::GiveBack)?;
            if self.governs(plan, "quorum") { self.quorums.proceed(slot) } else { Ok(()) }
        }

        fn release(&self, slot: Slot) -> Verdict<Release> {
            let plan = slot.plan();
            let mut delay = Duration::ZERO;
            if self.governs(plan, "delay") {
                delay = Result::clone(&self.delay.get(plan, || fields::post_complete_delay(plan)))?;
            }
            let end = slot.since() + delay;
            if delay.is_zero() || end.has_come() {
                return Ok(self.recovered(slot, end)?);
            }
            // The note spares a watch on the node's Lease for the rest of a delay that may last days.
            if slot.note().is_none() {
                end.wake();
                self.recovered(slot, slot.since())?;
                slot.set_note(RECOVERED);
            }
            Err(Wait::new(format!("waiting out the postCompleteDelay of {delay}")).until(end).into())
        }

        fn recover(&self, slot: Slot) -> Option<Recover> {
            self.governs(slot.plan(), "failure").then(|| fields::after_failure(slot))?
        }
    }
);

impl Standard {
    fn governs(&self, plan: Plan, part: &str) -> bool {
        !self.replaced.get(plan, || plan.replaced_parts()).iter().any(|replaced| replaced == part)
    }

    fn part(&self, plan: Plan, part: &str, rule: impl FnOnce() -> Verdict) -> Verdict {
        if self.governs(plan, part) { rule() } else { Ok(()) }
    }

    fn recovered(&self, slot: Slot, after: Time) -> Verdict {
        if health::is_released(slot) {
            return Ok(());
        }
        // Both are asked, so that the Lease is watched while the workloads come back.
        let node = self.part(slot.plan(), "health", || health::node_recovered(slot, after));
        node.and(self.part(slot.plan(), "workloads", || health::workloads_recovered(slot)))
    }

    fn no_exclusive_neighbour(&self, plan: Plan, node: Node) -> Verdict {
        let is_exclusive = |plan: Plan| *self.exclusive.get(plan, || plan.spec("exclusive").unwrap_or(false));
        if !is_exclusive(plan) {
            return Ok(());
        }
        match node.slots().into_iter().map(Slot::plan).find(|other| *other != plan && is_exclusive(*other)) {
            Some(other) => Err(Wait::new(format!("{other} has the node, and both are exclusive")).awaits_node(node)),
            None => Ok(()),
        }
    }
}
