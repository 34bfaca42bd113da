//! What each stock policy promises, for the settings that the mixes give it.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;
use usher::facts::{Availability, NodeFacts, Text};
use usher::simulate::world::{Actor, Happening, World};
use usher::simulate::{MINUTE, Millis};

use super::ending::selects;
use super::ledger::{Ledgers, Slot};
use super::{Verdict, ensure};
use crate::start;

#[derive(Default)]
pub struct Promises {
    /// By stock name.
    pub configs: BTreeMap<&'static str, Value>,
    /// The controller's caches never lag, so it answers for what is true and not only for what it has seen.
    pub is_exact: bool,
    /// By Plan, node and hash, when its slot was released as done or skipped.
    finished: HashMap<(Text, Text, Text), (Millis, bool)>,
    /// By Plan and node.
    succeeded: HashMap<(Text, Text), Millis>,
    /// By node, when its readiness or boot ID last changed.
    disturbed: HashMap<Text, Millis>,
    /// By Plan, the hash of its last slot.
    rolling: HashMap<Text, Text>,
    gave_way: HashSet<Text>,
    a_person_has_asked: bool,
}

impl Promises {
    pub(super) fn check(&mut self, world: &World, ledgers: &Ledgers, happening: &Happening) -> Verdict {
        match happening {
            _ if self.configs.is_empty() => {}
            Happening::Ledger(Actor::Usher(_)) => {
                // A rollout also gives way if the start of its first upgrade has yet to be seen.
                let (is_exact, finished) = (self.is_exact, &self.finished);
                let is_first = |slot: &Slot| {
                    !finished.keys().any(|(plan, _, hash)| *plan == slot.plan && *hash == slot.target.hash)
                };
                let gives_way = |slot: &&Slot| {
                    slot.failure.is_some() || (!is_exact && slot.phase == "withdrawing" && is_first(slot))
                };
                self.gave_way.extend(ledgers.slots().iter().filter(gives_way).map(|slot| slot.plan.clone()));
                let is_news =
                    |slot: &&Slot| slot.is_released() && ledgers.before(slot).is_none_or(|it| !it.is_released());
                ledgers.slots().iter().filter(is_news).try_for_each(|slot| self.on_release(world, slot))?;
                for slot in ledgers.granted() {
                    self.configs
                        .iter()
                        .try_for_each(|(policy, config)| self.on_grant(policy, config, world, ledgers, slot))?;
                    self.rolling.insert(slot.plan.clone(), slot.target.hash.clone());
                }
            }
            Happening::JobSucceeded(uid) => {
                let job = &world.jobs[uid].facts;
                self.succeeded.insert((job.plan.clone(), job.node.clone()), world.now);
            }
            Happening::JobSignalled(_, uid) if self.is_exact && self.configs.contains_key("calendar") => {
                // It starts at 09:00, and a window is open from :02 to :06 of every fourth hour.
                let is_open = (2 * MINUTE..=6 * MINUTE).contains(&(world.now % (240 * MINUTE)));
                let is_frozen = self.configs["calendar"]["freezes"][0].is_object() && world.now < 30 * MINUTE;
                ensure!(is_open && !is_frozen, "calendar", "Job {uid} was let start outside the windows");
            }
            Happening::Node { by, before, after } => {
                self.a_person_has_asked |= *by == Actor::Person;
                if before.is_ready() != after.is_ready() || before.boot_id != after.boot_id {
                    self.disturbed.insert(after.name.clone(), world.now);
                }
            }
            &Happening::Started(run) => self.on_start(world, run)?,
            _ => {}
        }
        Ok(())
    }

    fn on_start(&self, world: &World, run: usize) -> Verdict {
        let Some(config) = self.configs.get("one-at-a-time") else { return Ok(()) };
        let upgrades = || world.runs.iter().filter(|it| it.end.is_none() && it.container == "upgrade");
        let run = &world.runs[run];
        let rival = upgrades().find(|it| it.plan != run.plan && (config["scope"] == "cluster" || it.node == run.node));
        let rival = rival.filter(|it| run.container == "upgrade" && !world.jobs[&it.job].facts.is_finished());
        ensure!(rival.is_none(), "one-at-a-time", "{run:?} overlaps {rival:?}");
        Ok(())
    }

    fn on_release(&mut self, world: &World, slot: &Slot) -> Verdict {
        let Slot { plan, node, .. } = slot;
        let is_skipped = slot.ending.as_deref() == Some("skipped");
        if slot.is_done() || is_skipped {
            self.finished.insert((plan.clone(), node.clone(), slot.target.hash.clone()), (world.now, slot.is_done()));
        }
        if slot.is_done() && self.configs.contains_key("settle") {
            let disturbed = self.disturbed.get(node).copied().filter(|_| self.is_exact);
            let since = self.succeeded.get(&(plan.clone(), node.clone())).copied().max(disturbed).unwrap_or(world.now);
            let is_up = !self.is_exact || world.nodes[node].object.is_ready();
            ensure!(
                is_up && world.now - since >= MINUTE,
                "settle",
                "{plan} left {node} after {} ms",
                world.now - since
            );
        }
        if let Some(config) = self.configs.get("failures").filter(|_| is_skipped && !self.a_person_has_asked) {
            let skipped = self
                .finished
                .iter()
                .filter(|((of, _, hash), (_, done))| of == plan && *hash == slot.target.hash && !done);
            let (skipped, retries) = (skipped.count() as u64, u64::from(slot.attempt) - 1);
            let is_allowed = Some(skipped) <= config["skip"].as_u64() && Some(retries) >= config["retries"].as_u64();
            ensure!(is_allowed, "failures", "{plan} skipped {node}, its {skipped}th, after {retries} retries");
        }
        Ok(())
    }

    fn on_grant(&self, policy: &'static str, config: &Value, world: &World, ledgers: &Ledgers, slot: &Slot) -> Verdict {
        let (plan, node, hash) = (&slot.plan, &*world.nodes[&slot.node].object, &slot.target.hash);
        let selected = |plan: &str| {
            let nodes = world.nodes.values().map(|node| &*node.object);
            Vec::from_iter(nodes.filter(|node| selects(&world.plans[plan].0, node)))
        };
        let finished = |plan: &str, node: &NodeFacts, hash: &str| {
            self.finished.get(&(plan.into(), node.name.clone(), hash.into()))
        };
        let is_first_try = slot.attempt == 1;
        let is_unedited =
            world.plans.values().all(|(plan, _)| plan.spec.version == "v1" || plan.spec.version.ends_with("k3s1"));
        let holders = || ledgers.slots().iter().filter(|other| !other.is_released());
        let is_kept = match policy {
            "sequence" if is_first_try && is_unedited => {
                let order = config["order"].as_array().into_iter().flatten().filter_map(Value::as_str);
                order.take_while(|earlier| **plan != **earlier).all(|earlier| {
                    let hash = start::hash(world, &world.plans[earlier].0);
                    let concerns = |other: &&NodeFacts| config["scope"] == "cluster" || other.name == node.name;
                    selected(earlier)
                        .into_iter()
                        .filter(concerns)
                        .all(|other| finished(earlier, other, &hash).is_some())
                })
            }
            "finish-first" if self.gave_way.is_empty() => self.rolling.get(plan).is_none_or(|old| {
                let done = Vec::from_iter(selected(plan).into_iter().map(|other| finished(plan, other, old).is_some()));
                old == hash || !done.contains(&true) || !done.contains(&false)
            }),
            "lanes" if is_first_try => {
                let place =
                    |node: &NodeFacts| ["pool", "zone"].map(|key| node.labels.get(key).unwrap_or_default().to_owned());
                let [lane, group] = place(node);
                let is_held = config["hold"][0] == "x/b" && lane == "x" && group.as_str() >= "b";
                let mut before =
                    selected(plan).into_iter().filter(|other| place(other)[0] == lane && place(other)[1] < group);
                !is_held && before.all(|other| finished(plan, other, hash).is_some())
            }
            "failures" if is_unedited && !self.a_person_has_asked => {
                Some(u64::from(slot.tries) - 1) <= config["retries"].as_u64()
            }
            "budget" if is_first_try => {
                let is_down = |other: &NodeFacts| {
                    holders().any(|slot| slot.node == other.name) || (self.is_exact && !other.is_ready())
                };
                let all = || world.nodes.values().map(|other| &*other.object);
                let shares =
                    |other: &&NodeFacts| config["per"].is_null() || other.labels.get("zone") == node.labels.get("zone");
                let half = (all().filter(shares).count() / 2).max(1);
                let limit = config["maxUnavailable"].as_u64().map_or(half, |limit| limit as usize);
                let votes = |other: &&NodeFacts| other.labels.get(crate::mix::CONTROL_PLANE).is_some();
                let minds_quorum = config["keepQuorum"] == true && votes(&node);
                all().filter(shares).filter(|other| is_down(other)).count() <= limit
                    && (!minds_quorum || all().filter(votes).filter(|other| is_down(other)).count() <= 1)
            }
            "canary" if is_first_try && is_unedited => {
                let done = selected(plan)
                    .into_iter()
                    .filter_map(|other| finished(plan, other, hash))
                    .filter(|(_, done)| *done);
                let has_fallen_ill = |other: &NodeFacts| {
                    self.is_exact && !other.is_ready() && finished(plan, other, hash).is_some_and(|(_, done)| *done)
                };
                ensure!(!selected(plan).into_iter().any(has_fallen_ill), policy, "{plan} goes on past a sick node");
                let is_alone = holders().filter(|other| other.plan == *plan).count() <= 1;
                // The controller takes its time when it decides, which may be long before the write arrives.
                done.map(|(at, _)| at).min().map_or(is_alone, |first| !self.is_exact || world.now - first >= MINUTE)
            }
            "approval" => {
                world.plans[plan].1.annotations.list("usher.upgrade.cattle.io/approve").any(|given| *given == **hash)
            }
            // A failed node that is still cordoned may be what the check finds, so its retry is let through.
            "gate" if self.is_exact && !(slot.failure.is_some() && node.unschedulable) => {
                matches!(&world.outside.reads["errors"], Availability::Known(errors) if errors.items[0]["value"] == 0)
            }
            "skew" => {
                let minor = |version: &str| version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
                let servers =
                    world.nodes.values().filter(|it| it.object.labels.get(crate::mix::CONTROL_PLANE).is_some());
                let oldest = servers.filter_map(|server| minor(&server.object.kubelet_version)).min();
                let is_server = node.labels.get(crate::mix::CONTROL_PLANE).is_some();
                minor(&slot.target.version).is_none_or(|wanted| {
                    Some(wanted - 1) <= minor(&node.kubelet_version) && (is_server || Some(wanted) <= oldest)
                })
            }
            "cel" if config["admit"] == "node.ready" => !self.is_exact || node.is_ready(),
            "cel" => node.labels.get("zone") != Some("c"),
            _ => true,
        };
        ensure!(
            is_kept,
            policy,
            "{plan} got a slot on {} for {}, attempt {}",
            node.name,
            slot.target.version,
            slot.attempt
        );
        Ok(())
    }
}
