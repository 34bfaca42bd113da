//! A policy as its ConfigMap has it, and the faults that show before its manifest is read.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sha2::{Digest, Sha256};

use super::limits::MAX_NAME_BYTES;
use super::{Pulled, STANDARD, hex, nearest};
use crate::facts::Text;
use crate::plan::names::POLICY_LABEL;

pub const MANIFEST_KEY: &str = "policy.yaml";
pub const MODULE_KEY: &str = "policy.wasm";
pub const PACKED_MODULE_KEY: &str = "policy.wasm.gz";
const KEYS: [&str; 3] = [MANIFEST_KEY, MODULE_KEY, PACKED_MODULE_KEY];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub name: Text,
    /// The value of the policy label.
    pub label: String,
    pub data: BTreeMap<String, String>,
    pub binary_data: BTreeMap<String, Vec<u8>>,
}

impl Source {
    /// None if it has no policy label, or one that says `false`.
    pub fn from_config_map(config_map: &ConfigMap) -> Option<Self> {
        let label = config_map.metadata.labels.as_ref()?.get(POLICY_LABEL).filter(|value| *value != "false")?;
        let binary_data = config_map.binary_data.iter().flatten();
        Some(Self {
            name: config_map.metadata.name.as_deref().unwrap_or_default().into(),
            label: label.clone(),
            data: config_map.data.clone().unwrap_or_default(),
            binary_data: binary_data.map(|(key, bytes)| (key.clone(), bytes.0.clone())).collect(),
        })
    }

    /// A policy that is all manifest.
    pub fn stock(name: impl Into<Text>, manifest_yaml: impl Into<String>) -> Self {
        let data = [(MANIFEST_KEY.to_owned(), manifest_yaml.into())].into();
        Self { name: name.into(), label: "true".into(), data, binary_data: BTreeMap::new() }
    }

    /// A policy with a module of its own, plain or in gzip.
    pub fn with_module(name: impl Into<Text>, manifest_yaml: impl Into<String>, module: Vec<u8>) -> Self {
        let key = if super::compile::is_gzip(&module) { PACKED_MODULE_KEY } else { MODULE_KEY };
        Self { binary_data: [(key.to_owned(), module)].into(), ..Self::stock(name, manifest_yaml) }
    }

    pub fn to_config_map(&self, namespace: Option<&str>) -> ConfigMap {
        let binary_data = self.binary_data.iter().map(|(key, bytes)| (key.clone(), ByteString(bytes.clone())));
        ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.name.to_string()),
                namespace: namespace.map(str::to_owned),
                labels: Some([(POLICY_LABEL.to_owned(), self.label.clone())].into()),
                ..ObjectMeta::default()
            },
            data: (!self.data.is_empty()).then(|| self.data.clone()),
            binary_data: (!self.binary_data.is_empty()).then(|| binary_data.collect()),
            immutable: None,
        }
    }

    /// The module that its manifest names in a registry. No ConfigMap in a cluster has it, but one in a file may.
    pub fn pulled(&self) -> Option<Pulled> {
        Pulled::read(&self.data, &self.binary_data)
    }

    pub fn with_pulled(mut self, pulled: &Pulled) -> Self {
        pulled.write(&mut self.data, &mut self.binary_data);
        self
    }

    /// The size of its module, whether its own or a pulled one.
    pub fn module_bytes(&self) -> usize {
        let pulled = Pulled::KEYS.iter().filter_map(|key| self.binary_data.get(*key)).map(Vec::len).sum();
        self.module().ok().flatten().map_or(pulled, <[u8]>::len)
    }

    /// Changes with the label and the data, and with nothing else: not with what was pulled.
    pub fn digest(&self) -> Text {
        let mut digest = Sha256::new();
        let text = self.data.iter().map(|(key, text)| (key.as_str(), text.as_bytes()));
        let binary = self.binary_data.iter().map(|(key, bytes)| (key.as_str(), bytes.as_slice()));
        let written = text.chain(binary).filter(|(key, _)| !Pulled::KEYS.contains(key));
        for (key, value) in [("", self.label.as_bytes())].into_iter().chain(written) {
            for part in [key.as_bytes(), value] {
                digest.update((part.len() as u64).to_be_bytes());
                digest.update(part);
            }
        }
        hex(digest).into()
    }

    /// Empty if there is none. kubectl puts a file that is not UTF-8, such as PowerShell writes, under `binaryData`.
    pub fn manifest(&self) -> Result<Cow<'_, str>, String> {
        match self.binary_data.get(MANIFEST_KEY) {
            Some(bytes) => decode(bytes).map_err(|fault| format!("{MANIFEST_KEY}: {fault}")),
            None => Ok(self.data.get(MANIFEST_KEY).map_or("", String::as_str).into()),
        }
    }

    /// Plain or in gzip.
    pub fn module(&self) -> Result<Option<&[u8]>, String> {
        let mut found = Vec::new();
        for key in [MODULE_KEY, PACKED_MODULE_KEY] {
            found.extend(self.binary_data.get(key).map(Vec::as_slice));
            match self.data.get(key) {
                // kubectl puts a module that happens to be UTF-8 under `data`.
                Some(text) if text.starts_with("\0asm") => found.push(text.as_bytes()),
                Some(_) => return Err(format!("{key} is under data; move it to binaryData")),
                None => {}
            }
        }
        match found[..] {
            [] | [_] => Ok(found.pop()),
            _ => Err(format!("it has both {MODULE_KEY} and {PACKED_MODULE_KEY}; keep one")),
        }
    }

    /// Validates the ConfigMap's name, label and keys.
    pub(super) fn check(&self) -> Result<(), String> {
        if &*self.name == STANDARD {
            return Err(format!("{STANDARD} is the name of the built-in policy; give the ConfigMap another"));
        }
        if self.name.len() > MAX_NAME_BYTES {
            return Err(format!(
                "its name is longer than {MAX_NAME_BYTES} characters; give the ConfigMap a shorter one"
            ));
        }
        if self.label != "true" {
            let value = &self.label;
            return Err(format!("its label {POLICY_LABEL} is {value:?}; write \"true\", or \"false\" to turn it off"));
        }
        let is_ours = |key: &str| KEYS.contains(&key) || Pulled::KEYS.contains(&key);
        let mut others = self.data.keys().chain(self.binary_data.keys()).filter(|key| !is_ours(key));
        match others.find_map(|key| Some((key, meant_key(key)?))) {
            Some((key, meant)) => {
                Err(format!("usher does not read the ConfigMap's key {key:?}; did you mean {meant}?"))
            }
            None => Ok(()),
        }
    }
}

/// A manifest's bytes as text: UTF-8, or UTF-16 with a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed { Err("it is not text; save it as UTF-8") } else { Ok(text) }
}

/// The key of ours that this one is probably a misspelling of. Unrelated keys, such as `README`, are allowed.
fn meant_key(key: &str) -> Option<&'static str> {
    let key = key.to_ascii_lowercase();
    match key.rsplit('.').next() {
        Some("yaml" | "yml" | "json" | "policy") => Some(MANIFEST_KEY),
        Some("wasm") => Some(MODULE_KEY),
        Some("gz" | "gzip") => Some(PACKED_MODULE_KEY),
        Some("md" | "txt" | "rs") => None,
        _ => nearest(&key, KEYS),
    }
}
