//! The ConfigMaps `<name>-module-<policy>`, which keep each module from a registry for when that is down.
//!
//! Each is owned by its policy's ConfigMap, and so goes with it.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::policy_statuses::PolicyStatuses;
use crate::cluster::api::home::MetadataOnly;
use crate::cluster::{ApiError, Home, Kind};
use crate::policy::{Manifest, Pulled, Source};

/// The policy with the cluster's copy of its module, or with the reason why there is none. It asks no registry.
pub async fn with_module_copy(home: &Home, source: Source) -> Result<Source, ApiError> {
    // A capture's policies have theirs already.
    let wanted = Manifest::of(&source).0.module.filter(|_| home.api.capture().is_none());
    let Some(wanted) = wanted else { return Ok(source) };
    if let Some(copy) = read(home, &source.name).await?.filter(|copy| copy.verify(&wanted).is_ok()) {
        return Ok(source.with_pulled(&copy));
    }
    let statuses = PolicyStatuses::read(home).await?.unwrap_or_default();
    let status = statuses.get(&source.name).filter(|status| status.source_digest == source.digest());
    let missing = || format!("the cluster has no sound copy of {} yet: is usher running?", wanted.reference).into();
    let fault = status.and_then(|status| status.cause.clone()).unwrap_or_else(missing);
    Ok(source.with_pulled(&Pulled::failed(&wanted.reference, fault)))
}

/// It has yet to be verified.
pub(crate) async fn read(home: &Home, policy: &str) -> Result<Option<Pulled>, ApiError> {
    Ok(stored(home, policy).await?.as_ref().and_then(decode))
}

/// Writes the copy, unless it is there already.
pub(crate) async fn keep(home: &Home, policy: &str, copy: &Pulled) -> Result<(), ApiError> {
    let (maps, name) = (home.own(Kind::CONFIG_MAPS), home.module_copy_name(policy));
    let Some(owner) = home.api.get_metadata::<MetadataOnly>(&maps, policy).await? else { return Ok(()) };
    let owner = OwnerReference {
        api_version: "v1".into(),
        kind: "ConfigMap".into(),
        name: policy.into(),
        uid: owner.metadata.uid.to_string(),
        ..OwnerReference::default()
    };
    let stored = stored(home, policy).await?;
    let is_owned = |map: &ConfigMap| map.metadata.owner_references.iter().flatten().eq([&owner]);
    if stored.as_ref().is_some_and(|map| is_owned(map) && decode(map).as_ref() == Some(copy)) {
        return Ok(());
    }
    let (mut data, mut binary_data) = Default::default();
    copy.write(&mut data, &mut binary_data);
    let metadata = stored.as_ref().map(|map| map.metadata.clone()).unwrap_or_default();
    let map = ConfigMap {
        metadata: ObjectMeta { name: Some(name.clone()), owner_references: Some(vec![owner]), ..metadata },
        data: Some(data),
        binary_data: Some(binary_data.into_iter().map(|(key, bytes)| (key, ByteString(bytes))).collect()),
        immutable: None,
    };
    match stored {
        None => home.api.create::<MetadataOnly>(&maps, &map).await.map(drop),
        Some(stored) if stored.data.iter().flatten().all(|(key, _)| Pulled::KEYS.contains(&key.as_str())) => {
            home.api.replace::<MetadataOnly>(&maps, &name, &map).await.map(drop)
        }
        Some(_) => Err(ApiError::Unknown(format!("ConfigMap {name} is someone else's: give that one another name"))),
    }
}

async fn stored(home: &Home, policy: &str) -> Result<Option<ConfigMap>, ApiError> {
    home.api.get(&home.own(Kind::CONFIG_MAPS), &home.module_copy_name(policy)).await
}

fn decode(map: &ConfigMap) -> Option<Pulled> {
    let binary_data = map.binary_data.iter().flatten().map(|(key, bytes)| (key.clone(), bytes.0.clone()));
    Pulled::read(map.data.as_ref()?, &binary_data.collect())
}
