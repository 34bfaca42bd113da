//! Tells a quiet watch from a dead one, before a node starts or is done on its word.
//!
//! A connection that was dropped in silence looks like a cluster in which nothing changes. A watch that is doubted opens
//! a new connection from its last resource version, and the server sends whatever was missed.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// A watch that has been quiet for longer is doubted.
const QUIET: Duration = Duration::from_secs(5);
/// The server marks no end of the missed events. It sends them straight after the head of its answer.
const CATCHES_UP: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(10);

/// One watch's signs of life.
#[derive(Default)]
pub(super) struct Pulse {
    /// None while the watch has no facts to vouch for.
    heard: Cell<Option<Instant>>,
    resumed: Cell<Option<Instant>>,
    doubted: Cell<bool>,
    wake: Notify,
}

impl Pulse {
    pub fn hear(&self) {
        self.heard.set(Some(Instant::now()));
        self.doubted.set(false);
    }

    pub fn stop(&self) {
        self.heard.set(None);
        self.doubted.set(false);
    }

    /// The watch goes on after its connection broke.
    pub fn resume(&self) {
        self.resumed.set(Some(Instant::now()));
    }

    /// Whether an event that arrives now may be an old one, which a broken connection held up.
    pub fn is_catching_up(&self) -> bool {
        self.resumed.get().is_some_and(|at| at.elapsed() < 5 * CATCHES_UP)
    }

    pub async fn doubted(&self) {
        while !self.doubted.get() {
            self.wake.notified().await;
        }
    }
}

/// The pulses of the watches that policies judge health by.
#[derive(Default)]
pub(super) struct Pulses {
    all: RefCell<Vec<Weak<Pulse>>>,
    checked: Cell<Option<Instant>>,
}

impl Pulses {
    pub fn add(&self) -> Rc<Pulse> {
        let (pulse, mut all) = (Rc::default(), self.all.borrow_mut());
        all.retain(|known| known.strong_count() > 0);
        all.push(Rc::downgrade(&pulse));
        pulse
    }

    /// Waits until each quiet watch has caught up or reported a gap. Gives whether there was one.
    pub async fn check(&self) -> bool {
        // Otherwise a slow server would have the watches go quiet by turns, and nothing would ever be decided.
        if self.checked.get().is_some_and(|at| at.elapsed() < QUIET / 5) {
            return false;
        }
        let is_quiet = |pulse: &Rc<Pulse>| pulse.heard.get().is_some_and(|at| at.elapsed() > QUIET);
        let mut quiet = Vec::new();
        for pulse in self.all.borrow().iter().filter_map(Weak::upgrade).filter(is_quiet) {
            pulse.doubted.set(true);
            pulse.wake.notify_one();
            quiet.push(Rc::downgrade(&pulse));
        }
        if quiet.is_empty() {
            return false;
        }
        while quiet.iter().filter_map(Weak::upgrade).any(|pulse| pulse.doubted.get()) {
            sleep(POLL).await;
        }
        sleep(CATCHES_UP).await;
        self.checked.set(Some(Instant::now()));
        true
    }
}
