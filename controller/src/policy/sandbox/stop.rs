//! Messages that say why a guest was stopped. They hold no varying numbers, so the Plan's status is not rewritten.

use wasmtime::{ResourceLimiter, Trap};

use crate::policy::limits::{CALL_TIMEOUT, MAX_MEMORY_BYTES, MAX_TABLE_ELEMENTS, MAX_TRANSFER_BYTES, size};

/// The host's reason for ending a call, worded to follow "it", as in "it ran out of fuel".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Stop(String);

pub(super) fn stop(what_it_did: impl Into<String>) -> wasmtime::Error {
    Stop(what_it_did.into()).into()
}

/// Which of a policy's two budgets of fuel was the smaller for a call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Budget {
    Call,
    Pass,
}

pub(super) fn explain(error: &wasmtime::Error, panic: Option<&str>, during: &str, budget: Budget) -> String {
    let what = match (panic, error.downcast_ref::<Stop>(), error.downcast_ref::<Trap>()) {
        (Some(message), ..) => format!("panicked: {message}"),
        (_, Some(stop), _) => stop.to_string(),
        (.., Some(Trap::OutOfFuel)) if budget == Budget::Pass => {
            "ran out of fuel: its calls together used up the budget for a pass; keep work that they repeat in a Memo".into()
        }
        (.., Some(Trap::OutOfFuel)) => {
            "ran out of fuel: it used up the budget for a call; look for a loop that does not end, or one loop over the \
             fleet inside another"
                .into()
        }
        (.., Some(Trap::Interrupt)) => format!("ran for over {CALL_TIMEOUT:?}; look for a loop that does not end"),
        (.., Some(Trap::StackOverflow)) => "overflowed its stack; look for recursion that does not end".into(),
        // Compilers keep a second stack at the bottom of the memory, and safe code has no other way to leave that.
        (.., Some(Trap::MemoryOutOfBounds)) => {
            "overflowed its stack, unless unsafe code used a bad pointer; look for recursion that does not end, or a \
             very large local value"
                .into()
        }
        (.., Some(trap)) => format!("trapped: {}", trap.to_string().trim_start_matches("wasm trap: ")),
        // wasmtime has no error type for a failure to read a guest's value, so match on the message.
        _ => match error.root_cause().to_string() {
            cause if cause.contains("fuel") => format!("gave over {} of output at once", size(MAX_TRANSFER_BYTES)),
            cause => format!("gave malformed output, or could not be run: {cause}"),
        },
    };
    format!("in {during} it {what}")
}

/// Growth past a limit is a trap: a guest that went on with too little memory might give a wrong verdict.
pub(super) struct Limiter;

impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired > MAX_MEMORY_BYTES {
            return Err(stop(format!("asked for over {} of memory", size(MAX_MEMORY_BYTES))));
        }
        Ok(true)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(stop(format!("could not get more memory: {error}")))
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            return Err(stop(format!("asked for a table of over {MAX_TABLE_ELEMENTS} elements")));
        }
        Ok(true)
    }

    fn table_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(stop(format!("could not get a larger table: {error}")))
    }

    // The component's own glue takes a table too.
    fn tables(&self) -> usize {
        4
    }

    fn memories(&self) -> usize {
        1
    }
}
