//! Publishes a module in the CNCF's layout for WASM artifacts.

use http::HeaderValue;
use oci_client::RegistryOperation;
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use serde_json::json;

use super::{Failure, Login, Repository, guarded};
use crate::policy::pulled::{WASM_LAYER, digest_of};
use crate::policy::{MODULE_KEY, Reference};

const WASM_CONFIG: &str = "application/vnd.wasm.config.v0+json";

/// Gives the artifact's digest. That depends on the module alone, so a second push keeps the first one's signatures.
pub async fn push(module: &[u8], to: &Reference, login: Option<&Login>) -> Result<String, Failure> {
    // The layout calls every core module `wasip1`, and requires a time.
    let config = json!({"created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": "wasip1", "layerDigests": [digest_of(module)]});
    let config = config.to_string().into_bytes();
    let describe =
        |kind: &str, bytes: &[u8]| json!({"mediaType": kind, "digest": digest_of(bytes), "size": bytes.len()});
    let mut layer = describe(WASM_LAYER, module);
    // `oras pull` saves only a layer that has a name.
    layer["annotations"] = json!({"org.opencontainers.image.title": MODULE_KEY});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "config": describe(WASM_CONFIG, &config),
        "layers": [layer],
    });
    let manifest = manifest.to_string();
    guarded(async {
        let repository = Repository::open(to, login, RegistryOperation::Push).await?;
        let (client, target, failure) = (&repository.client, repository.named(), |error| repository.failure(error));
        for blob in [module, &config] {
            client.push_blob(&target, blob.to_vec(), &digest_of(blob)).await.map_err(failure)?;
        }
        let kind = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
        client.push_manifest_raw(&target, manifest.clone(), kind).await.map_err(failure)?;
        Ok(digest_of(manifest.as_bytes()))
    })
    .await
}
