//! The oldest Kubernetes that usher runs on.

use serde_json::Value;
use tokio::time::sleep;

use super::client::JSON;
use crate::cluster::{Api, ApiError, backoff};
use crate::facts::clip;

/// As the chart's `kubeVersion`. An older server drops fields that keep a Job from starting before its drain.
const OLDEST_MINOR: u32 = 25;

#[derive(Debug, thiserror::Error)]
#[error(
    "this cluster runs Kubernetes {0}, and usher needs 1.{OLDEST_MINOR} or later: upgrade the cluster by other means first"
)]
pub struct TooOld(String);

/// Waits until the API server has answered. One that will not tell its version passes.
pub(crate) async fn check(api: &Api) -> Result<(), TooOld> {
    let (mut backoff, mut last_error) = (backoff(), None);
    let about: Value = loop {
        match api.get_path("/version".to_owned(), JSON, || "get /version".to_owned()).await {
            Err(error @ (ApiError::Unknown(_) | ApiError::Refused { code: 401, .. })) => {
                if last_error.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::warn!(%error, "cannot ask for the version of Kubernetes yet");
                }
                sleep(backoff.next_pause()).await;
            }
            answer => break answer.ok().flatten().unwrap_or_default(),
        }
    };
    let version = about["gitVersion"].as_str().unwrap_or_default();
    match version.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok()) {
        Some(..OLDEST_MINOR) => Err(TooOld(clip(version, 60))),
        _ => Ok(()),
    }
}
