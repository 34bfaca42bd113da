//! Asks custom owners that stay short of pods whether they have been scaled down or deleted.
//!
//! Their `scale` subresource says so, and can be granted without the right to read the objects themselves.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use serde_json::Value;
use tokio::time::sleep;

use super::tally::Tally;
use crate::cluster::api::client::JSON;
use crate::cluster::watch::cache::Shared;
use crate::cluster::{Api, ApiError, Kind};
use crate::facts::{Text, WorkloadRef};

/// Most pods are replaced sooner, and their owners then cost no request.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(15);
const MOST_IN_A_ROUND: usize = 8;

/// Runs until it is dropped.
pub(super) async fn poll(api: Api, shared: Shared, tally: Rc<RefCell<Tally>>) {
    let (mut was_short, mut queue) = (BTreeSet::new(), Vec::new());
    loop {
        sleep(BETWEEN_ROUNDS).await;
        let short = tally.borrow().short(&shared.read().facts);
        queue.retain(|owner| short.contains(owner));
        if queue.is_empty() {
            queue.extend(short.intersection(&was_short).cloned());
        }
        was_short = short;
        let mut served = BTreeMap::new();
        for owner in queue.split_off(queue.len().saturating_sub(MOST_IN_A_ROUND)) {
            let scale = read(&api, &owner, &mut served).await.unwrap_or_else(|error| {
                tracing::debug!(%owner, %error, "cannot read a workload's scale");
                Scale::Unknown
            });
            shared.update(|cache| tally.borrow_mut().see_scale(&owner, scale, cache.facts_mut()));
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) enum Scale {
    #[default]
    Unknown,
    Replicas(u32),
    Deleted,
}

async fn read(api: &Api, owner: &WorkloadRef, served: &mut BTreeMap<Text, APIResourceList>) -> Result<Scale, ApiError> {
    let version = &owner.api_version;
    if !served.contains_key(version) {
        let listed = api.get_path(Kind::root(version), JSON, || format!("discover {version}")).await?;
        served.insert(version.clone(), listed.unwrap_or_default());
    }
    let all = &served[version].resources;
    let kind = all.iter().find(|it| *it.kind == *owner.kind && !it.name.contains('/'));
    // A kind without the subresource would answer as a deleted object does.
    let Some(kind) = kind.filter(|kind| all.iter().any(|it| it.name == format!("{}/scale", kind.name))) else {
        return Ok(Scale::Unknown);
    };
    let found = Kind { api_version: version.to_string().into(), plural: kind.name.clone().into() };
    let collection = if kind.namespaced { found.within(&owner.namespace) } else { found.everywhere() };
    Ok(match api.get::<Value>(&collection, &format!("{}/scale", owner.name)).await? {
        Some(scale) => Scale::Replicas(scale["spec"]["replicas"].as_u64().unwrap_or(0).try_into().unwrap_or(u32::MAX)),
        None => Scale::Deleted,
    })
}
