//! A PersistentVolumeClaim, its PersistentVolume, and a VolumeAttachment.

use serde::Deserialize;

use super::Meta;
use crate::facts::Text;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    spec: ClaimSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    volume_name: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PersistentVolume {
    spec: VolumeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct VolumeSpec {
    csi: Option<Csi>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Csi {
    driver: String,
    volume_handle: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VolumeAttachment {
    pub metadata: Meta,
    spec: AttachmentSpec,
    status: AttachmentStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSpec {
    node_name: Text,
    source: AttachmentSource,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct AttachmentStatus {
    attached: bool,
}

impl Claim {
    /// None until it is bound.
    pub fn volume_name(self) -> Option<Text> {
        Some(self.spec.volume_name).filter(|name| !name.is_empty())
    }
}

impl PersistentVolume {
    /// What a node's status calls a CSI volume.
    pub fn unique_name(self) -> Option<Text> {
        self.spec.csi.map(|csi| format!("kubernetes.io/csi/{}^{}", csi.driver, csi.volume_handle).into())
    }
}

impl VolumeAttachment {
    pub fn node(&self) -> &Text {
        &self.spec.node_name
    }

    /// Its PersistentVolume, unless that has detached. One that is still being attached counts.
    pub fn attached_volume(self) -> Option<Text> {
        let has_detached = self.metadata.deletion_timestamp.is_some() && !self.status.attached;
        self.spec.source.persistent_volume_name.filter(|_| !has_detached)
    }
}
