//! Advances the engine's epoch while guests run, and sleeps while none does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

use crate::policy::limits::CALL_TIMEOUT;

/// Timeouts count ticks and not clock time, so a guest is not blamed for time in which the process was frozen.
const TICK: Duration = Duration::from_secs(1);
pub(super) const TICKS_PER_CALL: u64 = CALL_TIMEOUT.as_secs() / TICK.as_secs();

pub(super) struct Watchdog {
    running: Arc<AtomicUsize>,
    thread: Thread,
}

/// A guard: the watchdog ticks for as long as one exists.
pub(super) struct Watch<'a>(&'a AtomicUsize);

impl Watchdog {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let watched = running.clone();
        let tick = move || {
            loop {
                if watched.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        };
        let thread = thread::Builder::new().name("policy-watchdog".into()).stack_size(64 << 10).spawn(tick)?;
        Ok(Self { running, thread: thread.thread().clone() })
    }

    pub fn watch(&self) -> Watch<'_> {
        self.running.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
        Watch(&self.running)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}
