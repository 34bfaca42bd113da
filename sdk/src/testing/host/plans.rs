//! The world's Plans.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{json_at, see};
use crate::host::types::{self, WhichTarget};
use crate::testing::cluster::Cluster;
use crate::testing::plan::{RERUN, hash_of};
use crate::testing::spec::is_barred_by;
use crate::testing::{TestNode, TestPlan};
use crate::{Duration, Standing};

const JOB_LIMIT: i64 = Duration::from_minutes(15).as_millis().cast_signed();
const SAFEGUARDS: [&str; 5] = ["one-per-node", "quorum", "health", "workloads", "skew"];

pub fn all() -> Vec<u32> {
    see(Cluster::plans_by_name)
}

pub fn find(name: &str) -> Option<u32> {
    see(|cluster| cluster.find_plan(name)).filter(|plan| all().contains(plan))
}

pub fn selected(plan: u32) -> bool {
    see(|cluster| cluster.plan(plan).selected)
}

pub fn replaced_parts(plan: u32) -> Vec<String> {
    let waived = annotation(plan, "usher.upgrade.cattle.io/waive").unwrap_or_default();
    let waived = waived.split(',').map(str::trim).filter(|part| SAFEGUARDS.contains(part));
    waived.map(String::from).chain(see(|cluster| cluster.plan(plan).replaced.clone())).collect()
}

pub fn name(plan: u32) -> String {
    see(|cluster| cluster.plan(plan).name.clone())
}

pub fn uid(plan: u32) -> String {
    format!("uid-{}", name(plan))
}

pub fn deleted(plan: u32) -> bool {
    see(|cluster| cluster.plan(plan).deleted)
}

pub fn label(plan: u32, key: &str) -> Option<String> {
    see(|cluster| cluster.plan(plan).labels.get(key).cloned())
}

pub fn annotation(plan: u32, key: &str) -> Option<String> {
    see(|cluster| cluster.plan(plan).annotations.get(key).cloned())
}

pub fn spec(plan: u32, path: &str) -> Option<String> {
    see(|cluster| json_at(&cluster.plan(plan).spec, path.split('.').filter(|key| !key.is_empty())))
}

pub fn problem(plan: u32) -> Option<String> {
    see(|cluster| cluster.plan(plan).problem.clone())
}

pub fn version(plan: u32, which: WhichTarget) -> Option<String> {
    see(|cluster| Some(cluster.plan(plan).target(which).version.clone()))
}

pub fn hash(plan: u32, which: WhichTarget) -> Option<String> {
    version(plan, which).as_deref().map(hash_of)
}

pub fn run_token(plan: u32, which: WhichTarget) -> Option<String> {
    see(|cluster| cluster.plan(plan).target(which).run_token.clone())
}

pub fn appeared(plan: u32, which: WhichTarget) -> Option<i64> {
    see(|cluster| {
        let target = cluster.plan(plan).target(which);
        Some(if which == WhichTarget::Latest { target.first_appeared } else { target.appeared })
    })
}

pub fn has_candidate(plan: u32) -> bool {
    see(|cluster| cluster.plan(plan).candidate.is_some()) && problem(plan).is_none()
}

pub fn complete(plan: u32, which: WhichTarget) -> bool {
    let target = |which| (version(plan, which), run_token(plan, which));
    let runs = !deleted(plan) && problem(plan).is_none() && target(which) == target(WhichTarget::Current);
    runs && began(plan).is_none() && see(|cluster| !cluster.standings(plan).any(Standing::is_unfinished))
}

pub fn began(plan: u32) -> Option<i64> {
    see(|cluster| cluster.plan(plan).current.began)
}

pub fn first_began(plan: u32) -> Option<i64> {
    see(|cluster| cluster.plan(plan).current.first_began)
}

pub fn ended(plan: u32) -> Option<i64> {
    see(|cluster| cluster.plan(plan).current.ended)
}

pub fn last_release(plan: u32) -> Option<i64> {
    see(|cluster| cluster.plan(plan).current.last_release)
}

pub fn upgrade_started(plan: u32) -> bool {
    let started = |slot| super::slots::is_current(slot) && super::slots::upgrade_started(slot);
    see(|cluster| cluster.plan(plan).current.upgrade_started) || slots(plan).into_iter().any(started)
}

pub fn job_ttl(_: u32) -> i64 {
    JOB_LIMIT
}

pub fn job_deadline(plan: u32) -> Option<i64> {
    match see(|cluster| cluster.plan(plan).spec["jobActiveDeadlineSecs"].as_i64()) {
        Some(0) => None,
        Some(seconds @ 1..) => Some(seconds.min(i32::MAX.into()) * 1000),
        _ => Some(JOB_LIMIT),
    }
}

pub fn note(plan: u32) -> Option<String> {
    see(|cluster| cluster.plan(plan).current.note.clone())
}

pub fn last_firing(plan: u32) -> Option<i64> {
    see(|cluster| cluster.plan(plan).current.last_firing)
}

pub fn in_scheduled_run(plan: u32) -> bool {
    last_firing(plan).is_some() && ended(plan).is_none() && !complete(plan, WhichTarget::Current)
}

pub fn requested_reruns(plan: u32) -> Vec<u32> {
    pending_where(plan, |plan, node| plan.node_labels.get(&node.name).is_some_and(|(label, _)| label == RERUN))
}

pub fn blocked_nodes(plan: u32) -> Vec<u32> {
    pending_where(plan, |plan, node| {
        plan.blocked.contains(&node.name)
            || !node.is_ready()
            || node.taints.iter().any(|taint| is_barred_by(&plan.spec, taint))
    })
}

fn pending_where(plan: u32, test: fn(&TestPlan, &TestNode) -> bool) -> Vec<u32> {
    see(|cluster| {
        let pending =
            cluster.nodes_by_name().into_iter().filter(|node| cluster.standing(plan, *node) == Standing::Pending);
        pending.filter(|node| test(cluster.plan(plan), cluster.node(*node))).collect()
    })
}

pub fn slots(plan: u32) -> Vec<u32> {
    see(|cluster| cluster.slot_ids(|slot| slot.plan == plan))
}

pub fn standing_of(plan: u32, node: u32) -> types::Standing {
    see(|cluster| cluster.standing(plan, node).for_host())
}

pub fn standing_column(plan: u32) -> Vec<u8> {
    see(|cluster| cluster.standings(plan).map(|standing| standing.for_host() as u8).collect())
}

pub fn count(plan: u32, standing: types::Standing) -> u32 {
    see(|cluster| cluster.standings(plan).filter(|other| other.for_host() == standing).count() as u32)
}

pub fn digests(plan: u32, nodes: &[u32]) -> Vec<u64> {
    // Arbitrary but stable, like the controller's digests.
    let digest = |node: &u32| {
        let mut hasher = DefaultHasher::new();
        (super::nodes::uid(*node), uid(plan), hash(plan, WhichTarget::Current)).hash(&mut hasher);
        hasher.finish()
    };
    nodes.iter().map(digest).collect()
}

pub fn content(plan: u32) -> String {
    see(|cluster| cluster.plan(plan).content())
}

pub fn approved_content(plan: u32) -> Option<String> {
    see(|cluster| cluster.plan(plan).approved_content.clone())
}

pub fn is_return(plan: u32) -> bool {
    let latest = version(plan, WhichTarget::Latest);
    let has_it = |plan: &TestPlan, node: &TestNode| {
        let hash = hash_of(&plan.target(WhichTarget::Latest).version);
        plan.node_labels.get(&node.name).is_some_and(|(label, _)| *label == hash)
    };
    let is_unfinished_and_has_it = |node: u32| {
        see(|cluster| cluster.standing(plan, node).is_unfinished() && has_it(cluster.plan(plan), cluster.node(node)))
    };
    latest != version(plan, WhichTarget::Current) && super::nodes::all().into_iter().any(is_unfinished_and_has_it)
}

pub fn done_before_edit(plan: u32) -> u32 {
    see(|cluster| {
        let plan = cluster.plan(plan);
        let is_done = |node: &String| plan.standings.get(node) == Some(&Standing::Done);
        plan.contents.iter().filter(|(node, content)| is_done(node) && **content != plan.content()).count() as u32
    })
}

pub fn last_runs(plan: u32, nodes: &[u32]) -> Vec<i64> {
    nodes.iter().map(|node| super::nodes::marked_at(*node, plan).unwrap_or(0)).collect()
}

pub fn last_targets(plan: u32, nodes: &[u32]) -> Vec<u32> {
    let mut known = Vec::new();
    let number = |node: &u32| {
        let Some(target) = see(|cluster| cluster.node(*node).marked_targets.get(&plan).cloned()) else { return 0 };
        if !known.contains(&target) {
            known.push(target.clone());
        }
        known.iter().position(|other| *other == target).map_or(0, |at| at as u32 + 1)
    };
    nodes.iter().map(number).collect()
}

pub fn blocked_by_budgets(plan: u32) -> Vec<u32> {
    see(|cluster| {
        let drain = &cluster.plan(plan).spec["drain"];
        let evicts = drain.is_object() && drain["disableEviction"] != true;
        crate::testing::cluster::ids(&cluster.nodes, |node| evicts && node.blocked_by_budget)
    })
}
