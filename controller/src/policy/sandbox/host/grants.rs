//! What a policy may read beyond Plans, nodes and slots.

use crate::facts::{Availability, Facts, Reading};
use crate::policy::Read;
use crate::policy::limits::{FUEL_PER_FACT, FUEL_PER_ITEM};

#[derive(Debug, Default)]
pub(in crate::policy) struct Grants {
    pub workloads: bool,
    pub pods: bool,
    pub budgets: bool,
    pub reads: Vec<Read>,
}

impl Grants {
    /// The fuel that a call gets for the items, pods and budgets that the policy can see now.
    pub fn fuel(&self, policy: &str, facts: &Facts) -> u64 {
        fn count<T>(fact: Option<&Availability<T>>, count: fn(&T) -> usize) -> usize {
            if let Some(Availability::Known(fact)) = fact { count(fact) } else { 0 }
        }
        let replies = facts.replies.iter().map(|(request, reply)| (&request.read, reply));
        let own = facts.reads.iter().chain(replies).filter(|(read, _)| *read.policy == *policy);
        let items: usize = own.map(|(_, reading)| count(Some(reading), |reading: &Reading| reading.items.len())).sum();
        let pods = count(facts.all_pods.as_ref().filter(|_| self.pods), |pods| pods.count());
        let budgets = count(facts.all_budgets.as_ref().filter(|_| self.budgets), Vec::len);
        FUEL_PER_ITEM * items as u64 + FUEL_PER_FACT * (pods + budgets) as u64
    }
}
