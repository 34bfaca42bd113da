//! The Job around the containers: its name, its labels and where its pod may go.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{
    Affinity, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm, PodAntiAffinity,
    PodSpec, PodTemplateSpec, Toleration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement, ObjectMeta};

use super::container::{self, non_empty, text};
use super::volumes::Volumes;
use super::{Order, Settings, hold};
use crate::facts::{Stamp, Step, short_digest};
use crate::plan::names::{self, label_safe};
use crate::plan::{PlanSpec, parse_duration};

/// The API server sets these on a Job, and refuses one that has other values in them.
const JOB_CONTROLLER_LABELS: [&str; 4] =
    ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];

/// The Job's name. It has the form of SUC's names, and differs for every step of every attempt.
pub fn name(stamp: &Stamp) -> String {
    let step = match stamp.step {
        Step::Prepare => "prepare",
        Step::Upgrade => "upgrade",
    };
    let digest = short_digest([&*stamp.plan, &*stamp.node, &*stamp.slot, step, &*stamp.attempt.to_string()]);
    let node = stamp.node.split('.').next().unwrap_or_default();
    let whole = format!("apply-{}-on-{node}-with-{}", stamp.plan, stamp.target.hash);
    let stem = &whole[..whole.floor_char_boundary(names::MAX_LABEL - digest.len() - 1)];
    format!("{}-{digest}", stem.trim_end_matches(['-', '.']))
}

/// The Job, suspended: it is resumed once its UID is in the ledger.
pub fn build(settings: &Settings, order: &Order) -> Job {
    let labels = labels(settings, order);
    let pod_annotations = annotations(order);
    let mut job_annotations = pod_annotations.clone();
    job_annotations.insert(names::TTL_ANNOTATION.to_owned(), ttl_under_suc(settings, &order.spec).to_string());
    // Without these, Argo CD would prune a Job that has the Plan's tracking label and no owner.
    if labels.contains_key("app.kubernetes.io/instance") || labels.contains_key("argocd.argoproj.io/instance") {
        for (options, value) in [("sync", "Prune=false"), ("compare", "IgnoreExtraneous")] {
            job_annotations.insert(format!("argocd.argoproj.io/{options}-options"), value.to_owned());
        }
    }
    Job {
        metadata: ObjectMeta {
            name: Some(name(&order.stamp)),
            namespace: Some(settings.namespace.clone()),
            labels: Some(labels.clone()),
            annotations: Some(job_annotations),
            ..Default::default()
        },
        spec: Some(JobSpec {
            suspend: Some(true),
            parallelism: Some(1),
            completions: Some(1),
            backoff_limit: Some(settings.backoff_limit),
            active_deadline_seconds: settings.deadline(&order.spec).map(|deadline| deadline.as_secs()),
            pod_replacement_policy: Some(settings.pod_replacement_policy.clone()),
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta {
                    labels: Some(labels),
                    annotations: Some(pod_annotations),
                    ..Default::default()
                }),
                spec: Some(pod(settings, order)),
            },
            ..Default::default()
        }),
        status: None,
    }
}

fn labels(settings: &Settings, order: &Order) -> BTreeMap<String, String> {
    let Order { stamp, plan, spec, .. } = order;
    let done_label = names::done_label(&stamp.plan);
    let copied =
        plan.labels.iter().filter(|(key, _)| !key.contains("cattle.io/") && !JOB_CONTROLLER_LABELS.contains(key));
    let own = [
        (names::CONTROLLER_LABEL, settings.controller.as_str()),
        (names::EXCLUSIVE_LABEL, if spec.exclusive { "true" } else { "false" }),
        (names::NODE_LABEL, &stamp.node),
        (names::PLAN_LABEL, &stamp.plan),
        (names::VERSION_LABEL, &stamp.target.version),
    ];
    // Only the `upgrade` Job gets the hash label. If SUC took over, it would count any complete Job with it as done.
    let hash = (stamp.step == Step::Upgrade).then_some((done_label.as_str(), &*stamp.target.hash));
    copied.chain(own).chain(hash).map(|(key, value)| (key.to_owned(), label_safe(value))).collect()
}

fn annotations(order: &Order) -> BTreeMap<String, String> {
    let stamp = serde_json::to_string(&order.stamp).expect("a stamp is plain data");
    let copied = order.plan.annotations.iter();
    copied
        .filter(|(key, _)| !key.contains("cattle.io/") && !key.contains("kubectl.kubernetes.io/"))
        .chain([(names::SLOT, stamp.as_str())])
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

/// The TTL in seconds that SUC would need, if it took over, to keep the Job until `postCompleteDelay` has passed.
fn ttl_under_suc(settings: &Settings, spec: &PlanSpec) -> i64 {
    let delay = spec.post_complete_delay.as_deref().and_then(|delay| parse_duration(delay).ok());
    let needed = delay.map_or(SignedDuration::ZERO, |delay| delay + SignedDuration::from_mins(1));
    settings.ttl().max(needed).as_secs().min(i32::MAX.into())
}

fn pod(settings: &Settings, order: &Order) -> PodSpec {
    let spec: &PlanSpec = &order.spec;
    let volumes = Volumes::of(spec);
    let prepare = spec.prepare.as_ref().map(|own| container::prepare(settings, order, own, &volumes));
    let upgrade = spec.upgrade.as_ref().map(|own| container::upgrade(settings, order, own, &volumes));
    let (first, main) = match order.stamp.step {
        Step::Prepare => (None, prepare),
        Step::Upgrade if spec.cordons() => (None, upgrade),
        Step::Upgrade => (prepare, upgrade),
    };
    let mut pod = PodSpec {
        host_ipc: Some(true),
        host_pid: Some(true),
        host_network: Some(true),
        dns_policy: text("ClusterFirstWithHostNet"),
        restart_policy: text("Never"),
        priority_class_name: text(&spec.priority_class_name),
        service_account_name: text(&spec.service_account_name),
        image_pull_secrets: non_empty(&spec.image_pull_secrets),
        affinity: Some(affinity(order)),
        tolerations: Some(tolerations(spec)),
        volumes: Some(volumes.into_list()),
        init_containers: first.map(|container| vec![container]),
        containers: main.into_iter().collect(),
        ..Default::default()
    };
    hold::add(&mut pod, order);
    pod
}

pub(super) fn tolerations(spec: &PlanSpec) -> Vec<Toleration> {
    let cordon = Toleration {
        key: text("node.kubernetes.io/unschedulable"),
        operator: text("Exists"),
        effect: text("NoSchedule"),
        ..Default::default()
    };
    [cordon].into_iter().chain(spec.tolerations.iter().cloned()).collect()
}

fn affinity(order: &Order) -> Affinity {
    let is = |key: &str, value: &str| {
        Some(vec![NodeSelectorRequirement {
            key: key.to_owned(),
            operator: "In".to_owned(),
            values: Some(vec![value.to_owned()]),
        }])
    };
    // Nothing keeps hostname labels unique, so the node's name is asked for as well.
    let node = NodeSelectorTerm {
        match_expressions: is(names::HOSTNAME_LABEL, &order.hostname),
        match_fields: is("metadata.name", &order.stamp.node),
    };
    let (key, value) = if order.spec.exclusive {
        (names::EXCLUSIVE_LABEL, "true".to_owned())
    } else {
        (names::PLAN_LABEL, label_safe(&order.stamp.plan))
    };
    let rival = LabelSelectorRequirement { key: key.to_owned(), operator: "In".to_owned(), values: Some(vec![value]) };
    let apart = PodAffinityTerm {
        label_selector: Some(LabelSelector { match_expressions: Some(vec![rival]), match_labels: None }),
        topology_key: names::HOSTNAME_LABEL.to_owned(),
        ..Default::default()
    };
    Affinity {
        node_affinity: Some(NodeAffinity {
            required_during_scheduling_ignored_during_execution: Some(NodeSelector { node_selector_terms: vec![node] }),
            ..Default::default()
        }),
        pod_anti_affinity: Some(PodAntiAffinity {
            required_during_scheduling_ignored_during_execution: Some(vec![apart]),
            ..Default::default()
        }),
        pod_affinity: None,
    }
}
