//! How long each part of an upgrade has taken in a cluster's history, as rules for the pretend one.

use std::collections::BTreeMap;

use crate::facts::{Step, Text, Timestamp};
use crate::history::{History, Stay, Visit};
use crate::plan::PlanSpec;
use crate::rollout::{Event, Phase};
use crate::simulate::agenda::{Millis, SECOND};
use crate::simulate::world::{Behaviour, Pace, Rule};

/// What a pretend reboot takes before its node goes down.
const BEFORE_A_REBOOT: Millis = 3 * SECOND;

/// One Plan's.
#[derive(Clone, Default)]
pub(super) struct Durations {
    /// By node, the last slot that ended well at its first attempt.
    done: BTreeMap<Text, Visit>,
    /// By node, how long its `upgrade` has been running.
    running: BTreeMap<Text, Millis>,
}

impl Durations {
    /// By Plan.
    pub fn read(history: &History, now: Timestamp) -> BTreeMap<Text, Self> {
        let mut all = BTreeMap::<Text, Self>::new();
        for visit in history.visits() {
            let durations = all.entry(visit.plan.clone()).or_default();
            let had_setback = visit.stays.iter().any(|stay| matches!(stay.phase, Phase::Failed | Phase::Withdrawing));
            let is_whole = visit.stays.first().is_some_and(|stay| stay.phase == Phase::Admitted);
            if let Some(Stay { phase: Phase::Upgrading, start, end: None, .. }) = visit.stays.last() {
                durations.running.insert(visit.node, now.duration_since(*start).as_millis() as Millis);
            } else if visit.outcome == Some(Event::Done) && is_whole && !had_setback {
                durations.done.insert(visit.node.clone(), visit);
            }
        }
        all
    }

    pub fn nodes(&self) -> usize {
        self.done.len()
    }

    /// A node takes as long as it did, and one that is not on record as long as the median.
    pub fn rules(&self, plan: &Text, spec: &PlanSpec) -> Vec<Rule> {
        let rule = |node: Option<&Text>, step, time: Millis| {
            let does = match step {
                Step::Reboot => Behaviour { reboots: Some((time - BEFORE_A_REBOOT).max(0)), ..Behaviour::default() },
                _ => Behaviour { takes: Some(time), ..Behaviour::default() },
            };
            Rule { plan: Some(plan.clone()), node: node.cloned(), step, does, ..Rule::default() }
        };
        let mut rules = Vec::new();
        // Such a `prepare` has no phase of its own, and is part of the pod's start.
        rules.extend((spec.prepares_in_its_pod() && !self.done.is_empty()).then(|| rule(None, Step::Prepare, 0)));
        for step in [Step::Prepare, Step::Probe, Step::Before, Step::Upgrade, Step::Reboot] {
            let is_of_step = |stay: &Stay| match step {
                Step::Upgrade => stay.phase == Phase::Upgrading,
                Step::Reboot => stay.phase == Phase::Rebooting,
                _ => stay.phase == Phase::Preparing && stay.step == Some(step),
            };
            let Some(usual) = self.median(is_of_step) else { continue };
            let own = |node: &Text| self.done.get(node).and_then(|visit| time_in(visit, is_of_step)).unwrap_or(usual);
            rules.push(rule(None, step, usual));
            rules.extend(self.done.keys().map(|node| rule(Some(node), step, own(node))));
            for (node, so_far) in self.running.iter().filter(|_| step == Step::Upgrade) {
                rules.push(Rule { times: Some(1), ..rule(Some(node), step, (own(node) - so_far).max(SECOND)) });
            }
        }
        rules
    }

    /// These are medians for all nodes, since one node's may hold a wait for a window or a person.
    pub fn pace(&self) -> Pace {
        Pace {
            pod_start: self.median(|stay| stay.phase == Phase::Admitted).unwrap_or_default(),
            drain: self.median(|stay| stay.phase == Phase::Draining),
        }
    }

    fn median(&self, is_wanted: impl Fn(&Stay) -> bool + Copy) -> Option<Millis> {
        let mut times = Vec::from_iter(self.done.values().filter_map(|visit| time_in(visit, is_wanted)));
        times.sort_unstable();
        times.get(times.len().saturating_sub(1) / 2).copied()
    }
}

fn time_in(visit: &Visit, is_wanted: impl Fn(&Stay) -> bool) -> Option<Millis> {
    let stays = visit.stays.iter().filter(|stay| is_wanted(stay));
    stays
        .filter_map(|stay| Some(stay.end?.duration_since(stay.start).as_millis() as Millis))
        .reduce(Millis::saturating_add)
}
