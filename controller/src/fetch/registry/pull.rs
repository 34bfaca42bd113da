//! Pulls a module: its manifest, then a signature, and only then the module itself.

use futures::TryStreamExt;
use oci_client::RegistryOperation;
use oci_client::manifest::{
    IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest,
    Versioned,
};

use super::{Failure, Login, Repository, guarded};
use crate::policy::limits::{MAX_PROOF_BYTES, MAX_SIGNATURES, size};
use crate::policy::pulled::{Signature, digest_of, is_digest, module_layer};
use crate::policy::{PublicKey, Pulled, RegistryModule};

const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// What cosign calls its bundles in the index that stands in for the referrers API.
const UNTYPED: &str = "application/vnd.oci.empty.v1+json";

/// `known` has been verified before. If the reference still leads to it, nothing more is fetched.
pub async fn pull(wanted: &RegistryModule, login: Option<&Login>, known: Option<&Pulled>) -> Result<Pulled, Failure> {
    guarded(async {
        let repository = Repository::open(&wanted.reference, login, RegistryOperation::Pull).await?;
        let manifest = repository.manifest(&repository.named()).await?;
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

impl Repository<'_> {
    async fn manifest(&self, of: &oci_client::Reference) -> Result<String, Failure> {
        let types = [OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE];
        let (bytes, _) = self.client.pull_manifest_raw(of, &self.auth, &types).await.map_err(|it| self.failure(it))?;
        if bytes.len() > MAX_PROOF_BYTES {
            let most = size(MAX_PROOF_BYTES);
            return Err(Failure::Refused(format!("a manifest is larger than {most}; drop some annotations")));
        }
        // A proxy's error page says nothing about the module, and must not count as a tag that has moved.
        let text = String::from_utf8(bytes.into()).ok();
        text.filter(|text| serde_json::from_str::<Versioned>(text).is_ok()).ok_or_else(Failure::no_registry)
    }

    /// It reads no more than the layer's size, which the caller has bounded.
    async fn blob(&self, layer: &OciDescriptor) -> Result<Vec<u8>, Failure> {
        // By the digest alone. Given the layer, the library would also try the addresses that it lists.
        let stream = self.client.pull_blob_stream(&self.named(), layer.digest.as_str()).await;
        let (mut stream, mut bytes) = (stream.map_err(|error| self.failure(error))?, Vec::new());
        while let Some(chunk) = stream.try_next().await.map_err(|error| self.failure(error.into()))? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() as i64 > layer.size {
                return Err(Failure::tampered());
            }
        }
        Ok(bytes)
    }

    /// The first signature by this key: under cosign 2's tag, or else among the artifact's referrers.
    async fn signature(&self, key: &PublicKey, digest: &str) -> Result<Signature, Failure> {
        let mut found = self.signatures_in(&format!("{}.sig", digest.replace(':', "-"))).await?;
        let by_key = |found: &[Signature]| found.iter().find(|signature| key.has_signed(digest, signature)).cloned();
        if let Some(signature) = by_key(&found) {
            return Ok(signature);
        }
        let index = self.client.pull_referrers(&self.at(digest), None).await;
        let mut referrers = or_none(index.map(|index| index.manifests).map_err(|error| self.failure(error)))?;
        referrers.retain(|it| it.artifact_type.as_ref().is_none_or(|kind| kind.starts_with(BUNDLE) || kind == UNTYPED));
        for referrer in referrers.iter().rev().filter(|it| is_digest(&it.digest)).take(MAX_SIGNATURES) {
            found.extend(self.signatures_in(&referrer.digest).await?);
            if let Some(signature) = by_key(&found) {
                return Ok(signature);
            }
        }
        Err(Failure::Refused(if found.is_empty() {
            format!("it is not signed; sign {digest} with cosign")
        } else {
            format!("it is signed, but not by the key in verify.key; sign {digest} with that key")
        }))
    }

    /// One that is missing or damaged is passed over, since another may be good.
    async fn signatures_in(&self, tag_or_digest: &str) -> Result<Vec<Signature>, Failure> {
        let manifest = or_none(self.manifest(&self.at(tag_or_digest)).await)?;
        let layers = serde_json::from_str::<OciImageManifest>(&manifest).unwrap_or_default().layers;
        let is_small = |layer: &&OciDescriptor| is_digest(&layer.digest) && layer.size <= MAX_PROOF_BYTES as i64;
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

fn or_none<T: Default>(fetched: Result<T, Failure>) -> Result<T, Failure> {
    match fetched {
        Err(Failure::NotFound | Failure::Refused(_)) => Ok(T::default()),
        fetched => fetched,
    }
}
