//! Runs compiled modules under the limits, with the facts of a view as their only imports.

mod host;
mod instance;
mod module;
mod stop;
mod watchdog;
mod wire;

use std::sync::{Arc, LazyLock};

use wasmtime::component::Linker;
use wasmtime::{Config, Engine};

pub(super) use host::{Grants, Identity, LogBudget};
pub(super) use instance::Instance;
pub use module::Description;
pub(super) use module::Module;

use super::limits::{MAX_GUEST_STACK_BYTES, MAX_MEMORY_BYTES};
use crate::facts::Timestamp;
use crate::rollout::View;
use host::Host;
use watchdog::Watchdog;

pub(super) const PACKAGE: &str = "usher:policy";
pub(super) const VERSION: &str = "1.0.0";
pub(super) const SETUP: &str = "setup";
pub(super) const IMPORTS: [&str; 11] =
    ["clock", "plans", "nodes", "slots", "reads", "urls", "starts", "machines", "pods", "budgets", "say"];

/// An interface's name as modules spell it.
pub(super) fn interface(name: &str) -> String {
    format!("{PACKAGE}/{name}@{VERSION}")
}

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

/// For compiling and for running alike: code is loaded only under the settings that it was compiled with.
pub(super) fn config() -> Config {
    let mut config = Config::new();
    config.consume_fuel(true).epoch_interruption(true).max_wasm_stack(MAX_GUEST_STACK_BYTES);
    // The default reserves 4 GiB for each instance, which fails under a limit on address space.
    config.memory_reservation(MAX_MEMORY_BYTES as u64).memory_may_move(false).memory_guard_size(64 << 10);
    config.memory_reservation_for_growth(0);
    config.wasm_backtrace_max_frames(None).generate_address_map(false).native_unwind_info(false);
    config
}
