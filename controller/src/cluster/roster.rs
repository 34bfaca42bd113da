//! The ConfigMap `<name>-policies`, in which the controller says how each policy stands. Its JSON is a stored format.
//!
//! The policies' own ConfigMaps are never written to, since GitOps tools own them.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::backoff::Backoff;
use super::home::Bare;
use super::{ApiError, Home, Kind};
use crate::facts::Text;
use crate::policy::{Listed, Mode};
use crate::rollout::{Hook, PolicyState};

const KEY: &str = "policies.json";
/// It is read this often, and so comes back if it is deleted.
const CHECK_EVERY: Duration = Duration::from_secs(300);
/// A policy that fails and recovers by turns must not cause a stream of writes.
const BETWEEN_WRITES: Duration = Duration::from_millis(300);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roster {
    /// In the order of asking, with `standard` last.
    pub policies: Vec<RosterEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RosterEntry {
    pub name: Text,
    pub state: RosterState,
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
pub enum RosterState {
    Loaded,
    Broken,
    #[default]
    #[serde(other)]
    Loading,
}

impl Roster {
    pub(super) fn new(listed: Vec<Listed>) -> Self {
        let entry = |Listed { name, state, source_digest, module_digest, stock, mode, priority, hooks, .. }| {
            let (state, cause) = match state {
                PolicyState::Ready => (RosterState::Loaded, None),
                PolicyState::Loading => (RosterState::Loading, None),
                PolicyState::Broken(fault) => (RosterState::Broken, Some(fault.cause)),
            };
            RosterEntry { name, state, cause, source_digest, module_digest, stock, mode, priority, hooks }
        };
        Self { policies: listed.into_iter().map(entry).collect() }
    }

    /// None if no controller has published one.
    pub async fn read(home: &Home) -> Result<Option<Self>, ApiError> {
        Ok(stored(home).await?.as_ref().and_then(decode))
    }

    pub fn get(&self, name: &str) -> Option<&RosterEntry> {
        self.policies.iter().find(|entry| &*entry.name == name)
    }
}

/// Keeps the ConfigMap equal to the latest roster.
pub(super) async fn publish(home: Home, mut rosters: watch::Receiver<Option<Roster>>) {
    let (mut backoff, mut last_error) = (Backoff::default(), None);
    loop {
        let roster = rosters.borrow_and_update().clone();
        let error = if let Some(roster) = &roster { write(&home, roster).await.err() } else { None };
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!(%error, "cannot publish the state of the policies");
        }
        last_error = error;
        if last_error.is_some() {
            sleep(backoff.next()).await;
            continue;
        }
        backoff = Backoff::default();
        sleep(BETWEEN_WRITES).await;
        if let Ok(Err(_)) = timeout(CHECK_EVERY, rosters.changed()).await {
            return;
        }
    }
}

async fn write(home: &Home, roster: &Roster) -> Result<(), ApiError> {
    let stored = stored(home).await?;
    if stored.as_ref().and_then(decode).as_ref() == Some(roster) {
        return Ok(());
    }
    let (maps, name) = (home.own(Kind::CONFIG_MAPS), home.roster_name());
    let version = stored.as_ref().and_then(|map| map.metadata.resource_version.as_deref());
    let map = home.config_map(&name, version.unwrap_or_default(), KEY, serde_json::json!(roster).to_string());
    match &stored {
        None => home.api.create::<Bare>(&maps, &map).await.map(drop),
        Some(stored) if stored.data.as_ref().is_some_and(|data| data.contains_key(KEY)) => {
            home.api.replace::<Bare>(&maps, &name, &map).await.map(drop)
        }
        Some(_) => Err(ApiError::Unknown(format!("ConfigMap {name} is someone else's: give that one another name"))),
    }
}

async fn stored(home: &Home) -> Result<Option<ConfigMap>, ApiError> {
    home.api.get(&home.own(Kind::CONFIG_MAPS), &home.roster_name()).await
}

fn decode(map: &ConfigMap) -> Option<Roster> {
    serde_json::from_str(map.data.as_ref()?.get(KEY)?).ok()
}
