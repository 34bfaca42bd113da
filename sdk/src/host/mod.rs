//! The line to the controller: its functions in the sandbox, and the test kit's anywhere else.

#[rustfmt::skip]
#[allow(missing_docs, unsafe_code, unused, clippy::all)]
pub mod bindings;
pub(crate) mod export;
mod reasons;

use std::cell::Cell;

pub(crate) use bindings::usher::policy::types;
#[cfg(target_arch = "wasm32")]
pub(crate) use bindings::usher::policy::{
    budgets, clock, machines, nodes, plans, pods, reads, say, slots, starts, urls,
};

#[cfg(not(target_arch = "wasm32"))]
pub(crate) use crate::testing::host::{budgets, clock, machines, nodes, plans, pods, reads, say, slots, starts, urls};

thread_local! {
    static PASS: Cell<u64> = const { Cell::new(0) };
    static REVISION: Cell<u64> = const { Cell::new(0) };
}

/// A stamp for what stays true all through a pass, such as labels.
pub(crate) fn pass() -> u64 {
    PASS.get()
}

/// A stamp for what a granted slot or a new target can change.
pub(crate) fn revision() -> u64 {
    REVISION.get()
}

fn begin_pass() {
    PASS.set(PASS.get() + 1);
}

/// Facts cannot change during a call, so the host is asked once.
pub(crate) fn begin_call() {
    REVISION.set(clock::revision());
}
