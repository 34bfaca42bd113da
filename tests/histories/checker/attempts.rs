//! One Job for each attempt, a new attempt only when asked for, and a label only after success and release.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use usher::facts::{JobFacts, NodeFacts, PlanFacts, Stamp, Step, Text};
use usher::plan::Plan;
use usher::simulate::world::{Actor, Happening, World};

use super::{Checker, Verdict, ensure};
use crate::witness::Testimony;

const ONCE: &str = "one Job per attempt";
const ASKED: &str = "a new attempt only when asked";
const LABEL: &str = "a label only after success and release";

pub const DONE_LABEL: &str = "plan.upgrade.cattle.io/";

#[derive(Default)]
pub struct Attempts {
    plans: HashMap<Text, Arc<PlanFacts>>,
    secrets: Vec<Text>,
    /// By Plan, how often it or a Secret has changed.
    edits: HashMap<Text, u32>,
    /// By Plan and node.
    accounts: HashMap<(Text, Text), Account>,
    /// By slot id and number, as in the next.
    signalled: HashMap<(Text, u32), Text>,
    retried_by_policy: HashSet<(Text, u32)>,
    /// By Job, the UID that its node had when it was made.
    made_for: HashMap<Text, Text>,
}

#[derive(Default)]
pub struct Account {
    /// The last Job that started `upgrade`.
    last: Option<(Text, Stamp)>,
    /// Its slot was released as done, and none has failed since.
    is_done: bool,
    /// Requests that no attempt has used up.
    retries: u32,
    reruns: u32,
    edits_used: u32,
    pub may_be_skipped: bool,
    /// The hash and the run token of each Job that has succeeded.
    pub successes: Vec<(Text, Option<Text>)>,
}

impl Attempts {
    pub fn edited_plans<'a>(&mut self, world: &'a World) -> Vec<&'a (Plan, Arc<PlanFacts>)> {
        if !world.secrets.values().eq(&self.secrets) {
            self.secrets = world.secrets.values().cloned().collect();
            self.edits.values_mut().for_each(|count| *count += 1);
        }
        let is_new =
            |(_, plan): &&(Plan, Arc<PlanFacts>)| self.plans.get(&plan.name).is_none_or(|it| !Arc::ptr_eq(it, plan));
        let edited = Vec::from_iter(world.plans.values().filter(is_new));
        for (_, plan) in &edited {
            let before = self.plans.insert(plan.name.clone(), plan.clone());
            *self.edits.entry(plan.name.clone()).or_default() +=
                u32::from(before.is_some_and(|before| before != *plan));
        }
        edited
    }

    pub fn hear(&mut self, testimony: &Testimony) {
        self.retried_by_policy.extend(testimony.retries.iter().cloned());
        testimony.skips.iter().for_each(|(plan, node)| self.account(plan, node).may_be_skipped = true);
    }

    pub fn account(&mut self, plan: &str, node: &str) -> &mut Account {
        self.accounts.entry((plan.into(), node.into())).or_default()
    }

    pub fn outlived_its_node(&self, world: &World, job: &JobFacts) -> bool {
        self.made_for.get(&job.uid) != world.nodes.get(&job.node).map(|node| &node.object.uid)
    }

    /// All that a Job or a node still shows has to be found again.
    fn forget_what_only_the_ledger_knew(&mut self, world: &World) {
        let annotations = || world.nodes.values().flat_map(|node| node.object.annotations.iter());
        let is_marked = |slot: &str| annotations().any(|(_, mark)| mark.contains(slot));
        let has_job = |slot: &Text| world.jobs.values().any(|job| job.facts.stamp.iter().any(|it| it.slot == *slot));
        // Without the ledger's count, a slot of the same moment gets the same id.
        self.signalled.retain(|(slot, _), _| has_job(slot) || is_marked(slot));
        for ((_, node), account) in &mut self.accounts {
            let Some((job, last)) = &account.last else { continue };
            let is_asked_to_skip = world
                .nodes
                .get(node)
                .is_some_and(|it| it.object.annotations.get("usher.upgrade.cattle.io/skip").is_some());
            let is_shown = world.jobs.get(job).is_some_and(|job| !job.facts.deleting) || is_marked(&last.slot);
            account.is_done &= is_shown && !is_asked_to_skip;
        }
    }

    fn note_requests(&mut self, before: &NodeFacts, after: &NodeFacts) {
        for plan in crate::start::PLANS {
            let names = |node: &NodeFacts, key| node.annotations.list(key).any(|named| named == plan);
            let label = format!("{DONE_LABEL}{plan}");
            let account = self.account(plan, &after.name);
            account.retries += u32::from(names(after, "usher.upgrade.cattle.io/retry"));
            account.may_be_skipped |= names(after, "usher.upgrade.cattle.io/skip");
            account.reruns += u32::from(before.labels.get(&label) != after.labels.get(&label));
            // To deselect a failed node and select it again is to ask for another attempt.
            account.retries += u32::from(before.labels.get("pool") != after.labels.get("pool"));
        }
    }

    fn begin(&mut self, world: &World, job: &JobFacts, stamp: &Stamp) -> Verdict {
        let JobFacts { uid, plan, node, .. } = job;
        let edits = self.edits[plan];
        let account = self.accounts.entry((plan.clone(), node.clone())).or_default();
        let Some((last_uid, last)) = account.last.replace((uid.clone(), stamp.clone())).filter(|(last, _)| last != uid)
        else {
            return Ok(());
        };
        let is_done = std::mem::take(&mut account.is_done);
        let (was, is) = (&last.target, &stamp.target);
        let is_new_work = was.hash != is.hash || (is.run.is_some() && was.run != is.run) || was.content != is.content;
        let is_new_node = self.made_for.get(&last_uid) != world.nodes.get(node).map(|node| &node.object.uid);
        let policy_asked =
            self.retried_by_policy.iter().any(|(slot, attempt)| *slot == last.slot && *attempt >= last.attempt);
        let spend = |count: &mut u32| count.checked_sub(1).map(|left| *count = left).is_some();
        let spend_edit = |used: &mut u32| (*used < edits).then(|| *used += 1).is_some();
        let is_asked = is_new_work
            || is_new_node
            || (!is_done && (policy_asked || spend(&mut account.retries) || spend_edit(&mut account.edits_used)))
            || spend(&mut account.reruns);
        ensure!(is_asked, ASKED, "{plan} runs on {node} again in Job {uid}, after Job {last_uid}");
        Ok(())
    }
}

impl Checker {
    pub(super) fn check_attempts(&mut self, world: &World, happening: &Happening) -> Verdict {
        let attempts = &mut self.attempts;
        if attempts.made_for.is_empty() {
            attempts.made_for.insert("suc-job".into(), self.cordons.first_node.clone());
        }
        match happening {
            Happening::JobCreated(Actor::Usher(pass), uid) => {
                let stamp = world.jobs[uid].facts.stamp.as_ref();
                let mut slots = self.ledgers.slots_since(self.passes[pass].1);
                let slot = slots.find(|slot| stamp.is_some_and(|stamp| stamp.slot == slot.id));
                ensure!(slot.is_some(), "no disruption without a slot", "Job {uid} was created");
                attempts.made_for.extend(slot.map(|slot| (uid.clone(), slot.node_uid.clone())));
            }
            Happening::JobSignalled(_, uid) => {
                let Some(stamp) = world.jobs[uid].facts.stamp.as_ref().filter(|it| it.step == Step::Upgrade) else {
                    return Ok(());
                };
                let is_first =
                    attempts.signalled.entry((stamp.slot.clone(), stamp.attempt)).or_insert(uid.clone()) == uid;
                ensure!(is_first || self.ledgers.was_forged, ONCE, "{} has a second Job on {}", stamp.plan, stamp.node);
            }
            Happening::Started(run) if world.runs[*run].container == "upgrade" => {
                let job = &world.jobs[&world.runs[*run].job].facts;
                let begun = job.stamp.as_ref().map_or(Ok(()), |stamp| attempts.begin(world, job, stamp));
                return begun.or_else(|violation| if self.ledgers.was_forged { Ok(()) } else { Err(violation) });
            }
            Happening::JobSucceeded(uid) => {
                let job = &world.jobs[uid].facts;
                if job.stamp.as_ref().is_none_or(|stamp| stamp.step == Step::Upgrade) {
                    let run = job.stamp.as_ref().and_then(|stamp| stamp.target.run.clone());
                    attempts.account(&job.plan, &job.node).successes.push((job.hash.clone(), run));
                }
            }
            // A person asks for another by deleting a Job. usher deletes only one that, as far as is known, did nothing.
            Happening::JobDeleted(Actor::Person | Actor::Usher(_), uid) => {
                let job = &world.jobs[uid].facts;
                let account = attempts.account(&job.plan, &job.node);
                account.retries += u32::from(job.state != usher::facts::JobState::Suspended);
            }
            Happening::PodDeleted { by: Actor::Usher(_), pod, .. } => {
                let pod = world.pods.get(pod).map(|pod| &pod.facts);
                pod.inspect(|pod| attempts.account(&pod.plan, &pod.node).retries += 1);
            }
            Happening::Node { by: Actor::Person, before, after } => attempts.note_requests(before, after),
            Happening::Node { by: Actor::Usher(_), before, after } => {
                let changed = after.labels.iter().filter(|(key, value)| before.labels.get(key) != Some(value));
                for (plan, hash) in changed.filter_map(|(key, hash)| Some((key.strip_prefix(DONE_LABEL)?, hash))) {
                    let node = &after.name;
                    let succeeded = attempts.account(plan, node).successes.iter().any(|(done, _)| **done == *hash);
                    ensure!(succeeded, LABEL, "{node} is labelled for {plan}, and no Job of that hash has succeeded");
                    let mut slots =
                        self.ledgers.slots_since(0).filter(|slot| slot.is_done() && slot.node_uid == after.uid);
                    let released = slots.any(|slot| *slot.plan == *plan && *slot.target.hash == *hash);
                    ensure!(released, LABEL, "{node} is labelled for {plan}, and its slot was not released");
                }
            }
            Happening::Ledger(Actor::Person) if self.ledgers.is_lost() => {
                attempts.forget_what_only_the_ledger_knew(world)
            }
            Happening::Ledger(Actor::Usher(_)) => {
                for slot in self.ledgers.slots() {
                    let account = attempts.account(&slot.plan, &slot.node);
                    let is_last = account.last.as_ref().is_some_and(|(_, last)| last.slot == slot.id);
                    account.is_done = (account.is_done || (is_last && slot.is_done())) && slot.failure.is_none();
                }
            }
            _ => {}
        }
        Ok(())
    }
}
