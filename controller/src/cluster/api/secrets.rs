//! The Secrets that policies and notifiers may name.

use k8s_openapi::api::core::v1::Secret;

use crate::cluster::{Home, Kind};
use crate::plan::names::OFFERED_LABEL;
use crate::policy::SecretKey;

pub(crate) async fn read_offered(home: &Home, SecretKey { name, key }: &SecretKey) -> Result<Vec<u8>, String> {
    let secret = home.api.get::<Secret>(&home.own(Kind::SECRETS), name).await.map_err(|error| error.to_string())?;
    let missing = || format!("Secret {name} does not exist: create it in namespace {}", home.namespace);
    offered_value(&secret.ok_or_else(missing)?, key)
}

/// Whoever names a Secret can have it sent somewhere, so its owner has to agree.
pub fn offered_value(secret: &Secret, key: &str) -> Result<Vec<u8>, String> {
    let name = secret.metadata.name.as_deref().unwrap_or_default();
    if secret.metadata.labels.as_ref().and_then(|labels| labels.get(OFFERED_LABEL)).is_none_or(|it| it != "true") {
        return Err(format!("Secret {name} is not offered to policies: give it the label {OFFERED_LABEL}=true"));
    }
    let written = || Some(secret.string_data.as_ref()?.get(key)?.clone().into_bytes());
    let stored = || Some(secret.data.as_ref()?.get(key)?.0.clone());
    written().or_else(stored).ok_or_else(|| format!("Secret {name} has no key {key}"))
}
