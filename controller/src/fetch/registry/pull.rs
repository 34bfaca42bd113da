//! Pulls a module: its manifest, then a signature, and only then the module itself.

use reqwest::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};

use super::repository::Repository;
use super::{Failure, Login, in_time};
use crate::policy::limits::{MAX_PROOF_BYTES, MAX_REPLY_BYTES, MAX_SIGNATURES, size};
use crate::policy::pulled::{Signature, digest_of, is_digest, module_layer, oci};
use crate::policy::{PublicKey, Pulled, RegistryModule};

const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// What cosign calls its bundles in the index that stands in for the referrers API.
const UNTYPED: &str = "application/vnd.oci.empty.v1+json";

/// `known` has been verified before. If the reference still leads to it, nothing more is fetched.
pub async fn pull(wanted: &RegistryModule, login: Option<&Login>, known: Option<&Pulled>) -> Result<Pulled, Failure> {
    in_time(async {
        let repository = Repository::open(&wanted.reference, login, "pull").await?;
        let manifest = repository.manifest(wanted.reference.digest_or_tag(), MAX_PROOF_BYTES).await?;
        if let Some(known) = known.filter(|known| known.manifest == manifest) {
            return Ok(known.clone().for_reference(&wanted.reference));
        }
        let layer = module_layer(&manifest).map_err(Failure::Refused)?;
        let signature = match &wanted.key {
            Some(key) => Some(repository.signature(key, &digest_of(manifest.as_bytes())).await?),
            None => None,
        };
        let (module, wanted) = (repository.blob(&layer).await?, wanted.clone());
        let verified = move || {
            let pulled = Pulled::new(&wanted.reference, manifest, signature, &module)?;
            pulled.verify(&wanted).map(|_| pulled)
        };
        let verified = tokio::task::spawn_blocking(verified).await;
        verified.map_err(|error| Failure::Unavailable(error.to_string()))?.map_err(Failure::Refused)
    })
    .await
}

impl Repository {
    async fn ask_for_manifest(&self, path: &str) -> Result<Response, Failure> {
        let types = [oci::MANIFEST, oci::DOCKER_MANIFEST, oci::INDEX];
        self.get(self.url(path)?, HeaderMap::from_iter(types.map(|it| (ACCEPT, HeaderValue::from_static(it))))).await
    }

    async fn manifest(&self, digest_or_tag: &str, limit: usize) -> Result<String, Failure> {
        let response = self.ask_for_manifest(&format!("manifests/{digest_or_tag}")).await?;
        let stated = header(&response, "docker-content-digest").to_owned();
        let text = self.read_manifest(response, limit).await?;
        match [digest_or_tag, &stated].into_iter().find(|it| is_digest(it)) {
            Some(digest) if digest != digest_of(text.as_bytes()) => Err(Failure::tampered()),
            _ => Ok(text),
        }
    }

    /// A proxy's error page, of any size, says nothing about the module, and must not count as a tag that has moved.
    async fn read_manifest(&self, response: Response, limit: usize) -> Result<String, Failure> {
        let is_manifest = header(&response, CONTENT_TYPE.as_str()).starts_with("application/vnd.");
        match self.read(response, limit).await? {
            Some(bytes) => {
                let text = String::from_utf8(bytes).ok();
                text.filter(|text| serde_json::from_str::<oci::Document>(text).is_ok()).ok_or_else(Failure::no_registry)
            }
            None if is_manifest => {
                Err(Failure::Refused(format!("a manifest is larger than {}; drop some annotations", size(limit))))
            }
            None => Err(Failure::no_registry()),
        }
    }

    /// It reads no more than the layer's size, which the caller has bounded.
    async fn blob(&self, layer: &oci::Descriptor) -> Result<Vec<u8>, Failure> {
        let response = self.get(self.url(&format!("blobs/{}", layer.digest))?, HeaderMap::new()).await?;
        let bytes = self.read(response, layer.size.try_into().unwrap_or_default()).await?;
        bytes.filter(|bytes| digest_of(bytes) == layer.digest).ok_or_else(Failure::tampered)
    }

    /// The first signature by this key: under cosign 2's tag, or else among the artifact's referrers.
    async fn signature(&self, key: &PublicKey, digest: &str) -> Result<Signature, Failure> {
        let mut is_signed = false;
        let mut by_key = |found: Vec<Signature>| {
            is_signed |= !found.is_empty();
            found.into_iter().find(|signature| key.has_signed(digest, signature))
        };
        if let Some(signature) = by_key(self.signatures_in(&format!("{}.sig", digest.replace(':', "-"))).await?) {
            return Ok(signature);
        }
        for bundle in self.bundles(digest).await? {
            if let Some(signature) = by_key(self.signatures_in(&bundle).await?) {
                return Ok(signature);
            }
        }
        Err(Failure::Refused(if is_signed {
            format!("it is signed, but not by the key in verify.key; sign {digest} with that key")
        } else {
            format!("it is not signed; sign {digest} with cosign")
        }))
    }

    /// The digests of the referrers that may be Sigstore bundles, from the last to the first.
    async fn bundles(&self, digest: &str) -> Result<Vec<String>, Failure> {
        let response = self.ask_for_manifest(&format!("referrers/{digest}")).await?;
        let index = match response.status().as_u16() {
            // A registry without the referrers API has the index under a tag. Not all of them say 404.
            400 | 404..=406 => self.manifest(&digest.replace(':', "-"), MAX_REPLY_BYTES).await,
            _ => self.read_manifest(response, MAX_REPLY_BYTES).await,
        };
        let index = serde_json::from_str::<oci::Document>(&or_none(index)?);
        let mut referrers = index.map(|index| index.manifests).unwrap_or_default();
        referrers.retain(|it| it.artifact_type.as_ref().is_none_or(|kind| kind.starts_with(BUNDLE) || kind == UNTYPED));
        Ok(referrers.into_iter().rev().map(|it| it.digest).filter(|it| is_digest(it)).take(MAX_SIGNATURES).collect())
    }

    /// One that is missing or damaged is passed over, since another may be good.
    async fn signatures_in(&self, digest_or_tag: &str) -> Result<Vec<Signature>, Failure> {
        let manifest = or_none(self.manifest(digest_or_tag, MAX_REPLY_BYTES).await)?;
        let layers = serde_json::from_str::<oci::Document>(&manifest).unwrap_or_default().layers;
        let is_small = |layer: &&oci::Descriptor| is_digest(&layer.digest) && layer.size <= MAX_PROOF_BYTES as i64;
        let mut found = Vec::new();
        for layer in layers.iter().rev().filter(is_small).take(MAX_SIGNATURES) {
            if let Some(signature) = layer.annotations.as_ref().and_then(|all| all.get(SIGNATURE_ANNOTATION)) {
                found.push(Signature::simple(&or_none(self.blob(layer).await)?, signature));
            } else if layer.media_type.starts_with(BUNDLE) {
                found.extend(Signature::of_bundle(&or_none(self.blob(layer).await)?));
            }
        }
        Ok(found)
    }
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn or_none<T: Default>(fetched: Result<T, Failure>) -> Result<T, Failure> {
    match fetched {
        Err(Failure::NotFound | Failure::Refused(_)) => Ok(T::default()),
        fetched => fetched,
    }
}
