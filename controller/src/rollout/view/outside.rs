//! The view's facts that may be pending or unavailable.

use super::{SlotId, View};
use crate::facts::{Availability, LeaseFacts, MAX_BASELINES, NodeId, ReadKey, Reading, Text, WorkloadFacts};
use crate::rollout::Reason;

/// Each holds a sentence for people.
#[derive(Clone, Debug, PartialEq)]
pub enum Unknown {
    Pending(Text),
    Unavailable(Text),
}

impl Unknown {
    pub fn text(&self) -> &Text {
        let (Self::Pending(text) | Self::Unavailable(text)) = self;
        text
    }

    pub(in crate::rollout) fn reason(&self) -> Reason {
        Reason::new(self.text()).awaiting_fact(self.text())
    }

    pub(in crate::rollout) fn unless_known<T>(
        sight: Option<&Availability<T>>,
        what: impl Fn() -> String,
    ) -> Result<&T, Self> {
        match sight {
            Some(Availability::Known(fact)) => Ok(fact),
            Some(Availability::Unavailable(why)) => {
                Err(Self::Unavailable(format!("cannot read {}: {why}", what()).into()))
            }
            None => Err(Self::Pending(format!("waiting to read {}", what()).into())),
        }
    }
}

impl View {
    /// Asking is what has the Lease watched.
    pub fn lease(&self, node: NodeId) -> Result<&LeaseFacts, Unknown> {
        let name = &self.node(node).name;
        self.asked().leases.insert(name.clone());
        Unknown::unless_known(self.facts.leases.get(name), || format!("the Lease of {name}"))
    }

    /// One of [`View::baselines`], as it is now. None past their end.
    pub fn workload(&self, slot: SlotId, at: usize) -> Option<Result<&WorkloadFacts, Unknown>> {
        let workload = &self.baselines(slot).get(at)?.workload;
        if at + 1 == MAX_BASELINES {
            let why = format!("the node had {MAX_BASELINES} workloads or more, which is too many to follow");
            return Some(Err(Unknown::Unavailable(why.into())));
        }
        Some(Unknown::unless_known(self.facts.workloads.get(workload), || workload.to_string()))
    }

    /// A read that the policy is granted. If it is not known, the call that asked waits where it would have passed.
    pub fn read(&self, policy: usize, name: &Text) -> Result<&Reading, Unknown> {
        self.peek(policy, name).inspect_err(|unknown| self.asked().unknown_read = Some(unknown.clone()))
    }

    pub(in crate::rollout) fn peek(&self, policy: usize, name: &Text) -> Result<&Reading, Unknown> {
        let key = ReadKey { policy: self.policies[policy].name.clone(), name: name.clone() };
        let reading = Unknown::unless_known(self.facts.reads.get(&key), || name.to_string())?;
        if reading.stale_at.is_some_and(|stale_at| stale_at <= self.now) {
            return Err(Unknown::Unavailable(format!("the last answer for {name} is stale").into()));
        }
        Ok(reading)
    }
}
