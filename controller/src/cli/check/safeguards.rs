//! What the safeguards of `standard` would hold in the cluster as it is.
//!
//! The real pass runs with all of them waived, and then with each one alone. The waits that appear are that one's.

use std::sync::Arc;

use serde::Serialize;

use super::Subject;
use super::report::{Report, few};
use crate::cluster::{self, Home, Snapshot};
use crate::facts::{ChannelFacts, Facts, PlanFacts, Spec, Text, Timestamp, clip};
use crate::input::Document;
use crate::job;
use crate::plan::{self, PlanSpec, names};
use crate::policy::{Loaded, Registry, STANDARD};
use crate::rollout::{self, Input, Ledger, MAX_SLOTS, NodeIndex, Outcome, Wait};

/// One pass may ask for pods, the next for their workloads, and another for a Lease.
const PASSES: usize = 4;
/// This safeguard judges each node by itself, so it can be asked about all nodes at once.
const SKEW: &str = "skew";

#[derive(Serialize)]
pub(super) struct Hold {
    safeguard: &'static str,
    plan: Text,
    /// The first few of the `count` nodes that are held. Empty if the whole Plan is held.
    nodes: Vec<String>,
    count: u32,
    reason: Text,
    /// The command that turns the safeguard off for the Plan, and keeps its other waivers.
    waiver: String,
}

pub(super) async fn holds(
    home: &Home,
    subject: &Subject,
    report: &Report,
    policies: &[(&Document, Loaded)],
) -> anyhow::Result<Vec<Hold>> {
    let mut snapshot = cluster::snapshot(home).await?;
    lay_over(Arc::make_mut(&mut snapshot.facts), subject, report);
    let mut registry = Registry::new(crate::cli::loader()?.standard());
    // Keep only policies that waive or replace a safeguard. Another one's hold would hide the safeguards' holds.
    let takes_over = |policy: &&Loaded| policy.fault().is_none() && !policy.manifest().replaces.is_empty();
    policies.iter().map(|(_, policy)| policy).filter(takes_over).for_each(|policy| registry.put(policy.clone()));
    let ledger = std::mem::replace(&mut snapshot.ledger, Ok(None))?;
    let plans = Vec::from_iter(snapshot.facts.plans.values().cloned());
    let mut trial = Trial { home, snapshot, registry, ledger, plans };

    // The pass that creates a ledger adopts the running Jobs, and admits nothing.
    if trial.ledger.is_none() {
        trial.ledger = Some(trial.pass(None).ledger.unwrap_or_default());
    }
    let (without, mut holds) = (trial.waits(None).await, Vec::new());
    for safeguard in names::SAFEGUARDS {
        for (plan, wait) in trial.waits(Some(safeguard)).await {
            let is_old = without.iter().any(|(of, old)| of.name == plan.name && old.reason.text == wait.reason.text);
            // Waiting for a free slot is normal, and is not reported as a safeguard's hold.
            if is_old || (wait.nodes.is_empty() && wait.reason.person.is_none()) {
                continue;
            }
            // Each command keeps the waivers of those before it, so that running them in turn undoes none.
            let known = plan.annotations.list(names::WAIVE).filter(|name| names::SAFEGUARDS.contains(name));
            let earlier = holds.iter().filter(|hold: &&Hold| hold.plan == plan.name).map(|hold| hold.safeguard);
            let mut waived = Vec::from_iter(known.chain(earlier).chain([safeguard]));
            waived.dedup();
            let waived = waived.join(",");
            holds.push(Hold {
                safeguard,
                nodes: wait.nodes.iter().map(Text::to_string).collect(),
                count: wait.count,
                reason: wait.reason.text.clone(),
                waiver: format!(
                    "kubectl -n {} annotate plan {} --overwrite --field-manager=usher {}={waived}",
                    home.namespace,
                    plan.name,
                    names::WAIVE
                ),
                plan: plan.name.clone(),
            });
        }
    }
    Ok(holds)
}

pub(super) fn lines(holds: &[Hold]) -> Vec<String> {
    let mut lines = Vec::new();
    for hold in holds {
        let Hold { safeguard, plan, nodes, count, reason, waiver } = hold;
        let more = (*count as usize).saturating_sub(nodes.len());
        let what = match (few(nodes), more) {
            (named, _) if named.is_empty() => format!("Plan {plan}"),
            (named, 0) => format!("{named} in Plan {plan}"),
            (named, _) => format!("{named} and {more} more in Plan {plan}"),
        };
        lines.push(clip(&format!("{safeguard} would hold {what}: {reason}"), 1024));
        lines.push(format!("  To waive it: {}", clip(waiver, 1024)));
    }
    let idle = names::SAFEGUARDS.into_iter().filter(|name| holds.iter().all(|hold| hold.safeguard != *name));
    let idle = Vec::from_iter(idle).join(", ");
    if !idle.is_empty() {
        lines
            .push(format!("These safeguards would hold nothing now, and judge each node when its turn comes: {idle}."));
        lines.push(format!("  To waive some, list them in the Plan's annotation {}.", names::WAIVE));
    }
    lines
}

/// The files take the place of the cluster's objects of the same names.
fn lay_over(facts: &mut Facts, subject: &Subject, report: &Report) {
    for (document, checked) in subject.plans.iter().zip(&report.plans) {
        let is_here = document.namespace().is_none_or(|own| Some(own) == subject.namespace.as_deref());
        let Some(plan) = document.plan().ok().filter(|_| is_here) else { continue };
        let mut plan = PlanFacts::new(&plan);
        if let Some(known) = facts.plans.get(&plan.name) {
            let kept = known.annotations.iter().filter(|(key, _)| plan.annotations.get(key).is_none());
            (plan.uid, plan.annotations) = (known.uid.clone(), kept.chain(plan.annotations.iter()).collect());
        }
        let (url, version) = (plan.spec.channel.as_str().into(), checked.version.as_deref().map(Text::from));
        facts.channels.insert(plan.name.clone(), ChannelFacts { url, version, error: None, is_soaking: false });
        facts.put_plan(plan);
    }
    for secret in &subject.secrets {
        let name = secret.metadata.name.as_deref().unwrap_or_default();
        facts.secrets.insert(name.into(), plan::secret_hash(secret).into());
    }
    subject.nodes.iter().for_each(|node| _ = facts.nodes.put(node.clone(), Timestamp::now()));
    // Like a Plan's own pause, it would only put a hold off.
    facts.paused_all = None;
    facts.nodes.trust_transitions();
}

struct Trial<'a> {
    home: &'a Home,
    snapshot: Snapshot,
    registry: Registry,
    ledger: Option<Ledger>,
    plans: Vec<Arc<PlanFacts>>,
}

impl Trial<'_> {
    /// The waits that `standard` causes with only this safeguard in force, or with none.
    async fn waits(&mut self, safeguard: Option<&str>) -> Vec<(Arc<PlanFacts>, Wait)> {
        let mut outcome = self.pass(safeguard);
        for _ in 1..PASSES {
            if !self.snapshot.fill(self.home, &outcome.needs, &self.registry).await {
                break;
            }
            outcome = self.pass(safeguard);
        }
        let waits = self.plans.iter().zip(outcome.reports).flat_map(|(plan, report)| {
            let own = report.waits.into_iter().filter(|wait| wait.source.policy().is_some_and(|it| **it == *STANDARD));
            own.map(|wait| (plan.clone(), wait))
        });
        waits.collect()
    }

    fn pass(&mut self, safeguard: Option<&str>) -> Outcome {
        let facts = Arc::make_mut(&mut self.snapshot.facts);
        self.plans.iter().for_each(|plan| _ = facts.put_plan(ready_to_start(plan, safeguard)));
        let settings = &Arc::new(job::Settings::new(&self.home.name, &self.home.namespace));
        let (facts, ledger, now) = (&self.snapshot.facts, self.ledger.as_ref(), Timestamp::now());
        let input = Input { facts, ledger, settings, now, standstill: None, focus: None };
        rollout::pass(input, &mut self.registry, &mut NodeIndex::default())
    }
}

/// A copy of the Plan that could start now: no window, pause or required policy, and the other safeguards waived.
fn ready_to_start(plan: &PlanFacts, safeguard: Option<&str>) -> PlanFacts {
    let others = names::SAFEGUARDS.into_iter().filter(|name| Some(*name) != safeguard);
    let waived = Vec::from_iter(plan.annotations.list(names::WAIVE).chain(others)).join(",");
    let annotations = plan.annotations.with(names::WAIVE, Some(&waived));
    let concurrency = if safeguard == Some(SKEW) { MAX_SLOTS as _ } else { plan.spec.concurrency };
    PlanFacts {
        annotations: annotations.with(names::PAUSED, None).with(names::REQUIRES, None),
        spec: Arc::new(Spec::new(PlanSpec { window: None, concurrency, ..PlanSpec::clone(&plan.spec) })),
        ..plan.clone()
    }
}
