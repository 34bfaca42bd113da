//! Watches every pod, or every disruption budget, for the policies that are granted them.

use super::cache::Shared;
use super::list_watch::{ListMode, WatchEvent, follow};
use crate::cluster::task::Task;
use crate::cluster::{Api, Kind};
use crate::facts::{AllPods, Availability, BudgetFacts, Facts, PodSummary, wire};
use crate::plan::names::NODE_LABEL;

/// A page is all that is ever held of the pods' JSON. It is then about a megabyte.
const PODS_PER_PAGE: u32 = 125;

pub(crate) fn watch_pods(api: &Api, shared: &Shared, mode: ListMode) -> Task {
    let unfinished = Kind::PODS.everywhere().with_fields("status.phase!=Succeeded,status.phase!=Failed");
    // The pod of a slot's own Job is not drained, and a rule that waited for it to go would wait for good.
    let unfinished = unfinished.labelled(format!("!{NODE_LABEL}"));
    let apply = |all: &mut AllPods, pod: wire::Pod, is_deleted: bool| {
        let (node, is_ready) = (pod.node().clone(), pod.is_ready());
        let pod = PodSummary::new(pod.into(), is_ready);
        if is_deleted { all.remove(&node, &pod) | all.remove("", &pod) } else { all.put(&node, pod) }
    };
    let see = keep_current(shared.clone(), |facts| &mut facts.all_pods, apply);
    let liveness = shared.liveness_checks().add();
    Task::spawn(follow(api.clone(), unfinished.in_pages_of(PODS_PER_PAGE), mode, liveness, see))
}

pub(crate) fn watch_budgets(api: &Api, shared: &Shared, mode: ListMode) -> Task {
    let apply = |all: &mut Vec<BudgetFacts>, budget: wire::Budget, is_deleted: bool| {
        let budget = BudgetFacts::from(budget);
        let key = (&budget.namespace, &budget.name);
        match (all.binary_search_by(|known| (&known.namespace, &known.name).cmp(&key)), is_deleted) {
            (Ok(at), true) => _ = all.remove(at),
            (Ok(at), false) if all[at] != budget => all[at] = budget,
            (Err(at), false) => all.insert(at, budget),
            _ => return false,
        }
        true
    };
    let see = keep_current(shared.clone(), |facts| &mut facts.all_budgets, apply);
    let liveness = shared.liveness_checks().add();
    Task::spawn(follow(api.clone(), Kind::BUDGETS.everywhere().in_large_pages(), mode, liveness, see))
}

/// `apply` puts or deletes one object, and gives whether that changed the fact.
fn keep_current<W, T: Default>(
    shared: Shared,
    fact: fn(&mut Facts) -> &mut Option<Availability<T>>,
    apply: impl Fn(&mut T, W, bool) -> bool,
) -> impl FnMut(WatchEvent<W>) -> Result<(), crate::cluster::ApiError> {
    let mut listed = T::default();
    move |seen| {
        shared.update(|cache| {
            let fact = fact(cache.facts_mut());
            match (seen, &mut *fact) {
                (WatchEvent::Item(object), _) => {
                    apply(&mut listed, object, false);
                    return false;
                }
                (WatchEvent::Put(object), Some(Availability::Known(all))) => return apply(all, object, false),
                (WatchEvent::Deleted(object), Some(Availability::Known(all))) => return apply(all, object, true),
                (WatchEvent::Put(_) | WatchEvent::Deleted(_), _) => return false,
                (WatchEvent::Listed(_), _) => *fact = Some(Availability::Known(std::mem::take(&mut listed))),
                (WatchEvent::Lost(error), _) => {
                    listed = T::default();
                    *fact = Some(Availability::Unavailable(error.to_string().into()));
                }
            }
            true
        });
        Ok(())
    }
}
