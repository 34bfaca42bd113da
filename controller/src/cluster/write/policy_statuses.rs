//! The ConfigMap `<name>-policies`, in which the controller publishes the status of each policy, and its Job settings.
//! Its JSON is a stored format.
//!
//! The policies' own ConfigMaps are never written to, since GitOps tools own them.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cluster::api::home::MetadataOnly;
use crate::cluster::backoff;
use crate::cluster::{ApiError, Home, Kind};
use crate::facts::Text;
use crate::job::{PublishedSettings, Settings};
use crate::policy::{Listed, Mode};
use crate::rollout::{Hook, PolicyState};

const KEY: &str = "policies.json";
/// It is read this often, and so comes back if it is deleted.
const CHECK_EVERY: Duration = Duration::from_secs(300);
/// A policy that fails and recovers by turns must not cause a stream of writes.
const BETWEEN_WRITES: Duration = Duration::from_millis(300);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PolicyStatuses {
    /// In the order of asking, with `standard` last.
    pub policies: Vec<PolicyStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<PublishedSettings>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyStatus {
    pub name: Text,
    pub state: LoadState,
    /// Why it is broken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Text>,
    /// [`crate::policy::Source::digest`] of the version that this is about. A newer one may still be loading.
    pub source_digest: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module_digest: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stock: Option<String>,
    pub mode: Mode,
    pub priority: i32,
    pub hooks: Vec<Hook>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LoadState {
    Loaded,
    Broken,
    #[default]
    #[serde(other)]
    Loading,
}

impl PolicyStatuses {
    pub(crate) fn new(listed: Vec<Listed>, settings: &Settings) -> Self {
        let entry = |Listed { name, state, source_digest, module_digest, stock, mode, priority, hooks, .. }| {
            let (state, cause) = match state {
                PolicyState::Ready => (LoadState::Loaded, None),
                PolicyState::Loading => (LoadState::Loading, None),
                PolicyState::Broken(fault) => (LoadState::Broken, Some(fault.cause)),
            };
            PolicyStatus { name, state, cause, source_digest, module_digest, stock, mode, priority, hooks }
        };
        Self { policies: listed.into_iter().map(entry).collect(), settings: Some(settings.published()) }
    }

    /// None if no controller has published one.
    pub async fn read(home: &Home) -> Result<Option<Self>, ApiError> {
        Ok(stored(home).await?.as_ref().and_then(decode))
    }

    pub fn get(&self, name: &str) -> Option<&PolicyStatus> {
        self.policies.iter().find(|entry| &*entry.name == name)
    }
}

/// Keeps the ConfigMap equal to the latest statuses.
pub(crate) async fn publish(home: Home, mut updates: watch::Receiver<Option<PolicyStatuses>>) {
    let (mut backoff, mut last_error) = (backoff(), None);
    loop {
        let statuses = updates.borrow_and_update().clone();
        let error = if let Some(statuses) = &statuses { write(&home, statuses).await.err() } else { None };
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!(%error, "cannot publish the state of the policies");
        }
        last_error = error;
        if last_error.is_some() {
            sleep(backoff.next_pause()).await;
            continue;
        }
        backoff.reset();
        sleep(BETWEEN_WRITES).await;
        if let Ok(Err(_)) = timeout(CHECK_EVERY, updates.changed()).await {
            return;
        }
    }
}

async fn write(home: &Home, statuses: &PolicyStatuses) -> Result<(), ApiError> {
    let stored = stored(home).await?;
    if stored.as_ref().and_then(decode).as_ref() == Some(statuses) {
        return Ok(());
    }
    let (maps, name) = (home.own(Kind::CONFIG_MAPS), home.policy_statuses_name());
    let version = stored.as_ref().and_then(|map| map.metadata.resource_version.as_deref());
    let map = home.config_map(&name, version.unwrap_or_default(), KEY, serde_json::json!(statuses).to_string());
    match &stored {
        None => home.api.create::<MetadataOnly>(&maps, &map).await.map(drop),
        Some(stored) if stored.data.as_ref().is_some_and(|data| data.contains_key(KEY)) => {
            home.api.replace::<MetadataOnly>(&maps, &name, &map).await.map(drop)
        }
        Some(_) => Err(ApiError::Unknown(format!("ConfigMap {name} is someone else's: give that one another name"))),
    }
}

async fn stored(home: &Home) -> Result<Option<ConfigMap>, ApiError> {
    home.api.get(&home.own(Kind::CONFIG_MAPS), &home.policy_statuses_name()).await
}

fn decode(map: &ConfigMap) -> Option<PolicyStatuses> {
    serde_json::from_str(map.data.as_ref()?.get(KEY)?).ok()
}
