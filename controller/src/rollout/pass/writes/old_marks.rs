//! Bounds the marks that deleted Plans leave on a node.

use std::cmp::Reverse;

use crate::facts::{Mark, NodeFacts, Outcome, Progress};
use crate::rollout::{NodePatch, View};

/// How many are kept of those without which a Plan that is created again would do something else.
const NEEDED_KEPT: usize = 24;
/// The others tell only when the node was done, and with what content.
const OTHERS_KEPT: usize = 8;

/// The surplus goes with a write that the node gets anyway, since only such a write adds to it.
pub(super) fn prune(view: &View, node: &NodeFacts, patch: &mut NodePatch) {
    if node.marks.len() <= OTHERS_KEPT {
        return;
    }
    let is_in_use = |key: &str| view.plans.iter().any(|plan| *plan.mark == *key);
    let old = node.marks.iter().filter(|(key, mark)| may_remove(view, mark) && !is_in_use(key));
    let (needed, others): (Vec<_>, Vec<_>) = old.partition(|(_, mark)| is_needed(mark));
    for (mut marks, kept) in [(needed, NEEDED_KEPT), (others, OTHERS_KEPT)] {
        marks.sort_by_key(|(_, mark)| {
            Reverse((mark.slot.is_some(), mark.upgraded_at().max(mark.last.as_ref().map(|last| last.at))))
        });
        patch.annotations.extend(marks.into_iter().skip(kept).map(|(key, _)| (key.to_string(), None)));
    }
}

/// A mark may be that of a controller in another namespace. One that does not say is removed only if not needed.
fn may_remove(view: &View, mark: &Mark) -> bool {
    let of_slot = mark.slot.as_ref().map(|open| &open.namespace);
    match of_slot.or_else(|| mark.last.as_ref()?.namespace.as_ref()) {
        Some(namespace) => {
            **namespace == view.settings.namespace
                && mark.slot.as_ref().is_none_or(|open| open.progress != Progress::Running)
        }
        None => !is_needed(mark),
    }
}

/// It holds a failure, checks that have yet to pass, a skip or a run token.
fn is_needed(mark: &Mark) -> bool {
    mark.slot.is_some()
        || !mark.recovering.is_empty()
        || mark.last.as_ref().is_some_and(|last| last.outcome == Outcome::Skipped || last.target.run.is_some())
}
