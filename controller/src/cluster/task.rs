//! A background task on the loop's thread, which is cancelled when it is dropped.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::task::JoinHandle;

/// It is never polled again once this is dropped.
pub(crate) struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + 'static) -> Self {
        Self(tokio::task::spawn_local(async {
            // To go on without a watch would be to decide on stale facts. A new start is always safe.
            if AssertUnwindSafe(work).catch_unwind().await.is_err() {
                std::process::exit(101);
            }
        }))
    }

    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    pub async fn finished(&mut self) {
        if !self.is_finished() {
            let _ = (&mut self.0).await;
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
