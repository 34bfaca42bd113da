//! Publishes a module in the CNCF's layout for WASM artifacts.

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Response, Url};
use serde_json::json;

use super::repository::{Repository, location};
use super::{Failure, Login, in_time};
use crate::policy::pulled::{WASM_LAYER, digest_of, oci};
use crate::policy::{MODULE_KEY, Reference};

const WASM_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const BLOB: &str = "application/octet-stream";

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
        "mediaType": oci::MANIFEST,
        "config": describe(WASM_CONFIG, &config),
        "layers": [layer],
    });
    let manifest = manifest.to_string();
    in_time(async {
        let repository = Repository::open(to, login, "pull,push").await?;
        for blob in [module, &config] {
            let mut url =
                location(&repository.upload(Method::POST, repository.url("blobs/uploads/")?, BLOB, &[]).await?)?;
            url.query_pairs_mut().append_pair("digest", &digest_of(blob));
            repository.upload(Method::PUT, url, BLOB, blob).await?;
        }
        let url = repository.url(&format!("manifests/{}", to.digest_or_tag()))?;
        repository.upload(Method::PUT, url, oci::MANIFEST, manifest.as_bytes()).await?;
        Ok(digest_of(manifest.as_bytes()))
    })
    .await
}

impl Repository {
    async fn upload(&self, method: Method, url: Url, kind: &'static str, content: &[u8]) -> Result<Response, Failure> {
        // Some registries want a length even if it is 0.
        let headers = [(CONTENT_TYPE, HeaderValue::from_static(kind)), (CONTENT_LENGTH, content.len().into())];
        self.success(self.send(method, url, HeaderMap::from_iter(headers), content).await?)
    }
}
