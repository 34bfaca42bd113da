//! What `usher policy install` does first with a reference: it pulls and verifies the module as the controller will.

use anyhow::{Context, anyhow, bail};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::flags::Flags;
use super::local::{Code, Local};
use crate::cli::{Access, block_on, modules};
use crate::cluster::{ApiError, Kind, offered_value};
use crate::fetch::registry::Login;
use crate::policy::{Manifest, Pulled, Reference, SecretKey, Source};

pub struct Remote {
    pub pulled: Pulled,
    reference: Reference,
    /// The text of `-f`, or nothing. A manifest is trusted, so none is ever taken from the registry.
    written: String,
}

/// With a cluster it uses the controller's login, and so proves that one.
pub fn pull(reference: Reference, flags: &Flags, cluster: Option<&Access>) -> anyhow::Result<(Local, Remote)> {
    let written = flags.file()?.unwrap_or_default();
    let text = flags.manifest_for(&written, &reference, &Value::Null)?;
    let wanted = match Manifest::of(&Source::stock("policy", text)) {
        (Manifest { module: Some(wanted), .. }, None) => wanted,
        (_, fault) => {
            bail!("{reference} is not installed: {}", fault.unwrap_or_default().replace("in verify.key", "with --key"))
        }
    };
    let login = cluster.zip(wanted.pull_secret.as_ref()).map(|(access, secret)| login(access, secret, &reference));
    let pulled = modules::pull(&wanted, login.transpose()?.flatten())?;
    let module = pulled.verify(&wanted).map_err(|why| anyhow!(why))?;
    Ok((Local { code: Code::Module(module), manifest: String::new() }, Remote { pulled, reference, written }))
}

/// None if the user may not read it.
fn login(access: &Access, SecretKey { name, key }: &SecretKey, reference: &Reference) -> anyhow::Result<Option<Login>> {
    block_on(async {
        let home = access.home().await?;
        let secret = match home.api.get::<Secret>(&home.own(Kind::SECRETS), name).await {
            Err(ApiError::MissingRight(_)) => return Ok(None),
            secret => secret?
                .with_context(|| format!("Secret {name} does not exist: create it in namespace {}", home.namespace))?,
        };
        let login = offered_value(&secret, key).and_then(|config| Login::from_secret(name, &config, reference));
        login.map(Some).map_err(|why| anyhow!(why))
    })
}

impl Remote {
    /// For a cluster, a comment says where the tag is. A moved tag is so an edit, which the controller acts on at once.
    pub fn manifest(&self, flags: &Flags, schema: &Value, is_for_cluster: bool) -> anyhow::Result<String> {
        let text = flags.manifest_for(&self.written, &self.reference, schema)?;
        if !is_for_cluster || self.reference.digest.is_some() {
            return Ok(text);
        }
        Ok(format!("# When this was installed, the tag was at {}.\n{text}", self.pulled.digest()))
    }
}
