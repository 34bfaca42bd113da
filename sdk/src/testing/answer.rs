//! A verdict as the controller would receive it.

use std::fmt;

use crate::Time;

/// A verdict with its reason, and what it awaits.
///
/// It displays as, and equals, text such as `pass` or `hold: os goes first`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// `pass`, `defer`, `refuse`, `hold`, `wait`, `give back`, `fail`, `no opinion`, `retry`, `skip`, `stay`, `stop` or
    /// `not complete`.
    pub verdict: &'static str,
    /// Empty for a pass.
    pub reason: String,
    /// The time that it awaits.
    pub until: Option<Time>,
    /// The names of the Plans that it awaits.
    pub plans: Vec<String>,
    /// The names of the nodes that it awaits.
    pub nodes: Vec<String>,
    /// What it asks a person to do.
    pub person: Option<String>,
    /// The outside fact that it awaits.
    pub fact: Option<String>,
    /// Whether it keeps the cordon.
    pub keeps_cordon: bool,
    /// Whether it leaves `status.applying` empty.
    pub dormant: bool,
}

impl Answer {
    /// Whether the verdict is `pass`.
    pub fn passes(&self) -> bool {
        self.verdict == "pass"
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.verdict)?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, ": {}", self.reason) }
    }
}

impl PartialEq<&str> for Answer {
    fn eq(&self, text: &&str) -> bool {
        self.to_string().as_str() == *text
    }
}
