//! Times that recur, written as for cron.

use super::{Time, Zone};
use crate::host::clock;

/// When a Plan runs: the answer of [`Policy::schedule`](crate::Policy::schedule). The default is no schedule.
///
/// Give the same times in every pass until `next` has come. The controller fires once `last` reaches what was `next`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Firings {
    /// The last firing that has come.
    pub last: Option<Time>,
    /// The first that has not.
    pub next: Option<Time>,
}

impl Firings {
    /// The firings of a cron line such as `0 2 * * *` or `@daily`, as of now. An error says what is wrong with it.
    ///
    /// A time that daylight saving repeats fires at its first turn, and one that it skips at the moment of the jump.
    pub fn cron(line: &str, zone: &Zone) -> Result<Self, String> {
        let (last, next) = clock::cron_firings(line, &zone.to_string(), clock::now())?;
        Ok(Self { last: last.map(Time::from_unix_millis), next: next.map(Time::from_unix_millis) })
    }
}
