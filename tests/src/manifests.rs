//! Terse ways to write Plans and policies.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::NAMESPACE;

/// What [`crate::Cluster::apply`] takes.
pub struct Objects(pub Vec<Value>);

impl From<Value> for Objects {
    fn from(object: Value) -> Self {
        Self(vec![object])
    }
}

impl From<&str> for Objects {
    fn from(yaml: &str) -> Self {
        let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("valid YAML");
        Self(documents.into_iter().filter(|document| !document.is_null()).collect())
    }
}

impl From<String> for Objects {
    fn from(yaml: String) -> Self {
        yaml.as_str().into()
    }
}

impl From<PlanBuilder> for Objects {
    fn from(plan: PlanBuilder) -> Self {
        plan.0.into()
    }
}

/// A Plan that brings every node to `v1` with the image `example/upgrade`, one node at a time.
pub fn plan(name: &str) -> PlanBuilder {
    PlanBuilder(json!({
        "apiVersion": "upgrade.cattle.io/v1", "kind": "Plan",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {
            "version": "v1", "concurrency": 1, "nodeSelector": {},
            "serviceAccountName": "system-upgrade", "upgrade": {"image": "example/upgrade"},
        },
    }))
}

#[derive(Clone)]
pub struct PlanBuilder(pub Value);

impl PlanBuilder {
    /// Merges fields into the spec; `null` removes one.
    pub fn spec(mut self, fields: Value) -> Self {
        merge(&mut self.0["spec"], fields);
        self
    }

    pub fn version(self, version: &str) -> Self {
        self.spec(json!({"version": version}))
    }

    pub fn concurrency(self, concurrency: usize) -> Self {
        self.spec(json!({"concurrency": concurrency}))
    }

    pub fn image(self, image: &str) -> Self {
        self.spec(json!({"upgrade": {"image": image}}))
    }

    pub fn select(self, label: &str, value: &str) -> Self {
        self.spec(json!({"nodeSelector": {"matchLabels": {label: value}}}))
    }

    pub fn prepare(self) -> Self {
        self.spec(json!({"prepare": {"image": "example/prepare"}}))
    }

    pub fn cordon(self) -> Self {
        self.spec(json!({"cordon": true}))
    }

    pub fn drain(self, options: Value) -> Self {
        self.spec(json!({"drain": options}))
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    /// Sets one of usher's annotations, given without its prefix.
    pub fn waive(self, safeguards: &str) -> Self {
        self.annotate("waive", safeguards)
    }

    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][format!("usher.upgrade.cattle.io/{key}")] = value.into();
        self
    }
}

/// A policy ConfigMap with this `policy.yaml`, such as `{stock: settle, config: {for: 2s}}`.
pub fn policy(name: &str, manifest: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": NAMESPACE,
            "labels": {"usher.upgrade.cattle.io/policy": "true"}},
        "data": {"policy.yaml": manifest},
    })
}

/// A policy ConfigMap that carries its own module.
pub fn module_policy(name: &str, manifest: &str, module: &[u8]) -> Value {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(module).expect("writing to memory");
    let packed = BASE64_STANDARD.encode(gzip.finish().expect("writing to memory"));
    let mut policy = policy(name, manifest);
    policy["binaryData"] = json!({"policy.wasm.gz": packed});
    policy
}

/// A JSON merge patch.
pub(crate) fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        if value.is_null() {
            target.as_object_mut().expect("an object").remove(&key);
        } else {
            merge(&mut target[key], value);
        }
    }
}
