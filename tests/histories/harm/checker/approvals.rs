//! Nothing runs that a person has not approved.

use std::collections::BTreeMap;

use usher::facts::Text;
use usher::plan::names;
use usher::simulate::world::{Actor, Job, World};
use usher::simulate::{Millis, Sighting};

use super::{APPROVED_JOB, Act};
use crate::checker::{Verdict, ensure};

/// By Plan and hash. No history takes one back.
#[derive(Default)]
pub struct Approvals(BTreeMap<(Text, String), Approval>);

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
        for hash in plan.annotations.list(names::APPROVE) {
            let new = Approval { given: world.now, covers: Vec::new(), is_open: true };
            let approval = self.0.entry((name.clone(), hash.to_owned())).or_insert(new);
            let named = plan.annotations.list(APPROVED_JOB).find_map(|job| job.strip_prefix(hash)?.strip_prefix('='));
            approval.is_open &= named.is_none();
            approval.covers.extend(named.map(Text::from).or(approval.is_open.then(|| plan.spec.content.clone())));
        }
    }

    pub fn follow_ledger(&mut self, by: Actor, sighting: impl Fn(u64) -> Sighting) {
        let Actor::Usher(pass) = by else { return };
        let heard_until = sighting(pass).heard_until;
        self.0.values_mut().for_each(|approval| approval.is_open &= approval.given >= heard_until);
    }

    pub fn check(&self, act: &Act<'_>, job: &Job) -> Verdict {
        let is_approved = self.0.iter().any(|((plan, hash), approval)| {
            **plan == *act.plan && **hash == *job.facts.hash && approval.covers.contains(&job.spec.content)
        });
        let is_needed = act.record.policy("approval", act.seen.heard_until).is_some();
        ensure!(is_approved || !is_needed, "unapproved", "{} runs {} on {}", act.plan, job.facts.version, act.node);
        Ok(())
    }
}
