//! Nothing runs that a person has not approved.

use std::collections::{BTreeMap, BTreeSet};

use usher::facts::Text;
use usher::plan::names;
use usher::simulate::world::{Actor, Job, World};
use usher::simulate::{Millis, Sighting};

use super::{APPROVED_JOB, Act, last_outcome};
use crate::checker::{Verdict, ensure};

#[derive(Default)]
pub struct Approvals {
    /// By Plan and hash. No history takes one back.
    all: BTreeMap<(Text, String), Approval>,
    /// Of every Plan that there has been.
    uids: BTreeSet<Text>,
}

struct Approval {
    given: Millis,
    /// The digests of what the Job may run.
    covers: Vec<Text>,
    /// A hash alone does not say what it is for. It covers whatever the Plan runs until a controller has seen it.
    is_open: bool,
}

impl Approvals {
    pub fn follow(&mut self, world: &World, name: &Text) {
        let Some((_, plan)) = world.plans.get(name) else { return };
        let is_new_plan = self.uids.insert(plan.uid.clone());
        for hash in plan.annotations.list(names::APPROVE) {
            let new = Approval { given: world.now, covers: Vec::new(), is_open: true };
            let approval = self.all.entry((name.clone(), hash.to_owned())).or_insert(new);
            if approval.is_open && is_new_plan {
                approval.given = world.now;
            }
            let named = plan.annotations.list(APPROVED_JOB).find_map(|job| job.strip_prefix(hash)?.strip_prefix('='));
            approval.covers.extend(named.map(Text::from).or(approval.is_open.then(|| plan.spec.content.clone())));
        }
    }

    /// With the ledger, or the Plan, goes what a hash alone was for. Only a node that has run it still shows that.
    pub fn forget(&mut self, world: &World, of: Option<&Text>) {
        for ((plan, hash), approval) in self.all.iter_mut().filter(|((plan, _), _)| of.is_none_or(|of| of == plan)) {
            let outcomes = world.nodes.values().map(|node| last_outcome(plan, &node.object));
            let ran = outcomes.filter(|last| last["outcome"] == "done" && last["target"]["hash"] == *hash);
            let ran = Vec::from_iter(ran.filter_map(|last| last["target"]["content"].as_str().map(Text::from)));
            (approval.given, approval.is_open) = (world.now, approval.is_open || ran.is_empty());
            approval.covers.extend(ran);
        }
        world.plans.keys().for_each(|plan| self.follow(world, plan));
    }

    pub fn follow_ledger(&mut self, world: &World, by: Actor, sighting: impl Fn(u64) -> Sighting) {
        let Actor::Usher(pass) = by else { return };
        let heard_until = sighting(pass).heard_until;
        // A Plan that is away has no approval for a controller to see.
        let present = self.all.iter_mut().filter(|((plan, _), _)| world.plans.contains_key(plan));
        present.for_each(|(_, approval)| approval.is_open &= approval.given >= heard_until);
    }

    pub fn check(&self, act: &Act<'_>, job: &Job) -> Verdict {
        let is_approved = self.all.iter().any(|((plan, hash), approval)| {
            **plan == *act.plan && **hash == *job.facts.hash && approval.covers.contains(&job.spec.content)
        });
        let is_needed = act.record.policy("approval", act.seen.heard_until).is_some();
        ensure!(is_approved || !is_needed, "unapproved", "{} runs {} on {}", act.plan, job.facts.version, act.node);
        Ok(())
    }
}
