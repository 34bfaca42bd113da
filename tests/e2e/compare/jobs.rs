//! Takes out of a Job what is meant to differ between the two controllers.

use usher_tests::{Value, json};

use super::{items, remove};

const POD: &str = "/spec/template/spec";

/// One node's Jobs as a single Job, with `prepare` as its init container.
pub fn in_common_form(jobs: Vec<Value>) -> Value {
    let runs = |job: &Value, container: &str| job["spec"]["template"]["spec"]["containers"][0]["name"] == container;
    let (upgrades, others): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| runs(job, "upgrade"));
    let [job] = &upgrades[..] else { panic!("there is one upgrade Job, not {}", upgrades.len()) };
    let metadata = &job["metadata"];
    let mut job = json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}, "spec": job["spec"]});

    // usher cordons and drains by itself, after a `prepare` that is a Job of its own.
    let pod = job.pointer_mut(POD).unwrap();
    // Its `wait` container pulls the image, so `upgrade` need not.
    let wait = items(&pod["initContainers"]).iter().find(|container| container["name"] == "wait");
    if let Some(policy) = wait.map(|wait| wait["imagePullPolicy"].clone()) {
        pod["containers"][0]["imagePullPolicy"] = policy;
    }
    // On Windows a mount holds the pod.
    for (list, name) in [
        ("/volumes", "usher-start"),
        ("/containers/0/volumeMounts", "usher-start"),
        ("/containers/0/env", "USHER_START"),
    ] {
        pod.pointer_mut(list).and_then(Value::as_array_mut).unwrap().retain(|item| item["name"] != name);
    }
    let own_jobs = others.iter().map(|job| &job["spec"]["template"]["spec"]["containers"][0]);
    let first = items(&pod["initContainers"]).iter().filter(|container| container["name"] == "prepare");
    pod["initContainers"] = first.chain(own_jobs).cloned().collect();
    remove(
        pod,
        "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields",
    );

    // What follows from the Job's name and UID, and each controller's own bookkeeping.
    remove(&mut job, "/spec/selector");
    let own = |key: &str| {
        ["controller-uid", "job-name", "objectset.rio.cattle.io/", "usher.upgrade.cattle.io/slot"]
            .iter()
            .any(|part| key.contains(part))
    };
    for place in ["/metadata", "/spec/template/metadata"] {
        for field in ["labels", "annotations"] {
            let metadata = job.pointer_mut(place).unwrap();
            let pairs = metadata[field].as_object().into_iter().flatten();
            metadata[field] =
                pairs.filter(|(key, _)| !own(key)).map(|(key, value)| (key.clone(), value.clone())).collect();
        }
    }

    job
}
