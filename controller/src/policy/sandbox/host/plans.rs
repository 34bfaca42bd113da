//! The `plans` interface.

use std::collections::HashMap;

use wasmtime::Result;

use super::nodes::{LOOK_UP, marked};
use super::{Host, Imports};
use crate::facts::{PlanFacts, Target, Text, Timestamp};
use crate::plan::names;
use crate::policy::sandbox::wire::{self, WhichTarget, millis};
use crate::rollout::{ActiveTarget, PlanId, Rollout, Standing, Which};

const STANDINGS: [(Standing, wire::Standing); 7] = [
    (Standing::Unselected, wire::Standing::Unselected),
    (Standing::Disabled, wire::Standing::Disabled),
    (Standing::Pending, wire::Standing::Pending),
    (Standing::UnderWay, wire::Standing::UnderWay),
    (Standing::Failed, wire::Standing::Failed),
    (Standing::Done, wire::Standing::Done),
    (Standing::Skipped, wire::Standing::Skipped),
];

pub(super) fn define(imports: &mut Imports<'_>) -> Result<()> {
    define_objects(imports)?;
    define_targets(imports)?;
    define_schedules(imports)?;
    define_standings(imports)
}

fn define_objects(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("all", |host, (): ()| Ok(Vec::from_iter(host.view.plan_ids().map(|plan| plan.0))))?;
    imports.get("find", |host, (name,): (String,)| Ok(host.view.find_plan(&name).map(|plan| plan.0)))?;
    imports.get("selected", |host, (plan,): (u32,)| Ok(host.selects(host.plan_id(plan)?)))?;
    imports.get("replaced-parts", |host, (plan,): (u32,)| {
        Ok(Vec::from_iter(host.view.replaced_parts(host.plan_id(plan)?).map(str::to_owned)))
    })?;
    imports.get("name", |host, (plan,): (u32,)| Ok(host.view.plan(host.plan_id(plan)?).name.clone()))?;
    imports.get("uid", |host, (plan,): (u32,)| {
        let recorded = host.view.record(host.plan_id(plan)?).map(|record| &record.uid);
        Ok(facts(host, plan)?.map(|facts| &facts.uid).or(recorded).cloned().unwrap_or_default())
    })?;
    imports.get("deleted", |host, (plan,): (u32,)| Ok(facts(host, plan)?.is_none()))?;
    imports.get("label", |host, (plan, key): (u32, String)| {
        Ok(facts(host, plan)?.and_then(|facts| facts.labels.text(&key).cloned()))
    })?;
    imports.get("annotation", |host, (plan, key): (u32, String)| {
        let own = facts(host, plan)?.and_then(|facts| facts.annotations.text(&key).cloned());
        // As an annotation, a pause of all Plans also reaches the modules that were compiled without knowing of it.
        Ok(match &*key {
            names::PAUSED => own.or_else(|| host.view.facts.paused_all.clone()),
            names::PAUSED_ALL => host.view.facts.paused_all.clone(),
            _ => own,
        })
    })?;
    imports.get("spec", |host, (plan, path): (u32, String)| {
        let json = host.view.plan(host.plan_id(plan)?).spec.field(&path).map(ToString::to_string);
        Ok(host.charged_as_json(json))
    })?;
    imports.get("problem", |host, (plan,): (u32,)| {
        Ok(host.view.plan(host.plan_id(plan)?).problem.as_ref().map(ToString::to_string))
    })?;
    imports.get("job-ttl", |host, (plan,): (u32,)| {
        host.plan_id(plan)?;
        Ok(host.view.settings.ttl().as_secs() * 1000)
    })?;
    imports.get("job-deadline", |host, (plan,): (u32,)| {
        let spec = &host.view.plan(host.plan_id(plan)?).spec;
        Ok(host.view.settings.deadline(spec).map(|deadline| deadline.as_secs() * 1000))
    })
}

fn define_targets(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("version", |host, of| Ok(target(host, of)?.map(|(target, _)| target.version.clone())))?;
    imports.get("hash", |host, of| Ok(target(host, of)?.map(|(target, _)| target.hash.clone())))?;
    imports.get("run-token", |host, of| Ok(target(host, of)?.and_then(|(target, _)| target.run.clone())))?;
    imports.get("appeared", |host, of| Ok(target(host, of)?.map(|(_, appeared)| millis(appeared))))?;
    imports.get("has-candidate", |host, (plan,): (u32,)| Ok(host.view.has_candidate(host.plan_id(plan)?)))?;
    imports.get("is-return", |host, (plan,): (u32,)| {
        host.charge_per_node(LOOK_UP);
        Ok(host.view.is_return(host.plan_id(plan)?))
    })?;
    imports.get("content", |host, (plan,): (u32,)| Ok(host.view.plan(host.plan_id(plan)?).spec.content.clone()))?;
    imports.get("approved-content", |host, (plan,): (u32,)| {
        Ok(host.view.approved_content(host.plan_id(plan)?).cloned())
    })?;
    imports.get("complete", |host, (plan, target): (u32, WhichTarget)| {
        let plan = with_its_slots(host, plan)?;
        Ok(host.view.is_complete(plan, which(target)))
    })?;
    imports.get("began", |host, (plan,): (u32,)| Ok(rollout(host, plan)?.map(|rollout| millis(rollout.began))))?;
    imports.get("first-began", |host, (plan,): (u32,)| time_of(host, plan, |active| active.first_began))?;
    imports.get("ended", |host, (plan,): (u32,)| time_of(host, plan, |active| active.ended))?;
    imports.get("last-release", |host, (plan,): (u32,)| time_of(host, plan, |active| active.last_release))?;
    imports.get("upgrade-started", |host, (plan,): (u32,)| {
        let plan = with_its_slots(host, plan)?;
        Ok(host.view.rollout_started(plan))
    })?;
    imports.get("note", |host, (plan,): (u32,)| -> Result<Option<Text>> {
        Ok(host.view.active_target(host.plan_id(plan)?).and_then(|active| host.own_note(active.notes())))
    })
}

fn define_schedules(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("last-firing", |host, (plan,): (u32,)| time_of(host, plan, |active| active.schedule.last_firing))?;
    imports.get("in-scheduled-run", |host, (plan,): (u32,)| Ok(host.view.firings(host.plan_id(plan)?).running))?;
    imports.get("requested-reruns", |host, (plan,): (u32,)| {
        host.charge_per_node(LOOK_UP);
        Ok(Vec::from_iter(host.view.requested_reruns(host.plan_id(plan)?).map(|node| node.0)))
    })?;
    imports.get("blocked-nodes", |host, (plan,): (u32,)| {
        host.charge_per_node(LOOK_UP);
        Ok(Vec::from_iter(host.view.blocked_nodes(host.plan_id(plan)?).map(|node| node.0)))
    })
}

fn define_standings(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("slots", |host, (plan,): (u32,)| {
        let plan = with_its_slots(host, plan)?;
        Ok(Vec::from_iter(host.view.slots_of(plan).map(|slot| slot.0)))
    })?;
    imports.get("standing-of", |host, (plan, node): (u32, u32)| {
        Ok(STANDINGS[host.view.standing(host.plan_id(plan)?, host.node_id(node)?) as usize].1)
    })?;
    imports.get("standing-column", |host, (plan,): (u32,)| {
        let plan = with_its_slots(host, plan)?;
        Ok(Vec::from_iter(host.view.standings(plan).into_iter().map(|standing| standing as u8)))
    })?;
    imports.get("count", |host, (plan, standing): (u32, wire::Standing)| {
        let plan = with_its_slots(host, plan)?;
        Ok(host.view.counts(plan)[STANDINGS[standing as usize].0])
    })?;
    imports.get("done-before-edit", |host, (plan,): (u32,)| {
        let plan = with_its_slots(host, plan)?;
        Ok(host.view.done_before_edit(plan))
    })?;
    imports.get("last-runs", |host, (plan, nodes): (u32, Vec<u32>)| {
        host.plan_id(plan)?;
        let last_run = |node| Ok(marked(host, (node, plan))?.map_or(0, |last| millis(last.at)));
        nodes.into_iter().map(last_run).collect::<Result<Vec<i64>>>()
    })?;
    imports.get("last-targets", |host, (plan, nodes): (u32, Vec<u32>)| {
        host.owed += LOOK_UP * nodes.len() as u64;
        host.plan_id(plan)?;
        let mut numbers = HashMap::new();
        let number = |node| {
            let Some(last) = marked(host, (node, plan))? else { return Ok(0) };
            let (Target { hash, run, content, .. }, next) = (last.target.clone(), numbers.len() as u32 + 1);
            Ok(*numbers.entry((hash, run, content, last.firing)).or_insert(next))
        };
        nodes.into_iter().map(number).collect::<Result<Vec<u32>>>()
    })?;
    imports.get("blocked-by-budgets", |host, (plan,): (u32,)| {
        host.owed += LOOK_UP * host.view.facts.protected_pods.len() as u64;
        Ok(Vec::from_iter(host.view.blocked_by_budgets(host.plan_id(plan)?).into_iter().map(|node| node.0)))
    })?;
    imports.get("digests", |host, (plan, nodes): (u32, Vec<u32>)| {
        let digests = host.view.digests(host.plan_id(plan)?);
        let digest = |node| Ok(digests.get(host.node_id(node)?.index()).copied().unwrap_or_default());
        nodes.into_iter().map(digest).collect::<Result<Vec<u64>>>()
    })
}

/// Checks the Plan's id, and charges fuel for going through its slots.
fn with_its_slots(host: &mut Host, plan: u32) -> Result<PlanId> {
    host.charge_per_slot();
    host.plan_id(plan)
}

fn facts(host: &Host, plan: u32) -> Result<Option<&PlanFacts>> {
    Ok(host.view.plan(host.plan_id(plan)?).facts.as_deref())
}

fn rollout(host: &Host, plan: u32) -> Result<Option<&Rollout>> {
    Ok(host.view.rollout(host.plan_id(plan)?))
}

fn target(host: &Host, (plan, target): (u32, WhichTarget)) -> Result<Option<(&Target, Timestamp)>> {
    Ok(host.view.target(host.plan_id(plan)?, which(target)))
}

fn time_of(host: &Host, plan: u32, field: fn(&ActiveTarget) -> Option<Timestamp>) -> Result<Option<i64>> {
    Ok(host.view.active_target(host.plan_id(plan)?).and_then(field).map(millis))
}

fn which(target: WhichTarget) -> Which {
    match target {
        WhichTarget::Current => Which::Current,
        WhichTarget::Latest => Which::Latest,
    }
}
