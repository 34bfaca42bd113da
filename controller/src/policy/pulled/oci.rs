//! The parts of OCI's manifests and indexes that usher reads.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::facts::wire::or_default;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// A manifest, which has layers, or an index, which has manifests.
#[derive(Default, Deserialize)]
pub struct Document {
    /// It tells a manifest from any other JSON.
    #[serde(rename = "schemaVersion")]
    _version: u8,
    #[serde(default, deserialize_with = "or_default")]
    pub layers: Vec<Descriptor>,
    #[serde(default, deserialize_with = "or_default")]
    pub manifests: Vec<Descriptor>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: i64,
    pub artifact_type: Option<String>,
    pub annotations: Option<BTreeMap<String, String>>,
}
