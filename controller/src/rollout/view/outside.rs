//! The view's facts that may be pending or unavailable.

use super::{SlotId, View};
use crate::facts::{
    AllPods, Availability, BudgetFacts, LeaseFacts, MAX_BASELINES, NodeId, ReadKey, Reading, Text, WorkloadFacts,
};
use crate::rollout::{Reason, Starts};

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
        self.noting(self.peek(policy, name))
    }

    /// Asking is what has them watched. If they are not known, the call that asked waits where it would have passed.
    pub fn all_pods(&self) -> Result<&AllPods, Unknown> {
        self.asked().all_pods = true;
        self.noting(Unknown::unless_known(self.facts.all_pods.as_ref(), || "pods".into()))
    }

    /// As [`all_pods`](Self::all_pods).
    pub fn all_budgets(&self) -> Result<&Vec<BudgetFacts>, Unknown> {
        self.asked().all_budgets = true;
        self.noting(Unknown::unless_known(self.facts.all_budgets.as_ref(), || "disruption budgets".into()))
    }

    /// None outside a pass.
    pub fn starts(&self) -> Option<&Starts> {
        self.asked().starts = true;
        self.ledger.starts.as_deref()
    }

    pub(in crate::rollout) fn peek(&self, policy: usize, name: &Text) -> Result<&Reading, Unknown> {
        let key = ReadKey { policy: self.policies[policy].name.clone(), name: name.clone() };
        self.fresh(self.facts.reads.get(&key), name)
    }

    pub(super) fn fresh<'a>(
        &self,
        sight: Option<&'a Availability<Reading>>,
        name: &str,
    ) -> Result<&'a Reading, Unknown> {
        let reading = Unknown::unless_known(sight, || name.to_owned())?;
        if reading.stale_at.is_some_and(|stale_at| stale_at <= self.now) {
            return Err(Unknown::Unavailable(format!("the last answer for {name} is stale").into()));
        }
        Ok(reading)
    }

    fn noting<T>(&self, fact: Result<T, Unknown>) -> Result<T, Unknown> {
        fact.inspect_err(|unknown| self.asked().unknown_read = Some(unknown.clone()))
    }
}
