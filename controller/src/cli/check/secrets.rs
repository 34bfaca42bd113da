//! Whether the controller would use the Secrets that policies and notifiers name.

use k8s_openapi::api::core::v1::Secret;

use super::report::Report;
use super::{Subject, notifiers};
use crate::cli::Access;
use crate::cluster::{ApiError, Kind, offered_value};
use crate::fetch::channel::check_address;
use crate::input::Document;
use crate::policy::{Loaded, MANIFEST_KEY, Read, SecretKey};

/// Without a cluster, a Secret that is not among the files may well be there.
pub(super) async fn check(
    cluster: Option<&Access>,
    subject: &Subject,
    policies: &[(&Document, Loaded)],
    report: &mut Report,
) -> anyhow::Result<()> {
    let addresses = notifiers::check(subject, &mut report.problems);
    let manifest = format!("data.{MANIFEST_KEY}");
    let of_policies = policies.iter().flat_map(|(document, policy)| {
        let pull_secret = policy.manifest().module.iter().flat_map(|module| &module.pull_secret);
        let secrets = policy.reads().iter().flat_map(secrets_of).chain(pull_secret);
        secrets.map(|secret| (*document, "policy", &*manifest, secret))
    });
    let of_notifiers = addresses.iter().map(|(document, secret)| (*document, "notifier", notifiers::FIELD, secret));
    for (document, user, field, SecretKey { name, key }) in of_policies.chain(of_notifiers) {
        let given = subject.secrets.iter().rfind(|secret| secret.metadata.name.as_ref() == Some(name));
        let secret = match (given, cluster) {
            (Some(secret), _) => Some(secret.clone()),
            (None, None) => continue,
            (None, Some(access)) => {
                let home = access.home().await?;
                match home.api.get::<Secret>(&home.own(Kind::SECRETS), name).await {
                    Err(error @ ApiError::MissingRight(_)) => {
                        report.go_without("the Secrets of policies and notifiers", &error.into());
                        continue;
                    }
                    found => found?,
                }
            }
        };
        let value = secret.ok_or_else(|| format!("Secret {name} does not exist: create it beside the {user}"));
        let is_usable = |value: Vec<u8>| match field {
            notifiers::FIELD => {
                check_address(&String::from_utf8_lossy(&value)).map_err(|why| format!("in Secret {name}, {why}"))
            }
            _ => Ok(()),
        };
        if let Err(why) = value.and_then(|secret| offered_value(&secret, key)).and_then(is_usable) {
            report.problems.push(document.error(field, format!("{user} {}: {why}", document.name())));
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
