//! Reads the cluster for `--live`. Objects in the files take precedence. It writes nothing and asks no channel.

use std::collections::BTreeSet;

use anyhow::Context;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Value, json};

use super::Subject;
use crate::cli::{Access, pause_all, unlabelled};
use crate::cluster::{ApiError, Home, Kind, with_module_copy};
use crate::facts::{NodeFacts, wire};
use crate::input::{Document, Problem};
use crate::job::needed_secrets;
use crate::plan::{Plan, names};
use crate::policy::Source;
use crate::report::text;

pub(super) async fn read(access: &Access, subject: &mut Subject, problems: &mut Vec<Problem>) -> anyhow::Result<()> {
    let home = access.home().await?;
    for plan in plans(&home, problems).await? {
        let plan = Document::from_cluster::<Plan>(plan);
        if plan.namespace() != Some(&home.namespace) {
            problems.push(plan.warning("", elsewhere(&home.namespace)));
            continue;
        }
        let Some(from_file) = subject.plans.iter_mut().rfind(|given| given.name() == plan.name()) else {
            subject.plans.push(plan);
            continue;
        };
        // If the file changes the version or the channel, upgrading the nodes again is intended.
        if ["version", "channel"].iter().all(|key| from_file.value["spec"][key] == plan.value["spec"][key]) {
            from_file.value["status"] = plan.value["status"].clone();
        }
    }

    let from_files: BTreeSet<String> = subject.policies.iter().map(|policy| policy.name().to_owned()).collect();
    match home.api.list::<Value>(&home.own(Kind::CONFIG_MAPS).labelled(names::POLICY_LABEL)).await {
        Ok(policies) => {
            let policies = policies.into_iter().map(Document::from_cluster::<ConfigMap>);
            for policy in policies.filter(|policy| !from_files.contains(policy.name())) {
                subject.policies.push(with_copy(&home, policy).await?);
            }
            problems.extend(unlabelled::policies(&home).await?.into_iter().map(Problem::into_warning));
        }
        Err(error @ ApiError::MissingRight(_)) => problems.push(unchecked("the cluster's policies", &error)),
        Err(error) => return Err(error.into()),
    }

    let from_files: BTreeSet<String> = subject.notifiers.iter().map(|map| map.name().to_owned()).collect();
    match home.api.list::<Value>(&home.own(Kind::CONFIG_MAPS).labelled(names::NOTIFY_LABEL)).await {
        // That has just been said of the policies.
        Err(ApiError::MissingRight(_)) => {}
        maps => {
            let maps = maps?.into_iter().map(Document::from_cluster::<ConfigMap>);
            subject.notifiers.extend(maps.filter(|map| !from_files.contains(map.name())));
        }
    }

    let from_files: BTreeSet<_> = subject.nodes.iter().map(|node| node.name.clone()).collect();
    let add = |node: wire::Node| {
        subject.nodes.extend(Some(NodeFacts::from(node)).filter(|node| !from_files.contains(&node.name)));
        Ok(())
    };
    home.api.list_each(&Kind::NODES.everywhere(), add).await?;

    // Secrets are fetched by name and not listed, so that only those that a Plan names are read.
    let specs: Vec<_> = subject.plans.iter().filter_map(|plan| Some(plan.plan().ok()?.spec)).collect();
    let named: BTreeSet<&str> = specs.iter().flat_map(needed_secrets).map(|(name, _)| name).collect();
    for name in named.into_iter().filter(|name| names::is_dns_subdomain(name)) {
        if !subject.secrets.iter().any(|secret| secret.metadata.name.as_deref() == Some(name)) {
            let secret = home.api.get::<Secret>(&home.own(Kind::SECRETS), name).await;
            subject.secrets.extend(secret.context("a Plan's hash depends on its Secrets")?);
        }
    }
    if let Some(reason) = pause_all::reason(&home).await? {
        problems.push(Problem::about("cluster", text::paused_all(&reason)).into_warning());
    }
    problems.extend(super::crd::rival(&home).await);
    subject.reserved = home.reserved_names();
    subject.namespace = Some(home.namespace);
    Ok(())
}

/// A policy whose module is in a registry is checked with the cluster's copy of it.
async fn with_copy(home: &Home, mut policy: Document) -> Result<Document, ApiError> {
    if let Some(source) = policy.parse().ok().as_ref().and_then(Source::from_config_map) {
        let source = with_module_copy(home, source).await?;
        if source.pulled().is_some() {
            let map = source.to_config_map(None);
            (policy.value["data"], policy.value["binaryData"]) = (json!(map.data), json!(map.binary_data));
        }
    }
    Ok(policy)
}

pub(super) fn unchecked(what: &str, error: &impl std::fmt::Display) -> Problem {
    Problem::about("cluster", format!("{what} are not checked: {error}")).into_warning()
}

pub(super) fn elsewhere(namespace: &str) -> String {
    format!("a controller in {namespace} does not run this Plan; move it there, or check its own namespace with -n")
}

/// The Plans of every namespace, or of the controller's if that is all that the user may see.
async fn plans(home: &Home, problems: &mut Vec<Problem>) -> Result<Vec<Value>, ApiError> {
    let listed = match home.api.list(&Kind::PLANS.everywhere()).await {
        Err(error @ ApiError::MissingRight(_)) => {
            problems.push(unchecked("the Plans of other namespaces", &error));
            home.api.list(&home.own(Kind::PLANS)).await
        }
        listed => listed,
    };
    // No controller has registered the CRD yet.
    listed.or_else(|error| if error.is_not_found() { Ok(Vec::new()) } else { Err(error) })
}
