//! The keys `module`, `verify` and `pullSecret`: a module in a registry, and what it must prove.

use super::SecretKey;
use super::fields::Fields;
use crate::plan::names::is_dns_subdomain;
use crate::policy::{PublicKey, Reference};

/// Where `kubectl create secret docker-registry` puts the login.
const LOGIN_KEY: &str = ".dockerconfigjson";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RegistryModule {
    pub reference: Reference,
    /// A manifest that names only a tag always has one.
    pub key: Option<PublicKey>,
    pub pull_secret: Option<SecretKey>,
}

impl RegistryModule {
    pub(super) fn read(fields: &Fields<'_>) -> Result<Option<Self>, String> {
        let Some(text) = fields.text("module")? else {
            return match ["verify", "pullSecret"].into_iter().find(|key| fields.get(key).is_some()) {
                Some(key) => Err(format!("{key} is only for a module from a registry; add module, or remove it")),
                None => Ok(None),
            };
        };
        if fields.get("stock").is_some() {
            return Err("it has both stock and module; keep one".into());
        }
        let reference: Reference = text.parse().map_err(|fault| format!("module: {fault}"))?;
        let key = key(fields)?;
        if reference.digest.is_none() && key.is_none() {
            return Err(format!(
                "module: a tag can move; name {reference} by its digest, or give its signer in verify.key"
            ));
        }
        let name = fields.text("pullSecret")?;
        if name.as_ref().is_some_and(|name| !is_dns_subdomain(name)) {
            return Err("pullSecret is not a name; write that of a Secret in the controller's namespace".into());
        }
        Ok(Some(Self { reference, key, pull_secret: name.map(|name| SecretKey { name, key: LOGIN_KEY.into() }) }))
    }
}

fn key(fields: &Fields<'_>) -> Result<Option<PublicKey>, String> {
    // An empty `verify`, as a template leaves when its value is missing, must not pass for none.
    let Some(verify) = fields.written("verify") else { return Ok(None) };
    let verify = Fields::of(verify, "verify")?;
    verify.only(&["key"])?;
    PublicKey::from_pem(&verify.required("key")?).map(Some).map_err(|fault| format!("verify.key: {fault}"))
}
