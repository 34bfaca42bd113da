//! Cuts objects down to the fields that usher reads. What is not listed here never reaches a capture.

use serde_json::{Map, Value};

use crate::plan::names;

/// Paths with dots, which pass through lists, and a group of them for each part of the object.
pub(super) type Fields = &'static [(&'static str, &'static str)];

const IDENTITY: &str = "name namespace uid resourceVersion generation creationTimestamp deletionTimestamp";

pub(super) const PLAN: Fields = &[("metadata", "labels annotations"), ("", "spec status")];
pub(super) const NODE: Fields = &[
    ("metadata", "labels annotations"),
    ("spec", "taints unschedulable"),
    ("status", "addresses allocatable nodeInfo volumesAttached volumesInUse"),
    ("status.conditions", "type status lastTransitionTime"),
];
pub(super) const JOB: Fields = &[
    ("metadata", "labels annotations ownerReferences"),
    ("spec", "suspend parallelism activeDeadlineSeconds ttlSecondsAfterFinished"),
    ("spec.template.spec", "initContainers.name containers.name volumes.name"),
    ("", "status"),
];
const POD: Fields = &[
    ("metadata", "labels annotations ownerReferences managedFields.fieldsV1.f:spec.f:nodeName"),
    ("spec", "nodeName priority restartPolicy terminationGracePeriodSeconds overhead resources.requests"),
    ("spec", "nodeSelector affinity tolerations topologySpreadConstraints"),
    ("spec.containers", "name resources.requests ports.containerPort ports.hostPort ports.protocol"),
    ("spec.initContainers", "name resources.requests restartPolicy"),
    ("spec.volumes", "name emptyDir persistentVolumeClaim ephemeral.volumeClaimTemplate.spec.accessModes"),
    ("status", "phase containerStatuses.restartCount initContainerStatuses.restartCount"),
    ("status.conditions", "type status lastTransitionTime"),
];
/// What the pod of a Plan's Job has besides.
const JOB_POD: Fields = &[
    ("spec", "containers.terminationMessagePolicy initContainers.terminationMessagePolicy"),
    ("status", "reason message conditions"),
    ("status.containerStatuses", "name containerID state lastState"),
    ("status.initContainerStatuses", "name containerID state lastState"),
];
pub(super) const WORKLOAD: Fields =
    &[("spec", "replicas template.spec.nodeName"), ("status", "readyReplicas numberReady desiredNumberScheduled")];
pub(super) const BUDGET: Fields = &[("metadata", "labels"), ("", "spec status")];
pub(super) const CLAIM: Fields = &[("spec", "volumeName")];
pub(super) const VOLUME: Fields =
    &[("spec", "claimRef.namespace claimRef.name nodeAffinity csi.driver csi.volumeHandle"), ("status", "phase")];
pub(super) const ATTACHMENT: Fields = &[("spec", "nodeName source.persistentVolumeName"), ("status", "attached")];
pub(super) const OWN_LEASE: Fields = &[("metadata", "managedFields"), ("", "spec")];
pub(super) const NODE_LEASE: Fields = &[];
pub(super) const OWN_CONFIG_MAP: Fields = &[("metadata", "labels"), ("", "data")];

pub(super) fn object(object: &Value, fields: Fields) -> Value {
    with(object, &[fields])
}

pub(super) fn pod(whole: &Value) -> Value {
    let is_of_a_job = whole["metadata"]["labels"].get(names::NODE_LABEL).is_some();
    let mut pod = with(whole, &[POD, if is_of_a_job { JOB_POD } else { &[] }]);
    keep_own_annotations(&mut pod);
    pod
}

/// No policy sees the annotations of a pod or a Job.
pub(super) fn keep_own_annotations(object: &mut Value) {
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| is_own(key) || key == "kubernetes.io/config.mirror");
    }
}

/// Whether an annotation is usher's or system-upgrade-controller's.
pub(super) fn is_own(key: &str) -> bool {
    key.split_once('/').is_some_and(|(domain, _)| domain.ends_with("upgrade.cattle.io"))
}

fn with(object: &Value, fields: &[Fields]) -> Value {
    let mut paths = Vec::new();
    for (part, names) in fields.iter().copied().flatten().chain(&[("metadata", IDENTITY)]) {
        let whole = |name: &'static str| Vec::from_iter(part.split_terminator('.').chain(name.split('.')));
        paths.extend(names.split(' ').map(whole));
    }
    keep(object, &Vec::from_iter(paths.iter().map(Vec::as_slice))).unwrap_or_default()
}

/// None if nothing is left of it.
fn keep(value: &Value, paths: &[&[&str]]) -> Option<Value> {
    match value {
        _ if paths.iter().any(|path| path.is_empty()) => Some(value.clone()),
        Value::Array(items) => {
            let kept = Vec::from_iter(items.iter().filter_map(|item| keep(item, paths)));
            (!kept.is_empty()).then_some(kept.into())
        }
        Value::Object(fields) => {
            let kept = Map::from_iter(fields.iter().filter_map(|(key, field)| {
                let below = Vec::from_iter(paths.iter().filter(|path| path[0] == key).map(|path| &path[1..]));
                Some((key.clone(), Some(field).filter(|_| !below.is_empty()).and_then(|field| keep(field, &below))?))
            }));
            (!kept.is_empty()).then_some(kept.into())
        }
        _ => None,
    }
}
