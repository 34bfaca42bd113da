//! Remembers what a Plan's Job ran when each hash was approved, for the `approval` policy to compare.

use std::collections::{BTreeMap, BTreeSet};

use crate::facts::{PlanFacts, Text};
use crate::plan::names;
use crate::rollout::pass::LedgerEditor;

/// How many of a Plan's approved hashes its record keeps.
const MAX_APPROVALS: usize = 8;

/// It comes after `supersede`, so that an edit and its approval can arrive together.
pub(in crate::rollout::pass) fn note_approvals(ledger: &mut LedgerEditor<'_>) {
    for id in ledger.plan_ids() {
        let plan = ledger.plan(id);
        let (Some(facts), Some(record)) = (&plan.facts, ledger.record(id)) else { continue };
        let (latest, current) = (&record.latest.hash, &record.current.target.hash);
        let mut named = approved_hashes(facts);
        // A Plan can return to any hash that is still named, and those that it has now matter most.
        named.sort_by_key(|hash| **hash != **latest && **hash != **current);
        let content_for = |hash: &str| {
            let is_deferred = *hash == **current && current != latest;
            record.approved.get(hash).unwrap_or(if is_deferred { &plan.spec.content } else { &facts.spec.content })
        };
        let named = named.into_iter().take(MAX_APPROVALS);
        let approved: BTreeMap<Text, Text> = named.map(|hash| (hash.into(), content_for(hash).clone())).collect();
        if approved != record.approved {
            let name = plan.name.clone();
            ledger.view_mut().ledger.plans.entry(name).and_modify(|record| record.approved = approved);
        }
    }
}

/// The hashes that the `approve` annotation names, whole or for a part.
pub(super) fn approved_hashes(plan: &PlanFacts) -> Vec<&str> {
    const HASH_DIGITS: usize = 56;
    let hashes = plan.annotations.list(names::APPROVE).filter_map(|entry| entry.split('/').next());
    let is_hash = |hash: &&str| hash.len() == HASH_DIGITS && hash.bytes().all(|digit| digit.is_ascii_hexdigit());
    hashes.filter(is_hash).collect::<BTreeSet<_>>().into_iter().collect()
}
