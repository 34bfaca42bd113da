//! Registers the Plan CRD, unless it is already as usher needs it.

use std::time::Duration;

use serde_json::{Value, json};

use super::home::MetadataOnly;
use crate::cluster::{Api, ApiError, Kind, Patch};
use crate::plan;

const POLLS: usize = 50;
const BETWEEN_POLLS: Duration = Duration::from_millis(100);

pub(crate) async fn register(api: &Api) -> Result<(), ApiError> {
    let (crds, wanted) = (Kind::CRDS.everywhere(), json!(plan::crd()));
    let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
    let versions = &wanted["spec"]["versions"];
    let written = match api.get::<Value>(&crds, name).await? {
        Some(installed) if installed["spec"]["versions"] == *versions => return Ok(()),
        // Its labels and annotations may be Helm's, and stay.
        Some(_) => api.patch::<MetadataOnly>(&crds, name, &Patch::Merge(json!({"spec": {"versions": versions}}))).await,
        None => api.create(&crds, &wanted).await,
    };
    match written {
        Ok(_) => tracing::info!(name, "registered the CRD"),
        Err(error) if error.is_conflict() => {}
        Err(error) => return Err(error),
    }
    // For a moment a new CRD is not served, and a watch begun then would back off for far longer.
    let serves = |crd: Value| crd["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_established));
    for _ in 0..POLLS {
        if api.get(&crds, name).await?.is_some_and(serves) {
            break;
        }
        tokio::time::sleep(BETWEEN_POLLS).await;
    }
    Ok(())
}

pub(crate) async fn is_absent(api: &Api) -> bool {
    let name = json!(plan::crd())["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    matches!(api.get_metadata::<MetadataOnly>(&Kind::CRDS.everywhere(), &name).await, Ok(None))
}

fn is_established(condition: &Value) -> bool {
    condition["type"] == "Established" && condition["status"] == "True"
}
