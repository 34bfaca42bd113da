//! Compiled modules kept in a folder from one run to the next, where the user asks for that.

use std::io::{self, Write};
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::Artefact;
use crate::policy::{WIT, hex};

/// The variable that names the cache folder. Whoever can write there can run code as usher.
pub const MODULE_CACHE_VARIABLE: &str = "USHER_MODULE_CACHE";

pub(in crate::policy) struct Cache(pub PathBuf);

impl Cache {
    pub fn from_environment() -> Option<Self> {
        std::env::var_os(MODULE_CACHE_VARIABLE).filter(|folder| !folder.is_empty()).map(|folder| Self(folder.into()))
    }

    /// Reads cached code. Each file ends with the code's SHA-256, so that a damaged one is never run.
    pub fn get(&self, module_digest: &str) -> Option<Artefact> {
        let mut bytes = std::fs::read(self.path(module_digest)).ok()?;
        let digest = bytes.split_off(bytes.len().checked_sub(32)?);
        (Sha256::digest(&bytes)[..] == digest).then_some(Artefact(bytes))
    }

    pub fn put(&self, module_digest: &str, artefact: &Artefact) {
        let write = || -> io::Result<()> {
            std::fs::create_dir_all(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(artefact.bytes())?;
            file.write_all(&Sha256::digest(artefact.bytes()))?;
            file.persist(self.path(module_digest))?;
            Ok(())
        };
        if let Err(error) = write() {
            tracing::warn!(folder = %self.0.display(), %error, "cannot keep a compiled module");
        }
    }

    fn path(&self, module_digest: &str) -> PathBuf {
        let parts = [env!("CARGO_PKG_VERSION"), WIT, module_digest];
        self.0.join(hex(parts.into_iter().fold(Sha256::new(), Sha256::chain_update)))
    }
}
