//! Detects a rollout that will never finish, so that the simulation can stop.

use std::collections::BTreeMap;

use crate::facts::Text;
use crate::rollout::{ChangeKind, WaitSource};
use crate::simulate::agenda::Millis;
use crate::simulate::driver::Decision;
use crate::simulate::scenario::{DAY, Span};
use crate::simulate::world::World;

// These limits count from the last progress: a node done or skipped, or an event of the scenario.
const ATTEMPTS: u32 = 100;
const IDLE_PASSES: u32 = 2_500;
/// A policy that traps is asked again every few minutes, and may burn all of its fuel each time.
const PASSES_WITH_A_BROKEN_POLICY: u32 = 25;
const PASSES_AT_ONE_MOMENT: u32 = 10_000;

#[derive(Default)]
pub struct StallDetector {
    since: Millis,
    /// By Plan and node.
    attempts: BTreeMap<(Text, Text), u32>,
    /// By Plan and node, the last failure or reason for giving the slot back.
    setbacks: BTreeMap<(Text, Text), Text>,
    idle_passes: u32,
    wake: Option<Millis>,
    moment: (Millis, u32),
}

impl StallDetector {
    pub fn reset(&mut self, now: Millis) {
        *self = Self { since: now, ..Self::default() };
    }

    /// The time by which something has to happen.
    pub fn deadline(&self) -> Millis {
        self.since + Span::LONGEST.0 + DAY
    }

    /// Returns a cause if the rollout has stalled. The cause is empty if the Plans' own messages explain it.
    pub fn check(&mut self, decision: &Decision, world: &World, more_to_come: bool) -> Option<String> {
        for change in &decision.changes {
            let slot = (change.plan.clone(), change.node.clone().unwrap_or_default());
            match change.kind {
                ChangeKind::Done | ChangeKind::Skipped => self.reset(world.now),
                ChangeKind::Admitted | ChangeKind::Retried => *self.attempts.entry(slot).or_default() += 1,
                ChangeKind::Failed | ChangeKind::Returned => drop(self.setbacks.insert(slot, change.detail.clone())),
                _ => {}
            }
        }
        self.moment = (world.now, if self.moment.0 == world.now { self.moment.1 + 1 } else { 0 });
        if self.moment.1 >= PASSES_AT_ONE_MOMENT {
            return Some(self.endless_retry().unwrap_or("the controller never comes to rest".to_owned()));
        }
        // A wait that ends at a fixed time is not a stall, however many passes run meanwhile.
        let is_fixed = std::mem::replace(&mut self.wake, decision.wake) == decision.wake && decision.wake.is_some();
        let mut waits = decision.reports.iter().flat_map(|report| &report.waits);
        let is_broken =
            decision.at_rest && waits.any(|wait| matches!(wait.source, WaitSource::Unusable { shadow: false, .. }));
        let weight = if is_broken { IDLE_PASSES / PASSES_WITH_A_BROKEN_POLICY } else { 1 };
        self.idle_passes = self.idle_passes.saturating_add(if is_fixed { 0 } else { weight });
        if more_to_come {
            return None;
        }
        if self.idle_passes >= IDLE_PASSES && world.is_busy() {
            self.idle_passes = 0;
        }
        let has_retried_enough = !decision.changes.is_empty() && self.attempts.values().any(|&count| count >= ATTEMPTS);
        (self.idle_passes >= IDLE_PASSES || has_retried_enough).then(|| self.endless_retry().unwrap_or_default())
    }

    fn endless_retry(&self) -> Option<String> {
        let (slot, count) =
            self.attempts.iter().rev().max_by_key(|(_, count)| **count).filter(|(_, count)| **count > 2)?;
        let why = self.setbacks.get(slot).map(|why| format!(": {why}")).unwrap_or_default();
        Some(format!("{}: {} is tried again without end, {count} times so far{why}", slot.0, slot.1))
    }
}
