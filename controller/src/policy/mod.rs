//! Policies: their manifests, and the sandbox that runs their modules.
//!
//! A [`Source`] is a policy as its ConfigMap has it. The [`Loader`] makes it a [`Loaded`], off the decision path, and
//! the [`Registry`] answers a pass's questions from those.

mod compile;
mod engine;
mod health;
mod interface;
pub mod limits;
mod loaded;
mod loader;
mod manifest;
pub mod pulled;
mod registry;
mod sandbox;
mod settings;
mod source;
pub mod stock;
mod transcript;

pub use compile::{COMPILE_COMMAND, Compiler, MODULE_CACHE_VARIABLE, compile_main, pack, unpack};
pub use interface::WIT;
pub use limits::STACK_BYTES;
pub use loaded::Loaded;
pub use loader::{Loader, NoSandbox};
pub use manifest::{
    FieldSelector, KeptFields, Manifest, Mode, Read, RegistryModule, STANDARD_PARTS, SecretKey, Selection, UrlTemplate,
    nearest,
};
pub(crate) use manifest::{Fields, suggest};
pub use pulled::{PublicKey, Pulled, Reference};
pub use registry::{Listed, Registry, Usage, shown_name};
pub use sandbox::Description;
pub use settings::Setting;
pub use source::{MANIFEST_KEY, MODULE_KEY, PACKED_MODULE_KEY, Source, decode};
pub use transcript::{LogLine, Transcript};

use sha2::{Digest, Sha256};

/// The name of the built-in policy.
pub const STANDARD: &str = "standard";

/// As `sha256sum` prints it.
fn hex(digest: Sha256) -> String {
    digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use crate::rollout::Hook;

    #[test]
    fn the_interface_names_every_hook() {
        assert_eq!(super::interface::HOOKS, Hook::ALL.map(Hook::name));
    }
}
