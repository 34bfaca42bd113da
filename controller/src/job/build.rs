//! The Job around the containers: its name, its labels and its pod.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{LocalObjectReference, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::container::{self, non_empty, text};
use super::volumes::Volumes;
use super::{Order, Settings, hold, placement};
use crate::facts::{Stamp, Step, short_digest};
use crate::plan::names::{self, label_safe};
use crate::plan::{PlanSpec, parse_duration};

/// The API server sets these on a Job, and refuses one that has other values in them.
const JOB_CONTROLLER_LABELS: [&str; 4] =
    ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];

/// The Job's name. It has the form of SUC's names, and differs for every step of every attempt.
pub fn name(stamp: &Stamp) -> String {
    let digest =
        short_digest([&*stamp.plan, &*stamp.node, &*stamp.slot, stamp.step.name(), &*stamp.attempt.to_string()]);
    let node = stamp.node.split('.').next().unwrap_or_default();
    let verb = if stamp.step > Step::Prepare && stamp.step != Step::Upgrade { stamp.step.name() } else { "apply" };
    let whole = format!("{verb}-{}-on-{node}-with-{}", stamp.plan, stamp.target.hash);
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
            labels: Some(job_labels(order, labels.clone())),
            annotations: Some(job_annotations),
            ..Default::default()
        },
        spec: Some(JobSpec {
            suspend: Some(true),
            parallelism: Some(1),
            completions: Some(1),
            backoff_limit: Some(settings.backoff_limit_of(order.stamp.step)),
            active_deadline_seconds: settings
                .deadline_of(&order.spec, order.stamp.step)
                .map(|deadline| deadline.as_secs()),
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
    let copied = plan
        .iter()
        .flat_map(|plan| plan.labels.iter())
        .filter(|(key, _)| !key.contains("cattle.io/") && !JOB_CONTROLLER_LABELS.contains(key));
    let own = [
        (names::CONTROLLER_LABEL, settings.controller.as_str()),
        (names::EXCLUSIVE_LABEL, if spec.exclusive && order.is_on_its_node() { "true" } else { "false" }),
        (names::NODE_LABEL, &stamp.node),
        (names::PLAN_LABEL, &stamp.plan),
        (names::VERSION_LABEL, &stamp.target.version),
    ];
    // Only the `upgrade` Job gets the hash label. If SUC took over, it would count any complete Job with it as done.
    let hash = (stamp.step == Step::Upgrade).then_some((done_label.as_str(), &*stamp.target.hash));
    copied.chain(own).chain(hash).map(|(key, value)| (key.to_owned(), label_safe(value))).collect()
}

/// Harvester and SUC take any finished Job with a Plan's label for a finished node.
fn job_labels(order: &Order, mut labels: BTreeMap<String, String>) -> BTreeMap<String, String> {
    if order.stamp.step != Step::Upgrade {
        let plan = labels.remove(names::PLAN_LABEL).unwrap_or_default();
        labels.insert(names::STEP_PLAN_LABEL.to_owned(), plan);
        labels.insert(names::STEP_LABEL.to_owned(), order.stamp.step.name().to_owned());
    }
    labels
}

fn annotations(order: &Order) -> BTreeMap<String, String> {
    let stamp = serde_json::to_string(&order.stamp).expect("a stamp is plain data");
    let copied = order.plan.iter().flat_map(|plan| plan.annotations.iter());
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
    let (spec, step): (&PlanSpec, _) = (&order.spec, order.stamp.step);
    let (volumes, on_node) = (Volumes::of(order), order.is_on_its_node().then_some(true));
    let prepare = spec.prepare.as_ref().filter(|_| step == Step::Upgrade && spec.prepares_in_its_pod());
    let mut first =
        Vec::from_iter(prepare.map(|own| container::of_plan(settings, order, Step::Prepare, own, &volumes)));
    let is_first_to_disrupt = if order.stamp.reboots { step == Step::Upgrade } else { step == Step::Reboot };
    let checks_reboot = is_first_to_disrupt && order.is_on_its_node();
    let usher = settings.own_image.as_ref().ok().filter(|_| checks_reboot || order.runs_usher());
    first
        .extend(usher.filter(|_| checks_reboot).map(|usher| container::reboot_check(settings, order, usher, &volumes)));
    let main = match order.container() {
        Some(own) => Some(container::of_plan(settings, order, step, own, &volumes)),
        None => usher.map(|usher| container::of_usher(settings, order, usher, &volumes)),
    };
    let mut pull_secrets = spec.image_pull_secrets.clone();
    for name in usher.iter().flat_map(|usher| &usher.pull_secrets) {
        let secret = LocalObjectReference { name: name.clone() };
        pull_secrets.extend((!pull_secrets.contains(&secret)).then_some(secret));
    }
    let mut pod = PodSpec {
        host_ipc: on_node,
        host_pid: on_node,
        host_network: on_node,
        dns_policy: on_node.and(text("ClusterFirstWithHostNet")),
        restart_policy: text("Never"),
        priority_class_name: text(&spec.priority_class_name),
        service_account_name: text(&spec.service_account_name),
        image_pull_secrets: non_empty(&pull_secrets),
        affinity: Some(placement::affinity(order)),
        tolerations: Some(placement::tolerations(order)),
        volumes: Some(volumes.into_list()),
        init_containers: non_empty(&first),
        containers: main.into_iter().collect(),
        ..Default::default()
    };
    hold::add(&mut pod, order);
    pod
}
