//! Plans as they arrive. One that cannot be read is invalid, and keeps no other from being seen.

use serde::Deserialize;
use serde_json::Value;

use super::cache::{Cache, StoredPlan};
use super::list_watch::{Object, WatchEvent};
use crate::cluster::leader::suc_detector;
use crate::facts::{PlanFacts, clip};
use crate::plan::{Plan, PlanSpec, PlanStatus};

/// Gives whether a pass should follow.
pub(crate) fn see(cache: &mut Cache, seen: WatchEvent<Value>) -> bool {
    cache.crd_is_gone &= matches!(seen, WatchEvent::Lost(_));
    match seen {
        WatchEvent::Item(object) => put(cache, &object, false),
        WatchEvent::Put(object) => put(cache, &object, true),
        WatchEvent::Deleted(object) => {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            cache.plans.remove(name);
            cache.facts_mut().plans.remove(name).is_some()
        }
        WatchEvent::Listed(uids) => {
            cache.plans.retain(|_, plan| uids.contains(&plan.uid));
            cache.facts_mut().plans.retain(|_, plan| uids.contains(&plan.uid));
            true
        }
        WatchEvent::Lost(_) => false,
    }
}

/// The Plans have gone with their CRD, whether or not the watch showed each one go.
pub(crate) fn see_crd_gone(cache: &mut Cache) -> bool {
    see(cache, WatchEvent::Listed(Default::default()));
    cache.crd_is_gone = true;
    true
}

/// The facts and the status of a Plan as the API server gives it.
pub fn read_plan(object: &Value) -> (PlanFacts, PlanStatus) {
    let status = PlanStatus::deserialize(&object["status"]).unwrap_or_default();
    let metadata = Deserialize::deserialize(&object["metadata"]).unwrap_or_default();
    let mut plan = Plan { metadata, spec: PlanSpec::default(), status: Some(status.clone()) };
    let facts = match serde_path_to_error::deserialize::<_, Option<PlanSpec>>(&object["spec"]) {
        Ok(spec) => {
            plan.spec = spec.unwrap_or_default();
            PlanFacts::new(&plan)
        }
        Err(error) => {
            let cause = format!("spec.{} cannot be read: {}", error.path(), error.inner());
            PlanFacts::unreadable(plan, &clip(&cause, 400))
        }
    };
    (facts, status)
}

fn put(cache: &mut Cache, object: &Value, watched: bool) -> bool {
    let (facts, status) = read_plan(object);
    let known = cache.plans.remove(&facts.name).filter(|known| known.uid == facts.uid).unwrap_or_default();
    let foreign = watched && !known.uid.is_empty() && suc_detector::wrote(&status, &known);
    if foreign {
        cache.suc.notice("it writes the status of Plans");
    }
    let (uid, resource_version) = (facts.uid.clone(), object.resource_version().into());
    cache.plans.insert(facts.name.clone(), StoredPlan { uid, resource_version, status, ..known });
    cache.facts_mut().put_plan(facts) || foreign
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_plan_that_cannot_be_read_is_invalid_and_names_the_field() {
        let (facts, _) = read_plan(&json!({"metadata": {"name": "os"}, "spec": {"concurrency": "two"}, "status": 3}));
        assert_eq!(&*facts.name, "os");
        assert!(facts.invalid.unwrap().starts_with("spec.concurrency cannot be read"));
    }
}
