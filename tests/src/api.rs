//! The API server as JSON over paths, with the admin's rights.

use std::path::Path;

use anyhow::{Context, Result};
use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use crate::{NAMESPACE, millis, secs};

const CLUSTER_WIDE: &[&str] = &[
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
];

/// An asynchronous client, for many requests at once. See [`crate::Cluster::block_on`].
#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
}

impl Api {
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        let file = Kubeconfig::read_from(kubeconfig)?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        config.default_retry = false;
        Ok(Self { client: config.try_into()? })
    }

    pub async fn text(&self, method: Method, path: &str, headers: &[(&str, &str)], body: Vec<u8>) -> Result<String> {
        let mut request = http::Request::builder().method(method).uri(path);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let reply = tokio::time::timeout(secs(60), self.client.request_text(request.body(body)?));
        Ok(reply.await.context("no answer")??)
    }

    /// The object or list at `path`, or `Null` if there is none.
    pub async fn get(&self, path: &str) -> Result<Value> {
        match self.text(Method::GET, path, &[], vec![]).await {
            Ok(text) => Ok(serde_json::from_str(&text)?),
            Err(error) if status_code(&error) == Some(404) => Ok(Value::Null),
            Err(error) => Err(error),
        }
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<()> {
        self.write(Method::POST, collection, "application/json", object).await
    }

    /// Applies on the server's side: a field that the last apply set and this one lacks is removed.
    pub async fn apply(&self, object: &Value) -> Result<()> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let namespace = text("/metadata/namespace").unwrap_or(NAMESPACE);
        let api_version = text("/apiVersion").context("no apiVersion")?;
        let collection = collection(api_version, text("/kind").context("no kind")?, namespace);
        let name = text("/metadata/name").context("no name")?;
        let path = format!("{collection}/{name}?fieldManager=test&force=true");
        self.write(Method::PATCH, &path, "application/apply-patch+yaml", object).await
    }

    /// A JSON merge patch: `null` removes a key, and a list replaces the old one.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        self.write(Method::PATCH, path, "application/merge-patch+json", patch).await
    }

    /// Patches a built-in object's status as a kubelet does: conditions merge by type.
    pub async fn patch_status(&self, path: &str, patch: &Value) -> Result<()> {
        let strategic = "application/strategic-merge-patch+json";
        self.write(Method::PATCH, &format!("{path}/status"), strategic, patch).await
    }

    pub async fn delete(&self, path: &str, options: &Value) -> Result<()> {
        self.write(Method::DELETE, path, "application/json", options).await
    }

    async fn write(&self, method: Method, path: &str, format: &str, body: &Value) -> Result<()> {
        let body = serde_json::to_vec(body)?;
        self.text(method, path, &[("content-type", format)], body).await.map(drop)
    }
}

/// Repeats a request through an outage, as a kubelet does. `None` if the server refuses it.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(request: impl Fn() -> F) -> Option<T> {
    loop {
        match request().await {
            Ok(reply) => return Some(reply),
            Err(error) => match status_code(&error) {
                Some(404 | 409) => return None,
                Some(400 | 422) => {
                    eprintln!("the API server refused a pretend kubelet: {error}");
                    return None;
                }
                _ => tokio::time::sleep(millis(300)).await,
            },
        }
    }
}

fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

/// The path of one object. `name` is `namespace/name`, or a bare name in the controller's namespace.
pub(crate) fn path(kind: &str, name: &str) -> String {
    let (namespace, name) = name.split_once('/').unwrap_or((NAMESPACE, name));
    format!("{}/{name}", collection(api_version(kind), kind, namespace))
}

pub(crate) fn collection(api_version: &str, kind: &str, namespace: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    let plural = match kind.to_lowercase() {
        kind if kind.ends_with('y') => format!("{}ies", &kind[..kind.len() - 1]),
        kind if kind.ends_with('s') => format!("{kind}es"),
        kind => format!("{kind}s"),
    };
    if CLUSTER_WIDE.contains(&kind) {
        format!("/{root}/{api_version}/{plural}")
    } else {
        format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
    }
}

pub(crate) fn api_version(kind: &str) -> &'static str {
    match kind {
        "Plan" => "upgrade.cattle.io/v1",
        "Job" => "batch/v1",
        "Lease" => "coordination.k8s.io/v1",
        "VolumeAttachment" => "storage.k8s.io/v1",
        "PodDisruptionBudget" => "policy/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1",
        _ if kind.contains("Role") => "rbac.authorization.k8s.io/v1",
        _ if kind.contains("ating") => "admissionregistration.k8s.io/v1",
        _ => "v1",
    }
}

/// The items of a JSON list, or none if it is absent.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string, or the empty one if it is absent.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn strings(list: &Value) -> Vec<String> {
    items(list).iter().map(|item| text(item).to_owned()).collect()
}

/// The present, as Kubernetes writes it.
pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
