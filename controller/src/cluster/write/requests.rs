//! The request that carries out each action, with its precondition.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use crate::cluster::api::home::MetadataOnly;
use crate::cluster::{ApiError, Home, Kind, Patch};
use crate::driver::RequestResult;
use crate::facts::Taint;
use crate::job::{self, Order, Settings};
use crate::plan::names;
use crate::rollout::{Action, Eviction, NodePatch, ObjectRef};

pub(crate) async fn carry_out(home: &Home, settings: &Settings, action: &Action) -> RequestResult {
    let [jobs, pods] = [Kind::JOBS, Kind::PODS].map(|kind| home.own(kind).metadata_only());
    let patch_job = async |job: &ObjectRef, patch| {
        home.api.patch::<MetadataOnly>(&jobs, &job.name, &Patch::Merge(patch)).await.map(drop)
    };
    let unchanged = |it: &ObjectRef| json!({"uid": it.uid, "resourceVersion": it.resource_version});
    let set_start = async |pod: &ObjectRef, value: &str, boot_id: Option<&str>| {
        let mut metadata = unchanged(pod);
        metadata["annotations"] = json!({names::START: value});
        boot_id.inspect(|id| metadata["annotations"][names::BOOT_ID] = json!(id));
        let patch = Patch::Merge(json!({"metadata": metadata}));
        home.api.patch::<MetadataOnly>(&pods, &pod.name, &patch).await.map(drop)
    };
    let result = match action {
        Action::TryPod(order) => return try_pod(home, settings, order).await,
        Action::PatchNode(patch) => {
            let nodes = Kind::NODES.everywhere().metadata_only();
            home.api.patch::<MetadataOnly>(&nodes, &patch.name, &node_patch(patch)).await.map(drop)
        }
        Action::CreateJob(order) => match home.api.create::<MetadataOnly>(&jobs, &job::build(settings, order)).await {
            // A quota that is busy answers with a conflict too, and then the Job does not exist: the next pass tells.
            Err(error) if !error.is_conflict() => return RequestResult::Refused(error.to_string()),
            created => created.map(drop),
        },
        Action::ResumeJob(job) => {
            patch_job(job, json!({"metadata": {"uid": job.uid}, "spec": {"suspend": false, "parallelism": 1}})).await
        }
        Action::SetDeadline(job, deadline) => {
            let seconds = deadline.map(|deadline| deadline.as_secs());
            patch_job(job, json!({"metadata": unchanged(job), "spec": {"activeDeadlineSeconds": seconds}})).await
        }
        Action::SignalPod { pod, boot_id } => set_start(pod, "true", boot_id.as_deref()).await,
        Action::TakeSignalBack(pod) => set_start(pod, "", None).await,
        Action::AdoptJob(job, stamp) => {
            let mut metadata = unchanged(job);
            metadata["annotations"] = json!({names::SLOT: json!(stamp).to_string()});
            metadata["ownerReferences"] = Value::Null;
            patch_job(job, json!({"metadata": metadata, "spec": {"ttlSecondsAfterFinished": null}})).await
        }
        Action::ExpireJob(job, ttl) => {
            patch_job(job, json!({"metadata": {"uid": job.uid}, "spec": {"ttlSecondsAfterFinished": ttl.as_secs()}}))
                .await
        }
        Action::DeleteJob(job) => {
            let options = json!({"propagationPolicy": "Foreground", "preconditions": unchanged(job)});
            home.api.delete(&home.own(Kind::JOBS), &job.name, &options).await
        }
        Action::DeleteJobPod(pod) => {
            home.api.delete(&home.own(Kind::PODS), &pod.name, &json!({"preconditions": unchanged(pod)})).await
        }
        Action::Evict(eviction) => evict(home, eviction).await,
    };
    match result {
        Ok(()) => RequestResult::Done,
        Err(error) if error.is_conflict() || error.is_not_found() || is_another_object(&error) => {
            RequestResult::Conflict
        }
        Err(error) => RequestResult::Refused(budget(action, &error).unwrap_or_else(|| error.to_string())),
    }
}

fn node_patch(patch: &NodePatch) -> Patch {
    let NodePatch { resource_version, labels, annotations, unschedulable, taints, .. } = patch;
    let mut body =
        json!({"metadata": {"resourceVersion": resource_version, "labels": labels, "annotations": annotations}});
    if let Some(unschedulable) = unschedulable {
        body["spec"]["unschedulable"] = json!(unschedulable);
    }
    if let Some(taints) = taints {
        let whole = |it: &Taint| json!({"key": it.key, "value": it.value, "effect": it.effect, "timeAdded": it.added});
        body["spec"]["taints"] = taints.iter().map(whole).collect();
    }
    Patch::Merge(body)
}

async fn evict(
    home: &Home,
    Eviction { namespace, name, uid, grace_seconds, delete }: &Eviction,
) -> Result<(), ApiError> {
    let pods = Kind::PODS.within(namespace);
    let options = json!({"gracePeriodSeconds": grace_seconds, "preconditions": {"uid": uid}});
    if *delete {
        return home.api.delete(&pods, name, &options).await;
    }
    let metadata = json!({"name": name, "namespace": namespace});
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
    home.api.post(&pods, &format!("{name}/eviction"), &eviction).await
}

/// A patch that names another UID is refused as an attempt to change it.
fn is_another_object(error: &ApiError) -> bool {
    error.code() == Some(422) && error.to_string().contains("metadata.uid")
}

/// The server names the budget only in a sentence, which begins alike in all its forms.
fn budget(action: &Action, error: &ApiError) -> Option<String> {
    let (Action::Evict(eviction), ApiError::Refused { causes, .. }) = (action, error) else { return None };
    let (_, sentence) = causes.iter().find(|(reason, _)| reason == "DisruptionBudget")?;
    let name = sentence.strip_prefix("The disruption budget ").and_then(|rest| rest.split(' ').next());
    Some(
        name.map_or_else(
            || sentence.clone(),
            |name| format!("budget {}/{name} allows no disruption", eviction.namespace),
        ),
    )
}

/// A right that usher lacks is no obstacle, because Kubernetes creates the real pod with its own rights.
async fn try_pod(home: &Home, settings: &Settings, order: &Order) -> RequestResult {
    let template = job::build(settings, order).spec.unwrap_or_default().template;
    let mut pod = Pod { metadata: template.metadata.unwrap_or_default(), spec: template.spec, status: None };
    let name = job::name(&order.stamp);
    pod.metadata.generate_name = Some(format!("{name}-"));
    // Some clusters admit no pod that lacks an owner.
    let (api_version, kind, uid) = ("batch/v1".into(), "Job".into(), "00000000-0000-0000-0000-000000000000".into());
    let owner = OwnerReference { api_version, kind, name, uid, controller: Some(true), block_owner_deletion: None };
    pod.metadata.owner_references = Some(vec![owner]);
    match home.api.try_create(&home.own(Kind::PODS), &pod).await {
        Ok(()) | Err(ApiError::MissingRight(_)) => RequestResult::Done,
        Err(error) if error.to_string().contains("does not support dry run") => RequestResult::Done,
        Err(error) => RequestResult::Refused(without_pod_name(&error.to_string())),
    }
}

/// The generated name differs each time, and would make the same refusal look like a new one.
fn without_pod_name(message: &str) -> String {
    let unnamed = message.split_once('"').and_then(|(kind, rest)| Some((kind, rest.split_once("\" ")?.1)));
    match unnamed {
        Some(("pods " | "Pod ", rest)) => format!("it {rest}"),
        _ => message.to_owned(),
    }
}
