//! Wasmtime's settings. Code is loaded only under those that it was compiled with, so the build script includes this file too.

use wasmtime::Config;

use super::limits::{MAX_GUEST_STACK_BYTES, MAX_MEMORY_BYTES};

pub fn config() -> Config {
    let mut config = Config::new();
    config.consume_fuel(true).epoch_interruption(true).max_wasm_stack(MAX_GUEST_STACK_BYTES);
    // The default reserves 4 GiB for each instance, which fails under a limit on address space.
    config.memory_reservation(MAX_MEMORY_BYTES as u64).memory_may_move(false).memory_guard_size(64 << 10);
    config.memory_reservation_for_growth(0);
    config.wasm_backtrace_max_frames(None).generate_address_map(false).native_unwind_info(false);
    config
}
