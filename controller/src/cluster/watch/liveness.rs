//! Tells a quiet watch from a dead one, before a node is admitted or released on the facts from it.
//!
//! A connection that was dropped in silence looks like a cluster in which nothing changes. A watch that is challenged opens
//! a new connection from its last resource version, and the server sends whatever was missed.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// A watch that has been quiet for longer is challenged.
const QUIET: Duration = Duration::from_secs(5);
/// The server marks no end of the missed events. It sends them straight after the response's headers.
const CATCH_UP_TIME: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(10);

/// One watch's signs of life.
#[derive(Default)]
pub(crate) struct Liveness {
    /// When the server last sent anything. None while no watch is open.
    heard: Cell<Option<Instant>>,
    resumed: Cell<Option<Instant>>,
    challenged: Cell<bool>,
    wake: Notify,
}

impl Liveness {
    pub fn hear(&self) {
        self.heard.set(Some(Instant::now()));
        self.challenged.set(false);
    }

    pub fn stop(&self) {
        self.heard.set(None);
        self.challenged.set(false);
    }

    /// The watch goes on after its connection broke.
    pub fn resume(&self) {
        self.resumed.set(Some(Instant::now()));
    }

    /// Whether an event that arrives now may be an old one, which a broken connection held up.
    pub fn is_catching_up(&self) -> bool {
        self.resumed.get().is_some_and(|at| at.elapsed() < 5 * CATCH_UP_TIME)
    }

    pub async fn challenged(&self) {
        while !self.challenged.get() {
            self.wake.notified().await;
        }
    }
}

/// The watches that policies judge health by: those of nodes and workloads.
#[derive(Default)]
pub(crate) struct LivenessChecks {
    all: RefCell<Vec<Weak<Liveness>>>,
    checked: Cell<Option<Instant>>,
}

impl LivenessChecks {
    pub fn add(&self) -> Rc<Liveness> {
        let (liveness, mut all) = (Rc::default(), self.all.borrow_mut());
        all.retain(|known| known.strong_count() > 0);
        all.push(Rc::downgrade(&liveness));
        liveness
    }

    /// Waits until each quiet watch has caught up or reported a gap. Gives whether any watch was quiet.
    pub async fn check(&self) -> bool {
        // Otherwise a slow server would have the watches go quiet by turns, and nothing would ever be decided.
        if self.checked.get().is_some_and(|at| at.elapsed() < QUIET / 5) {
            return false;
        }
        let is_quiet = |liveness: &Rc<Liveness>| liveness.heard.get().is_some_and(|at| at.elapsed() > QUIET);
        let mut quiet = Vec::new();
        for liveness in self.all.borrow().iter().filter_map(Weak::upgrade).filter(is_quiet) {
            liveness.challenged.set(true);
            liveness.wake.notify_one();
            quiet.push(Rc::downgrade(&liveness));
        }
        if quiet.is_empty() {
            return false;
        }
        while quiet.iter().filter_map(Weak::upgrade).any(|liveness| liveness.challenged.get()) {
            sleep(POLL).await;
        }
        sleep(CATCH_UP_TIME).await;
        self.checked.set(Some(Instant::now()));
        true
    }
}
