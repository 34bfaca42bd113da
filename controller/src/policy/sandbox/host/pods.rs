//! The `pods` and `budgets` interfaces.

use wasmtime::Result;

use super::nodes::LOOK_UP;
use super::reads::not_granted;
use super::{Host, Imports, bad_id};
use crate::facts::{AllPods, BudgetFacts, NodeId, PodSummary};
use crate::policy::manifest::{BUDGETS, PODS};
use crate::policy::sandbox::wire::Availability;
use crate::rollout::Unknown;

/// A pod's id has its node's id in the upper half, or this if it has no node. The lower half is its place there.
const NO_NODE: u32 = u32::MAX;

pub(super) fn define(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("state", |host, (): ()| Ok(Availability::from(all_pods(host)?)))?;
    imports.get("on", |host, (node,): (Option<u32>,)| {
        let node = node.map(|node| host.node_id(node)).transpose()?.map_or(NO_NODE, |node| node.0);
        let first = u64::from(node) << 32;
        Ok(Vec::from_iter(first..first + pods_on(host, node)?.len() as u64))
    })?;
    imports.get("requested-column", |host, (resource,): (String,)| {
        let (all, nodes) = (all_pods(host)?.ok(), &host.view.facts.nodes);
        let requested = |id| {
            let pods = all.zip(nodes.get(NodeId(id))).map_or(&[][..], |(all, node)| all.on(&node.name));
            pods.iter().fold(0, |sum: u64, pod| sum.saturating_add(pod.requests.get(&resource)))
        };
        let column = Vec::from_iter((0..nodes.stamps().len() as u32).map(requested));
        host.owed += LOOK_UP * (column.len() + all.map_or(0, AllPods::count)) as u64;
        Ok(column)
    })?;
    imports.get("namespace", |host, (id,): (u64,)| Ok(pod(host, id)?.namespace.clone()))?;
    imports.get("name", |host, (id,): (u64,)| Ok(pod(host, id)?.name.clone()))?;
    imports.get("label", |host, (id, key): (u64, String)| Ok(pod(host, id)?.labels.text(&key).cloned()))?;
    imports.get("ready", |host, (id,): (u64,)| Ok(pod(host, id)?.ready))?;
    imports.get("stays", |host, (id,): (u64,)| Ok(pod(host, id)?.stays))?;
    imports.get("request", |host, (id, resource): (u64, String)| Ok(pod(host, id)?.requests.get(&resource)))
}

pub(super) fn define_budgets(imports: &mut Imports<'_>) -> Result<()> {
    imports.get("state", |host, (): ()| Ok(Availability::from(all_budgets(host)?)))?;
    imports.get("all", |host, (): ()| Ok(Vec::from_iter(0..all_budgets(host)?.map_or(0, Vec::len) as u32)))?;
    imports.get("of-pod", |host, (id,): (u64,)| {
        let (all, pod) = (all_budgets(host)?.map_or(&[][..], Vec::as_slice), pod(host, id)?);
        let first = all.partition_point(|budget| budget.namespace < pod.namespace);
        let nearby = first..all.partition_point(|budget| budget.namespace <= pod.namespace);
        let selecting = Vec::from_iter(nearby.clone().filter(|&at| all[at].selects(pod)).map(|at| at as u32));
        host.owed += LOOK_UP * nearby.len() as u64;
        Ok(selecting)
    })?;
    imports.get("namespace", |host, (id,): (u32,)| Ok(budget(host, id)?.namespace.clone()))?;
    imports.get("name", |host, (id,): (u32,)| Ok(budget(host, id)?.name.clone()))?;
    imports.get("disruptions-allowed", |host, (id,): (u32,)| Ok(budget(host, id)?.disruptions_allowed))?;
    imports.get("current-healthy", |host, (id,): (u32,)| Ok(budget(host, id)?.current_healthy))?;
    imports.get("desired-healthy", |host, (id,): (u32,)| Ok(budget(host, id)?.desired_healthy))
}

fn all_pods(host: &Host) -> Result<Result<&AllPods, Unknown>> {
    if host.identity.grants.pods { Ok(host.view.all_pods()) } else { Err(not_granted(PODS)) }
}

fn all_budgets(host: &Host) -> Result<Result<&Vec<BudgetFacts>, Unknown>> {
    if host.identity.grants.budgets { Ok(host.view.all_budgets()) } else { Err(not_granted(BUDGETS)) }
}

fn pods_on(host: &Host, node: u32) -> Result<&[PodSummary]> {
    let name = if node == NO_NODE { "" } else { &host.node(node).map_err(|_| bad_id("pod"))?.name };
    Ok(all_pods(host)?.map_or(&[], |all| all.on(name)))
}

fn pod(host: &Host, id: u64) -> Result<&PodSummary> {
    pods_on(host, (id >> 32) as u32)?.get(id as u32 as usize).ok_or_else(|| bad_id("pod"))
}

fn budget(host: &Host, id: u32) -> Result<&BudgetFacts> {
    all_budgets(host)?.ok().and_then(|all| all.get(id as usize)).ok_or_else(|| bad_id("budget"))
}
