//! The hash that marks a node as done. One byte's difference from SUC's would upgrade a fleet again.

use std::collections::BTreeMap;

use base64::Engine;
use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;
use sha2::{Digest, Sha224};

use super::go_view::{GoView, VERSION_STAND_IN};
use super::{Plan, names};

/// A version as it appears in the status, in labels and in image tags.
pub fn munge_version(version: &str) -> String {
    version.replace('+', "-")
}

/// The Plan's own part of the hash: its service account, and the fields that its digest annotation names.
pub fn hash_input(plan: &Plan) -> String {
    let mut input = plan.spec.service_account_name.clone();
    let annotations = plan.metadata.annotations.as_ref();
    if let Some(paths) = annotations.and_then(|annotations| annotations.get(names::DIGEST)) {
        let view = GoView::of(plan);
        input.extend(paths.split(',').map(|path| view.text_at(path)));
    }
    input
}

/// The hash of a munged version, a [`hash_input`] and the [`secret_hash`] of each hashed Secret.
pub fn hash<'a>(version: &str, hash_input: &str, secret_hashes: impl IntoIterator<Item = &'a str>) -> String {
    let mut digest = Sha224::new_with_prefix(version).chain_update(hash_input.replace(VERSION_STAND_IN, version));
    secret_hashes.into_iter().for_each(|secret| digest.update(secret));
    format!("{:x}", digest.finalize())
}

/// The suffix that `kubectl create secret --append-hash` would give the Secret's name.
pub fn secret_hash(secret: &Secret) -> String {
    #[derive(Serialize)]
    struct Hashed<'a> {
        data: Option<BTreeMap<&'a str, String>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        immutable: Option<bool>,
        kind: &'a str,
        name: &'a str,
        r#type: &'a str,
    }

    // A Secret from a file has not been through the API server, which merges `stringData` and sets a type.
    let binary = secret.data.iter().flatten().map(|(key, value)| (key, value.0.as_slice()));
    let text = secret.string_data.iter().flatten().map(|(key, value)| (key, value.as_bytes()));
    let mut data = BTreeMap::new();
    for (key, value) in binary.chain(text) {
        data.insert(key.as_str(), base64::engine::general_purpose::STANDARD.encode(value));
    }
    let hashed = Hashed {
        data: (!data.is_empty()).then_some(data),
        immutable: secret.immutable,
        kind: "Secret",
        name: secret.metadata.name.as_deref().unwrap_or_default(),
        r#type: secret.type_.as_deref().filter(|type_| !type_.is_empty()).unwrap_or("Opaque"),
    };
    let mut json = serde_json::to_string(&hashed).expect("strings and flags serialise");
    for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        json = json.replace(special, &format!("\\u{:04x}", u32::from(special)));
    }
    names::short_digest(json.as_bytes(), 10)
        .chars()
        .map(|digit| match digit {
            '0' => 'g',
            '1' => 'h',
            '3' => 'k',
            'a' => 'm',
            'e' => 't',
            other => other,
        })
        .collect()
}
