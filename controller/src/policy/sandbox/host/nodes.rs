//! The `nodes` and `machines` interfaces.

use std::borrow::Cow;
use std::sync::Arc;

use wasmtime::Result;

use super::{Host, Imports};
use crate::facts::{LeaseFacts, NodeId, Outcome, Record};
use crate::plan::Selector;
use crate::policy::limits::{MAX_SELECTOR_BYTES, size};
use crate::policy::sandbox::wire::{Availability, Cordon, millis};
use crate::rollout::{Cordoned, Groups};

/// The fuel for looking up one label of a node.
pub(super) const LOOK_UP: u64 = 50;

pub(super) fn define(imports: &mut Imports<'_>) -> Result<()> {
    define_one(imports)?;
    define_fleet(imports)
}

fn define_one(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("find", |host, (name,): (String,)| Ok(host.view.facts.nodes.id(&name).map(|node| node.0)))?;
    imports.get("name", |host, (node,): (u32,)| Ok(host.node(node)?.name.clone()))?;
    imports.get("uid", |host, (node,): (u32,)| Ok(host.node(node)?.uid.clone()))?;
    imports.get("created", |host, (node,): (u32,)| Ok(millis(host.node(node)?.created)))?;
    imports.get("label", |host, (node, key): (u32, String)| Ok(host.node(node)?.labels.text(&key).cloned()))?;
    imports.get("labels", |host, (node,): (u32,)| {
        Ok(Vec::from_iter(host.node(node)?.labels.iter().map(|(key, value)| (key.to_owned(), value.to_owned()))))
    })?;
    imports
        .get("annotation", |host, (node, key): (u32, String)| Ok(host.node(node)?.annotations.text(&key).cloned()))?;
    imports.get("taints", |host, (node,): (u32,)| {
        let taints = host.node(node)?.taints.iter().cloned();
        Ok(Vec::from_iter(taints.map(|taint| (taint.key, taint.value, taint.effect))))
    })?;
    imports.get("cordoned", |host, (node,): (u32,)| {
        Ok(match host.view.cordoned(host.node_id(node)?) {
            Cordoned::No => Cordon::Open,
            Cordoned::ByUsher => Cordon::ByUsher,
            Cordoned::ByOther => Cordon::ByOther,
        })
    })?;
    imports.get("kubelet-version", |host, (node,): (u32,)| Ok(host.node(node)?.kubelet_version.clone()))?;
    imports.get("boot-id", |host, (node,): (u32,)| Ok(host.node(node)?.boot_id.clone()))?;
    imports.get("boot-id-since", |host, (node,): (u32,)| Ok(millis(host.node(node)?.boot_id_since)))?;
    imports.get("condition", |host, (node, kind): (u32, String)| {
        Ok(host.node(node)?.condition(&kind).map(|condition| (condition.status.clone(), millis(condition.since))))
    })?;
    imports.get("condition-changed", |host, (node, kind): (u32, String)| {
        Ok(host.node(node)?.condition(&kind).and_then(|condition| condition.transition).map(millis))
    })?;
    imports.get("upgraded-at", |host, (node,): (u32,)| {
        host.owed += LOOK_UP * host.node(node)?.marks.len() as u64;
        Ok(host.view.upgraded_at(host.node_id(node)?).map(millis))
    })?;
    imports.get("slots", |host, (node,): (u32,)| {
        Ok(Vec::from_iter(host.view.slots_on(host.node_id(node)?).map(|slot| slot.0)))
    })?;

    imports.get("marked-at", |host, of| Ok(marked(host, of)?.map(|last| millis(last.at))))?;
    imports.get("marked-version", |host, of| Ok(marked(host, of)?.map(|last| last.target.version.clone())))?;
    imports.get("marked-attempts", |host, of| Ok(marked(host, of)?.map_or(0, |last| last.attempts)))?;
    imports.get("marked-not-needed", |host, of| Ok(marked(host, of)?.is_some_and(|last| last.not_needed)))?;
    imports.get("marked-excused", |host, of| {
        Ok(marked(host, of)?.is_some_and(|last| last.excused || last.outcome == Outcome::Skipped))
    })?;

    imports.get("lease", |host, (node,): (u32,)| Ok(Availability::from(host.view.lease(host.node_id(node)?))))?;
    imports.get("has-lease", |host, (node,): (u32,)| Ok(lease(host, node)?.is_some_and(|lease| lease.exists)))?;
    imports.get("lease-renewed", |host, (node,): (u32,)| {
        Ok(lease(host, node)?.and_then(|lease| lease.renewed).map(millis))
    })
}

fn define_fleet(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("all", |host, (): ()| {
        host.charge_per_node(10);
        Ok(Vec::from_iter(host.view.facts.nodes.ids().map(|node| node.0)))
    })?;
    imports.get("job-pods", |host, (): ()| {
        host.charge_per_node(10);
        Ok(Vec::from_iter(host.view.job_pods().into_iter().map(|(node, plan)| (node.0, plan))))
    })?;
    imports.get("label-values", |host, (key,): (String,)| Ok(groups(host, Some(&key)).values.clone()))?;
    imports.get("label-column", |host, (key,): (String,)| Ok(groups(host, Some(&key)).column.clone()))?;
    imports.get("kubelet-versions", |host, (): ()| Ok(groups(host, None).values.clone()))?;
    imports.get("kubelet-version-column", |host, (): ()| Ok(groups(host, None).column.clone()))?;
    imports.get("state-column", |host, (): ()| {
        host.charge_per_slot();
        Ok(host.view.states())
    })?;
    imports.get("count", |host, (plan, standings, states, label): (Option<u32>, u8, u8, Option<String>)| {
        host.charge_per_slot();
        host.charge_per_node(if label.is_some() { LOOK_UP } else { 10 });
        let plan = plan.map(|plan| host.plan_id(plan)).transpose()?;
        Ok(host.view.count_nodes(plan.map(|plan| (plan, standings)), states, label.as_deref().map(possible_key)))
    })?;
    imports.get("matching", |host, (selector,): (String,)| Ok(matching(host, &selector)))
}

pub(super) fn define_machines(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("os-image", |host, (node,): (u32,)| Ok(host.node(node)?.os_image.clone()))?;
    imports.get("kernel-version", |host, (node,): (u32,)| Ok(host.node(node)?.kernel_version.clone()))?;
    imports.get("allocatable-column", |host, (resource,): (String,)| {
        host.charge_per_node(LOOK_UP);
        let nodes = &host.view.facts.nodes;
        let allocatable = |id| nodes.get(NodeId(id)).map_or(0, |node| node.allocatable.get(&resource));
        Ok(Vec::from_iter((0..nodes.stamps().len() as u32).map(allocatable)))
    })
}

pub(super) fn marked(host: &Host, (node, plan): (u32, u32)) -> Result<Option<Cow<'_, Record>>> {
    Ok(host.view.last_outcome_for_policies(host.node_id(node)?, host.plan_id(plan)?))
}

fn lease(host: &Host, node: u32) -> Result<Option<&LeaseFacts>> {
    Ok(host.view.lease(host.node_id(node)?).ok())
}

/// By a label, or by kubelet version.
fn groups(host: &mut Host, label: Option<&str>) -> Arc<Groups> {
    host.charge_per_node(LOOK_UP);
    label.map_or_else(|| host.view.groups_by_kubelet_version(), |key| host.view.groups_by_label(possible_key(key)))
}

/// Caps a label key's length, since the view caches groups by key. A key that is too long matches no label anyway.
fn possible_key(key: &str) -> &str {
    if key.len() > 253 + 1 + 63 { "" } else { key }
}

fn matching(host: &mut Host, text: &str) -> Result<Vec<u32>, String> {
    if text.len() > MAX_SELECTOR_BYTES {
        return Err(format!("the selector is longer than {}", size(MAX_SELECTOR_BYTES)));
    }
    host.owed += 20 * text.len() as u64;
    let selector = Selector::parse(text).map_err(|invalid| invalid.to_string())?;
    host.charge_per_node(LOOK_UP * (1 + text.matches(',').count() as u64));
    let nodes = &host.view.facts.nodes;
    Ok(nodes.ids().filter(|&node| selector.matches(|key| nodes[node].labels.get(key))).map(|node| node.0).collect())
}
