//! The ConfigMap `<name>-notifiers`: how far each notifier has got in the history. Its JSON is a stored format.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::cluster::api::home::MetadataOnly;
use crate::cluster::{ApiError, Home, Kind};
use crate::facts::{Text, Timestamp};
use crate::notify::Pace;

const KEY: &str = "notifiers.json";
/// A notifier that is created again within this time goes on where it was.
const KEPT_AFTER_REMOVAL: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NotifierState {
    /// All entries before this position are dealt with.
    pub(super) position: u64,
    /// It tells of nothing older.
    pub(super) since: Timestamp,
    pub(super) pace: Pace,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_sent: Option<Timestamp>,
    /// Why it cannot send now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) removed: Option<Timestamp>,
}

type All = BTreeMap<Text, NotifierState>;

pub(super) struct States {
    home: Home,
    /// The notifiers take turns, since they share the ConfigMap.
    turn: Mutex<()>,
}

pub async fn read_notifier_states(home: &Home) -> Result<BTreeMap<Text, NotifierState>, ApiError> {
    Ok(stored(home).await?.1)
}

impl States {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), turn: Mutex::default() }
    }

    pub async fn save(&self, name: &Text, state: &NotifierState) {
        self.change(|all| _ = all.insert(name.clone(), state.clone())).await;
    }

    pub async fn keep_only(&self, names: &[Text]) {
        let now = Timestamp::now();
        self.change(|all| {
            all.iter_mut()
                .filter(|(name, _)| !names.contains(name))
                .for_each(|(_, state)| _ = state.removed.get_or_insert(now))
        })
        .await;
    }

    /// If it cannot be stored, a later controller sends some messages again.
    async fn change(&self, change: impl Fn(&mut All)) {
        let _turn = self.turn.lock().await;
        let (home, name) = (&self.home, self.home.notifier_states_name());
        let write = async {
            let (version, before) = stored(home).await?;
            let mut all = before.clone();
            change(&mut all);
            let (maps, map) = (
                home.own(Kind::CONFIG_MAPS),
                home.config_map(&name, &version, KEY, serde_json::json!(all).to_string()),
            );
            match &*version {
                _ if all == before => Ok(()),
                "" => home.api.create::<MetadataOnly>(&maps, &map).await.map(drop),
                _ => home.api.replace::<MetadataOnly>(&maps, &name, &map).await.map(drop),
            }
        };
        if let Err(error) = write.await {
            tracing::warn!(%error, "cannot store how far the notifiers have got");
        }
    }
}

/// With the resource version, which is empty if there is no such ConfigMap.
async fn stored(home: &Home) -> Result<(String, All), ApiError> {
    let name = home.notifier_states_name();
    let Some(map) = home.api.get::<ConfigMap>(&home.own(Kind::CONFIG_MAPS), &name).await? else {
        return Ok(Default::default());
    };
    let Some(json) = map.data.as_ref().and_then(|data| data.get(KEY)) else {
        return Err(ApiError::Unknown(format!("ConfigMap {name} is someone else's: give that one another name")));
    };
    let (mut all, now): (All, _) = (serde_json::from_str(json).unwrap_or_default(), Timestamp::now());
    all.retain(|_, state| state.removed.is_none_or(|at| now.duration_since(at) < KEPT_AFTER_REMOVAL));
    Ok((map.metadata.resource_version.unwrap_or_default(), all))
}
