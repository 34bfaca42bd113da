//! How commands load policies. A module that a file names in a registry is pulled with the user's own login.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use anyhow::{Context, anyhow};

use super::block_on;
use crate::fetch::registry::{self, Login};
use crate::policy::{Compiler, Loader, Pulled, RegistryModule};

pub fn loader() -> anyhow::Result<Loader> {
    let binary = std::env::current_exe().context("cannot find usher's own binary")?;
    Ok(Loader::new(Compiler::Child(binary))?.with_pull(pull_once))
}

/// With no login given, it uses the user's own.
pub fn pull(wanted: &RegistryModule, login: Option<Login>) -> anyhow::Result<Pulled> {
    let login =
        login.map_or_else(|| Login::of_user(&wanted.reference).map_err(|why| anyhow!(why)), |it| Ok(Some(it)))?;
    let pull = async {
        let pulled = registry::pull(wanted, login.as_ref(), None).await;
        pulled.map_err(|failure| anyhow!(failure.about(&wanted.reference, "pull")))
    };
    // On a thread of its own, since the caller may be in a runtime already.
    std::thread::scope(|scope| scope.spawn(|| block_on(pull)).join()).map_err(|_| anyhow!("the pull broke down"))?
}

/// A command may load one policy many times, and must get the same module each time.
fn pull_once(wanted: &RegistryModule) -> Pulled {
    static KNOWN: LazyLock<Mutex<HashMap<RegistryModule, Pulled>>> = LazyLock::new(Mutex::default);
    let pull = || pull(wanted, None).unwrap_or_else(|error| Pulled::failed(&wanted.reference, error));
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner).entry(wanted.clone()).or_insert_with(pull).clone()
}
