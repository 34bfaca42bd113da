//! Whether what a slot was admitted for is still wanted.

use jiff::SignedDuration;

use super::{LedgerEditor, Output, after};
use crate::facts::Text;
use crate::plan::names;
use crate::rollout::{Ending, SlotEvent, SlotId, Standing, View};

/// How long a node's failure outlasts the node, or its selection, since either may be back in a moment.
const CHURN_TAKES: SignedDuration = SignedDuration::from_secs(10);

/// Why the Plan, or a person, no longer wants this node done.
pub(super) fn called_off(view: &View, id: SlotId) -> Option<(Ending, Text)> {
    if view.is_plan_deleted(id) {
        Some((Ending::Returned, "the Plan was deleted".into()))
    } else if view.is_requested(id, names::SKIP) {
        Some((Ending::Skipped, "the node's skip annotation asked for it".into()))
    } else if view.is_node_being_removed(id) {
        Some((Ending::Returned, "the node is being removed".into()))
    } else if view.plan(view.plan_of(id)).problem.is_none() && !asks_for_node(view, id) {
        Some((Ending::Returned, "the Plan no longer asks for this node".into()))
    } else {
        None
    }
}

/// Whether the Plan has another target, or would build another Job.
pub(super) fn is_outdated(view: &View, id: SlotId) -> bool {
    !view.is_current(id) || view.slot(id).attempt().job_digest != view.plan(view.plan_of(id)).spec.job_digest
}

pub(super) fn is_unwanted(view: &View, id: SlotId) -> bool {
    is_outdated(view, id) || view.is_aborted(id) || called_off(view, id).is_some()
}

/// Why a Job whose `upgrade` has started is to get no further pod.
pub(super) fn reason_to_stop(view: &View, id: SlotId) -> Option<&'static str> {
    let is_failing = view.slot(id).attempt().failed_pods > 0;
    if view.is_requested(id, names::SKIP) {
        Some("the node is to be skipped")
    } else if view.is_aborted(id) {
        Some("the Plan was aborted")
    } else if view.is_plan_deleted(id) {
        // A script that has rebooted the node still gets the pod that finishes its work.
        is_failing.then_some("the Plan was deleted")
    } else if view.plan(view.plan_of(id)).problem.is_some() {
        None
    } else if !view.is_current(id) {
        Some("the Plan has a new target")
    } else if is_outdated(view, id) {
        is_failing.then_some("the Plan was edited")
    } else {
        (is_failing && view.slot_standing_by_label(id) == Some(Standing::Disabled)).then_some("the node was disabled")
    }
}

/// Has the slot's Plan start nothing for a moment after the node, or its selection, has gone. Gives whether that
/// moment still lasts.
pub(super) fn wait_out_churn(ledger: &mut LedgerEditor<'_>, out: &mut Output<'_>, id: SlotId) -> bool {
    let until = after(ledger.now, CHURN_TAKES);
    // A later time means that the clock has jumped back.
    let known = ledger.slot(id).rests_until().filter(|known| *known <= until);
    if known.is_none() {
        ledger.apply(id, SlotEvent::Rests(Some(until)));
    }
    !out.wait_until(known.unwrap_or(until))
}

fn asks_for_node(view: &View, id: SlotId) -> bool {
    let slot = view.slot(id);
    match view.slot_standing_by_label(id) {
        Some(Standing::Pending) => true,
        // The label names the version before the one that failed here, and the Plan has gone back to it.
        Some(Standing::Done) => slot.attempt().repairs || (!view.is_current(id) && slot.is_half_upgraded()),
        // A bad version that changes its nodes' labels must not cross the fleet unnoticed.
        Some(Standing::Unselected) => slot.is_half_upgraded() && slot.last_failure().is_some_and(|it| it.deselected),
        _ => false,
    }
}
