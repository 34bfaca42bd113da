//! A slot's mark on its node, and the labels that come with its end.

use crate::facts::{Mark, OpenSlot, Progress, Record, Target};
use crate::plan::names;
use crate::rollout::pass::{Output, baselines, drain_record, recovery};
use crate::rollout::{Ending, NodePatch, Phase, SlotId, State, Unknown, View};

/// Gives whether the node has the slot's mark, or will with this patch.
pub(super) fn write(view: &View, out: &mut Output<'_>, id: SlotId, patch: &mut NodePatch) -> bool {
    let mark = match view.slot(id).state() {
        State::Released { ending, .. } => (!view.is_closed(id)).then(|| closing_mark(view, id, *ending, patch)),
        State::Withdrawing { .. } => None,
        _ if view.slot(id).claim().is_marked() => open_mark(view, out, id),
        _ => None,
    };
    let Some(mark) = mark else { return false };
    if view.mark_of(id) != Some(&mark) {
        patch.put_mark(&view.plan(view.plan_of(id)).mark, &mark);
    }
    true
}

/// None while its workloads have yet to be counted, or its pods to be noted for a drain.
fn open_mark(view: &View, out: &mut Output<'_>, id: SlotId) -> Option<Mark> {
    let (slot, attempt) = (view.slot(id), view.slot(id).attempt());
    let mut drain = view.open_mark(id).and_then(|open| open.drain.clone()).filter(|_| slot.phase() != Phase::Settling);
    let mut lacks_pods = false;
    if let Some(spec) = view.plan(view.plan_of(id)).spec.drain.as_ref().filter(|_| slot.phase() == Phase::Draining) {
        match drain_record::wanted(view, out, id, spec) {
            Ok(record) => drain = Some(record),
            Err(Unknown::Pending(_)) => lacks_pods = drain_record::stored(view, id).is_none(),
            Err(Unknown::Unavailable(_)) => {}
        }
    }
    let mut workloads = view.open_mark(id).and_then(|open| open.workloads.clone());
    if view.wants_baselines(view.plan_of(id)) {
        out.needs.workloads.extend(workloads.iter().flatten().map(|known| known.workload.clone()));
        if matches!(slot.phase(), Phase::Admitted | Phase::Draining) && baselines::are_due(view, id) {
            workloads = Some(baselines::measure(view, out, id)?);
        }
    }
    if lacks_pods {
        return None;
    }
    let open = OpenSlot {
        namespace: view.settings.namespace.as_str().into(),
        plan: slot.plan().clone(),
        id: slot.id().clone(),
        target: attempt.target.clone(),
        job_digest: attempt.job_digest.clone(),
        attempt: attempt.serial,
        boot_id: attempt.boot_id.clone(),
        earlier: attempt.earlier_failure.clone().filter(|failure| failure.has_touched_node()),
        progress: match slot.state() {
            State::Failed { failure, .. } => Progress::Failed(failure.clone()),
            State::Settling { .. } => Progress::Succeeded(slot.since()),
            _ => Progress::Running,
        },
        workloads,
        drain,
    };
    let Mark { last, closed, upgraded, .. } = view.mark_of(id).cloned().unwrap_or_default();
    let mark = Mark { last, closed, slot: Some(Box::new(open)), upgraded, recovering: Vec::new() };
    // A retry that fails in its drain no longer shows when the earlier attempt's `upgrade` ended.
    let before = view.mark_of(id).and_then(Mark::upgraded_at);
    Some(if before > mark.upgraded_at() { Mark { upgraded: before, ..mark } } else { mark })
}

fn closing_mark(view: &View, id: SlotId, ending: Ending, patch: &mut NodePatch) -> Mark {
    let (slot, mark) = (view.slot(id), view.mark_of(id));
    let before = mark.and_then(|mark| mark.last.as_ref());
    let label_key = names::done_label(slot.plan());
    let label = view.node_facts_of(id).and_then(|node| node.labels.text(&label_key));
    let last = match ending {
        Ending::Done => {
            let Target { version, hash, .. } = slot.target();
            let labels = view.plan(view.plan_of(id)).spec.post_complete_labels_for(version, hash);
            patch.labels.extend(labels.into_iter().map(|(key, value)| (key, Some(value))));
            if label.is_none_or(|label| &**label != names::DISABLED) {
                patch.labels.insert(label_key, Some(hash.to_string()));
            }
            view.record_of(id)
        }
        // It no longer has what its label says, and must not pass for done when the Plan goes back to that.
        Ending::Skipped if was_touched(view, id) && label.is_some_and(|label| &**label != names::DISABLED) => {
            patch.labels.insert(label_key, None);
            view.record_of(id)
        }
        Ending::Skipped => view.record_of(id).map(|record| Record { label: label.cloned(), ..record }),
        Ending::Returned | Ending::NodeGone => before.cloned(),
    };
    let upgraded = mark.and_then(Mark::upgraded_at).max(view.upgrade_ended(id));
    Mark { last, closed: Some(slot.id().clone()), slot: None, upgraded, recovering: recovery::left_by(view, id) }
}

fn was_touched(view: &View, id: SlotId) -> bool {
    let has_failed_on_it = |open: &OpenSlot| {
        open.earlier.is_some() || matches!(&open.progress, Progress::Failed(failure) if failure.has_touched_node())
    };
    view.slot(id).attempt().upgrade_started || view.open_mark(id).is_some_and(has_failed_on_it)
}
