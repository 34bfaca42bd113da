//! Whether the controller would use the Secrets that policies name.

use k8s_openapi::api::core::v1::Secret;

use super::{Subject, live};
use crate::cli::Access;
use crate::cluster::{ApiError, Kind, offered_value};
use crate::input::{Document, Problem};
use crate::policy::{Loaded, MANIFEST_KEY, Read, SecretKey};

/// Without a cluster, a Secret that is not among the files may well be there.
pub(super) async fn check(
    cluster: Option<&Access>,
    subject: &Subject,
    policies: &[(&Document, Loaded)],
    problems: &mut Vec<Problem>,
) -> anyhow::Result<()> {
    for (document, policy) in policies {
        let pull_secret = policy.manifest().module.iter().flat_map(|module| &module.pull_secret);
        for SecretKey { name, key } in policy.reads().iter().flat_map(secrets_of).chain(pull_secret) {
            let given = subject.secrets.iter().rfind(|secret| secret.metadata.name.as_ref() == Some(name));
            let secret = match (given, cluster) {
                (Some(secret), _) => Some(secret.clone()),
                (None, None) => continue,
                (None, Some(access)) => {
                    let home = access.home().await?;
                    match home.api.get::<Secret>(&home.own(Kind::SECRETS), name).await {
                        Err(error @ ApiError::MissingRight(_)) => {
                            problems.push(live::unchecked("the Secrets of policies", &error));
                            continue;
                        }
                        found => found?,
                    }
                }
            };
            let value = secret.ok_or_else(|| format!("Secret {name} does not exist: create it beside the policy"));
            if let Err(why) = value.and_then(|secret| offered_value(&secret, key)) {
                problems
                    .push(document.error(&format!("data.{MANIFEST_KEY}"), format!("policy {}: {why}", policy.name())));
            }
        }
    }
    Ok(())
}

fn secrets_of(read: &Read) -> Vec<&SecretKey> {
    match read {
        Read::Prometheus { token, ca, .. } | Read::Url { token, ca, .. } => token.iter().chain(ca).collect(),
        Read::Objects { .. } => Vec::new(),
    }
}
