//! The slots that were granted in the past.

use super::time;
use crate::host::starts;
use crate::{Duration, Time, Wait};

/// A slot that was granted, or a retry. See [`fleet::starts`](crate::fleet::starts).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Start {
    /// When it was granted.
    pub at: Time,
    /// The name of its Plan, which may be gone.
    pub plan: String,
    /// The name of its node, which may be gone.
    pub node: String,
}

pub(super) fn within(window: Duration) -> Result<Vec<Start>, Wait> {
    if let Some(whole) = time(starts::missing_until()).map(|gap| gap + window).filter(|whole| !whole.has_come()) {
        let why = format!("not all starts of the last {window} are known, since the ledger was lost or keeps too few");
        return Err(Wait::new(why).until(whole));
    }
    let start = |(at, plan, node)| Start { at: Time::from_unix_millis(at), plan, node };
    Ok(starts::after((Time::now() - window).unix_millis()).into_iter().map(start).collect())
}
