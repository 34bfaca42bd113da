//! Pulls modules from OCI registries, and pushes them there.

mod login;
mod pull;
mod push;
mod repository;
#[cfg(test)]
mod tests;

pub use login::Login;
pub use pull::pull;
pub use push::push;

use super::Error;
use crate::policy::Reference;
use crate::policy::limits::PULL_TIMEOUT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The registry has answered with a module that must not load.
    Refused(String),
    /// It has no such artifact.
    NotFound,
    /// It has given no answer about the module.
    Unavailable(String),
}

impl Failure {
    /// One line that is fit for a Plan's status, and holds no credentials.
    pub fn about(&self, reference: &Reference, verb: &str) -> String {
        match self {
            Self::Refused(why) => format!("{reference} is refused: {why}"),
            Self::NotFound => format!("cannot {verb} {reference}: the registry does not have it; check the name"),
            Self::Unavailable(why) => format!("cannot {verb} {reference}: {why}"),
        }
    }

    fn no_registry() -> Self {
        Self::Unavailable("the server does not answer as a registry does; check the address".into())
    }

    fn tampered() -> Self {
        Self::Refused(
            "it fails its digest, so the registry's content is damaged or tampered with; push it again".into(),
        )
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Failure::Unavailable(format!("the registry has not finished in {PULL_TIMEOUT:?}"));
    tokio::time::timeout(PULL_TIMEOUT, work).await.map_err(late)?
}
