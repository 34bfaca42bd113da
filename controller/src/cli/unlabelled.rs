//! Finds the ConfigMaps in the cluster that are meant as policies, and that the controller never sees.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;

use crate::cluster::{ApiError, Home, Kind};
use crate::input::{Document, Problem};
use crate::plan::names::{CONTROLLER_LABEL, HISTORY_LABEL, NOTIFY_LABEL, POLICY_LABEL};

pub async fn policies(home: &Home) -> Result<Vec<Problem>, ApiError> {
    let not_ours = format!("!{POLICY_LABEL},!{NOTIFY_LABEL},!{HISTORY_LABEL},!{CONTROLLER_LABEL}");
    let maps = home.api.list::<Value>(&home.own(Kind::CONFIG_MAPS).labelled(not_ours)).await?;
    Ok(maps.into_iter().filter_map(|map| Document::from_cluster::<ConfigMap>(map).unlabelled_policy()).collect())
}
