//! What the policies have said about one Plan, node or slot.

use std::sync::Arc;

use crate::rollout::{PolicyInfo, PolicyState, Reason, Verdict, WaitSource};

/// The verdicts that were not a pass, in the order of asking.
#[derive(Default)]
pub(in crate::rollout::pass) struct Opinions(pub Vec<Opinion>);

pub(in crate::rollout::pass) struct Opinion {
    pub source: WaitSource,
    pub verdict: Verdict,
}

impl Opinions {
    pub fn enforced(&self) -> impl Iterator<Item = &Opinion> {
        self.0.iter().filter(|opinion| !opinion.source.is_shadow())
    }

    pub fn all_pass(&self) -> bool {
        self.enforced().next().is_none()
    }

    pub fn any_unusable(&self) -> bool {
        self.enforced().any(|opinion| opinion.source.is_unusable())
    }
}

impl Opinion {
    /// What a policy that cannot answer is taken to say to everything.
    pub fn of_unusable(policy: &PolicyInfo) -> Option<Self> {
        let name = &policy.name;
        let reason = match &policy.state {
            PolicyState::Ready => return None,
            PolicyState::Loading => Reason::new("it is being loaded").awaiting_fact(format!("policy {name}")),
            PolicyState::Broken(fault) => {
                Reason::new(&fault.cause).awaiting_person(format!("mend or remove the policy's ConfigMap, {name}"))
            }
        };
        let source = WaitSource::Unusable { name: name.clone(), shadow: policy.shadow };
        Some(Self { source, verdict: Verdict::Wait(Arc::new(reason)) })
    }
}
