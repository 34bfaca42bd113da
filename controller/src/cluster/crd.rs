//! Registers the Plan CRD, unless it is already as usher needs it.

use serde_json::{Value, json};

use super::home::Bare;
use super::{Api, ApiError, Kind, Patch};
use crate::plan;

pub(super) async fn register(api: &Api) -> Result<(), ApiError> {
    let (crds, wanted) = (Kind::CRDS.everywhere(), json!(plan::crd()));
    let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
    let versions = &wanted["spec"]["versions"];
    let written = match api.get::<Value>(&crds, name).await? {
        Some(installed) if installed["spec"]["versions"] == *versions => return Ok(()),
        // Its labels and annotations may be Helm's, and stay.
        Some(_) => api.patch::<Bare>(&crds, name, &Patch::Merge(json!({"spec": {"versions": versions}}))).await,
        None => api.create(&crds, &wanted).await,
    };
    match written {
        Ok(_) => tracing::info!(name, "registered the CRD"),
        Err(error) if error.is_conflict() => {}
        Err(error) => return Err(error),
    }
    Ok(())
}
