use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::facts::{JobFacts, JobPod, JobState, Jobs, NodeFacts, Nodes, PodFacts, Timestamp};

fn reduce<W: DeserializeOwned + Into<F>, F>(object: Value) -> F {
    serde_json::from_value::<W>(object).unwrap().into()
}

fn job_pod(upgrade: Value) -> JobPod {
    reduce::<super::JobPod, _>(json!({"status": {"phase": "Failed", "containerStatuses": [upgrade]}}))
}

#[test]
fn a_heartbeat_and_a_new_image_leave_a_node_as_it_was() {
    let node = |beat: &str, image: &str| {
        reduce::<super::Node, NodeFacts>(json!({
            "metadata": {"name": "a", "labels": null, "creationTimestamp": null},
            "status": {
                "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": beat}],
                "images": [{"names": [image]}],
                "nodeInfo": {"bootID": "one"},
            },
        }))
    };
    let mut nodes = Nodes::default();
    assert!(nodes.put(node("2026-01-01T00:00:00Z", "x"), Timestamp::default()));
    assert!(!nodes.put(node("2026-01-01T00:05:00Z", "y"), Timestamp::default()));
    assert!(nodes.named("a").is_some_and(|node| node.is_ready() && &*node.boot_id == "one"));
}

#[test]
fn a_container_that_was_never_created_has_not_started() {
    let message = "The container could not be located when the pod was terminated";
    let end = json!({"reason": "ContainerStatusUnknown", "exitCode": 137, "message": message});
    let pod = job_pod(json!({"name": "upgrade", "state": {"terminated": end}}));
    assert_eq!((pod.upgrade_started, pod.exit), (false, None));
    let created = json!({"name": "upgrade", "containerID": "containerd://1", "state": {"terminated": end}});
    assert!(job_pod(created).upgrade_started);
}

#[test]
fn a_container_that_the_kubelet_lost_has_started() {
    let message = "The container could not be located when the pod was deleted.  The container used to be Running";
    let end = json!({"reason": "ContainerStatusUnknown", "exitCode": 137, "message": message});
    assert!(job_pod(json!({"name": "upgrade", "lastState": {"terminated": end}})).upgrade_started);
}

#[test]
fn a_failed_container_leaves_its_code_and_last_words_on_one_line() {
    let end = json!({"reason": "Error", "exitCode": 3, "message": "unpacking\ndisk full\n"});
    let exit = job_pod(json!({"name": "upgrade", "state": {"terminated": end}})).exit.unwrap();
    assert_eq!((exit.code, &*exit.last_words), (3, "unpacking disk full"));
}

#[test]
fn only_an_unusual_wait_is_trouble() {
    let waiting = |reason| job_pod(json!({"name": "upgrade", "state": {"waiting": {"reason": reason}}})).trouble;
    assert_eq!(waiting("ContainerCreating"), None);
    assert_eq!(waiting("ImagePullBackOff").as_deref(), Some("ImagePullBackOff"));
}

#[test]
fn a_job_has_failed_as_soon_as_it_is_bound_to() {
    let condition = json!({"type": "FailureTarget", "status": "True", "reason": "DeadlineExceeded", "message": "late"});
    let status = json!({"active": 1, "uncountedTerminatedPods": {"failed": ["x"]}, "conditions": [condition]});
    let job = reduce::<super::Job, JobFacts>(json!({"status": status}));
    assert!(matches!(job.state, JobState::Failed { cause, .. } if &*cause == "DeadlineExceeded: late"));
    assert_eq!(job.pods_counted, 2);
}

#[test]
fn a_job_has_succeeded_though_an_earlier_pod_on_a_dead_node_keeps_it_from_being_complete() {
    let status =
        json!({"succeeded": 1, "terminating": 1, "conditions": [{"type": "SuccessCriteriaMet", "status": "True"}]});
    assert!(matches!(reduce::<super::Job, JobFacts>(json!({"status": status})).state, JobState::Succeeded { .. }));
}

#[test]
fn only_the_steps_between_a_jobs_creation_and_its_end_are_routine() {
    let job = |status: Value| reduce::<super::Job, JobFacts>(json!({"metadata": {"uid": "j"}, "status": status}));
    let complete = json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]});
    let pod = JobPod { job_uid: "j".into(), ..JobPod::default() };
    let mut jobs = Jobs::default();
    let steps = [json!({}), json!({"active": 1}), json!({"succeeded": 1}), complete].map(|status| {
        let routine = jobs.is_routine(&job(status.clone()));
        jobs.put(job(status));
        assert!(!jobs.is_routine_for_pod(&JobPod { deleting: true, ..pod.clone() }));
        (routine, jobs.is_routine_for_pod(&pod))
    });
    assert_eq!(steps, [(false, true), (true, true), (true, true), (false, false)]);
}

#[test]
fn a_job_without_a_stamp_is_known_by_its_labels() {
    let labels =
        json!({"upgrade.cattle.io/plan": "os", "upgrade.cattle.io/node": "a", "plan.upgrade.cattle.io/os": "f00"});
    let spec = json!({"parallelism": 0, "template": {"spec": {"initContainers": [{"name": "drain"}]}}});
    let job = reduce::<super::Job, JobFacts>(json!({"metadata": {"labels": labels}, "spec": spec}));
    assert_eq!((&*job.plan, &*job.node, &*job.hash), ("os", "a", "f00"));
    assert_eq!((job.state, job.cordons), (JobState::Suspended, true));
}

#[test]
fn a_pod_belongs_to_its_controller_and_not_to_other_owners() {
    let owners = json!([{"kind": "Other", "name": "x"}, {"kind": "StatefulSet", "name": "db", "controller": true}]);
    let spec = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    let pod = reduce::<super::Pod, PodFacts>(json!({"metadata": {"ownerReferences": owners}, "spec": spec}));
    assert_eq!((&*pod.owner.unwrap().name, pod.has_empty_dir), ("db", true));
}

#[test]
fn a_pod_requests_its_containers_and_sidecars_or_its_largest_init_container() {
    let asks = |cpu: &str, memory: &str| json!({"resources": {"requests": {"cpu": cpu, "memory": memory}}});
    let mut sidecar = asks("100m", "10");
    sidecar["restartPolicy"] = json!("Always");
    let mut spec = json!({
        "initContainers": [sidecar, asks("2", "5")],
        "containers": [asks("500m", "100"), asks("250m", "100"), {"resources": null}],
        "overhead": {"cpu": "10m"},
    });
    let requests = |spec: &Value| reduce::<super::Pod, PodFacts>(json!({"spec": spec})).requests;
    assert_eq!(Vec::from_iter(requests(&spec).iter()), [("cpu", 2_110), ("memory", 210), ("pods", 1)]);
    spec["resources"] = json!({"requests": {"memory": "1k"}});
    assert_eq!((requests(&spec).cpu, requests(&spec).memory), (2_110, 1_000));
}
