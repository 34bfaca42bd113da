//! What is wrong with a Plan, and where.

use std::fmt;

/// A fault in one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    /// The field's path, such as `spec.upgrade.envs[0].name`. Empty for the value as a whole.
    pub path: String,
    /// The cause, and then the remedy.
    pub message: String,
}

impl Invalid {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }

    /// The same fault, with `field` put in front of its path.
    #[must_use]
    pub fn within(mut self, field: &str) -> Self {
        self.path = if self.path.is_empty() { field.to_owned() } else { format!("{field}.{}", self.path) };
        self
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{} is invalid: {}", self.path, self.message)
        }
    }
}

impl std::error::Error for Invalid {}
