//! What usher asks of servers other than Kubernetes.

pub mod channel;
mod client;
pub mod json;
#[cfg(test)]
mod mock;
pub mod prometheus;
pub mod registry;
mod restart;
#[cfg(test)]
mod tests;
mod trust;
pub mod webhook;

pub(crate) use trust::cryptography;

use crate::facts::clip;

/// Why there is no answer: one line that is fit for a Plan's status, and holds no credentials.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(message: impl AsRef<str>) -> Self {
        Self(clip(message.as_ref(), 400))
    }
}
