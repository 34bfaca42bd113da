//! What a policy may read beyond Plans, nodes and slots.

use crate::facts::{Availability, Facts, Reading};
use crate::policy::Read;

#[derive(Debug, Default)]
pub(in crate::policy) struct Grants {
    pub workloads: bool,
    pub pods: bool,
    pub budgets: bool,
    pub reads: Vec<Read>,
}

impl Grants {
    /// How many items, pods and budgets the policy can see now. Its fuel grows with them.
    pub fn count_facts(&self, policy: &str, facts: &Facts) -> usize {
        fn count<T>(fact: Option<&Availability<T>>, count: fn(&T) -> usize) -> usize {
            if let Some(Availability::Known(fact)) = fact { count(fact) } else { 0 }
        }
        let replies = facts.replies.iter().map(|(request, reply)| (&request.read, reply));
        let own = facts.reads.iter().chain(replies).filter(|(read, _)| *read.policy == *policy);
        own.map(|(_, reading)| count(Some(reading), |reading: &Reading| reading.items.len())).sum::<usize>()
            + count(facts.all_pods.as_ref().filter(|_| self.pods), |pods| pods.count())
            + count(facts.all_budgets.as_ref().filter(|_| self.budgets), Vec::len)
    }
}
