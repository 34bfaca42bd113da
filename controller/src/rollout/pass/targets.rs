//! Each Plan's latest target, and when it becomes the current one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Findings, Pass};
use crate::facts::{Failure, Nodes, PlanFacts, Spec, Target, Text, Timestamp, short_digest};
use crate::plan::{self, PlanSpec, names};
use crate::rollout::census::Wanted;
use crate::rollout::{Course, Ledger, PlanId, PlanRecord, PlanView, Problem, Question, Slot, Verdict, room};

/// How many of a Plan's approved hashes its record keeps.
const MAX_APPROVALS: usize = 8;

impl Pass<'_> {
    /// Fills the view from the facts and the stored ledger.
    pub(super) fn open(&mut self, stored: &Ledger) {
        let facts = self.facts;
        let marks = facts.nodes.needing_attention().flat_map(|node| &facts.nodes[node].marks);
        let open_marks = marks.filter_map(|(_, mark)| mark.slot.as_ref()).filter(|open| !self.awaits_its_plan(open));
        let jobs = self.open_jobs.all.iter().filter(|job| job.stamp.is_some() || !job.is_finished());
        let names: BTreeSet<&Text> = (facts.plans.keys())
            .chain(stored.slots.iter().map(|slot| &slot.plan))
            .chain(jobs.map(|job| &job.plan))
            .chain(open_marks.filter(|open| *open.namespace == self.view.settings.namespace).map(|open| &open.plan))
            .collect();
        let plans: Vec<PlanView> = names.into_iter().map(|name| self.plan_view(name, stored)).collect();
        self.findings = plans.iter().map(|_| Findings::default()).collect();

        let view = self.view_mut();
        view.census.refresh(&facts.nodes, |plan| facts.plans.contains_key(plan));
        view.plans = plans;
        view.ledger = Ledger { granted: stored.granted, plans: stored.plans.clone(), ..Ledger::default() };
        for slot in &stored.slots {
            let plan = view.find_plan(&slot.plan).expect("every slot's Plan is in the view");
            view.add_slot(plan, on_todays_node(slot.clone(), &facts.nodes));
        }
        for plan in self.view.plan_ids() {
            let Some(facts) = self.view.plan(plan).facts.clone() else { continue };
            let problem = self.track_latest(plan, &facts).err();
            self.set_course(plan, &facts, problem);
        }
    }

    /// Lets each candidate take effect that no policy defers.
    pub(super) fn supersede(&mut self) {
        let has_target = |&plan: &PlanId| self.view.plan(plan).facts.is_some() && self.view.record(plan).is_some();
        let plans: Vec<PlanId> = self.view.plan_ids().filter(has_target).collect();
        let answers = self.poll_plans(&plans, |plans| Question::Supersede(plans));
        for (plan, opinions) in plans.into_iter().zip(answers) {
            self.findings[plan.index()].locked = opinions.enforced().find_map(|opinion| match &opinion.verdict {
                Verdict::Refuse(reason) => Some(reason.text.clone()),
                _ => None,
            });
            if !self.view.has_candidate(plan) {
                continue;
            }
            self.note_waits(plan, None, &opinions);
            if opinions.all_pass() {
                self.take_effect(plan);
            }
        }
    }

    pub(super) fn forget_deleted_plans(&mut self) {
        let facts = self.facts;
        let Ledger { plans, slots, .. } = &mut self.view_mut().ledger;
        plans.retain(|name, _| facts.plans.contains_key(name) || slots.iter().any(|slot| slot.plan == *name));
    }

    fn plan_view(&self, name: &Text, stored: &Ledger) -> PlanView {
        let facts = self.facts.plans.get(name);
        let remains = || {
            let record = stored.plans.get(name);
            let pinned = record.map(|record| PlanSpec::clone(&record.current.pinned)).unwrap_or_default();
            Arc::new(Spec::new(PlanSpec { exclusive: record.is_none_or(|record| record.exclusive), ..pinned }))
        };
        let selects = |&policy: &usize| self.policies.selects(policy, name, facts.map(|facts| &facts.labels));
        PlanView {
            name: name.clone(),
            spec: facts.map_or_else(remains, |facts| facts.spec.clone()),
            facts: facts.cloned(),
            problem: None,
            policies: (0..self.view.policies.len()).filter(selects).collect(),
            mark: names::mark_annotation(name).into(),
            slots: Vec::new(),
            column: None,
        }
    }

    fn track_latest(&mut self, plan: PlanId, facts: &PlanFacts) -> Result<(), Problem> {
        if let Some(why) = &facts.invalid {
            return Err(Problem::Invalid(why.clone()));
        }
        let now = self.now;
        let known = self.view.record(plan).cloned();
        let channel = facts.spec.version.is_empty().then(|| short_digest([facts.spec.channel.as_str()]));
        let last_good = known.as_ref().filter(|known| known.channel == channel).map(|known| &known.latest.version);
        let version = self.version_of(plan, facts, last_good)?;
        // A rerun that was seen runs to its end: a tool that prunes annotations must not call it off.
        let is_over = |known: &PlanRecord| known.current.ended.is_some() && known.latest == known.current.target;
        let seen_run = known.as_ref().filter(|known| !is_over(known)).and_then(|known| known.latest.run.clone());
        let latest = Target {
            hash: self.hash(&version, &facts.hash_input, &facts.spec)?,
            version,
            run: facts.run_token().or(seen_run),
            content: facts.rolls_on_spec().then(|| facts.spec.content.clone()),
        };

        let mut record = match known {
            Some(known) if known.uid == facts.uid => known,
            Some(mut replaced) => {
                // Created again unchanged, it goes on as before. Otherwise it may have been deleted to stop its rollout.
                let is_unchanged = replaced.latest == latest && replaced.current.pinned == facts.pinned;
                if !is_unchanged && !replaced.current.interrupted {
                    replaced.current.interrupted = true;
                    replaced.current.target = replaced.current.target.running(&replaced.current.pinned.content);
                }
                PlanRecord { uid: facts.uid.clone(), ..replaced }
            }
            None => self.new_record(plan, facts, &latest),
        };
        record.requires = facts.annotations.list(names::REQUIRES).map(Text::from).collect();
        record.exclusive = facts.spec.exclusive;
        record.channel = channel;
        if !record.latest.running(&record.current.pinned.content).serves(&latest) && record.latest != latest {
            record.latest_appeared = now;
        }
        record.latest = latest;
        if record.current.interrupted {
            let course = &mut record.current;
            if !course.target.serves(&record.latest.running(&facts.spec.content)) {
                let version = course.target.version.clone();
                self.store_record(plan, record)?;
                return Err(Problem::Interrupted(version));
            }
            (course.target, course.interrupted) = (record.latest.clone(), false);
            (course.pinned, course.hash_input) = (facts.pinned.clone(), facts.hash_input.clone());
        }
        let rehashed = self.follow_secrets(plan, &mut record.current);
        // Removing `run` after its rerun, or adding `roll-on`, asks for nothing new.
        if record.current.pinned == facts.pinned && is_same_work(&record.current, &record.latest) {
            record.current.target = record.latest.clone();
        }
        self.store_record(plan, record)?;
        rehashed
    }

    fn new_record(&self, plan: PlanId, facts: &PlanFacts, latest: &Target) -> PlanRecord {
        let mut record = PlanRecord {
            uid: facts.uid.clone(),
            exclusive: false,
            channel: None,
            latest: latest.clone(),
            latest_appeared: self.now,
            current: self.new_course(plan, facts, latest, self.now),
            requires: Vec::new(),
            approved: BTreeMap::new(),
        };
        if facts.inherited_applying.is_empty() {
            self.inherit(plan, facts, &mut record);
        } else {
            // system-upgrade-controller was in the middle of it.
            record.current.begin(self.now);
            record.current.rollout.iter_mut().for_each(|rollout| rollout.upgrade_started = true);
        }
        record
    }

    fn new_course(&self, plan: PlanId, facts: &PlanFacts, target: &Target, appeared: Timestamp) -> Course {
        let same_hash = self.view.course(plan).filter(|before| before.target.hash == target.hash);
        Course {
            target: target.clone(),
            appeared,
            pinned: facts.pinned.clone(),
            hash_input: facts.hash_input.clone(),
            assumed_content: same_hash.map_or(&facts.spec.content, |before| &before.assumed_content).clone(),
            interrupted: false,
            first_began: None,
            last_release: self.last_done(plan, target),
            ended: None,
            rollout: None,
        }
    }

    /// Notes what the Job runs when a hash is first approved. It comes after `supersede`, so that an edit and its
    /// approval can arrive together.
    pub(super) fn note_approvals(&mut self) {
        for plan in self.view.plan_ids() {
            let view = self.view.plan(plan);
            let (Some(facts), Some(record)) = (&view.facts, self.view.record(plan)) else { continue };
            let (latest, current) = (&record.latest.hash, &record.current.target.hash);
            let mut named = approved_hashes(facts);
            // A Plan can return to any hash that is still named, and those that it has now matter most.
            named.sort_by_key(|hash| **hash != **latest && **hash != **current);
            let content_for = |hash: &str| {
                let is_deferred = *hash == **current && current != latest;
                record.approved.get(hash).unwrap_or(if is_deferred { &view.spec.content } else { &facts.spec.content })
            };
            let named = named.into_iter().take(MAX_APPROVALS);
            let approved: BTreeMap<Text, Text> = named.map(|hash| (hash.into(), content_for(hash).clone())).collect();
            if approved != record.approved {
                let name = view.name.clone();
                self.view_mut().ledger.plans.entry(name).and_modify(|record| record.approved = approved);
            }
        }
    }

    fn version_of(&mut self, plan: PlanId, facts: &PlanFacts, last_good: Option<&Text>) -> Result<Text, Problem> {
        let PlanSpec { version, channel, .. } = &**facts.spec;
        if !version.is_empty() {
            return Ok(plan::munge_version(version).into());
        }
        if channel.is_empty() {
            return Err(Problem::NoVersion);
        }
        let answers = self.facts.channels.get(&facts.name).filter(|answers| *answers.url == **channel);
        let answers = answers.ok_or(Problem::Resolving)?;
        self.findings[plan.index()].channel_error = answers.error.clone();
        match (&answers.version, &answers.error) {
            (Some(version), _) => Ok(plan::munge_version(version).into()),
            (None, Some(error)) => last_good.cloned().ok_or_else(|| Problem::ChannelFailed(error.clone())),
            (None, None) => Err(Problem::Resolving),
        }
    }

    fn hash(&self, version: &str, hash_input: &str, spec: &PlanSpec) -> Result<Text, Problem> {
        let hashed = spec.secrets.iter().filter(|secret| !secret.ignore_updates).map(|secret| secret.name.as_str());
        let hash_of = |name: &str| self.facts.secrets.get(name).ok_or_else(|| Problem::MissingSecret(name.into()));
        let hashes = hashed.map(|name| hash_of(name).map(|hash| &**hash)).collect::<Result<Vec<_>, _>>()?;
        Ok(plan::hash(version, hash_input, hashes).into())
    }

    /// Jobs mount Secrets by name, so a changed one cannot be deferred: it is a new target at the version under way.
    fn follow_secrets(&self, plan: PlanId, course: &mut Course) -> Result<(), Problem> {
        let hash = self.hash(&course.target.version, &course.hash_input, &course.pinned)?;
        if hash != course.target.hash {
            course.target.hash = hash;
            course.appeared = self.now;
            course.assumed_content = course.pinned.content.clone();
            (course.first_began, course.last_release, course.ended) =
                (None, self.last_done(plan, &course.target), None);
            course.rollout.iter_mut().for_each(|rollout| rollout.notes.clear());
        }
        Ok(())
    }

    fn take_effect(&mut self, plan: PlanId) {
        let (Some(facts), Some(mut record)) = (self.view.plan(plan).facts.clone(), self.view.record(plan).cloned())
        else {
            return;
        };
        record.current = if !record.current.interrupted && is_same_work(&record.current, &record.latest) {
            let (target, pinned, hash_input) = (record.latest.clone(), facts.pinned.clone(), facts.hash_input.clone());
            Course { target, pinned, hash_input, ..record.current }
        } else {
            self.new_course(plan, &facts, &record.latest, record.latest_appeared)
        };
        let problem = self.store_record(plan, record).err();
        self.set_course(plan, &facts, problem);
    }

    fn store_record(&mut self, plan: PlanId, record: PlanRecord) -> Result<(), Problem> {
        let name = self.view.plan(plan).name.clone();
        let before = self.view.record(plan).map_or(0, |known| room::of_record(&name, known));
        let growth = room::of_record(&name, &record).saturating_sub(before);
        if growth > 0 && !room::fits_record(&self.view.ledger, growth) {
            return Err(Problem::NoRoom);
        }
        self.view_mut().ledger.plans.insert(name, record);
        Ok(())
    }

    /// Brings the view of a Plan in line with its record.
    fn set_course(&mut self, plan: PlanId, facts: &PlanFacts, problem: Option<Problem>) {
        let nodes = &self.facts.nodes;
        let view = self.view_mut();
        view.plans[plan.index()].problem = problem;
        let Some(course) = view.course(plan) else { return };
        let spec = facts.spec_with(&course.pinned);
        let wanted = Wanted {
            plan_uid: facts.uid.clone(),
            selector: facts.selector.clone(),
            target: course.target.clone(),
            assumed_content: course.assumed_content.clone(),
            content: spec.content.clone(),
        };
        view.plans[plan.index()].column = Some(view.census.column(nodes, &facts.name, wanted));
        view.plans[plan.index()].spec = spec;
    }
}

/// Whether the nodes that a course has done need not run again for another target.
fn is_same_work(course: &Course, target: &Target) -> bool {
    course.target.running(&course.pinned.content).serves(target)
}

/// A failure that may have left a node half upgraded passes to a Node that is created again under the same name.
fn on_todays_node(slot: Slot, nodes: &Nodes) -> Slot {
    let touched = slot.failed().is_some_and(Failure::has_touched_node);
    match nodes.named(&slot.node).filter(|node| touched && node.uid != slot.node_uid) {
        Some(node) => Slot { node_uid: node.uid.clone(), cordon: false, inherited: false, ..slot },
        None => slot,
    }
}

/// The hashes that the `approve` annotation names, whole or for a part.
pub(super) fn approved_hashes(plan: &PlanFacts) -> Vec<&str> {
    const HASH_DIGITS: usize = 56;
    let hashes = plan.annotations.list(names::APPROVE).filter_map(|entry| entry.split('/').next());
    let is_hash = |hash: &&str| hash.len() == HASH_DIGITS && hash.bytes().all(|digit| digit.is_ascii_hexdigit());
    hashes.filter(is_hash).collect::<BTreeSet<_>>().into_iter().collect()
}
