//! Runs compiled modules under the limits, with the facts of a view as their only imports.

mod host;
mod instance;
mod module;
mod stop;
mod watchdog;
mod wire;

use std::sync::{Arc, LazyLock};

use wasmtime::Engine;
use wasmtime::component::Linker;

pub(super) use host::{Grants, Identity, LogBudget};
pub(super) use instance::Instance;
pub use module::Description;
pub(super) use module::Module;

use super::engine::config;
use super::interface::{SETUP, interface};
use crate::facts::Timestamp;
use crate::rollout::View;
use host::Host;
use watchdog::Watchdog;

/// What all modules of a process share.
pub(super) struct Runtime {
    engine: Engine,
    linker: Linker<Host>,
    watchdog: Watchdog,
    /// What an instance has in place of a view between calls.
    nothing: Arc<View>,
}

impl Runtime {
    pub fn get() -> Result<&'static Self, &'static str> {
        static RUNTIME: LazyLock<Result<Runtime, String>> =
            LazyLock::new(|| Runtime::new().map_err(|error| format!("{error:#}")));
        RUNTIME.as_ref().map_err(String::as_str)
    }

    fn new() -> wasmtime::Result<Self> {
        // Without a compiler, none of Cranelift's pages becomes resident.
        let engine = Engine::new(config().enable_compiler(false))?;
        Ok(Self {
            linker: host::linker(&engine)?,
            watchdog: Watchdog::start(engine.clone())?,
            nothing: Arc::new(View::empty(Timestamp::UNIX_EPOCH)),
            engine,
        })
    }
}
