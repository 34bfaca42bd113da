//! The requests that people leave on a node, in the annotations `retry`, `skip` and `release`.

use crate::facts::{Mark, NodeId, Outcome, Record};
use crate::plan::names;
use crate::rollout::{Ending, NodePatch, PlanId, Standing, State, View};

#[derive(Clone, Copy, PartialEq)]
enum Request {
    Retry,
    Skip,
    Release,
}

/// Takes the Plans that have been dealt with out of the annotations, and gives them. An unknown one is left: it may
/// be another controller's.
pub(super) fn answer_all(view: &View, id: NodeId, patch: &mut NodePatch) -> Vec<PlanId> {
    let (annotations, mut answered) = (&view.node(id).annotations, Vec::new());
    for (request, key) in
        [(Request::Retry, names::RETRY), (Request::Skip, names::SKIP), (Request::Release, names::RELEASE)]
    {
        let Some(written) = annotations.get(key) else { continue };
        let mut left = Vec::new();
        for name in annotations.list(key) {
            match view.find_plan(name).filter(|&plan| answer(view, plan, id, request, patch)) {
                Some(plan) => answered.push(plan),
                None => left.push(name),
            }
        }
        if left.is_empty() || left.len() < written.split(',').count() {
            patch.annotations.insert(key.to_owned(), (!left.is_empty()).then(|| left.join(",")));
        }
    }
    // A signature that stayed could be taken for that of the next request.
    let is_gone = |key: &&str| patch.annotations.get(*key).map_or(annotations.get(key).is_none(), Option::is_none);
    if annotations.get(names::SIGNATURE).is_some() && [names::RETRY, names::SKIP, names::RELEASE].iter().all(is_gone) {
        patch.annotations.insert(names::SIGNATURE.to_owned(), None);
    }
    answered
}

/// Gives whether the request has been dealt with, or is about nothing.
fn answer(view: &View, plan: PlanId, id: NodeId, request: Request, patch: &mut NodePatch) -> bool {
    let Some(slot) = view.slot_on(plan, id).filter(|&slot| !view.is_closed(slot)) else {
        return answer_without_slot(view, plan, id, request, patch);
    };
    match (request, view.slot(slot).state()) {
        (Request::Skip, _) if view.slot(slot).after().is_some_and(|it| it.has_failed() && it.under_skip) => true,
        (Request::Skip, State::Released { ending, .. }) => *ending == Ending::Skipped,
        (Request::Retry, State::Failed { retry_requested, .. }) => *retry_requested,
        (Request::Skip, _) | (Request::Retry, State::Released { .. }) | (Request::Release, State::Settling { .. }) => {
            false
        }
        (Request::Retry | Request::Release, _) => true,
    }
}

fn answer_without_slot(view: &View, id: PlanId, node_id: NodeId, request: Request, patch: &mut NodePatch) -> bool {
    let (plan, node) = (view.plan(id), view.node(node_id));
    let Some(active) = view.active_target(id).filter(|_| plan.problem.is_none()) else { return false };
    let mark = node.mark(&plan.mark).cloned().unwrap_or_default();
    match (request, view.standing_by_label(id, node_id)) {
        (Request::Skip, Standing::Pending) => {
            let label = node.labels.text(&names::done_label(&plan.name)).cloned();
            let skip = view.new_record(
                id,
                Outcome::Skipped,
                active.target.running(&plan.spec.content),
                mark.last.as_ref(),
                label,
            );
            let upgraded = mark.upgraded_at();
            patch.put_mark(&plan.mark, &Mark { last: Some(skip), upgraded, recovering: Vec::new(), ..mark });
        }
        (Request::Retry, Standing::Skipped) => patch.put_mark(&plan.mark, &Mark { last: None, ..mark }),
        (Request::Skip | Request::Release, Standing::Done) if !node.is_ready() && mark.last.is_some() => {
            let last = mark.last.clone().map(|last| Record { excused: true, ..last });
            patch.put_mark(&plan.mark, &Mark { last, ..mark });
        }
        _ => {}
    }
    true
}
