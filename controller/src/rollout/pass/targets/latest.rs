//! Works out a Plan's latest target, and its record with that target in it.

use std::collections::BTreeMap;

use super::inherit;
use crate::facts::{Firings, PlanFacts, Target, Text, Timestamp, channel_digest};
use crate::plan::{self, PlanSpec, names};
use crate::rollout::pass::Output;
use crate::rollout::{ActiveTarget, PlanId, PlanRecord, Problem, View};

/// An error is why the Plan has no latest target. A problem beside the record is why its active one cannot run.
pub(super) fn updated_record(
    view: &View,
    out: &mut Output<'_>,
    plan: PlanId,
    facts: &PlanFacts,
) -> Result<(PlanRecord, Option<Problem>), Problem> {
    if let Some(why) = &facts.invalid {
        return Err(Problem::Invalid(why.clone()));
    }
    let known = view.record(plan);
    let as_live = |digest| view.facts.live_digests.restore(digest);
    let channel = facts.spec.version.is_empty().then(|| as_live(channel_digest(&facts.spec)));
    let last_good = known.filter(|known| known.channel == channel).map(|known| &known.latest.version);
    let version = version_of(view, out, plan, facts, last_good)?;
    // A rerun that was seen runs to its end: a tool that prunes annotations must not call it off.
    let is_over = |known: &PlanRecord| known.current.ended.is_some() && known.latest == known.current.target;
    let seen_run = known.filter(|known| !is_over(known)).and_then(|known| known.latest.run.clone());
    let latest = Target {
        hash: hash(view, &version, &facts.hash_input, &facts.spec)?,
        version,
        run: facts.run_token().map(as_live).or(seen_run),
        content: facts.rolls_on_spec().then(|| facts.spec.content.clone()),
    };

    let mut record = match known.cloned() {
        Some(known) if known.uid == facts.uid => known,
        Some(earlier) => record_of_recreated(earlier, facts, &latest),
        None => new_record(view, plan, facts, &latest),
    };
    record.requires = facts.annotations.list(names::REQUIRES).map(Text::from).collect();
    record.exclusive = facts.spec.exclusive;
    record.channel = channel;
    if !record.latest.running(&record.current.pinned.content).serves(&latest) && record.latest != latest {
        record.latest_appeared = view.now;
    }
    record.latest = latest;
    let problem = update_active(view, plan, facts, &mut record).err();
    Ok((record, problem))
}

/// Makes the changes to the active target that no policy is asked about.
fn update_active(view: &View, plan: PlanId, facts: &PlanFacts, record: &mut PlanRecord) -> Result<(), Problem> {
    let PlanRecord { latest, current: active, .. } = record;
    if active.interrupted {
        if !active.target.serves(&latest.running(&facts.spec.content)) {
            return Err(Problem::Interrupted(active.target.version.clone()));
        }
        (active.target, active.interrupted) = (latest.clone(), false);
        (active.pinned, active.hash_input) = (facts.pinned.clone(), facts.hash_input.clone());
    }
    let rehashed = follow_secrets(view, plan, active);
    // Removing `run` after its rerun, or adding `roll-on`, asks for nothing new.
    if active.pinned == facts.pinned && is_same_work(active, latest) {
        active.target = latest.clone();
    }
    rehashed
}

/// A Plan that is created again unchanged goes on as before. Another may have been deleted to stop its rollout.
fn record_of_recreated(mut earlier: PlanRecord, facts: &PlanFacts, latest: &Target) -> PlanRecord {
    let is_unchanged = earlier.latest == *latest && earlier.current.pinned == facts.pinned;
    if !is_unchanged && !earlier.current.interrupted {
        earlier.current.interrupted = true;
        earlier.current.target = earlier.current.target.running(&earlier.current.pinned.content);
    }
    PlanRecord { uid: facts.uid.clone(), ..earlier }
}

fn new_record(view: &View, plan: PlanId, facts: &PlanFacts, latest: &Target) -> PlanRecord {
    let mut record = PlanRecord {
        uid: facts.uid.clone(),
        exclusive: false,
        channel: None,
        latest: latest.clone(),
        latest_appeared: view.now,
        current: new_active_target(view, plan, facts, latest, view.now),
        requires: Vec::new(),
        approved: BTreeMap::new(),
        own_fields: None,
    };
    if facts.inherited_applying.is_empty() {
        inherit::from_marks(view, plan, facts, &mut record);
    } else {
        // system-upgrade-controller was in the middle of it.
        record.current.begin(view.now);
        record.current.rollout.iter_mut().for_each(|rollout| rollout.upgrade_started = true);
    }
    record
}

pub(super) fn new_active_target(
    view: &View,
    plan: PlanId,
    facts: &PlanFacts,
    target: &Target,
    appeared: Timestamp,
) -> ActiveTarget {
    let same_hash = view.active_target(plan).filter(|before| before.target.hash == target.hash);
    ActiveTarget {
        target: target.clone(),
        appeared,
        pinned: facts.pinned.clone(),
        hash_input: facts.hash_input.clone(),
        assumed_content: same_hash.map_or(&facts.spec.content, |before| &before.assumed_content).clone(),
        interrupted: false,
        first_began: None,
        last_release: inherit::last_done(view, plan, target),
        ended: None,
        rollout: None,
        early_notes: view.active_target(plan).map(|before| before.early_notes.clone()).unwrap_or_default(),
        schedule: view.active_target(plan).map(|before| firings_after(before, target, view.now)).unwrap_or_default(),
    }
}

/// A new target waits for a firing of its own, unless it comes with a new run token.
fn firings_after(before: &ActiveTarget, target: &Target, now: Timestamp) -> Firings {
    let is_asked_for = before.schedule.next_firing.is_some() && target.run.is_some() && target.run != before.target.run;
    Firings { running: is_asked_for, ..before.schedule.of_new_target(now) }
}

fn version_of(
    view: &View,
    out: &mut Output<'_>,
    plan: PlanId,
    facts: &PlanFacts,
    last_good: Option<&Text>,
) -> Result<Text, Problem> {
    let PlanSpec { version, channel, .. } = &**facts.spec;
    if !version.is_empty() {
        return Ok(plan::munge_version(version).into());
    }
    if channel.is_empty() {
        return Err(Problem::NoVersion);
    }
    let answers = view.facts.channels.get(&facts.name).filter(|answers| *answers.url == **channel);
    let answers = answers.ok_or(Problem::Resolving)?;
    out.findings_mut(plan).channel_error = answers.error.clone();
    match (&answers.version, &answers.error) {
        (Some(version), _) => Ok(plan::munge_version(version).into()),
        (None, Some(why)) if answers.is_soaking => last_good.cloned().ok_or_else(|| Problem::Soaking(why.clone())),
        (None, Some(error)) => last_good.cloned().ok_or_else(|| Problem::ChannelFailed(error.clone())),
        (None, None) => Err(Problem::Resolving),
    }
}

fn hash(view: &View, version: &str, hash_input: &str, spec: &PlanSpec) -> Result<Text, Problem> {
    let hashed = spec.secrets.iter().filter(|secret| !secret.ignore_updates).map(|secret| secret.name.as_str());
    let hash_of = |name: &str| view.facts.secrets.get(name).ok_or_else(|| Problem::MissingSecret(name.into()));
    let hashes = hashed.map(|name| hash_of(name).map(|hash| &**hash)).collect::<Result<Vec<_>, _>>()?;
    Ok(view.facts.live_digests.restore(plan::hash(version, hash_input, hashes).into()))
}

/// Jobs mount Secrets by name, so a changed one cannot be deferred: it is a new target at the version under way.
fn follow_secrets(view: &View, plan: PlanId, active: &mut ActiveTarget) -> Result<(), Problem> {
    let hash = hash(view, &active.target.version, &active.hash_input, &active.pinned)?;
    if hash != active.target.hash {
        active.target.hash = hash;
        active.appeared = view.now;
        active.schedule = active.schedule.of_new_target(view.now);
        active.assumed_content = active.pinned.content.clone();
        (active.first_began, active.last_release, active.ended) =
            (None, inherit::last_done(view, plan, &active.target), None);
        active.rollout.iter_mut().for_each(|rollout| rollout.notes.clear());
    }
    Ok(())
}

/// Whether the nodes that are done for the active target need not run again for another target.
pub(super) fn is_same_work(active: &ActiveTarget, target: &Target) -> bool {
    active.target.running(&active.pinned.content).serves(target)
}
