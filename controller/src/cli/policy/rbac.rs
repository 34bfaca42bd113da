//! `usher policy install --rbac`: the rights that the controller needs for a policy's reads.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use serde_json::{Value, json};

use super::warn;
use crate::plan::names::is_dns_subdomain;
use crate::policy::{Loaded, Read};

const GROUP: &str = "rbac.authorization.k8s.io";

#[derive(clap::Args)]
#[group(id = "rights")]
#[command(next_help_heading = "Rights")]
pub struct Flags {
    /// Print the roles and bindings that its reads need, and touch no cluster
    #[arg(long)]
    pub rbac: bool,
    /// The controller's service account
    #[arg(long, value_name = "NAME", default_value = "system-upgrade", requires = "rbac")]
    service_account: String,
    /// The resource of a kind whose plural is irregular, such as Mouse=mice
    #[arg(long, value_name = "KIND=RESOURCE", requires = "rbac", value_parser = pair)]
    plural: Vec<(String, String)>,
}

impl Flags {
    /// A Role for each namespace that a read names, and a ClusterRole for the other reads. `home` is the controller's.
    pub fn objects(&self, policy: &Loaded, home: &str) -> anyhow::Result<Vec<Value>> {
        let mut wanted: BTreeMap<Option<&str>, BTreeSet<(&str, String)>> = BTreeMap::new();
        for read in policy.reads() {
            let Read::Objects { api_version, kind, namespace, .. } = read else { continue };
            let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
            let given = self.plural.iter().find(|(known, _)| known == kind);
            let resource = given.map_or_else(|| plural(kind), |(_, resource)| resource.clone());
            // A `*` would grant everything.
            if !is_dns_subdomain(&resource) || !(group.is_empty() || is_dns_subdomain(group)) || resource == "secrets" {
                bail!(
                    "{api_version} {kind} cannot be granted: write a kind such as apiVersion: apps/v1, kind: Deployment"
                );
            }
            wanted.entry(namespace.as_deref()).or_default().insert((group, resource));
        }
        if wanted.is_empty() {
            warn(format!("{} reads no objects, and needs no rights", policy.name()));
        }
        // Two controllers may have policies of one name.
        let name = format!("usher-reads:{home}:{}", policy.name());
        let objects = |(namespace, resources): (Option<&str>, BTreeSet<(&str, String)>)| {
            let (kind, metadata) = match namespace {
                Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
                None => ("ClusterRole", json!({"name": name})),
            };
            let rule = |(group, resource)| json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch"]});
            let api_version = format!("{GROUP}/v1");
            [
                json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": Vec::from_iter(resources.into_iter().map(rule))}),
                json!({
                    "apiVersion": api_version,
                    "kind": format!("{kind}Binding"),
                    "metadata": metadata,
                    "roleRef": {"apiGroup": GROUP, "kind": kind, "name": name},
                    "subjects": [{"kind": "ServiceAccount", "name": self.service_account, "namespace": home}],
                }),
            ]
        };
        Ok(wanted.into_iter().flat_map(objects).collect())
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(kind, resource)| (kind.into(), resource.into())).ok_or("write KIND=RESOURCE")
}

/// By the rules of English that nearly all kinds follow, as in the chart.
fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        _ if kind == "endpoints" => kind,
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => kind + "es",
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ => kind + "s",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kinds_resource_is_its_plural() {
        let plurals = ["Pod", "Ingress", "NetworkPolicy", "Gateway", "Endpoints"].map(super::plural);
        assert_eq!(plurals, ["pods", "ingresses", "networkpolicies", "gateways", "endpoints"]);
    }
}
