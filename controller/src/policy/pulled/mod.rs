//! A module from a registry, with all that is needed to verify it again and no registry.

pub mod oci;
mod reference;
mod signature;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use reference::{Reference, is_digest};
pub use signature::{PublicKey, Signature};

use super::limits::{MAX_MODULE_BYTES, MAX_PACKED_BYTES, size};
use super::{RegistryModule, hex, pack, unpack};

/// The media type of a module's layer.
pub const WASM_LAYER: &str = "application/wasm";
const RECORD_KEY: &str = "pulled.json";
const PACKED_KEY: &str = "pulled.wasm.gz";

/// Its JSON is a stored format. Nothing in it is trusted until [`Self::verify`] has passed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pulled {
    /// What was asked for.
    pub reference: String,
    /// The artifact's manifest, byte for byte.
    pub manifest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<Signature>,
    /// Why the policy must not load. If there is a module too, its tag has since moved to one that was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// Why it is not known whether its tag has moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// The module, in gzip.
    #[serde(skip)]
    packed: Vec<u8>,
}

impl Pulled {
    /// The keys that it has in a ConfigMap.
    pub const KEYS: [&str; 2] = [RECORD_KEY, PACKED_KEY];

    pub fn new(
        reference: &Reference,
        manifest: String,
        signature: Option<Signature>,
        module: &[u8],
    ) -> Result<Self, String> {
        let packed = pack_for_copy(module)?;
        Ok(Self { reference: reference.to_string(), manifest, signature, packed, ..Self::default() })
    }

    /// What stands in for a module that could not be had.
    pub fn failed(reference: &Reference, fault: impl ToString) -> Self {
        Self { reference: reference.to_string(), fault: Some(fault.to_string()), ..Self::default() }
    }

    /// The same module, now known to be what this reference leads to.
    pub fn for_reference(self, reference: &Reference) -> Self {
        Self { reference: reference.to_string(), fault: None, warning: None, ..self }
    }

    /// From a ConfigMap's `data` and `binaryData`.
    pub fn read(data: &BTreeMap<String, String>, binary_data: &BTreeMap<String, Vec<u8>>) -> Option<Self> {
        let packed = binary_data.get(PACKED_KEY).cloned().unwrap_or_default();
        Some(Self { packed, ..serde_json::from_str(data.get(RECORD_KEY)?).ok()? })
    }

    pub fn write(&self, data: &mut BTreeMap<String, String>, binary_data: &mut BTreeMap<String, Vec<u8>>) {
        data.insert(RECORD_KEY.into(), serde_json::json!(self).to_string());
        binary_data.insert(PACKED_KEY.into(), self.packed.clone());
    }

    /// That of its manifest, by which the registry knows it.
    pub fn digest(&self) -> String {
        digest_of(self.manifest.as_bytes())
    }

    /// The module, if it is the one that is wanted: by the digest of its manifest, its signature and its own digest.
    pub fn verify(&self, wanted: &RegistryModule) -> Result<Vec<u8>, String> {
        let digest = self.digest();
        match &wanted.reference.digest {
            Some(wanted) if *wanted != digest => return Err(format!("it fails its digest, and has {digest}")),
            None if self.reference != wanted.reference.to_string() => return Err("it is of another tag".into()),
            _ => {}
        }
        if wanted.key.as_ref().is_some_and(|key| !self.signature.iter().any(|it| key.has_signed(&digest, it))) {
            return Err("it has no signature by the key in verify.key".into());
        }
        let (layer, module) = (module_layer(&self.manifest)?, unpack(&self.packed)?);
        if digest_of(&module) != layer.digest {
            return Err(format!("its module fails its digest, {}", layer.digest));
        }
        Ok(module)
    }

    /// The module to load, or the policy's fault.
    pub(super) fn module(&self, wanted: &RegistryModule) -> Result<Vec<u8>, String> {
        match &self.fault {
            Some(fault) if self.reference == wanted.reference.to_string() => Err(fault.clone()),
            _ => self.verify(wanted).map_err(|why| format!("the copy of {} is refused: {why}", wanted.reference)),
        }
    }
}

/// With `sha256:`.
pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex(Sha256::new_with_prefix(bytes)))
}

/// A module in gzip, unless that is more than the cluster can keep.
pub fn pack_for_copy(module: &[u8]) -> Result<Vec<u8>, String> {
    let too_large = || format!("compressed, its module is over {}; drop some dependencies", size(MAX_PACKED_BYTES));
    Some(pack(module)).filter(|packed| packed.len() <= MAX_PACKED_BYTES).ok_or_else(too_large)
}

/// The one layer of an artifact's manifest that is a module.
pub fn module_layer(manifest: &str) -> Result<oci::Descriptor, String> {
    let mut layers = serde_json::from_str::<oci::Document>(manifest).unwrap_or_default().layers;
    layers.retain(|layer| layer.media_type == WASM_LAYER && is_digest(&layer.digest));
    match <[_; 1]>::try_from(layers) {
        Ok([layer]) if layer.size > MAX_MODULE_BYTES as i64 => {
            Err(format!("its module is larger than {}; build it with `usher policy build`", size(MAX_MODULE_BYTES)))
        }
        Ok([layer]) => Ok(layer),
        Err(_) => Err(format!("it does not have one layer of {WASM_LAYER}; publish it with `usher policy push`")),
    }
}
