//! CSI volumes. Kubernetes' own controllers attach and detach them, and a test plays the driver's attacher.

use serde_json::{Value, json};

use crate::api::{collection, items, path, text};
use crate::{Cluster, eventually, millis};

pub const CSI_DRIVER: &str = "disks.example.com";
/// For [`crate::Options::controllers`].
pub const VOLUME_CONTROLLERS: [&str; 4] =
    ["attachdetach", "persistentvolume-binder", "ephemeral-volume", "pvc-protection"];
const ATTACHMENT: &str = "VolumeAttachment";

/// An item of a pod's `volumes`.
pub fn claim_volume(claim: &str) -> Value {
    json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}})
}

impl Cluster {
    /// From now on each volume attaches at once, and detaches only at [`Cluster::detach`].
    pub fn run_attacher(&self) {
        let api = self.api.clone();
        self.spawn(async move {
            loop {
                let all = api.get(&collection("storage.k8s.io/v1", ATTACHMENT, "")).await.unwrap_or_default();
                for new in items(&all["items"]).iter().filter(|it| it["status"]["attached"] != true) {
                    let path = path(ATTACHMENT, text(&new["metadata"]["name"]));
                    if api.patch(&path, &json!({"metadata": {"finalizers": ["example.com/attacher"]}})).await.is_ok() {
                        let _ = api.patch_status(&path, &json!({"status": {"attached": true}})).await;
                    }
                }
                tokio::time::sleep(millis(300)).await;
            }
        });
    }

    /// The PersistentVolume `pv-<claim>`, reserved for that claim in the namespace `default`. Gives the claim's spec.
    #[track_caller]
    pub fn volume_for(&self, claim: &str) -> Value {
        let (modes, size) = (json!(["ReadWriteMany"]), json!({"storage": "1Gi"}));
        self.apply(json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("pv-{claim}")},
            "spec": {
                "accessModes": modes, "capacity": size, "claimRef": {"namespace": "default", "name": claim},
                "csi": {"driver": CSI_DRIVER, "volumeHandle": format!("disk-{claim}")},
            },
        }));
        json!({"accessModes": modes, "resources": {"requests": size}, "storageClassName": ""})
    }

    /// A claim with its volume. Waits until it is bound.
    #[track_caller]
    pub fn claim(&self, name: &str) {
        let (metadata, spec) = (json!({"name": name, "namespace": "default"}), self.volume_for(name));
        self.apply(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}));
        eventually(&format!("{name} is bound"), || {
            self.get("PersistentVolumeClaim", &format!("default/{name}"))["status"]["phase"] == "Bound"
        });
    }

    /// The VolumeAttachment of a claim's volume to a node, or `Null`.
    #[track_caller]
    pub fn attachment(&self, claim: &str, node: &str) -> Value {
        let is_it = |it: &Value| {
            it["spec"]["nodeName"] == node && it["spec"]["source"]["persistentVolumeName"] == format!("pv-{claim}")
        };
        self.list(ATTACHMENT, "").into_iter().find(is_it).unwrap_or_default()
    }

    /// Waits until Kubernetes asks for the volume to be detached from the node.
    #[track_caller]
    pub fn wait_detaching(&self, claim: &str, node: &str) {
        eventually(&format!("{claim} is to detach"), || {
            self.attachment(claim, node)["metadata"]["deletionTimestamp"].is_string()
        });
    }

    #[track_caller]
    pub fn detach(&self, claim: &str, node: &str) {
        self.wait_detaching(claim, node);
        let attachment = self.attachment(claim, node);
        self.patch(ATTACHMENT, text(&attachment["metadata"]["name"]), json!({"metadata": {"finalizers": null}}));
    }
}
