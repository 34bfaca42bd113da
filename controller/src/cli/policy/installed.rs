//! The policies of a cluster: their ConfigMaps, and what the controller says of them.

use std::cmp::Reverse;

use anyhow::anyhow;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;

use crate::cli::live_plan::LivePlan;
use crate::cluster::{ApiError, Home, Kind, LoadState, PolicyStatus, PolicyStatuses, with_module_copy};
use crate::facts::{PlanFacts, Text, clip};
use crate::plan::names::{POLICY_LABEL, is_dns_subdomain};
use crate::policy::{Manifest, Mode, STANDARD, Source, shown_name};
use crate::report::text;
use crate::rollout::{Hook, Reason};

#[derive(Serialize)]
pub struct Installed {
    pub name: Text,
    pub state: State,
    pub cause: Option<String>,
    pub stock: Option<String>,
    /// Where in a registry its module is.
    pub module: Option<String>,
    /// Why the controller cannot tell whether its module's tag has moved.
    pub warning: Option<String>,
    pub mode: Mode,
    pub priority: i32,
    /// The digest of its module.
    pub digest: Option<String>,
    pub hooks: Vec<Hook>,
    /// The Plans that it selects now.
    pub plans: Vec<Text>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Loaded,
    /// The controller has not yet loaded its latest edit.
    Pending,
    Broken,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Loaded => "loaded",
            Self::Pending => "pending",
            Self::Broken => "broken",
        }
    }
}

impl Installed {
    pub fn new(source: &Source, statuses: &PolicyStatuses, plans: &[PlanFacts]) -> Self {
        let name = shown_name(&source.name);
        let entry = statuses.get(&name).filter(|entry| entry.source_digest == source.digest());
        Self::of(name, Manifest::of(source).0, entry, plans)
    }

    fn of(name: Text, manifest: Manifest, entry: Option<&PolicyStatus>, plans: &[PlanFacts]) -> Self {
        let PolicyStatus { state, cause, module_digest, hooks, .. } = entry.cloned().unwrap_or_default();
        let selected = plans.iter().filter(|plan| manifest.selection.selects(&plan.name, Some(&plan.labels)));
        Self {
            name,
            state: match state {
                LoadState::Loaded => State::Loaded,
                LoadState::Loading => State::Pending,
                LoadState::Broken => State::Broken,
            },
            cause: cause.map(|cause| clip(&cause, Reason::MAX_BYTES)),
            digest: module_digest.map(|digest| clip(&digest, 64)),
            plans: selected.map(|plan| plan.name.clone()).collect(),
            stock: manifest.stock,
            module: manifest.module.map(|module| module.reference.to_string()),
            warning: None,
            mode: manifest.mode,
            priority: manifest.priority,
            hooks,
        }
    }
}

/// Every installed policy, in the order in which the controller asks them.
pub async fn all(home: &Home) -> anyhow::Result<Vec<Installed>> {
    let (statuses, plans) = (statuses(home).await?, plans(home).await?);
    let mut all = Vec::new();
    for source in sources(home).await? {
        let source = with_module_copy(home, source).await?;
        let warning = source.pulled().and_then(|copy| copy.warning).map(|warning| clip(&warning, Reason::MAX_BYTES));
        all.push(Installed { warning, ..Installed::new(&source, &statuses, &plans) });
    }
    all.sort_by_key(|policy| (Reverse(policy.priority), policy.name.clone()));
    let built_in = Manifest { stock: Some(STANDARD.into()), ..Manifest::default() };
    all.push(Installed::of(STANDARD.into(), built_in, statuses.get(STANDARD), &plans));
    Ok(all)
}

pub async fn statuses(home: &Home) -> Result<PolicyStatuses, ApiError> {
    Ok(PolicyStatuses::read(home).await?.unwrap_or_default())
}

/// The cluster's Plans. Empty if the CRD is not registered yet.
pub async fn plans(home: &Home) -> Result<Vec<PlanFacts>, ApiError> {
    match home.api.list(&home.own(Kind::PLANS)).await {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        plans => Ok(plans?.into_iter().map(|plan| LivePlan::read(plan).facts).collect()),
    }
}

/// The ConfigMap of this name, if it exists and has the policy label.
pub async fn config_map(home: &Home, name: &str) -> Result<Option<ConfigMap>, ApiError> {
    if !is_dns_subdomain(name) {
        return Ok(None);
    }
    let found: Option<ConfigMap> = home.api.get(&home.own(Kind::CONFIG_MAPS), name).await?;
    Ok(found.filter(|found| found.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(POLICY_LABEL))))
}

pub async fn not_found(home: &Home, name: &str) -> anyhow::Error {
    let known = Vec::from_iter(sources(home).await.unwrap_or_default().into_iter().map(|source| source.name));
    let hint = match text::names(&known[..known.len().min(10)], known.len()) {
        known if known.is_empty() => "it has none; choose another with -n".to_owned(),
        known => format!("it has {known}"),
    };
    anyhow!("there is no policy {name:?} in the namespace {}: {hint}", home.namespace)
}

async fn sources(home: &Home) -> Result<Vec<Source>, ApiError> {
    let labelled: Vec<ConfigMap> = home.api.list(&home.own(Kind::CONFIG_MAPS).labelled(POLICY_LABEL)).await?;
    Ok(labelled.iter().filter_map(Source::from_config_map).collect())
}
