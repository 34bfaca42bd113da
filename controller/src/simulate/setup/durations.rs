//! How long each part of an upgrade has taken in a cluster's history, as rules for the pretend one.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use crate::facts::{Step, Text, Timestamp};
use crate::history::{History, Stay, Visit};
use crate::job::Settings;
use crate::plan::PlanSpec;
use crate::rollout::{Event, Held, Phase};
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
    /// From each time until the next, the nodes that were held by something that is played.
    held: Vec<(Timestamp, Vec<Text>)>,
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
        for entry in history.entries.iter().filter(|entry| entry.event == Event::Status) {
            let Some(durations) = entry.plan.as_ref().and_then(|plan| all.get_mut(plan)) else { continue };
            let nodes = entry.waits.iter().filter(|wait| is_played(wait)).flat_map(|wait| wait.nodes.clone());
            durations.held.push((entry.at, nodes.collect()));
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
            let Some(usual) = median(self.done.values().filter_map(|visit| time_in(visit, is_of_step))) else {
                continue;
            };
            let own = |node: &Text| self.done.get(node).and_then(|visit| time_in(visit, is_of_step)).unwrap_or(usual);
            rules.push(rule(None, step, usual));
            rules.extend(self.done.keys().map(|node| rule(Some(node), step, own(node))));
            for (node, so_far) in self.running.iter().filter(|_| step == Step::Upgrade) {
                rules.push(Rule { times: Some(1), ..rule(Some(node), step, (own(node) - so_far).max(SECOND)) });
            }
        }
        rules
    }

    /// These are medians for all nodes, since the history does not name every node that waits. `spec` is the one under
    /// which they were measured. The waits for policies, blockers and load balancers are played, and so are taken out.
    pub fn pace(&self, spec: &PlanSpec, settings: &Settings) -> Pace {
        let millis = |time: SignedDuration| time.as_millis() as Millis;
        let usual = |phase| median(self.done.values().filter_map(|visit| self.time_unheld(visit, phase)));
        let drain = spec.drain.as_ref();
        let balancers = drain.and_then(|drain| drain.load_balancer_delay()).map_or(0, millis);
        let draining = usual(Phase::Draining).map(|time| (time - balancers).max(0));
        // These drains ended in time, and part of them, such as the wait for volumes, did not count toward the timeout.
        // So the pods get no more than half of it, and the rest passes before the drain.
        let limit = drain.and_then(|drain| drain.timeout()).or_else(|| settings.deadline(spec));
        let rest = draining.zip(limit).map_or(0, |(time, limit)| (time - millis(limit) / 2).max(0));
        Pace { pod_start: usual(Phase::Admitted).unwrap_or_default() + rest, drain: draining.map(|time| time - rest) }
    }

    /// A slot's time in a phase, less the played waits that began in it.
    fn time_unheld(&self, visit: &Visit, phase: Phase) -> Option<Millis> {
        let mut time = time_in(visit, |stay| stay.phase == phase)?;
        for stay in visit.stays.iter().filter(|stay| stay.phase == phase) {
            let end = stay.end.unwrap_or(stay.start);
            let later = &self.held[self.held.partition_point(|(at, _)| *at < stay.start)..];
            for (index, (from, nodes)) in later.iter().enumerate().take_while(|(_, (from, _))| *from < end) {
                if nodes.contains(&visit.node) {
                    let until = later.get(index + 1).map_or(end, |(next, _)| end.min(*next));
                    time -= until.duration_since(*from).as_millis() as Millis;
                }
            }
        }
        Some(time.max(0))
    }
}

/// A policy, a budget or a pod that may not go holds the pretend rollout too, if it is still there.
fn is_played(wait: &Held) -> bool {
    wait.policy.is_some()
        || ["cannot evict", "allows no disruption", "set drain."].iter().any(|it| wait.message.contains(it))
}

fn median(times: impl Iterator<Item = Millis>) -> Option<Millis> {
    let mut times = Vec::from_iter(times);
    times.sort_unstable();
    times.get(times.len().saturating_sub(1) / 2).copied()
}

fn time_in(visit: &Visit, is_wanted: impl Fn(&Stay) -> bool) -> Option<Millis> {
    let stays = visit.stays.iter().filter(|stay| is_wanted(stay));
    stays
        .filter_map(|stay| Some(stay.end?.duration_since(stay.start).as_millis() as Millis))
        .reduce(Millis::saturating_add)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The seconds of a pod's start and of a drain, after a slot that was admitted for 5 s and draining for 200 s.
    fn pace(drain: Value, waits: Value) -> (Millis, Millis) {
        let at = |second: i64| Timestamp::from_second(1_900_000_000 + second).unwrap();
        let slot = |second, event| json!({"at": at(second), "event": event, "plan": "os", "node": "n1"});
        let status = |second, waits| json!({"at": at(second), "event": "status", "plan": "os", "waits": waits});
        let entries = [
            slot(0, "admitted"),
            slot(5, "draining"),
            status(15, waits),
            status(165, json!([])),
            slot(205, "upgrading"),
            slot(210, "done"),
        ];
        let history = serde_json::from_value(json!({"entries": entries})).unwrap();
        let spec = serde_json::from_value(json!({"drain": drain})).unwrap();
        let pace = Durations::read(&history, at(300))["os"].pace(&spec, &Settings::new("usher", "usher"));
        (pace.pod_start / SECOND, pace.drain.unwrap() / SECOND)
    }

    #[test]
    fn waits_that_are_played_are_no_part_of_a_drains_time() {
        assert_eq!(
            pace(json!({"timeout": "1h"}), json!([{"nodes": ["n1"], "message": "a pod has yet to leave"}])),
            (5, 200)
        );
        assert_eq!(pace(json!({"timeout": "2m", "excludeFromLoadBalancers": "3m"}), json!([])), (5, 20));
        assert_eq!(pace(json!({"timeout": "1h"}), json!([{"policy": "gate", "nodes": ["n1"]}])), (5, 50));
        assert_eq!(pace(json!({"timeout": "1h"}), json!([{"policy": "gate", "nodes": ["n2"]}])), (5, 200));
    }

    #[test]
    fn a_drain_that_was_blocked_does_not_slow_the_next() {
        for message in [
            "cannot evict pod default/db: budget default/db allows no disruption",
            "pod default/debug has no controller to replace it; remove it, or set drain.force to true",
        ] {
            assert_eq!(pace(json!({"timeout": "1h"}), json!([{"nodes": ["n1"], "message": message}])), (5, 50));
        }
    }

    #[test]
    fn a_drain_that_ended_in_time_does_so_again_and_its_slot_takes_as_long() {
        assert_eq!(pace(json!({"timeout": "2m"}), json!([])), (145, 60));
    }
}
