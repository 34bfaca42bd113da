//! Where a controller lives: its cluster, namespace and name, and so its objects.

use std::collections::BTreeSet;

use anyhow::bail;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{Api, ApiError, Collection, Kind};
use crate::facts::Timestamp;
use crate::facts::wire::Meta;
use crate::history::{PAGES, Page};
use crate::plan::names;

/// Where the manifests of system-upgrade-controller and of Rancher put the controller.
const USUAL_NAMESPACES: [&str; 2] = ["system-upgrade", "cattle-system"];
const USUAL_NAME: &str = "system-upgrade-controller";

#[derive(Clone)]
pub struct Home {
    pub api: Api,
    pub namespace: String,
    pub name: String,
}

/// Any object, of which only the metadata matters.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct MetadataOnly {
    pub metadata: Meta,
}

impl Home {
    /// Finds usher by the ConfigMaps that it keeps. Where it has never run, the Plans show the namespace.
    pub async fn find(api: Api, namespace: Option<&str>) -> anyhow::Result<Self> {
        let current = api.client().default_namespace().to_owned();
        let places: Vec<Option<&str>> = match namespace {
            Some(_) => vec![namespace],
            None => [&*current].into_iter().chain(USUAL_NAMESPACES).map(Some).chain([None]).collect(),
        };
        let in_place = |kind: Kind, place: Option<&str>| match place {
            Some(namespace) => kind.within(namespace),
            None => kind.everywhere(),
        };
        for place in &places {
            let own = in_place(Kind::CONFIG_MAPS, *place).labelled(names::CONTROLLER_LABEL);
            if let Some(found) = in_one_namespace(&api, &own).await? {
                let name = found.labels[names::CONTROLLER_LABEL].to_string();
                return Ok(Self { api, namespace: found.namespace.to_string(), name });
            }
        }
        let mut namespace = namespace.map(str::to_owned);
        for place in &places {
            if namespace.is_none() {
                let found = in_one_namespace(&api, &in_place(Kind::PLANS, *place)).await?;
                namespace = found.map(|plan| plan.namespace.to_string());
            }
        }
        let usual = if current == "default" { USUAL_NAMESPACES[0] } else { &current };
        Ok(Self { namespace: namespace.unwrap_or_else(|| usual.to_owned()), name: USUAL_NAME.to_owned(), api })
    }

    /// For a capture, when it was taken.
    pub fn now(&self) -> Timestamp {
        self.api.capture().map_or_else(Timestamp::now, |capture| capture.taken_at)
    }

    /// The objects of a kind in the controller's namespace.
    pub fn own(&self, kind: Kind) -> Collection {
        kind.within(&self.namespace)
    }

    pub fn ledger_name(&self) -> String {
        format!("{}-ledger", self.name)
    }

    pub fn policy_statuses_name(&self) -> String {
        format!("{}-policies", self.name)
    }

    pub fn notifier_states_name(&self) -> String {
        format!("{}-notifiers", self.name)
    }

    pub fn module_copy_name(&self, policy: &str) -> String {
        format!("{}-module-{policy}", self.name)
    }

    /// The ConfigMaps whose names no policy may have.
    pub fn reserved_names(&self) -> Vec<String> {
        let pages = (0..PAGES).map(|number| Page::name(&self.name, number));
        let others = [self.ledger_name(), self.policy_statuses_name(), self.notifier_states_name()];
        pages.chain(others).chain([names::PAUSE_CONFIG_MAP.to_owned()]).collect()
    }

    /// The Lease of a controller that does not hold the one of its own name.
    pub fn heartbeat_name(&self) -> String {
        format!("{}-heartbeat", self.name)
    }

    /// One of the controller's own ConfigMaps. The resource version is empty for a new one.
    pub(crate) fn config_map(&self, name: &str, resource_version: &str, key: &str, value: String) -> Value {
        let labels = json!({names::CONTROLLER_LABEL: self.name});
        json!({"metadata": {"name": name, "resourceVersion": resource_version, "labels": labels}, "data": {key: value}})
    }
}

/// The newest object of a collection. What the user may not list, or the cluster does not have, counts as empty.
async fn in_one_namespace(api: &Api, collection: &Collection) -> anyhow::Result<Option<Meta>> {
    let found: Vec<MetadataOnly> = match api.list(collection).await {
        Err(ApiError::MissingRight(_) | ApiError::Refused { code: 404, .. }) => Vec::new(),
        found => found?,
    };
    let namespaces: BTreeSet<&str> = found.iter().map(|object| &*object.metadata.namespace).collect();
    if namespaces.len() > 1 {
        bail!("several namespaces could be meant ({}): choose one with -n", Vec::from_iter(namespaces).join(", "));
    }
    Ok(found.into_iter().map(|object| object.metadata).max_by_key(|meta| meta.creation_timestamp))
}
